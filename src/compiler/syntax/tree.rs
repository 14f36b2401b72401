//! The syntax tree. It knows nothing of names or types.

use crate::interface::source::Span;

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub functions: Vec<(Signature, Statement)>,
    pub sections: Vec<Section>,
}

#[derive(Clone, Debug)]
pub struct Section {
    pub kind: SectionKind,
    pub annotations: Vec<Annotation>,
    pub statements: Vec<Statement>,
}

/// In the order that a program must have them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SectionKind {
    Functions,
    Data,
    TransformedData,
    Parameters,
    TransformedParameters,
    Model,
    GeneratedQuantities,
}

#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Annotation {
    pub name: Name,
    /// Each is a word, or `key = value`.
    pub settings: Vec<(Name, Option<Name>)>,
}

#[derive(Clone, Debug)]
pub struct Signature {
    pub annotations: Vec<Annotation>,
    pub returns: UnsizedType,
    pub name: Name,
    pub parameters: Vec<Parameter>,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub is_data: bool,
    pub ty: UnsizedType,
    pub name: Name,
}

#[derive(Clone, Debug)]
pub struct UnsizedType {
    pub dimensions: usize,
    pub element: Name,
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum StatementKind {
    Empty,
    Block(Vec<Statement>),
    Declare(Box<Declaration>),
    Assign {
        place: Expression,
        operator: Option<Operator>,
        value: Expression,
    },
    Sample(Box<Sample>),
    Evaluate(Expression),
    If {
        condition: Expression,
        then: Box<Statement>,
        otherwise: Option<Box<Statement>>,
    },
    /// Without `last`, runs over the items of `first`.
    For {
        variable: Name,
        first: Expression,
        last: Option<Expression>,
        body: Box<Statement>,
    },
    While {
        condition: Expression,
        body: Box<Statement>,
    },
    Break,
    Continue,
    Return(Option<Expression>),
}

#[derive(Clone, Debug)]
pub struct Declaration {
    pub annotations: Vec<Annotation>,
    pub dimensions: Vec<Expression>,
    pub form: Form,
    pub form_span: Span,
    /// `lower`, `upper`, `offset` and `multiplier`, as written.
    pub constraint: Vec<(Name, Expression)>,
    pub sizes: Vec<Expression>,
    pub variables: Vec<(Name, Option<Expression>)>,
}

#[derive(Clone, Debug)]
pub struct Sample {
    pub annotations: Vec<Annotation>,
    pub variate: Expression,
    pub distribution: Name,
    pub arguments: Vec<Expression>,
    pub truncation: [Option<Expression>; 2],
}

#[derive(Clone, Debug)]
pub struct Expression {
    pub kind: ExpressionKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum ExpressionKind {
    Int(i64),
    Real(f64),
    Text(String),
    Name(String),
    /// `has_bar` if `|` follows the first argument.
    Call {
        function: Name,
        arguments: Vec<Expression>,
        has_bar: bool,
    },
    Unary(UnaryOperator, Box<Expression>),
    Binary(Operator, Box<[Expression; 2]>),
    Choice(Box<[Expression; 3]>),
    Index(Box<Expression>, Vec<Index>),
    Array(Vec<Expression>),
    Row(Vec<Expression>),
}

#[derive(Clone, Debug)]
pub enum Index {
    At(Expression),
    Range(Option<Expression>, Option<Expression>),
}

/// An enum whose variants are spelled in the source.
macro_rules! spelled {
    ($(#[$note:meta])* $name:ident { $($variant:ident $text:literal),+ $(,)? }) => {
        $(#[$note])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($variant),+
        }

        impl $name {
            #[allow(dead_code, reason = "only some kinds of word are suggested")]
            pub const SPELLINGS: &[&str] = &[$($text),+];

            pub fn from_text(text: &str) -> Option<Self> {
                match text {
                    $($text => Some(Self::$variant),)+
                    _ => None,
                }
            }

            pub fn text(self) -> &'static str {
                match self {
                    $(Self::$variant => $text),+
                }
            }
        }
    };
}
pub(crate) use spelled;

spelled!(UnaryOperator { Negate "-", Plus "+", Not "!", Transpose "'" });

spelled!(Operator {
    Add "+", Subtract "-", Multiply "*", Divide "/", Remainder "%", IntegerDivide "%/%", LeftDivide "\\",
    MultiplyElements ".*", DivideElements "./", Power "^", PowerElements ".^",
    Less "<", LessEqual "<=", Greater ">", GreaterEqual ">=", Equal "==", NotEqual "!=", And "&&", Or "||",
});

spelled!(
    /// The type that a declaration names.
    Form {
        Int "int", Real "real", Vector "vector", RowVector "row_vector", Matrix "matrix",
        Simplex "simplex", Ordered "ordered", PositiveOrdered "positive_ordered", UnitVector "unit_vector",
        SumToZeroVector "sum_to_zero_vector", SumToZeroMatrix "sum_to_zero_matrix",
        RowStochastic "row_stochastic_matrix", ColumnStochastic "column_stochastic_matrix",
        CorrMatrix "corr_matrix", CovMatrix "cov_matrix",
        CholeskyFactorCorr "cholesky_factor_corr", CholeskyFactorCov "cholesky_factor_cov", Auto "auto",
    }
);

impl SectionKind {
    pub const ALL: [Self; 7] = [
        Self::Functions,
        Self::Data,
        Self::TransformedData,
        Self::Parameters,
        Self::TransformedParameters,
        Self::Model,
        Self::GeneratedQuantities,
    ];

    pub fn text(self) -> &'static str {
        match self {
            Self::Functions => "functions",
            Self::Data => "data",
            Self::TransformedData => "transformed data",
            Self::Parameters => "parameters",
            Self::TransformedParameters => "transformed parameters",
            Self::Model => "model",
            Self::GeneratedQuantities => "generated quantities",
        }
    }
}

impl Operator {
    pub fn is_comparison(self) -> bool {
        use Operator::*;
        matches!(self, Less | LessEqual | Greater | GreaterEqual | Equal | NotEqual)
    }
}

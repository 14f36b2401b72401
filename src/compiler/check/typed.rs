//! The checked program: names are resolved, and every expression has a type.

use std::sync::Arc;

use super::Type;
use crate::compiler::syntax::tree::{Form, Operator, SectionKind, UnaryOperator, spelled};
use crate::interface::facts::Facts;
use crate::interface::source::Span;
use crate::math::random::Draw;
use crate::math::routines::Routine;
use crate::math::solvers::Solver;
use crate::math::special::Special;

/// A position in `Locals::variables`.
pub type VariableId = usize;
/// One value that a variable takes, as a position in `Locals::reads`. A function's parameters have the first ones.
pub type Version = usize;

/// A function with its parameters' types settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FunctionId(pub(super) usize);

#[derive(Debug)]
pub struct Program {
    pub locals: Arc<Locals>,
    /// By `SectionKind`.
    pub(super) sections: [Vec<Statement>; 7],
    /// What the annotations on blocks say.
    pub facts: Facts,
    pub reads_target: bool,
}

#[derive(Debug)]
pub struct Body {
    pub locals: Arc<Locals>,
    pub statements: Vec<Statement>,
    pub returns: Type,
}

#[derive(Debug, Default)]
pub struct Locals {
    pub variables: Vec<Variable>,
    /// How often each element of a version may be read, where 2 stands for any more.
    pub reads: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: Arc<str>,
    pub span: Span,
    pub ty: Type,
    /// Assigned in part, or in a deeper statement than its declaration. Other variables only name values.
    pub is_mutable: bool,
    /// Bit k is set if it may depend on the function's argument k or, in the blocks, on parameter variable k.
    pub depends: u64,
}

/// In `Variable::depends`, stands for `target()`, and for whatever is past the other bits.
pub const ON_PARAMETERS: u64 = 1 << 63;

pub fn argument_bit(position: usize) -> u64 {
    1 << position.min(63)
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
    pub exits: Exits,
}

/// How control may leave a statement, other than at its end.
#[derive(Clone, Copy, Debug, Default)]
pub struct Exits {
    pub continues: bool,
    pub breaks: bool,
    pub returns: bool,
    /// The end is never reached.
    pub always: bool,
}

#[derive(Clone, Debug)]
pub enum StatementKind {
    Block(Vec<Statement>),
    Declare(Box<Declaration>),
    Assign(Box<Assignment>),
    Target(Expression),
    Jacobian(Expression),
    Sample(Box<Sample>),
    Evaluate(Expression),
    If { condition: Expression, then: Vec<Statement>, otherwise: Vec<Statement> },
    For { variable: VariableId, first: Expression, last: Option<Expression>, body: Vec<Statement> },
    While { condition: Expression, body: Vec<Statement> },
    Break,
    Continue,
    Return(Option<Expression>),
}

#[derive(Clone, Debug)]
pub struct Declaration {
    pub variable: VariableId,
    pub version: Version,
    pub form: Form,
    /// One for each index.
    pub sizes: Vec<Expression>,
    pub lower: Option<Expression>,
    pub upper: Option<Expression>,
    pub offset: Option<Expression>,
    pub multiplier: Option<Expression>,
    pub value: Option<Expression>,
    /// From `@block`.
    pub block: Option<String>,
    /// From `@periodic`.
    pub is_periodic: bool,
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub variable: VariableId,
    pub version: Version,
    /// A list for each pair of brackets.
    pub indices: Vec<Vec<Index>>,
    /// Works element by element.
    pub operator: Option<Operator>,
    pub value: Expression,
}

/// `variate ~ name(arguments)`.
#[derive(Clone, Debug)]
pub struct Sample {
    /// Without a suffix.
    pub name: String,
    pub law: Law,
    /// The variate, then the arguments.
    pub operands: Vec<Expression>,
    pub lower: Option<Expression>,
    pub upper: Option<Expression>,
}

#[derive(Clone, Copy, Debug)]
pub enum Law {
    Density(Callee),
    /// The model defines `name_rng` alone.
    Simulator {
        draw: Callee,
        summary: Option<Callee>,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Callee {
    pub function: FunctionId,
    pub spread: Spread,
    pub returns: Type,
    /// Called as `NAME_constrain`.
    pub drops_jacobian: bool,
}

/// How a function is applied to containers in place of its own parameters' types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    None,
    Elements,
    Sum,
    Product,
    Draws,
    /// A transform, on each element of its first argument, which is an array.
    Items,
}

#[derive(Clone, Debug)]
pub struct Expression {
    pub kind: Kind,
    pub ty: Type,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Int(i64),
    Real(f64),
    Text(Arc<str>),
    Variable(VariableId),
    Call(Callee, Vec<Expression>),
    Builtin(Builtin, Vec<Expression>),
    Special(Special, Vec<Expression>),
    Draw(Draw, Vec<Expression>),
    /// The result's rows and columns, then the inputs.
    Routine(Routine, Vec<Expression>),
    Solve(Box<Solve>),
    /// The function, then the arguments of `map_rect`.
    MapRect(FunctionId, Vec<Expression>),
    Unary(UnaryOperator, Box<Expression>),
    Binary(Operator, Box<[Expression; 2]>),
    Choice(Box<[Expression; 3]>),
    Index(Box<Expression>, Vec<Index>),
    /// An array, a row vector, or a matrix from its rows.
    List(Vec<Expression>),
}

#[derive(Clone, Debug)]
pub enum Index {
    /// An int or an array of them.
    At(Expression),
    Range(Option<Expression>, Option<Expression>),
}

#[derive(Clone, Debug)]
pub struct Solve {
    pub solver: Solver,
    pub system: FunctionId,
    /// The solver's own inputs, in the order of its layout.
    pub inputs: Vec<Expression>,
    /// The relative and absolute tolerances, and the most steps.
    pub controls: [Expression; 3],
    /// What the system is passed after the solver's own variables.
    pub arguments: Vec<Expression>,
}

spelled!(
    /// The functions that the compiler lowers itself.
    Builtin {
        Sqrt "sqrt", Exp "exp", Log "log", Log1p "log1p", Abs "abs", Floor "floor", Ceil "ceil", ToInt "to_int",
        Size "size", Rows "rows", Cols "cols", NumElements "num_elements", Dims "dims",
        Target "target", Print "print", Reject "reject", FatalError "fatal_error",
        Min "min_", Max "max_", Times "times_", Select "select_", Derive "derive_", IsData "is_data_",
        Require "require_", RequireSize "require_size_", RequireIndex "require_index_",
        Repeat "repeat_", Flatten "flatten_", Reshape "reshape_", Concatenate "concatenate_",
        AsVector "as_vector_", AsMatrix "as_matrix_", AsArray "as_array_",
    }
);

impl Builtin {
    pub fn measures(self) -> bool {
        matches!(self, Self::Size | Self::Rows | Self::Cols | Self::NumElements | Self::Dims)
    }
}

impl Program {
    pub fn section(&self, kind: SectionKind) -> &[Statement] {
        &self.sections[kind as usize]
    }

    /// The variables at the top level of a block.
    pub fn declarations(&self, kind: SectionKind) -> impl Iterator<Item = (&Declaration, &Variable)> {
        self.section(kind).iter().filter_map(|statement| match &statement.kind {
            StatementKind::Declare(declaration) => Some((&**declaration, &self.locals.variables[declaration.variable])),
            _ => None,
        })
    }
}

impl Exits {
    /// Of statements in sequence.
    pub fn of(statements: &[Statement]) -> Self {
        statements.iter().fold(Self::default(), |so_far, statement| Self {
            always: so_far.always || statement.exits.always,
            ..so_far.or(statement.exits)
        })
    }

    /// Of two branches.
    pub fn or(self, other: Self) -> Self {
        Self {
            continues: self.continues || other.continues,
            breaks: self.breaks || other.breaks,
            returns: self.returns || other.returns,
            always: self.always && other.always,
        }
    }

    pub fn jumps(self) -> bool {
        self.continues || self.breaks || self.returns
    }
}

impl Expression {
    pub fn int(n: i64, span: Span) -> Self {
        Self { kind: Kind::Int(n), ty: Type::INT, span }
    }

    pub fn real(x: f64, span: Span) -> Self {
        Self { kind: Kind::Real(x), ty: Type::REAL, span }
    }

    /// Stands for an expression with an error.
    pub(super) fn unknown(span: Span) -> Self {
        Self { kind: Kind::Int(0), ty: Type::UNKNOWN, span }
    }

    pub fn text(&self) -> &str {
        if let Kind::Text(text) = &self.kind { text } else { "" }
    }
}

impl Index {
    pub fn keeps_axis(&self) -> bool {
        !matches!(self, Self::At(position) if position.ty.dimensions == 0)
    }
}

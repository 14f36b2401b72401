//! Types, and the rules that combine them.

use std::fmt;

use crate::compiler::syntax::tree::{Form, Operator};
use crate::interface::source::{Diagnostic, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    Int,
    Real,
    Vector,
    RowVector,
    Matrix,
    Void,
    Text,
    /// Of an expression with an error, which fits anywhere so that one mistake gives one message.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub element: Element,
    /// How many array indices come before the element's own.
    pub dimensions: usize,
}

/// What a function's parameter accepts. All but `Exactly` are for the library alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    Exactly(Type),
    Ints,
    Reals,
    Sequence,
    Vectors,
    Dense,
    /// With at least this many array dimensions.
    Any(usize),
}

const MOST_DIMENSIONS: usize = 32;

pub fn too_many_dimensions(dimensions: usize, span: Span) -> Option<Diagnostic> {
    (dimensions > MOST_DIMENSIONS)
        .then(|| Diagnostic::new(span, format!("an array has at most {MOST_DIMENSIONS} dimensions")))
}

impl Element {
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Int, Self::Real, Self::Vector, Self::RowVector, Self::Matrix].into_iter().find(|one| one.name() == name)
    }

    pub fn of(form: Form) -> Self {
        use Form::*;
        match form {
            Int => Self::Int,
            Real => Self::Real,
            RowVector => Self::RowVector,
            Vector | Simplex | Ordered | PositiveOrdered | UnitVector | SumToZeroVector => Self::Vector,
            Auto => Self::Unknown,
            _ => Self::Matrix,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Int => "int",
            Self::Real => "real",
            Self::Vector => "vector",
            Self::RowVector => "row_vector",
            Self::Matrix => "matrix",
            Self::Void => "void",
            Self::Text => "a string",
            Self::Unknown => "unknown",
        }
    }

    pub fn rank(self) -> usize {
        match self {
            Self::Vector | Self::RowVector => 1,
            Self::Matrix => 2,
            _ => 0,
        }
    }

    pub const fn array(self, dimensions: usize) -> Type {
        Type { element: self, dimensions }
    }
}

impl Type {
    pub const INT: Self = Element::Int.array(0);
    pub const REAL: Self = Element::Real.array(0);
    pub const VECTOR: Self = Element::Vector.array(0);
    pub const ROW_VECTOR: Self = Element::RowVector.array(0);
    pub const MATRIX: Self = Element::Matrix.array(0);
    pub const INTS: Self = Element::Int.array(1);
    pub const REALS: Self = Element::Real.array(1);
    pub const VOID: Self = Element::Void.array(0);
    pub const TEXT: Self = Element::Text.array(0);
    pub const UNKNOWN: Self = Element::Unknown.array(0);

    /// The number of indices that pick out one number.
    pub fn rank(self) -> usize {
        self.dimensions + self.element.rank()
    }

    pub fn is_unknown(self) -> bool {
        self.element == Element::Unknown
    }

    pub fn is_numeric(self) -> bool {
        !matches!(self.element, Element::Void | Element::Text)
    }

    pub fn is_integer(self) -> bool {
        self.element == Element::Int
    }

    pub fn is_scalar(self) -> bool {
        self == Self::INT || self == Self::REAL
    }

    pub fn is_dense(self) -> bool {
        self.dimensions == 0 && self.rank() > 0
    }

    pub fn is_vector(self) -> bool {
        self == Self::VECTOR || self == Self::ROW_VECTOR
    }

    pub fn array(self) -> Self {
        self.element.array(self.dimensions + 1)
    }

    pub fn promoted(self) -> Self {
        if self.is_integer() { Element::Real.array(self.dimensions) } else { self }
    }

    pub fn transposed(self) -> Self {
        match self {
            Self::VECTOR => Self::ROW_VECTOR,
            Self::ROW_VECTOR => Self::VECTOR,
            _ => self,
        }
    }

    pub fn fits(self, wanted: Self) -> bool {
        self == wanted || self.promoted() == wanted || self.is_unknown() || wanted.is_unknown()
    }

    /// The type that holds both.
    pub fn join(self, other: Self) -> Option<Self> {
        if self.fits(other) { Some(other) } else { other.fits(self).then_some(self) }
    }

    /// What is left when each leading axis is kept or, by a single index, dropped.
    pub fn indexed(self, kept: impl IntoIterator<Item = bool>) -> Self {
        let mut kept = kept.into_iter().chain(std::iter::repeat(true));
        let dimensions = kept.by_ref().take(self.dimensions).filter(|&is_kept| is_kept).count();
        let element = match (self.element, kept.next() == Some(true), kept.next() == Some(true)) {
            (Element::Vector | Element::RowVector, false, _) | (Element::Matrix, false, false) => Element::Real,
            (Element::Matrix, false, true) => Element::RowVector,
            (Element::Matrix, true, false) => Element::Vector,
            (element, ..) => element,
        };
        element.array(dimensions)
    }

    /// The result of applying a function of scalars, which returns `scalar`, element by element.
    pub fn broadcast(types: impl IntoIterator<Item = Self>, scalar: Self) -> Option<Self> {
        let mut widest = Self::INT;
        for ty in types {
            let conflicts =
                ty.rank() != widest.rank() || ty.element.rank() > 0 && widest.element.rank() > 0 && ty != widest;
            if !ty.is_numeric() || ty.rank() > 0 && widest.rank() > 0 && conflicts {
                return None;
            }
            if (ty.rank(), ty.element.rank()) > (widest.rank(), widest.element.rank()) {
                widest = ty;
            }
        }
        Some(if widest.element.rank() > 0 { widest } else { scalar.element.array(widest.dimensions) })
    }

    pub fn of_operation(operator: Operator, a: Self, b: Self) -> Option<Self> {
        use Operator::*;
        let scalars = a.is_scalar() && b.is_scalar();
        match (operator, a, b) {
            (Power | PowerElements, ..) => Self::broadcast([a, b], Self::REAL),
            _ if a.dimensions + b.dimensions > 0 || !a.is_numeric() || !b.is_numeric() => None,
            (Remainder | IntegerDivide, ..) => (a == Self::INT && b == Self::INT).then_some(Self::INT),
            (Less | LessEqual | Greater | GreaterEqual | Equal | NotEqual | And | Or, ..) => {
                scalars.then_some(Self::INT)
            }
            (LeftDivide, Self::MATRIX, Self::MATRIX | Self::VECTOR) => Some(b),
            (LeftDivide, ..) => None,
            _ if scalars => a.join(b),
            _ if b.is_scalar() => Some(a),
            _ if a.is_scalar() => Some(b),
            (Multiply, Self::ROW_VECTOR, Self::VECTOR) => Some(Self::REAL),
            (Multiply, Self::VECTOR, Self::ROW_VECTOR) => Some(Self::MATRIX),
            (Multiply, Self::MATRIX, Self::VECTOR) => Some(b),
            (Multiply | Divide, Self::MATRIX | Self::ROW_VECTOR, Self::MATRIX) => Some(a),
            (Multiply | Divide, ..) => None,
            _ => (a == b).then_some(a),
        }
    }
}

impl Pattern {
    pub fn generic(name: &str, dimensions: usize) -> Option<Self> {
        match (name, dimensions) {
            ("any", _) => Some(Self::Any(dimensions)),
            ("ints", 0) => Some(Self::Ints),
            ("reals", 0) => Some(Self::Reals),
            ("sequence", 0) => Some(Self::Sequence),
            ("vectors", 0) => Some(Self::Vectors),
            ("dense", 0) => Some(Self::Dense),
            _ => None,
        }
    }

    /// If an argument of type `ty` is accepted, how badly it fits. Overloads compete on the total.
    pub fn distance(self, ty: Type) -> Option<u32> {
        let (accepts, distance) = match self {
            Self::Exactly(wanted) => (ty.fits(wanted), u32::from(ty != wanted)),
            Self::Ints => (ty.is_integer() && ty.dimensions <= 1, 100),
            Self::Sequence => (ty.rank() == 1, 101),
            Self::Dense => (ty.is_dense(), 102),
            Self::Reals => (ty.rank() <= 1, 103),
            Self::Vectors => (ty.element.rank() == 1 && ty.dimensions <= 1, 104),
            Self::Any(least) => (ty.dimensions >= least, if least > 0 { 105 } else { 106 }),
        };
        (accepts && ty.is_numeric()).then_some(distance)
    }

    /// What the parameter of a `@vectorized` function accepts.
    pub fn vectorized(self) -> Self {
        match self {
            Self::Exactly(Type::INT) => Self::Ints,
            Self::Exactly(Type::REAL) => Self::Reals,
            Self::Exactly(Type::VECTOR) => Self::Vectors,
            _ => self,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.dimensions > 0 {
            write!(out, "array[{}] ", ",".repeat(self.dimensions - 1))?;
        }
        out.write_str(self.element.name())
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Exactly(ty) => return ty.fmt(out),
            Self::Ints => "ints",
            Self::Reals => "reals",
            Self::Sequence => "sequence",
            Self::Vectors => "vectors",
            Self::Dense => "dense",
            Self::Any(0) => "any",
            Self::Any(_) => "array[] any",
        })
    }
}

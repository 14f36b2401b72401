//! The pure operations, and what they compute.

use super::{Buffer, Value};
use crate::math::special::Special;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// 64 bits. Truth values are 0 and 1.
    Int,
    Real,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i64),
    Real(f64),
}

/// No operation traps, so any of them but a load may be computed early.
///
/// A pass that keeps expressions of its own gives it other types of operand and of buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op<V = Value, B = Buffer> {
    Constant(Type, u64),
    /// Defined by its statement: a loop's index or a random draw.
    Opaque,
    Load(B, V),
    Unary(Unary, V),
    /// Both operands have the same type.
    Binary(Binary, V, V),
    /// The second operand if the first, a truth value, is 1, and else the third.
    Select(V, V, V),
    /// Arguments past the function's arity repeat the first. One that has no `Slope` counts as detached.
    Special(Special, [V; 4]),
    /// Equals `value`, but its derivative with respect to `input` is greater by `partial`.
    Derive {
        value: V,
        input: V,
        partial: V,
    },
}

/// The derivative of a function that the compiler differentiates itself. The library declares the others.
#[derive(Clone, Copy)]
pub enum Slope {
    /// The function's own value.
    Itself,
    /// One over the argument plus this.
    Reciprocal(f64),
}

impl Slope {
    pub fn of(function: Special) -> Option<Self> {
        match function {
            Special::Exp => Some(Self::Itself),
            Special::Log => Some(Self::Reciprocal(0.0)),
            Special::Log1p => Some(Self::Reciprocal(1.0)),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Negate,
    Abs,
    Sqrt,
    Floor,
    Ceil,
    /// Of a truth value.
    Not,
    ToReal,
    /// Toward zero, saturating, and 0 for NaN.
    ToInt,
    /// The same real, with no derivative.
    Detach,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    /// Integers wrap, here and below.
    Add,
    Subtract,
    Multiply,
    /// Integers truncate toward zero, and give 0 where the quotient does not exist.
    Divide,
    Remainder,
    /// The first operand if it is the smaller, and else the second.
    Min,
    /// The first operand if it is the larger, and else the second.
    Max,
    /// A product of reals that is 0 if either is, even when the other is infinite or NaN.
    Times,
    /// `Times` for where a NaN would be noticed: only careful code need avoid one.
    StrongMultiply,
    Less,
    LessEqual,
    Equal,
    NotEqual,
    /// Of truth values.
    And,
    Or,
    /// Whether the integer operation stays within 64 bits.
    AddFits,
    SubtractFits,
    MultiplyFits,
}

impl Number {
    pub fn from_bits(ty: Type, bits: u64) -> Self {
        match ty {
            Type::Int => Self::Int(bits.cast_signed()),
            Type::Real => Self::Real(f64::from_bits(bits)),
        }
    }

    pub fn ty(self) -> Type {
        match self {
            Self::Int(_) => Type::Int,
            Self::Real(_) => Type::Real,
        }
    }

    pub fn bits(self) -> u64 {
        match self {
            Self::Int(n) => n.cast_unsigned(),
            Self::Real(x) => x.to_bits(),
        }
    }

    pub fn to_real(self) -> f64 {
        match self {
            Self::Int(n) => n as f64,
            Self::Real(x) => x,
        }
    }
}

impl std::fmt::Display for Number {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Int(n) => write!(out, "{n}"),
            Self::Real(x) => write!(out, "{x:?}"),
        }
    }
}

impl<V: Copy, B: Copy> Op<V, B> {
    pub fn operands(self) -> impl Iterator<Item = V> {
        let (operands, count) = match self {
            Self::Constant(..) | Self::Opaque => (None, 0),
            Self::Load(_, a) | Self::Unary(_, a) => (Some([a; 4]), 1),
            Self::Binary(_, a, b) => (Some([a, b, b, b]), 2),
            Self::Select(a, b, c) | Self::Derive { value: a, input: b, partial: c } => (Some([a, b, c, c]), 3),
            Self::Special(function, arguments) => (Some(arguments), function.arity()),
        };
        (0..count).filter_map(move |at| Some(operands?[at]))
    }

    pub fn map(self, new: impl FnMut(V) -> V) -> Self {
        self.convert(new, |buffer| buffer)
    }

    pub fn convert<W, C>(self, mut new: impl FnMut(V) -> W, buffer: impl FnOnce(B) -> C) -> Op<W, C> {
        match self {
            Self::Constant(ty, bits) => Op::Constant(ty, bits),
            Self::Opaque => Op::Opaque,
            Self::Load(from, index) => Op::Load(buffer(from), new(index)),
            Self::Unary(op, a) => Op::Unary(op, new(a)),
            Self::Binary(op, a, b) => Op::Binary(op, new(a), new(b)),
            Self::Select(a, b, c) => Op::Select(new(a), new(b), new(c)),
            Self::Special(function, arguments) => Op::Special(function, arguments.map(new)),
            Self::Derive { value, input, partial } => {
                Op::Derive { value: new(value), input: new(input), partial: new(partial) }
            }
        }
    }

    /// The result of an arithmetic operation, if `number` knows all its operands.
    pub fn evaluate(self, number: impl Fn(V) -> Option<Number>) -> Option<Number> {
        match self {
            Self::Unary(op, a) => Some(op.apply(number(a)?)),
            Self::Binary(op, a, b) => {
                let (a, b) = (number(a)?, number(b)?);
                Some(Number::from_bits(op.result_type(a.ty()), op.apply(a.ty(), a.bits(), b.bits())))
            }
            Self::Special(function, arguments) => {
                let [a, b, c, d] = arguments.map(|argument| number(argument).map(Number::to_real));
                Some(Number::Real(function.scalar()(a?, b?, c?, d?)))
            }
            _ => None,
        }
    }
}

impl Unary {
    pub fn result_type(self, operand: Type) -> Type {
        match self {
            Self::ToReal => Type::Real,
            Self::ToInt => Type::Int,
            _ => operand,
        }
    }

    #[inline(always)]
    pub fn apply(self, operand: Number) -> Number {
        match (self, operand) {
            (Self::Negate, Number::Int(n)) => Number::Int(n.wrapping_neg()),
            (Self::Negate, Number::Real(x)) => Number::Real(-x),
            (Self::Abs, Number::Int(n)) => Number::Int(n.wrapping_abs()),
            (Self::Abs, Number::Real(x)) => Number::Real(x.abs()),
            (Self::Sqrt, Number::Real(x)) => Number::Real(x.sqrt()),
            (Self::Floor, Number::Real(x)) => Number::Real(x.floor()),
            (Self::Ceil, Number::Real(x)) => Number::Real(x.ceil()),
            (Self::Not, Number::Int(n)) => Number::Int(n ^ 1),
            (Self::ToReal, Number::Int(n)) => Number::Real(n as f64),
            (Self::ToInt, Number::Real(x)) => Number::Int(x as i64),
            _ => operand,
        }
    }
}

impl Binary {
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Less | Self::LessEqual | Self::Equal | Self::NotEqual)
    }

    pub fn result_type(self, operands: Type) -> Type {
        if self.is_comparison() { Type::Int } else { operands }
    }

    #[inline(always)]
    pub fn apply(self, ty: Type, a: u64, b: u64) -> u64 {
        match ty {
            Type::Int => self.on_ints(a.cast_signed(), b.cast_signed()).cast_unsigned(),
            Type::Real => self.on_reals(f64::from_bits(a), f64::from_bits(b)),
        }
    }

    #[inline(always)]
    fn on_ints(self, a: i64, b: i64) -> i64 {
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Subtract => a.wrapping_sub(b),
            Self::Multiply | Self::Times | Self::StrongMultiply => a.wrapping_mul(b),
            Self::Divide => a.checked_div(b).unwrap_or(0),
            Self::Remainder => a.checked_rem(b).unwrap_or(0),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Less => (a < b).into(),
            Self::LessEqual => (a <= b).into(),
            Self::Equal => (a == b).into(),
            Self::NotEqual => (a != b).into(),
            Self::And => a & b,
            Self::Or => a | b,
            Self::AddFits => a.checked_add(b).is_some().into(),
            Self::SubtractFits => a.checked_sub(b).is_some().into(),
            Self::MultiplyFits => a.checked_mul(b).is_some().into(),
        }
    }

    #[inline(always)]
    fn on_reals(self, a: f64, b: f64) -> u64 {
        let result = match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Times | Self::StrongMultiply if a == 0.0 || b == 0.0 => 0.0,
            Self::Multiply | Self::Times | Self::StrongMultiply => a * b,
            Self::Divide => a / b,
            Self::Min if a < b => a,
            Self::Max if a > b => a,
            Self::Min | Self::Max => b,
            Self::Less => return (a < b).into(),
            Self::LessEqual => return (a <= b).into(),
            Self::Equal => return (a == b).into(),
            Self::NotEqual => return (a != b).into(),
            Self::Remainder | Self::And | Self::Or | Self::AddFits | Self::SubtractFits | Self::MultiplyFits => {
                f64::NAN
            }
        };
        result.to_bits()
    }
}

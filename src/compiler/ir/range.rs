//! Interval arithmetic, with which the builder proves checks and drops them.

use super::{Binary, Number, Type, Unary};
use crate::math::special::Special;

/// Bounds on a value. An integer's finite bounds are exact, because larger ones are widened to infinity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub low: f64,
    pub high: f64,
    pub may_be_nan: bool,
}

const EXACT_INTEGERS: f64 = (1u64 << 52) as f64;

impl Range {
    pub const TRUTH: Self = Self::between(0.0, 1.0);

    pub const fn between(low: f64, high: f64) -> Self {
        Self { low, high, may_be_nan: false }
    }

    pub fn any(ty: Type) -> Self {
        Self { low: f64::NEG_INFINITY, high: f64::INFINITY, may_be_nan: ty == Type::Real }
    }

    pub fn of(number: Number) -> Self {
        Self::covering(number.ty(), &[number.bits()])
    }

    pub fn covering(ty: Type, bits: &[u64]) -> Self {
        let mut range = Self::between(f64::INFINITY, f64::NEG_INFINITY);
        for &bits in bits {
            let x = Number::from_bits(ty, bits).to_real();
            range.low = if x < range.low { x } else { range.low };
            range.high = if x > range.high { x } else { range.high };
            range.may_be_nan |= x.is_nan();
        }
        if range.low > range.high { Self::any(ty) } else { range.held_by(ty) }
    }

    pub fn is_finite(self) -> bool {
        !self.may_be_nan && self.low.is_finite() && self.high.is_finite()
    }

    pub fn is_within(self, low: f64, high: f64) -> bool {
        !self.may_be_nan && low <= self.low && self.high <= high
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            may_be_nan: self.may_be_nan || other.may_be_nan,
        }
    }

    /// An integer that may have wrapped can be anything.
    fn held_by(self, ty: Type) -> Self {
        if ty == Type::Int && !self.is_within(-EXACT_INTEGERS, EXACT_INTEGERS) { Self::any(ty) } else { self }
    }

    fn certain(yes: bool, no: bool) -> Self {
        Self::between(yes.into(), (!no).into())
    }

    fn corners(a: Self, b: Self, f: impl Fn(f64, f64) -> f64) -> Self {
        let corners = [f(a.low, b.low), f(a.low, b.high), f(a.high, b.low), f(a.high, b.high)];
        if corners.iter().any(|corner| corner.is_nan()) {
            return Self::any(Type::Real);
        }
        let (low, high) =
            (corners.into_iter().fold(f64::INFINITY, f64::min), corners.into_iter().fold(-f64::INFINITY, f64::max));
        Self { low, high, may_be_nan: a.may_be_nan || b.may_be_nan }
    }

    fn includes_zero(self) -> bool {
        self.low <= 0.0 && 0.0 <= self.high
    }

    pub fn unary(op: Unary, ty: Type, a: Self) -> Self {
        let monotone = |f: fn(f64) -> f64| Self { low: f(a.low), high: f(a.high), ..a };
        match op {
            Unary::Negate => Self { low: -a.high, high: -a.low, ..a }.held_by(ty),
            Unary::Abs => Self { low: a.low.max(-a.high).max(0.0), high: a.high.max(-a.low), ..a }.held_by(ty),
            Unary::Sqrt => Self { may_be_nan: a.may_be_nan || a.low < 0.0, ..monotone(|x| x.max(0.0).sqrt()) },
            Unary::Floor => monotone(f64::floor),
            Unary::Ceil => monotone(f64::ceil),
            Unary::Not => Self::certain(a.high == 0.0, a.low == 1.0),
            Unary::ToReal => monotone(|x| x.clamp(i64::MIN as f64, i64::MAX as f64)),
            // Passes may round a real otherwise than this proof does, so no index may rest on it.
            Unary::ToInt => Self::any(Type::Int),
            Unary::Detach => a,
        }
    }

    pub fn binary(op: Binary, ty: Type, a: Self, b: Self) -> Self {
        let numbers = !a.may_be_nan && !b.may_be_nan;
        let (below, above) = (a.high < b.low, a.low > b.high);
        let same = numbers && a == b && a.low == a.high;
        let fits = |op| Self::certain(Self::binary(op, ty, a, b).is_finite(), false);
        match op {
            Binary::Add => Self::corners(a, b, |x, y| x + y).held_by(ty),
            Binary::Subtract => Self::corners(a, b, |x, y| x - y).held_by(ty),
            Binary::Multiply | Binary::Times | Binary::StrongMultiply => {
                let product = Self::corners(a, b, |x, y| x * y);
                let undefined = a.includes_zero() && !b.is_finite() || b.includes_zero() && !a.is_finite();
                Self { may_be_nan: product.may_be_nan || undefined, ..product }.held_by(ty)
            }
            Binary::Divide if b.includes_zero() => Self::any(ty),
            Binary::Divide if ty == Type::Int => Self::corners(a, b, |x, y| (x / y).trunc()).held_by(ty),
            Binary::Divide => Self::corners(a, b, |x, y| x / y),
            Binary::Remainder if a.low >= 0.0 && b.low > 0.0 => Self::between(0.0, b.high - 1.0).held_by(ty),
            Binary::Remainder => Self::any(ty),
            Binary::Min | Binary::Max if a.may_be_nan => Self { may_be_nan: b.may_be_nan, ..a.union(b) },
            Binary::Min => Self::corners(a, b, f64::min),
            Binary::Max => Self::corners(a, b, f64::max),
            Binary::Less => Self::certain(numbers && below, a.low >= b.high),
            Binary::LessEqual => Self::certain(numbers && a.high <= b.low, above),
            Binary::Equal => Self::certain(same, below || above),
            Binary::NotEqual => Self::certain(below || above, same),
            Binary::And => Self::certain(a.low == 1.0 && b.low == 1.0, a.high == 0.0 || b.high == 0.0),
            Binary::Or => Self::certain(a.low == 1.0 || b.low == 1.0, a.high == 0.0 && b.high == 0.0),
            Binary::AddFits => fits(Binary::Add),
            Binary::SubtractFits => fits(Binary::Subtract),
            Binary::MultiplyFits => fits(Binary::Multiply),
        }
    }

    pub fn special(function: Special, a: Self) -> Self {
        match function {
            // Loose, so that it holds for the SIMD form too.
            Special::Exp if a.high <= 0.0 => Self { low: 0.0, high: 1.0, ..a },
            Special::Exp => Self { low: 0.0, high: f64::INFINITY, ..a },
            Special::Log if a.is_within(f64::MIN_POSITIVE, f64::MAX) => Self::between(-710.0, 710.0),
            Special::Log1p if a.is_within(0.0, f64::MAX) => Self::between(0.0, 710.0),
            _ => Self::any(Type::Real),
        }
    }
}

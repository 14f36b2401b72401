//! Recognises a coordinate under its declared bounds, and carries a distribution through them.

use super::pool::Pool;
use crate::compiler::ir::*;
use crate::math::special::Special;

#[derive(Clone, Copy, PartialEq)]
pub enum Bounds {
    None,
    Lower(Value),
    Upper(Value),
    Both(Value, Value),
}

/// The coordinate that a value is, with the constant bounds that the library's transforms have put on it.
pub fn recognize(pool: &mut Pool, value: Value) -> Option<(Value, Bounds)> {
    let zero = pool.real(0.0);
    let coordinate = |value: Value| pool.as_coordinate(value).map(|_| value);
    let exponent = |value: Value| match pool.op(value) {
        Op::Special(Special::Exp, [exponent, ..]) => coordinate(exponent),
        _ => None,
    };
    let as_gap_above = |value: Value| match pool.op(value) {
        Op::Binary(Binary::Add, gap, bound) if !pool.varies(bound) => (gap, bound),
        Op::Binary(Binary::Add, bound, gap) if !pool.varies(bound) => (gap, bound),
        _ => (value, zero),
    };
    let as_gap_below = |value: Value| match pool.op(value) {
        Op::Binary(Binary::Subtract, bound, gap) if !pool.varies(bound) => Some((gap, bound)),
        Op::Unary(Unary::Negate, gap) => Some((gap, zero)),
        _ => None,
    };
    if let Op::Select(is_high, high, low) = pool.op(value) {
        let Op::Binary(Binary::Less, _, free) = pool.op(is_high) else { return None };
        let ((below, upper), (above, lower)) = (as_gap_below(high)?, as_gap_above(low));
        return (below == above).then_some((coordinate(free)?, Bounds::Both(lower, upper)));
    }
    if let Some((gap, upper)) = as_gap_below(value) {
        return Some((exponent(gap)?, Bounds::Upper(upper)));
    }
    let (gap, lower) = as_gap_above(value);
    exponent(gap).map(|free| (free, Bounds::Lower(lower))).or(coordinate(value).map(|free| (free, Bounds::None)))
}

impl Bounds {
    /// A distribution that starts at its only bound has no neck: its scale merely shifts the coordinate.
    pub fn start_at(self, location: Value) -> bool {
        self == Self::Lower(location) || self == Self::Upper(location)
    }

    /// The coordinate's location and precision, given the bounded value's: the Laplace fit under one bound, and close
    /// to it under two. Both become exact as the scale shrinks, which is where it matters.
    pub fn unconstrain(self, pool: &mut Pool, location: Value, precision: Value) -> [Value; 2] {
        let mut gap = |high: Value, low: Value| likeliest_gap(pool, high, low, precision);
        let one_sided = |gap: Value| (gap, gap, 1.0);
        let (odds, slope, least) = match self {
            Self::None => return [location, precision],
            Self::Lower(lower) => one_sided(gap(location, lower)),
            Self::Upper(upper) => one_sided(gap(upper, location)),
            Self::Both(lower, upper) => {
                let (above, below) = (gap(location, lower), gap(upper, location));
                let [odds, product, width] =
                    [Binary::Divide, Binary::Multiply, Binary::Add].map(|op| pool.binary(op, above, below));
                (odds, pool.binary(Binary::Divide, product, width), 0.5)
            }
        };
        let (squared_slope, least) = (pool.binary(Binary::Multiply, slope, slope), pool.real(least));
        let precision = pool.binary(Binary::Multiply, precision, squared_slope);
        [pool.special(Special::Log, odds), pool.binary(Binary::Add, precision, least)]
    }

    /// Adds the transform's log Jacobian, up to a constant.
    pub fn with_jacobian(self, pool: &mut Pool, kernel: Value, coordinate: Value) -> Value {
        let jacobian = match self {
            Self::None => return kernel,
            Self::Lower(_) | Self::Upper(_) => coordinate,
            Self::Both(..) => {
                let odds = pool.special(Special::Exp, coordinate);
                let log_total = pool.special(Special::Log1p, odds);
                let twice = pool.binary(Binary::Add, log_total, log_total);
                pool.binary(Binary::Subtract, coordinate, twice)
            }
        };
        pool.binary(Binary::Add, kernel, jacobian)
    }
}

/// The gap at the mode of its log, if it is normal around `high - low` and kept positive.
fn likeliest_gap(pool: &mut Pool, high: Value, low: Value, precision: Value) -> Value {
    let (one, half, difference) = (pool.real(1.0), pool.real(0.5), pool.binary(Binary::Subtract, high, low));
    let (middle, variance) =
        (pool.binary(Binary::Multiply, difference, half), pool.binary(Binary::Divide, one, precision));
    let square = pool.binary(Binary::Multiply, middle, middle);
    let sum = pool.binary(Binary::Add, square, variance);
    let root = pool.apply(Op::Unary(Unary::Sqrt, sum));
    pool.binary(Binary::Add, middle, root)
}

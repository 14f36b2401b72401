//! Reads an expression as a multiple of a variate less its location.

use super::bounds;
use super::pool::Pool;
use crate::compiler::ir::*;

/// The most operations between a residual and its variate.
const RESIDUAL_DEPTH: usize = 14;
/// The same where every operand is searched.
const ANY_SIDE_DEPTH: usize = 7;

/// `slope * (variate - location)`.
#[derive(Clone, Copy)]
pub struct Residual {
    /// A coordinate, perhaps under its bounds, or else a combination of several.
    pub variate: Value,
    pub is_combination: bool,
    pub location: Value,
    pub slope: Value,
    /// The coordinate that was subtracted from the variate, if that is all the location is.
    pub subtracted: Option<Value>,
}

impl Residual {
    fn of(pool: &mut Pool, variate: Value) -> Self {
        Self { variate, is_combination: false, location: pool.real(0.0), slope: pool.real(1.0), subtracted: None }
    }

    fn scaled(self, pool: &mut Pool, op: Binary, factor: Value) -> Self {
        Self { slope: pool.binary(op, self.slope, factor), ..self }
    }

    fn negated(self, pool: &mut Pool) -> Self {
        let minus_one = pool.real(-1.0);
        self.scaled(pool, Binary::Multiply, minus_one)
    }

    /// With `term` added or subtracted.
    fn shifted(self, pool: &mut Pool, op: Binary, term: Value) -> Self {
        let shift = pool.binary(Binary::Divide, term, self.slope);
        let undo = if op == Binary::Add { Binary::Subtract } else { Binary::Add };
        Self { location: pool.binary(undo, self.location, shift), subtracted: None, ..self }
    }
}

/// As a density writes it: the variate comes first, and is a bounded one only if no other will do.
pub fn as_residual(pool: &mut Pool, value: Value) -> Option<Residual> {
    let read = |pool: &mut Pool, is_variate: &mut dyn FnMut(&mut Pool, Value) -> bool| {
        Reader { is_variate, takes_any_side: false }.read(pool, value, RESIDUAL_DEPTH)
    };
    read(pool, &mut |pool, value| pool.as_coordinate(value).is_some()).or_else(|| {
        let residual = read(pool, &mut |pool, value| bounds::recognize(pool, value).is_some())?;
        let (_, bounds) = bounds::recognize(pool, residual.variate)?;
        (!bounds.start_at(residual.location)).then_some(residual)
    })
}

/// Solves for the first part of a sum or a product that `is_variate` accepts.
pub fn solve(pool: &mut Pool, value: Value, mut is_variate: impl FnMut(&mut Pool, Value) -> bool) -> Option<Residual> {
    Reader { is_variate: &mut is_variate, takes_any_side: true }.read(pool, value, ANY_SIDE_DEPTH)
}

/// A combination of coordinates, perhaps with a factor or a divisor.
pub fn as_combination(pool: &mut Pool, value: Value) -> Option<Residual> {
    let (variate, op, factor) = match pool.op(value) {
        _ if pool.is_combination(value) => (value, Binary::Multiply, pool.real(1.0)),
        Op::Binary(op @ (Binary::Multiply | Binary::Divide), a, b) if pool.is_combination(a) => (a, op, b),
        Op::Binary(Binary::Multiply, a, b) if pool.is_combination(b) => (b, Binary::Multiply, a),
        _ => return None,
    };
    Some(Residual { is_combination: true, ..Residual::of(pool, variate) }.scaled(pool, op, factor))
}

struct Reader<'a> {
    is_variate: &'a mut dyn FnMut(&mut Pool, Value) -> bool,
    takes_any_side: bool,
}

impl Reader<'_> {
    fn read(&mut self, pool: &mut Pool, value: Value, depth: usize) -> Option<Residual> {
        let depth = depth.checked_sub(1)?;
        if (self.is_variate)(pool, value) {
            return Some(Residual::of(pool, value));
        }
        match pool.op(value) {
            Op::Binary(Binary::Add, a, b) => [[a, b], [b, a]].into_iter().find_map(|[side, other]| {
                // A seasonal effect is written as itself plus the sum of those before it.
                let is_plain = |value: Value| pool.as_coordinate(value).is_some();
                let stands_out = pool.is_combination(other) && is_plain(side) && !is_plain(other);
                (self.takes_any_side || stands_out || (side == a && !pool.varies(b))).then_some(())?;
                Some(self.read(pool, side, depth)?.shifted(pool, Binary::Add, other))
            }),
            Op::Binary(Binary::Subtract, a, b) => match self.read(pool, a, depth) {
                Some(residual) => {
                    let subtracted = (a == residual.variate && pool.as_coordinate(b).is_some()).then_some(b);
                    Some(Residual { subtracted, ..residual.shifted(pool, Binary::Subtract, b) })
                }
                None if self.takes_any_side => {
                    Some(self.read(pool, b, depth)?.negated(pool).shifted(pool, Binary::Add, a))
                }
                None => None,
            },
            Op::Binary(Binary::Divide, a, b) => Some(self.read(pool, a, depth)?.scaled(pool, Binary::Divide, b)),
            Op::Binary(Binary::Multiply, a, b) if a != b => [[a, b], [b, a]]
                .into_iter()
                .find_map(|[side, other]| Some(self.read(pool, side, depth)?.scaled(pool, Binary::Multiply, other))),
            Op::Unary(Unary::Negate, a) => Some(self.read(pool, a, depth)?.negated(pool)),
            _ => None,
        }
    }
}

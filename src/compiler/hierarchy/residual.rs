//! Reads an expression as a multiple of a variate less its location.

use super::bounds;
use super::pool::Pool;
use crate::compiler::ir::*;

/// The most operations between a residual and its coordinate.
const RESIDUAL_DEPTH: usize = 14;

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

    /// Not so for a scale, which a search for bounded variates also comes upon.
    fn may_have_a_neck(&self, pool: &mut Pool) -> bool {
        bounds::recognize(pool, self.variate).is_some_and(|(_, bounds)| !bounds.start_at(self.location))
    }
}

pub fn as_residual(pool: &mut Pool, value: Value) -> Option<Residual> {
    [false, true].into_iter().find_map(|may_be_bounded| {
        peel(pool, value, RESIDUAL_DEPTH, may_be_bounded).filter(|residual| residual.may_have_a_neck(pool))
    })
}

fn peel(pool: &mut Pool, value: Value, depth: usize, may_be_bounded: bool) -> Option<Residual> {
    let depth = depth.checked_sub(1)?;
    if pool.as_coordinate(value).is_some() || (may_be_bounded && bounds::recognize(pool, value).is_some()) {
        return Some(Residual::of(pool, value));
    }
    let scaled = |pool: &mut Pool, inner: Value, op: Binary, factor: Value| {
        Some(peel(pool, inner, depth, may_be_bounded)?.scaled(pool, op, factor))
    };
    match pool.op(value) {
        Op::Binary(op @ (Binary::Add | Binary::Subtract), a, b) if op == Binary::Subtract || !pool.varies(b) => {
            let residual = peel(pool, a, depth, may_be_bounded)?;
            let shift = pool.binary(Binary::Divide, b, residual.slope);
            let undo = if op == Binary::Add { Binary::Subtract } else { Binary::Add };
            let subtracted = (a == residual.variate && pool.as_coordinate(b).is_some()).then_some(b);
            Some(Residual { location: pool.binary(undo, residual.location, shift), subtracted, ..residual })
        }
        Op::Binary(Binary::Divide, a, b) => scaled(pool, a, Binary::Divide, b),
        Op::Binary(Binary::Multiply, a, b) if a != b => scaled(pool, a, Binary::Multiply, b)
            .filter(|residual| residual.may_have_a_neck(pool))
            .or_else(|| scaled(pool, b, Binary::Multiply, a)),
        Op::Unary(Unary::Negate, a) => {
            let minus_one = pool.real(-1.0);
            scaled(pool, a, Binary::Multiply, minus_one)
        }
        _ => None,
    }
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

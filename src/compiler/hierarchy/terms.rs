//! Searches the terms of a log density for a coordinate that is shifted, and scaled by something that varies.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::pool::Pool;
use super::residual::{Residual, as_combination, as_residual, solve};
use super::{allowance, bounds};
use crate::compiler::ir::*;

/// The most operations of one nonlinear function that are searched for a residual.
const FUNCTION_SIZE: usize = 40;
/// With more of them than this for a variate, the data keep their noise from vanishing.
const MOST_MEASUREMENTS: usize = 3;

/// A term that holds a residual.
pub struct Find {
    pub residual: Residual,
    pub precision: Value,
    pub kernel: Value,
}

/// The terms of a prior whose variate has a scale that varies.
pub fn distributions(pool: &mut Pool, terms: &[Value], dimension: usize) -> Vec<Find> {
    split(pool, terms, dimension).into_iter().filter_map(|(function, weight)| inspect(pool, function, weight)).collect()
}

/// The normal terms of a likelihood whose scale varies, each solved for its rarest variate, if that is in few.
pub fn measurements(pool: &mut Pool, terms: &[Value], dimension: usize) -> Vec<Find> {
    let functions = split(pool, terms, dimension).into_iter();
    let squares: Vec<_> =
        functions.filter_map(|(function, weight)| Some((function, weight, as_square(pool, function)?))).collect();
    let mut uses: FxHashMap<Value, usize> = FxHashMap::default();
    for &(_, _, (base, _)) in &squares {
        solve(pool, base, |pool, value| {
            if bounds::recognize(pool, value).is_some() {
                *uses.entry(value).or_default() += 1;
            }
            // Refusing every variate makes the search visit them all.
            false
        });
    }
    let measurement = |(function, weight, (base, factor))| {
        let residual =
            (1..=MOST_MEASUREMENTS).find_map(|count| solve(pool, base, |_, value| uses.get(&value) == Some(&count)))?;
        let factor = square_factor(pool, weight, factor);
        Find::new(pool, residual, factor, function, weight)
    };
    squares.into_iter().filter_map(measurement).collect()
}

impl Find {
    /// `factor` multiplies the residual's square.
    fn new(pool: &mut Pool, residual: Residual, factor: Value, function: Value, weight: Value) -> Option<Self> {
        let squared_slope = pool.binary(Binary::Multiply, residual.slope, residual.slope);
        let precision = pool.binary(Binary::Multiply, factor, squared_slope);
        pool.varies(precision).then(|| Self {
            residual,
            precision,
            kernel: pool.binary(Binary::Multiply, weight, function),
        })
    }
}

/// Splits the terms into nonlinear functions, each with its weight.
fn split(pool: &mut Pool, terms: &[Value], dimension: usize) -> Vec<(Value, Value)> {
    let (one, minus_one) = (pool.real(1.0), pool.real(-1.0));
    let (mut functions, mut pending) = (Vec::new(), Vec::from_iter(terms.iter().rev().map(|&term| (term, one))));
    for _ in 0..allowance(dimension) {
        let Some((term, weight)) = pending.pop() else { break };
        let mut part = |pool: &mut Pool, part: Value, op: Binary, factor: Value| {
            if pool.varies(part) {
                pending.push((part, if factor == one { weight } else { pool.binary(op, weight, factor) }));
            }
        };
        match pool.op(term) {
            _ if as_square(pool, term).is_some() => functions.push((term, weight)),
            Op::Binary(op @ (Binary::Add | Binary::Subtract), a, b) => {
                part(pool, b, Binary::Multiply, if op == Binary::Add { one } else { minus_one });
                part(pool, a, Binary::Multiply, one);
            }
            Op::Binary(Binary::Multiply | Binary::Times | Binary::StrongMultiply, a, b) => {
                part(pool, b, Binary::Multiply, a);
                part(pool, a, Binary::Multiply, b);
            }
            Op::Binary(Binary::Divide, a, b) => part(pool, a, Binary::Divide, b),
            Op::Unary(Unary::Negate, a) => part(pool, a, Binary::Multiply, minus_one),
            _ => functions.push((term, weight)),
        }
    }
    functions
}

/// The base of `base * base` or `(factor * base) * base`, with the factor.
fn as_square(pool: &Pool, value: Value) -> Option<(Value, Option<Value>)> {
    let Op::Binary(Binary::Multiply, a, b) = pool.op(value) else { return None };
    let repeats = |product: Value, base: Value| match pool.op(product) {
        Op::Binary(Binary::Multiply, p, q) if p == base || q == base => {
            Some((base, Some(if p == base { q } else { p })))
        }
        _ => None,
    };
    if a == b { Some((a, None)) } else { repeats(a, b).or_else(|| repeats(b, a)) }
        .filter(|&(base, _)| pool.varies(base))
}

fn inspect(pool: &mut Pool, function: Value, weight: Value) -> Option<Find> {
    // The weight of a square or an absolute value is part of its scale.
    let (residual, factor) = if let Some((base, factor)) = as_square(pool, function) {
        let residual = as_residual(pool, base).or_else(|| as_combination(pool, base))?;
        (residual, square_factor(pool, weight, factor))
    } else if let Op::Unary(Unary::Abs, inner) = pool.op(function) {
        (as_residual(pool, inner)?, pool.binary(Binary::Multiply, weight, weight))
    } else {
        nested_residual(pool, function, weight)?
    };
    Find::new(pool, residual, factor, function, weight)
}

fn square_factor(pool: &mut Pool, weight: Value, factor: Option<Value>) -> Value {
    let minus_two = pool.real(-2.0);
    factor.into_iter().chain([minus_two]).fold(weight, |a, b| pool.binary(Binary::Multiply, a, b))
}

/// The outermost `(x - m) / s` in a function, or else `square(x - m) / v`, with what multiplies its square.
fn nested_residual(pool: &mut Pool, function: Value, weight: Value) -> Option<(Residual, Value)> {
    let (zero, one, mut pending) = (pool.real(0.0), pool.real(1.0), VecDeque::from([function]));
    // A bounded factor with no location is more likely a correlation in a determinant.
    let as_residual = |pool: &mut Pool, value: Value| {
        as_residual(pool, value).filter(|found| found.location != zero || pool.as_coordinate(found.variate).is_some())
    };
    for _ in 0..FUNCTION_SIZE {
        let value = pending.pop_front()?;
        if let Op::Binary(Binary::Divide, top, bottom) = pool.op(value) {
            if let Some(residual) = as_residual(pool, value).filter(|found| pool.varies(found.slope)) {
                return Some((residual, one));
            }
            // Under a weight that varies too, as in Student's t, the divisor is a shape and no scale.
            if let Some((base, None)) = as_square(pool, top).filter(|_| pool.varies(bottom) && !pool.varies(weight))
                && let Some(residual) = as_residual(pool, base)
            {
                return Some((residual, pool.binary(Binary::Divide, one, bottom)));
            }
        }
        for operand in pool.op(value).operands().filter(|&operand| pool.varies(operand)) {
            if !pending.contains(&operand) {
                pending.push_back(operand);
            }
        }
    }
    None
}

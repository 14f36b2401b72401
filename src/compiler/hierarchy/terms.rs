//! Searches the terms of a log density for a coordinate that is shifted, and scaled by something that varies.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::allowance;
use super::pool::Pool;
use crate::compiler::ir::*;

/// The most operations between a residual and its coordinate.
const RESIDUAL_DEPTH: usize = 14;
/// The most operations of one nonlinear function that are searched for a residual.
const FUNCTION_SIZE: usize = 40;

/// A coordinate with its distribution.
#[derive(Clone, Copy)]
pub struct Link {
    pub coordinate: usize,
    /// The same, as an expression.
    pub variate: Value,
    pub location: Value,
    pub precision: Value,
    /// The terms of the distribution's log density that hold the coordinate.
    pub kernel: Value,
}

/// `slope * (variate - location)`.
#[derive(Clone, Copy)]
struct Residual {
    variate: Value,
    location: Value,
    slope: Value,
    /// The coordinate that was subtracted from the variate, if that is all the location is.
    subtracted: Option<Value>,
}

struct Find {
    residual: Residual,
    precision: Value,
    kernel: Value,
}

/// At most one for each coordinate.
pub fn links(pool: &mut Pool, terms: &[Value], dimension: usize) -> Vec<Link> {
    let finds = search(pool, terms, dimension);
    let pairs: FxHashSet<_> = finds.iter().map(|find| (find.residual.variate, find.residual.subtracted)).collect();
    let mut uses: FxHashMap<Value, usize> = FxHashMap::default();
    for (variate, subtracted) in pairs {
        subtracted.into_iter().chain([variate]).for_each(|coordinate| *uses.entry(coordinate).or_default() += 1);
    }
    let (mut links, mut positions) = (Vec::<Link>::new(), vec![None; dimension]);
    let oriented = |Find { residual, precision, kernel }| {
        // In `mu - x[j]`, the variate is the one that has no other term.
        let (variate, location) = match residual.subtracted {
            Some(other) if uses[&residual.variate] > 2 && uses[&other] == 1 => (other, residual.variate),
            _ => (residual.variate, residual.location),
        };
        Some(Link { coordinate: pool.as_coordinate(variate)?, variate, location, precision, kernel })
    };
    for link in finds.into_iter().filter_map(oriented).collect::<Vec<_>>() {
        let position = *positions[link.coordinate].get_or_insert(links.len());
        match links.get_mut(position) {
            None => links.push(link),
            Some(first) if (first.location, first.precision) == (link.location, link.precision) => {
                first.kernel = pool.binary(Binary::Add, first.kernel, link.kernel);
            }
            Some(_) => {}
        }
    }
    links
}

/// Splits the terms into weighted nonlinear functions, and looks into each.
fn search(pool: &mut Pool, terms: &[Value], dimension: usize) -> Vec<Find> {
    let (one, minus_one) = (pool.real(1.0), pool.real(-1.0));
    let (mut finds, mut pending) = (Vec::new(), Vec::from_iter(terms.iter().rev().map(|&term| (term, one))));
    for _ in 0..allowance(dimension) {
        let Some((term, weight)) = pending.pop() else { break };
        let mut part = |pool: &mut Pool, part: Value, op: Binary, factor: Value| {
            if pool.varies(part) {
                pending.push((part, if factor == one { weight } else { pool.binary(op, weight, factor) }));
            }
        };
        match pool.op(term) {
            _ if as_square(pool, term).is_some() => finds.extend(inspect(pool, term, weight)),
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
            _ => finds.extend(inspect(pool, term, weight)),
        }
    }
    finds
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
        let residual = as_residual(pool, base, RESIDUAL_DEPTH)?;
        let minus_two = pool.real(-2.0);
        (residual, factor.into_iter().chain([minus_two]).fold(weight, |a, b| pool.binary(Binary::Multiply, a, b)))
    } else if let Op::Unary(Unary::Abs, inner) = pool.op(function) {
        (as_residual(pool, inner, RESIDUAL_DEPTH)?, pool.binary(Binary::Multiply, weight, weight))
    } else {
        nested_residual(pool, function, weight)?
    };
    let squared_slope = pool.binary(Binary::Multiply, residual.slope, residual.slope);
    let precision = pool.binary(Binary::Multiply, factor, squared_slope);
    pool.varies(precision).then(|| Find {
        residual,
        precision,
        kernel: pool.binary(Binary::Multiply, weight, function),
    })
}

/// The outermost `(x - m) / s` in a function, or else `square(x - m) / v`, with what multiplies its square.
fn nested_residual(pool: &mut Pool, function: Value, weight: Value) -> Option<(Residual, Value)> {
    let (one, mut pending) = (pool.real(1.0), VecDeque::from([function]));
    for _ in 0..FUNCTION_SIZE {
        let value = pending.pop_front()?;
        if let Op::Binary(Binary::Divide, top, bottom) = pool.op(value) {
            if let Some(residual) = as_residual(pool, value, RESIDUAL_DEPTH).filter(|found| pool.varies(found.slope)) {
                return Some((residual, one));
            }
            // Under a weight that varies too, as in Student's t, the divisor is a shape and no scale.
            if let Some((base, None)) = as_square(pool, top).filter(|_| pool.varies(bottom) && !pool.varies(weight))
                && let Some(residual) = as_residual(pool, base, RESIDUAL_DEPTH)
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

fn as_residual(pool: &mut Pool, value: Value, depth: usize) -> Option<Residual> {
    let depth = depth.checked_sub(1)?;
    let scaled = |pool: &mut Pool, inner: Value, op: Binary, factor: Value| {
        let residual = as_residual(pool, inner, depth)?;
        Some(Residual { slope: pool.binary(op, residual.slope, factor), ..residual })
    };
    match pool.op(value) {
        Op::Load(..) => {
            Some(Residual { variate: value, location: pool.real(0.0), slope: pool.real(1.0), subtracted: None })
        }
        Op::Binary(op @ (Binary::Add | Binary::Subtract), a, b) if op == Binary::Subtract || !pool.varies(b) => {
            let residual = as_residual(pool, a, depth)?;
            let shift = pool.binary(Binary::Divide, b, residual.slope);
            let undo = if op == Binary::Add { Binary::Subtract } else { Binary::Add };
            let subtracted = (a == residual.variate && pool.as_coordinate(b).is_some()).then_some(b);
            Some(Residual { location: pool.binary(undo, residual.location, shift), subtracted, ..residual })
        }
        Op::Binary(Binary::Divide, a, b) => scaled(pool, a, Binary::Divide, b),
        Op::Binary(Binary::Multiply, a, b) if a != b => {
            scaled(pool, a, Binary::Multiply, b).or_else(|| scaled(pool, b, Binary::Multiply, a))
        }
        Op::Unary(Unary::Negate, a) => {
            let minus_one = pool.real(-1.0);
            scaled(pool, a, Binary::Multiply, minus_one)
        }
        _ => None,
    }
}

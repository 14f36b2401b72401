//! Searches the terms of a log density for a coordinate that is shifted, and scaled by something that varies.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::pool::Pool;
use super::residual::{Residual, as_combination, as_residual};
use super::{allowance, bounds};
use crate::compiler::ir::*;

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
    /// The precision as the model writes it, inside any bounds.
    pub scale: Value,
    /// The terms of the distribution's log density that hold the coordinate.
    pub kernel: Value,
}

struct Find {
    residual: Residual,
    precision: Value,
    kernel: Value,
}

/// At most one for each coordinate.
pub fn links(pool: &mut Pool, terms: &[Value], dimension: usize) -> Vec<Link> {
    let (finds, combinations): (Vec<_>, Vec<_>) =
        search(pool, terms, dimension).into_iter().partition(|find| !find.residual.is_combination);
    let pairs: FxHashSet<_> = finds.iter().map(|find| (find.residual.variate, find.residual.subtracted)).collect();
    let mut uses: FxHashMap<Value, usize> = FxHashMap::default();
    for (variate, subtracted) in pairs {
        subtracted.into_iter().chain([variate]).for_each(|coordinate| *uses.entry(coordinate).or_default() += 1);
    }
    let (mut links, mut positions) = (Vec::<Link>::new(), vec![None; dimension]);
    for Find { residual, precision, kernel } in finds {
        // In `mu - x[j]`, the variate is the one that has no other term.
        let (variate, location) = match residual.subtracted {
            Some(other) if uses[&residual.variate] > 2 && uses[&other] == 1 => (other, residual.variate),
            _ => (residual.variate, residual.location),
        };
        let Some(link) = Link::new(pool, variate, location, precision, kernel) else { continue };
        let position = *positions[link.coordinate].get_or_insert(links.len());
        match links.get_mut(position) {
            None => links.push(link),
            Some(first) if (first.location, first.precision) == (link.location, link.precision) => {
                first.kernel = pool.binary(Binary::Add, first.kernel, kernel);
            }
            Some(_) => {}
        }
    }
    // The elements of a `sum_to_zero_vector` are a rotation of its coordinates, which so have the same distribution.
    let (mut seen, zero, minus_half) = (FxHashSet::default(), pool.real(0.0), pool.real(-0.5));
    for Find { residual, precision, .. } in combinations {
        let mut pending = vec![residual.variate];
        while let Some(value) = pending.pop() {
            match pool.as_coordinate(value) {
                None if seen.insert(value) => pending.extend(pool.op(value).operands()),
                Some(coordinate) if positions[coordinate].is_none() => {
                    positions[coordinate] = Some(links.len());
                    let kernel = [precision, value, value].into_iter().fold(minus_half, |a, b| pool.binary(Binary::Multiply, a, b));
                    links.extend(Link::new(pool, value, zero, precision, kernel));
                }
                _ => {}
            }
        }
    }
    links
}

impl Link {
    /// From the distribution of a coordinate, or of one under its bounds.
    fn new(pool: &mut Pool, written: Value, location: Value, scale: Value, kernel: Value) -> Option<Self> {
        let (variate, bounds) = bounds::recognize(pool, written)?;
        let [location, precision] = bounds.unconstrain(pool, location, scale);
        let kernel = bounds.with_jacobian(pool, kernel, variate);
        Some(Self { coordinate: pool.as_coordinate(variate)?, variate, location, precision, scale, kernel })
    }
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
        let residual = as_residual(pool, base).or_else(|| as_combination(pool, base))?;
        let minus_two = pool.real(-2.0);
        (residual, factor.into_iter().chain([minus_two]).fold(weight, |a, b| pool.binary(Binary::Multiply, a, b)))
    } else if let Op::Unary(Unary::Abs, inner) = pool.op(function) {
        (as_residual(pool, inner)?, pool.binary(Binary::Multiply, weight, weight))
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

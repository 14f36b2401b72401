//! Gives each coordinate at most one distribution, from the terms that hold it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::bounds;
use super::pool::Pool;
use super::terms::Find;
use crate::compiler::ir::*;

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

/// The same for a variate as the model writes it, which may be bounded.
#[derive(Clone, Copy)]
struct Written {
    variate: Value,
    location: Value,
    precision: Value,
    kernel: Value,
}

#[derive(Default)]
pub struct Links {
    written: Vec<Written>,
    /// By unbounded variate.
    positions: FxHashMap<Value, usize>,
}

impl Links {
    /// The first of a prior's terms that holds a coordinate decides its distribution.
    pub fn new(pool: &mut Pool, finds: Vec<Find>) -> Self {
        let (combinations, finds): (Vec<_>, Vec<_>) = finds.into_iter().partition(|find| find.residual.is_combination);
        let pairs: FxHashSet<_> = finds.iter().map(|find| (find.residual.variate, find.residual.subtracted)).collect();
        let mut uses: FxHashMap<Value, usize> = FxHashMap::default();
        for (variate, subtracted) in pairs {
            subtracted.into_iter().chain([variate]).for_each(|coordinate| *uses.entry(coordinate).or_default() += 1);
        }
        let mut links = Self::default();
        for Find { residual, precision, kernel } in finds {
            // In `mu - x[j]`, the variate is the one that has no other term.
            let (variate, location) = match residual.subtracted {
                Some(other) if uses[&residual.variate] > 2 && uses[&other] == 1 => (other, residual.variate),
                _ => (residual.variate, residual.location),
            };
            if let Some(first) = links.add(pool, Written { variate, location, precision, kernel })
                && (first.location, first.precision) == (location, precision)
            {
                first.kernel = pool.binary(Binary::Add, first.kernel, kernel);
            }
        }
        links.add_combinations(pool, &combinations);
        links
    }

    pub fn is_empty(&self) -> bool {
        self.written.is_empty()
    }

    /// Returns the coordinate's earlier distribution instead, if it has one for the same variate.
    fn add(&mut self, pool: &mut Pool, new: Written) -> Option<&mut Written> {
        let (coordinate, _) = bounds::recognize(pool, new.variate)?;
        let position = *self.positions.entry(coordinate).or_insert(self.written.len());
        if position == self.written.len() {
            self.written.push(new);
            return None;
        }
        Some(&mut self.written[position]).filter(|first| first.variate == new.variate)
    }

    /// The elements of a `sum_to_zero_vector` are a rotation of its coordinates, which so have the same distribution.
    fn add_combinations(&mut self, pool: &mut Pool, finds: &[Find]) {
        let (mut seen, location, minus_half) = (FxHashSet::default(), pool.real(0.0), pool.real(-0.5));
        for &Find { residual, precision, .. } in finds {
            let mut pending = vec![residual.variate];
            while let Some(variate) = pending.pop() {
                if pool.as_coordinate(variate).is_none() {
                    pending.extend(pool.op(variate).operands().filter(|&operand| seen.insert(operand)));
                    continue;
                }
                let factors = [precision, variate, variate].into_iter();
                let kernel = factors.fold(minus_half, |a, b| pool.binary(Binary::Multiply, a, b));
                self.add(pool, Written { variate, location, precision, kernel });
            }
        }
    }

    /// A variate with few measurements is in a second funnel, whose neck is where the noise vanishes.
    /// The product of the normal distributions follows both.
    pub fn add_measurements(&mut self, pool: &mut Pool, finds: Vec<Find>) {
        for Find { residual, precision, kernel } in finds {
            let (variate, location) = (residual.variate, residual.location);
            let Some(prior) = self.add(pool, Written { variate, location, precision, kernel }) else { continue };
            prior.precision = pool.binary(Binary::Add, prior.precision, precision);
            let gain = pool.binary(Binary::Divide, precision, prior.precision);
            let surprise = pool.binary(Binary::Subtract, location, prior.location);
            let shift = pool.binary(Binary::Multiply, gain, surprise);
            prior.location = pool.binary(Binary::Add, prior.location, shift);
            prior.kernel = pool.binary(Binary::Add, prior.kernel, kernel);
        }
    }

    /// On the unconstrained scale.
    pub fn finish(self, pool: &mut Pool) -> Vec<Link> {
        let link = |written: Written| {
            let (variate, bounds) = bounds::recognize(pool, written.variate)?;
            let [location, precision] = bounds.unconstrain(pool, written.location, written.precision);
            let (kernel, scale) = (bounds.with_jacobian(pool, written.kernel, variate), written.precision);
            Some(Link { coordinate: pool.as_coordinate(variate)?, variate, location, precision, scale, kernel })
        };
        self.written.into_iter().filter_map(link).collect()
    }
}

//! Double-exponential quadrature (Takahasi and Mori, 1974), which copes with singular ends and infinite limits.

use std::f64::consts::FRAC_PI_2;

use super::{Failure, Problem, System, require, require_uninterrupted};
use crate::math::routines::carve;

/// Each level halves the spacing of the nodes. The first few are always taken, lest they all miss a narrow peak.
const LEAST_LEVELS: i32 = 4;
const MOST_LEVELS: i32 = 15;

struct Quadrature<'a> {
    system: &'a mut dyn System,
    tolerance: f64,
    argument: &'a mut [f64],
    /// Empty in a value-only solve.
    partials: &'a mut [f64],
    /// For the integrand and then each parameter's partial: the sum of terms and of their sizes, and the last estimate.
    sums: &'a mut [[f64; 3]],
    /// For each end, the farthest node so far and the integrand there.
    ends: [(f64, f64); 2],
}

pub fn solve(
    system: &mut dyn System,
    problem: &Problem,
    output: &mut f64,
    mut jacobian: Option<&mut [f64]>,
    store: &mut Vec<f64>,
) -> Result<(), Failure> {
    let (low, high, length) = (problem.inputs[0], problem.inputs[1], problem.inputs.len());
    require(low <= high, "the lower limit is above the upper one, or not a number")?;
    require(low < high || low.is_finite(), "both limits are the same infinity")?;
    let wanted = if jacobian.is_some() { length } else { 0 };
    let [argument, partials, sums] = carve(store, [length, wanted, 3 * (wanted.max(2) - 1)]);
    argument.copy_from_slice(problem.inputs);
    let (tolerance, sums) = (problem.relative_tolerance, sums.as_chunks_mut().0);
    let mut quadrature = Quadrature { system, tolerance, argument, partials, sums, ends: [(0.0, 0.0); 2] };
    *output = 0.0;
    jacobian.iter_mut().for_each(|row| row.fill(0.0));
    // Stan splits at zero too, where many integrands have a kink.
    let limits: &[f64] = if low < 0.0 && high > 0.0 { &[low, 0.0, high] } else { &[low, high] };
    for piece in limits.windows(2) {
        quadrature.integrate([piece[0], piece[1]])?;
        *output += quadrature.sums[0][2];
        let Some(row) = &mut jacobian else { continue };
        row[2..].iter_mut().zip(&quadrature.sums[1..]).for_each(|(cell, sums)| *cell += sums[2]);
        // The integrand may not exist at a limit itself, so its value at the nearest node stands in.
        for (side, limit, sign) in [(0, low, -1.0), (1, high, 1.0)] {
            if piece[side] == limit && limit.is_finite() {
                row[side] = sign * quadrature.ends[side].1;
            }
        }
    }
    Ok(())
}

/// The position, Stan's signed distance to the nearer limit, and the weight, of the node at `t` towards one side.
fn node([low, high]: [f64; 2], side: usize, t: f64) -> (f64, f64, f64) {
    let (rise, toward) = (t.exp(), if side == 0 { -1.0 } else { 1.0 });
    let (u, speed) = (FRAC_PI_2 * 0.5 * (rise - 1.0 / rise), FRAC_PI_2 * 0.5 * (rise + 1.0 / rise));
    if low.is_finite() && high.is_finite() {
        let small = (-2.0 * u).exp();
        let gap = (high - low) * small / (1.0 + small);
        return ([low, high][side] - toward * gap, toward * gap, 2.0 * speed * gap / (1.0 + small));
    }
    let (origin, outward) = if low.is_finite() { (low, 1.0) } else { (high, -1.0) };
    let gap = (toward * outward * u).exp();
    (origin + outward * gap, f64::NAN, speed * gap)
}

impl Quadrature<'_> {
    fn integrate(&mut self, limits: [f64; 2]) -> Result<(), Failure> {
        self.sums.fill([0.0; 3]);
        self.ends = [(-1.0, 0.0); 2];
        for level in 0..=MOST_LEVELS {
            require_uninterrupted()?;
            let spacing = 0.5f64.powi(level);
            for side in 0..2 {
                let (first, stride) = if level == 0 { (side as f64, 1.0) } else { (spacing, 2.0 * spacing) };
                self.add_nodes(limits, side, first, stride)?;
            }
            let mut settled = level >= if self.sums[0][1] > 0.0 { LEAST_LEVELS } else { 2 * LEAST_LEVELS };
            for [sum, size, estimate] in &mut *self.sums {
                let change = std::mem::replace(estimate, *sum * spacing) - *sum * spacing;
                settled &= change.abs() <= self.tolerance * *size * spacing;
            }
            if settled {
                return Ok(());
            }
        }
        Err(Failure::Solver("the integral did not reach its relative tolerance"))
    }

    /// Walks outward until the terms no longer count.
    fn add_nodes(&mut self, limits: [f64; 2], side: usize, first: f64, stride: f64) -> Result<(), Failure> {
        let (mut t, mut last_term) = (first, 0.0);
        while t <= 6.0 {
            let (x, distance, weight) = node(limits, side, t);
            (self.argument[0], self.argument[1]) = (x.min(limits[1].next_down()).max(limits[0].next_up()), distance);
            let mut value = [0.0];
            if self.partials.is_empty() {
                self.system.evaluate(self.argument, &mut value)?;
            } else {
                self.system.differentiate(self.argument, &mut value, self.partials)?;
            }
            let term = weight * value[0];
            if !term.is_finite() {
                // Far out, a vanishing integrand is often infinity times zero.
                require(
                    t >= 1.0 && (stride == 1.0 || last_term <= self.tolerance * self.sums[0][1]),
                    "the integrand is not finite",
                )?;
                return Ok(());
            }
            let partials = self
                .partials
                .iter()
                .skip(2)
                .map(|&partial| if value[0] == 0.0 && partial.is_nan() { 0.0 } else { partial });
            for ([sum, size, _], integrand) in self.sums.iter_mut().zip(value.into_iter().chain(partials)) {
                *sum += weight * integrand;
                *size += (weight * integrand).abs();
            }
            if t > self.ends[side].0 {
                self.ends[side] = (t, value[0]);
            }
            last_term = term.abs();
            if t >= 3.0 && last_term < 1e-17 * self.sums[0][1] {
                return Ok(());
            }
            t += stride;
        }
        require(last_term <= self.tolerance * self.sums[0][1], "the integral seems to diverge")
    }
}

//! Climbs the log density by L-BFGS, learning each coordinate's scale and backing away from rejected points.

use std::collections::VecDeque;

use crate::interface::density::Fault;
use crate::math::simd::{axpy, dot};

const MEMORY: usize = 12;
const LINE_SEARCH_TRIALS: usize = 40;
/// The climb is over when the log density is expected to rise by less than this.
const SMALL_GAIN: f64 = 2e-3;

/// A log density that also writes its gradient.
pub trait Objective: FnMut(&[f64], &mut [f64]) -> Result<f64, Fault> {}

impl<F: FnMut(&[f64], &mut [f64]) -> Result<f64, Fault>> Objective for F {}

#[derive(Clone, Debug)]
pub struct Position {
    pub point: Vec<f64>,
    pub value: f64,
    pub gradient: Vec<f64>,
}

impl Position {
    /// `None` where the point is rejected or has no finite gradient.
    pub fn at(point: Vec<f64>, objective: &mut impl Objective) -> Result<Option<Self>, Fault> {
        let mut gradient = vec![0.0; point.len()];
        let value = objective(&point, &mut gradient)?;
        let is_usable = value.is_finite() && gradient.iter().all(|slope| slope.is_finite());
        Ok(is_usable.then_some(Self { point, value, gradient }))
    }

    /// Moves uphill along `direction` to a point that meets Wolfe's conditions, or failing that to any higher one.
    pub fn search(&self, direction: &[f64], objective: &mut impl Objective) -> Result<Option<Self>, Fault> {
        let slope = dot(&self.gradient, direction);
        // Far from the top a quadratic model is poor, so a more exact search repays its cost.
        let flat_enough = if slope > 100.0 { 0.3 } else { 0.9 };
        let (mut short, mut long, mut step) = (0.0, f64::INFINITY, 1.0);
        let mut best: Option<Self> = None;
        for trial in 0..LINE_SEARCH_TRIALS {
            let mut point = self.point.clone();
            axpy(step, direction, &mut point);
            let least = best.as_ref().map_or(self.value + 1e-4 * step * slope, |best| best.value);
            match Self::at(point, objective)? {
                Some(next) if next.value >= least => {
                    if dot(&next.gradient, direction) <= flat_enough * slope {
                        return Ok(Some(next));
                    }
                    (short, best) = (step, Some(next));
                    step = (4.0 * step).min(step.midpoint(long));
                }
                _ if best.is_some() && (long.is_finite() || trial > 2) => break,
                failed => {
                    let drop = failed.map_or(f64::INFINITY, |next| self.value + step * slope - next.value);
                    let peak = 0.5 * step * slope / drop;
                    long = step;
                    step = if short > 0.0 { short.midpoint(long) } else { step * peak.clamp(0.1, 0.5) };
                    if step * slope < 1e-3 * SMALL_GAIN {
                        break;
                    }
                }
            }
        }
        Ok(best.filter(|best| best.value > self.value))
    }
}

/// One step taken, and the fall in the gradient over it.
struct Secant {
    step: Vec<f64>,
    fall: Vec<f64>,
    curvature: f64,
}

pub struct Climber {
    pub position: Position,
    /// The diagonal of the inverse Hessian, as far as it is known.
    pub variances: Vec<f64>,
    history: VecDeque<Secant>,
    direction: Vec<f64>,
    small_steps: usize,
}

impl Climber {
    pub fn new(position: Position) -> Self {
        let direction = position.gradient.clone();
        Self { variances: vec![1.0; direction.len()], position, history: VecDeque::new(), direction, small_steps: 0 }
    }

    /// Takes one step, and says whether there is further to go.
    pub fn advance(&mut self, objective: &mut impl Objective) -> Result<bool, Fault> {
        self.aim();
        let Some(next) = self.position.search(&self.direction, objective)? else {
            // Stale curvature can point nowhere useful, so try once more without it.
            let had_history = !self.history.is_empty();
            self.history.clear();
            return Ok(had_history && self.small_steps == 0);
        };
        let last = std::mem::replace(&mut self.position, next);
        self.small_steps = if self.position.value - last.value < SMALL_GAIN { self.small_steps + 1 } else { 0 };
        let (mut step, mut fall) = (last.point, last.gradient);
        step.iter_mut().zip(&self.position.point).for_each(|(step, new)| *step = new - *step);
        axpy(-1.0, &self.position.gradient, &mut fall);
        self.remember(Secant { curvature: dot(&step, &fall), step, fall });
        Ok(self.small_steps < 2)
    }

    /// Takes at most so many steps, and says whether it reached the top.
    pub fn finish(&mut self, steps: usize, objective: &mut impl Objective) -> Result<bool, Fault> {
        for _ in 0..steps {
            if !self.advance(objective)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The two-loop recursion.
    fn aim(&mut self) {
        let direction = &mut self.direction;
        direction.copy_from_slice(&self.position.gradient);
        let mut shares = [0.0; MEMORY];
        for (secant, share) in self.history.iter().zip(&mut shares).rev() {
            *share = dot(&secant.step, direction) / secant.curvature;
            axpy(-*share, &secant.fall, direction);
        }
        direction.iter_mut().zip(&self.variances).for_each(|(entry, variance)| *entry *= variance);
        for (secant, share) in self.history.iter().zip(shares) {
            axpy(share - dot(&secant.fall, direction) / secant.curvature, &secant.step, direction);
        }
        if self.history.is_empty() {
            let reaches = direction.iter().zip(&self.variances).map(|(entry, variance)| entry.abs() / variance.sqrt());
            let longest = reaches.fold(1.0, f64::max);
            direction.iter_mut().for_each(|entry| *entry /= longest);
        }
    }

    /// Updates the diagonal as Gilbert and Lemaréchal (1989) do.
    fn remember(&mut self, secant: Secant) {
        let Secant { step, fall, curvature } = &secant;
        let scaled_fall: f64 = fall.iter().zip(&self.variances).map(|(fall, variance)| fall * fall * variance).sum();
        let scaled_step: f64 = step.iter().zip(&self.variances).map(|(step, variance)| step * step / variance).sum();
        let is_concave = *curvature > 1e-10 * scaled_fall.sqrt() * scaled_step.sqrt();
        if !is_concave {
            return;
        }
        for ((variance, step), fall) in self.variances.iter_mut().zip(step).zip(fall) {
            let kept = scaled_fall / *variance * (1.0 - step * step / (*variance * scaled_step));
            let updated = curvature / (kept + fall * fall);
            if updated.is_normal() && updated > 0.0 {
                *variance = updated;
            }
        }
        if self.history.len() == MEMORY {
            self.history.pop_front();
        }
        self.history.push_back(secant);
    }
}

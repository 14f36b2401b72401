//! One chain's part in a warm-up window: it tunes its step size, and records where it has been.

use serde::{Deserialize, Serialize};

use super::Chain;
use super::metric::Metric;
use super::trajectory::{Limits, Walker};
use crate::inference::target::Target;
use crate::interface::density::Fault;

/// What one chain saw in one window, in the coordinates as written.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Trace {
    pub points: Vec<f64>,
    pub gradients: Vec<f64>,
    pub log_densities: Vec<f64>,
    pub evaluations: u64,
    /// The duration of the longest trajectory.
    pub longest: f64,
    /// The sum of the log step sizes, each weighted by its transition's number.
    pub log_step_sizes: f64,
}

/// A chain's share of a stage.
pub struct Plan {
    pub limits: Limits,
    pub count: usize,
    pub acceptance: f64,
    pub is_early: bool,
}

impl Plan {
    pub fn run(&self, chain: &mut Chain, trace: &mut Trace, metric: &Metric, target: &Target) -> Result<(), Fault> {
        let (mut probe, limits) = (target.probe(), Limits { step_size: chain.step_size, ..self.limits });
        let mut walker = Walker::new(metric, &chain.point, limits, &mut probe, &mut chain.rng)?;
        if self.is_early && trace.log_densities.is_empty() {
            walker.find_step_size()?;
        }
        for _ in 0..self.count {
            let transition = walker.advance()?;
            let filled = trace.points.len();
            trace.points.extend_from_slice(walker.written().0);
            trace.gradients.resize(trace.points.len(), 0.0);
            trace.log_densities.push(walker.written_gradient(&mut trace.gradients[filled..])?);
            trace.evaluations += u64::from(transition.gradients);
            trace.longest = trace.longest.max(walker.limits.step_size * f64::from(1 << transition.depth));
            // Robbins-Monro, on a scale that makes the gain the same for any target.
            let number = trace.log_densities.len() as f64;
            let gain = if self.is_early { 0.3 } else { 0.4 / (number + 2.0).powf(0.7) };
            let error = (transition.acceptance - self.acceptance) / (1.0 - self.acceptance);
            walker.limits.step_size = (walker.limits.step_size * (gain * error).max(-1.0).exp()).clamp(1e-100, 1e100);
            trace.log_step_sizes += number * walker.limits.step_size.ln();
        }
        chain.point.copy_from_slice(walker.point());
        chain.step_size = walker.limits.step_size;
        Ok(())
    }
}

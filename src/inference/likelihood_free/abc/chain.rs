//! ABC-MCMC that mixes at an inflated tolerance and is corrected to a smaller one (Vihola and Franks 2020).
//!
//! The correction gives each state the weight 0 or 1, so it comes to keeping only the states within the tolerance.

use serde::{Deserialize, Serialize};

use super::Plan;
use super::generation::{Generation, Population};
use super::particle::{Closeness, Metric, Mover, Particle, Workspace};
use crate::inference::drivers::chains::Chain;
use crate::inference::drivers::{Description, Draws};
use crate::inference::likelihood_free::proposer::{PROPOSAL_COST, Proposer};
use crate::inference::likelihood_free::{mean, quantile};
use crate::inference::target::Probe;
use crate::interface::density::{Fault, Rng};
use crate::interface::facts::Facts;

/// The share of the states that the default tolerance keeps.
const KEPT_SHARE: f64 = 0.25;
/// Steps in a row beyond the tolerance, after which it is taken to be out of reach.
const MOST_STEPS: usize = 1_000_000;

#[derive(Serialize, Deserialize)]
pub struct AbcChain {
    particle: Particle,
    proposer: Proposer,
    metric: Metric,
    gate: f64,
    inflated: f64,
    tolerance: f64,
    /// Roughly the share of the states that are within the tolerance.
    kept_share: f64,
    #[serde(skip)]
    workspace: Workspace,
}

impl AbcChain {
    /// A chain from each population of a generation that has stopped at the inflated tolerance.
    pub(super) fn all(generation: Generation, plan: &Plan, tolerance: Option<f64>) -> Vec<Self> {
        let (inflated, gate) = (generation.closeness.width(), generation.gate);
        let tolerance = tolerance.unwrap_or_else(|| quantile(generation.distances(), KEPT_SHARE));
        let kept_share = mean(generation.distances().map(|distance| f64::from(distance <= tolerance))).max(1e-3);
        let chain = |Population { mut particles, proposer, .. }| {
            let (particle, metric) = (particles.swap_remove(0), plan.metric.clone());
            Self { particle, proposer, metric, gate, inflated, tolerance, kept_share, workspace: Workspace::default() }
        };
        generation.populations.into_iter().map(chain).collect()
    }
}

impl Chain for AbcChain {
    /// Goes on to the next state within the tolerance, and returns 1 if that is another.
    fn step(&mut self, probe: &mut Probe, rng: &mut Rng, _: bool) -> Result<f64, Fault> {
        let mover = Mover { metric: &self.metric, closeness: Closeness::Within(self.inflated), gate: self.gate };
        for _ in 0..MOST_STEPS {
            let has_moved = mover.shift(&mut self.particle, &self.proposer, &mut self.workspace, probe, rng)?;
            if self.particle.distance <= self.tolerance {
                return Ok(f64::from(has_moved));
            }
        }
        Err(Fault::Model(format!("abc: none of {MOST_STEPS} steps in a row came within the tolerance; raise it")))
    }

    fn record(&mut self, acceptance: f64, draws: &mut Draws) {
        draws.push(&self.particle.state.point, self.particle.state.log_density, &[acceptance]);
    }

    fn step_cost(&self, facts: &Facts) -> f64 {
        (self.metric.rows.cost + PROPOSAL_COST + facts.value_cost) / self.kept_share
    }

    fn describe(chains: &[Self]) -> Description {
        let Self { metric, inflated, tolerance, .. } = &chains[0];
        let description = Description { approximate: Closeness::Within(*tolerance).caveat(), ..metric.describe() };
        description.setting("method", "mcmc").setting("tolerance", *tolerance).setting("inflated", *inflated)
    }
}

//! Where particles come from: the prior, times any ordinary terms of the likelihood.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::particle::{Metric, Particle, Workspace, propose_by_prior};
use crate::inference::diagnostics::{least_ess, summarize, worst_rhat};
use crate::inference::gaussian::Gaussian;
use crate::inference::optimize::Start;
use crate::inference::options::Options;
use crate::inference::samplers::intractable::proposer::{PROPOSAL_COST, Proposer};
use crate::inference::samplers::intractable::rows::{MOST_NUMBERS, Rows, spread};
use crate::inference::samplers::intractable::{mean, quantile};
use crate::inference::samplers::nuts::{Nuts, NutsSettings};
use crate::inference::samplers::parts::kernels::State;
use crate::inference::samplers::sampler::{Draws, Sampler, Story};
use crate::inference::target::{Probe, Target};
use crate::interface::density::{Fault, Part, Rng};

/// Draws of each of four NUTS chains.
const ANCHORS: usize = 1000;
/// Simulations that fix the scales of the summaries.
const PILOT: usize = 1000;
/// Points at which the data must give the same summaries.
const COMPARED: usize = 20;

/// Draws by NUTS, from which short Metropolis runs make as many more as are needed.
#[derive(Serialize, Deserialize)]
pub struct Prior {
    anchors: Draws,
    pub proposer: Proposer,
}

fn draw_anchors(tractable: &Target, options: &Options) -> Result<Vec<Draws>, Fault> {
    let options = Options { chains: 4, warmup: None, ..options.clone() };
    let mut nuts = Nuts::new(NutsSettings::default(), &Start::find(tractable, &options)?, tractable, &options)?;
    while !nuts.warm_up(tractable, &mut Story::new())? {}
    nuts.draw(tractable, ANCHORS)
}

impl Prior {
    pub fn new(target: &Target, options: &Options) -> Result<Self, Fault> {
        let chains = target.within(Part::Tractable, |tractable| draw_anchors(tractable, options))?;
        let points: Vec<&[f64]> = chains.iter().map(|chain| &chain.points[..]).collect();
        let summaries = summarize(&points, target.dimension());
        let mut anchors = Draws::default();
        chains.iter().for_each(|chain| anchors.append(chain, 0..ANCHORS));
        let has_mixed = worst_rhat(&summaries) < 1.05 && least_ess(&summaries) > 100.0;
        let mut parameters = vec![0.0; target.facts().parameter_names.len()];
        target.probe().evaluator(Part::Tractable)?.constrain(points[0], &mut parameters)?;
        let is_proper = has_mixed && parameters.iter().all(|parameter| parameter.abs() < 1e100);
        let shape = Gaussian::fit(&anchors.points, target.dimension()).filter(|_| is_proper).ok_or_else(|| {
            let advice = "give every parameter a proper prior, and write a hierarchy with standard normal variables";
            Fault::Model(format!("abc starts from the prior, but draws of that did not converge; {advice}"))
        })?;
        Ok(Self { anchors, proposer: Proposer::new(shape) })
    }

    /// One of the draws at random, with its log density.
    fn anchor(&self, rng: &mut Rng) -> (&[f64], f64) {
        let (index, dimension) = (rng.random_range(0..self.anchors.len()), self.proposer.shape.dimension());
        (&self.anchors.points[index * dimension..][..dimension], self.anchors.log_densities[index])
    }

    /// Scales each summary by its median absolute deviation under the prior, if they `are_scaled`.
    pub fn metric(
        &self,
        are_scaled: bool,
        has_surrogate: bool,
        probe: &mut Probe,
        rng: &mut Rng,
    ) -> Result<Metric, Fault> {
        let anchor = |rng: &mut Rng| self.anchor(rng).0;
        let rows = Rows::measure(probe, anchor(rng))?;
        for _ in 0..COMPARED {
            if Rows::measure(probe, anchor(rng))?.observed != rows.observed {
                return Err(Fault::Model(
                    "abc: which data are summarized, and how, must not depend on the parameters".into(),
                ));
            }
        }
        let (width, count) = (rows.width(), PILOT.min(MOST_NUMBERS / rows.width()).max(1));
        let pilot = rows.simulate_at(anchor, count, probe, rng)?;
        if pilot.is_empty() {
            let why = rows.failure(anchor(rng), probe)?.unwrap_or_default();
            return Err(Fault::Model(format!(
                "abc: all of {count} simulations from the prior failed. In one of them: {why}"
            )));
        }
        let scale = |index| if are_scaled { deviation(pilot.iter().skip(index).step_by(width).copied()) } else { 1.0 };
        let mut metric =
            Metric { scales: (0..width).map(scale).collect(), rows, has_surrogate, prior_distances: Vec::new() };
        metric.prior_distances = pilot.chunks_exact(width).map(|row| metric.length(row)).collect();
        metric.prior_distances.sort_by(f64::total_cmp);
        Ok(metric)
    }

    /// Metropolis steps between particles.
    fn spacing(&self) -> usize {
        2 + self.proposer.shape.dimension() / 2
    }

    /// Rough nanoseconds a particle.
    pub fn cost(&self, metric: &Metric, probe: &Probe) -> f64 {
        metric.rows.cost + self.spacing() as f64 * (PROPOSAL_COST + probe.facts().value_cost)
    }

    pub fn particles(
        &self,
        count: usize,
        metric: &Metric,
        probe: &mut Probe,
        rng: &mut Rng,
    ) -> Result<Vec<Particle>, Fault> {
        let blank =
            Particle { state: State { point: Vec::new(), log_density: 0.0 }, distance: 0.0, cheap_distance: 0.0 };
        let mut particles = vec![blank; count];
        spread(&mut particles, (1, self.cost(metric, probe)), probe, rng, |particles, probe, rng| {
            let (point, log_density) = self.anchor(rng);
            let (mut state, mut workspace) = (State { point: point.to_vec(), log_density }, Workspace::default());
            for particle in particles {
                for _ in 0..self.spacing() {
                    if let Some(value) = propose_by_prior(&state, &self.proposer, &mut workspace.candidate, probe, rng)?
                    {
                        state.move_to(&workspace.candidate.point, value);
                    }
                }
                particle.state = state.clone();
                metric.simulate(particle, &mut workspace, probe, rng)?;
            }
            Ok(())
        })?;
        Ok(particles)
    }
}

/// The median absolute deviation. Where most values are equal, as counts can be, the mean one.
fn deviation(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let median = quantile(values.clone(), 0.5);
    let gaps = values.map(|value| (value - median).abs());
    [quantile(gaps.clone(), 0.5), mean(gaps)].into_iter().find(|gap| gap.is_normal()).unwrap_or(1.0)
}

//! Where particles come from: the prior, times any ordinary terms of the likelihood.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::particle::{Metric, Particle, Workspace, propose_by_prior};
use crate::inference::drivers::Draws;
use crate::inference::likelihood_free::proposer::{PROPOSAL_COST, Proposer};
use crate::inference::likelihood_free::rows::{MOST_NUMBERS, Rows, spread};
use crate::inference::likelihood_free::{mean, quantile};
use crate::inference::options::Options;
use crate::inference::proposals::gaussian::Gaussian;
use crate::inference::samplers::nuts;
use crate::inference::target::State;
use crate::inference::target::{Probe, Target};
use crate::interface::density::{Fault, Part, Rng};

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

impl Prior {
    pub fn new(target: &Target, options: &Options) -> Result<Self, Fault> {
        let mut anchors = Draws::default();
        let chains = target.within(Part::Tractable, |tractable| nuts::draws(tractable, options))?;
        chains.iter().flatten().for_each(|chain| anchors.append(chain, 0..chain.len()));
        let shape = chains.and_then(|_| Gaussian::fit(&anchors.points, target.dimension())).ok_or_else(|| {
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

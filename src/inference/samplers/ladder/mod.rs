//! Independence proposals of growing richness, climbed only as far as the posterior needs: first the Laplace fit,
//! then sinh-arcsinh margins that are refitted by smoothed importance sampling.

mod copula;
mod margin;

pub use self::copula::Copula;
use super::parts::independence::{Batch, LEAST_ESS_FRACTION, PARETO_K_LIMIT, Proposal};
use super::sampler::Story;
use crate::inference::diagnostics::{WeightQuality, relative_weights, smooth_weights};
use crate::inference::optimize::Start;
use crate::inference::options::Options;
use crate::inference::target::Target;
use crate::interface::density::Fault;
use crate::math::simd;

const PILOT: usize = 1000;
/// A pilot with fewer effective points than this has nothing to teach.
const LEAST_EFFECTIVE_POINTS: f64 = 10.0;
const MOST_REFITS: usize = 8;
/// Refits may take this share of what NUTS would be expected to cost.
const REFIT_SHARE: f64 = 0.2;
/// A log scale that varies by less than this has no neck, as when other data fix the scale of missing values.
const SETTLED_SCALE: f64 = 0.15;

/// The best proposal found, with a pilot drawn from it.
pub struct Climb {
    pub proposal: Copula,
    pub pilot: Batch,
    pub quality: WeightQuality,
}

impl Climb {
    fn try_out(proposal: Copula, target: &Target, options: &Options, round: usize) -> Result<Self, Fault> {
        let pilot = Batch::draw(&proposal, target, PILOT, &mut options.rng("pilot", round))?;
        Ok(Self { quality: pilot.quality(), proposal, pilot })
    }

    /// Whether a run would be expected to pass the final gate.
    pub fn is_usable(&self) -> bool {
        self.quality.ess_fraction >= LEAST_ESS_FRACTION + 0.05 && self.quality.pareto_k < PARETO_K_LIMIT
    }

    fn is_ample(&self) -> bool {
        self.quality.ess_fraction >= 0.8 && self.quality.pareto_k < 0.5
    }

    fn merit(&self) -> f64 {
        self.quality.ess_fraction * if self.quality.pareto_k < PARETO_K_LIMIT { 1.0 } else { 0.7 }
    }

    fn scores(&self) -> String {
        let WeightQuality { ess_fraction, pareto_k } = self.quality;
        format!("an importance ESS fraction of {ess_fraction:.2} and a Pareto k of {pareto_k:.2}")
    }
}

/// `None` if there is no mode to build on, or if a fit could not be trusted.
pub fn climb(target: &Target, options: &Options, start: &Start, story: &mut Story) -> Result<Option<Climb>, Fault> {
    if start.modes.is_empty() {
        return Ok(None);
    }
    let mut best = Climb::try_out(Copula::laplace(&start.modes), target, options, 0)?;
    story.push(format!("A pilot from the Laplace fit had {}.", best.scores()));
    if best.is_ample() {
        return Ok(Some(best));
    }
    // Fitted margins can match all of a funnel but its neck, which no proposal would then reach for the gate to see.
    let deviations = start.deviations();
    if target.facts().funnel_scales.iter().any(|&scale| deviations[scale] > SETTLED_SCALE) {
        return Ok(None);
    }
    let mut evidence = Evidence::default();
    evidence.add_smoothed(&best.pilot);
    if simd::sum(&evidence.weights) < LEAST_EFFECTIVE_POINTS {
        return Ok(Some(best));
    }
    let (facts, mut refits, mut setbacks) = (target.facts(), 0, 0);
    let mut budget = REFIT_SHARE * 50_000.0 * (facts.gradient_cost + 60.0);
    while !best.is_ample() && refits < MOST_REFITS && setbacks < 2 && (budget > 0.0 || best.merit() > 0.4) {
        refits += 1;
        let next = Climb::try_out(evidence.refit(&best.proposal), target, options, refits)?;
        budget -= 50.0 * evidence.points.len() as f64 + PILOT as f64 * (facts.value_cost + next.proposal.cost());
        evidence.add_smoothed(&next.pilot);
        setbacks += usize::from(next.merit() < 1.05 * best.merit());
        if next.merit() > best.merit() {
            best = next;
        }
        if best.is_usable() && best.quality.pareto_k < 0.5 && setbacks > 0 {
            break;
        }
    }
    story.push(format!("After {refits} refits of sinh-arcsinh margins, the best pilot had {}.", best.scores()));
    Ok(Some(best))
}

/// The weighted points of all pilots, each pilot counting by its effective size.
#[derive(Default)]
struct Evidence {
    points: Vec<f64>,
    weights: Vec<f64>,
}

impl Evidence {
    fn add_smoothed(&mut self, batch: &Batch) {
        let mut log_weights = batch.log_weights();
        smooth_weights(&mut log_weights, 1.0);
        self.add(batch, &log_weights);
    }

    fn add(&mut self, batch: &Batch, log_weights: &[f64]) {
        let weights = relative_weights(log_weights);
        let (total, squares) = (simd::sum(&weights), simd::dot(&weights, &weights));
        let negligible = 1e-3 * total / weights.len() as f64;
        for (index, weight) in weights.iter().enumerate().filter(|(_, weight)| **weight > negligible) {
            self.points.extend_from_slice(batch.point(index));
            self.weights.push(weight * total / squares);
        }
    }

    fn refit(&self, proposal: &Copula) -> Copula {
        let total: f64 = self.weights.iter().sum();
        proposal.refit(&self.points, &self.weights.iter().map(|weight| weight / total).collect::<Vec<_>>())
    }
}

//! Fits copulas of growing richness to pilots, only as far as the posterior needs: the Laplace fit, then
//! sinh-arcsinh margins, then a vine. Each refit is to the weighted points of all pilots so far.

use rand::RngExt;
use rayon::prelude::*;

use crate::inference::diagnostics::{WeightQuality, relative_weights, smooth_weights};
use crate::inference::drivers::Context;
use crate::inference::findings::{Finding, Form};
use crate::inference::kernels::population::resampling::{pick, resample};
use crate::inference::options::stream;
use crate::inference::policy::extents;
use crate::inference::policy::thresholds::{LEAST_ESS_FRACTION, LONGEST_REJECTION_RUN, PARETO_K_LIMIT, SETTLED_SCALE};
use crate::inference::proposals::{Batch, Copula, GaussianCopula, VineCopula, VineRecipe};
use crate::inference::target::{State, Target};
use crate::interface::density::{Fault, Part, Rng};
use crate::math::log_sums::log_mean_exp;
use crate::math::simd;

/// A pilot is so many batches, which threads share, of so many points.
const SHAPE: [usize; 2] = [8, 128];
const SIZE: usize = SHAPE[0] * SHAPE[1];
/// With fewer effective points than this, pilots have nothing to teach margins, or a vine.
const LEAST_POINTS: [f64; 2] = [10.0, 400.0];
const MOST_REFITS: usize = 8;
/// Refits may take the work of this many gradients, a fifth of what NUTS would be expected to.
const REFIT_GRADIENTS: f64 = 10_000.0;
/// Rough nanoseconds to fit one pair of a vine.
const PAIR_COST: f64 = 1e6;

/// A copula, with draws from it that have been weighed.
pub struct Pilot {
    pub copula: Copula,
    pub batch: Batch,
    pub quality: WeightQuality,
    pub form: Form,
}

/// Weighted points, each pilot counting by its effective size.
#[derive(Default)]
struct Sample {
    points: Vec<f64>,
    weights: Vec<f64>,
}

impl Pilot {
    pub fn draw(copula: Copula, target: &Target, rng: &mut Rng) -> Result<Self, Fault> {
        let (seed, mut batch) = (rng.random(), Batch::default());
        let part = |index: usize| {
            let mut part = Batch::default();
            copula.draw(SHAPE[1], target.dimension(), &mut stream(seed, index as u64), &mut part);
            part.target.resize(SHAPE[1], 0.0);
            target.probe().values(&part.points, &mut part.target).map(|()| part)
        };
        for part in (0..SHAPE[0]).into_par_iter().map(part).collect::<Result<Vec<_>, _>>()? {
            (0..SHAPE[1]).for_each(|index| batch.push(part.point(index), part.proposal[index], part.target[index]));
        }
        let form = if matches!(copula, Copula::Vine(_)) { Form::Vine } else { Form::Margins };
        Ok(Self { quality: WeightQuality::of(&batch.log_weights()), copula, batch, form })
    }

    /// The best copula, if a run with it would be expected to pass its gate.
    pub fn fit(context: &mut Context) -> Result<Option<Self>, Fault> {
        let Context { target, options, landscape, .. } = *context;
        let Some(laplace) = landscape.laplace_copula() else { return Ok(None) };
        let (facts, mut rng, mut sample) = (target.facts(), options.rng("pilot", 0), Sample::default());
        let mut best = Self { form: Form::Laplace, ..Self::draw(Copula::Gaussian(laplace.clone()), target, &mut rng)? };
        context.findings.add(Finding::Pilot { form: best.form, quality: best.quality });
        if best.is_ample() {
            return Ok(Some(best));
        }
        // Fitted margins can match all of a funnel but its neck, which no proposal would then reach for the gate to see.
        if facts.funnel_scales.iter().any(|&scale| landscape.main().deviations()[scale] > SETTLED_SCALE) {
            return Ok(None);
        }
        best.teach(&mut sample, context)?;
        let (mut refits, mut setbacks, mut budget) = (0, 0, REFIT_GRADIENTS * (facts.gradient_cost + 60.0));
        while !best.is_ample() && refits < MOST_REFITS && setbacks < 2 && (budget > 0.0 || best.merit() > 0.4) {
            let (Copula::Gaussian(last), true) = (&best.copula, simd::sum(&sample.weights) >= LEAST_POINTS[0]) else {
                break;
            };
            let next = Self::draw(Copula::Gaussian(sample.refit(last)), target, &mut rng)?;
            budget -= 50.0 * sample.points.len() as f64 + SIZE as f64 * (facts.value_cost + next.copula.cost());
            next.teach(&mut sample, context)?;
            (refits, setbacks) = (refits + 1, setbacks + usize::from(next.merit() < 1.05 * best.merit()));
            best = best.or_better(next);
            if best.is_usable() && best.quality.pareto_k < 0.5 && setbacks > 0 {
                break;
            }
        }
        let vine_cost = PAIR_COST * (facts.dimension * (facts.dimension - 1) / 2) as f64;
        let is_affordable = vine_cost <= REFIT_GRADIENTS * (facts.gradient_cost + 100.0);
        if !best.is_usable()
            && is_affordable
            && simd::sum(&sample.weights) >= LEAST_POINTS[1]
            && let Some(vine) = sample.vine(facts.dimension, &mut rng)
        {
            best = best.or_better(Self::draw(Copula::Vine(Box::new(vine)), target, &mut rng)?);
        }
        if best.form != Form::Laplace {
            context.findings.add(Finding::Pilot { form: best.form, quality: best.quality });
        }
        Ok(best.is_usable().then_some(best))
    }

    /// A copula that covers the `records`, the heaviest of the proposals that a failed run was `offered`.
    pub fn repair(
        failed: &Copula,
        records: &[&Batch],
        offered: usize,
        context: &Context,
    ) -> Result<Option<Self>, Fault> {
        let (Copula::Gaussian(gaussian), true) = (failed, offered >= 2 * SIZE) else { return Ok(None) };
        let (mut rng, mut sample) = (context.options.rng("repair", 0), Sample::default());
        let mut seen = Self::draw(failed.clone(), context.target, &mut rng)?.batch;
        let rarity = (offered as f64 / SIZE as f64).ln();
        for own in records {
            (0..own.proposal.len())
                .for_each(|index| seen.push(own.point(index), own.proposal[index] + rarity, own.target[index]));
        }
        // Unsmoothed, as the extreme weights are what there is to learn from.
        sample.add(&seen, &seen.log_weights());
        let repaired = Self::draw(Copula::Gaussian(sample.refit(gaussian).widened()), context.target, &mut rng)?;
        // A second run could pass by missing those points, so they must be harmless now: a chain is expected to stay at
        // a point for about its weight over the mean weight.
        let limit = log_mean_exp(&seen.log_weights()) + (0.5 * LONGEST_REJECTION_RUN).ln();
        let is_harmless = |index: usize| seen.target[index] - repaired.copula.log_density(seen.point(index)) <= limit;
        Ok((SIZE..seen.target.len()).all(is_harmless).then_some(repaired))
    }

    /// One of its points, drawn by its weight.
    pub fn pick(&self, rng: &mut Rng) -> State {
        let index = pick(&self.batch.log_weights(), rng);
        State { point: self.batch.point(index).to_vec(), log_density: self.batch.target[index] }
    }

    /// Adds its points to the sample, and records how far they have found the mass to reach.
    fn teach(&self, sample: &mut Sample, context: &mut Context) -> Result<(), Fault> {
        let (log_weights, mut smoothed) = (self.batch.log_weights(), self.batch.log_weights());
        smooth_weights(&mut smoothed, 1.0);
        sample.add(&self.batch, &smoothed);
        // Heavy weights show missing mass only beside a bulk that fits. Otherwise they are the best of a bad lot.
        let mut bulk = log_weights.clone();
        bulk.sort_unstable_by(f64::total_cmp);
        if self.quality.pareto_k < PARETO_K_LIMIT
            || WeightQuality::of(&bulk[..SIZE - SIZE / 20]).ess_fraction < LEAST_ESS_FRACTION
        {
            return Ok(());
        }
        let (mut probe, width) = (context.target.probe(), context.target.facts().parameter_names.len());
        let mut rows = vec![0.0; 200 * width];
        for (index, row) in
            resample(&log_weights, 200, &mut context.options.rng("extent", 0)).zip(rows.chunks_exact_mut(width))
        {
            probe.evaluator(Part::Posterior)?.constrain(self.batch.point(index), row)?;
        }
        context.findings.extend(extents(&[&rows], width, width, 0.05));
        Ok(())
    }

    fn or_better(self, other: Self) -> Self {
        if other.merit() > self.merit() { other } else { self }
    }

    fn is_usable(&self) -> bool {
        self.quality.ess_fraction >= LEAST_ESS_FRACTION + 0.05 && self.quality.pareto_k < PARETO_K_LIMIT
    }

    /// Whether a refit could gain too little to repay its cost.
    fn is_ample(&self) -> bool {
        self.quality.ess_fraction >= 0.8 && self.quality.pareto_k < 0.5
    }

    fn merit(&self) -> f64 {
        self.quality.ess_fraction * if self.quality.pareto_k < PARETO_K_LIMIT { 1.0 } else { 0.7 }
    }
}

impl Sample {
    fn add(&mut self, batch: &Batch, log_weights: &[f64]) {
        let weights = relative_weights(log_weights);
        let (total, squares) = (simd::sum(&weights), simd::dot(&weights, &weights));
        let negligible = 1e-3 * total / weights.len() as f64;
        for (index, weight) in weights.iter().enumerate().filter(|(_, weight)| **weight > negligible) {
            self.points.extend_from_slice(batch.point(index));
            self.weights.push(weight * total / squares);
        }
    }

    fn refit(&self, copula: &GaussianCopula) -> GaussianCopula {
        let total: f64 = self.weights.iter().sum();
        copula.refit(&self.points, &self.weights.iter().map(|weight| weight / total).collect::<Vec<_>>())
    }

    fn vine(&self, dimension: usize, rng: &mut Rng) -> Option<VineCopula> {
        let log_weights: Vec<f64> = self.weights.iter().map(|weight| weight.ln()).collect();
        let chosen = resample(&log_weights, simd::sum(&self.weights) as usize, rng);
        let points: Vec<f64> =
            chosen.flat_map(|index| &self.points[index * dimension..][..dimension]).copied().collect();
        VineCopula::fit(&points, dimension, &VineRecipe { fit: Default::default(), whiten: None, heavy_share: 0.15 })
    }
}

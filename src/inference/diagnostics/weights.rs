//! Importance weights: their effective share, and Pareto smoothing (Vehtari et al. 2024) as ArviZ does it.

use serde::{Deserialize, Serialize};

use crate::math::simd;

/// Log weights that differ by less than this are equal but for rounding.
const ROUNDING: f64 = 1e-9;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WeightQuality {
    /// The effective sample size, as a share of the number of weights.
    pub ess_fraction: f64,
    /// The shape of the weights' tail: estimates are unreliable from 0.7 up.
    pub pareto_k: f64,
}

impl WeightQuality {
    pub fn of(log_weights: &[f64]) -> Self {
        let weights = relative_weights(log_weights);
        let ess_fraction = simd::sum(&weights).powi(2) / simd::dot(&weights, &weights) / weights.len() as f64;
        if ess_fraction.is_nan() {
            return Self { ess_fraction: 0.0, pareto_k: f64::INFINITY };
        }
        let pareto_k = match Tail::of(&weights, 1.0) {
            Some(tail) if tail.cutoff < 1.0 - ROUNDING => tail.fit().map_or(f64::INFINITY, |(shape, _)| shape),
            // The largest weights are all the same, so they are bounded.
            Some(_) => -1.0,
            None => f64::INFINITY,
        };
        Self { ess_fraction, pareto_k }
    }
}

/// Smooths and normalises log weights, and returns Pareto k: infinite if their tail is too short to fit.
/// `relative_efficiency` is the draws' effective sample size over their number.
pub fn smooth_weights(log_weights: &mut [f64], relative_efficiency: f64) -> f64 {
    let mut weights = relative_weights(log_weights);
    let largest = log_weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    log_weights.iter_mut().for_each(|weight| *weight -= largest);
    let mut pareto_k = f64::INFINITY;
    if let Some(tail) = Tail::of(&weights, relative_efficiency)
        && let Some((shape, scale)) = tail.fit()
    {
        for (rank, &index) in tail.indices.iter().enumerate() {
            let log_survival = (-(rank as f64 + 0.5) / tail.indices.len() as f64).ln_1p();
            weights[index] = (tail.cutoff + scale * (-shape * log_survival).exp_m1() / shape).min(1.0);
            log_weights[index] = weights[index].ln();
        }
        pareto_k = shape;
    }
    let log_total = simd::sum(&weights).ln();
    log_weights.iter_mut().for_each(|weight| *weight -= log_total);
    pareto_k
}

/// The weights over the largest of them.
pub fn relative_weights(log_weights: &[f64]) -> Vec<f64> {
    let largest = log_weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let shifted: Vec<f64> = log_weights.iter().map(|weight| weight - largest).collect();
    let mut weights = vec![0.0; shifted.len()];
    simd::exp(&shifted, &mut weights);
    weights
}

/// The largest weights, in increasing order.
struct Tail {
    cutoff: f64,
    indices: Vec<usize>,
    excesses: Vec<f64>,
}

impl Tail {
    fn of(weights: &[f64], relative_efficiency: f64) -> Option<Self> {
        let count = weights.len() as f64;
        let length = (count / 5.0).min(3.0 * (count / relative_efficiency).sqrt()).ceil() as usize;
        let position = weights.len().checked_sub(length + 1)?;
        // Weights are not negative, so their bits are in the same order.
        let mut keys: Vec<u64> = weights.iter().map(|weight| weight.to_bits()).collect();
        let cutoff = f64::from_bits(*keys.select_nth_unstable(position).1).max(f64::MIN_POSITIVE);
        let mut indices: Vec<usize> = (0..weights.len()).filter(|&index| weights[index] > cutoff).collect();
        indices.sort_by_key(|&index| weights[index].to_bits());
        Some(Self { cutoff, excesses: indices.iter().map(|&index| weights[index] - cutoff).collect(), indices })
    }

    /// The shape and scale of a generalised Pareto distribution (Zhang and Stephens 2009), the shape shrunk to 0.5.
    fn fit(&self) -> Option<(f64, f64)> {
        let (excesses, count) = (&self.excesses, self.excesses.len() as f64);
        if excesses.len() <= 4 {
            return None;
        }
        let (mut terms, mut logs) = (excesses.clone(), excesses.clone());
        let mut shape_at = |rate: f64| {
            terms.iter_mut().zip(excesses).for_each(|(term, excess)| *term = -rate * excess);
            simd::log1p(&terms, &mut logs);
            simd::sum(&logs) / count
        };
        let (quartile, largest) = (excesses[(count / 4.0 + 0.5) as usize - 1], excesses[excesses.len() - 1]);
        let grid = 30 + excesses.len().isqrt();
        let rate_at = |step| (1.0 - (grid as f64 / (step as f64 + 0.5)).sqrt()) / (3.0 * quartile) + 1.0 / largest;
        let rates: Vec<f64> = (0..grid).map(rate_at).collect();
        let log_likelihood = |&rate: &f64| {
            let shape = shape_at(rate);
            count * ((-rate / shape).ln() - shape - 1.0)
        };
        let support = relative_weights(&rates.iter().map(log_likelihood).collect::<Vec<_>>());
        let rate = simd::dot(&rates, &support) / simd::sum(&support);
        let shape = shape_at(rate);
        shape.is_finite().then(|| ((count * shape + 5.0) / (count + 10.0), -shape / rate))
    }
}

//! Weighted particles: their effective size, and resampling. Weights are logs throughout.

use rand::RngExt;

use crate::interface::density::Rng;
use crate::math::log_sums::log_sum_exp;

pub fn effective_size(log_weights: &[f64]) -> f64 {
    let largest = log_weights.iter().copied().fold(f64::MIN, f64::max);
    let weights = log_weights.iter().map(|weight| (weight - largest).exp());
    let (sum, squares) = weights.fold((0.0, 0.0), |(sum, squares), weight| (sum + weight, squares + weight * weight));
    sum * sum / squares
}

/// Systematic resampling: `count` indices in increasing order, each about as often as its weight says.
pub fn resample(log_weights: &[f64], count: usize, rng: &mut Rng) -> impl Iterator<Item = usize> {
    let (total, offset) = (log_sum_exp(log_weights), rng.random::<f64>());
    let last = log_weights.iter().rposition(|weight| weight.is_finite()).unwrap_or(0);
    let (mut index, mut passed) = (0, (log_weights[0] - total).exp());
    (0..count).map(move |place| {
        while index < last && passed * count as f64 <= place as f64 + offset {
            index += 1;
            passed += (log_weights[index] - total).exp();
        }
        index
    })
}

/// One index, with probability proportional to its weight.
pub fn pick(log_weights: &[f64], rng: &mut Rng) -> usize {
    resample(log_weights, 1, rng).next().unwrap_or(0)
}

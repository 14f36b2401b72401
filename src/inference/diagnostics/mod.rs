//! Whether draws can be trusted: R-hat, effective sample sizes and importance weights.

mod autocorrelation;
mod ranks;
mod summary;
#[cfg(test)]
mod tests;
mod weights;

pub use self::autocorrelation::geweke;
pub use self::summary::{Summary, summarize};
pub use self::weights::{WeightQuality, relative_weights, smooth_weights};

pub fn least_ess(summaries: &[Summary]) -> f64 {
    summaries.iter().flat_map(|summary| [summary.ess_bulk, summary.ess_tail]).fold(f64::INFINITY, f64::min)
}

pub fn worst_rhat(summaries: &[Summary]) -> f64 {
    summaries.iter().map(|summary| summary.rhat).fold(1.0, f64::max)
}

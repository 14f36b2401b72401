//! Whether draws can be trusted: R-hat, effective sample sizes and importance weights.

mod autocorrelation;
mod ranks;
mod summary;
#[cfg(test)]
mod tests;
mod weights;

use serde::{Deserialize, Serialize};

pub use self::autocorrelation::geweke;
pub use self::summary::{Summary, summarize};
pub use self::weights::{WeightQuality, relative_weights, smooth_weights};

/// A reason not to trust a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    /// What was measured, as a clause.
    pub finding: String,
    /// The parameters at fault, worst first, by column name.
    pub parameters: Vec<String>,
    /// The likely cause, as a sentence.
    pub cause: String,
    /// What to try, as a sentence.
    pub advice: String,
}

pub fn least_ess(summaries: &[Summary]) -> f64 {
    summaries.iter().flat_map(|summary| [summary.ess_bulk, summary.ess_tail]).fold(f64::INFINITY, f64::min)
}

pub fn worst_rhat(summaries: &[Summary]) -> f64 {
    summaries.iter().map(|summary| summary.rhat).fold(1.0, f64::max)
}

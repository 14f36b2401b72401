//! Whether draws can be trusted: R-hat, effective sample sizes and importance weights.

use serde::{Deserialize, Serialize};

/// One column of draws. The diagnostics of a constant column, or of too few draws, are NaN.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub mean: f64,
    /// The Monte Carlo standard error of the mean.
    pub mcse: f64,
    pub sd: f64,
    /// At 5%, 50% and 95%.
    pub quantiles: [f64; 3],
    pub ess_bulk: f64,
    pub ess_tail: f64,
    pub rhat: f64,
}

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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WeightQuality {
    pub ess_fraction: f64,
    pub pareto_k: f64,
}

impl WeightQuality {
    pub fn of(_log_weights: &[f64]) -> Self {
        unimplemented!()
    }
}

/// Summarises every column on all threads. Each chain holds equally many rows of `width` numbers.
pub fn summarize(_chains: &[&[f64]], _width: usize) -> Vec<Summary> {
    unimplemented!()
}

pub fn least_ess(summaries: &[Summary]) -> f64 {
    summaries.iter().flat_map(|summary| [summary.ess_bulk, summary.ess_tail]).fold(f64::INFINITY, f64::min)
}

pub fn worst_rhat(summaries: &[Summary]) -> f64 {
    summaries.iter().map(|summary| summary.rhat).fold(1.0, f64::max)
}

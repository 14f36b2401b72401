//! What a model offers in place of a likelihood that cannot be evaluated.

use crate::interface::density::{Fault, Rng};

/// Why some terms of the density cannot be evaluated. All such terms of one model are of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intractable {
    /// They have only a simulator.
    Simulator,
    /// Their density gives the log of an unbiased estimate.
    Estimate,
    /// Their density lacks a factor that depends on the parameters, and their simulator may be inexact.
    Unnormalized { is_approximate: bool },
}

impl Intractable {
    /// Completes "the likelihood ...".
    pub fn text(self) -> &'static str {
        match self {
            Self::Simulator => "has only a simulator",
            Self::Estimate => "can only be estimated",
            Self::Unnormalized { is_approximate: false } => "has an unknown constant, and an exact simulator",
            Self::Unnormalized { is_approximate: true } => "has an unknown constant, and an approximate simulator",
        }
    }
}

/// A run of the intractable terms at a point. Together they have one row of numbers: their summaries, their log
/// estimates, or the variates of their unnormalised densities.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// Writes the width of the row.
    Measure,
    /// Writes the row of the real data.
    Observe,
    /// Writes a random row.
    Simulate,
    /// The same, with each simulator's `@surrogate`.
    Sketch,
    /// Reads a row after the point, and returns its unnormalised log density.
    Score,
}

/// One thread's working memory for a task.
pub trait Simulator: Send {
    /// Returns minus infinity if the run fails, and otherwise 0 or the score.
    fn run(&mut self, input: &[f64], output: &mut [f64], rng: &mut Rng) -> Result<f64, Fault>;

    /// Why a run that started with this generator fails, for the user. Slow.
    fn failure(&mut self, input: &[f64], output: &mut [f64], rng: &Rng) -> Option<String>;

    /// Rough nanoseconds a run.
    fn cost(&self) -> f64;
}

//! A run: chooses a sampler, warms it up, draws until converged and gives a verdict, one stage at a time.

use serde::{Deserialize, Serialize};

use crate::inference::diagnostics::{Problem, Summary};
use crate::inference::options::Options;
use crate::inference::samplers::sampler::{Description, Draws, Story};
use crate::inference::target::{Evaluations, Target};
use crate::shared::density::Fault;
use crate::shared::facts::Facts;

/// What one call of `Run::advance` produced.
#[derive(Debug, Default)]
pub struct Stage {
    /// Every draw handed over before this stage is void.
    pub discard: bool,
    /// The new draws of each chain, or nothing during warm-up.
    pub chains: Vec<Draws>,
    /// The names of the draws' statistics. They change only together with `discard`.
    pub statistic_names: &'static [&'static str],
    /// Present once the run is over.
    pub report: Option<Report>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The back end that made the draws.
    pub sampler: String,
    /// Why that one, in a line.
    pub reason: String,
    pub story: Story,
    pub description: Description,
    pub evaluations: Evaluations,
    /// Kept draws a chain.
    pub draws: usize,
    /// One for each of `Facts::parameter_names`.
    pub parameters: Vec<Summary>,
    /// Empty if the draws can be trusted.
    pub problems: Vec<Problem>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress<'a> {
    /// Empty until one has been chosen.
    pub sampler: &'a str,
    /// Kept draws a chain so far: none during warm-up.
    pub draws: usize,
    /// Grows if the run has to go on.
    pub planned_draws: usize,
    pub evaluations: Evaluations,
}

/// Can be saved between stages, in a format that keeps infinities and NaN.
#[derive(Serialize, Deserialize)]
pub struct Run {
    options: Options,
}

impl Run {
    /// Fails if the sampler that the options or the model ask for, or one of its settings, does not exist.
    pub fn new(_facts: &Facts, options: Options) -> Result<Self, String> {
        Ok(Self { options })
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Works for a fraction of a second. After a fault, an interrupt included, only a saved copy can go on.
    pub fn advance(&mut self, _target: &Target) -> Result<Stage, Fault> {
        unimplemented!()
    }

    /// Makes the run, finished or not, go on to exactly `draws` a chain. Fails if it already has more.
    pub fn extend(&mut self, _draws: usize) -> Result<(), String> {
        unimplemented!()
    }

    pub fn progress(&self) -> Progress<'_> {
        unimplemented!()
    }
}

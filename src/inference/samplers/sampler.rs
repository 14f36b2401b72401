//! What a run asks of every back end.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::inference::diagnostics::{Problem, Summary};
use crate::inference::target::Target;
use crate::interface::density::Fault;
use crate::interface::facts::Facts;

/// Rough nanoseconds of work a chain between two chances to save the run.
pub const STAGE_COST: f64 = 1e8;

/// Each step that a run took and its reason, a sentence each.
pub type Story = Vec<String>;

/// Consecutive kept draws of one chain.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Draws {
    /// Unconstrained points, end to end.
    pub points: Vec<f64>,
    pub log_densities: Vec<f64>,
    /// For each draw, one number for each of `Sampler::statistic_names`.
    pub statistics: Vec<f64>,
}

impl Draws {
    pub fn with_capacity(count: usize, dimension: usize, statistics: usize) -> Self {
        Self {
            points: Vec::with_capacity(count * dimension),
            log_densities: Vec::with_capacity(count),
            statistics: Vec::with_capacity(count * statistics),
        }
    }

    pub fn push(&mut self, point: &[f64], log_density: f64, statistics: &[f64]) {
        self.points.extend_from_slice(point);
        self.log_densities.push(log_density);
        self.statistics.extend_from_slice(statistics);
    }

    /// Adds some of another's draws.
    pub fn append(&mut self, other: &Self, rows: std::ops::Range<usize>) {
        let span = |values: &[f64]| rows.start * (values.len() / other.len())..rows.end * (values.len() / other.len());
        self.points.extend_from_slice(&other.points[span(&other.points)]);
        self.log_densities.extend_from_slice(&other.log_densities[rows.clone()]);
        self.statistics.extend_from_slice(&other.statistics[span(&other.statistics)]);
    }

    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.log_densities.len()
    }
}

/// A sampler's own judgement of its kept draws, beyond R-hat and ESS.
#[derive(Clone, Debug, PartialEq)]
pub enum Review {
    Pass,
    /// It has changed its tuning for this reason: discard the draws, warm up and draw again.
    Retry(String),
    /// More draws would not help.
    Fail(Problem),
}

/// What a sampler adds to the report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// Every setting in force, whether given or chosen.
    pub settings: Map<String, Value>,
    /// What it learned, such as `acceptance`, `log_evidence` or `vine`.
    pub findings: Map<String, Value>,
    /// Why the draws are of something other than the exact posterior, as a clause.
    pub approximate: Option<String>,
    /// Doubts that more draws would not settle, but which do not condemn the run. A clause each.
    pub warnings: Vec<String>,
}

impl Description {
    pub fn setting(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.settings.insert(key.to_owned(), value.into());
        self
    }

    pub fn finding(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.findings.insert(key.to_owned(), value.into());
        self
    }
}

/// All chains of one back end. Its whole state, random generators included, is saved between calls.
pub trait Sampler {
    /// The names of the columns of `Draws::statistics`.
    fn statistic_names(&self) -> &'static [&'static str] {
        &["accept_stat__"]
    }

    /// Warms up for about `STAGE_COST` a chain, and says whether it is ready to draw. Once ready, it does nothing.
    fn warm_up(&mut self, target: &Target, story: &mut Story) -> Result<bool, Fault>;

    /// The next `count` kept draws of each chain. They must not depend on how the total is split over calls.
    fn draw(&mut self, target: &Target, count: usize) -> Result<Vec<Draws>, Fault>;

    /// Rough nanoseconds for one kept draw.
    fn draw_cost(&self, target: &Target) -> f64;

    /// Takes `factor` times as many steps for each draw from now on, if it can. The earlier draws are discarded.
    fn thin_more(&mut self, _factor: usize) -> bool {
        false
    }

    /// Judges the draws so far, given each parameter's summary.
    fn review(&mut self, _target: &Target, _parameters: &[Summary]) -> Review {
        Review::Pass
    }

    fn describe(&self) -> Description;
}

/// The thinning that gives the most effective draws for the whole run's work, given the rough nanoseconds of a step
/// and of a chain's warm-up and, for each thinning, the number of kept draws for one effective draw.
pub fn best_thinning(facts: &Facts, step_cost: f64, warmup_cost: f64, repeats: impl Fn(usize) -> f64) -> usize {
    // A kept draw's share of compiling, warming up, diagnosing and writing.
    let keeping_cost =
        1500.0 + warmup_cost / 1000.0 + 70.0 * facts.dimension as f64 + 40.0 * facts.derived_count as f64;
    // Short of this, a thousand draws a chain would not converge.
    let is_enough = |thin: usize| repeats(thin) < 4.0;
    let cost = |thin: usize| repeats(thin) * (keeping_cost + thin as f64 * step_cost);
    let affordable = [1, 2, 3, 4, 6, 8, 12, 16].into_iter().filter(|&thin| thin as f64 * step_cost < 2e6);
    let best = affordable.clone().filter(|&thin| is_enough(thin)).min_by(|&a, &b| cost(a).total_cmp(&cost(b)));
    // A chain that slow may never converge, which a short first attempt shows as well as a long one.
    best.or(affordable.take(2).max()).unwrap_or(1)
}

/// Of every `thin`-th step of a chain whose autocorrelation falls by the factor `memory` each step.
pub fn autocorrelation_time(memory: f64, thin: usize) -> f64 {
    let correlation = memory.powi(thin as i32);
    (1.0 + correlation) / (1.0 - correlation)
}

//! What a run asks of every sampler, and the two ways to give it: chains, and populations.

pub mod chains;
pub mod populations;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::inference::explore::Landscape;
use crate::inference::findings::{Findings, Problem};
use crate::inference::options::Options;
use crate::inference::target::Target;
use crate::interface::density::Fault;
use crate::interface::facts::Facts;

/// Rough nanoseconds of work a chain between two chances to save the run.
pub const STAGE_COST: f64 = 1e8;

/// What a sampler works with.
pub struct Context<'c, 'a> {
    pub target: &'c Target<'a>,
    pub options: &'c Options,
    pub landscape: &'c Landscape,
    pub findings: &'c mut Findings,
    /// Rough nanoseconds that are left of the run's budget.
    pub allowance: f64,
}

impl Context<'_, '_> {
    /// Whether a warm-up that has done this much work must end: it may take a third of what it found left.
    pub fn is_overdue(&self, work: f64) -> bool {
        2.0 * work > self.allowance
    }
}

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
    Retry(Problem),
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

/// All chains of one sampler. Its whole state, random generators included, is saved between calls.
pub trait Sampler {
    /// The names of the columns of `Draws::statistics`.
    fn statistic_names(&self) -> &'static [&'static str];

    /// Warms up for about `STAGE_COST` a chain, and says whether it is ready to draw.
    fn warm_up(&mut self, context: &mut Context) -> Result<bool, Fault>;

    /// The next `count` kept draws of each chain. They must not depend on how the total is split over calls.
    fn draw(&mut self, target: &Target, count: usize) -> Result<Vec<Draws>, Fault>;

    /// Rough nanoseconds for one kept draw.
    fn draw_cost(&self, facts: &Facts) -> f64;

    /// Takes `factor` times as many steps for each draw from now on, if it can. The earlier draws are discarded.
    fn thin_more(&mut self, factor: usize) -> bool;

    /// Judges the draws so far.
    fn review(&mut self, context: &mut Context) -> Result<Review, Fault>;

    fn describe(&self) -> Description;
}

//! A point with how near its simulation came to the data, and the Metropolis move that keeps it near.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::inference::drivers::Description;
use crate::inference::kernels::metropolis::{Hastings, Ratio};
use crate::inference::likelihood_free::proposer::{Candidate, Proposer};
use crate::inference::likelihood_free::rows::Rows;
use crate::inference::likelihood_free::surrogate::{self, Role};
use crate::inference::options::stream;
use crate::inference::target::Probe;
use crate::inference::target::State;
use crate::interface::density::{Fault, Part, Rng};
use crate::interface::simulation::Task;

/// Summaries that differ by less than this share of their size are equal but for rounding.
const ROUNDING: f64 = 1e-13;

#[derive(Clone, Serialize, Deserialize)]
pub struct Particle {
    /// With the terms that can be evaluated.
    pub state: State,
    /// Infinite if the simulation failed.
    pub distance: f64,
    /// The same for the surrogate, if there is one, run on the same random numbers.
    pub cheap_distance: f64,
}

/// How far a simulation is from the data.
#[derive(Clone, Serialize, Deserialize)]
pub struct Metric {
    pub rows: Rows,
    /// What each summary is divided by.
    pub scales: Vec<f64>,
    pub has_surrogate: bool,
    /// Some distances of simulations from the prior, in increasing order.
    pub prior_distances: Vec<f64>,
}

/// How much a simulation counts, by its distance.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Closeness {
    /// Fully up to this tolerance, and not at all beyond.
    Within(f64),
    /// `exp(-distance / temperature)`.
    Decaying(f64),
    /// The same, with the share of the prior's simulations that are nearer in place of the distance.
    Ranked(f64),
}

/// Working space for one thread.
#[derive(Default)]
pub struct Workspace {
    pub candidate: Candidate,
    row: Vec<f64>,
}

/// All that a move needs.
#[derive(Clone, Copy)]
pub struct Mover<'a> {
    pub metric: &'a Metric,
    pub closeness: Closeness,
    /// Only a move whose surrogate distances are both at most this is sure to be simulated in full.
    pub gate: f64,
}

impl Closeness {
    /// The tolerance or the temperature.
    pub fn width(self) -> f64 {
        let (Self::Within(width) | Self::Decaying(width) | Self::Ranked(width)) = self;
        width
    }

    /// Why the result is approximate, unless it is not.
    pub fn caveat(self) -> Option<String> {
        let width: f64 = format!("{:.2e}", self.width()).parse().unwrap_or_default();
        Some(match self {
            Self::Within(0.0) => return None,
            Self::Within(_) => format!("simulations within a distance of {width} of the data count as matches"),
            Self::Decaying(_) => format!("simulations count as matches with the weight exp(-distance / {width})"),
            Self::Ranked(_) => format!("about the nearest {width} of the prior's simulations count as matches"),
        })
    }
}

impl Metric {
    fn distance(
        &self,
        task: Task,
        point: &[f64],
        seed: u64,
        row: &mut Vec<f64>,
        probe: &mut Probe,
    ) -> Result<f64, Fault> {
        if task == Task::Sketch && !self.has_surrogate {
            return Ok(0.0);
        }
        row.resize(self.rows.width(), 0.0);
        let has_succeeded = self.rows.fill(task, point, row, probe, &mut stream(seed, 0))?;
        Ok(if has_succeeded { self.length(row) } else { f64::INFINITY })
    }

    /// The distance of a row from the data's.
    pub fn length(&self, row: &[f64]) -> f64 {
        let square = |((simulated, observed), scale): ((&f64, &f64), &f64)| match simulated - observed {
            gap if gap.abs() <= ROUNDING * observed.abs() => 0.0,
            gap => (gap / scale).powi(2),
        };
        row.iter().zip(&self.rows.observed).zip(&self.scales).map(square).sum::<f64>().sqrt()
    }

    /// Gives a particle new distances.
    pub fn simulate(
        &self,
        particle: &mut Particle,
        workspace: &mut Workspace,
        probe: &mut Probe,
        rng: &mut Rng,
    ) -> Result<(), Fault> {
        let (point, seed) = (&particle.state.point, rng.random());
        particle.cheap_distance = self.distance(Task::Sketch, point, seed, &mut workspace.row, probe)?;
        particle.distance = self.distance(Task::Simulate, point, seed, &mut workspace.row, probe)?;
        Ok(())
    }

    pub fn typical_distance(&self) -> f64 {
        self.prior_distances[self.prior_distances.len() / 2]
    }

    pub fn describe(&self) -> Description {
        let description = if self.has_surrogate { Role::Screen.describe() } else { Description::default() };
        description.finding("summary_scales", self.scales.clone())
    }

    /// The share of the prior's simulations that are nearer than this, interpolated.
    pub fn rank(&self, distance: f64) -> f64 {
        let known = &self.prior_distances;
        let nearer = known.partition_point(|&other| other < distance);
        let below = nearer.checked_sub(1).map_or(0.0, |last| known[last]);
        let between = known.get(nearer).map_or(0.0, |above| (distance - below) / (above - below));
        (nearer as f64 + between.max(0.0)) / known.len() as f64
    }
}

impl Mover<'_> {
    pub fn log_weight(&self, distance: f64) -> f64 {
        match self.closeness {
            Closeness::Within(tolerance) if distance <= tolerance => 0.0,
            Closeness::Decaying(temperature) => -distance / temperature,
            Closeness::Ranked(temperature) if distance.is_finite() => -self.metric.rank(distance) / temperature,
            _ => f64::NEG_INFINITY,
        }
    }

    /// Says whether the particle moved. The prior, the surrogate and the simulation each get a veto, cheapest first.
    pub fn shift(
        &self,
        particle: &mut Particle,
        proposer: &Proposer,
        workspace: &mut Workspace,
        probe: &mut Probe,
        rng: &mut Rng,
    ) -> Result<bool, Fault> {
        let Some(tractable) = propose_by_prior(&particle.state, proposer, &mut workspace.candidate, probe, rng)? else {
            return Ok(false);
        };
        let (candidate, seed) = (&workspace.candidate.point, rng.random());
        let cheap_distance = self.metric.distance(Task::Sketch, candidate, seed, &mut workspace.row, probe)?;
        // The gate treats both ends alike, and so leaves the target as it is (Everitt and Rowińska 2017).
        if cheap_distance.max(particle.cheap_distance) > self.gate && surrogate::is_consulted(rng) {
            return Ok(false);
        }
        let distance = self.metric.distance(Task::Simulate, candidate, seed, &mut workspace.row, probe)?;
        let ratio = Ratio::new(self.log_weight(particle.distance), self.log_weight(distance), Hastings::SYMMETRIC);
        let is_accepted = ratio.accept(rng);
        if is_accepted {
            particle.state.move_to(candidate, tractable);
            (particle.distance, particle.cheap_distance) = (distance, cheap_distance);
        }
        Ok(is_accepted)
    }
}

/// Makes a candidate, and gives its log density if the terms that can be evaluated accept it.
#[inline]
pub fn propose_by_prior(
    state: &State,
    proposer: &Proposer,
    candidate: &mut Candidate,
    probe: &mut Probe,
    rng: &mut Rng,
) -> Result<Option<f64>, Fault> {
    let hastings = proposer.propose(&state.point, candidate, rng);
    let value = probe.value_of(Part::Tractable, &candidate.point)?;
    Ok(Ratio::new(state.log_density, value, hastings).accept(rng).then_some(value))
}

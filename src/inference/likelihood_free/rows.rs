//! The rows of numbers that a model's intractable terms give, and how work on many of them is shared among threads.

use rand::RngExt;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::inference::options::stream;
use crate::inference::target::Probe;
use crate::interface::density::{Fault, Rng};
use crate::interface::simulation::{Intractable, Task};

/// Rough nanoseconds of work that repay handing it to another thread.
const TASK_COST: f64 = 1e5;
/// The most simulated numbers that a chain may hold for one step.
pub const MOST_NUMBERS: usize = 1 << 26;

/// Runs `work` on pieces of `items`, cut between groups of `group` that each take `cost` rough nanoseconds.
/// The pieces and their random streams do not depend on the number of threads.
pub fn spread<T: Send>(
    items: &mut [T],
    (group, cost): (usize, f64),
    probe: &mut Probe,
    rng: &mut Rng,
    work: impl Fn(&mut [T], &mut Probe, &mut Rng) -> Result<(), Fault> + Sync,
) -> Result<(), Fault> {
    let length = group * (TASK_COST / cost.max(1.0)).ceil() as usize;
    if items.len() <= length {
        return work(items, probe, rng);
    }
    let (target, seed) = (probe.target(), rng.random());
    let pieces = items.par_chunks_mut(length).enumerate();
    pieces.try_for_each(|(index, piece)| work(piece, &mut target.probe(), &mut stream(seed, index as u64)))
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Rows {
    pub observed: Vec<f64>,
    /// Rough nanoseconds to simulate one.
    pub cost: f64,
    /// The rows are logs of estimates, in which minus infinity is no failure.
    are_logs: bool,
}

impl Rows {
    /// At a point that the other terms accept.
    pub fn measure(probe: &mut Probe, point: &[f64]) -> Result<Self, Fault> {
        let mut read = |task: Task, width: usize| {
            let (simulator, mut row, mut rng) = (probe.simulator(task, width)?, vec![0.0; width], stream(0, 0));
            if simulator.run(point, &mut row, &mut rng)?.is_finite() {
                return Ok(row);
            }
            let why = simulator.failure(point, &mut row, &rng).unwrap_or_default();
            Err(Fault::Model(format!("the data cannot be summarized: {why}")))
        };
        let observed = match read(Task::Measure, 1)?[0] as usize {
            0 => return Err(Fault::Model("there is nothing to simulate: the data or their summary is empty".into())),
            width => read(Task::Observe, width)?,
        };
        if let Some(position) = observed.iter().position(|number| !number.is_finite()) {
            let (position, number) = (position + 1, observed[position]);
            return Err(Fault::Model(format!(
                "number {position} of the data's summaries is {number}, which no simulation can match"
            )));
        }
        let cost = probe.simulator(Task::Simulate, observed.len())?.cost() + 20.0 + observed.len() as f64;
        Ok(Self { observed, cost, are_logs: probe.facts().intractable == Some(Intractable::Estimate) })
    }

    pub fn width(&self) -> usize {
        self.observed.len()
    }

    /// Refuses a count of rows that would not fit in memory.
    pub fn require_room(&self, count: usize) -> Result<(), Fault> {
        let width = self.width();
        let refusal = || format!("{count} simulations of {width} numbers pass the limit of {MOST_NUMBERS} numbers");
        (count * width <= MOST_NUMBERS).then_some(()).ok_or_else(|| Fault::Model(refusal()))
    }

    /// Says whether the simulation succeeded.
    #[inline]
    pub fn fill(
        &self,
        task: Task,
        point: &[f64],
        row: &mut [f64],
        probe: &mut Probe,
        rng: &mut Rng,
    ) -> Result<bool, Fault> {
        let is_usable = |&number: &f64| number.is_finite() || self.are_logs && number < 0.0;
        Ok(probe.simulate(task, point, row, rng)? && row.iter().all(is_usable))
    }

    /// Simulates `count` times, and returns the rows of those that succeeded, end to end.
    pub fn simulate(&self, point: &[f64], count: usize, probe: &mut Probe, rng: &mut Rng) -> Result<Vec<f64>, Fault> {
        self.simulate_at(|_| point, count, probe, rng)
    }

    /// The same, with a point chosen for each simulation.
    pub fn simulate_at<'a>(
        &self,
        point: impl Fn(&mut Rng) -> &'a [f64] + Sync,
        count: usize,
        probe: &mut Probe,
        rng: &mut Rng,
    ) -> Result<Vec<f64>, Fault> {
        let mut rows = vec![0.0; count * self.width()];
        spread(&mut rows, (self.width(), self.cost), probe, rng, |rows, probe, rng| {
            for row in rows.chunks_exact_mut(self.width()) {
                if !self.fill(Task::Simulate, point(rng), row, probe, rng)? {
                    row.fill(f64::NAN);
                }
            }
            Ok(())
        })?;
        rows.retain(|number| !number.is_nan());
        Ok(rows)
    }

    /// Why a simulation at this point fails, if it does.
    pub fn failure(&self, point: &[f64], probe: &mut Probe) -> Result<Option<String>, Fault> {
        let (mut row, rng) = (self.observed.clone(), stream(0, 0));
        if self.fill(Task::Simulate, point, &mut row, probe, &mut rng.clone())? {
            return Ok(None);
        }
        let stated = probe.simulator(Task::Simulate, self.width())?.failure(point, &mut row, &rng);
        Ok(stated.or_else(|| {
            let position = row.iter().position(|number| !number.is_finite())?;
            Some(format!("number {} of the result is {}", position + 1, row[position]))
        }))
    }
}

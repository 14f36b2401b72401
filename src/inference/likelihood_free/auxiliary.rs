//! Cancels an unknown constant with data that are simulated from the model.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::mean;
use super::rows::Rows;
use crate::inference::drivers::Description;
use crate::inference::options::stream;
use crate::inference::proposals::gaussian::Gaussian;
use crate::inference::target::Probe;
use crate::interface::density::{Fault, Rng};
use crate::interface::simulation::{Intractable, Task};
use crate::math::log_sums::log_mean_exp;
use crate::math::simd::dot;

/// The most earlier sets that help with one step.
const NEIGHBOURS: usize = 3;
/// The most sets, and numbers in them, that a chain remembers.
const MOST_SETS: usize = 200;
const MOST_REMEMBERED: usize = 1 << 18;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Form {
    /// One draw at the candidate (Murray, Ghahramani and MacKay 2006).
    Exchange,
    /// A set of draws at the current point estimates the ratio of the constants (Liang and Jin 2013).
    Plain,
    /// So do the sets of earlier points within this many posterior standard deviations of the candidate.
    Adaptive { radius: f64 },
}

/// Simulated data, with their unnormalised log densities at the point that they come from.
#[derive(Clone, Serialize, Deserialize)]
struct Set {
    point: Vec<f64>,
    rows: Vec<f64>,
    scores: Vec<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Auxiliary {
    pub rows: Rows,
    pub form: Form,
    samples: usize,
    is_inexact: bool,
    score_cost: f64,
    /// The current point's is the first. While there are none, steps are exchanges.
    sets: VecDeque<Set>,
    /// No step has used the current point's set yet.
    is_fresh: bool,
}

fn scores(point: &[f64], rows: &[f64], width: usize, probe: &mut Probe) -> Result<Vec<f64>, Fault> {
    let (simulator, mut unused) = (probe.simulator(Task::Score, width)?, stream(0, 0));
    let mut input = [point, &rows[..width.min(rows.len())]].concat();
    let score = |row: &[f64]| {
        input[point.len()..].copy_from_slice(row);
        simulator.run(&input, &mut [], &mut unused)
    };
    rows.chunks_exact(width).map(score).collect()
}

impl Set {
    /// `None` if no simulation succeeds. Data that their own density rules out count as failures.
    fn draw(rows: &Rows, point: &[f64], count: usize, probe: &mut Probe, rng: &mut Rng) -> Result<Option<Self>, Fault> {
        let drawn = rows.simulate(point, count, probe, rng)?;
        let scores = scores(point, &drawn, rows.width(), probe)?;
        let is_usable = !scores.is_empty() && scores.iter().all(|score| score.is_finite());
        Ok(is_usable.then(|| Self { point: point.to_vec(), rows: drawn, scores }))
    }

    /// Estimates the log of the constant at `point` over the constant at the set's own point.
    fn log_constant(&self, point: &[f64], probe: &mut Probe) -> Result<f64, Fault> {
        if point == self.point {
            return Ok(0.0);
        }
        let mut weights = scores(point, &self.rows, self.rows.len() / self.scores.len(), probe)?;
        weights.iter_mut().zip(&self.scores).for_each(|(weight, own)| *weight -= own);
        Ok(log_mean_exp(&weights))
    }
}

impl Auxiliary {
    pub fn new(rows: Rows, form: Form, samples: usize) -> Result<Self, Fault> {
        rows.require_room(samples)?;
        Ok(Self { rows, form, samples, is_inexact: false, score_cost: 0.0, sets: VecDeque::new(), is_fresh: false })
    }

    /// Ends the search, which exchanges serve more cheaply.
    pub fn settle(&mut self, point: &[f64], probe: &mut Probe, rng: &mut Rng) -> Result<(), Fault> {
        self.is_inexact = probe.facts().intractable == Some(Intractable::Unnormalized { is_approximate: true });
        self.score_cost = probe.simulator(Task::Score, self.rows.width())?.cost() + 20.0;
        if self.form != Form::Exchange {
            let failure = || Fault::Model("mcmh: the simulator gives data that its own density rules out".into());
            self.sets.push_front(Set::draw(&self.rows, point, self.samples, probe, rng)?.ok_or_else(failure)?);
        }
        Ok(())
    }

    /// Of the real data.
    pub fn score(&self, point: &[f64], probe: &mut Probe) -> Result<f64, Fault> {
        Ok(scores(point, &self.rows.observed, self.rows.width(), probe)?[0])
    }

    /// What stands in for the log of the current point's constant over the candidate's.
    pub fn log_ratio(
        &mut self,
        [current, candidate]: [&[f64]; 2],
        shape: &Gaussian,
        probe: &mut Probe,
        rng: &mut Rng,
    ) -> Result<f64, Fault> {
        if self.sets.is_empty() {
            let set = Set::draw(&self.rows, candidate, 1, probe, rng)?;
            return set.map_or(Ok(f64::NEG_INFINITY), |set| set.log_constant(current, probe));
        }
        if self.form == Form::Plain && !self.is_fresh {
            // An unlucky set that was kept would hold the chain too long.
            self.arrive(current, probe, rng)?;
        }
        self.is_fresh = false;
        // The estimates from the two ends err in opposite directions, so the adaptive form always wants both.
        let mut near = self.near(candidate, shape);
        if near.is_empty() && self.form != Form::Plain {
            let Some(set) = Set::draw(&self.rows, candidate, self.samples, probe, rng)? else {
                return Ok(f64::NEG_INFINITY);
            };
            self.remember(1, set);
            near.push(1);
        }
        let mut estimate = |set: &Set| Ok(set.log_constant(current, probe)? - set.log_constant(candidate, probe)?);
        let estimates = [0].into_iter().chain(near).map(|index| estimate(&self.sets[index]));
        Ok(mean(estimates.collect::<Result<Vec<f64>, Fault>>()?))
    }

    /// Positions in `sets`.
    fn near(&self, point: &[f64], shape: &Gaussian) -> Vec<usize> {
        let Form::Adaptive { radius } = self.form else { return Vec::new() };
        let mut offset = point.to_vec();
        let mut squared_distance = |other: &[f64]| {
            (0..point.len()).for_each(|index| offset[index] = shape.mean[index] + other[index] - point[index]);
            shape.whiten(&mut offset);
            dot(&offset, &offset)
        };
        let sets = self.sets.iter().enumerate().skip(1).map(|(index, set)| (squared_distance(&set.point), index));
        let mut near: Vec<_> = sets.filter(|(distance, _)| *distance <= radius * radius).collect();
        near.sort_by(|a, b| a.0.total_cmp(&b.0));
        near.into_iter().take(NEIGHBOURS).map(|(_, index)| index).collect()
    }

    /// Prepares for steps from a candidate that has been accepted, and says whether that succeeded.
    pub fn arrive(&mut self, point: &[f64], probe: &mut Probe, rng: &mut Rng) -> Result<bool, Fault> {
        if self.sets.is_empty() {
            return Ok(true);
        }
        let Some(set) = Set::draw(&self.rows, point, self.samples, probe, rng)? else { return Ok(false) };
        self.remember(0, set);
        self.is_fresh = true;
        Ok(true)
    }

    fn remember(&mut self, position: usize, set: Set) {
        let room = (MOST_REMEMBERED / set.rows.len()).clamp(2 * NEIGHBOURS, MOST_SETS);
        self.sets.insert(position, set);
        self.sets.truncate(if self.form == Form::Plain { 1 } else { room });
    }

    /// Rough nanoseconds a step.
    pub fn cost(&self) -> f64 {
        let scores = if matches!(self.form, Form::Adaptive { .. }) { 2 + 2 * NEIGHBOURS } else { 3 };
        self.samples as f64 * (self.rows.cost + scores as f64 * self.score_cost)
    }

    pub fn describe(&self, mut description: Description) -> Description {
        let estimated = format!("the ratio of the unknown constants is estimated from {} samples", self.samples);
        let reasons =
            [(self.is_inexact, "the auxiliary data are not exact draws"), (self.form != Form::Exchange, &estimated)];
        let reasons: Vec<&str> = reasons.into_iter().filter_map(|(holds, reason)| holds.then_some(reason)).collect();
        description.approximate = (!reasons.is_empty()).then(|| reasons.join(", and "));
        match self.form {
            Form::Exchange => description,
            Form::Plain => description.setting("form", "plain").setting("samples", self.samples),
            Form::Adaptive { radius } => {
                description.setting("form", "adaptive").setting("samples", self.samples).setting("radius", radius)
            }
        }
    }
}

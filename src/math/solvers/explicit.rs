//! Adaptive Runge-Kutta steps over a solution and its sensitivities, with or without delays.
//!
//! The control of the step is that of Stan's `ode_rk45`. At loose tolerances a solver's error is part of the model that
//! people fitted, so the same steps give them the same answers.

use std::array::from_fn;
use std::ops::Range;

use super::equation::{Equation, STEP_VANISHED, TOO_MANY_STEPS};
use super::history::{Group, LANES, add_scaled, weighted_sum};
use super::stages::{self, Memory, Step};
use super::tableaus::{EIGHTH_ORDER, FIFTH_ORDER, MOST_STAGES, Tableau};
use super::{Failure, require, require_uninterrupted};
use crate::math::simd;

/// Below this relative tolerance, the eighth-order method needs fewer evaluations.
const TIGHT: f64 = 5e-8;
/// Progress is reviewed after this many attempted steps.
const REVIEW: usize = 64;
/// About as many explicit steps as cost the same as a whole implicit solve.
const AFFORDABLE_STEPS: f64 = 3000.0;
const MOST_HISTORY_BYTES: usize = 1 << 28;

pub enum Outcome {
    Solved,
    TooStiff,
}

struct Stepper<'a, 'e> {
    equation: &'a mut Equation<'e>,
    memory: &'a mut Memory,
    tableau: &'static Tableau,
    taker: stages::Taker,
    state_groups: usize,
    row_groups: usize,
    time: f64,
}

pub fn solve(equation: &mut Equation, memory: &mut Memory) -> Result<Outcome, Failure> {
    let tight = equation.problem.relative_tolerance < TIGHT && equation.lags.is_empty();
    let tableau = if tight { &EIGHTH_ORDER } else { &FIFTH_ORDER };
    let (state_groups, row_groups) = (equation.states().div_ceil(LANES), equation.width.div_ceil(LANES));
    let mut stepper = Stepper {
        time: equation.start_time,
        taker: stages::taker(equation),
        equation,
        memory,
        tableau,
        state_groups,
        row_groups,
    };
    simd::with_wide_registers(
        #[inline(always)]
        || stepper.run(),
    )
}

impl Stepper<'_, '_> {
    #[inline(always)]
    fn run(&mut self) -> Result<Outcome, Failure> {
        let (times, delayed) = (self.equation.times, !self.equation.lags.is_empty());
        let longest = self.tableau.longest * (self.equation.end_time() - self.time);
        let mut step = longest.min(0.1).max(64.0 * f64::EPSILON * self.time.abs());
        self.start()?;
        let mut next = times.partition_point(|&time| time <= self.time);
        (0..next).for_each(|index| self.record(index));
        let (mut attempts, mut since_output, mut reviewed_at) = (0, 0, self.time);
        while let Some(&stop) = self.memory.stops.last().filter(|_| next < times.len()) {
            let reaches = self.time + step >= stop;
            let (end, before) = (if reaches { stop } else { self.time + step }, self.memory.history.steps());
            let length = end - self.time;
            require(length > 0.0 && step > 1e-200, STEP_VANISHED)?;
            require(since_output < self.equation.problem.most_steps, TOO_MANY_STEPS)?;
            let error = if delayed { self.attempt_with_delays(length)? } else { self.attempt(length)? };
            let factor = self.step_factor(error);
            attempts += 1;
            if attempts % REVIEW == 0 {
                require_uninterrupted()?;
                require(self.memory.history.bytes() < MOST_HISTORY_BYTES, "its history needs more than 256 MB")?;
                let to_come = REVIEW as f64 * (self.equation.end_time() - self.time) / (self.time - reviewed_at);
                // Closing in on a jump is slow too, but it does not last.
                let slow = attempts > REVIEW && attempts as f64 + to_come > AFFORDABLE_STEPS;
                if !delayed && slow && self.stiffness() > 1.0 {
                    return Ok(Outcome::TooStiff);
                }
                reviewed_at = self.time;
            }
            if error > 1.0 {
                self.memory.history.truncate(before);
                step = factor * length.min(step);
                continue;
            }
            since_output += 1;
            if !delayed && times[next] <= end {
                self.memory.history.truncate(0);
                self.remember(length)?;
            }
            std::mem::swap(&mut self.memory.current, &mut self.memory.trial);
            while let Some(&time) = times.get(next).filter(|&&time| time <= end) {
                let memory = &mut *self.memory;
                memory.history.at(time, &mut { usize::MAX }).write(&mut memory.recalled, &mut memory.recalled_slopes);
                self.record(next);
                (next, since_output) = (next + 1, 0);
            }
            self.time = end;
            self.memory.slopes.iter_mut().for_each(|slopes| slopes[0] = slopes[self.tableau.stages]);
            step = longest.min(if reaches { step.max(factor * length) } else { factor * length });
            if reaches && self.memory.stops.pop().is_some() && next < times.len() {
                self.restart()?;
            }
        }
        Ok(Outcome::Solved)
    }

    fn step_factor(&self, error: f64) -> f64 {
        match error {
            ..0.5 => 0.9 * error.powf(-1.0 / self.tableau.order).min(5.0),
            ..=1.0 => 1.0,
            _ => (0.9 * error.powf(-1.0 / (self.tableau.order - 2.0))).max(0.2),
        }
    }

    /// Sets up the first point and the stops.
    fn start(&mut self) -> Result<(), Failure> {
        let (equation, memory) = (&mut *self.equation, &mut *self.memory);
        let (states, lags) = (equation.states(), equation.lags);
        let groups = self.state_groups + states * self.row_groups;
        let lengths = [groups, groups, self.state_groups, lags.len() * (groups + self.state_groups)];
        let buffers = [&mut memory.current, &mut memory.trial, &mut memory.recalled_slopes, &mut memory.delayed];
        for (buffer, length) in buffers.into_iter().zip(lengths) {
            buffer.clear();
            buffer.resize(length, [0.0; LANES]);
        }
        memory.slopes.clear();
        memory.slopes.resize(groups, [[0.0; LANES]; MOST_STAGES]);
        memory.history.reset(groups, 4 + self.tableau.dense.len());
        memory.cursors.resize(lags.len(), 0);
        find_stops(equation, &mut memory.stops);

        equation.evaluate_at_start()?;
        memory.recalled_slopes.as_flattened_mut()[..states].copy_from_slice(equation.slope);
        let (point, start_time) = (memory.current.as_flattened_mut(), equation.start_time_column());
        let row = |state| LANES * (self.state_groups + state * self.row_groups);
        point[..states].copy_from_slice(equation.start);
        if equation.width > start_time + 1 {
            (0..states).for_each(|state| point[row(state) + start_time + 1 + state] = 1.0);
        }
        // The past before the start is constant, and does not depend on when the start is.
        for past in memory.delayed.chunks_exact_mut(groups + self.state_groups) {
            past.as_flattened_mut()[..point.len()].copy_from_slice(point);
        }
        memory.floors.clear();
        memory.floors.resize(groups, [equation.problem.absolute_tolerance; LANES]);
        for state in (0..states).filter(|_| equation.width > 0) {
            point[row(state) + start_time] = -equation.slope[state];
            // This sensitivity is rarely wanted, and is as smooth as the solution, so it has no say in the steps.
            memory.floors.as_flattened_mut()[row(state) + start_time] = f64::INFINITY;
        }
        memory.recalled.clone_from(&memory.current);
        self.restart()
    }

    /// Takes the first slope afresh, on the far side of any jump.
    fn restart(&mut self) -> Result<(), Failure> {
        self.take_stages(0..1, 0.0)
    }

    /// Leaves the step's end in `trial`, and returns its error as a multiple of what is allowed.
    #[inline(always)]
    fn attempt(&mut self, length: f64) -> Result<f64, Failure> {
        let tableau = self.tableau;
        self.take_stages(1..tableau.stages + 1, length)?;
        let error = length
            * self.scaled_size(
                length,
                #[inline(always)]
                |group| weighted_sum(tableau.error, &self.memory.slopes[group]),
            );
        if tableau.rough_error.is_empty() || error == 0.0 || error == f64::INFINITY {
            return Ok(error);
        }
        let rough = length
            * self.scaled_size(
                length,
                #[inline(always)]
                |group| weighted_sum(tableau.rough_error, &self.memory.slopes[group]),
            );
        Ok(error / (1.0 + (0.1 * rough / error).powi(2)).sqrt())
    }

    /// Also adds the step to the history. A step longer than a lag looks back on itself, and is repeated until it settles.
    #[inline(always)]
    fn attempt_with_delays(&mut self, length: f64) -> Result<f64, Failure> {
        let (before, overlaps) =
            (self.memory.history.steps(), self.equation.lags.iter().any(|&lag| lag < 0.999_999 * length));
        for pass in 0..5 {
            let error = self.attempt(length)?;
            self.memory.history.truncate(before);
            self.remember(length)?;
            let change = |group| add_scaled(self.memory.trial[group], -1.0, self.memory.recalled[group]);
            if !overlaps || (pass > 0 && self.scaled_size(length, change) < 0.2) {
                return Ok(error);
            }
            self.memory.recalled.clone_from(&self.memory.trial);
        }
        Ok(20.0)
    }

    fn take_stages(&mut self, stages: Range<usize>, length: f64) -> Result<(), Failure> {
        (self.taker)(self.equation, self.memory, Step { tableau: self.tableau, time: self.time, length }, stages)
    }

    /// The largest ratio of a number to its tolerance, or infinity if anything is not finite.
    #[inline(always)]
    fn scaled_size(&self, length: f64, numbers: impl Fn(usize) -> Group) -> f64 {
        let Memory { current, trial, slopes, floors, .. } = &*self.memory;
        let (mut worst, mut poison) = ([0.0; LANES], [0.0; LANES]);
        let larger = |a: f64, b: f64| if a > b { a } else { b };
        for (group, (((current, trial), slopes), floors)) in
            current.iter().zip(trial).zip(slopes).zip(floors).enumerate()
        {
            let numbers = numbers(group);
            for lane in 0..LANES {
                let size = current[lane].abs() + length * slopes[0][lane].abs();
                let ratio = numbers[lane].abs() / (floors[lane] + self.equation.problem.relative_tolerance * size);
                worst[lane] = larger(ratio, worst[lane]);
                poison[lane] += ratio + trial[lane];
            }
        }
        if poison.iter().sum::<f64>().is_finite() { worst.into_iter().fold(0.0, larger) } else { f64::INFINITY }
    }

    /// The step times the fastest rate of the system, from the last two stages, which share a time.
    fn stiffness(&self) -> f64 {
        let (last, rows) = (self.tableau.stages, self.tableau.rows);
        let (mut rise, mut run) = (0.0, 0.0);
        for slopes in &self.memory.slopes {
            let apart =
                add_scaled(weighted_sum(rows[last - 1].1, slopes), -1.0, weighted_sum(rows[last - 2].1, slopes));
            rise += add_scaled(slopes[last], -1.0, slopes[last - 1]).iter().map(|x| x * x).sum::<f64>();
            run += apart.iter().map(|x| x * x).sum::<f64>();
        }
        (rise / run).sqrt()
    }

    /// Adds the polynomial from `current` to `trial` to the history.
    #[inline(always)]
    fn remember(&mut self, length: f64) -> Result<(), Failure> {
        let tableau = self.tableau;
        if tableau.rows.len() > tableau.stages {
            self.memory.recalled.clone_from(&self.memory.trial);
            self.take_stages(tableau.stages + 1..tableau.rows.len() + 1, length)?;
            std::mem::swap(&mut self.memory.recalled, &mut self.memory.trial);
        }
        let Memory { current, trial, slopes, history, .. } = &mut *self.memory;
        for (group, terms) in history.push(self.time, length).enumerate() {
            let (slopes, change) = (&slopes[group], add_scaled(trial[group], -1.0, current[group]));
            let bend: Group = from_fn(|lane| length * slopes[0][lane] - change[lane]);
            let twist = from_fn(|lane| change[lane] - length * slopes[tableau.stages][lane] - bend[lane]);
            terms[..4].copy_from_slice(&[current[group], change, bend, twist]);
            for (term, weights) in terms[4..].iter_mut().zip(tableau.dense) {
                *term = weighted_sum(weights, slopes).map(|sum| length * sum);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn record(&mut self, time: usize) {
        let (point, slopes) = (self.memory.recalled.as_flattened(), self.memory.recalled_slopes.as_flattened());
        for state in 0..self.equation.states() {
            let row = &point[LANES * (self.state_groups + state * self.row_groups)..];
            self.equation.record(time, state, point[state], slopes[state], |column| row[column]);
        }
    }
}

/// The kink at the start comes back, a little smoother each time, after every sum of lags.
fn find_stops(equation: &Equation, stops: &mut Vec<f64>) {
    let end = equation.end_time();
    stops.clear();
    stops.push(equation.start_time);
    let mut newest = 0..1;
    for _ in 0..4 {
        for index in newest.clone() {
            let from = stops[index];
            stops.extend(equation.lags.iter().map(|lag| from + lag).filter(|&time| time > from && time < end));
        }
        newest = newest.end..stops.len();
        if stops.len() > 50 {
            break;
        }
    }
    stops[0] = end;
    stops.sort_unstable_by(|a, b| b.total_cmp(a));
    stops.dedup();
}

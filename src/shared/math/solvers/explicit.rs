//! Adaptive Runge-Kutta steps over a solution and its sensitivities, with or without delays.
//!
//! A point is the groups that hold the states, followed by a row of groups for each state's sensitivities.

use std::array::from_fn;

use super::equation::{Equation, STEP_VANISHED, TOO_MANY_STEPS, just_after};
use super::history::{Group, History, LANES, add_scaled, weighted_sum};
use super::tableaus::{EIGHTH_ORDER, FIFTH_ORDER, MOST_STAGES, Tableau};
use super::{Failure, Solver, require, require_uninterrupted};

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

#[derive(Default)]
pub struct Memory {
    current: Vec<Group>,
    trial: Vec<Group>,
    /// A point read from the history, and its states' slopes.
    recalled: Vec<Group>,
    recalled_slopes: Vec<Group>,
    /// For each lag, the point that it looks back on; its slopes follow it.
    delayed: Vec<Group>,
    /// For each group, its slope at each stage.
    slopes: Vec<[Group; MOST_STAGES]>,
    history: History,
    cursors: Vec<usize>,
    /// Times that no step may cross, the last first.
    stops: Vec<f64>,
}

struct Stepper<'a, 'e> {
    equation: &'a mut Equation<'e>,
    memory: &'a mut Memory,
    tableau: &'static Tableau,
    state_groups: usize,
    row_groups: usize,
    time: f64,
}

pub fn solve(equation: &mut Equation, solver: Solver, memory: &mut Memory) -> Result<Outcome, Failure> {
    let tight = equation.problem.relative_tolerance < TIGHT && equation.lags.is_empty();
    let tableau = if tight { &EIGHTH_ORDER } else { &FIFTH_ORDER };
    let (state_groups, row_groups) = (equation.states().div_ceil(LANES), equation.width.div_ceil(LANES));
    Stepper { time: equation.start_time, equation, memory, tableau, state_groups, row_groups }.run(solver)
}

impl Stepper<'_, '_> {
    fn run(&mut self, solver: Solver) -> Result<Outcome, Failure> {
        let (times, delayed) = (self.equation.times, !self.equation.lags.is_empty());
        // Long steps could pass over a pulse of input unseen.
        let longest = 0.1 * (self.equation.end_time() - self.time);
        let mut step = self.start(longest)?;
        let mut next = times.partition_point(|&time| time <= self.time);
        (0..next).for_each(|index| self.record(index));
        let (mut attempts, mut since_output, mut reviewed_at, mut rejected) = (0, 0, self.time, false);
        while let Some(&stop) = self.memory.stops.last().filter(|_| next < times.len()) {
            let reaches = self.time + 1.01 * step >= stop;
            let (end, before) = (if reaches { stop } else { self.time + step }, self.memory.history.steps());
            let length = end - self.time;
            require(length > 0.0 && step > 1e-200, STEP_VANISHED)?;
            require(since_output < self.equation.problem.most_steps, TOO_MANY_STEPS)?;
            let error = if delayed { self.attempt_with_delays(length)? } else { self.attempt(length)? };
            let factor = (0.9 * error.powf(-1.0 / self.tableau.order)).clamp(0.1, if rejected { 1.0 } else { 6.0 });
            (attempts, rejected) = (attempts + 1, error > 1.0);
            if attempts % REVIEW == 0 {
                require_uninterrupted()?;
                require(self.memory.history.bytes() < MOST_HISTORY_BYTES, "its history needs more than 256 MB")?;
                let to_come = REVIEW as f64 * (self.equation.end_time() - self.time) / (self.time - reviewed_at);
                // Closing in on a jump is slow too, but it does not last.
                let slow = attempts > REVIEW && attempts as f64 + to_come > AFFORDABLE_STEPS;
                let lasting = solver == Solver::Stiff && attempts as f64 > AFFORDABLE_STEPS;
                if !delayed && slow && (lasting || self.stiffness() > 1.0) {
                    return Ok(Outcome::TooStiff);
                }
                reviewed_at = self.time;
            }
            if rejected {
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

    /// Sets up the first point and the stops, and guesses a step.
    fn start(&mut self, longest: f64) -> Result<f64, Failure> {
        let (equation, memory) = (&mut *self.equation, &mut *self.memory);
        let (states, lags) = (equation.states(), equation.lags);
        let groups = self.state_groups + states * self.row_groups;
        let lengths = [groups, groups, self.state_groups, lags.len() * (groups + self.state_groups)];
        let buffers = [&mut memory.current, &mut memory.trial, &mut memory.recalled_slopes, &mut memory.delayed];
        for (buffer, length) in buffers.into_iter().zip(lengths) {
            buffer.clear();
            buffer.resize(length, [0.0; LANES]);
        }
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
        if equation.width > 0 {
            (0..states).for_each(|state| point[row(state) + start_time] = -equation.slope[state]);
        }
        memory.recalled.clone_from(&memory.current);

        let largest = |values: &[f64]| values.iter().fold(0.0, |largest, x| x.abs().max(largest));
        let (size, tolerance) = (largest(equation.start), equation.problem.relative_tolerance);
        let natural = if size > equation.problem.absolute_tolerance { size / largest(equation.slope) } else { longest };
        self.restart()?;
        Ok((natural.min(longest) * tolerance.powf(1.0 / self.tableau.order)).max(64.0 * f64::EPSILON * self.time.abs()))
    }

    /// Takes the first slope afresh, on the far side of any jump.
    fn restart(&mut self) -> Result<(), Failure> {
        self.memory.trial.clone_from(&self.memory.current);
        self.differentiate(just_after(self.time), 0)
    }

    /// Leaves the step's end in `trial`, and returns its error as a multiple of what is allowed.
    fn attempt(&mut self, length: f64) -> Result<f64, Failure> {
        let tableau = self.tableau;
        for stage in 1..=tableau.stages {
            self.take_stage(stage, length)?;
        }
        let error = self.scaled_size(|group| weighted_sum(tableau.error, &self.memory.slopes[group])) * length;
        if tableau.rough_error.is_empty() || error == 0.0 || error == f64::INFINITY {
            return Ok(error);
        }
        let rough = self.scaled_size(|group| weighted_sum(tableau.rough_error, &self.memory.slopes[group])) * length;
        Ok(error / (1.0 + (0.1 * rough / error).powi(2)).sqrt())
    }

    /// Also adds the step to the history. A step longer than a lag looks back on itself, and is repeated until it settles.
    fn attempt_with_delays(&mut self, length: f64) -> Result<f64, Failure> {
        let (before, overlaps) =
            (self.memory.history.steps(), self.equation.lags.iter().any(|&lag| lag < 0.999_999 * length));
        for pass in 0..5 {
            let error = self.attempt(length)?;
            self.memory.history.truncate(before);
            self.remember(length)?;
            let change = |group| add_scaled(self.memory.trial[group], -1.0, self.memory.recalled[group]);
            if !overlaps || (pass > 0 && self.scaled_size(change) < 0.2) {
                return Ok(error);
            }
            self.memory.recalled.clone_from(&self.memory.trial);
        }
        Ok(20.0)
    }

    #[inline(always)]
    fn take_stage(&mut self, stage: usize, length: f64) -> Result<(), Failure> {
        let (node, weights) = self.tableau.rows[stage - 1];
        let Memory { current, trial, slopes, .. } = &mut *self.memory;
        for ((trial, current), slopes) in trial.iter_mut().zip(&*current).zip(&*slopes) {
            *trial = add_scaled(*current, length, weighted_sum(weights, slopes));
        }
        self.differentiate(self.time + node * length, stage)
    }

    /// The largest ratio of a number to its tolerance, or infinity if anything is not finite.
    #[inline(always)]
    fn scaled_size(&self, numbers: impl Fn(usize) -> Group) -> f64 {
        let (problem, mut worst, mut poison) = (self.equation.problem, [0.0; LANES], [0.0; LANES]);
        let larger = |a: f64, b: f64| if a > b { a } else { b };
        for (group, (current, trial)) in self.memory.current.iter().zip(&self.memory.trial).enumerate() {
            let numbers = numbers(group);
            for lane in 0..LANES {
                let size = larger(current[lane].abs(), trial[lane].abs());
                let ratio = numbers[lane].abs() / (problem.absolute_tolerance + problem.relative_tolerance * size);
                worst[lane] = larger(ratio, worst[lane]);
                poison[lane] += ratio + size;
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
    fn remember(&mut self, length: f64) -> Result<(), Failure> {
        let tableau = self.tableau;
        if tableau.rows.len() > tableau.stages {
            self.memory.recalled.clone_from(&self.memory.trial);
            for stage in tableau.stages + 1..=tableau.rows.len() {
                self.take_stage(stage, length)?;
            }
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

    fn record(&mut self, time: usize) {
        let (point, slopes) = (self.memory.recalled.as_flattened(), self.memory.recalled_slopes.as_flattened());
        for state in 0..self.equation.states() {
            let row = &point[LANES * (self.state_groups + state * self.row_groups)..];
            self.equation.record(time, state, point[state], slopes[state], |column| row[column]);
        }
    }

    /// Fills a stage's slopes from `trial`.
    fn differentiate(&mut self, time: f64, stage: usize) -> Result<(), Failure> {
        let (states, delayed) = (self.equation.states(), !self.equation.lags.is_empty());
        self.equation.argument[0] = time;
        copy_few(&mut self.equation.argument[1..=states], self.memory.trial.as_flattened());
        if delayed {
            self.look_back(time);
        }
        let (equation, width) = (&mut *self.equation, self.row_groups);
        if width == 0 { equation.evaluate() } else { equation.differentiate() }?;
        let (own, rows) = self.memory.slopes.split_at_mut(self.state_groups);
        for (group, slopes) in own.iter_mut().enumerate() {
            slopes[stage] = padded_group(equation.slope, group);
        }
        if width == 0 {
            return Ok(());
        }
        let (length, sensitivities) = (equation.argument.len(), &self.memory.trial[self.state_groups..]);
        for state in 0..states {
            let partials = &equation.partials[state * length..][..length];
            let (by_state, by_parameter) = (&partials[1..=states], &partials[length - equation.parameters..]);
            for (group, slopes) in rows[state * width..][..width].iter_mut().enumerate() {
                slopes[stage] = add_chain(padded_group(by_parameter, group), by_state, &sensitivities[group..], width);
            }
        }
        if delayed {
            self.add_delayed_sensitivities(stage);
        }
        Ok(())
    }

    /// Puts the delayed states in the argument. No step crosses `t0 + lag`, so its start says which side it is on.
    fn look_back(&mut self, time: f64) {
        let (equation, Memory { delayed, history, cursors, trial, .. }) = (&mut *self.equation, &mut *self.memory);
        let (states, size) = (equation.states(), trial.len() + self.state_groups);
        for (index, &lag) in equation.lags.iter().enumerate() {
            let (point, slopes) = delayed[index * size..][..size].split_at_mut(trial.len());
            if self.time >= equation.start_time + lag && history.steps() > 0 {
                history.at(time - lag, &mut cursors[index]).write(point, slopes);
            }
            copy_few(&mut equation.argument[1 + (1 + index) * states..][..states], point.as_flattened());
        }
    }

    fn add_delayed_sensitivities(&mut self, stage: usize) {
        let (equation, Memory { delayed, slopes, trial, .. }) = (&*self.equation, &mut *self.memory);
        let (states, width, size) = (equation.states(), self.row_groups, trial.len() + self.state_groups);
        for index in 0..equation.lags.len() {
            let (point, past_slopes) = delayed[index * size..][..size].split_at(trial.len());
            for state in 0..states {
                let partials =
                    &equation.partials[state * equation.argument.len() + 1 + (1 + index) * states..][..states];
                let row = &mut slopes[self.state_groups + state * width..][..width];
                for (group, slopes) in row.iter_mut().enumerate() {
                    slopes[stage] = add_chain(slopes[stage], partials, &point[self.state_groups + group..], width);
                }
                let shift: f64 = partials.iter().zip(past_slopes.as_flattened()).map(|(a, b)| a * b).sum();
                let column = equation.parameters + index;
                row[column / LANES][stage][column % LANES] -= shift;
            }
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

/// Adds each partial times one group of the matching row of sensitivities.
#[inline(always)]
fn add_chain(mut sum: Group, partials: &[f64], rows: &[Group], width: usize) -> Group {
    for (state, &partial) in partials.iter().enumerate() {
        sum = add_scaled(sum, partial, rows[state * width]);
    }
    sum
}

#[inline(always)]
fn padded_group(numbers: &[f64], group: usize) -> Group {
    from_fn(|lane| numbers.get(group * LANES + lane).copied().unwrap_or(0.0))
}

/// Fills `to` without the call that `copy_from_slice` makes.
#[inline(always)]
fn copy_few(to: &mut [f64], from: &[f64]) {
    match to {
        [a] => *a = from[0],
        [a, b] => [*a, *b] = [from[0], from[1]],
        _ => to.copy_from_slice(&from[..to.len()]),
    }
}

//! The stages of a Runge-Kutta step, which is where an explicit solve spends its time.
//!
//! A point is the groups that hold the states, followed by a row of groups for each state's sensitivities.

use std::ops::Range;

use super::Failure;
use super::equation::{Equation, just_after};
use super::history::{Group, History, LANES, add_scaled};
use super::tableaus::{MOST_STAGES, Tableau};
use crate::shared::math::simd::{self, load_singly};

/// Stands for a number of states that is not known when compiling.
pub const ANY: usize = 0;

#[derive(Default)]
pub struct Memory {
    pub current: Vec<Group>,
    pub trial: Vec<Group>,
    /// A point read from the history, and its states' slopes.
    pub recalled: Vec<Group>,
    pub recalled_slopes: Vec<Group>,
    /// For each lag, the point that it looks back on; its slopes follow it.
    pub delayed: Vec<Group>,
    /// For each group, its slope at each stage.
    pub slopes: Vec<[Group; MOST_STAGES]>,
    /// For each group, the absolute tolerances.
    pub floors: Vec<Group>,
    pub history: History,
    pub cursors: Vec<usize>,
    /// Times that no step may cross, the last first.
    pub stops: Vec<f64>,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub tableau: &'static Tableau,
    pub time: f64,
    pub length: f64,
}

/// Fills the slopes of some stages, and leaves the last one's point in `trial`.
pub fn take<const STATES: usize>(
    equation: &mut Equation,
    memory: &mut Memory,
    step: Step,
    stages: Range<usize>,
) -> Result<(), Failure> {
    simd::with_wide_registers(
        #[inline(always)]
        || {
            let states = if STATES == ANY { equation.states() } else { STATES };
            for stage in stages {
                let (node, weights) = if stage == 0 { (0.0, &[][..]) } else { step.tableau.rows[stage - 1] };
                equation.argument[0] = if stage == 0 { just_after(step.time) } else { step.time + node * step.length };
                let point = &mut equation.argument[1..=states];
                // Each arm knows its number of weights, and so is unrolled.
                match weights.len() {
                    1 => advance(memory, point, &weights[..1], step.length),
                    2 => advance(memory, point, &weights[..2], step.length),
                    3 => advance(memory, point, &weights[..3], step.length),
                    4 => advance(memory, point, &weights[..4], step.length),
                    5 => advance(memory, point, &weights[..5], step.length),
                    6 => advance(memory, point, &weights[..6], step.length),
                    _ => advance(memory, point, weights, step.length),
                }
                if !equation.lags.is_empty() {
                    look_back(equation, memory, states, step.time);
                }
                differentiate(equation, memory, states, stage % MOST_STAGES)?;
            }
            let end = memory.trial.as_flattened_mut();
            end.iter_mut().zip(&equation.argument[1..=states]).for_each(|(cell, y)| *cell = load_singly(y));
            Ok(())
        },
    )
}

/// Moves the states, one at a time since the system waits for them, and then the sensitivities in `trial`.
#[inline(always)]
fn advance(Memory { current, trial, slopes, .. }: &mut Memory, states: &mut [f64], weights: &[f64], length: f64) {
    let own_groups = states.len().div_ceil(LANES);
    for (state, y) in states.iter_mut().enumerate() {
        let (group, lane) = (state / LANES, state % LANES);
        let mut sum = current[group][lane];
        for (weight, slopes) in weights.iter().zip(&slopes[group]) {
            sum += length * weight * load_singly(&slopes[lane]);
        }
        *y = sum;
    }
    let (current, trial, slopes) = (&current[own_groups..], &mut trial[own_groups..], &slopes[own_groups..]);
    for ((trial, current), slopes) in trial.iter_mut().zip(current).zip(slopes) {
        let mut sum = *current;
        for (weight, slopes) in weights.iter().zip(slopes) {
            sum = add_scaled(sum, length * weight, *slopes);
        }
        *trial = sum;
    }
}

/// Fills a stage's slopes from the argument and `trial`.
#[inline(always)]
fn differentiate(equation: &mut Equation, memory: &mut Memory, states: usize, stage: usize) -> Result<(), Failure> {
    let (own_groups, width) = (states.div_ceil(LANES), equation.width.div_ceil(LANES));
    if width == 0 { equation.evaluate() } else { equation.differentiate() }?;
    let (own, rows) = memory.slopes.split_at_mut(own_groups);
    for (state, slope) in equation.slope[..states].iter().enumerate() {
        own[state / LANES][stage][state % LANES] = load_singly(slope);
    }
    if width == 0 {
        return Ok(());
    }
    let (length, sensitivities) = (equation.argument.len(), &memory.trial[own_groups..]);
    for state in 0..states {
        let partials = &equation.partials[state * length..][..length];
        let (by_state, by_parameter) = (&partials[1..=states], &partials[length - equation.parameters..]);
        for (group, slopes) in rows[state * width..][..width].iter_mut().enumerate() {
            slopes[stage] = add_chain(padded_group(by_parameter, group), by_state, &sensitivities[group..], width);
        }
    }
    let size = memory.trial.len() + own_groups;
    for index in 0..equation.lags.len() {
        let (point, past_slopes) = memory.delayed[index * size..][..size].split_at(size - own_groups);
        for state in 0..states {
            let partials = &equation.partials[state * length + 1 + (1 + index) * states..][..states];
            let row = &mut rows[state * width..][..width];
            for (group, slopes) in row.iter_mut().enumerate() {
                slopes[stage] = add_chain(slopes[stage], partials, &point[own_groups + group..], width);
            }
            let shift: f64 = partials.iter().zip(past_slopes.as_flattened()).map(|(a, b)| a * b).sum();
            let column = equation.parameters + index;
            row[column / LANES][stage][column % LANES] -= shift;
        }
    }
    Ok(())
}

/// Puts the delayed states in the argument. No step crosses `t0 + lag`, so its start says which side it is on.
#[inline(always)]
fn look_back(equation: &mut Equation, memory: &mut Memory, states: usize, step_start: f64) {
    let Memory { delayed, history, cursors, trial, .. } = memory;
    let size = trial.len() + states.div_ceil(LANES);
    for (index, &lag) in equation.lags.iter().enumerate() {
        let (point, slopes) = delayed[index * size..][..size].split_at_mut(trial.len());
        if step_start >= equation.start_time + lag && history.steps() > 0 {
            history.at(equation.argument[0] - lag, &mut cursors[index]).write(point, slopes);
        }
        equation.argument[1 + (1 + index) * states..][..states].copy_from_slice(&point.as_flattened()[..states]);
    }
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
    match numbers.get(group * LANES..).unwrap_or_default() {
        [] => [0.0; LANES],
        [a] => [*a, 0.0, 0.0, 0.0],
        [a, b] => [*a, load_singly(b), 0.0, 0.0],
        [a, b, c] => [*a, load_singly(b), *c, 0.0],
        [a, b, c, d, ..] => [*a, load_singly(b), *c, load_singly(d)],
    }
}

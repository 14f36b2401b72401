//! The stages of a Runge-Kutta step, which is where an explicit solve spends its time.
//!
//! A point is the groups that hold the states, followed by a row of groups for each state's sensitivities.

use std::ops::Range;

use super::Failure;
use super::equation::{Equation, just_after};
use super::history::{Group, History, LANES, add_scaled};
use super::tableaus::{MOST_STAGES, Tableau};
use crate::math::simd::{self, load_singly};

/// Stands for a size that is not known when compiling.
const ANY: usize = usize::MAX;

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

pub type Taker = fn(&mut Equation, &mut Memory, Step, Range<usize>) -> Result<(), Failure>;

/// Most systems are tiny, and run much faster with their loops unrolled.
pub fn taker(equation: &Equation) -> Taker {
    fn for_states<const STATES: usize>(equation: &Equation) -> Taker {
        match equation.width.div_ceil(LANES) {
            _ if !equation.lags.is_empty() => take::<STATES, ANY>,
            0 => take::<STATES, 0>,
            1 => take::<STATES, 1>,
            2 => take::<STATES, 2>,
            _ => take::<STATES, ANY>,
        }
    }

    match equation.states() {
        1 => for_states::<1>(equation),
        2 => for_states::<2>(equation),
        3 => for_states::<3>(equation),
        4 => for_states::<4>(equation),
        _ => take::<ANY, ANY>,
    }
}

/// A point's sizes, in states and in groups a row, and the number of lags.
#[derive(Clone, Copy)]
struct Shape {
    states: usize,
    width: usize,
    lags: usize,
}

/// Fills the slopes of some stages, and leaves the last one's point in `trial`.
fn take<const STATES: usize, const WIDTH: usize>(
    equation: &mut Equation,
    memory: &mut Memory,
    step: Step,
    stages: Range<usize>,
) -> Result<(), Failure> {
    simd::with_wide_registers(
        #[inline(always)]
        || {
            let states = if STATES == ANY { equation.states() } else { STATES };
            let (width, lags) =
                if WIDTH == ANY { (equation.width.div_ceil(LANES), equation.lags.len()) } else { (WIDTH, 0) };
            let groups = states.div_ceil(LANES) + states * width;
            let Memory { current, trial, slopes, delayed, history, cursors, .. } = memory;
            let (current, trial, slopes) = (&current[..groups], &mut trial[..groups], &mut slopes[..groups]);
            for stage in stages {
                let (node, weights) = if stage == 0 { (0.0, &[][..]) } else { step.tableau.rows[stage - 1] };
                equation.argument[0] = if stage == 0 { just_after(step.time) } else { step.time + node * step.length };
                let point = &mut equation.argument[1..=states];
                advance(current, slopes, weights, step.length, point, trial);
                for (index, &lag) in equation.lags[..lags].iter().enumerate() {
                    let size = groups + states.div_ceil(LANES);
                    let (past, past_slopes) = delayed[index * size..][..size].split_at_mut(groups);
                    // No step crosses `t0 + lag`, so its start says which side it is on.
                    if step.time >= equation.start_time + lag && history.steps() > 0 {
                        history.at(equation.argument[0] - lag, &mut cursors[index]).write(past, past_slopes);
                    }
                    equation.argument[1 + (1 + index) * states..][..states]
                        .copy_from_slice(&past.as_flattened()[..states]);
                }
                differentiate(equation, Shape { states, width, lags }, trial, delayed, slopes, stage % MOST_STAGES)?;
            }
            let end = trial.as_flattened_mut();
            end.iter_mut().zip(&equation.argument[1..=states]).for_each(|(cell, y)| *cell = load_singly(y));
            Ok(())
        },
    )
}

/// Moves the states one at a time, since the system waits for each, and the sensitivities a few groups at a time,
/// so that their sums stay in registers.
#[inline(always)]
fn advance(
    current: &[Group],
    slopes: &[[Group; MOST_STAGES]],
    weights: &[f64],
    length: f64,
    states: &mut [f64],
    trial: &mut [Group],
) {
    let (own_groups, weights) = (states.len().div_ceil(LANES), &weights[..weights.len().min(MOST_STAGES)]);
    for (group, states) in states.chunks_mut(LANES).enumerate() {
        let mut sums = current[group];
        for (weight, slopes) in weights.iter().zip(&slopes[group]) {
            for lane in 0..states.len() {
                sums[lane] += length * weight * load_singly(&slopes[lane]);
            }
        }
        states.copy_from_slice(&sums[..states.len()]);
    }
    let mut first = own_groups;
    while first + 4 <= trial.len() {
        first += advance_groups::<4>(&current[first..], &slopes[first..], weights, length, &mut trial[first..]);
    }
    if first + 2 <= trial.len() {
        first += advance_groups::<2>(&current[first..], &slopes[first..], weights, length, &mut trial[first..]);
    }
    if first < trial.len() {
        advance_groups::<1>(&current[first..], &slopes[first..], weights, length, &mut trial[first..]);
    }
}

#[inline(always)]
fn advance_groups<const COUNT: usize>(
    current: &[Group],
    slopes: &[[Group; MOST_STAGES]],
    weights: &[f64],
    length: f64,
    trial: &mut [Group],
) -> usize {
    let (mut sums, slopes) = ([[0.0; LANES]; COUNT], &slopes[..COUNT]);
    sums.copy_from_slice(&current[..COUNT]);
    for (stage, weight) in weights.iter().enumerate() {
        for group in 0..COUNT {
            sums[group] = add_scaled(sums[group], length * weight, slopes[group][stage]);
        }
    }
    trial[..COUNT].copy_from_slice(&sums);
    COUNT
}

/// Fills a stage's slopes from the argument and `trial`.
#[inline(always)]
fn differentiate(
    equation: &mut Equation,
    Shape { states, width, lags }: Shape,
    trial: &[Group],
    delayed: &[Group],
    slopes: &mut [[Group; MOST_STAGES]],
    stage: usize,
) -> Result<(), Failure> {
    let own_groups = states.div_ceil(LANES);
    if width == 0 { equation.evaluate() } else { equation.differentiate() }?;
    let (own, rows) = slopes.split_at_mut(own_groups);
    for (state, slope) in equation.slope[..states].iter().enumerate() {
        own[state / LANES][stage][state % LANES] = load_singly(slope);
    }
    if width == 0 {
        return Ok(());
    }
    let (length, sensitivities) = (equation.argument.len(), &trial[own_groups..]);
    for state in 0..states {
        let partials = &equation.partials[state * length..][..length];
        let (by_state, by_parameter) = (&partials[1..=states], &partials[length - equation.parameters..]);
        for (group, slopes) in rows[state * width..][..width].iter_mut().enumerate() {
            slopes[stage] = add_chain(padded_group(by_parameter, group), by_state, &sensitivities[group..], width);
        }
    }
    let size = trial.len() + own_groups;
    for index in 0..lags {
        let (point, past_slopes) = delayed[index * size..][..size].split_at(size - own_groups);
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

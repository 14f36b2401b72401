//! Compares the optimised density with a reference: the program as lowered, differentiated with no algebra or passes.
//!
//! The two round differently, and how much that matters depends on the model and the point. So a difference counts
//! only if the reference does not move as far when its own arithmetic is rounded otherwise.

use std::fmt;
use std::sync::Arc;

use rand::{RngExt, SeedableRng};

use super::{Executable, Stop};
use crate::compiler::autodiff;
use crate::compiler::ir::cost::INTERPRETER_SLOWDOWN;
use crate::compiler::ir::host::Halt;
use crate::compiler::ir::interpreter::Interpreter;
use crate::compiler::ir::noise::Noise;
use crate::compiler::ir::{Program, Statement};
use crate::compiler::jit::{Code, Machine};
use crate::compiler::passes::prune;
use crate::interface::density::Rng;

/// Interpreting holds up a fit where compiling, on a thread that is idle, does not. So it counts this many times.
const WEIGHT_OF_INTERPRETING: f64 = 6.0;
/// Runs of the reference at a nudged point, which are quick, and then with noisy arithmetic too.
const QUICK_TRIALS: u64 = 2;
const NOISY_TRIALS: u64 = 4;
/// A few trials may all move less than rounding can.
const NOISE_MULTIPLE: f64 = 30.0;

/// The differences that need no explaining, as shares of the larger of 1 and the reference's number. They are far
/// below what could show in any draws.
const VALUE_TOLERANCE: f64 = 1e-9;
const SLOPE_TOLERANCE: f64 = 1e-7;
/// The share by which each coordinate of the point counts as uncertain.
const NUDGE: f64 = 2.0 * f64::EPSILON;

#[derive(Debug)]
pub struct Discrepancy {
    /// Of the partial derivative that differs, unless the log density does.
    coordinate: Option<usize>,
    found: f64,
    expected: f64,
}

impl fmt::Display for Discrepancy {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let what = self.coordinate.map_or("a log density".into(), |at| format!("a slope in coordinate {}", at + 1));
        write!(out, "{what} of {:?} where the model as written gives {:?}", self.found, self.expected)
    }
}

pub(super) struct Reference {
    gradient: Arc<Program>,
    /// Unless interpreting is quick.
    code: Option<Code>,
}

/// A gradient followed by its log density, or nothing where the point is rejected.
type Answer = Option<Vec<f64>>;

impl Executable {
    /// Rough nanoseconds for an audit that finds agreement.
    pub fn audit_cost(&self) -> f64 {
        let Reference { gradient, code } = self.reference();
        gradient.cost() * if code.is_some() { 1.0 } else { INTERPRETER_SLOWDOWN }
    }

    /// Checks the compiled value and gradient at `point`, and any `claimed` value that was computed there earlier.
    pub fn audit(&self, point: &[f64], claimed: Option<f64>) -> Result<Option<Discrepancy>, Stop> {
        // A point that no sampler has reached may be one at which a solver would take very long.
        let is_hurried = claimed.is_none();
        let optimized = || {
            let mut runner = self.runner();
            (runner.is_hurried, runner.is_silent) = (is_hurried, true);
            answer(point.len(), |gradient| {
                let halt = |stop| if stop == Stop::Interrupted { Halt::Interrupted } else { Halt::Rejected };
                runner.gradient(point, gradient).map_err(halt)
            })
        };
        let reference = || self.reference().run(point, is_hurried);
        // A caller outside any pool must not start the global one, which would hang in a process forked later.
        let (found, expected) = match rayon::current_thread_index() {
            Some(_) => rayon::join(optimized, reference),
            None => (optimized(), reference()),
        };
        if expected == Err(Halt::TooLarge) {
            return Ok(None);
        }
        let trials = Trials { executable: self, point, is_hurried };
        let (found, expected) = (settled(found)?, settled(expected)?);
        trials.unexplained(discrepancies(&found, claimed, &expected), &expected)
    }

    fn reference(&self) -> &Reference {
        self.reference.get_or_init(|| {
            let gradient = Arc::new(prune(autodiff::with_gradient(&self.lowered), &[]));
            let code = gradient.repays_compiling(WEIGHT_OF_INTERPRETING).then(|| Code::compile(gradient.clone(), true));
            Reference { gradient, code: code.and_then(Result::ok) }
        })
    }
}

impl Reference {
    fn run(&self, point: &[f64], is_hurried: bool) -> Result<Vec<f64>, Halt> {
        let Some(code) = &self.code else { return interpret(&mut Interpreter::new(&self.gradient), point, is_hurried) };
        let mut machine = Machine::new(code);
        (machine.host.is_hurried, machine.host.is_silent) = (is_hurried, true);
        answer(point.len(), |gradient| machine.run(point, gradient, &mut Rng::seed_from_u64(0)))
    }
}

fn interpret(interpreter: &mut Interpreter, point: &[f64], is_hurried: bool) -> Result<Vec<f64>, Halt> {
    (interpreter.host.is_hurried, interpreter.host.is_silent) = (is_hurried, true);
    answer(point.len(), |gradient| interpreter.run(point, gradient, &mut Rng::seed_from_u64(0)))
}

fn answer(dimension: usize, run: impl FnOnce(&mut [f64]) -> Result<f64, Halt>) -> Result<Vec<f64>, Halt> {
    let mut numbers = vec![0.0; dimension + 1];
    numbers[dimension] = run(&mut numbers[..dimension])?;
    if numbers[dimension].is_finite() { Ok(numbers) } else { Err(Halt::Rejected) }
}

fn settled(result: Result<Vec<f64>, Halt>) -> Result<Answer, Stop> {
    if result == Err(Halt::Interrupted) { Err(Stop::Interrupted) } else { Ok(result.ok()) }
}

fn number(answer: &Answer, coordinate: Option<usize>) -> f64 {
    answer.as_ref().map_or(f64::NEG_INFINITY, |numbers| numbers[coordinate.unwrap_or(numbers.len() - 1)])
}

/// The differences that pass the tolerance, those of the log density first.
fn discrepancies(found: &Answer, claimed: Option<f64>, expected: &Answer) -> Vec<Discrepancy> {
    let values = claimed.into_iter().chain([number(found, None)]).map(|value| (None, value, VALUE_TOLERANCE));
    let dimension = found.as_ref().and(expected.as_ref()).map_or(0, |numbers| numbers.len() - 1);
    let has_slope = |&at: &Option<usize>| number(expected, at).is_finite();
    let slopes = (0..dimension).map(Some).filter(has_slope).map(|at| (at, number(found, at), SLOPE_TOLERANCE));
    let differing = |(coordinate, found, share): (Option<usize>, f64, f64)| {
        let expected = number(expected, coordinate);
        let is_near = expected.is_finite() && (found - expected).abs() <= share * expected.abs().max(1.0);
        (found != expected && !is_near).then_some(Discrepancy { coordinate, found, expected })
    };
    values.chain(slopes).filter_map(differing).collect()
}

/// Runs of the reference that show how far rounding can move it.
struct Trials<'a> {
    executable: &'a Executable,
    point: &'a [f64],
    is_hurried: bool,
}

impl Trials<'_> {
    fn unexplained(&self, mut left: Vec<Discrepancy>, expected: &Answer) -> Result<Option<Discrepancy>, Stop> {
        let lowered = &self.executable.lowered;
        // A solver takes other steps when it carries no derivatives, and so a sampler's value may differ.
        if !left.is_empty() && lowered.any(|statement| matches!(statement, Statement::Solve(_))) {
            let values = autodiff::without_gradient(lowered);
            let plain = settled(interpret(&mut Interpreter::new(&values), self.point, self.is_hurried))?;
            left.retain(|one| one.coordinate.is_some() || !is_explained(one, &plain, expected));
        }
        for trial in 0..QUICK_TRIALS + NOISY_TRIALS {
            if left.is_empty() {
                break;
            }
            let (moved, has_left_range) = self.run(trial)?;
            // Algebra may well avoid an overflow that the model as written meets, or the reverse.
            let is_overflow = |one: &Discrepancy| has_left_range && !(one.found - one.expected).is_finite();
            left.retain(|one| !is_explained(one, &moved, expected) && !is_overflow(one));
        }
        Ok(left.into_iter().next())
    }

    /// Also says whether a number overflowed or underflowed.
    fn run(&self, trial: u64) -> Result<(Answer, bool), Stop> {
        let (reference, mut rng) = (self.executable.reference(), Rng::seed_from_u64(trial));
        let nudge = |&x: &f64| x + x * NUDGE * if rng.random() { 1.0 } else { -1.0 };
        let point: Vec<_> = self.point.iter().map(nudge).collect();
        if trial < QUICK_TRIALS {
            return Ok((settled(reference.run(&point, self.is_hurried))?, false));
        }
        let mut interpreter = Interpreter::new(&reference.gradient);
        interpreter.noise = Some(Noise::new(rng));
        let moved = settled(interpret(&mut interpreter, &point, self.is_hurried))?;
        Ok((moved, interpreter.noise.is_some_and(|noise| noise.has_left_range)))
    }
}

/// A trial that crosses into or out of rejection shows that the point is on an edge, where anything goes.
fn is_explained(discrepancy: &Discrepancy, trial: &Answer, expected: &Answer) -> bool {
    let moved = (number(trial, discrepancy.coordinate) - discrepancy.expected).abs();
    trial.is_some() != expected.is_some()
        || expected.is_some()
            && (moved.is_nan() || (discrepancy.found - discrepancy.expected).abs() <= NOISE_MULTIPLE * moved)
}

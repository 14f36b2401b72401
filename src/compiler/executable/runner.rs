//! One caller's working memory for running an executable.

use rand::SeedableRng;
use rayon::prelude::*;

use super::failures::{Explanation, Stop, explanation, rerun, stop};
use super::{Executable, Variant};
use crate::compiler::ir::host::Halt;
use crate::compiler::jit::Machine;
use crate::compiler::passes::BATCH;
use crate::interface::density::Rng;

pub struct Runner<'a> {
    executable: &'a Executable,
    /// For each `Variant` that has been used, a machine a shard.
    shards: [Vec<Shard<'a>>; 3],
    /// The machine for batches, once there has been one, and room for its points.
    batch: Option<(Machine<'a>, Vec<f64>)>,
    /// For programs that take no generator from their caller.
    rng: Rng,
    /// Passed on to the solvers of gradient calls.
    pub is_hurried: bool,
    /// Drops what gradient calls print.
    pub is_silent: bool,
}

struct Shard<'a> {
    machine: Machine<'a>,
    input: Vec<f64>,
    gradient: Vec<f64>,
    result: Result<f64, Halt>,
}

impl<'a> Runner<'a> {
    pub(super) fn new(executable: &'a Executable) -> Self {
        Self {
            executable,
            shards: Default::default(),
            batch: None,
            rng: Rng::seed_from_u64(0),
            is_hurried: false,
            is_silent: false,
        }
    }

    /// Fills `output`, if the program has one, and returns the log density, which may be NaN.
    #[inline]
    pub fn run(&mut self, point: &[f64], output: &mut [f64], rng: &mut Rng) -> Result<f64, Stop> {
        let before = rng.clone();
        let shards = shards(&mut self.shards, self.executable, Variant::Value)?;
        run(shards, point, output, rng).map_err(|halt| self.stop(halt, point, output, &before))
    }

    #[inline]
    pub fn gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Stop> {
        let log_density = self.differentiate(Variant::Gradient, point, gradient)?;
        let has_nan = gradient.iter().fold(false, |has_nan, partial| has_nan | partial.is_nan());
        if has_nan && log_density.is_finite() {
            self.differentiate(Variant::CarefulGradient, point, gradient)
        } else {
            Ok(log_density)
        }
    }

    /// Gives the log densities of as many of the first points as it is faster to take in batches, and returns how
    /// many that is. The points lie end to end, and a rejected one gets NaN.
    pub fn run_batches(&mut self, points: &[f64], values: &mut [f64]) -> usize {
        let Some(code) = (2 * values.len() >= BATCH).then(|| self.executable.batch()).flatten() else { return 0 };
        let (machine, padded) = self.batch.get_or_insert_with(|| (Machine::new(code), Vec::new()));
        let (dimension, mut done, mut results) = (points.len() / values.len(), 0, [0.0; BATCH]);
        for values in values.chunks_mut(BATCH).filter(|values| 2 * values.len() >= BATCH) {
            padded.clear();
            padded
                .extend(points[done * dimension..][..values.len() * dimension].iter().cycle().take(BATCH * dimension));
            // A failure that is not one point's is met, and explained, by the caller's next single run.
            if machine.run(padded, &mut results, &mut self.rng).is_err() {
                break;
            }
            values.copy_from_slice(&results[..values.len()]);
            done += values.len();
        }
        done
    }

    /// Why a run that started with this generator fails, if it does. Slow.
    pub fn explain(&mut self, point: &[f64], output: &mut [f64], rng: &Rng) -> Option<Explanation> {
        let lowered = &self.executable.lowered;
        let (halt, failure) = rerun(lowered, point, output, rng)?;
        Some(explanation(lowered, halt, failure))
    }

    #[inline]
    fn differentiate(&mut self, variant: Variant, point: &[f64], gradient: &mut [f64]) -> Result<f64, Stop> {
        let shards = shards(&mut self.shards, self.executable, variant)?;
        for Shard { machine, .. } in shards.iter_mut() {
            (machine.host.is_hurried, machine.host.is_silent) = (self.is_hurried, self.is_silent);
        }
        run(shards, point, gradient, &mut self.rng).map_err(|halt| self.stop(halt, point, &mut [], &self.rng))
    }

    #[cold]
    fn stop(&self, halt: Halt, point: &[f64], output: &mut [f64], rng: &Rng) -> Stop {
        let lowered = &self.executable.lowered;
        // Optimised code may meet its checks in another order, so the lowered program decides.
        let rerun = (halt == Halt::Fatal).then(|| rerun(lowered, point, output, rng));
        match rerun.unwrap_or(Some((halt, None))) {
            None | Some((Halt::Rejected, _)) => Stop::Rejected,
            Some((halt, failure)) => stop(lowered, halt, failure),
        }
    }
}

#[inline]
fn shards<'s, 'a>(
    all: &'s mut [Vec<Shard<'a>>; 3],
    executable: &'a Executable,
    variant: Variant,
) -> Result<&'s mut [Shard<'a>], Stop> {
    let shards = &mut all[variant as usize];
    if shards.is_empty() {
        let code = executable.code(variant)?;
        let shard = || Shard { machine: Machine::new(code), input: Vec::new(), gradient: Vec::new(), result: Ok(0.0) };
        shards.resize_with(executable.shards, shard);
    }
    Ok(shards)
}

#[inline]
fn run(shards: &mut [Shard], point: &[f64], output: &mut [f64], rng: &mut Rng) -> Result<f64, Halt> {
    match shards {
        [whole] => whole.machine.run(point, output, rng),
        _ => run_apart(shards, point, output, rng),
    }
}

/// Threads that have nothing else to do take some of the shards. The sums are always taken in the same order.
#[inline(never)]
fn run_apart(shards: &mut [Shard], point: &[f64], gradient: &mut [f64], rng: &Rng) -> Result<f64, Halt> {
    let run = |(number, shard): (usize, &mut Shard)| {
        shard.input.clear();
        shard.input.extend(point.iter().copied().chain([number as f64]));
        shard.gradient.resize(gradient.len() + 1, 0.0);
        shard.result = shard.machine.run(&shard.input, &mut shard.gradient, &mut rng.clone());
    };
    // A caller outside any pool must not start the global one, which would hang in a process forked later.
    match rayon::current_thread_index() {
        Some(_) => shards.par_iter_mut().enumerate().for_each(run),
        None => shards.iter_mut().enumerate().for_each(run),
    }
    gradient.fill(0.0);
    shards.iter().try_fold(0.0, |total, shard| {
        gradient.iter_mut().zip(&shard.gradient).for_each(|(sum, part)| *sum += part);
        Ok(total + shard.result?)
    })
}

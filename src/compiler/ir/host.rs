//! What a running program needs from outside, whether it is interpreted or compiled.

use std::io::Write;

use super::{Buffer, Channel, Failure, Function, Solve};
use crate::math::{routines, solvers};

/// The most numbers that one thread's buffers may hold at once: 4 GiB.
pub const MOST_ELEMENTS: usize = 1 << 29;
/// The deepest that calls of recursive functions may nest.
pub const MOST_CALLS: usize = 100_000;
/// The longest line that `print` or `reject` composes, in bytes. The rest is cut.
const LONGEST_LINE: usize = 1 << 20;

/// Why a program did not reach its end. Compiled code returns these numbers, or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Halt {
    Rejected = 1,
    Fatal,
    Interrupted,
    TooLarge,
    TooDeep,
    Bug,
}

impl Halt {
    pub fn of(failure: Failure) -> Self {
        if failure == Failure::Fatal { Self::Fatal } else { Self::Rejected }
    }
}

#[derive(Default)]
pub struct Host {
    pub routines: routines::Scratch,
    /// One for each solve in progress, since a system may itself call a solver.
    pub solvers: Vec<solvers::Scratch>,
    /// Drops what the program prints, for when it is only run to be checked or explained.
    pub is_silent: bool,
    /// Makes solvers give up early: see `Evaluator::hurried_gradient`.
    pub is_hurried: bool,
    pub failure_text: String,
    line: String,
}

impl Host {
    pub fn write(&mut self, channel: Channel, text: &str) {
        let line = if channel == Channel::Print { &mut self.line } else { &mut self.failure_text };
        if line.len() < LONGEST_LINE || text == "\n" {
            line.push_str(text);
        }
        if self.line.ends_with('\n') {
            if !self.is_silent {
                // A closed standard error must not end the run.
                let _ = std::io::stderr().write_all(self.line.as_bytes());
            }
            self.line.clear();
        }
    }
}

/// Runs `call` with enough stack for one more activation.
pub fn with_stack<T>(call: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(512 << 10, 8 << 20, call)
}

/// The sizes of a solve, from the bits of `Solve::settings`.
pub struct SolveSizes {
    settings: [u64; 9],
    pub inputs: usize,
    pub outputs: usize,
}

impl SolveSizes {
    pub fn new(settings: [u64; 9]) -> Self {
        let [.., inputs, outputs, _] = settings.map(|bits| bits as usize);
        Self { settings, inputs, outputs }
    }

    pub fn jacobian(&self, solve: &Solve) -> usize {
        self.outputs * solve.solver.jacobian_width(self.inputs, self.settings[1] as usize)
    }

    pub fn problem<'a>(&self, solve: &Solve, inputs: &'a [f64]) -> solvers::Problem<'a> {
        let [states, times, delays, relative, absolute, most_steps, ..] = self.settings;
        solvers::Problem {
            states: states as usize,
            times: times as usize,
            delays: delays as usize,
            relative_tolerance: f64::from_bits(relative),
            absolute_tolerance: f64::from_bits(absolute),
            most_steps: most_steps as usize,
            inputs,
            start_varies: solve.start_varies,
        }
    }
}

/// Runs a solver's system, interpreted or compiled.
pub trait Caller {
    /// Calls a function after filling the shared buffer `buffer` with its argument.
    fn call(&mut self, function: Function, buffer: Buffer, argument: &[f64]) -> Result<(), Halt>;

    /// Copies the start of a shared buffer.
    fn read(&self, buffer: Buffer, into: &mut [f64]);
}

pub struct System<'a, C> {
    caller: C,
    solve: &'a Solve,
    /// A solver may recover from a rejection, but from nothing else.
    pub halt: Halt,
}

impl<'a, C: Caller> System<'a, C> {
    pub fn new(caller: C, solve: &'a Solve) -> Self {
        Self { caller, solve, halt: Halt::Rejected }
    }

    #[inline]
    fn call(&mut self, function: Function, argument: &[f64], result: &mut [f64]) -> Result<(), solvers::Failure> {
        if self.halt != Halt::Rejected {
            return Err(solvers::Failure::System);
        } else if let Err(halt) = self.caller.call(function, self.solve.argument, argument) {
            self.halt = halt;
            return Err(solvers::Failure::System);
        }
        self.caller.read(self.solve.result, result);
        Ok(())
    }
}

impl<C: Caller> solvers::System for System<'_, C> {
    fn evaluate(&mut self, argument: &[f64], result: &mut [f64]) -> Result<(), solvers::Failure> {
        self.call(self.solve.system, argument, result)
    }

    fn differentiate(
        &mut self,
        argument: &[f64],
        result: &mut [f64],
        jacobian: &mut [f64],
    ) -> Result<(), solvers::Failure> {
        let sensitivity = self.solve.sensitivity.ok_or(solvers::Failure::Solver("its system has no Jacobian"))?;
        self.call(sensitivity.system, argument, result)?;
        self.caller.read(sensitivity.system_jacobian, jacobian);
        Ok(())
    }
}

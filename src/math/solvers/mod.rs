//! Differential equations, integrals and roots of a function that the model defines.
//!
//! Every solver maps one flat vector of inputs to one of outputs, and can give the Jacobian between them.

mod equation;
mod explicit;
mod history;
mod integral;
mod root;
mod stages;
mod stiff;
mod tableaus;
#[cfg(test)]
mod tests;

use crate::interface::interrupt;

/// The function could not be evaluated, or the solver did not converge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The system has recorded why.
    System,
    /// Completes "the solver failed: ...".
    Solver(&'static str),
}

/// A function of a flat argument, which is the solver's own variables and then the parameters.
pub trait System {
    fn evaluate(&mut self, argument: &[f64], result: &mut [f64]) -> Result<(), Failure>;

    /// Also fills `jacobian`, which has a row of `argument.len()` for each result.
    fn differentiate(&mut self, argument: &[f64], result: &mut [f64], jacobian: &mut [f64]) -> Result<(), Failure>;
}

/// In the layouts, `y` has `states` elements, `ts` has `times` and `lag` has `delays`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Solver {
    /// Inputs `[y0, t0, ts, parameters]`, argument `[t, y, parameters]`, outputs `y` at each time in turn.
    Explicit,
    /// As `Explicit`, which also turns to an implicit method on finding stiffness, but does so after any failure.
    Stiff,
    /// Inputs `[y0, t0, ts, lag, parameters]`, argument `[t, y, y at each t - lag, parameters]`. Before `t0`, `y` is `y0`.
    Delay,
    /// Inputs `[a, b, parameters]`, argument `[x, xc, parameters]`, one output.
    Integral,
    /// Inputs `[guess, parameters]`, argument `[y, parameters]`, outputs the root.
    Root,
}

pub struct Problem<'a> {
    pub states: usize,
    pub times: usize,
    pub delays: usize,
    pub relative_tolerance: f64,
    pub absolute_tolerance: f64,
    pub most_steps: usize,
    pub inputs: &'a [f64],
    /// The Jacobian's columns for `y0` are needed. Columns that are not needed may hold any finite number.
    pub start_varies: bool,
}

impl Problem<'_> {
    /// Leaves enough steps for ordinary dynamics. Absurd rates could otherwise take minutes a solve.
    pub fn hurried_if(self, is_hurried: bool) -> Self {
        let limit = if is_hurried { 300 + 3000 / self.times.max(1) } else { usize::MAX };
        Self { most_steps: self.most_steps.min(limit), ..self }
    }
}

/// Working memory that one thread reuses between solves.
#[derive(Default)]
pub struct Scratch {
    numbers: Vec<f64>,
    steps: stages::Memory,
    matrices: super::routines::Scratch,
}

impl Solver {
    /// How many partials each output has: one for each input, except that of `ts` only the output's own time counts.
    pub fn jacobian_width(self, inputs: usize, times: usize) -> usize {
        if matches!(self, Self::Integral | Self::Root) { inputs } else { inputs + 1 - times }
    }

    /// `jacobian`, if given, has a row of `jacobian_width` for each output.
    pub fn solve(
        self,
        system: &mut dyn System,
        problem: &Problem,
        outputs: &mut [f64],
        jacobian: Option<&mut [f64]>,
        scratch: &mut Scratch,
    ) -> Result<(), Failure> {
        require(problem.relative_tolerance > 0.0, "its relative tolerance is not positive")?;
        match self {
            _ if outputs.is_empty() => Ok(()),
            Self::Integral => integral::solve(system, problem, &mut outputs[0], jacobian, &mut scratch.numbers),
            Self::Root => root::solve(system, problem, outputs, jacobian, scratch),
            Self::Explicit | Self::Stiff | Self::Delay => {
                let mut equation = equation::Equation::new(system, problem, outputs, jacobian, &mut scratch.numbers)?;
                match explicit::solve(&mut equation, &mut scratch.steps) {
                    Ok(explicit::Outcome::Solved) => Ok(()),
                    Ok(explicit::Outcome::TooStiff) => stiff::solve(equation),
                    // An unstable explicit step can stray where the true solution never goes.
                    Err(_) if self == Self::Stiff => stiff::solve(equation),
                    Err(failure) => Err(failure),
                }
            }
        }
    }
}

fn require(condition: bool, otherwise: &'static str) -> Result<(), Failure> {
    if condition { Ok(()) } else { Err(Failure::Solver(otherwise)) }
}

fn require_uninterrupted() -> Result<(), Failure> {
    require(!interrupt::is_requested(), "it was interrupted")
}

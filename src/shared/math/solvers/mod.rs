//! Differential equations, integrals and roots of a function that the model defines.
//!
//! Every solver maps one flat vector of inputs to one of outputs, and can give the Jacobian between them.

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
    /// As `Explicit`, for stiff systems.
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

/// Working memory that one thread reuses between solves.
#[derive(Default)]
pub struct Scratch {}

impl Solver {
    /// `jacobian`, if given, has a row of `problem.inputs.len()` for each output.
    pub fn solve(
        self,
        _system: &mut dyn System,
        _problem: &Problem,
        _outputs: &mut [f64],
        _jacobian: Option<&mut [f64]>,
        _scratch: &mut Scratch,
    ) -> Result<(), Failure> {
        Err(Failure::Solver("there is no method for this problem"))
    }
}

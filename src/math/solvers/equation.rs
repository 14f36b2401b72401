//! A differential equation as its integrators see it: the parts of the inputs, and where results go.

use super::{Failure, Problem, System, require};
use crate::math::routines::carve;

pub const TOO_MANY_STEPS: &str = "it needed more than its largest number of steps between two output times";
pub const STEP_VANISHED: &str = "its step shrank to nothing, so the solution is probably not finite";

/// Sensitivities are taken with respect to the parameters, the lags, `t0` and perhaps `y0`, in that order.
pub struct Equation<'a> {
    system: &'a mut dyn System,
    pub problem: &'a Problem<'a>,
    pub start: &'a [f64],
    pub start_time: f64,
    pub times: &'a [f64],
    pub lags: &'a [f64],
    pub parameters: usize,
    /// How many sensitivities each state has.
    pub width: usize,
    pub argument: &'a mut [f64],
    pub slope: &'a mut [f64],
    /// The system's Jacobian, if there are sensitivities.
    pub partials: &'a mut [f64],
    outputs: &'a mut [f64],
    jacobian: Option<&'a mut [f64]>,
}

impl<'a> Equation<'a> {
    pub fn new<'s: 'a>(
        system: &'a mut (dyn System + 's),
        problem: &'a Problem,
        outputs: &'a mut [f64],
        mut jacobian: Option<&'a mut [f64]>,
        store: &'a mut Vec<f64>,
    ) -> Result<Self, Failure> {
        let states = problem.states;
        let (start, rest) = problem.inputs.split_at(states);
        let (start_time, (times, rest)) = (rest[0], rest[1..].split_at(problem.times));
        let (lags, parameters) = rest.split_at(problem.delays);
        require(problem.absolute_tolerance > 0.0, "its absolute tolerance is not positive")?;
        require(start.iter().all(|y| y.is_finite()), "the initial state is not finite")?;
        require(start_time.is_finite() && times.iter().all(|t| t.is_finite()), "a time is not finite")?;
        require(times.is_sorted(), "the output times are not in increasing order")?;
        require(times[0] >= start_time, "the first output time is before the initial time")?;
        require(lags.iter().all(|&lag| lag > 0.0 && lag.is_finite()), "a delay is not positive and finite")?;

        let own = 1 + states * (1 + lags.len());
        let (length, rows) = (own + parameters.len(), if jacobian.is_some() { states } else { 0 });
        let [argument, slope, partials] = carve(store, [length, states, rows * length]);
        argument[own..].copy_from_slice(parameters);
        let mut width = 0;
        if let Some(jacobian) = &mut jacobian {
            jacobian.fill(0.0);
            width = rest.len() + 1 + if problem.start_varies { states } else { 0 };
        }
        let parameters = parameters.len();
        Ok(Self {
            system,
            problem,
            start,
            start_time,
            times,
            lags,
            parameters,
            width,
            argument,
            slope,
            partials,
            outputs,
            jacobian,
        })
    }

    pub fn states(&self) -> usize {
        self.start.len()
    }

    pub fn end_time(&self) -> f64 {
        self.times[self.times.len() - 1]
    }

    /// The place of the sensitivity to `t0`.
    pub fn start_time_column(&self) -> usize {
        self.parameters + self.lags.len()
    }

    /// Fills `slope` from `argument`.
    pub fn evaluate(&mut self) -> Result<(), Failure> {
        self.system.evaluate(self.argument, self.slope)
    }

    /// Fills `partials` too.
    pub fn differentiate(&mut self) -> Result<(), Failure> {
        self.system.differentiate(self.argument, self.slope, self.partials)
    }

    /// The slope just after the start, since models often switch an input on with `t > t0`.
    pub fn evaluate_at_start(&mut self) -> Result<(), Failure> {
        self.argument[0] = just_after(self.start_time);
        for copy in self.argument[1..].chunks_exact_mut(self.start.len()).take(1 + self.lags.len()) {
            copy.copy_from_slice(self.start);
        }
        self.evaluate()?;
        require(self.slope.iter().all(|slope| slope.is_finite()), "the derivative at the initial time is not finite")
    }

    /// `sensitivity` maps a column to its value, and is not called in a value-only solve; nor is `slope` used then.
    #[inline]
    pub fn record(&mut self, time: usize, state: usize, value: f64, slope: f64, sensitivity: impl Fn(usize) -> f64) {
        let (states, inputs, start_time) =
            (self.states(), self.problem.inputs.len() + 1 - self.times.len(), self.start_time_column());
        self.outputs[time * states + state] = value;
        let Some(jacobian) = &mut self.jacobian else { return };
        let row = &mut jacobian[(time * states + state) * inputs..][..inputs];
        row[states + 1] = slope;
        for column in 0..self.width {
            let input = match column {
                _ if column < self.parameters => inputs - self.parameters + column,
                _ if column < start_time => inputs - self.parameters - start_time + column,
                _ if column == start_time => states,
                _ => column - start_time - 1,
            };
            row[input] = sensitivity(column);
        }
    }
}

pub fn just_after(time: f64) -> f64 {
    time + (time.abs() * f64::EPSILON).max(1e-100)
}

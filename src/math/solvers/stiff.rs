//! Backward differentiation formulas, from diffsol.

use std::cell::RefCell;

use diffsol::{
    NalgebraLU, NalgebraMat, NalgebraVec, OdeBuilder, OdeEquations, OdeSolverMethod, OdeSolverProblem, Vector,
    VectorView,
};

use super::equation::{Equation, STEP_VANISHED, TOO_MANY_STEPS, just_after};
use super::{Failure, require, require_uninterrupted};

/// diffsol's callbacks cannot fail, and ask for one product with a Jacobian at a time.
struct Callbacks<'a> {
    equation: Equation<'a>,
    failure: Result<(), Failure>,
    /// The time and the states at which `partials` were taken.
    known_at: Vec<f64>,
    /// Laid out as the system's Jacobian.
    partials: Vec<f64>,
}

impl Callbacks<'_> {
    /// diffsol counts time from the start, so that its first steps can be tiny.
    fn move_to(&mut self, elapsed: f64, y: &[f64]) {
        let start = self.equation.start_time;
        self.equation.argument[0] = (start + elapsed).max(just_after(start));
        self.equation.argument[1..=y.len()].copy_from_slice(y);
    }

    fn slope(&mut self, elapsed: f64, y: &[f64], slope: &mut [f64]) {
        self.move_to(elapsed, y);
        self.failure = self.failure.and_then(|()| self.equation.evaluate());
        slope.copy_from_slice(self.equation.slope);
    }

    /// Multiplies `direction` by the Jacobian's columns from `first` on.
    fn product(&mut self, elapsed: f64, y: &[f64], first: usize, direction: &[f64], result: &mut [f64]) {
        self.move_to(elapsed, y);
        if self.known_at != self.equation.argument[..=y.len()] {
            self.equation.argument[..=y.len()].clone_into(&mut self.known_at);
            self.failure = self.failure.and_then(|()| self.take_partials());
        }
        for (sum, row) in result.iter_mut().zip(self.partials.chunks_exact(self.equation.argument.len())) {
            *sum = row[first..].iter().zip(direction).filter(|(_, weight)| **weight != 0.0).map(|(a, b)| a * b).sum();
        }
    }

    fn take_partials(&mut self) -> Result<(), Failure> {
        let equation = &mut self.equation;
        if equation.width > 0 {
            equation.differentiate()?;
            self.partials.copy_from_slice(equation.partials);
            return Ok(());
        }
        // Without sensitivities the Jacobian only steers Newton's method, so differences will do.
        equation.evaluate()?;
        let (base, length) = (equation.slope.to_vec(), equation.argument.len());
        for column in 1..=base.len() {
            let original = equation.argument[column];
            let step = 1e-8 * original.abs().max(equation.problem.absolute_tolerance);
            equation.argument[column] += step;
            equation.evaluate()?;
            equation.argument[column] = original;
            for (row, (moved, base)) in equation.slope.iter().zip(&base).enumerate() {
                self.partials[row * length + column] = (moved - base) / step;
            }
        }
        Ok(())
    }
}

pub fn solve(mut equation: Equation) -> Result<(), Failure> {
    equation.evaluate_at_start()?;
    let (problem, start, first_slope) = (equation.problem, equation.start, equation.slope.to_vec());
    let (states, width, parameters) = (start.len(), equation.width, equation.parameters);
    let partials = vec![0.0; states * equation.argument.len()];
    let callbacks = RefCell::new(Callbacks { equation, failure: Ok(()), known_at: Vec::new(), partials });
    let mut built = OdeBuilder::<NalgebraMat<f64>>::new()
        .rtol(problem.relative_tolerance)
        .atol([problem.absolute_tolerance])
        .sens_rtol(problem.relative_tolerance)
        .sens_atol([problem.absolute_tolerance])
        .p(vec![1.0; width])
        .rhs_sens_implicit(
            |y, _, t, slope| callbacks.borrow_mut().slope(t, y, slope),
            |y, _, t, direction, result| callbacks.borrow_mut().product(t, y, 1, direction, result),
            |y, _, t, direction, result| callbacks.borrow_mut().product(t, y, 1 + states, direction, result),
        )
        .init_sens(
            |_, _, y| y.copy_from_slice(start),
            |_, _, direction, result| {
                for (state, cell) in result.iter_mut().enumerate() {
                    let own = direction.get(parameters + 1 + state).unwrap_or(&0.0);
                    *cell = own - direction[parameters] * first_slope[state];
                }
            },
            states,
        )
        .build()
        .map_err(stuck)?;
    loosen_limits(&mut built);
    let result = if width == 0 {
        built.bdf::<NalgebraLU<f64>>().map_err(stuck).and_then(|solver| march(solver, &callbacks))
    } else {
        built.bdf_sens::<NalgebraLU<f64>>().map_err(stuck).and_then(|solver| march(solver, &callbacks))
    };
    callbacks.borrow().failure.and(result)
}

fn stuck(_: diffsol::DiffsolError) -> Failure {
    Failure::Solver(STEP_VANISHED)
}

/// `march` counts the steps, as Stan does, and a very stiff start may need many tries at a small enough one.
fn loosen_limits<E: OdeEquations<T = f64>>(problem: &mut OdeSolverProblem<E>) {
    problem.ode_options.max_number_timesteps = usize::MAX;
    problem.ode_options.max_nonlinear_solver_failures = 50;
    problem.ode_options.min_timestep = 1e-100;
}

fn march<'a, E>(mut solver: impl OdeSolverMethod<'a, E>, callbacks: &RefCell<Callbacks>) -> Result<(), Failure>
where
    E: OdeEquations<T = f64, V = NalgebraVec<f64>> + 'a,
{
    let (problem, times, start_time) = {
        let equation = &callbacks.borrow().equation;
        (equation.problem, equation.times, equation.start_time)
    };
    let (mut y, mut slope, mut sensitivities) =
        (solver.state().y.clone(), solver.state().dy.clone(), solver.state().s.clone());
    solver.set_stop_time(times[times.len() - 1] - start_time).map_err(stuck)?;
    let mut finished = false;
    for (index, time) in times.iter().enumerate() {
        let mut steps = 0;
        while solver.state().t < time - start_time && !finished {
            require(steps < problem.most_steps, TOO_MANY_STEPS)?;
            require_uninterrupted()?;
            let before = solver.state().t;
            finished = matches!(solver.step().map_err(stuck)?, diffsol::OdeSolverStopReason::TstopReached);
            callbacks.borrow().failure?;
            require(solver.state().t > before, STEP_VANISHED)?;
            steps += 1;
        }
        let elapsed = solver.state().t.min(time - start_time);
        if elapsed > 0.0 {
            solver.interpolate_inplace(elapsed, &mut y).map_err(stuck)?;
            solver.interpolate_dy_inplace(elapsed, &mut slope).map_err(stuck)?;
            solver.interpolate_sens_inplace(elapsed, &mut sensitivities).map_err(stuck)?;
        }
        for state in 0..problem.states {
            let (value, sensitivity) = (y.get_index(state), |column| sensitivities.get_batch(column).get_index(state));
            require(value.is_finite(), STEP_VANISHED)?;
            callbacks.borrow_mut().equation.record(index, state, value, slope.get_index(state), sensitivity);
        }
    }
    Ok(())
}

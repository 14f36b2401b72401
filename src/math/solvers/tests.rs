use super::{Failure, Problem, Scratch, Solver, System};

/// A system whose Jacobian is taken by differences, and which counts its calls.
struct Formula<F>(F, usize);

impl<F: Fn(&[f64]) -> Vec<f64>> System for Formula<F> {
    fn evaluate(&mut self, argument: &[f64], result: &mut [f64]) -> Result<(), Failure> {
        self.1 += 1;
        result.copy_from_slice(&self.0(argument));
        Ok(())
    }

    fn differentiate(&mut self, argument: &[f64], result: &mut [f64], jacobian: &mut [f64]) -> Result<(), Failure> {
        jacobian.copy_from_slice(&differences(&self.0, argument, 1e-3));
        self.evaluate(argument, result)
    }
}

/// A row for each result, by a five-point rule.
fn differences(function: &impl Fn(&[f64]) -> Vec<f64>, at: &[f64], relative_step: f64) -> Vec<f64> {
    let mut jacobian = vec![0.0; function(at).len() * at.len()];
    for column in (0..at.len()).filter(|&column| at[column].is_finite()) {
        let step = relative_step * at[column].abs().max(0.1);
        let [a, b, c, d] = [-2.0, -1.0, 1.0, 2.0].map(|multiple| {
            let mut moved = at.to_vec();
            moved[column] += multiple * step;
            function(&moved)
        });
        for row in 0..a.len() {
            jacobian[row * at.len() + column] = (8.0 * (c[row] - b[row]) - (d[row] - a[row])) / (12.0 * step);
        }
    }
    jacobian
}

fn problem(inputs: &[f64], [states, times, delays]: [usize; 3], tolerance: f64) -> Problem<'_> {
    let (relative_tolerance, absolute_tolerance) = (tolerance, tolerance);
    Problem {
        states,
        times,
        delays,
        relative_tolerance,
        absolute_tolerance,
        most_steps: 100_000,
        inputs,
        start_varies: true,
    }
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], limit: f64) {
    let close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= limit * (1.0 + b.abs()));
    assert!(close && found.len() == expected.len(), "{found:?} for {expected:?}");
}

/// Compares values and Jacobians with an exact function of the inputs, and returns the calls of a value-only solve.
#[track_caller]
fn check(
    solver: Solver,
    system: impl Fn(&[f64]) -> Vec<f64>,
    problem: &Problem,
    exact: impl Fn(&[f64]) -> Vec<f64>,
) -> usize {
    let (mut system, expected, scratch) = (Formula(system, 0), exact(problem.inputs), &mut Scratch::default());
    let width = solver.jacobian_width(problem.inputs.len(), problem.times);
    let (mut outputs, mut jacobian) = (vec![f64::NAN; expected.len()], vec![f64::NAN; expected.len() * width]);
    let limit = 100.0 * problem.relative_tolerance;
    solver.solve(&mut system, problem, &mut outputs, Some(&mut jacobian), scratch).unwrap();
    assert_close(&outputs, &expected, limit);
    let (states, partials) = (problem.states, differences(&exact, problem.inputs, 1e-4));
    for (output, (found, row)) in jacobian.chunks(width).zip(partials.chunks(problem.inputs.len())).enumerate() {
        let times = states + 1..states + 1 + problem.times;
        let is_kept = |input: &usize| !times.contains(input) || *input == times.start + output / states;
        assert_close(found, &(0..row.len()).filter(is_kept).map(|input| row[input]).collect::<Vec<_>>(), 10.0 * limit);
    }
    system.1 = 0;
    outputs.fill(f64::NAN);
    solver.solve(&mut system, problem, &mut outputs, None, scratch).unwrap();
    assert_close(&outputs, &expected, limit);
    system.1
}

fn failure(solver: Solver, system: impl Fn(&[f64]) -> Vec<f64>, problem: &Problem) -> &'static str {
    let mut outputs = vec![0.0; problem.states * problem.times];
    match solver.solve(&mut Formula(system, 0), problem, &mut outputs, None, &mut Scratch::default()) {
        Err(Failure::Solver(reason)) => reason,
        other => panic!("{other:?} with {outputs:?}"),
    }
}

#[test]
fn two_compartments_whether_stiff_or_not() {
    let system = |x: &[f64]| vec![-x[3] * x[1], x[3] * x[1] - x[4] * x[2]];
    let exact = |x: &[f64]| {
        let at = |t: f64| {
            let (first, second) = ((-x[6] * (t - x[2])).exp(), (-x[7] * (t - x[2])).exp());
            [x[0] * first, x[1] * second + x[0] * x[6] * (first - second) / (x[7] - x[6])]
        };
        x[3..6].iter().flat_map(|&t| at(t)).collect()
    };
    for solver in [Solver::Explicit, Solver::Stiff] {
        for (tolerance, rate) in [(1e-6, 2.0), (1e-10, 2.0), (1e-6, 1e6), (1e-9, 1e6)] {
            let inputs = [3.0, 0.5, 0.25, 0.5, 2.0, 9.0, 0.7, rate];
            let calls = check(solver, system, &problem(&inputs, [2, 3, 0], tolerance), exact);
            assert!(calls < if rate < 10.0 { 600 } else { 6000 }, "{calls} calls at rate {rate}");
        }
    }
}

/// Each size has its own unrolled code, up to a point.
#[test]
fn decays_of_every_size() {
    for states in 1..=6 {
        let values = |first: f64| (0..states).map(move |state| first + 0.2 * state as f64);
        let inputs: Vec<_> = values(1.0).chain([0.5, 3.0]).chain(values(0.3)).collect();
        let system = |x: &[f64]| (1..=states).map(|state| -x[states + state] * x[state]).collect();
        let exact =
            |x: &[f64]| (0..states).map(|k| x[k] * (x[states + 2 + k] * (x[states] - x[states + 1])).exp()).collect();
        check(Solver::Explicit, system, &problem(&inputs, [states, 1, 0], 1e-7), exact);

        // Until twice the lag, the solution is a quadratic.
        let inputs: Vec<_> = values(1.0).chain([0.5, 3.0, 1.5]).chain(values(0.3)).collect();
        let system = |x: &[f64]| (1..=states).map(|state| -x[2 * states + state] * x[states + state]).collect();
        let exact = |x: &[f64]| {
            let (elapsed, lag, rates) = (x[states + 1] - x[states], x[states + 2], &x[states + 3..]);
            x.iter()
                .zip(rates)
                .map(|(y, rate)| y * (1.0 - rate * elapsed + 0.5 * (rate * (elapsed - lag)).powi(2)))
                .collect()
        };
        check(Solver::Delay, system, &problem(&inputs, [states, 1, 1], 1e-7), exact);
    }
}

#[test]
fn inputs_that_switch_on_and_off() {
    let system = |x: &[f64]| vec![if x[0] > 0.0 && x[0] < 1.0 { x[2] } else { 0.0 } - x[1]];
    for (solver, tolerance) in [(Solver::Explicit, 1e-6), (Solver::Stiff, 1e-10)] {
        let (mut outputs, inputs) = ([0.0; 3], [0.0, 0.0, 0.0, 1.0, 3.0, 2.0]);
        let problem = problem(&inputs, [1, 3, 0], tolerance);
        solver.solve(&mut Formula(system, 0), &problem, &mut outputs, None, &mut Scratch::default()).unwrap();
        let peak = 2.0 * (1.0 - (-1.0f64).exp());
        assert_close(&outputs, &[0.0, peak, peak * (-2.0f64).exp()], 300.0 * tolerance);
    }
}

#[test]
fn delayed_decay_is_a_piecewise_polynomial() {
    let exact = |x: &[f64]| {
        let at = |t: f64| {
            let term = |k: i32| {
                (-x[6] * (t - x[1] - f64::from(k - 1) * x[5]).max(0.0)).powi(k) / libm::tgamma(f64::from(k + 1))
            };
            x[0] * (0..60).map(term).sum::<f64>()
        };
        x[2..5].iter().map(|&t| at(t)).collect()
    };
    for lag in [1.1, 0.3, 0.003] {
        let inputs = [2.0, 0.5, 1.0, 2.9, 6.3, lag, 0.8];
        let calls = check(Solver::Delay, |x| vec![-x[3] * x[2]], &problem(&inputs, [1, 3, 1], 1e-8), exact);
        assert!(calls < 3000, "{calls} calls at lag {lag}");
    }
}

#[test]
fn integrals_with_singular_ends_and_infinite_limits() {
    let integral = |inputs: &'static [f64]| problem(inputs, [1, 1, 0], 1e-9);
    let (wave, primitive) =
        (|x: &[f64]| vec![(x[2] * x[0]).cos()], |x: &[f64]| vec![((x[2] * x[1]).sin() - (x[2] * x[0]).sin()) / x[2]]);
    check(Solver::Integral, wave, &integral(&[-1.0, 2.5, 3.0]), primitive);
    let bell = |x: &[f64]| vec![(-(x[0] - x[2]).powi(2)).exp()];
    let area = |x: &[f64]| vec![(libm::erf(x[1] - x[2]) - libm::erf(x[0] - x[2])) / std::f64::consts::FRAC_2_SQRT_PI];
    for inputs in
        [&[f64::NEG_INFINITY, f64::INFINITY, 30.0], &[0.5, f64::INFINITY, 1.0], &[f64::NEG_INFINITY, -0.3, 0.2]]
    {
        check(Solver::Integral, bell, &integral(inputs), area);
    }
    let (mut arcsine, mut output) = (Formula(|x: &[f64]| vec![(x[1].abs() * (1.0 - x[1].abs())).powf(-0.5)], 0), [0.0]);
    Solver::Integral.solve(&mut arcsine, &integral(&[0.0, 1.0]), &mut output, None, &mut Scratch::default()).unwrap();
    assert_close(&output, &[std::f64::consts::PI], 1e-13);
}

#[test]
fn roots_from_poor_guesses() {
    // Plain Newton steps diverge from the second guess, and the Jacobian is singular at the third.
    let system = |x: &[f64]| vec![(x[0] - x[2]).atan(), x[0] * x[1] - x[3]];
    for guess in [[1.0, 1.0], [5.0, 1.0], [0.0, 0.0]] {
        let inputs = [guess[0], guess[1], 2.0, 5.0];
        check(Solver::Root, system, &problem(&inputs, [2, 1, 0], 1e-10), |x| vec![x[2], x[3] / x[2]]);
    }
}

#[test]
fn problems_without_a_solution_fail() {
    for solver in [Solver::Explicit, Solver::Stiff] {
        let growth = |inputs| failure(solver, |x| vec![x[1] * x[1]], &problem(inputs, [1, 2, 0], 1e-6));
        assert!(growth(&[1.0, 0.0, 0.5, 2.0]).contains("not finite"));
        assert!(growth(&[1.0, 0.0, 0.5, 0.2]).contains("increasing order"));
        assert!(growth(&[f64::NAN, 0.0, 0.1, 0.2]).contains("initial state"));
        let hurried = Problem { most_steps: 5, ..problem(&[0.0, 0.0, 100.0], [1, 1, 0], 1e-6) };
        assert!(failure(solver, |x| vec![x[0].cos()], &hurried).contains("number of steps"));
    }
    assert!(failure(Solver::Root, |x| vec![x[0] * x[0] + 1.0], &problem(&[3.0], [1, 1, 0], 1e-6)).contains("no root"));
    assert!(
        failure(Solver::Integral, |x| vec![1.0 / x[0]], &problem(&[0.0, 1.0], [1, 1, 0], 1e-6)).contains("diverge")
    );
}

//! Each solver against a closed form, in value and in gradient.

use vinemc::interface::density::{Density, Part};

use super::assert_close;
use crate::scalars::{compile, evaluate};

const FUNCTIONS: &str = "functions {
    vector chain(real t, vector y, real a, real b) { return [-a * y[1], a * y[1] - b * y[2]]'; }
    array[] real logistic(real t, array[] real y, array[] real theta, array[] real x_r, array[] int x_i) {
      return {theta[1] * y[1] * (1 - y[1] / x_r[1])};
    }
    vector lagged(real t, vector y, array[] vector past, real a, real b) { return -a * past[1] + b * past[2]; }
    real bump(real x, real xc, array[] real theta, array[] real x_r, array[] int x_i) {
      return exp(gamma_lpdf(x | theta[1], theta[2]));
    }
    vector cubes(vector y, real a, real b) { return [y[1] ^ 3 - a, y[1] * y[2] - b]'; }
}";

#[test]
fn solutions_and_sensitivities_are_exact() {
    let flow = |rate: &str| format!("(matrix_exp((4 * e - d) * [[-a, 0], [a, -{rate}]]) * [c, 1]')[2]");
    let cases = [
        ("ode_rk45(chain, [c, 1]', d, {2, 4 * e}, a, b)[2, 2]", flow("b"), 1e-5),
        ("ode_bdf(chain, [c, 1]', d, {2, 4 * e}, a, b)[2, 2]", flow("b"), 1e-8),
        ("1e5 * ode_bdf(chain, [c, 1]', d, {2, 4 * e}, a, 1e5 * b)[2, 2]", format!("1e5 * {}", flow("1e5 * b")), 1e-4),
        (
            "integrate_ode_rk45(logistic, {c}, 0, {3}, {a}, {5}, {0})[1, 1]",
            "5 / (1 + (5 / c - 1) * exp(-3 * a))".into(),
            1e-5,
        ),
        // Here 1.5 is past each lag, and past twice the shorter one, but no other sum of them.
        (
            "dde_rk45(lagged, [c]', 0, {1.5}, {d, e}, a, b)[1, 1]",
            "c * (1 + (b - a) * (1.5 - a * (1.5 - d) ^ 2 / 2 + b * (1.5 - e) ^ 2 / 2 + a ^ 2 * (1.5 - 2 * d) ^ 3 / 6))"
                .into(),
            1e-5,
        ),
        ("integrate_1d(bump, 0, e, {a, b}, {0.0}, {0})", "gamma_cdf(e | a, b)".into(), 1e-8),
        ("integrate_1d(bump, d, positive_infinity(), {a, b}, {0.0}, {0})", "1 - gamma_cdf(d | a, b)".into(), 1e-8),
        ("solve_newton(cubes, [1, 1]', a, b)[2]", "b / cbrt(a)".into(), 1e-12),
    ];
    let point = [0.7, 1.9, 1.3, 0.6, 1.1];
    let model = |term: &str| {
        compile(&format!("{FUNCTIONS} parameters {{ real a, b, c, d, e; }} model {{ target += {term}; }}"), "{}")
    };
    for (call, closed_form, limit) in cases {
        let (solved, (exact, exact_gradient)) = (model(call), evaluate(&model(&closed_form), &point));
        let (value, gradient) = evaluate(&solved, &point);
        let alone = solved.evaluator(Part::Posterior).unwrap().value(&point).unwrap();
        assert_close(&[value, alone], &[exact; 2], limit, call);
        assert_close(&gradient, &exact_gradient, limit, call);
    }
}

#[test]
fn only_a_hurried_gradient_gives_up_on_fast_dynamics() {
    let text = "functions { vector spin(real t, vector y, real a) { return a * [y[2], -y[1]]'; } }
        parameters { real a; } model { target += ode_bdf(spin, [1, 0]', 0, {1}, a)[1, 1]; }";
    let model = compile(text, "{}");
    let mut evaluator = model.evaluator(Part::Posterior).unwrap();
    assert_close(&[evaluator.hurried_gradient(&[20.0], &mut [0.0]).unwrap()], &[20f64.cos()], 1e-8, "slow");
    assert_eq!(evaluator.hurried_gradient(&[1e9], &mut [0.0]).unwrap(), f64::NEG_INFINITY);
    assert_close(&[evaluator.gradient(&[2000.0], &mut [0.0]).unwrap()], &[2000f64.cos()], 1e-6, "fast");
}

#[test]
fn a_failed_solve_rejects_the_point() {
    let text =
        "parameters { real a; } model { target += integrate_ode_rk45(logistic, {a}, 0, {9}, {1}, {5}, {0})[1, 1]; }";
    let model = compile(&format!("{FUNCTIONS} {text}"), "{}");
    assert_eq!(evaluate(&model, &[-1.0]).0, f64::NEG_INFINITY);
    assert!(evaluate(&model, &[1.0]).0.is_finite());
}

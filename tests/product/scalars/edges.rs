//! Limits of the support, impossible states, containers, and arguments that must be refused.

use std::f64::consts::{LN_2, PI};

use vinemc::compiler::model::Model;
use vinemc::interface::density::{Density, Part};

use super::{compile, evaluate, generate, is_close};

const POINT: [f64; 2] = [0.5, 3.0];

/// In `expression`, the parameters `a` and `b` are 0.5 and 3, and `zero` and `infinity` are data.
fn model_of(expression: &str, has_output: bool) -> Model {
    let block = if has_output { "generated quantities { real value =" } else { "model { target +=" };
    let text =
        format!("data {{ real zero; real infinity; }} parameters {{ real a; real b; }} {block} {expression}; }}");
    compile(&text, r#"{"zero": 0, "infinity": "Inf"}"#)
}

/// `exact` is the value and its derivatives in `a` and `b`.
fn assert_exact(expression: &str, exact: [f64; 3]) {
    let (value, gradient) = evaluate(&model_of(expression, false), &POINT);
    let found = [value, gradient[0], gradient[1]];
    assert!(found.iter().zip(exact).all(|(&found, exact)| is_close(found, exact, 1.0)), "{expression}: {found:?}");
}

fn assert_same(expression: &str, plain: &str) {
    assert_exact(&format!("{expression} - ({plain})"), [0.0; 3]);
}

#[test]
fn limits_of_the_support_add_nothing() {
    let whole_line = "normal(a, b); cauchy(a, b); logistic(a, b); student_t(b, a, b); double_exponential(a, b);
        gumbel(a, b); skew_normal(a, b, a); exp_mod_normal(a, b, a); skew_double_exponential(a, b, a); uniform(a, b)";
    let positive = "lognormal(a, b); gamma(a, b); gamma(b, a); inv_gamma(a, b); exponential(a); weibull(a, b);
        frechet(a, b); rayleigh(a); loglogistic(a, b); chi_square(a); inv_chi_square(a); scaled_inv_chi_square(a, b);
        pareto(a, b); pareto_type_2(0, a, b)";
    let families = [
        (whole_line, "-infinity", "infinity"),
        (positive, "zero", "infinity"),
        ("beta(a, b); beta(b, a); beta_proportion(a, b)", "zero", "1 + zero"),
        ("von_mises(a, b)", "-pi()", "pi()"),
        ("bernoulli(a); binomial(4, a); beta_binomial(4, a, b)", "-1", "4"),
    ];
    for (distributions, low, high) in families {
        for distribution in distributions.split(';') {
            let call = |suffix: &str, limit: &str| distribution.replacen('(', &format!("_{suffix}({limit} | "), 1);
            // The last term is how truncation divides by the mass between two limits.
            let terms = [
                call("lcdf", high),
                call("lccdf", low),
                call("cdf", low),
                format!("exp({})", call("lccdf", high)),
                format!("log_diff_exp({}, {})", call("lcdf", high), call("lcdf", low)),
            ];
            assert_exact(&terms.join(" + "), [0.0; 3]);
        }
    }
}

#[test]
fn infinite_scales_and_rates_give_limits() {
    for wide in ["infinity", "exp(900 * b)"] {
        let same = |expression: &str, plain| assert_same(&expression.replace("WIDE", wide), plain);
        same("normal_cdf(a | b, WIDE) + normal_lcdf(a | b, WIDE) + normal_lccdf(a | b, WIDE)", "0.5 - log(4)");
        same("gumbel_lcdf(a | b, WIDE) + gumbel_lccdf(a | b, WIDE)", "log1m_exp(-1) - 1");
        same(
            "skew_normal_cdf(a | b, WIDE, a) + exp(skew_normal_lccdf(a | b, WIDE, b))",
            "1 + (atan(b) - atan(a)) / pi()",
        );
        same("rayleigh_cdf(a | WIDE) + rayleigh_lccdf(a | WIDE) + exp(rayleigh_lcdf(a | WIDE))", "0");
        same("poisson_cdf(2 | WIDE) + poisson_lccdf(0 | WIDE) + poisson_lccdf(2 | WIDE)", "0");
        same("normal_lcdf(infinity | a, WIDE) + rayleigh_lcdf(infinity | WIDE)", "0");
    }
}

#[test]
fn certain_outcomes_have_finite_gradients() {
    assert_exact(
        "poisson_lpmf(0 | zero * a) + poisson_lcdf(2 | zero * a) + poisson_log_lpmf(0 | log(zero) + a)",
        [0.0; 3],
    );
    assert_exact("poisson_lpmf(0 | a - 0.5) + poisson_lcdf(0 | b - 3)", [0.0, -1.0, -1.0]);
    assert_exact("binomial_lpmf(4 | 4, 2 * a) + binomial_lpmf(0 | 5, b - 3)", [0.0, 8.0, -5.0]);
    assert_exact("bernoulli_lpmf(1 | 2 * a) + bernoulli_lpmf(0 | b - 3)", [0.0, 2.0, -1.0]);
    assert_exact("binomial_lcdf(2 | 4, zero * a) + binomial_lccdf(2 | 4, 1 - zero * b)", [0.0; 3]);
    assert_exact("bernoulli_logit_lpmf(1 | infinity + a) + lmultiply(zero, zero * b)", [0.0; 3]);
    assert_same("gamma_lpdf(zero | 1, b) + weibull_lpdf(zero | 1, a) + beta_lpdf(zero | 1, b)", "log(b * b / a)");
    assert_exact("exponential_lccdf(a - 0.5 | b)", [0.0, -3.0, 0.0]);
    assert_exact("von_mises_lpdf(1 | a, zero)", [-(2.0 * PI).ln(), 0.0, 0.0]);
}

#[test]
fn powers_are_right_at_zero_and_below() {
    assert_exact("pow(zero, a) + pow(zero * a, b) + pow(a - 0.5, zero) + hypot(zero * a, zero)", [1.0, 0.0, 0.0]);
    assert_exact("pow(a - 0.5, 1 + zero) + pow(b - 3, 2.5)", [0.0, 1.0, 0.0]);
    assert_exact("pow(-b, 3 + zero)", [-27.0, 0.0, -27.0]);
    assert_exact("is_nan(pow(-b, a)) + (pow(10 + zero, 15) == 1e15) + (pow(3, 20) == 3486784401)", [3.0, 0.0, 0.0]);
}

#[test]
fn the_incomplete_beta_function_reaches_its_edges() {
    assert_exact(
        "inc_beta(zero, b, a) + inc_beta(b, zero, a) + inc_beta(0, b, zero) + inc_beta(b, 0, 1)",
        [2.0, 0.0, 0.0],
    );
    assert_same("inc_beta(a - 0.5, 2, 1 / b)", "b ^ (0.5 - a) * (1 + (a - 0.5) * (1 - 1 / b))");
    assert_same("inc_beta(1, a - 0.5, 1 / b)", "1 - (1 - 1 / b) ^ (a - 0.5)");
    assert_exact("inc_beta(1, b, a - 0.5) + inc_beta(a, 1, b - 2)", [1.0, 3.0, 0.5]);
}

#[test]
fn impossible_states_drop_out_of_sums() {
    assert_exact("log_sum_exp(a, b - infinity)", [0.5, 1.0, 0.0]);
    assert_exact("log_sum_exp(log_sum_exp(a - infinity, a - infinity), b)", [3.0, 0.0, 1.0]);
    assert_exact("log_sum_exp({log_sum_exp([a - infinity, -infinity]), b})", [3.0, 0.0, 1.0]);
    assert_exact("log_sum_exp(log_sum_exp(rep_vector(a, 0)), b)", [3.0, 0.0, 1.0]);
    assert_exact("log_diff_exp(a, b - infinity) + exp(log_diff_exp(-infinity, -infinity))", [0.5, 1.0, 0.0]);
    assert_exact("log_mix(a, b, -infinity)", [3.0 - LN_2, 2.0, 1.0]);
    assert_exact("log_mix(zero, a + 900, b) + log_mix(1 + zero, a, b + 900)", [3.5, 1.0, 1.0]);
    assert_exact("softmax([a, -infinity]')[1] + log_softmax([-infinity, b]')[2]", [1.0, 0.0, 0.0]);
    assert_eq!(generate(&model_of("log_sum_exp([a, infinity])", true), &POINT), [f64::INFINITY]);
}

#[test]
fn containers_agree_with_scalars() {
    assert_same("log_sum_exp([[a, b], [900, 901]] - 900)", "log1p_exp(1)");
    assert_same("log_sum_exp({a + 900, b + 900})", "900 + log_sum_exp(a, b)");
    assert_same("softmax([a + 900, b + 900])[1] + softmax({[a, b]'})[1, 2]", "1");
    assert_same("log_softmax([a, b + 900]')[1] + log_softmax({[a, b]})[1, 2]", "a - b - 900 + log_inv_logit(b - a)");
    assert_same("log_mix([a, 1 - a], {b, 1})", "log_mix(a, b, 1)");
    assert_same("log_mix([a, 1 - a]', {[b, 1]', [2, b]'})", "log_mix(a, b, 1) + log_mix(a, 2, b)");
    assert_same("normal_lpdf({1, 2} | [a, b], b)", "normal_lpdf(1 | a, b) + normal_lpdf(2 | b, b)");
    assert_same("normal_cdf({1, 2} | a, b)", "normal_cdf(1 | a, b) * normal_cdf(2 | a, b)");
    assert_same("poisson_binomial_lpmf(1 | [a, 1 / b]')", "log(a * (1 - 1 / b) + (1 - a) / b)");
    assert_same("poisson_binomial_lccdf(1 | [a, 1 / b]')", "log(a / b)");
    assert_same("poisson_binomial_cdf(1 | [a, a, a]')", "binomial_cdf(1 | 3, a)");
    assert_same("hypergeometric_pFq([b]', [b]', a)", "exp(a)");
    assert_same("hypergeometric_3F2({1, 1, b}, {2, b}, a)", "-log1m(a) / a");
    assert_same("hypergeometric_2F1(a, 1, b, 1)", "(b - 1) / (b - a - 1)");
}

#[test]
fn hypergeometric_series_are_summed_on_their_circle() {
    assert_same("hypergeometric_3F2({1, b, b}, {b + 1, b + 1}, 1)", "b * b * trigamma(b)");
    assert_same("hypergeometric_3F2({a, 2.49, 7}, {b, 7}, 1) / hypergeometric_2F1(a, 2.49, b, 1)", "1");
    assert_same("hypergeometric_3F2({1, a, b}, {2, b}, -1)", "(2 ^ (1 - a) - 1) / (1 - a)");
    assert_same("hypergeometric_3F2({-2, a, b}, {1, b}, 1)", "(1 - a) * (2 - a) / 2");
    assert_same("hypergeometric_2F1(-2, b, a, 1)", "(a - b) * (a - b + 1) / (a * (a + 1))");
    assert_same("hypergeometric_2F1(-4, b, a, 1)", "rising_factorial(a - b, 4) / rising_factorial(a, 4)");
    assert_same("hypergeometric_2F1(-2, a, 1, b)", "1 - 2 * a * b + a * (a + 1) * b * b / 2");
    assert_same("hypergeometric_2F1(1, 50, 3, -1e12 * b) * 49e12 * b", "2 - 2 / (48e12 * b)");
    assert_exact("hypergeometric_2F1(1, 1, 4, 2 * a) + hypergeometric_3F2({1, 1, 5}, {4, 5}, b - 2)", [3.0, 3.0, 1.5]);
}

#[test]
fn a_varying_drift_averages_the_wiener_density() {
    // The trapezoid rule is exact to rounding for a smooth function under a normal weight.
    let nodes = (-12..=12).map(|node| 0.7 * f64::from(node));
    let terms = nodes.map(|z| format!("wiener_lpdf(1 | b, 0.2, a, 1 + a * {z}) + std_normal_lpdf({z})"));
    let average = format!("log(0.7) + log_sum_exp([{}])", terms.collect::<Vec<_>>().join(", "));
    assert_same("wiener_lpdf(1 | b, 0.2, a, 1, a)", &average);
}

#[test]
fn a_vanishing_normal_part_leaves_an_exponential() {
    for suffix in ["lpdf", "cdf", "lcdf", "lccdf"] {
        assert_same(&format!("exp_mod_normal_{suffix}(a | 0, 1e-310, b)"), &format!("exponential_{suffix}(a | b)"));
    }
}

#[test]
fn outcomes_outside_the_support_are_impossible() {
    let calls = "lognormal_lpdf(zero | a, b); inv_gamma_lpdf(-1 | a, b); weibull_lpdf(-1 | a, b); pareto_lpdf(a | b, a);
        uniform_lpdf(4 | a, b); poisson_lpmf(1 | zero * a); binomial_lpmf(3 | 4, 2 * a); gumbel_lpdf(-infinity | a, b);
        beta_binomial_lpmf(5 | 4, a, b); discrete_range_lpmf(5 | 1, 4); poisson_lcdf(-1 | a); normal_lpdf(infinity | a, b)";
    for call in calls.split(';') {
        assert_eq!(generate(&model_of(call, true), &POINT), [f64::NEG_INFINITY], "{call}");
    }
}

#[test]
fn bad_arguments_are_named() {
    let cases = [
        ("normal_lpdf(1 | a, -b)", "scale"),
        ("normal_lcdf(infinity | a, -b)", "scale"),
        ("cauchy_lpdf(1 | a * infinity, b)", "location"),
        ("student_t_lpdf(1 | -b, a, b)", "degrees of freedom"),
        ("gamma_lpdf(-a | a, b)", "outcome"),
        ("gamma_lccdf(1 | a, -b)", "rate"),
        ("beta_lpdf(a | a, -b)", "shape"),
        ("bernoulli_lpmf(1 | b)", "probability"),
        ("poisson_lpmf(1 | -a)", "rate"),
        ("neg_binomial_2_lpmf(1 | a, -b)", "precision"),
        ("uniform_lpdf(1 | b, a)", "upper bound"),
        ("log_mix(b, a, a)", "probability"),
        ("hypergeometric_2F1(1, 1, 2, b)", "converges"),
    ];
    for (call, cause) in cases {
        let model = model_of(call, false);
        let message = model.evaluator(Part::Posterior).unwrap().rejection(&POINT).unwrap_or_default();
        assert!(message.contains(cause), "{call}: {message}");
    }
}

#[test]
fn a_confluent_series_keeps_its_digits_far_below_zero() {
    assert_same("hypergeometric_pFq([1]', [2]', -50 * a)", "-expm1(-50 * a) / (50 * a)");
}

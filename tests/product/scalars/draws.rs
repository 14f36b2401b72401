//! Each `_rng` function against its distribution function.

use super::{compile, generate};

const DRAWS: usize = 10_000;

/// Kolmogorov's test, at a level of about 1e-4, that `probability` is uniform when `x` is declared by `draw`.
fn assert_uniform(draw: &str, probability: &str) {
    let text = format!(
        "generated quantities {{ vector[{DRAWS}] u; for (i in 1:{DRAWS}) {{ {draw}; u[i] = {probability}; }} }}"
    );
    let mut values = generate(&compile(&text, "{}"), &[]);
    assert!(values.iter().all(|u| (0.0..=1.0 + 1e-12).contains(u)), "{draw}");
    values.sort_by(f64::total_cmp);
    let gaps = values.iter().enumerate().map(|(rank, u)| (u - (rank as f64 + 0.5) / DRAWS as f64).abs());
    let statistic = gaps.fold(0.0, f64::max) * (DRAWS as f64).sqrt();
    assert!(statistic < 2.2, "{draw}: {statistic}");
}

/// From `name(arguments)` to the calls that draw from it and give its distribution function at `x`.
fn calls(distribution: &str) -> (String, String) {
    (distribution.replacen('(', "_rng(", 1), distribution.replacen('(', "_cdf(x | ", 1).replace(" | )", ")"))
}

/// A count becomes uniform when it is spread evenly over its step of the distribution function.
fn assert_counts_follow(draw: &str, distribution: &str) {
    let cdf = calls(distribution).1;
    let below = cdf.replacen("(x", "(x - 1", 1);
    assert_uniform(&format!("int x = {draw}; real w = uniform_rng(0, 1)"), &format!("w * {cdf} + (1 - w) * {below}"));
}

#[test]
fn real_draws_follow_their_distribution_functions() {
    let distributions =
        "std_normal(); normal(1, 2); lognormal(1, 0.5); skew_normal(1, 2, -3); exp_mod_normal(1, 2, 0.4);
        student_t(2.5, 1, 2); cauchy(1, 2); double_exponential(1, 2); skew_double_exponential(1, 2, 0.2);
        logistic(1, 2); loglogistic(2, 3); gumbel(1, 2); weibull(0.7, 2); frechet(3, 2); exponential(3); rayleigh(2);
        gamma(0.2, 3); gamma(40, 3); inv_gamma(3, 2); chi_square(3); inv_chi_square(3); scaled_inv_chi_square(3, 2);
        pareto(2, 3); pareto_type_2(-1, 2, 3); beta(2, 5); beta(0.02, 0.9); beta_proportion(0.3, 7); uniform(-1, 3);
        von_mises(0, 0.3); von_mises(1, 50)";
    for distribution in distributions.split(';') {
        let (draw, cdf) = calls(distribution);
        assert_uniform(&format!("real x = {draw}"), &cdf);
    }
}

#[test]
fn counts_follow_their_distribution_functions() {
    let distributions = "bernoulli(0.3); binomial(9, 0.3); binomial(5000, 0.8); beta_binomial(9, 2, 0.7); poisson(0.8);
        poisson(300); neg_binomial(2, 0.4); neg_binomial_2(6, 0.8); beta_neg_binomial(3, 4, 2); yule_simon(2.5);
        discrete_range(-2, 4)";
    for distribution in distributions.split(';') {
        assert_counts_follow(&calls(distribution).0, distribution);
    }
    assert_counts_follow("bernoulli_logit_rng(-0.7)", "bernoulli(inv_logit(-0.7))");
    assert_counts_follow("poisson_log_rng(1.2)", "poisson(exp(1.2))");
    assert_counts_follow("neg_binomial_2_log_rng(1.2, 3)", "neg_binomial_2(exp(1.2), 3)");
    assert_counts_follow("poisson_binomial_rng([0.3, 0.3, 0.3]')", "binomial(3, 0.3)");
    // Taking 2 of 2 successes and 2 failures gives 0, 1 or 2 with probabilities 1/6, 4/6 and 1/6.
    let spread = "({0, 1, 5}[x + 1] + uniform_rng(0, {1, 4, 1}[x + 1])) / 6";
    assert_uniform("int x = hypergeometric_rng(2, 2, 2)", spread);
}

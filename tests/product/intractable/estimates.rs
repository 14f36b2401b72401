//! Synthetic likelihood, pseudo-marginal chains, particle filters and surrogates.

use super::*;
use crate::language::rows;

#[test]
fn synthetic_likelihood_is_exact_for_normal_summaries() {
    fit(&unit_model(SIMULATOR), "bsl(unbiased=true, simulations=10)").expect_moments(first, 0.5, 0.5);
    let text = "functions { vector three_rng(real a, real b) { return to_vector(normal_rng([a, b, a + b], 1)); } }
        parameters { real a; real b; }
        model { a ~ std_normal(); b ~ std_normal(); [1, -1, 2]' ~ three(a, b); }";
    let model = model(text, "{}");
    for sampler in ["bsl(unbiased=true, simulations=12)", "bsl(unbiased=true)", "bsl(simulations=100)", "bsl"] {
        let outcome = fit(&model, sampler);
        outcome.expect_moments(first, 1.0, 0.375);
        outcome.expect_moments(|point| point[0] + point[1], 1.0, 0.5);
        assert!(outcome.is_approximate() && outcome.report.description.warnings.is_empty());
    }
}

#[test]
fn synthetic_likelihood_simulates_more_for_more_summaries_and_warns_of_skewed_ones() {
    let text = "functions { vector many_rng(real a) { return to_vector(lognormal_rng(rep_vector(a, 8), 1)); } }
        parameters { real<lower=-0.1, upper=0.1> a; }
        model { rep_vector(7, 8) ~ many(a); }";
    let outcome = sample(&model(text, "{}"), Options { chains: 1, draws: Some(10), warmup: Some(0), ..options("bsl") });
    assert!(outcome.setting("simulations") > 40.0);
    assert!(outcome.report.description.warnings[0].contains("far from normal"));
}

#[test]
fn the_search_finds_a_posterior_that_is_far_from_the_start() {
    let text =
        format!("functions {{ {SIMULATOR} }} parameters {{ real<lower=0> theta; }} model {{ 500.0 ~ noisy(theta); }}");
    fit(&model(&text, "{}"), "bsl(unbiased=true)").expect_moments(|point| point[0].exp(), 500.0, 1.0);
}

#[test]
fn the_search_keeps_both_modes_that_its_chains_found() {
    let text = format!(
        "functions {{ {ESTIMATE} }} parameters {{ real theta; }} model {{ theta ~ normal(0, 3); 9.0 ~ noisy(theta^2); }}"
    );
    let model = model(&text, "{}");
    let has_both = |&seed: &u64| {
        let draws = sample(&model, Options { seed, draws: Some(200), ..options("") }).chains.concat();
        draws.iter().any(|&theta| theta < 0.0) && draws.iter().any(|&theta| theta > 0.0)
    };
    // One time in eight, all four chains start in the same mode.
    assert!((1..=20).filter(has_both).count() >= 14);
}

#[test]
fn noisy_estimates_leave_the_posterior_exact() {
    let model = unit_model(ESTIMATE);
    for sampler in ["", "pseudo_marginal(estimates=1)", "pseudo_marginal(estimates=3, thin=4)"] {
        fit(&model, sampler).expect_moments(first, 0.5, 0.5);
    }
}

#[test]
fn each_term_is_averaged_when_the_variance_is_high_and_a_failure_counts_as_zero() {
    let text = "functions {
          @estimate real noisy_lpdf(real y, real theta) {
            if (uniform_rng(0, 1) > exp(-theta * theta / 2)) reject(\"spoiled\");
            return normal_lpdf(y | theta, 1) + normal_rng(-0.5, 1);
          }
        }
        parameters { real theta; }
        model { theta ~ std_normal(); for (i in 1:4) 1.0 ~ noisy(theta); 3.0 ~ normal(theta, 1); }";
    let outcome = fit(&model(text, "{}"), "");
    outcome.expect_moments(first, 0.7, 0.1);
    assert!(outcome.setting("estimates") > 2.0);
    assert!(outcome.report.description.findings["log_likelihood_variance"].as_f64().unwrap() < 2.5);
}

/// A stationary autoregression with noisy observations.
const FILTER: &str = "functions {
      @estimate real hidden_lpdf(vector y, real phi) {
        vector[20] x = to_vector(normal_rng(rep_vector(0, 20), inv_sqrt(1 - phi^2)));
        real total = 0;
        for (observed in y) {
          vector[20] log_weights = -square(observed - x) / 2 - log(2 * pi()) / 2;
          total += log_mean_exp(log_weights);
          x = to_vector(normal_rng(phi * x[resample_rng(log_weights)], 1));
        }
        return total;
      }
    }
    transformed data { vector[5] y = [0.5, 1.2, -0.3, 0.8, 1.5]'; }
    parameters { real<lower=-1, upper=1> phi; }
    model { y ~ hidden(phi); }
    generated quantities { real ratio = exp(hidden_lpdf(y | 0.5) + 7.487130); }";

#[test]
fn a_particle_filter_is_unbiased_and_gives_the_kalman_posterior() {
    let model = model(FILTER, "{}");
    let ratios: Vec<f64> = rows(&model.outputs(None).unwrap(), &[0.0], 20_000).iter().map(|row| row[1]).collect();
    let ratio = vinemc::inference::diagnostics::summarize(&[&ratios], 1)[0];
    assert!((ratio.mean - 1.0).abs() < 4.0 * ratio.mcse, "{ratio:?}");
    fit(&model, "").expect_moments(|point| bounded(point[0], -1.0, 1.0), 0.08752, 0.49007f64.powi(2));
}

#[test]
fn a_poor_surrogate_does_not_move_the_posterior() {
    let exact = unit_model(&format!("{ROUGH_DENSITY} @surrogate(rough_lpdf) {EXACT}"));
    let estimated = unit_model(&format!("{ROUGH_DENSITY} @surrogate(rough_lpdf) {ESTIMATE}"));
    let unnormalized = unit_model(&format!("{ROUGH_DENSITY} @surrogate(rough_lpdf) {UNNORMALIZED} {SIMULATOR}"));
    for (model, sampler, role) in [
        (&exact, "", Some("screen")),
        (&exact, "rwmh(delayed=true)", Some("screen")),
        (&exact, "am(tries=3)", Some("screen")),
        (&exact, "mala", Some("screen")),
        (&exact, "am(surrogate=correct)", Some("correct")),
        (&exact, "am(surrogate=ignore)", None),
        (&exact, "nuts", None),
        (&estimated, "", Some("screen")),
        (&estimated, "pseudo_marginal(surrogate=correct)", Some("correct")),
        (&unnormalized, "", Some("screen")),
    ] {
        let outcome = fit(model, sampler);
        outcome.expect_moments(first, 0.5, 0.5);
        assert_eq!(outcome.report.description.settings.get("surrogate").and_then(|role| role.as_str()), role);
    }
}

#[test]
fn screening_saves_estimates_and_reaches_what_the_surrogate_rules_out() {
    let narrow = "real rough_lpdf(real y, real theta) { return theta < 0 ? negative_infinity() : -theta; }";
    fit(&unit_model(&format!("{narrow} @surrogate(rough_lpdf) {EXACT}")), "").expect_moments(first, 0.5, 0.5);
    let good = "real rough_lpdf(real y, real theta) { return normal_lpdf(y | theta, 1.1); }";
    let model = unit_model(&format!("{good} @surrogate(rough_lpdf) {ESTIMATE}"));
    let [screened, plain] = ["screen", "ignore"].map(|role| {
        let asked = options(&format!("pseudo_marginal(surrogate={role}, thin=5)"));
        sample(&model, Options { warmup: Some(200), draws: Some(1000), ..asked }).report.evaluations.simulations
    });
    assert!(screened < plain * 9 / 10, "{screened} of {plain}");
}

#[test]
fn correcting_a_narrow_surrogate_is_not_trusted() {
    let narrow = "real rough_lpdf(real y, real theta) { return normal_lpdf(y | theta, 0.1); }";
    let outcome = fit(&unit_model(&format!("{narrow} @surrogate(rough_lpdf) {EXACT}")), "am(surrogate=correct)");
    assert!(outcome.report.problems[0].to_string().contains("Pareto k"), "{:?}", outcome.report);
}

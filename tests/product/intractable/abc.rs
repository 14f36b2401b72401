//! ABC is held to the posterior at its own tolerance.

use vinemc::math::special::normal_cdf;

use super::*;

/// The mean and variance for the unit model, when a simulation counts by this function of its distance.
fn weighted_moments(weight: impl Fn(f64) -> f64) -> (f64, f64) {
    // A priori the observation x is N(0, 2), and given it the parameter is N(x / 2, 1 / 2).
    let grid = (-100_000..100_000).map(|step| 1.0 + (f64::from(step) + 0.5) * 1e-4);
    let term = |x: f64, power| (0.5 * x).powi(power) * weight((x - 1.0).abs()) * (-x * x / 4.0).exp();
    let [mass, sum, squares] = [0, 1, 2].map(|power| grid.clone().map(|x| term(x, power)).sum::<f64>());
    (sum / mass, 0.5 + squares / mass - (sum / mass).powi(2))
}

#[test]
fn every_method_gives_the_posterior_at_a_stated_tolerance() {
    let (near, far, decaying) = ((0.479594, 0.520242), (0.255566, 0.726901), (0.416156, 0.587909));
    let plain = unit_model(SIMULATOR);
    let screened = unit_model(&format!("{SHIFTED_SIMULATOR} @surrogate(shifted_rng) {SIMULATOR}"));
    for (model, settings, (mean, variance)) in [
        (&plain, "tolerance=0.5", near),
        (&plain, "tolerance=2", far),
        (&plain, "tolerance=0.5, keep=0.9, particles=300", near),
        (&plain, "method=rejection, tolerance=0.5", near),
        (&plain, "method=mcmc, tolerance=0.5, inflated=2", near),
        (&plain, "method=mcmc, tolerance=2, thin=10", far),
        (&plain, "method=annealing, tolerance=0.5", decaying),
        (&plain, "method=annealing, tolerance=0.5, particles=300", decaying),
        (&screened, "tolerance=0.5", near),
        (&screened, "tolerance=0.5, surrogate=ignore", near),
        (&screened, "method=mcmc, tolerance=0.5, inflated=1", near),
        (&screened, "method=annealing, tolerance=0.5", decaying),
    ] {
        let outcome = fit(model, &format!("abc({settings}, scaled=false)"));
        outcome.expect_moments(first, mean, variance);
        assert!(outcome.is_approximate());
        if settings.contains("rejection") {
            let acceptance = outcome.report.description.findings["acceptance"].as_f64().unwrap();
            assert!((acceptance - 0.217415).abs() < 0.015, "{acceptance}");
        }
    }
}

#[test]
fn every_method_gives_the_posterior_at_the_tolerance_that_it_chooses() {
    let model = unit_model(SIMULATOR);
    for settings in ["", "acceptance=0.6", "method=rejection", "method=rejection, acceptance=0.5", "method=mcmc"] {
        let outcome = fit(&model, &format!("abc({settings})"));
        let scale = outcome.report.description.findings["summary_scales"][0].as_f64().unwrap();
        assert!((scale / (0.6745 * 2f64.sqrt()) - 1.0).abs() < 0.15, "{scale}");
        let tolerance = scale * outcome.setting("tolerance");
        assert!(tolerance < 0.2 || settings.contains("acceptance"), "{tolerance}");
        let (mean, variance) = weighted_moments(|distance| f64::from(distance <= tolerance));
        outcome.expect_moments(first, mean, variance);
    }
    let outcome = fit(&model, "abc(method=annealing)");
    let rank = |distance: f64| normal_cdf((1.0 + distance) / 2f64.sqrt()) - normal_cdf((1.0 - distance) / 2f64.sqrt());
    let temperature = outcome.setting("temperature");
    let (mean, variance) = weighted_moments(|distance| (-rank(distance) / temperature).exp());
    outcome.expect_moments(first, mean, variance);
}

#[test]
fn matching_counts_are_exact_beside_other_terms_and_failures() {
    let text = "functions {
          array[] int trials_rng(real p, int n) {
            if (uniform_rng(0, 1) > p) reject(\"spoiled\");
            return bernoulli_rng(rep_vector(p, n));
          }
          int count_rng(real rate) { return poisson_rng(rate); }
          vector share(array[] int y) { return [mean(to_vector(y))]'; }
        }
        transformed data { array[7] int y = {0, 1, 0, 0, 1, 1, 0}; array[2] int counts = {1, 0}; }
        parameters { real<lower=0, upper=1> p; real<lower=0> rate; }
        model {
          p ~ beta(2, 2);
          rate ~ gamma(2, 1);
          3 ~ binomial(10, p);
          @summary(share) y ~ trials(p, 7);
          for (count in counts) count ~ count(rate);
        }";
    let model = model(text, "{}");
    for sampler in ["abc(tolerance=0, particles=500)", "abc(tolerance=0, method=rejection, particles=250)"] {
        let outcome = sample(&model, Options { draws: Some(500), ..options(sampler) });
        // Beta(9, 13), where a failure has cost a factor of p, and Gamma(3, 3).
        outcome.expect_moments(|point| bounded(point[0], 0.0, 1.0), 9.0 / 22.0, 9.0 * 13.0 / (22.0 * 22.0 * 23.0));
        outcome.expect_moments(|point| point[1].exp(), 1.0, 1.0 / 3.0);
        assert!(!outcome.is_approximate());
    }
}

#[test]
fn a_tolerance_out_of_reach_is_not_trusted() {
    let outcome = fit(&unit_model(SIMULATOR), "abc(tolerance=0, acceptance=0.05, particles=200)");
    assert_eq!(outcome.report.problems[0].to_string(), "the tolerance of 0 was not reached");
}

/// One observation, 9, of a parameter plus standard normal noise.
fn distant_model(bounds: &str, prior: &str) -> Model {
    let rest = format!("parameters {{ real{bounds} theta; }} model {{ theta ~ {prior}; 9.0 ~ noisy(theta); }}");
    model(&format!("functions {{ {SIMULATOR} }} {rest}"), "{}")
}

#[test]
fn the_tolerance_falls_until_the_posterior_settles() {
    // Nearly all of this prior is next to zero, where moves become rare long before the data are near.
    let model = distant_model("<lower=0>", "gamma(0.01, 0.01)");
    // By quadrature.
    let (mean, variance) = (8.8770, 1.0133);
    fit(&model, "").expect_moments(|point| point[0].exp(), mean, variance);
    for sampler in ["abc(method=mcmc)", "abc(method=annealing, particles=250)", "abc(method=rejection, particles=250)"]
    {
        let outcome = sample(&model, Options { draws: Some(250), ..options(sampler) });
        // These end where the tolerance still widens the posterior a little.
        let theta = &outcome.report.summaries[0].1;
        assert!((theta.mean - mean).abs() < 0.25 && (theta.sd - 1.0).abs() < 0.25, "{sampler}: {theta:?}");
    }
}

#[test]
fn a_posterior_that_does_not_settle_is_not_trusted() {
    for (prior, sampler) in [("std_normal()", ""), ("normal(0, 1e6)", "abc(method=rejection)")] {
        let outcome = sample(&distant_model("", prior), Options { chains: 1, ..options(sampler) });
        assert!(outcome.report.problems[0].to_string().contains("still changing"), "{:?}", outcome.report.problems);
    }
}

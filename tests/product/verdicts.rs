//! Posteriors that invite a wrong answer: hidden modes and tails, odd units, angles, and priors that are not normalised.

use vinemc::inference::explore::maximize;
use vinemc::inference::findings::Problem;
use vinemc::inference::options::Options;
use vinemc::inference::target::Target;

use crate::densities::{Outcome, asking, mixture, sample};
use crate::language::model;

fn on_seeds(text: &str) -> impl Iterator<Item = Outcome> {
    let density = model(text, "{}");
    (1..=5).map(move |seed| sample(&density, Options::new(seed)))
}

#[test]
fn a_support_that_only_a_statement_implies_is_found() {
    for outcome in on_seeds("parameters { real x; } model { x ~ uniform(700, 703); 701.5 ~ normal(x, 0.2); }") {
        outcome.expect(|x| x[0], 701.5);
    }
}

#[test]
fn a_vague_prior_is_not_called_improper() {
    let text = "parameters { real<lower=0> rate; } model { rate ~ gamma(0.001, 0.001); 0 ~ poisson(10 * rate); }";
    for outcome in on_seeds(text) {
        outcome.expect(|x| f64::from(x[0] < -1000.0), 0.368_94);
    }
}

#[test]
fn a_low_mode_with_heavy_tails_keeps_its_mass() {
    let text = "parameters { vector[3] x; }
        model { target += log_mix(0.4, student_t_lpdf(x | 3, 2, 0.05), normal_lpdf(x | -2, 1)); }";
    for outcome in on_seeds(text) {
        outcome.expect(|x| f64::from(x.iter().sum::<f64>() > 3.0), 0.4);
    }
}

#[test]
fn chains_that_start_in_two_modes_are_not_made_to_agree() {
    let modes = mixture(70, &[[0.5, 0.2, -1.0], [0.5, 1.0, 3.0]]);
    for seed in 1..=3 {
        let options = Options { initial: vec![vec![-1.0; 70], vec![3.0; 70]], ..asking("nuts", seed) };
        let Outcome { chains, report } = sample(&modes, options);
        assert!(chains[0].iter().sum::<f64>() < 0.0 && chains[1].iter().sum::<f64>() > 0.0, "{:#?}", report.story);
        assert!(!report.problems.is_empty());
    }
}

#[test]
fn a_mode_that_no_chain_visits_is_reported() {
    let options = Options { initial: vec![vec![5.0; 2]], ..asking("nuts", 1) };
    let outcome = sample(&mixture(2, &[[0.5, 0.3, -5.0], [0.5, 0.3, 5.0]]), options);
    assert_eq!(outcome.report.problems, [Problem::MissedMode]);
}

#[test]
fn a_multiplier_that_rounding_would_swallow_traps_no_chain() {
    let text = "parameters { real mu; real<lower=0> tau; vector<offset=mu, multiplier=tau>[8] x; }
        model { mu ~ normal(1e4, 5); tau ~ lognormal(0, 2); x ~ normal(mu, tau); }";
    for outcome in on_seeds(text) {
        outcome.expect(|x| x[1] * x[1], 4.0);
    }
}

#[test]
fn the_highest_of_many_peaks_is_found() {
    let text = "parameters { real<lower=0.1, upper=6> w; real a; real b; }
        model { for (i in 1:40) { real t = 100 * sin(i * i); sin(4.321 * t + 1) ~ normal(a * sin(w * t) + b * cos(w * t), 0.5); } }";
    let density = model(text, "{}");
    for seed in 1..=3 {
        let maximum = maximize(&Target::new(&density), &Options::new(seed)).unwrap();
        let frequency = 0.1 + 5.9 / (1.0 + (-maximum.point[0]).exp());
        assert!((frequency - 4.321).abs() < 1e-3, "{frequency} after {:?} climbs", maximum.climbs);
    }
}

#[test]
fn angles_and_directions_are_sampled_across_their_seams() {
    // The mean cosine of a von Mises distribution with a concentration of 2.
    let exact = 0.697_774_658;
    let periodic =
        "parameters { @periodic real<lower=0, upper=24> hour; } model { target += 2 * cos(hour * pi() / 12); }";
    for text in [periodic, "parameters { unit_vector[2] u; } model { target += -2 * u[1]; }"] {
        on_seeds(text).for_each(|outcome| outcome.expect(|x| -x[0] / x[0].hypot(x[1]), exact));
    }
}

#[test]
fn the_evidence_is_of_the_normalised_prior() {
    let half_normal = "parameters { real<lower=0> mu; } model { mu ~ normal(0, 1); 0 ~ normal(mu, 1); }";
    let flat = "parameters { real<lower=-50, upper=50> mu; } model { 0 ~ normal(mu, 1); }";
    for (text, exact) in [(half_normal, -1.265_512_12), (flat, -(100f64.ln()))] {
        let findings = sample(&model(text, "{}"), asking("smc", 1)).report.description.findings;
        let [found, error] = ["log_evidence", "log_evidence_error"].map(|key| findings[key].as_f64().unwrap());
        assert!((found - exact).abs() < 4.0 * error && error < 0.1, "{found} ± {error} against {exact}");
    }
}

//! Hierarchies: which parameters the compiler standardises, that its map is a bijection, and that the draws are exact.

use nalgebra::DMatrix;
use rand::{RngExt, SeedableRng};
use vinemc::inference::options::Options;
use vinemc::inference::policy::Run;
use vinemc::inference::target::Target;
use vinemc::interface::density::{Density, Part, Rng};

use crate::densities::{Outcome, asking, finish, reload, sample};
use crate::language::{assert_close, model};

const FUNCTIONS: &str = "functions {
  real spread_lpdf(vector x, real m, real s) { return normal_lpdf(x | m, s); }
  void shrink_lp(vector x, real s) { for (one in x) one ~ normal(0, s); }
}";
const DATA: &str = "transformed data {
  array[12] int g = {1, 2, 3, 1, 2, 3, 3, 3, 1, 2, 2, 1};
  vector[12] w = linspaced_vector(12, 0, 1);
  matrix[12, 2] X = append_col(rep_vector(1, 12), w);
}";
const X: &str = "vector[12] x;";

/// Declarations, statements that give them a proper distribution, and how many members that makes.
const SPELLINGS: &[(&str, &str, usize)] = &[
    (X, "x ~ normal(mu, tau);", 12),
    (X, "for (j in 1:12) target += normal_lupdf(x[j] | mu + w[j], 1 / sqrt(tau));", 12),
    (X, "x ~ student_t(3 + exp(mu), 0, exp(tau / 20));", 12),
    (X, "x ~ cauchy(mu, tau);", 12),
    (X, "x ~ logistic(mu, tau);", 12),
    (X, "x ~ double_exponential(mu, tau);", 12),
    (X, "x ~ spread(mu, tau);", 12),
    (X, "shrink_lp(x[1:5], tau); x[6:] ~ std_normal();", 5),
    (X, "for (j in 1:12) target += -0.5 * square((x[j] - mu) / tau) - log(tau);", 12),
    (X, "for (j in 1:12) target += -0.5 * tau * (mu - x[j]) * (mu - x[j]) + 0.5 * log(tau);", 12),
    (X, "target += -dot_self(x - mu) / (2 * tau^2) - 12 * log(tau);", 12),
    (X, "x[1] ~ normal(mu, tau); x[2:] ~ normal(x[:11], tau);", 12),
    (X, "x[12] ~ std_normal(); for (j in 1:11) x[j] ~ normal(mu + 0.5 * (x[j + 1] - mu), tau);", 11),
    ("vector<lower=0>[12] x;", "x ~ lognormal(mu, tau);", 12),
    ("matrix[4, 3] x;", "to_vector(x) ~ normal(0, tau);", 12),
    ("vector[12] x; vector[2] b;", "b ~ std_normal(); x ~ normal(X * b, tau);", 12),
    ("vector[12] x; vector<lower=0>[12] l;", "l ~ lognormal(0, 1); x ~ normal(0, tau * l);", 12),
    ("vector[12] x; vector[3] a; real<lower=0, upper=2> s;", "x ~ normal(a[g], s); a ~ normal(mu, tau);", 15),
    (
        "array[6] vector[2] x; cholesky_factor_corr[2] L;",
        "L ~ lkj_corr_cholesky(4); x ~ multi_normal_cholesky([mu, 0]', diag_pre_multiply([tau, 2 * tau]', L));",
        12,
    ),
    ("array[2] vector[5] x;", "x ~ multi_normal(rep_vector(mu, 5), tau * add_diag(rep_matrix(1, 5, 5), 1));", 10),
    ("sum_to_zero_vector[12] x;", "x ~ normal(0, tau); target += log(tau);", 11),
    (X, "x[:3] ~ std_normal(); for (j in 4:12) x[j] ~ normal(-sum(x[j - 3:j - 1]), tau);", 9),
];

/// Members whose funnel the map removes only as their scale shrinks.
const BOUNDED: &[(&str, &str, usize)] = &[
    ("vector<lower=-9>[12] x;", "x ~ normal(mu, tau);", 12),
    ("vector<upper=9>[12] x;", "x ~ student_t(4, mu, tau);", 12),
    ("vector<lower=-9, upper=20>[12] x;", "x ~ normal(mu, tau);", 12),
    ("vector<lower=-sum(w), upper=sd(w)>[12] x;", "x ~ normal(mu, tau);", 12),
    ("vector<lower=0, upper=1>[12] x;", "x ~ normal(inv_logit(mu), tau);", 12),
];

/// Models in which only some of the apparent members, or none, may be moved.
const REFUSALS: &[(&str, &str, usize)] = &[
    (X, "x ~ normal(mu, 2);", 0),
    (X, "x ~ std_normal(); w ~ normal(mu + tau * x, tau);", 0),
    (X, "x ~ student_t(tau, 0, 1);", 0),
    (X, "x ~ normal(mean(x), tau);", 0),
    (X, "x ~ normal(0, tau + x .* x);", 0),
    (X, "if (mu > 0) x ~ normal(0, tau); else x ~ std_normal();", 0),
    (X, "x ~ normal(0, tau); x ~ normal(mu, 2 * tau);", 12),
    (X, "x[2:] ~ normal(x[:11], tau); x[1] ~ normal(x[12], tau);", 11),
    ("vector<lower=0>[12] x;", "x ~ normal(0, tau);", 0),
    ("vector[2] x; real<lower=-1, upper=1> r;", "x ~ multi_normal([0, 0]', [[tau^2, r * tau], [r * tau, 1]]);", 2),
    (X, "x[2:] ~ normal(x[:11], tau); w ~ normal(x, exp(mu));", 12),
    ("real a; real b;", "a ~ normal(0, exp(b)); b ~ normal(0, exp(a));", 1),
];

/// The first two coordinates are standard normal, if the rest is a proper distribution.
fn program(declarations: &str, statements: &str) -> String {
    let hyperpriors = "mu ~ normal(0, 1); tau ~ lognormal(0, 1);";
    format!(
        "{FUNCTIONS} {DATA} parameters {{ real mu; real<lower=0> tau; {declarations} }}
         model {{ {hyperpriors} {statements} }}"
    )
}

/// A column for each coordinate.
fn differences(point: &[f64], mut function: impl FnMut(&[f64]) -> Vec<f64>) -> Vec<f64> {
    let column = |axis: usize| {
        let [ahead, behind] = [1e-6, -1e-6].map(|step| {
            let mut moved = point.to_vec();
            moved[axis] += step;
            function(&moved)
        });
        ahead.into_iter().zip(behind).map(|(ahead, behind)| (ahead - behind) / 2e-6)
    };
    (0..point.len()).flat_map(column).collect()
}

#[test]
fn the_map_has_the_members_and_the_jacobian_that_it_should() {
    let mut rng = Rng::seed_from_u64(1);
    for &(declarations, statements, count) in SPELLINGS.iter().chain(BOUNDED).chain(REFUSALS) {
        let model = model(&program(declarations, statements), "{}");
        let hierarchy = model.hierarchy();
        assert_eq!(hierarchy.as_ref().map_or(0, |found| found.members().len()), count, "{statements}");
        let Some(hierarchy) = hierarchy else { continue };
        let dimension = model.facts().dimension;
        let point: Vec<f64> = (0..dimension).map(|_| rng.random_range(-1.0..1.0)).collect();
        let evidence: Vec<f64> = (0..2 * count).map(|_| rng.random_range(0.0..2.0)).collect();
        let mut placer = hierarchy.placer();
        let mut place = |point: &[f64]| {
            let mut placed = vec![0.0; dimension + 3 * count];
            let log_jacobian = placer(&[point, &evidence].concat(), &mut placed).unwrap();
            (placed[..dimension].to_vec(), log_jacobian)
        };
        let (written, log_jacobian) = place(&point);
        let jacobian = DMatrix::from_vec(dimension, dimension, differences(&point, |point| place(point).0));
        assert_close(&[log_jacobian], &[jacobian.determinant().ln()], 1e-6, statements);

        for (part, gain) in [(Part::Posterior, log_jacobian), (Part::Prior, log_jacobian), (Part::Likelihood, 0.0)] {
            let value = hierarchy.evaluator(part).unwrap().value(&[&point[..], &evidence].concat()).unwrap();
            let expected = model.evaluator(part).unwrap().value(&written).unwrap() + gain;
            assert_close(&[value], &[expected], 1e-10, statements);
        }
        let (mut evaluator, mut gradient) =
            (hierarchy.evaluator(Part::Posterior).unwrap(), vec![0.0; dimension + 2 * count]);
        evaluator.gradient(&[&point[..], &evidence].concat(), &mut gradient).unwrap();
        let slopes = differences(&point, |point| vec![evaluator.value(&[point, &evidence].concat()).unwrap()]);
        assert_close(&gradient[..dimension], &slopes, 1e-5, statements);
    }
}

#[test]
fn without_evidence_every_spelling_loses_its_funnel() {
    for &(declarations, statements, count) in SPELLINGS {
        let model = model(&program(declarations, statements), "{}");
        let (hierarchy, dimension) = (model.hierarchy().unwrap(), model.facts().dimension);
        let mut input: Vec<f64> =
            (0..dimension).map(|index| (index as f64).sin()).chain(vec![0.0; 2 * count]).collect();
        let mut evaluator = hierarchy.evaluator(Part::Posterior).unwrap();
        let [wide, narrow] = [1.0, -3.0].map(|log_tau| {
            input[1] = log_tau;
            evaluator.value(&input).unwrap() + 0.5 * log_tau * log_tau
        });
        assert_close(&[narrow], &[wide], 1e-9, statements);
    }
}

fn was_noncentred(outcome: &Outcome) -> bool {
    outcome.report.story[0].starts_with("Partly non-centred")
}

#[test]
fn walks_horseshoes_and_nested_hierarchies_reach_their_necks() {
    for spelling in [11, 16, 17] {
        let (declarations, statements, _) = SPELLINGS[spelling];
        let outcome = sample(&model(&program(declarations, statements), "{}"), Options::new(1));
        assert!(was_noncentred(&outcome), "{:?}", outcome.report.story);
        outcome.expect(|x| x[1] * x[1], 1.0);
        outcome.expect(|x| f64::from(x[1] < -2.0), 0.022_750_13);
    }
}

#[test]
fn a_funnel_in_many_dimensions_is_cheap_and_exact() {
    let text = "parameters { real v; vector[99] x; } model { v ~ std_normal(); x ~ normal(0, exp(v / 2)); }";
    let outcome = sample(&model(text, "{}"), Options::new(1));
    assert!(outcome.report.evaluations.gradients < 1_000_000, "{:?}", outcome.report.evaluations);
    outcome.expect(|x| x[0], 0.0);
    outcome.expect(|x| x[0] * x[0], 1.0);
    outcome.expect(|x| x[1..].iter().map(|y| y * y).sum::<f64>() * (-x[0]).exp(), 99.0);
}

#[test]
fn bounded_hierarchies_reach_their_necks() {
    for bounds in ["lower=-1000", "upper=1000", "lower=-1000, upper=2000"] {
        let text = program(&format!("vector<{bounds}>[12] x;"), "x ~ normal(mu, tau);");
        let outcome = sample(&model(&text, "{}"), Options::new(1));
        assert!(was_noncentred(&outcome), "{:?}", outcome.report.story);
        outcome.expect(|x| f64::from(x[1] < -2.0), 0.022_750_13);
    }
}

#[test]
fn effects_with_one_noisy_measurement_each_reach_both_necks() {
    let text = "parameters { vector<lower=0>[2] scale; vector[40] x; }
        model { scale ~ std_normal(); x ~ normal(0, scale[1]); for (j in 1:40) sin(j) ~ normal(x[j], scale[2]); }";
    let outcome = sample(&model(text, "{}"), Options::new(1));
    // Prior and data both see only the length of the two scales, so their angle is uniform.
    let share = (-3f64).exp().atan() / std::f64::consts::FRAC_PI_2;
    outcome.expect(|x| f64::from(x[0] < x[1] - 3.0), share);
    outcome.expect(|x| f64::from(x[1] < x[0] - 3.0), share);
    assert!(outcome.report.evaluations.gradients < 300_000, "{:#?}", outcome.report.story);
}

/// Rubin's (1981) eight schools, with the standard errors multiplied by `noise`.
fn schools(noise: f64) -> impl Density {
    let text = "data { vector[8] y; vector[8] error; real noise; }
        parameters { real mu; real<lower=0> tau; vector[8] effect; }
        model { mu ~ normal(0, 5); tau ~ cauchy(0, 5); effect ~ normal(mu, tau); y ~ normal(effect, noise * error); }";
    let columns = r#""y": [28, 8, -3, 7, -1, 1, 18, 12], "error": [15, 10, 16, 11, 9, 11, 10, 18]"#;
    model(text, &format!(r#"{{{columns}, "noise": {noise}}}"#))
}

#[test]
fn weak_data_are_sampled_exactly_from_a_given_start_and_strong_data_stay_centred() {
    let mut start = vec![f64::NAN; 10];
    start[2] = 30.0;
    let options = Options { initial: vec![start], ..asking("nuts", 2) };
    for options in [Options::new(1), options] {
        let outcome = sample(&schools(1.0), options);
        assert!(was_noncentred(&outcome));
        // By quadrature.
        outcome.expect(|x| x[0], 4.396_820_714);
        outcome.expect(|x| x[1], 0.802_139_212);
        outcome.expect(|x| (x[1] - 0.802_139_212).powi(2), 1.171_226_452f64.powi(2));
    }
    assert!(!was_noncentred(&sample(&schools(0.05), Options { draws: Some(10), ..Options::new(1) })));
}

#[test]
fn crossed_effects_that_only_their_priors_tell_apart_are_sampled_cheaply() {
    let text = "parameters { vector[2] mu; vector<lower=0>[2] tau; vector[5] a; vector[6] b; }
        model {
          mu ~ normal(0, 10); tau ~ normal(0, 0.2); a ~ normal(mu[1], tau[1]); b ~ normal(mu[2], tau[2]);
          for (i in 1:5) for (j in 1:6) 0.2 * sin(i * j) ~ normal(a[i] + b[j], 0.2);
        }";
    let outcome = sample(&model(text, "{}"), Options::new(1));
    // The data say nothing of this difference.
    outcome.expect(|x| (x[0] - x[1]).powi(2), 200.0);
    assert!(outcome.report.evaluations.gradients < 100_000, "{:#?}", outcome.report.story);
}

#[test]
fn a_funnel_is_seen_in_any_units() {
    for (centre, unit) in [("5e9", "1e7"), ("3", "1e-7")] {
        let text = format!(
            "parameters {{ real mu; real<lower=0> tau; vector[12] x; }}
             model {{ x ~ normal(mu, tau); for (j in 1:12) {centre} + {unit} * sin(j) ~ normal(x[j], {unit}); }}"
        );
        for seed in 1..=3 {
            let options = Options { draws: Some(1), warmup: Some(0), ..asking("nuts", seed) };
            assert!(was_noncentred(&sample(&model(&text, "{}"), options)), "{unit}");
        }
    }
}

#[test]
fn a_funnel_of_correlated_effects_is_seen_from_any_start() {
    let text = "parameters { vector<lower=0, upper=100>[3] s; real<lower=-1, upper=1> r; array[20] vector[2] x; }
        model {
          x ~ multi_normal([0, 0]', quad_form_diag([[1, r], [r, 1]], s[:2]));
          for (j in 1:20) for (i in 1:8) sin(i * j) ~ normal(x[j, 1] + x[j, 2] * cos(i), s[3]);
        }";
    let density = model(text, "{}");
    for seed in 1..=40 {
        let options = Options { draws: Some(1), warmup: Some(0), ..asking("nuts", seed) };
        assert!(was_noncentred(&sample(&density, options)), "{seed}");
    }
}

#[test]
fn draws_carry_the_written_log_density() {
    let (density, options) = (schools(1.0), Options { draws: Some(20), ..Options::new(1) });
    let (mut run, target) = (Run::new(density.facts(), options).unwrap(), Target::new(&density));
    let draws =
        std::iter::repeat_with(|| run.advance(&target).unwrap().chains).find_map(|mut chains| chains.pop()).unwrap();
    let values: Vec<f64> = draws.points.chunks(10).map(|point| target.probe().value(point).unwrap()).collect();
    assert_close(&draws.log_densities, &values, 1e-10, "lp__");
}

#[test]
fn a_saved_run_goes_on_with_the_same_draws() {
    let (density, options) = (schools(1.0), Options { draws: Some(200), ..Options::new(1) });
    let mut run = Run::new(density.facts(), options.clone()).unwrap();
    assert_eq!(finish(&density, &mut run, Vec::new(), reload).chains, sample(&density, options).chains);
}

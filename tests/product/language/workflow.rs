//! What is derived from a model: its parts, its pointwise likelihood, predictions, and draws from its prior.

use super::*;

const DATA: &str = r#"{"y": [0.5, 1, 2], "n": [0, 2, 1], "x": [[1, 0], [1, 1], [1, 2]]}"#;
const DRAWS: usize = 4000;

fn regression(code: &str) -> Model {
    let head = "data { vector[3] y; array[3] int n; matrix[3, 2] x; } parameters { vector[2] b; real<lower=0> s; }";
    model(&format!("{head} model {{ b ~ std_normal(); target += exponential_lpdf(s | 1); {code} }}"), DATA)
}

/// Each column's mean is within four standard errors of the exact one.
#[track_caller]
fn assert_means(rows: &[Vec<f64>], expected: &[f64], what: &str) {
    assert_eq!(rows[0].len(), expected.len(), "{what}");
    for (column, &expected) in expected.iter().enumerate() {
        let mean = rows.iter().map(|row| row[column]).sum::<f64>() / DRAWS as f64;
        let error = rows.iter().map(|row| (row[column] - mean).powi(2)).sum::<f64>().sqrt() / DRAWS as f64;
        let agrees = (mean - expected).abs() <= 4.0 * error + 1e-12 || mean.is_nan() && expected.is_nan();
        assert!(agrees, "{what}: column {column} has mean {mean}, and not {expected}");
    }
}

#[test]
fn the_likelihood_has_a_term_for_each_observation() {
    let point = [0.3, -0.2, 0.1];
    let prior = density(&regression(""), Part::Posterior, &point);
    for code in [
        "y ~ normal(x * b, s);",
        "target += normal_id_glm_lpdf(y | x, 0, b, s);",
        "for (i in 1:3) y[i] ~ normal(x[i] * b, s) T[0, ];",
        "for (i in 1:3) { n[i] ~ poisson(s); y[i] ~ normal(b[1], 1); }",
        "for (i in 1:3) target += log_mix(0.3, normal_lpdf(y[i] | b[1], 1), normal_lpdf(y[i] | b[2], s));",
        "for (i in 1:3) if (n[i]) y[i] ~ exponential(s); else target += exponential_lccdf(y[i] | s);",
        "vector[3] terms; for (i in 1:3) terms[i] = poisson_lpmf(n[i] | s); target += terms;",
    ] {
        let model = regression(code);
        let terms = &rows(&model.log_likelihood().unwrap(), &point, 1)[0];
        assert_eq!(terms.len(), 3, "{code}");
        let parts = [Part::Prior, Part::Likelihood, Part::Posterior, Part::WithoutJacobian];
        let total: f64 = terms.iter().sum();
        let expected = [prior, total, prior + total, prior + total - point[2]];
        assert_close(&parts.map(|part| density(&model, part, &point)), &expected, 1e-13, code);
    }
}

#[test]
fn predictions_follow_the_likelihood() {
    let (nan, half_normal) = (f64::NAN, (2.0 / std::f64::consts::PI).sqrt());
    let cases: [(&str, &[f64]); 6] = [
        ("y ~ normal(x * b, s);", &[1.0, 3.0, 5.0]),
        ("y ~ normal_id_glm(x, 1, b, s); n ~ poisson(y * s);", &[2.0, 4.0, 6.0, 0.5, 1.0, 2.0]),
        ("for (i in 1:3) target += normal_lpdf(y[4 - i] | i, s);", &[3.0, 2.0, 1.0]),
        ("y[{3, 2}] ~ normal(0, s) T[0, ];", &[nan, half_normal, half_normal]),
        ("n ~ multinomial([0.5, 0.5, 0]' * s);", &[1.5, 1.5, 0.0]),
        ("for (i in 1:3) x[i] ~ multi_normal(i * b, identity_matrix(2));", &[1.0, 2.0, 3.0, 2.0, 4.0, 6.0]),
    ];
    for (code, means) in cases {
        assert_means(&rows(&regression(code).predictions().unwrap(), &[1.0, 2.0, 0.0], DRAWS), means, code);
    }
}

#[test]
fn prior_draws_have_the_exact_moments() {
    let (root_pi, third) = (std::f64::consts::PI.sqrt(), 1.0 / 3.0);
    let cases: [(&str, &[f64]); 7] = [
        ("parameters { vector[2] t; real m; } model { t ~ normal(2 * m, 1); m ~ normal(3, 1); }", &[6.0, 6.0, 3.0]),
        (
            "parameters { real z; real<lower=0> s; real<lower=0> h; } transformed parameters { real t = 2 * s; }
             model { z ~ normal(t, 1); h ~ normal(0, s); target += exponential_lpdf(s | 1) - log(2); }",
            &[2.0, 1.0, 2f64.sqrt() / root_pi],
        ),
        ("parameters { vector[3] w; } model { w[1] ~ normal(1, 1); w[2:] ~ normal(w[:2] + 1, 1); }", &[1.0, 2.0, 3.0]),
        ("parameters { ordered[2] c; } model { c ~ std_normal(); }", &[-1.0 / root_pi, 1.0 / root_pi]),
        ("parameters { real<lower=1, upper=3> u; simplex[3] p; }", &[2.0, third, third, third]),
        // The bound cuts off a share that depends on `a`, and so changes the prior of `a` too.
        (
            "parameters { real<lower=0, upper=1> a; real<upper=a> b; } model { b ~ uniform(0, 1); }",
            &[2.0 * third, third],
        ),
        ("parameters { real a; } model { a ~ std_normal(); if (a < 0) reject(a); }", &[2f64.sqrt() / root_pi]),
    ];
    for (text, means) in cases {
        let model = model(text, "{}");
        assert_means(&rows(&model.prior_draws().unwrap(), &vec![0.0; model.facts().dimension], DRAWS), means, text);
    }
}

#[test]
fn observations_may_be_absent_only_if_nothing_else_uses_them() {
    let text = |mean: &str| {
        format!("data {{ vector<upper=0>[2] y; }} parameters {{ real m; }} model {{ y ~ normal({mean}, 1); }}")
    };
    let [plain, reused] = ["m", "mean(y)"].map(|mean| define(&text(mean)).unwrap());
    assert_eq!([plain.reused_observation(), reused.reused_observation()], [None, Some("y")]);
    assert_eq!(
        Model::without_observations(plain, json("{}"), 1).unwrap().predictions().unwrap().columns(),
        ["y.1", "y.2"]
    );
    assert!(Model::without_observations(reused, json("{}"), 1).is_err());
}

#[test]
fn refusals() {
    type Mode = fn(&Model) -> Result<Outputs, Fault>;
    let cases: [(Mode, &str); 9] = [
        (Model::log_likelihood, ""),
        (Model::log_likelihood, "y ~ multi_normal(x * b, identity_matrix(3));"),
        (Model::log_likelihood, "target += 2 * normal_lpdf(y | 0, s);"),
        (Model::log_likelihood, "for (i in 1:3) if (n[i] == 0) target += log(s); else n[i] ~ poisson(s);"),
        (Model::predictions, "log(y) ~ normal(0, s);"),
        (Model::predictions, "y ~ normal(0, s); target += normal_lccdf(y[1] | 0, s);"),
        (Model::prior_draws, "target += -dot_self(b);"),
        (Model::prior_draws, "sum(b) ~ normal(0, 1);"),
        (Model::prior_draws, "s ~ normal(0, 1);"),
    ];
    let refusal = |(mode, code): (Mode, &'static str)| {
        let run = |outputs: Outputs| outputs.evaluator().row(&[0.0; 3], &mut Rng::seed_from_u64(1), &mut [0.0; 3]);
        (code, mode(&regression(code)).and_then(run).expect_err(code).to_string())
    };
    let text = transcript(cases.map(refusal));
    insta::assert_snapshot!(text);
}

#[test]
fn a_prior_that_cannot_be_drawn_from_says_why() {
    for (text, complaint) in [
        (
            "functions { void prior_lp(real x) { x ~ std_normal(); } }
             parameters { real a; real b; } model { prior_lp(a); prior_lp(b); }",
            "cannot be drawn from",
        ),
        ("parameters { real<lower=20> a; } model { a ~ std_normal(); }", "lay within the limits"),
    ] {
        let model = model(text, "{}");
        let (point, mut row) = (vec![0.0; model.dimension()], vec![0.0; model.dimension()]);
        let run = |outputs: Outputs| outputs.evaluator().row(&point, &mut Rng::seed_from_u64(1), &mut row);
        let message = model.prior_draws().and_then(run).unwrap_err().to_string();
        assert!(message.contains(complaint), "{message}");
    }
}

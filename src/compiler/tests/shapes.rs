//! What the passes must make of common models.

use rand::{RngExt, SeedableRng};

use super::{check_against_interpreter, compile, gap, interpret};
use crate::compiler::model::{Listing, Model};
use crate::interface::data::{Data, Values, Variable};
use crate::interface::density::{Density, Part, Rng};

const DATA: &str = "data { int N; vector[N] x; vector[N] y; array[N] int b; array[N] int g; }";

/// `y` is `centre` plus noise of about `spread`, and there are 20 groups.
fn data(rows: usize, centre: f64, spread: f64) -> Data {
    let mut rng = Rng::seed_from_u64(1);
    let mut reals = |centre: f64, spread: f64| {
        Values::Reals((0..rows).map(|_| centre + rng.random_range(-spread..spread)).collect())
    };
    let (x, y) = (reals(0.0, 1.0), reals(centre, spread));
    let mut ints = |low, high| Values::Ints((0..rows).map(|_| rng.random_range(low..=high)).collect());
    let columns = [("x", x), ("y", y), ("b", ints(0, 1)), ("g", ints(1, 20))];
    columns.map(|(name, values)| (name.into(), Variable { shape: vec![rows], values, origin: "a test".into() })).into()
}

fn model(statements: &str, rows: usize) -> Model {
    let text = format!("{DATA} parameters {{ real a; real<lower=0> s; vector[20] u; }} model {{ {statements} }}");
    compile(&text, data(rows, 0.0, 1.0))
}

fn agrees(model: &Model) {
    let mut rng = Rng::seed_from_u64(2);
    let [point, direction] =
        [(); 2].map(|()| (0..model.facts().dimension).map(|_| rng.random_range(-1.0..1.0)).collect::<Vec<_>>());
    check_against_interpreter(model, &point, &[direction]).unwrap();
}

#[test]
fn code_is_the_same_size_for_a_thousand_rows_and_a_million() {
    let recurrence = "real v = s; for (n in 1:N) { y[n] ~ normal(a, sqrt(v)); v = s + 0.5 * v + square(y[n] - a); }";
    let size = |statements, rows| model(statements, rows).emit(Listing::Clif).lines().count();
    assert_eq!(size(recurrence, 1000), size(recurrence, 1_000_000));
    // A long loop of independent rows is cut into shards, which takes a few more instructions however long it is.
    let logistic = |rows| size("b ~ bernoulli_logit(a + s * x);", rows);
    assert_eq!(logistic(1000), logistic(10_000));
    assert!(logistic(1_000_000) < logistic(1000) + 60);
}

#[test]
fn sums_that_have_sufficient_statistics_cost_the_same_for_any_number_of_rows() {
    let models = [
        "y ~ normal(a + u[1] * x, s);",
        "y ~ normal(u[g] + a * x, s);",
        "vector[N] m; for (n in 1:N) m[n] = a + u[g[n]] * x[n]; target += -0.5 * dot_self((y - m) / s);",
        "for (n in 1:N) y[n] ~ normal(a, s * (1.5 + x[n]));",
        "exp(y) ~ lognormal(a, s);",
        "exp(y) ~ gamma(s, exp(u[g]));",
        "b ~ bernoulli_logit(a + u[g]);",
        "g ~ poisson_log(a + s * to_vector(b));",
        "for (n in 1:N) { if (b[n]) target += log_sum_exp(a, u[g[n]]); else x[n] ~ normal(0, s); }",
    ];
    for statements in models {
        let [few, many] = [2000, 20_000].map(|rows| model(statements, rows));
        assert!(many.facts().gradient_cost < 1.1 * few.facts().gradient_cost, "{statements}");
        agrees(&few);
    }
}

#[test]
fn a_loop_costs_what_its_vectorised_form_does() {
    let forms = [
        "b ~ bernoulli_logit(u[g] + a * x);",
        "for (n in 1:N) b[n] ~ bernoulli_logit(u[g[n]] + a * x[n]);",
        "vector[N] m; for (n in 1:N) m[n] = u[g[n]]; m += a * x; b ~ bernoulli_logit(m);",
    ];
    let costs = forms.map(|statements| model(statements, 3000).facts().gradient_cost);
    assert!(costs.iter().all(|&cost| gap(cost, costs[0]) < 0.05), "{costs:?}");
}

#[test]
fn a_matrix_that_does_not_change_in_a_loop_is_factored_once() {
    let model = model(
        "matrix[6, 6] S = add_diag(u[1:6] * u[7:12]' * u[7:12] * u[1:6]', s); for (n in 6:N) x[n - 5:n] ~ multi_normal(u[13:18], S);",
        200,
    );
    let ir = model.emit(Listing::Ir);
    assert!(ir.lines().any(|line| line.contains("= cholesky") && !line.starts_with("   ")), "{ir}");
    agrees(&model);
}

#[test]
fn collapsed_squares_keep_their_digits_when_the_mean_is_large() {
    let text = format!("{DATA} parameters {{ real a; real k; }} model {{ y ~ normal(a + k * x, 1e-4); }}");
    let model = compile(&text, data(5000, 2e6, 1e-4));
    assert!(model.facts().gradient_cost < 100.0);
    let point = [2e6 + 1e-6, 0.0];
    let value = model.evaluator(Part::Posterior).unwrap().value(&point).unwrap();
    assert!(gap(value, interpret(&model, &point)) < 1e-12);
}

#[test]
fn shards_add_up_to_the_whole_on_any_number_of_threads() {
    let model = model("u ~ normal(0, s); b ~ bernoulli_logit(u[g] + a * x);", 200_000);
    assert!(model.emit(Listing::Ir).contains("real[23]"), "the input should end with a shard's number");
    agrees(&model);
    let gradient_on = |threads| {
        let mut gradient = vec![0.0; 22];
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        (pool.install(|| model.evaluator(Part::Posterior).unwrap().gradient(&[0.3; 22], &mut gradient)), gradient)
    };
    assert_eq!(gradient_on(1), gradient_on(3));
}

#[test]
fn ir_and_gradient_snapshots() {
    let models = [
        ("logistic", "b ~ bernoulli_logit(a * x);"),
        ("recurrence", "real level = a; for (n in 1:N) { target += -square(y[n] - level); level = s * level + x[n]; }"),
        ("unbounded_loop", "real v = a; while (v > 1) v = log(v); target += v;"),
    ];
    for (name, statements) in models {
        let model = model(statements, 1000);
        let [ir, gradient] = [Listing::Ir, Listing::Gradient].map(|stage| model.emit(stage));
        insta::assert_snapshot!(name, format!("{statements}\n\n{ir}\n{gradient}"));
    }
}

#[test]
fn arithmetic_on_data_is_rounded_as_written_however_it_is_run() {
    let count = "int early = 0; for (n in 1:N) early += n / 10.0 - 0.1 * n < 0;";
    let text = format!("{DATA} transformed data {{ {count} }} parameters {{ real a; }} model {{ target += early; }}");
    for rows in [50, 100_000] {
        let expected = (1..=rows).filter(|&n| n as f64 / 10.0 - 0.1 * (n as f64) < 0.0).count();
        assert_eq!(interpret(&compile(&text, data(rows, 0.0, 1.0)), &[0.0]), expected as f64);
    }
}

#[test]
fn a_function_of_few_values_is_tabulated_inside_a_declared_derivative() {
    let model = model("for (n in 1:N) target += student_t_lcdf(y[n] | exp(u[g[n]]), a, s);", 300);
    assert!(model.emit(Listing::Ir).contains("allocate table"));
    agrees(&model);
}

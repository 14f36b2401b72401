//! What the pass makes of the worked example, and the data on which each of its steps could go wrong.

use crate::compiler::ir::Statement;
use crate::compiler::model::{Model, Pipeline};
use crate::compiler::tests::{check_against_interpreter, compile_with};
use crate::interface::data::Data;

/// A model of 1,000 rows, optimised no further than this pass, which must agree with the interpreter at `point`.
fn regrouped(parameters: &str, statements: &str, point: &[f64]) -> Model {
    let data = "int N = 1000; vector[N] x = sin(linspaced_vector(N, 1, N)); vector[N] y = cos(3 * x);
        array[N] int g; array[N] int seen; array[N] int count; matrix[N, 20] X;
        for (n in 1:N) { g[n] = n % 3 + 1; seen[n] = n % 5 > 1; count[n] = n % 7; for (k in 1:20) X[n, k] = sin(n * k * k); }
        vector[N] stamp = 1.7e9 + x / 100; vector[N] filled = y + 1e20 * (1 - to_vector(seen));";
    let text = format!("transformed data {{ {data} }} parameters {{ {parameters} }} model {{ {statements} }}");
    let model = compile_with(&text, Data::default(), &Pipeline::full().stopping_after("rows"));
    check_against_interpreter(&model, point, &[]).unwrap();
    model
}

fn longest_loop(model: &Model) -> i64 {
    let (program, mut longest) = (model.posterior().finished_gradient(), 0);
    program.walk(|statement| {
        if let Statement::For { end, .. } = *statement {
            longest = longest.max(program.as_int(end).unwrap_or(0));
        }
    });
    longest
}

#[test]
fn the_worked_example_leaves_a_row_for_each_group() {
    let statements = "vector[N] eta; for (n in 1:N) eta[n] = a + u[g[n]];
        for (n in 1:N) if (seen[n]) count[n] ~ poisson_log(eta[n]); else y[n] ~ normal(eta[n] + b * x[n], s);";
    let parameters = "real a; real b; real<lower=0> s; vector[3] u;";
    assert_eq!(longest_loop(&regrouped(parameters, statements, &[0.1, 0.2, 0.3, 0.4, 0.5, 0.6])), 3);
}

#[test]
fn a_product_that_is_changed_in_place_keeps_its_copy() {
    for change in ["m[2:N] = m[1:N - 1];", "m = reverse(m);", "for (n in 2:N) m[n] = m[n - 1] + x[n];"] {
        regrouped("vector[20] b;", &format!("vector[N] m = X * b; {change} y ~ normal(m, 1);"), &[0.3; 20]);
    }
}

#[test]
fn rows_of_no_weight_cost_no_digits() {
    let statements = "for (n in 1:N) target += seen[n] * normal_lpdf(filled[n] | u[g[n]], 2);";
    assert_eq!(longest_loop(&regrouped("vector[3] u;", statements, &[0.1, 0.2, 0.3])), 3);
}

#[test]
fn merged_differences_keep_their_digits() {
    let model = regrouped("real origin; real<lower=0> s;", "target += -s * (stamp - origin);", &[1.7e9 - 0.02, 4.0]);
    assert!(longest_loop(&model) <= 1);
}

#[test]
fn an_index_is_not_used_where_its_branch_is_not_taken() {
    regrouped("real a;", "for (n in 1:N) if (a * n > 1e9) target += exp(a * x[1000000000 * g[n]]);", &[0.5]);
}

#[test]
fn wide_regressions_collapse_in_any_wording() {
    for statements in ["y ~ normal(X * b, 2);", "for (n in 1:N) y[n] ~ normal(X[n] * b, 2);"] {
        assert!(longest_loop(&regrouped("vector[20] b;", statements, &[0.3; 20])) <= 21, "{statements}");
    }
}

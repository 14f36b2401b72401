//! Transforms, linear algebra, multivariate distributions and solvers, through the whole compiler.

mod draws;
mod solvers;
mod transforms;

use crate::scalars::{compile, evaluate};

#[track_caller]
fn assert_close(found: &[f64], exact: &[f64], limit: f64, what: &str) {
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= limit * (1.0 + b.abs());
    assert!(found.len() == exact.len() && found.iter().zip(exact).all(is_close), "{what}: {found:?} for {exact:?}");
}

/// Small matrices are unrolled, and larger ones go to the routines.
#[test]
fn functions_match_exact_values_and_slopes() {
    for line in include_str!("reference.tsv").lines().skip(1) {
        let (expression, numbers) = line.split_once('\t').unwrap();
        let numbers: Vec<f64> = numbers.split('\t').map(|number| number.parse().unwrap()).collect();
        let text = include_str!("inputs.vmc").replace("EXPRESSION", expression);
        for (size, exact) in [3, 6].into_iter().zip(numbers.chunks(2)) {
            let (value, gradient) = evaluate(&compile(&text, &format!("{{\"K\": {size}}}")), &[0.25]);
            assert_close(&[value, gradient[0]], exact, 1e-11, expression);
        }
    }
}

#[test]
fn matrices_outside_the_domain_reject_the_point() {
    let terms = [
        "multi_normal_lpdf([0, 0] | [0, 0], [[1, 2 * t], [2 * t, 1]])",
        "multi_normal_lpdf([0, 0] | [0, 0], [[9, t], [0, 9]])",
        "multi_normal_cholesky_lpdf({[0, 0]} | [0, 0], [[1, t], [t, 1]])",
        "multi_normal_cholesky_lpdf([0, 0] | [0, 0], [[1 - t, 0], [t, 1]])",
        "eigenvalues_sym([[1, t], [0, 1]])[1]",
        "categorical_lpmf(1 | [0.5, 0.5 + t]')",
        "ordered_logistic_lpmf(1 | 0, [0, 0.5 - t]')",
        "wishart_lpdf(identity_matrix(2) | 1.5 - t, identity_matrix(2))",
        "lkj_corr_lpdf([[1 + t, 0], [0, 1]] | 2)",
    ];
    for term in terms {
        let model = compile(&format!("parameters {{ real t; }} model {{ target += {term}; }}"), "{}");
        assert!(evaluate(&model, &[0.0]).0.is_finite(), "{term}");
        assert_eq!(evaluate(&model, &[1.0]).0, f64::NEG_INFINITY, "{term}");
    }
}

#[test]
fn rounding_above_the_diagonal_is_ignored_where_stan_ignores_it() {
    let text = "parameters { real t; } model {
        matrix[2, 2] L = [[1, 1e-17], [tanh(t), 1 / cosh(t)]];
        target += multi_normal_cholesky_lpdf([1, tanh(t)] | [0, 0], L) + cholesky_factor_corr_unconstrain(L)[1];
    }";
    let (value, gradient) = evaluate(&compile(text, "{}"), &[0.5]);
    let exact = [(0.5f64.cosh() / std::f64::consts::TAU).ln(), 1.0 + 0.5f64.tanh()];
    assert_close(&[value, gradient[0]], &exact, 1e-13, text);
}

#[test]
fn empty_matrices_add_nothing() {
    let text = "parameters { real t; matrix[0, 0] A; vector[0] v; } model {
        array[0] vector[2] none;
        target += t + log_determinant(A) + sum(inverse(A)) + sum(matrix_exp(A)) + sum(eigenvalues_sym(A));
        target += multi_normal_lpdf(v | v, A) + multi_normal_lpdf(none | [t, t], identity_matrix(2));
    }";
    assert_eq!(evaluate(&compile(text, "{}"), &[2.0]), (2.0, vec![1.0]));
}

//! Each constraint: Stan's values, a Jacobian term that matches the map, and an inverse.

use nalgebra::DMatrix;
use vinemc::interface::density::{Density, Part};

use super::assert_close;
use crate::scalars::{compile, evaluate, generate};

fn point(dimension: usize) -> Vec<f64> {
    (1..=dimension).map(|index| 0.1 * index as f64).collect()
}

fn constrained(model: &dyn Density, point: &[f64]) -> Vec<f64> {
    let mut values = vec![0.0; model.facts().parameter_names.len()];
    model.evaluator(Part::Posterior).unwrap().constrain(point, &mut values).unwrap();
    values
}

/// Stan 2.39's log density and first values at 0.1, 0.2 and so on, which pin the order of the free coordinates.
#[test]
fn values_are_stans() {
    let cases: [(&str, f64, &[f64]); 8] = [
        ("simplex[4]", -4.921188, &[0.312041, 0.27089, 0.227574]),
        ("sum_to_zero_vector[4]", 0.0, &[0.238963, 0.097542, -0.076697]),
        ("sum_to_zero_matrix[3, 4]", 0.0, &[-0.059022, -0.159285, 0.218307, 0.00852, 0.125245, -0.133766, 0.094054]),
        ("unit_vector[3]", -0.07, &[0.267261, 0.534522]),
        ("corr_matrix[4]", -1.211277, &[1.0, 0.099668, 0.197375, 0.291313, 0.099668, 1.0, 0.390292, 0.468908]),
        ("cov_matrix[3]", 4.579442, &[1.221403, 0.221034, 0.442068, 0.221034, 1.862119, 0.754929]),
        ("cholesky_factor_corr[4]", -1.170697, &[1.0, 0.099668, 0.197375, 0.379949, 0.0, 0.995021, 0.285582]),
        ("cholesky_factor_cov[4, 3]", 1.0, &[1.105171, 0.2, 0.4, 0.7, 0.0, 1.349859, 0.5, 0.8]),
    ];
    for (declaration, log_density, first) in cases {
        let model = compile(&format!("parameters {{ {declaration} x; }}"), "{}");
        let point = point(model.facts().dimension);
        assert_close(&[evaluate(&model, &point).0], &[log_density], 1e-6, declaration);
        assert_close(&constrained(&model, &point)[..first.len()], first, 1e-6, declaration);
    }
}

#[test]
fn jacobian_terms_match_the_maps() {
    // With the elements, counted down the columns, that determine the rest.
    let cases: [(&str, &[usize]); 12] = [
        ("vector<lower=1>[2]", &[0, 1]),
        ("vector<upper=1>[2]", &[0, 1]),
        ("vector<lower=[-1, negative_infinity(), 2]', upper=[3, 0, positive_infinity()]'>[3]", &[0, 1, 2]),
        ("vector<offset=1, multiplier=3>[2]", &[0, 1]),
        ("ordered[3]", &[0, 1, 2]),
        ("positive_ordered[3]", &[0, 1, 2]),
        ("simplex[4]", &[0, 1, 2]),
        ("row_stochastic_matrix[2, 3]", &[0, 1, 2, 3]),
        ("column_stochastic_matrix[3, 2]", &[0, 1, 3, 4]),
        ("corr_matrix[4]", &[1, 2, 3, 6, 7, 11]),
        ("cholesky_factor_corr[4]", &[1, 2, 3, 6, 7, 11]),
        ("cov_matrix[3]", &[0, 1, 2, 4, 5, 8]),
    ];
    for (declaration, free) in cases {
        let model = compile(&format!("parameters {{ {declaration} x; }}"), "{}");
        let (size, mut point) = (free.len(), point(free.len()));
        point[..2].copy_from_slice(&[0.0, -0.7]);
        let moved = |column: usize| {
            [1e-5, -1e-5]
                .map(|step| (0..size).map(|k| point[k] + if k == column { step } else { 0.0 }).collect::<Vec<_>>())
        };
        let jacobian = DMatrix::from_fn(size, size, |row, column| {
            let [above, below] = moved(column).map(|at| constrained(&model, &at)[free[row]]);
            (above - below) / 2e-5
        });
        let slopes = (0..size).map(|column| moved(column).map(|at| evaluate(&model, &at).0));
        let (value, gradient) = evaluate(&model, &point);
        assert_close(&[value], &[jacobian.determinant().abs().ln()], 1e-8, declaration);
        assert_close(
            &gradient,
            &slopes.map(|[above, below]| (above - below) / 2e-5).collect::<Vec<_>>(),
            1e-8,
            declaration,
        );
    }
}

#[test]
fn unconstraining_undoes_constraining() {
    let (vectors, matrices) = ("{y[1:3], y[4:6]}", "to_matrix(y, 2, 3)");
    let cases = [
        ("lower_bound", "y, 1", ", 1"),
        ("upper_bound", "y, 1", ", 1"),
        ("lower_upper_bound", "y, -1, 2", ", -1, 2"),
        ("lower_upper_bound", "y, negative_infinity(), 2", ", negative_infinity(), 2"),
        ("offset_multiplier", "y, 1, 2", ", 1, 2"),
        ("ordered", "y", ""),
        ("positive_ordered", vectors, ""),
        ("simplex", vectors, ""),
        ("sum_to_zero", "y", ""),
        ("sum_to_zero", matrices, ""),
        ("stochastic_row", matrices, ""),
        ("stochastic_column", matrices, ""),
        ("corr_matrix", "y, 4", ""),
        ("cov_matrix", "{y}, 3", ""),
        ("cholesky_factor_corr", "y, 4", ""),
        ("cholesky_factor_cov", "y, 6, 1", ""),
    ];
    for (name, arguments, bounds) in cases {
        let back = format!("{name}_unconstrain({name}_constrain({arguments}){bounds})");
        let flat = match arguments {
            _ if arguments == vectors => format!("append_row({back}[1], {back}[2])"),
            _ if arguments.starts_with('{') => format!("{back}[1]"),
            _ => format!("to_vector({back})"),
        };
        let text = format!("parameters {{ vector[6] y; }} generated quantities {{ vector[6] back = {flat}; }}");
        assert_close(&generate(&compile(&text, "{}"), &point(6)), &point(6), 1e-13, &back);
    }
}

#[test]
fn far_coordinates_keep_finite_densities() {
    for (declaration, slope) in [("real<lower=0, upper=1>", 1.0), ("simplex[2]", 2f64.sqrt()), ("corr_matrix[2]", 2.0)]
    {
        let model = compile(&format!("parameters {{ {declaration} x; }}"), "{}");
        for sign in [-1.0, 1.0] {
            let (value, gradient) = evaluate(&model, &[900.0 * sign]);
            assert_close(&[value], &[-900.0 * slope], 1e-3, declaration);
            assert_close(&gradient, &[-sign * slope], 1e-14, declaration);
        }
    }
}

//! Arithmetic on whole columns of numbers, for fitting proposals with SIMD kernels.

use nalgebra::{DMatrix, DVector};

use crate::math::simd::dot;

pub fn column(columns: &DMatrix<f64>, index: usize) -> &[f64] {
    &columns.as_slice()[index * columns.nrows()..][..columns.nrows()]
}

pub fn times(mut values: Vec<f64>, factors: &[f64]) -> Vec<f64> {
    values.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
    values
}

/// Applies a SIMD kernel.
pub fn kernel(function: fn(&[f64], &mut [f64]), input: impl Iterator<Item = f64>) -> Vec<f64> {
    let input: Vec<f64> = input.collect();
    let mut output = vec![0.0; input.len()];
    function(&input, &mut output);
    output
}

/// Solves `X' W X b = X' targets`, where `X` has the columns `design` and `W` the diagonal `weights`.
pub fn solve_weighted(design: &[Vec<f64>], weights: &[f64], targets: &[f64]) -> Option<DVector<f64>> {
    let (mut gram, mut weighted) = (DMatrix::zeros(design.len(), design.len()), weights.to_vec());
    for (row, values) in design.iter().enumerate() {
        weighted.iter_mut().zip(values).zip(weights).for_each(|((product, value), weight)| *product = value * weight);
        (0..=row).for_each(|other| gram[(row, other)] = dot(&weighted, &design[other]));
        // Keeps nearly equal columns from cancelling with huge coefficients.
        gram[(row, row)] *= 1.001;
    }
    let sums = DVector::from_iterator(design.len(), design.iter().map(|values| dot(values, targets)));
    Some(gram.cholesky()?.solve(&sums))
}

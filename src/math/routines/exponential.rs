//! The matrix exponential, by scaling, a Taylor polynomial and squaring.

use super::{Matrix, carve, multiply, transpose};
use crate::math::simd::{self, Update};

/// Five groups of four terms reach double precision for norms up to 1.
const GROUPS: usize = 5;
const INVERSE_FACTORIALS: [f64; 4 * GROUPS] = {
    let (mut terms, mut k) = ([1.0; 4 * GROUPS], 1);
    while k < terms.len() {
        terms[k] = terms[k - 1] / k as f64;
        k += 1;
    }
    terms
};

pub fn exponential(a: Matrix, output: &mut [f64], store: &mut Vec<f64>) {
    let work = carve(store, [output.len(); 6]);
    work[0].copy_from_slice(a.data);
    output.copy_from_slice(evaluate(a.rows, work));
}

/// The adjoint is the derivative of the exponential at `a'` in the direction of the weights.
pub fn add_adjoint(a: Matrix, weights: Matrix, sums: &mut [f64], store: &mut Vec<f64>) {
    let work = carve(store, [2 * sums.len(); 6]);
    transpose(a, work[0]);
    work[0][sums.len()..].copy_from_slice(weights.data);
    simd::axpy(1.0, &evaluate(a.rows, work)[sums.len()..], sums);
}

/// Each slice holds a matrix, which its derivative may follow.
fn product(size: usize, a: &[f64], b: &[f64], output: &mut [f64], update: Update) {
    let cells = size * size;
    multiply(Matrix::square(a, size), Matrix::new(b, size, b.len() / size), output, update);
    if a.len() > cells {
        multiply(Matrix::square(&a[cells..], size), Matrix::square(b, size), &mut output[cells..], Update::Add);
    }
}

fn evaluate(size: usize, [a, square, cube, fourth, mut sum, mut next]: [&mut [f64]; 6]) -> &[f64] {
    let norms = a.chunks_exact(size).take(size).map(|column| column.iter().map(|x| x.abs()).sum());
    let norm = norms.fold(1.0, f64::max);
    let squarings = if norm.is_finite() { norm.log2().ceil() as i32 } else { 0 };
    let scale = 0.5f64.powi(squarings);
    a.iter_mut().for_each(|x| *x *= scale);
    product(size, a, a, square, Update::Replace);
    product(size, square, a, cube, Update::Replace);
    product(size, square, square, fourth, Update::Replace);
    for group in (0..GROUPS).rev() {
        let terms = &INVERSE_FACTORIALS[4 * group..];
        for (k, cell) in next.iter_mut().enumerate() {
            *cell = terms[1] * a[k] + terms[2] * square[k] + terms[3] * cube[k];
        }
        (0..size).for_each(|k| next[k * (size + 1)] += terms[0]);
        if group + 1 < GROUPS {
            product(size, fourth, sum, next, Update::Add);
        }
        (sum, next) = (next, sum);
    }
    for _ in 0..squarings {
        product(size, sum, sum, next, Update::Replace);
        (sum, next) = (next, sum);
    }
    sum
}

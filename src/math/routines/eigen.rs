//! Eigenvectors of a symmetric matrix, by reduction to a tridiagonal one and implicit QR steps (Golub and Van Loan,
//! section 8.3). Their signs depend on the method, and this one gives the signs that Stan does.

use super::orthogonal::{copy_scaled, make_reflection, reflect, weighted_ratio};
use super::{Matrix, carve, multiply, set_identity};
use crate::math::simd::{self, Update};

/// The last result, since models ask for a matrix's vectors and its values in separate calls.
#[derive(Default)]
pub struct Decomposition {
    pub(super) matrix: Vec<f64>,
    result: Vec<f64>,
    converged: bool,
}

impl Decomposition {
    /// Writes the vectors and then the values, and returns whether they converged.
    pub fn write(&mut self, a: Matrix, output: &mut [f64], store: &mut Vec<f64>) -> bool {
        if self.matrix != a.data {
            a.data.clone_into(&mut self.matrix);
            self.result.resize(output.len(), 0.0);
            let (vectors, values) = self.result.split_at_mut(a.data.len());
            let [work, beside, taus] = carve(store, [a.data.len(), a.rows, a.rows]);
            let scale = copy_scaled(a, work);
            tridiagonalize(work, values, beside, taus, vectors);
            self.converged = diagonalize(values, beside, vectors);
            sort_columns(values, vectors);
            values.iter_mut().for_each(|value| *value *= scale);
        }
        output.copy_from_slice(&self.result);
        self.converged
    }
}

/// Columns `i < j` of a matrix.
fn column_pair(cells: &mut [f64], rows: usize, i: usize, j: usize) -> (&mut [f64], &mut [f64]) {
    let (left, right) = cells.split_at_mut(j * rows);
    (&mut left[i * rows..][..rows], &mut right[..rows])
}

fn sort_columns(values: &mut [f64], vectors: &mut [f64]) {
    for i in 0..values.len() {
        let least = (i + 1..values.len()).fold(i, |least, j| if values[j] < values[least] { j } else { least });
        if least != i {
            values.swap(i, least);
            let (left, right) = column_pair(vectors, values.len(), i, least);
            left.swap_with_slice(right);
        }
    }
}

fn tridiagonalize(work: &mut [f64], diagonal: &mut [f64], beside: &mut [f64], taus: &mut [f64], basis: &mut [f64]) {
    let size = diagonal.len();
    for k in 0..size - 1 {
        let (done, later) = work.split_at_mut((k + 1) * size);
        let (v, w) = (&mut done[k * size + k + 1..], &mut diagonal[k + 1..]);
        (taus[k], beside[k]) = make_reflection(v);
        for (cell, column) in w.iter_mut().zip(later.chunks_exact(size)) {
            *cell = taus[k] * simd::dot(&column[k + 1..], v);
        }
        simd::axpy(-0.5 * taus[k] * simd::dot(w, v), v, w);
        for (j, column) in later.chunks_exact_mut(size).enumerate() {
            for (cell, (x, y)) in column[k + 1..].iter_mut().zip(v.iter().zip(&*w)) {
                *cell -= x * w[j] + y * v[j];
            }
        }
    }
    diagonal.iter_mut().zip(work.iter().step_by(size + 1)).for_each(|(value, cell)| *value = *cell);
    set_identity(basis, size);
    for k in (0..size - 1).rev() {
        reflect(&work[k * size..][k + 1..size], taus[k], &mut basis[(k + 1) * size..], size);
    }
}

fn diagonalize(diagonal: &mut [f64], beside: &mut [f64], basis: &mut [f64]) -> bool {
    let size = diagonal.len();
    let (mut start, mut end) = (0, size - 1);
    for _ in 0..=30 * size {
        for k in start..end {
            if (beside[k] / f64::EPSILON).powi(2) <= diagonal[k].abs() + diagonal[k + 1].abs() {
                beside[k] = 0.0;
            }
        }
        while end > 0 && beside[end - 1] == 0.0 {
            end -= 1;
        }
        if end == 0 {
            return true;
        }
        start = (1..end).rev().find(|&k| beside[k - 1] == 0.0).unwrap_or(0);
        qr_step(&mut diagonal[start..=end], &mut beside[start..end], &mut basis[start * size..], size);
    }
    false
}

/// Chases a bulge down an unreduced tridiagonal block, from Wilkinson's shift.
fn qr_step(diagonal: &mut [f64], beside: &mut [f64], basis: &mut [f64], size: usize) {
    let last = beside.len();
    let (half_gap, corner) = (0.5 * (diagonal[last - 1] - diagonal[last]), beside[last - 1]);
    let shift = diagonal[last] - corner * (corner / (half_gap + half_gap.hypot(corner).copysign(half_gap)));
    let (mut x, mut bulge) = (diagonal[0] - shift, beside[0]);
    for k in 0..last {
        if bulge == 0.0 {
            return;
        }
        let squares = x * x + bulge * bulge;
        let length = if squares > 1e-290 { squares.sqrt() } else { x.hypot(bulge) };
        let (cosine, sine) = (x / length, -bulge / length);
        let (first, second, mixed) = (diagonal[k], diagonal[k + 1], beside[k]);
        let (upper, lower) = (sine * first + cosine * mixed, sine * mixed + cosine * second);
        diagonal[k] = cosine * (cosine * first - sine * mixed) - sine * (cosine * mixed - sine * second);
        diagonal[k + 1] = sine * upper + cosine * lower;
        beside[k] = cosine * upper - sine * lower;
        if k > 0 {
            beside[k - 1] = length;
        }
        if k + 1 < last {
            (x, bulge) = (beside[k], -sine * beside[k + 1]);
            beside[k + 1] *= cosine;
        }
        let (left, right) = column_pair(basis, size, k, k + 1);
        simd::rotate(left, right, cosine, sine);
    }
}

/// Adds a symmetric matrix, since only symmetric changes to the input have a meaning.
pub fn add_adjoint(output: Matrix, weights: Matrix, sums: &mut [f64], store: &mut Vec<f64>) {
    let size = output.rows;
    let (vectors, values) = (Matrix::square(output.data, size), &output.data[size * size..]);
    let [core, half] = carve(store, [size * size; 2]);
    multiply(vectors.transposed(), Matrix::square(weights.data, size), core, Update::Replace);
    for j in 0..size {
        core[j * (size + 1)] = weights.data[size * size + j];
        for i in 0..j {
            let turn = weighted_ratio(0.5 * (core[i + j * size] - core[j + i * size]), values[j] - values[i]);
            (core[i + j * size], core[j + i * size]) = (turn, turn);
        }
    }
    multiply(vectors, Matrix::square(core, size), half, Update::Replace);
    multiply(Matrix::square(half, size), vectors.transposed(), sums, Update::Add);
}

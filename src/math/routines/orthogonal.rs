//! QR and singular value decompositions, and the reflections that they share with `eigen`.

use std::mem::MaybeUninit;

use faer::dyn_stack::MemStack;
use faer::linalg::svd::{ComputeSvdVectors, svd_scratch};
use faer::{MatMut, Par};

use super::{Matrix, carve, multiply};
use crate::math::simd::{self, Strided, Update};

/// Replaces `x` with the `v` of a reflection `I - tau v v'` that takes `x` to `beta` times the first unit vector.
/// Returns `(tau, beta)`. The signs are LAPACK's.
pub fn make_reflection(x: &mut [f64]) -> (f64, f64) {
    let (first, rest) = (std::mem::replace(&mut x[0], 1.0), simd::dot(&x[1..], &x[1..]));
    if rest <= f64::MIN_POSITIVE {
        return (0.0, first);
    }
    let beta = (first * first + rest).sqrt() * if first >= 0.0 { -1.0 } else { 1.0 };
    x[1..].iter_mut().for_each(|cell| *cell /= first - beta);
    ((beta - first) / beta, beta)
}

/// Reflects the last `v.len()` rows of each column.
pub fn reflect(v: &[f64], tau: f64, columns: &mut [f64], rows: usize) {
    for column in columns.chunks_exact_mut(rows) {
        let tail = &mut column[rows - v.len()..];
        simd::axpy(-tau * simd::dot(v, tail), v, tail);
    }
}

/// Copies a matrix, scaled so that squares of its elements cannot overflow, and returns the scale.
pub fn copy_scaled(a: Matrix, copy: &mut [f64]) -> f64 {
    let largest = a.data.iter().fold(0.0, |largest, x| x.abs().max(largest));
    let scale = if largest > 0.0 { largest } else { 1.0 };
    copy.iter_mut().zip(a.data).for_each(|(cell, x)| *cell = x / scale);
    scale
}

/// Zero where the weight is, so that equal or zero eigenvalues matter only if their vectors are used.
pub fn weighted_ratio(weight: f64, divisor: f64) -> f64 {
    if weight == 0.0 { 0.0 } else { weight / divisor }
}

pub fn thin_q(a: Matrix, q: &mut [f64], store: &mut Vec<f64>) {
    let [work, taus, signs] = carve(store, [a.data.len(), a.columns, a.columns]);
    copy_scaled(a, work);
    let rows = a.rows;
    for k in 0..taus.len() {
        let (done, later) = work.split_at_mut((k + 1) * rows);
        let v = &mut done[k * rows + k..];
        (taus[k], signs[k]) = make_reflection(v);
        reflect(v, taus[k], later, rows);
    }
    q.fill(0.0);
    for k in (0..taus.len()).rev() {
        q[k * rows + k] = if signs[k] < 0.0 { -1.0 } else { 1.0 };
        reflect(&work[k * rows..][k..rows], taus[k], &mut q[k * rows..], rows);
    }
}

/// For weights W, the adjoint is `(W - Q M) R^-T`, where M mirrors the lower triangle of `W' Q`.
pub fn add_thin_q_adjoint(a: Matrix, q: Matrix, weights: Matrix, sums: &mut [f64], store: &mut Vec<f64>) {
    let size = a.columns;
    let [r, mirror, result] = carve(store, [size * size, size * size, sums.len()]);
    multiply(q.transposed(), a, r, Update::Replace);
    multiply(weights.transposed(), q, mirror, Update::Replace);
    for j in 0..size {
        for i in j..size {
            mirror[i + j * size] *= -1.0;
            mirror[j + i * size] = mirror[i + j * size];
        }
    }
    result.copy_from_slice(weights.data);
    multiply(q, Matrix::square(mirror, size), result, Update::Add);
    simd::solve_from_right(result, a.rows, Strided::dense(r, size).transposed(), size, false);
    simd::axpy(1.0, result, sums);
}

/// Returns whether it converged. The largest element of each column of V is positive.
pub fn svd(a: Matrix, output: &mut [f64], memory: &mut Vec<MaybeUninit<u8>>) -> bool {
    let (rows, size, thin) = (a.rows, a.columns, ComputeSvdVectors::Thin);
    let needed = svd_scratch::<f64>(rows, size, thin, thin, Par::Seq, Default::default());
    memory.resize(needed.unaligned_bytes_required(), MaybeUninit::uninit());
    let (u, rest) = MatMut::from_column_major_slice_mut(output, rows + size + 1, size).split_at_row_mut(rows);
    let (v, values) = rest.split_at_row_mut(size);
    let (values, stack) = (values.row_mut(0).transpose_mut().as_diagonal_mut(), MemStack::new(memory));
    let result = faer::linalg::svd::svd(a.view(), values, Some(u), Some(v), Par::Seq, stack, Default::default());
    for column in output.chunks_exact_mut(rows + size + 1) {
        let vectors = &mut column[..rows + size];
        let largest =
            vectors[rows..].iter().fold(0.0f64, |largest, &x| if x.abs() > largest.abs() { x } else { largest });
        vectors.iter_mut().for_each(|x| *x *= largest.signum());
    }
    result.is_ok()
}

/// After Townsend (2016), "Differentiating the singular value decomposition".
pub fn add_svd_adjoint(output: Matrix, weights: Matrix, sums: &mut [f64], store: &mut Vec<f64>) {
    let size = output.columns;
    let (rows, square) = (output.rows - size - 1, size * size);
    let [u, u_weights, v, v_weights, left, right, core] =
        carve(store, [rows * size, rows * size, square, square, square, square, square]);
    for (stacked, top, middle) in [(output, &mut *u, &mut *v), (weights, &mut *u_weights, &mut *v_weights)] {
        for (k, column) in stacked.data.chunks_exact(output.rows).enumerate() {
            top[k * rows..][..rows].copy_from_slice(&column[..rows]);
            middle[k * size..][..size].copy_from_slice(&column[rows..rows + size]);
        }
    }
    let (u, v, last) = (Matrix::new(u, rows, size), Matrix::square(v, size), |k| (k + 1) * output.rows - 1);
    multiply(u.transposed(), Matrix::new(u_weights, rows, size), left, Update::Replace);
    multiply(v.transposed(), Matrix::square(v_weights, size), right, Update::Replace);
    for j in 0..size {
        let value = output.data[last(j)];
        for i in 0..size {
            let (cell, mirror, other) = (i + j * size, j + i * size, output.data[last(i)]);
            let turn = (left[cell] - left[mirror]) * value + (right[cell] - right[mirror]) * other;
            let within =
                if i == j { weights.data[last(j)] } else { weighted_ratio(turn, (value - other) * (value + other)) };
            core[cell] = within - weighted_ratio(left[cell], value);
        }
        u_weights[j * rows..][..rows].iter_mut().for_each(|weight| *weight = weighted_ratio(*weight, value));
    }
    multiply(u, Matrix::square(core, size), u_weights, Update::Add);
    multiply(Matrix::new(u_weights, rows, size), v.transposed(), sums, Update::Add);
}

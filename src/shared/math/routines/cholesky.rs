//! The Cholesky factor and its adjoint, after Murray (2016), "Differentiation of the Cholesky decomposition".

use std::mem::MaybeUninit;

use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor::cholesky_in_place;
use faer::linalg::triangular_solve::solve_upper_triangular_in_place;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, Par};

use super::multiply::large;
use super::{Matrix, carve, transpose};
use crate::shared::math::simd::{self, Strided, Update};

/// The largest size at which our kernel beats faer.
const SMALL: usize = 96;
const BLOCK: usize = 32;

/// Returns whether `a` is positive definite.
pub fn factor(a: Matrix, output: &mut [f64]) -> bool {
    let size = a.rows;
    output.copy_from_slice(a.data);
    if size <= SMALL {
        return simd::cholesky(output, size);
    }
    // One small allocation is nothing beside a factorisation of this size.
    let mut memory = vec![MaybeUninit::uninit(); 8 * size + 512];
    let view = MatMut::from_column_major_slice_mut(output, size, size);
    let result = cholesky_in_place(view, Default::default(), Par::Seq, MemStack::new(&mut memory), Default::default());
    for column in 1..size {
        output[column * size..][..column].fill(0.0);
    }
    result.is_ok()
}

/// Adds to the lower triangle alone, since the factor depends on nothing else.
pub fn add_adjoint(factor: Matrix, weights: Matrix, sums: &mut [f64], store: &mut Vec<f64>) {
    let size = factor.rows;
    let small = size.min(BLOCK).pow(2);
    let [all, diagonal, block, spare] = carve(store, [size * size, small, small, small]);
    all.copy_from_slice(weights.data);
    if size <= BLOCK {
        symmetric_adjoint(factor, all, spare);
    } else {
        let mut all = MatMut::from_column_major_slice_mut(all, size, size);
        for start in (0..size).step_by(BLOCK).rev() {
            let width = BLOCK.min(size - start);
            let (row, own, under_row, under) =
                factor.view().submatrix(start, 0, size - start, start + width).split_at(width, start);
            let (mut row_sum, mut own_sum, under_row_sum, mut under_sum) =
                all.rb_mut().submatrix_mut(start, 0, size - start, start + width).split_at_mut(width, start);
            solve_upper_triangular_in_place(own.transpose(), under_sum.rb_mut().transpose_mut(), Par::Seq);
            large(under_row_sum, Accum::Add, under_sum.rb(), row, -1.0);
            large(own_sum.rb_mut(), Accum::Add, under_sum.rb().transpose(), under, -1.0);
            let block = &mut block[..width * width];
            for j in 0..width {
                for i in 0..width {
                    (diagonal[i + j * width], block[i + j * width]) = (own[(i, j)], own_sum[(i, j)]);
                }
            }
            symmetric_adjoint(Matrix::square(diagonal, width), block, &mut spare[..width * width]);
            let block = Matrix::square(block, width).view();
            own_sum.copy_from(block);
            large(row_sum.rb_mut(), Accum::Add, under_sum.rb().transpose(), under_row, -1.0);
            large(row_sum, Accum::Add, block, row, -1.0);
        }
    }
    for (j, (sums, terms)) in sums.chunks_exact_mut(size).zip(all.chunks_exact(size)).enumerate() {
        sums[j] += 0.5 * terms[j];
        sums[j + 1..].iter_mut().zip(&terms[j + 1..]).for_each(|(sum, term)| *sum += term);
    }
}

/// Replaces the lower triangle of weights W with `L^-T P L^-1`, where P mirrors the lower triangle of `L' W`.
fn symmetric_adjoint(factor: Matrix, weights: &mut [f64], spare: &mut [f64]) {
    let (size, lower) = (factor.rows, Strided::dense(factor.data, factor.rows));
    for j in 0..size {
        for i in 0..size {
            spare[j + i * size] = if i < j { 0.0 } else { weights[i + j * size] };
        }
    }
    simd::product(spare, lower, weights, [size; 3], Update::Replace);
    for j in 0..size {
        for i in 0..j {
            weights[j + i * size] = weights[i + j * size];
        }
    }
    simd::solve_from_right(weights, size, lower, size, false);
    transpose(Matrix::square(weights, size), spare);
    simd::solve_from_right(spare, size, lower, size, false);
    weights.copy_from_slice(spare);
}

//! The Cholesky factor and its adjoint, after Murray (2016), "Differentiation of the Cholesky decomposition".

use std::mem::MaybeUninit;

use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor::cholesky_in_place;
use faer::linalg::triangular_solve::solve_upper_triangular_in_place;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, Par};

use super::multiply::large;
use super::{Matrix, carve};
use crate::shared::math::simd::{self, Strided, Update};

/// The largest size at which our kernel beats faer.
const SMALL: usize = 96;
const BLOCK: usize = 32;
/// Columns of a whole number of registers pass from one step to the next without waiting for memory.
const PADDING: usize = 8;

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
    let small = size.min(BLOCK).next_multiple_of(PADDING) * size.min(BLOCK);
    let [all, diagonal, block, spare] = carve(store, [size * size, small, small, 2 * small]);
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
            symmetric_adjoint(Matrix::square(diagonal, width), block, spare);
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
    let height = size.next_multiple_of(PADDING);
    let (first, second) = spare[..2 * height * size].split_at_mut(height * size);
    first.fill(0.0);
    for (j, column) in weights.chunks_exact(size).enumerate() {
        (j..size).for_each(|i| first[j + i * height] = column[i]);
    }
    simd::product(first, lower, second, [height, size, size], Update::Replace);
    for j in 1..size {
        (0..j).for_each(|i| second[j + i * height] = second[i + j * height]);
    }
    simd::solve_from_right(second, height, lower, size, false);
    for (j, column) in second.chunks_exact(height).enumerate() {
        first[j..].iter_mut().step_by(height).zip(column).for_each(|(cell, value)| *cell = *value);
    }
    simd::solve_from_right(first, height, lower, size, false);
    for (to, from) in weights.chunks_exact_mut(size).zip(first.chunks_exact(height)) {
        to.copy_from_slice(&from[..size]);
    }
}

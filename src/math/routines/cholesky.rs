//! The Cholesky factor and its adjoint.

use std::mem::MaybeUninit;

use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor::cholesky_in_place;
use faer::linalg::triangular_solve::solve_upper_triangular_in_place;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, Par};

use super::multiply::large;
use super::{Matrix, carve};
use crate::math::simd::{self, Strided};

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
///
/// Finds the symmetric `S` for which `S L` has the lower triangle of the weights, by substitution from the last column.
/// The closed form, with `L^-1` on both sides, loses every digit when the matrix is nearly singular.
pub fn add_adjoint(factor: Matrix, weights: Matrix, sums: &mut [f64], store: &mut Vec<f64>) {
    let size = factor.rows;
    let [all] = carve(store, [size * size]);
    all.copy_from_slice(weights.data);
    let block = if size <= SMALL { SMALL } else { BLOCK };
    for start in (0..size).step_by(block).rev() {
        let (width, rest, corner) = (block.min(size - start), size - start, start * (size + 1));
        if width < rest {
            let (own, _, under, _) = factor.view().submatrix(start, start, rest, rest).split_at(width, width);
            let (own_sum, mut beside_sum, mut under_sum, solved) = MatMut::from_column_major_slice_mut(all, size, size)
                .submatrix_mut(start, start, rest, rest)
                .split_at_mut(width, width);
            large(under_sum.rb_mut(), Accum::Add, solved.rb(), under, -1.0);
            solve_upper_triangular_in_place(own.transpose(), under_sum.rb_mut().transpose_mut(), Par::Seq);
            beside_sum.copy_from(under_sum.rb().transpose());
            large(own_sum, Accum::Add, beside_sum.rb(), under, -1.0);
        }
        Strided::dense(&factor.data[corner..], size).solve_symmetric(&mut all[corner..], width);
    }
    for (j, (sums, terms)) in sums.chunks_exact_mut(size).zip(all.chunks_exact(size)).enumerate() {
        sums[j] += 0.5 * terms[j];
        sums[j + 1..].iter_mut().zip(&terms[j + 1..]).for_each(|(sum, term)| *sum += term);
    }
}

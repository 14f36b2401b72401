//! Solves with a lower triangle or its transpose.

use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_upper_triangular_in_place};
use faer::{MatMut, Par};

use super::{Matrix, carve, multiply, transpose};
use crate::math::simd::{self, Strided, Update};

/// The largest size at which our loops beat faer.
const SMALL: usize = 48;

#[derive(Clone, Copy)]
pub struct Triangle<'a> {
    /// Only the lower triangle is read.
    pub matrix: Matrix<'a>,
    pub transposed: bool,
}

impl Triangle<'_> {
    /// Replaces `b` with `self \ b`. `spare` is as long as `b`.
    pub fn solve(self, b: &mut [f64], spare: &mut [f64]) {
        let (size, cells) = (self.matrix.rows, self.matrix.data);
        let columns = b.len() / size;
        if columns == 1 {
            self.solve_vector(b);
        } else if size > SMALL {
            let b = MatMut::from_column_major_slice_mut(b, size, columns);
            if self.transposed {
                solve_upper_triangular_in_place(self.matrix.view().transpose(), b, Par::Seq);
            } else {
                solve_lower_triangular_in_place(self.matrix.view(), b, Par::Seq);
            }
        } else {
            // With the right-hand sides in SIMD lanes.
            let lower = Strided::dense(cells, size);
            transpose(Matrix::new(b, size, columns), spare);
            let turned = if self.transposed { lower } else { lower.transposed() };
            simd::solve_from_right(spare, columns, turned, size, !self.transposed);
            transpose(Matrix::new(spare, columns, size), b);
        }
    }

    fn solve_vector(self, b: &mut [f64]) {
        let (size, cells) = (self.matrix.rows, self.matrix.data);
        for done in 0..size {
            let j = if self.transposed { size - 1 - done } else { done };
            let (inverse, column) = (1.0 / cells[j * (size + 1)], &cells[j * size..][j + 1..size]);
            let (head, later) = b.split_at_mut(j + 1);
            let long = column.len() > 24;
            if self.transposed {
                // The newest element comes last, so that the sum need not wait for it.
                let short = || column.iter().zip(&*later).rev().map(|(l, x)| l * x).sum();
                head[j] = (head[j] - if long { simd::dot(column, later) } else { short() }) * inverse;
            } else {
                head[j] *= inverse;
                if long {
                    simd::axpy(-head[j], column, later);
                } else {
                    later.iter_mut().zip(column).for_each(|(x, l)| *x -= l * head[j]);
                }
            }
        }
    }

    /// Adds the triangle's adjoint if given the solution, and otherwise the right-hand side's.
    pub fn add_adjoint(self, solution: Option<Matrix>, weights: Matrix, sums: &mut [f64], store: &mut Vec<f64>) {
        let (size, length) = (self.matrix.rows, weights.data.len());
        let [back, spare, outer] = carve(store, [length, length, size * size]);
        back.copy_from_slice(weights.data);
        Self { transposed: !self.transposed, ..self }.solve(back, spare);
        let Some(solution) = solution else { return simd::axpy(1.0, back, sums) };
        let back = Matrix::new(back, size, weights.columns);
        let (left, right) = if self.transposed { (solution, back) } else { (back, solution) };
        if weights.columns > 1 {
            multiply(left, right.transposed(), outer, Update::Replace);
        }
        for (j, column) in sums.chunks_exact_mut(size).enumerate() {
            let (terms, factor) =
                if weights.columns > 1 { (&outer[j * size..], 1.0) } else { (left.data, right.data[j]) };
            column[j..].iter_mut().zip(&terms[j..]).for_each(|(sum, term)| *sum -= factor * term);
        }
    }
}

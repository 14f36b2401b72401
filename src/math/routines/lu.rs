//! Solves and determinants by LU factorisation with partial pivoting.

use std::mem::MaybeUninit;

use faer::dyn_stack::MemStack;
use faer::linalg::lu::partial_pivoting::factor::lu_in_place;
use faer::{MatMut, Par};

use super::{Matrix, Triangle, carve, multiply, set_identity, transpose};
use crate::math::simd::{self, Update};

/// The largest size at which plain loops beat faer.
const SMALL: usize = 32;

/// The factors of the last matrix seen, which its adjoints usually ask for next.
#[derive(Default)]
pub struct Factors {
    size: usize,
    pub(super) matrix: Vec<f64>,
    lower: Vec<f64>,
    upper_transposed: Vec<f64>,
    /// The row of the matrix that each row of the factors came from.
    order: Vec<usize>,
    swaps: usize,
}

impl Factors {
    pub fn of(&mut self, a: Matrix) -> &Self {
        if self.matrix == a.data {
            return self;
        }
        let size = a.rows;
        self.size = size;
        for copy in [&mut self.matrix, &mut self.lower, &mut self.upper_transposed] {
            a.data.clone_into(copy);
        }
        self.order.clear();
        self.order.extend(0..size);
        self.swaps = if size <= SMALL { self.eliminate() } else { self.eliminate_in_blocks() };
        transpose(Matrix::square(&self.lower, size), &mut self.upper_transposed);
        self.lower.iter_mut().step_by(size + 1).for_each(|cell| *cell = 1.0);
        self
    }

    fn eliminate(&mut self) -> usize {
        let (size, cells, mut swaps) = (self.size, &mut self.lower, 0);
        for k in 0..size {
            let column = &cells[k * size..][..size];
            let best = (k + 1..size).fold(k, |best, i| if column[i].abs() > column[best].abs() { i } else { best });
            if best != k {
                swaps += 1;
                self.order.swap(k, best);
                (0..size).for_each(|j| cells.swap(k + j * size, best + j * size));
            }
            let (done, rest) = cells.split_at_mut((k + 1) * size);
            let (head, multipliers) = done.split_at_mut(k * size + k + 1);
            let pivot = head[k * size + k];
            if pivot != 0.0 {
                multipliers.iter_mut().for_each(|cell| *cell /= pivot);
            }
            for column in rest.chunks_exact_mut(size) {
                let top = column[k];
                column[k + 1..].iter_mut().zip(&*multipliers).for_each(|(cell, multiplier)| *cell -= multiplier * top);
            }
        }
        swaps
    }

    fn eliminate_in_blocks(&mut self) -> usize {
        let (mut inverse, mut memory) = (vec![0; self.size], vec![MaybeUninit::uninit(); 8 * self.size + 512]);
        let view = MatMut::from_column_major_slice_mut(&mut self.lower, self.size, self.size);
        let stack = MemStack::new(&mut memory);
        let swaps =
            lu_in_place(view, &mut self.order, &mut inverse, Par::Seq, stack, Default::default()).0.transposition_count;
        if self.lower.iter().all(|cell| cell.is_finite()) {
            return swaps;
        }
        // faer divides by a zero pivot, but a singular matrix has a determinant.
        self.lower.copy_from_slice(&self.matrix);
        self.order.sort_unstable();
        self.eliminate()
    }

    fn triangle<'a>(&self, cells: &'a [f64], transposed: bool) -> Triangle<'a> {
        Triangle { matrix: Matrix::square(cells, self.size), transposed }
    }

    pub fn solve(&self, b: &[f64], x: &mut [f64], spare: &mut [f64]) {
        for (x, b) in x.chunks_exact_mut(self.size).zip(b.chunks_exact(self.size)) {
            x.iter_mut().zip(&self.order).for_each(|(cell, &row)| *cell = b[row]);
        }
        self.triangle(&self.lower, false).solve(x, spare);
        self.triangle(&self.upper_transposed, true).solve(x, spare);
    }

    /// Fills `x` with `factor` times `A' \ b`, and spoils `b`.
    fn solve_transposed(&self, b: &mut [f64], factor: f64, x: &mut [f64]) {
        self.triangle(&self.upper_transposed, false).solve(b, x);
        self.triangle(&self.lower, true).solve(b, x);
        for (x, b) in x.chunks_exact_mut(self.size).zip(b.chunks_exact(self.size)) {
            b.iter().zip(&self.order).for_each(|(cell, &row)| x[row] = factor * cell);
        }
    }

    /// Adds the matrix's adjoint if given the solution, and otherwise the right-hand side's.
    pub fn add_solve_adjoint(&self, solution: Option<Matrix>, weights: Matrix, sums: &mut [f64], store: &mut Vec<f64>) {
        let [copy, back] = carve(store, [weights.data.len(); 2]);
        copy.copy_from_slice(weights.data);
        self.solve_transposed(copy, -1.0, back);
        match solution {
            Some(x) => multiply(Matrix::new(back, x.rows, x.columns), x.transposed(), sums, Update::Add),
            None => simd::axpy(-1.0, back, sums),
        }
    }

    /// The determinant and the log of its absolute value.
    pub fn determinant(&self) -> [f64; 2] {
        let pivots = self.upper_transposed.iter().step_by(self.size + 1);
        let sign = if self.swaps.is_multiple_of(2) { 1.0 } else { -1.0 };
        [sign * pivots.clone().product::<f64>(), pivots.map(|pivot| pivot.abs().ln()).sum()]
    }

    pub fn add_determinant_adjoint(&self, weights: &[f64], sums: &mut [f64], store: &mut Vec<f64>) {
        let [identity, inverse] = carve(store, [sums.len(); 2]);
        let plain = if weights[0] == 0.0 { 0.0 } else { weights[0] * self.determinant()[0] };
        set_identity(identity, self.size);
        self.solve_transposed(identity, plain + weights[1], inverse);
        simd::axpy(1.0, inverse, sums);
    }
}

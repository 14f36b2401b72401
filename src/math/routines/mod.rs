//! Whole-matrix operations, each with its adjoint.

mod cholesky;
mod eigen;
mod exponential;
mod lu;
mod multiply;
mod orthogonal;
#[cfg(test)]
mod tests;
mod triangular;

use std::mem::MaybeUninit;

use multiply::multiply;
use triangular::Triangle;

use super::named;
use super::simd::{Update, clear_upper_halves};

/// A dense column-major matrix.
#[derive(Clone, Copy, Debug, Default)]
pub struct Matrix<'a> {
    pub data: &'a [f64],
    pub rows: usize,
    pub columns: usize,
}

impl<'a> Matrix<'a> {
    pub fn new(data: &'a [f64], rows: usize, columns: usize) -> Self {
        Self { data: &data[..rows * columns], rows, columns }
    }

    fn square(data: &'a [f64], size: usize) -> Self {
        Self::new(data, size, size)
    }
}

/// Working memory that one thread reuses between calls.
#[derive(Default)]
pub struct Scratch {
    numbers: Vec<f64>,
    bytes: Vec<MaybeUninit<u8>>,
    lu: lu::Factors,
    eigen: eigen::Decomposition,
}

impl Scratch {
    /// Drops the factorisations that were kept, so that what a run costs does not depend on the run before.
    #[inline]
    pub fn forget(&mut self) {
        self.lu.matrix.clear();
        self.eigen.matrix.clear();
    }
}

/// Carves slices with unspecified contents out of a store that only grows.
pub(super) fn carve<const N: usize>(store: &mut Vec<f64>, lengths: [usize; N]) -> [&mut [f64]; N] {
    let total = lengths.iter().sum();
    if store.len() < total {
        store.resize(total, 0.0);
    }
    let mut rest = store.as_mut_slice();
    lengths.map(|length| rest.split_off_mut(..length).unwrap_or_default())
}

pub(super) fn transpose(matrix: Matrix, output: &mut [f64]) {
    for (j, column) in matrix.data.chunks_exact(matrix.rows.max(1)).enumerate() {
        for (i, &value) in column.iter().enumerate() {
            output[j + i * matrix.columns] = value;
        }
    }
}

fn set_identity(data: &mut [f64], rows: usize) {
    data.fill(0.0);
    data.iter_mut().step_by(rows + 1).for_each(|cell| *cell = 1.0);
}

/// Allows for rounding, as Stan does. NaN is not symmetric.
fn is_symmetric(a: Matrix) -> bool {
    let mut symmetric = true;
    for j in 0..a.rows {
        for i in j + 1..a.rows {
            let (lower, upper) = (a.data[i + j * a.rows], a.data[j + i * a.rows]);
            let gap = (lower - upper).abs();
            symmetric &= gap <= 1e-8 || gap <= 1e-8 * lower.abs();
        }
    }
    symmetric
}

named! {
    /// Takes one or two matrices and fills a third, which overlaps neither. Callers have checked the shapes.
    Routine {
        Multiply "multiply",
        /// The lower factor of a symmetric positive definite matrix.
        Cholesky "cholesky",
        /// `L \ B`, from the lower triangle of `L`.
        SolveLower "solve_lower",
        /// `L' \ B`, from the lower triangle of `L`.
        SolveLowerTransposed "solve_lower_transposed",
        /// `A \ B` for square `A`.
        Solve "solve",
        /// The determinant, and then the log of its absolute value.
        Determinant "determinant",
        /// The eigenvectors of a symmetric matrix, and then a column of its eigenvalues in rising order.
        Eigen "eigen",
        /// The thin Q of a matrix with no more columns than rows, such that R has no negative diagonal element.
        Qr "qr",
        /// For a matrix with no more columns than rows: the thin U, above V, above a row of falling singular values.
        Svd "svd",
        Exponential "exponential",
    }
}

impl Routine {
    /// Rough nanoseconds a call, from the inputs' rows and columns.
    pub fn cost(self, shapes: &[(usize, usize)]) -> f64 {
        let (rows, columns) = (shapes[0].0 as f64, shapes[0].1 as f64);
        let right = shapes.get(1).map_or(0.0, |shape| shape.1 as f64);
        let (per_cell, per_cube) = match self {
            Self::Multiply => (0.07 * right, 0.0),
            Self::SolveLower | Self::SolveLowerTransposed => (0.2 + 0.05 * right, 0.0),
            Self::Cholesky => (1.5, 0.01),
            Self::Solve | Self::Determinant => (3.0 + 0.1 * right, 0.03),
            Self::Qr | Self::Exponential => (10.0, 0.3),
            Self::Eigen | Self::Svd => (30.0, 1.0),
        };
        20.0 + rows * columns * (per_cell + per_cube * columns)
    }

    /// Fills `output` with NaN where the inputs are outside the routine's domain.
    pub fn apply(self, inputs: &[Matrix], output: &mut [f64], scratch: &mut Scratch) {
        let (a, data, numbers) = (inputs[0], output, &mut scratch.numbers);
        if data.is_empty() {
            return;
        }
        let is_finite = || a.data.iter().all(|x| x.is_finite());
        let mut valid = true;
        match self {
            Self::Multiply => multiply(a, inputs[1], data, Update::Replace),
            Self::Cholesky => valid = is_symmetric(a) && cholesky::factor(a, data),
            Self::SolveLower | Self::SolveLowerTransposed => {
                data.copy_from_slice(inputs[1].data);
                self.triangle(a).solve(data, carve(numbers, [data.len()])[0]);
            }
            Self::Solve => {
                let [spare] = carve(numbers, [data.len()]);
                scratch.lu.of(a).solve(inputs[1].data, data, spare);
            }
            Self::Determinant => data.copy_from_slice(&scratch.lu.of(a).determinant()),
            Self::Eigen => valid = is_finite() && is_symmetric(a) && scratch.eigen.write(a, data, numbers),
            Self::Qr => orthogonal::thin_q(a, data, numbers),
            Self::Svd => valid = is_finite() && orthogonal::svd(a, data, &mut scratch.bytes),
            Self::Exponential => exponential::exponential(a, data, numbers),
        }
        if !valid {
            data.fill(f64::NAN);
        }
        clear_upper_halves();
    }

    /// Whether the adjoint of input `which` reads each input, and the output. The others may hold anything.
    pub fn adjoint_reads(self, which: usize) -> ([bool; 2], bool) {
        match self {
            Self::Multiply => ([which == 1, which == 0], false),
            Self::Cholesky | Self::Eigen | Self::Svd => ([false, false], true),
            Self::SolveLower | Self::SolveLowerTransposed | Self::Solve => ([true, false], which == 0),
            Self::Determinant | Self::Exponential => ([true, false], false),
            Self::Qr => ([true, false], true),
        }
    }

    /// Adds the adjoint of input `which` to `adjoint`.
    pub fn add_adjoint(
        self,
        which: usize,
        inputs: &[Matrix],
        output: Matrix,
        output_adjoint: Matrix,
        adjoint: &mut [f64],
        scratch: &mut Scratch,
    ) {
        let (a, weights, sums, numbers) = (inputs[0], output_adjoint, adjoint, &mut scratch.numbers);
        // A result that was never used adds nothing, even if it is not finite.
        if sums.is_empty() || weights.data.iter().all(|&weight| weight == 0.0) {
            return;
        }
        match self {
            Self::Multiply if which == 0 => multiply(weights, inputs[1].transposed(), sums, Update::Add),
            Self::Multiply => multiply(a.transposed(), weights, sums, Update::Add),
            Self::Cholesky => cholesky::add_adjoint(output, weights, sums, numbers),
            Self::SolveLower | Self::SolveLowerTransposed => {
                self.triangle(a).add_adjoint((which == 0).then_some(output), weights, sums, numbers);
            }
            Self::Solve => scratch.lu.of(a).add_solve_adjoint((which == 0).then_some(output), weights, sums, numbers),
            Self::Determinant => scratch.lu.of(a).add_determinant_adjoint(weights.data, sums, numbers),
            Self::Eigen => eigen::add_adjoint(output, weights, sums, numbers),
            Self::Qr => orthogonal::add_thin_q_adjoint(a, output, weights, sums, numbers),
            Self::Svd => orthogonal::add_svd_adjoint(output, weights, sums, numbers),
            Self::Exponential => exponential::add_adjoint(a, weights, sums, numbers),
        }
        clear_upper_halves();
    }

    fn triangle(self, matrix: Matrix) -> Triangle {
        Triangle { matrix, transposed: self == Self::SolveLowerTransposed }
    }
}

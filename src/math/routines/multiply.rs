//! Matrix products: on our kernels for vectors and small matrices, on faer for the rest.

use faer::{Accum, MatMut, MatRef, Par};

use super::Matrix;
use crate::math::simd::{self, Strided, Update};

/// The most multiplications for which our kernels beat faer's blocking.
const SMALL: usize = 2048;

/// A matrix as it is stored, or its transpose.
#[derive(Clone, Copy)]
pub struct Factor<'a> {
    stored: Matrix<'a>,
    transposed: bool,
}

impl<'a> From<Matrix<'a>> for Factor<'a> {
    fn from(stored: Matrix<'a>) -> Self {
        Self { stored, transposed: false }
    }
}

impl<'a> Matrix<'a> {
    pub(super) fn transposed(self) -> Factor<'a> {
        if self.rows == 1 || self.columns == 1 {
            return Matrix { data: self.data, rows: self.columns, columns: self.rows }.into();
        }
        Factor { stored: self, transposed: true }
    }

    pub(super) fn view(self) -> MatRef<'a, f64> {
        MatRef::from_column_major_slice(self.data, self.rows, self.columns)
    }
}

impl<'a> Factor<'a> {
    fn shape(self) -> (usize, usize) {
        let Matrix { rows, columns, .. } = self.stored;
        if self.transposed { (columns, rows) } else { (rows, columns) }
    }

    fn view(self) -> MatRef<'a, f64> {
        if self.transposed { self.stored.view().transpose() } else { self.stored.view() }
    }
}

#[inline]
pub fn multiply<'a>(a: impl Into<Factor<'a>>, b: impl Into<Factor<'a>>, output: &mut [f64], update: Update) {
    let (mut a, mut b): (Factor, Factor) = (a.into(), b.into());
    if a.shape().0 == 1 && b.shape().1 > 1 {
        // A row is stored as its transpose is, and the kernels run down columns.
        (a, b) = (if b.transposed { b.stored.into() } else { b.stored.transposed() }, a.stored.transposed());
    }
    let ((rows, inner), columns) = (a.shape(), b.shape().1);
    let (shape, left, right) = ([rows, inner, columns], a.stored.data, b.stored.data);
    let ours = columns == 1 || inner == 1 || rows * inner * columns <= SMALL;
    if ours && !b.transposed && (a.transposed || rows == 1) {
        simd::transposed_product(left, right, output, shape, update);
    } else if ours && !a.transposed {
        let right = Strided::dense(right, b.stored.rows);
        simd::product(left, if b.transposed { right.transposed() } else { right }, output, shape, update);
    } else {
        let accumulate = if update == Update::Add { Accum::Add } else { Accum::Replace };
        large(MatMut::from_column_major_slice_mut(output, rows, columns), accumulate, a.view(), b.view(), 1.0);
    }
}

/// The one place where faer's product is instantiated.
#[inline(never)]
pub fn large(output: MatMut<f64>, accumulate: Accum, a: MatRef<f64>, b: MatRef<f64>, factor: f64) {
    faer::linalg::matmul::matmul(output, accumulate, a, b, factor, Par::Seq);
    simd::clear_upper_halves();
}

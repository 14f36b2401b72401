//! Products and small factorisations of dense column-major matrices.

use super::lanes::{Instructions, Lanes};

/// A matrix whose element (i, j) is `data[i * down + j * across]`, so that it can be read transposed.
#[derive(Clone, Copy)]
pub struct Strided<'a> {
    pub data: &'a [f64],
    pub down: usize,
    pub across: usize,
}

impl<'a> Strided<'a> {
    pub fn dense(data: &'a [f64], rows: usize) -> Self {
        Self { data, down: 1, across: rows }
    }

    pub fn transposed(self) -> Self {
        Self { data: self.data, down: self.across, across: self.down }
    }

    /// Replaces `w` with the symmetric `s` for which `s self` has the lower triangle of `w`. This matrix is lower
    /// triangular and not transposed, and `w` has the same strides.
    pub fn solve_symmetric(self, w: &mut [f64], size: usize) {
        solve_symmetric(w, self.data, size, self.across);
    }
}

/// What becomes of the numbers that were in the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    Replace,
    Add,
}

/// `y = a x`, where `a` has `y.len()` rows and `x.len()` columns.
pub fn matrix_vector(a: &[f64], x: &[f64], y: &mut [f64]) {
    product(a, Strided::dense(x, x.len()), y, [y.len(), x.len(), 1], Update::Replace);
}

/// `y = a' x`, where `a` has `x.len()` rows and `y.len()` columns.
pub fn transposed_matrix_vector(a: &[f64], x: &[f64], y: &mut [f64]) {
    transposed_product(a, x, y, [y.len(), x.len(), 1], Update::Replace);
}

dispatched! {
    /// The slices have the same length.
    pub fn dot[simd](a: &[f64], b: &[f64]) -> f64 {
        dots::<S, 1, 4>(simd, a, b)[0]
    }
}

dispatched! {
    pub fn sum[simd](values: &[f64]) -> f64 {
        let wide = Lanes::<S, 4>::COUNT;
        let (mut sums, mut chunks) = (Lanes::<S, 4>::splat(simd, 0.0), values.chunks_exact(wide));
        for chunk in &mut chunks {
            sums = sums + Lanes::<S, 4>::load(simd, chunk, wide);
        }
        sums.sum() + chunks.remainder().iter().sum::<f64>()
    }
}

dispatched! {
    /// `y += factor x`, for slices of the same length.
    pub fn axpy[simd](factor: f64, x: &[f64], y: &mut [f64]) {
        combine(simd, Columns { data: x, height: x.len(), count: 1, weights: &[factor], step: 1 }, y, Finish::ADD);
    }
}

dispatched! {
    /// Turns each pair `(x[i], y[i])` anticlockwise.
    pub fn rotate[simd](x: &mut [f64], y: &mut [f64], cosine: f64, sine: f64) {
        for (x, y) in x.chunks_mut(S::F64_LANES).zip(y.chunks_mut(S::F64_LANES)) {
            let (first, second) = (Lanes::<S, 1>::load(simd, x, x.len()), Lanes::<S, 1>::load(simd, y, x.len()));
            first.mul_add(cosine, second * -sine).store(x, x.len());
            first.mul_add(sine, second * cosine).store(y, x.len());
        }
    }
}

dispatched! {
    /// `a b`, where `shape` is the output's rows, the inner size and the output's columns.
    pub fn product[simd](a: &[f64], b: Strided, output: &mut [f64], shape: [usize; 3], update: Update) {
        let [rows, inner, columns] = shape;
        // The processor can prefetch only a few columns of a large matrix at once.
        let panel = if rows * inner > 8192 { 8 } else { inner };
        for column in 0..if rows > 0 { columns } else { 0 } {
            let (output, mut first) = (&mut output[column * rows..][..rows], 0);
            loop {
                let count = panel.min(inner - first);
                let weights = b.data.get(first * b.down + column * b.across..).unwrap_or_default();
                let part = Columns { data: &a[first * rows..], height: rows, count, weights, step: b.down };
                combine(simd, part, output, Finish { keep: first > 0 || update == Update::Add, ..Finish::ADD });
                first += count;
                if first == inner {
                    break;
                }
            }
        }
    }
}

dispatched! {
    /// `a' b`, with `shape` as for `product`.
    pub fn transposed_product[simd](a: &[f64], b: &[f64], output: &mut [f64], shape: [usize; 3], update: Update) {
        #[inline(always)]
        fn put<const COUNT: usize>(sums: [f64; COUNT], output: &mut [f64], update: Update) -> usize {
            for (cell, sum) in output[..COUNT].iter_mut().zip(sums) {
                *cell = if update == Update::Add { *cell + sum } else { sum };
            }
            COUNT
        }

        let [rows, inner, columns] = shape;
        for column in 0..columns {
            let (b, mut row) = (&b[column * inner..][..inner], 0);
            while row < rows {
                let (a, output) = (&a[row * inner..], &mut output[column * rows + row..]);
                row += match rows - row {
                    1 => put(dots::<S, 1, 4>(simd, a, b), output, update),
                    2 | 3 => put(dots::<S, 2, 4>(simd, a, b), output, update),
                    _ => put(dots::<S, 4, 2>(simd, a, b), output, update),
                };
            }
        }
    }
}

dispatched! {
    /// Replaces `x`, of `rows` by `size`, with `x t^-1`. Only one triangle of `t` is read.
    pub fn solve_from_right[simd](x: &mut [f64], rows: usize, t: Strided, size: usize, upper: bool) {
        for done in 0..size {
            let column = if upper { done } else { size - 1 - done };
            let (before, rest) = x.split_at_mut(column * rows);
            let (current, after) = rest.split_at_mut(rows);
            let (data, first) = if upper { (before, 0) } else { (after, column + 1) };
            let weights = t.data.get(first * t.down + column * t.across..).unwrap_or_default();
            let factor = 1.0 / t.data[column * (t.down + t.across)];
            let solved = Columns { data, height: rows, count: done, weights, step: t.down };
            combine(simd, solved, current, Finish { keep: true, subtract: true, factor });
        }
    }
}

dispatched! {
    /// Replaces a symmetric matrix, given by its lower triangle, with its lower Cholesky factor.
    /// Returns whether it was positive definite.
    pub fn cholesky[simd](a: &mut [f64], size: usize) -> bool {
        for column in 0..size {
            let (before, rest) = a.split_at_mut(column * size);
            let (current, weights) = (&mut rest[..size], before.get(column..).unwrap_or_default());
            let mut pivot = current[column];
            for k in 0..column {
                pivot -= weights[k * size] * weights[k * size];
            }
            if !(pivot > 0.0 && pivot < f64::INFINITY) {
                return false;
            }
            // Starting each column on a whole register lets loads take their values straight from earlier stores.
            let (root, top) = (pivot.sqrt(), column - column % S::F64_LANES);
            let earlier = Columns { data: &before[top..], height: size, count: column, weights, step: size };
            combine(simd, earlier, &mut current[top..], Finish { keep: true, subtract: true, factor: root * (1.0 / pivot) });
            current[column] = root;
        }
        for column in 1..size {
            a[column * size..][..column].fill(0.0);
        }
        true
    }
}

dispatched! {
    fn solve_symmetric[simd](w: &mut [f64], l: &[f64], size: usize, height: usize) {
        for column in (0..size).rev() {
            let (diagonal, count) = (column * (height + 1), size - 1 - column);
            let (factor, weights) = (1.0 / l[diagonal], &l[diagonal + 1..][..count]);
            if count > 0 {
                let (current, after) = w[diagonal..].split_at_mut(height);
                let solved = Columns { data: &after[1..], height, count, weights, step: 1 };
                combine(simd, solved, &mut current[1..=count], Finish { keep: true, subtract: true, factor });
                for k in 0..count {
                    after[k * height] = current[k + 1];
                }
                current[0] -= dots::<S, 1, 4>(simd, &current[1..], weights)[0];
            }
            w[diagonal] *= factor;
        }
    }
}

/// `count` columns that start `height` apart, each with a weight; the weights are `step` apart.
#[derive(Clone, Copy)]
struct Columns<'a> {
    data: &'a [f64],
    height: usize,
    count: usize,
    weights: &'a [f64],
    step: usize,
}

/// The output becomes `factor` times (what it held, if kept, plus or minus the weighted sum).
#[derive(Clone, Copy)]
struct Finish {
    keep: bool,
    subtract: bool,
    factor: f64,
}

impl Finish {
    const ADD: Self = Self { keep: true, subtract: false, factor: 1.0 };
}

#[inline(always)]
fn combine<S: Instructions>(simd: S, columns: Columns, output: &mut [f64], finish: Finish) {
    let (wide, mut row) = (Lanes::<S, 4>::COUNT, 0);
    while output.len() - row >= wide {
        combine_rows::<S, 4>(simd, columns, row, wide, output, finish);
        row += wide;
    }
    let rest = output.len() - row;
    match rest.div_ceil(S::F64_LANES) {
        0 => {}
        1 => combine_rows::<S, 1>(simd, columns, row, rest, output, finish),
        2 => combine_rows::<S, 2>(simd, columns, row, rest, output, finish),
        3 => combine_rows::<S, 3>(simd, columns, row, rest, output, finish),
        _ => combine_rows::<S, 4>(simd, columns, row, rest, output, finish),
    }
}

#[inline(always)]
fn combine_rows<S: Instructions, const N: usize>(
    simd: S,
    Columns { data, height, count, weights, step }: Columns,
    row: usize,
    rows: usize,
    output: &mut [f64],
    finish: Finish,
) {
    let zero = Lanes::<S, N>::splat(simd, 0.0);
    let mut sums = [if finish.keep { Lanes::load(simd, &output[row..], rows) } else { zero }, zero];
    let sign = if finish.subtract { -1.0 } else { 1.0 };
    if count > 0 {
        assert!((count - 1) * height + row + rows <= data.len() && (count - 1) * step < weights.len());
    }
    for k in 0..count {
        // SAFETY: the last column and the last weight were checked above.
        let (column, weight) =
            unsafe { (data.get_unchecked(k * height + row..k * height + row + rows), weights.get_unchecked(k * step)) };
        sums = [sums[1], Lanes::load(simd, column, rows).mul_add(sign * weight, sums[0])];
    }
    ((sums[0] + sums[1]) * finish.factor).store(&mut output[row..], rows);
}

/// The products of `x` with the first `COUNT` columns of `a`.
#[inline(always)]
fn dots<S: Instructions, const COUNT: usize, const N: usize>(simd: S, a: &[f64], x: &[f64]) -> [f64; COUNT] {
    let (wide, mut row) = (Lanes::<S, N>::COUNT, 0);
    let mut columns = [x; COUNT];
    for (k, column) in columns.iter_mut().enumerate() {
        *column = &a[k * x.len()..][..x.len()];
    }
    let mut sums = [Lanes::<S, 1>::splat(simd, 0.0); COUNT];
    if x.len() >= wide {
        let mut wide_sums = [Lanes::<S, N>::splat(simd, 0.0); COUNT];
        while x.len() - row >= wide {
            add_products(simd, &columns, x, row, wide, &mut wide_sums);
            row += wide;
        }
        for (sum, wide_sum) in sums.iter_mut().zip(wide_sums) {
            *sum = wide_sum.folded();
        }
    }
    while row < x.len() {
        add_products(simd, &columns, x, row, S::F64_LANES.min(x.len() - row), &mut sums);
        row += S::F64_LANES;
    }
    let mut totals = [0.0; COUNT];
    for (total, sum) in totals.iter_mut().zip(sums) {
        *total = sum.sum();
    }
    totals
}

#[inline(always)]
fn add_products<S: Instructions, const COUNT: usize, const N: usize>(
    simd: S,
    columns: &[&[f64]; COUNT],
    x: &[f64],
    row: usize,
    rows: usize,
    sums: &mut [Lanes<S, N>; COUNT],
) {
    let x = Lanes::<S, N>::load(simd, &x[row..], rows);
    for (sum, column) in sums.iter_mut().zip(columns) {
        *sum = Lanes::load(simd, &column[row..], rows).mul_add(x, *sum);
    }
}

use nalgebra::DMatrix;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::Routine::*;
use super::{Matrix, Routine, Scratch};

type Dense = DMatrix<f64>;

/// On both sides of each switch to faer.
const SIZES: [usize; 7] = [1, 2, 3, 10, 33, 50, 101];

fn random(rows: usize, columns: usize, seed: u64) -> Dense {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    Dense::from_fn(rows, columns, |_, _| rng.random_range(-1.0..1.0))
}

fn positive_definite(size: usize) -> Dense {
    let root = random(size, size, 1);
    &root * root.transpose() + Dense::identity(size, size)
}

fn view(matrix: &Dense) -> Matrix<'_> {
    Matrix::new(matrix.as_slice(), matrix.nrows(), matrix.ncols())
}

fn apply(routine: Routine, inputs: &[Dense], (rows, columns): (usize, usize), scratch: &mut Scratch) -> Dense {
    let mut output = Dense::from_element(rows, columns, f64::NAN);
    routine.apply(&inputs.iter().map(view).collect::<Vec<_>>(), output.as_mut_slice(), scratch);
    output
}

/// Returns the output, having checked each adjoint against a central difference in a random direction.
fn checked(routine: Routine, inputs: &[Dense], shape: (usize, usize)) -> Dense {
    let scratch = &mut Scratch::default();
    let (output, weights) = (apply(routine, inputs, shape, scratch), random(shape.0, shape.1, 7));
    for which in 0..inputs.len() {
        let mut direction = random(inputs[which].nrows(), inputs[which].ncols(), 8);
        if matches!(routine, Cholesky | Eigen) {
            direction += direction.transpose();
        }
        let [above, below] = [1e-6, -1e-6].map(|step| {
            let mut moved = inputs.to_vec();
            moved[which] += &direction * step;
            let mut result = apply(routine, &moved, shape, scratch);
            for (mut column, original) in result.column_iter_mut().zip(output.column_iter()) {
                if routine == Eigen && (&column + original).norm() < 0.01 {
                    column.neg_mut();
                }
            }
            result.dot(&weights)
        });
        let (reads, reads_output) = routine.adjoint_reads(which);
        let hide = |matrix: &Dense, read: bool| matrix * if read { 1.0 } else { f64::NAN };
        let seen: Vec<_> = inputs.iter().zip(reads).map(|(input, read)| hide(input, read)).collect();
        let (seen, seen_output) = (seen.iter().map(view).collect::<Vec<_>>(), hide(&output, reads_output));
        let mut sums = direction.map(|_| 1.0);
        routine.add_adjoint(which, &seen, view(&seen_output), view(&weights), sums.as_mut_slice(), scratch);
        let (found, expected) = (sums.add_scalar(-1.0).dot(&direction), (above - below) / 2e-6);
        assert!(
            (found - expected).abs() <= 1e-5 * (1.0 + expected.abs()),
            "{routine:?} {shape:?}: {found} for {expected}"
        );
    }
    output
}

#[track_caller]
fn assert_close(found: &Dense, expected: &Dense) {
    assert!((found - expected).norm() <= 1e-11 * expected.norm(), "{found} for {expected}");
}

#[test]
fn products_of_every_shape() {
    for shape in 0..125 {
        let [rows, inner, columns] = [1, 5, 25].map(|place| [0, 1, 3, 17, 70][shape / place % 5]);
        let inputs = [random(rows, inner, 1), random(inner, columns, 2)];
        assert_close(&checked(Multiply, &inputs, (rows, columns)), &(&inputs[0] * &inputs[1]));
    }
}

#[test]
fn cholesky_factors_and_solves() {
    for size in SIZES {
        let a = positive_definite(size);
        let lower = checked(Cholesky, std::slice::from_ref(&a), a.shape());
        assert_close(&(&lower * lower.transpose()), &a);
        let (cluttered, general) =
            (&lower + a.upper_triangle() - Dense::from_diagonal(&a.diagonal()), random(size, size, 3));
        for b in [random(size, 1, 2), random(size, 11, 2)] {
            let solve = |routine, a: &Dense| checked(routine, &[a.clone(), b.clone()], b.shape());
            assert_close(&(&lower * solve(SolveLower, &cluttered)), &b);
            assert_close(&(lower.transpose() * solve(SolveLowerTransposed, &cluttered)), &b);
            assert_close(&(&general * solve(Solve, &general)), &b);
        }
    }
}

/// Scaling a matrix by `1 + t` scales its factor by `1 + t / 2`, to first order.
#[test]
fn cholesky_adjoints_of_nearly_singular_kernels() {
    for size in [20, 64, 100, 300] {
        let place = |i: usize| 10.0 * i as f64 / size as f64;
        let kernel = Dense::from_fn(size, size, |i, j| (-0.25 * (place(i) - place(j)).powi(2)).exp());
        let (a, scratch) = (kernel + 1e-12 * Dense::identity(size, size), &mut Scratch::default());
        let (lower, weights) = (apply(Cholesky, std::slice::from_ref(&a), a.shape(), scratch), random(size, size, 7));
        let mut sums = Dense::zeros(size, size);
        Cholesky.add_adjoint(0, &[view(&a)], view(&lower), view(&weights), sums.as_mut_slice(), scratch);
        let (found, exact) = (sums.dot(&a), 0.5 * weights.dot(&lower));
        // The terms of the sum reach 1e11, so rounding them alone costs this much.
        assert!((found - exact).abs() < 1e-6 * (size * size) as f64, "{size}: {found} for {exact}");
    }
}

#[test]
fn determinants() {
    for size in SIZES {
        let mut a = random(size, size, 3);
        a /= a.determinant().abs().powf(1.0 / size as f64) / 1.01;
        let exact = Dense::from_column_slice(2, 1, &[a.determinant(), a.determinant().abs().ln()]);
        assert_close(&checked(Determinant, &[a.clone()], (2, 1)), &exact);
        a.column_mut(0).fill(0.0);
        assert_eq!(apply(Determinant, &[a], (2, 1), &mut Scratch::default()).as_slice(), [0.0, f64::NEG_INFINITY]);
    }
}

#[test]
fn orthogonal_decompositions() {
    for size in SIZES {
        let (a, identity) = (positive_definite(size), Dense::identity(size, size));
        let both = checked(Eigen, std::slice::from_ref(&a), (size, size + 1));
        let (vectors, values) = (both.columns(0, size), both.column(size));
        assert_close(&(vectors * Dense::from_diagonal(&values) * vectors.transpose()), &a);
        assert_close(&(vectors.transpose() * vectors), &identity);
        assert!(values.iter().is_sorted());

        let tall = random(size + 3, size, 4);
        let q = checked(Qr, std::slice::from_ref(&tall), tall.shape());
        assert_close(&q, &tall.clone().qr().q());

        let deficient = random(size + 3, size / 2, 5) * random(size / 2, size, 6);
        let shape = (2 * size + 4, size);
        let full = checked(Svd, std::slice::from_ref(&tall), shape);
        for (stack, a) in
            [(full, &tall), (apply(Svd, std::slice::from_ref(&deficient), shape, &mut Scratch::default()), &deficient)]
        {
            let (u, v, values) = (stack.rows(0, size + 3), stack.rows(size + 3, size), stack.row(2 * size + 3));
            assert_close(&(u * Dense::from_diagonal(&values.transpose()) * v.transpose()), a);
            assert_close(&(u.transpose() * u), &identity);
            assert!(values.iter().rev().is_sorted());
        }
    }
}

#[test]
fn exponentials() {
    for (size, scale) in [(1, 30.0), (2, 0.01), (3, 8.0), (20, 1.0)] {
        let a = random(size, size, 5) * scale;
        assert_close(&checked(Exponential, std::slice::from_ref(&a), a.shape()), &a.exp());
    }
}

#[test]
fn inputs_outside_the_domain_give_nan() {
    for size in [2, 101] {
        let (good, scratch) = (positive_definite(size), &mut Scratch::default());
        let spoil = |cell: (usize, usize), value: f64| {
            let mut a = good.clone();
            a[cell] = value;
            a
        };
        for a in [spoil((1, 1), -1.0), spoil((0, 1), 99.0), spoil((1, 1), f64::NAN), spoil((1, 1), f64::INFINITY)] {
            assert!(apply(Cholesky, &[a], (size, size), scratch).iter().all(|x| x.is_nan()));
        }
        for (routine, shape) in [(Eigen, (size, size + 1)), (Svd, (2 * size + 1, size)), (Exponential, (size, size))] {
            assert!(apply(routine, &[spoil((0, 0), f64::NAN)], shape, scratch)[0].is_nan());
        }
    }
}

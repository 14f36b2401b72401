use pulp::Arch;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::lanes::FORCED;
use super::*;

/// Runs a test on each instruction set that this processor has.
fn on_each(test: impl Fn(&mut Xoshiro256PlusPlus)) {
    let mut sets = vec![Arch::new(), Arch::Scalar];
    #[cfg(target_arch = "x86_64")]
    sets.extend(pulp::x86::V3::try_new().map(Arch::V3));
    for arch in sets {
        FORCED.set(Some(arch));
        test(&mut Xoshiro256PlusPlus::seed_from_u64(1));
    }
}

/// Limits are in ulps, and include the reference's own error.
fn matches(kernel: fn(&[f64], &mut [f64]), reference: fn(f64) -> f64, limit: f64) {
    on_each(|rng| {
        let edges =
            [0.0, 5e-324, 1e-310, f64::MIN_POSITIVE, 1e-17, 1.0, 2.0, 8.0, 709.7, 709.8, 745.1, 745.2, f64::MAX];
        let mut xs: Vec<f64> = edges.iter().chain(&[f64::INFINITY, f64::NAN]).flat_map(|&x| [x, -x]).collect();
        for width in [1.0, 3.0, 10.0, 40.0, 760.0] {
            xs.extend((0..4000).map(|_| rng.random_range(-width..width)));
        }
        xs.extend((0..4000).map(|_| f64::from_bits(rng.random())).filter(|x| !x.is_nan()));
        let mut ys = vec![0.0; xs.len()];
        kernel(&xs, &mut ys);
        for (&x, &y) in xs.iter().zip(&ys) {
            let exact = reference(x);
            let ulps = (y - exact).abs() / (exact.abs() * f64::EPSILON).max(5e-324);
            assert!(y == exact || (y.is_nan() && exact.is_nan()) || ulps <= limit, "at {x:e}: {y:e} for {exact:e}");
        }
        for length in 0..70 {
            let (start, mut part) = (rng.random_range(0..100), vec![7.0; length + 1]);
            kernel(&xs[start..][..length], &mut part[..length]);
            assert_eq!(part.pop(), Some(7.0));
            assert!(part.iter().zip(&ys[start..]).all(|(a, b)| a == b || (a.is_nan() && b.is_nan())));
        }
    });
}

#[test]
fn elementary_functions_match_the_scalar_ones() {
    matches(exp, f64::exp, 1.5);
    matches(expm1, f64::exp_m1, 2.5);
    matches(tanh, f64::tanh, 3.5);
    matches(log, f64::ln, 1.5);
    matches(log1p, f64::ln_1p, 2.0);
}

#[test]
fn special_functions_match_the_scalar_ones() {
    matches(lgamma, libm::lgamma, 6.0);
    matches(digamma, xsf::digamma, 6.0);
    matches(erfc, libm::erfc, 6.0);
    matches(log_phi, reference_log_phi, 8.0);
}

/// Corrects to first order for the rounding of `x / sqrt(2)`, which the upper tail magnifies.
fn reference_log_phi(x: f64) -> f64 {
    if !(0.0..40.0).contains(&x) {
        return xsf::log_ndtr(x);
    }
    let z = x * std::f64::consts::FRAC_1_SQRT_2;
    let lost = x.mul_add(std::f64::consts::FRAC_1_SQRT_2, -z) - x * 4.833_646_656_726_457e-17;
    (-0.5 * (libm::erfc(z) - lost * std::f64::consts::FRAC_2_SQRT_PI * (-z * z).exp())).ln_1p()
}

/// Small whole numbers, whose sums are exact in any order.
fn numbers(rng: &mut Xoshiro256PlusPlus, count: usize) -> Vec<f64> {
    (0..count).map(|_| f64::from(rng.random_range(-9..10))).collect()
}

#[test]
fn products_match_plain_loops() {
    on_each(|rng| {
        let shapes: Vec<_> = (0..300).map(|_| [70, 40, 4].map(|most| rng.random_range(0..most))).collect();
        for shape @ [rows, inner, columns] in shapes.into_iter().chain([[501, 21, 2]]) {
            let (a, b) = (numbers(rng, rows * inner), numbers(rng, inner * columns));
            let turned: Vec<_> = (0..rows * inner).map(|cell| a[cell / inner + cell % inner * rows]).collect();
            let cell = |i, j| (0..inner).map(|k| a[i + k * rows] * b[k + j * inner]).sum();
            let exact: Vec<f64> = (0..rows * columns).map(|index| cell(index % rows, index / rows)).collect();
            let mut found = vec![f64::NAN; exact.len()];
            product(&a, Strided::dense(&b, inner), &mut found, shape, Update::Replace);
            assert_eq!(found, exact);
            transposed_product(&turned, &b, &mut found, shape, Update::Add);
            product(&a, Strided::dense(&b, inner), &mut found, shape, Update::Add);
            axpy(-2.0, &exact, &mut found);
            assert_eq!(found, exact);
            assert_eq!(dot(&a, &turned), a.iter().zip(&turned).map(|(x, y)| x * y).sum::<f64>());
        }
    });
}

#[test]
fn cholesky_and_solves_undo_products() {
    on_each(|rng| {
        for size in 0..40 {
            let (mut factor, shape) = (numbers(rng, size * size), [size; 3]);
            for column in 0..size {
                factor[column * size..][..column].fill(0.0);
                factor[column * (size + 1)] = 32.0;
            }
            let (lower, mut square) = (Strided::dense(&factor, size), vec![0.0; size * size]);
            for (triangle, upper) in [(lower, false), (lower.transposed(), true)] {
                product(&factor, triangle, &mut square, shape, Update::Replace);
                let mut solved = square.clone();
                solve_from_right(&mut solved, size, triangle, size, upper);
                assert_eq!(solved, factor);
            }
            assert!(cholesky(&mut square, size));
            assert_eq!(square, factor);
        }
        assert!(!cholesky(&mut [1.0, 2.0, 2.0, 1.0], 2));
    });
}

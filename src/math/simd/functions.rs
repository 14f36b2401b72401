//! Elementary and special functions of slices. An element's result never depends on its neighbours.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

use super::coefficients::{
    DIGAMMA_DENOMINATOR, DIGAMMA_NUMERATOR, DIGAMMA_ROOT, DIGAMMA_TAIL, ERFCX_DENOMINATOR, ERFCX_NUMERATOR, EXP,
    LGAMMA_DENOMINATOR, LGAMMA_NUMERATOR, LOG, STIRLING,
};
use super::lanes::{Instructions, Lanes, Operand, ROUNDER};

/// log(2) as a sum whose first term multiplies exactly by any exponent.
const LOG_2: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
const HALF_LOG_2_PI: f64 = 0.918_938_533_204_672_8;

/// Defines a kernel from a formula on lanes, `$registers` at a time. A formula that holds only strictly between two
/// limits names a scalar function for the rare elements outside them.
macro_rules! kernel {
    ($(#[$note:meta])* $name:ident, $registers:literal, $formula:ident $(, $low:expr, $high:expr, $scalar:expr)?) => {
        dispatched! {
            $(#[$note])*
            pub fn $name[simd](input: &[f64], output: &mut [f64]) {
                #[inline(always)]
                fn step<S: Instructions, const N: usize>(simd: S, input: &[f64], output: &mut [f64], count: usize) {
                    let x = Lanes::<S, N>::load(simd, input, count);
                    $formula(x).store(output, count);
                    $(
                        let x = x.padded(count, 1.0);
                        if !(x.above($low).all() & x.below($high).all()) {
                            patch(&input[..count], output, $low, $high, $scalar);
                        }
                    )?
                }

                let (wide, mut done) = (Lanes::<S, $registers>::COUNT, 0);
                let output = &mut output[..input.len()];
                while input.len() - done >= wide {
                    step::<S, $registers>(simd, &input[done..], &mut output[done..], wide);
                    done += wide;
                }
                while done < input.len() {
                    step::<S, 1>(simd, &input[done..], &mut output[done..], S::F64_LANES.min(input.len() - done));
                    done += S::F64_LANES;
                }
            }
        }
    };
}

kernel!(exp, 4, exp_lanes);
kernel!(expm1, 2, expm1_lanes, -f64::MAX, 700.0, f64::exp_m1);
kernel!(tanh, 2, tanh_lanes);
kernel!(log, 4, log_lanes, 1e-300, 1e300, f64::ln);
kernel!(log1p, 4, log1p_lanes, -1.0, 1e300, f64::ln_1p);
kernel!(lgamma, 2, lgamma_lanes, 1e-300, 1e300, libm::lgamma);
kernel!(digamma, 2, digamma_lanes, 1e-300, 1e300, xsf::digamma);
kernel!(erfc, 2, erfc_lanes);
kernel!(
    /// The log of the standard normal distribution function.
    log_phi, 2, log_phi_lanes
);

#[cold]
#[inline(never)]
fn patch(input: &[f64], output: &mut [f64], low: f64, high: f64, scalar: fn(f64) -> f64) {
    for (&x, y) in input.iter().zip(output) {
        if !(x > low && x < high) {
            *y = scalar(x);
        }
    }
}

/// `k` and `p` such that `exp(x) = 2^k (1 + p)`.
#[inline(always)]
fn exp_parts<S: Instructions, const N: usize>(x: Lanes<S, N>) -> (Lanes<S, N>, Lanes<S, N>) {
    let k = x.mul_add(LOG2_E, ROUNDER) - ROUNDER;
    let r = k.mul_add(-LOG_2[1], k.mul_add(-LOG_2[0], x));
    (k, r.polynomial(EXP).mul_add(r * r, r))
}

#[inline(always)]
fn exp_lanes<S: Instructions, const N: usize>(x: Lanes<S, N>) -> Lanes<S, N> {
    let (k, p) = exp_parts(x.at_least(-750.0).at_most(710.0));
    (p + 1.0).scale(k)
}

#[inline(always)]
fn expm1_lanes<S: Instructions, const N: usize>(x: Lanes<S, N>) -> Lanes<S, N> {
    let (k, p) = exp_parts(x.at_least(-40.0));
    let power = (k + (ROUNDER + 1023.0)).bits_up();
    p.mul_add(power, power - 1.0)
}

#[inline(always)]
fn tanh_lanes<S: Instructions, const N: usize>(x: Lanes<S, N>) -> Lanes<S, N> {
    let e = expm1_lanes(x.abs().at_most(20.0) * 2.0);
    (e / (e + 2.0)).or(x.and(-0.0))
}

/// `log(x + shift)` for a shift of 0 or 1, as if the sum were exact.
#[inline(always)]
fn shifted_log<S: Instructions, const N: usize>(x: Lanes<S, N>, shift: impl Operand<S, N>) -> Lanes<S, N> {
    let exponent = (x + shift).add_bits(1f64.to_bits() - FRAC_1_SQRT_2.to_bits()).bits_down().or(ROUNDER);
    let k = exponent - (ROUNDER + 1023.0);
    let shrink = (x.constant(ROUNDER + 1023.0) - k).bits_up();
    log_of_parts(k, x.mul_add(shrink, shrink.mul_add(shift, -1.0)))
}

/// `log(2^k (1 + f))` for `1 + f` within a factor of sqrt(2) of 1.
#[inline(always)]
fn log_of_parts<S: Instructions, const N: usize>(k: Lanes<S, N>, f: Lanes<S, N>) -> Lanes<S, N> {
    let s = f / (f + 2.0);
    let z = s * s;
    k.mul_add(std::f64::consts::LN_2, s.mul_add(z.polynomial(LOG).mul_add(z, -f), f))
}

#[inline(always)]
fn log_lanes<S: Instructions, const N: usize>(x: Lanes<S, N>) -> Lanes<S, N> {
    let moved = x.add_bits(1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let mantissa = moved.and(f64::from_bits((1 << 52) - 1)).add_bits(FRAC_1_SQRT_2.to_bits());
    log_of_parts(moved.bits_down().or(ROUNDER) - (ROUNDER + 1023.0), mantissa - 1.0)
}

#[inline(always)]
fn log1p_lanes<S: Instructions, const N: usize>(x: Lanes<S, N>) -> Lanes<S, N> {
    shifted_log(x, 1.0)
}

/// A rational function from 1 to 8, one step of the recurrence below that, and Stirling's series above.
#[inline(always)]
fn lgamma_lanes<S: Instructions, const N: usize>(x: Lanes<S, N>) -> Lanes<S, N> {
    let (small, large, log) = (x.below(1.0), x.above(8.0), log_lanes(x));
    let t = small.select(x, x.at_most(8.0) - 1.0);
    let numerator = t.polynomial(LGAMMA_NUMERATOR) * (t * (t - 1.0));
    let ratio = large.select(1.0, numerator) / large.select(x, t.polynomial(LGAMMA_DENOMINATOR));
    let series = (ratio * ratio).polynomial(STIRLING).mul_add(ratio, HALF_LOG_2_PI - 0.5);
    large.select((x - 0.5).mul_add(log - 1.0, series), ratio - small.select(log, 0.0))
}

/// The same three ranges as for lgamma.
#[inline(always)]
fn digamma_lanes<S: Instructions, const N: usize>(x: Lanes<S, N>) -> Lanes<S, N> {
    let (small, inverse) = (x.below(1.0), x.constant(1.0) / x);
    let t = small.select(x, x.at_most(8.0) - 1.0);
    let from_root = t - (DIGAMMA_ROOT[0] - 1.0) - DIGAMMA_ROOT[1];
    let ratio = t.polynomial(DIGAMMA_NUMERATOR) * from_root / t.polynomial(DIGAMMA_DENOMINATOR);
    let series = (inverse * inverse).polynomial(DIGAMMA_TAIL).mul_add(inverse, 0.5);
    x.above(8.0).select(series.mul_add(-inverse, log_lanes(x)), ratio - small.select(inverse, 0.0))
}

#[inline(always)]
fn scaled_erfc<S: Instructions, const N: usize>(x: Lanes<S, N>) -> Lanes<S, N> {
    x.polynomial(ERFCX_NUMERATOR) / x.polynomial(ERFCX_DENOMINATOR)
}

/// `exp(-rate x^2)`, corrected for the rounding of the square, which would cost hundreds of ulps in the tail.
#[inline(always)]
fn gaussian<S: Instructions, const N: usize>(x: Lanes<S, N>, rate: f64) -> Lanes<S, N> {
    let square = x * x;
    let (k, p) = exp_parts(square * -rate);
    let lost = x.exact_mul_add(x, -square) * -rate;
    (lost.mul_add(p + 1.0, p) + 1.0).scale(k)
}

#[inline(always)]
fn erfc_lanes<S: Instructions, const N: usize>(x: Lanes<S, N>) -> Lanes<S, N> {
    let size = x.abs().at_most(28.0);
    let tail = scaled_erfc(size) * gaussian(size, 1.0);
    x.below(0.0).select(-tail + 2.0, tail)
}

#[inline(always)]
fn log_phi_lanes<S: Instructions, const N: usize>(x: Lanes<S, N>) -> Lanes<S, N> {
    let (upper, size) = (x.above(0.0), x.abs().at_most(1e20));
    let mills = scaled_erfc(size * FRAC_1_SQRT_2) * 0.5;
    let tail = mills * gaussian(size.at_most(40.0), 0.5);
    let log = shifted_log(upper.select(-tail, mills), upper.select(1.0, 0.0));
    upper.select(log, (x * -0.5).mul_add(x, log))
}

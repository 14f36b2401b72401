//! The gamma function's logarithm, its derivatives, and the incomplete gamma function.

use std::f64::consts::PI;

use super::LOG_SQRT_TWO_PI;
use super::dual::{Dual, Plain, continued_fraction, part_of, sum_by_ratios, tail_slope};

/// The log of the gamma function's absolute value.
pub fn lgamma(x: f64) -> f64 {
    libm::lgamma(x)
}

pub fn digamma(x: f64) -> f64 {
    xsf::digamma(x)
}

pub fn trigamma(x: f64) -> f64 {
    if x > 0.0 {
        xsf::zeta(2.0, x)
    } else if x <= 0.0 {
        (PI / (PI * x.fract()).sin()).powi(2) - trigamma(1.0 - x)
    } else {
        x
    }
}

pub(super) fn tetragamma(x: f64) -> f64 {
    if x <= 0.0 {
        let (sin, cos) = (PI * x.fract()).sin_cos();
        return tetragamma(1.0 - x) - 2.0 * cos * (PI / sin).powi(3);
    }
    -2.0 * xsf::zeta(3.0, x)
}

/// The log of the lower tail if `side` is positive, and else of the upper. `peak` is `log_peak(a)`.
pub(super) fn log_tail<const S: bool>(side: f64, [a, x, peak]: [Dual<S>; 3]) -> Dual<S> {
    let is_low = x.value < a.value + 1.0;
    let near = if !(a.value > 0.0 && x.value >= 0.0) {
        return Dual::NAN;
    } else if x.value == 0.0 && side < 0.0 {
        return x.chain(0.0, |_| -0f64.powf(a.value - 1.0));
    } else if x.value == 0.0 || x.value == f64::INFINITY {
        f64::NEG_INFINITY.into()
    } else if is_low {
        peak + log_fall(a, x) - a.ln() + sum_by_ratios(|n| x / (a + n)).ln_1p()
    } else {
        let first = x - a + 1.0;
        peak + log_fall(a, x) - continued_fraction(first, |n| (n * (a - n), first + 2.0 * n)).ln()
    };
    if is_low == (side > 0.0) { near } else { near.log_complement() }
}

pub(super) fn log_tail_partial(side: f64, part: f64, a: f64, x: f64) -> f64 {
    part_of(part, [a, x], |[a, x]| log_tail(side, [a, x, log_peak(a)]))
}

/// The partial in `x`, from `height`, which is the log of the tail less `log_peak(a)`.
pub(super) fn log_tail_slope(side: f64, a: f64, x: f64, height: f64) -> f64 {
    let fall = log_fall(Plain::from(a), x.into()).value;
    tail_slope(fall, height, side * x, || log_tail_partial(side, 2.0, a, x))
}

/// The log of `x^a exp(-x) / gamma(a)` at its peak, where `x` is `a`. It costs more than `log_fall`, so the
/// standard library calls it apart, and a shape that is data or that all rows share pays for it once.
pub(super) fn log_peak<const S: bool>(a: Dual<S>) -> Dual<S> {
    if a.value < 15.0 {
        return a * a.ln() - a - a.chain(lgamma(a.value), digamma);
    }
    let coefficients = [-691.0 / 360_360.0, 1.0 / 1188.0, -1.0 / 1680.0, 1.0 / 1260.0, -1.0 / 360.0, 1.0 / 12.0];
    let inverse = 1.0 / a;
    let series = coefficients.into_iter().fold(Dual::<S>::from(0.0), |sum, next| sum * inverse * inverse + next);
    0.5 * a.ln() - LOG_SQRT_TWO_PI - series * inverse
}

/// What that log is at `x`, less its peak, in terms that do not cancel when `a` is large.
pub(super) fn log_fall<const S: bool>(a: Dual<S>, x: Dual<S>) -> Dual<S> {
    let (ratio, gap) = (x.value / a.value, (x.value - a.value) / a.value);
    let (log_ratio, value) = if gap.abs() < 0.05 {
        let curvature = xsf::log1pmx(gap);
        (gap + curvature, a.value * curvature)
    } else if ratio.is_normal() {
        (ratio.ln(), a.value * (ratio.ln() - (ratio - 1.0)))
    } else {
        let log_ratio = x.value.ln() - a.value.ln();
        (log_ratio, a.value * log_ratio + a.value - x.value)
    };
    a.chain(value, |_| log_ratio) + x.chain(0.0, |x| (a.value - x) / x)
}

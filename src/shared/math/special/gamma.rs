//! The gamma function's logarithm, its derivatives, and the incomplete gamma function.

use std::f64::consts::PI;

use super::LOG_SQRT_TWO_PI;
use super::dual::{Dual, continued_fraction, sum_by_ratios};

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

pub(super) fn log_lower_tail([a, x]: [Dual; 2]) -> Dual {
    if !(a.value > 0.0 && x.value >= 0.0) {
        Dual::NAN
    } else if x.value == 0.0 || a.value == f64::INFINITY {
        f64::NEG_INFINITY.into()
    } else if x.value < a.value + 1.0 {
        log_kernel(a, x) - a.ln() + sum_by_ratios(|n| x / (a + n)).ln_1p()
    } else {
        log_upper_tail([a, x]).log_complement()
    }
}

pub(super) fn log_upper_tail([a, x]: [Dual; 2]) -> Dual {
    if !(a.value > 0.0 && x.value >= 0.0) {
        Dual::NAN
    } else if x.value == 0.0 || a.value == f64::INFINITY {
        x.chain(0.0, |_| -0f64.powf(a.value - 1.0))
    } else if x.value == f64::INFINITY {
        f64::NEG_INFINITY.into()
    } else if x.value < a.value + 1.0 {
        log_lower_tail([a, x]).log_complement()
    } else {
        let first = x - a + 1.0;
        log_kernel(a, x) - continued_fraction(first, |n| (n * (a - n), first + 2.0 * n)).ln()
    }
}

/// The log of `x^a exp(-x) / gamma(a)`, in terms that do not cancel when `a` is large.
pub(super) fn log_kernel(a: Dual, x: Dual) -> Dual {
    let gap = (x.value - a.value) / a.value;
    let (log_ratio, value) = if gap.abs() < 0.5 {
        (gap.ln_1p(), a.value * xsf::log1pmx(gap))
    } else {
        let log_ratio = x.value.ln() - a.value.ln();
        (log_ratio, a.value * log_ratio + a.value - x.value)
    };
    let slope = log_ratio * a.slope + x.chain(0.0, |x| (a.value - x) / x).slope;
    Dual { value, slope } + 0.5 * a.ln() - LOG_SQRT_TWO_PI - stirling_error(a)
}

/// What Stirling's formula lacks of `lgamma(x)`.
fn stirling_error(x: Dual) -> Dual {
    if x.value < 15.0 {
        return x.chain(lgamma(x.value), digamma) - (x - 0.5) * x.ln() + x - LOG_SQRT_TWO_PI;
    }
    let coefficients = [-691.0 / 360_360.0, 1.0 / 1188.0, -1.0 / 1680.0, 1.0 / 1260.0, -1.0 / 360.0, 1.0 / 12.0];
    let inverse = 1.0 / x;
    coefficients.into_iter().fold(Dual::from(0.0), |sum, next| sum * inverse * inverse + next) * inverse
}

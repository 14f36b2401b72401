//! The standard normal distribution.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::dual::{Plain, continued_fraction};

pub const LOG_SQRT_TWO_PI: f64 = 0.918_938_533_204_672_8;

pub fn normal_cdf(x: f64) -> f64 {
    0.5 * libm::erfc(-x * FRAC_1_SQRT_2)
}

/// Keeps its relative accuracy in both tails.
pub fn normal_log_cdf(x: f64) -> f64 {
    if x > 0.0 {
        (-normal_cdf(-x)).ln_1p()
    } else if x > -30.0 {
        normal_cdf(x).ln()
    } else {
        (0.5 * xsf::erfcx(-x * FRAC_1_SQRT_2)).ln() - 0.5 * x * x
    }
}

/// The hazard at `x`, less `x`. Far out the two cancel, and Laplace's continued fraction gives what is left.
pub(super) fn overshoot(x: f64) -> f64 {
    if x < 4.0 {
        FRAC_2_PI.sqrt() / xsf::erfcx(x * FRAC_1_SQRT_2) - x
    } else {
        continued_fraction(Plain::from(0.0), |n| (n.into(), x.into())).value
    }
}

pub fn normal_quantile(p: f64) -> f64 {
    xsf::ndtri(p)
}

//! The incomplete beta function, and Student's t distribution, which rests on it.
//!
//! A point `x` is given by its odds `x / (1 - x)`, which keep their precision near both 0 and 1.

use std::f64::consts::LN_2;

use super::LOG_SQRT_TWO_PI;
use super::dual::{Dual, continued_fraction, part_of};
use super::gamma::log_kernel;

pub fn student_t_cdf(t: f64, degrees_of_freedom: f64) -> f64 {
    student_t_log_cdf(t, degrees_of_freedom).exp()
}

fn student_t_log_cdf(t: f64, degrees_of_freedom: f64) -> f64 {
    part_of(0.0, [t, degrees_of_freedom], student_log_cdf)
}

pub fn student_t_quantile(p: f64, degrees_of_freedom: f64) -> f64 {
    let odds = quantile_odds(0.5 * degrees_of_freedom, 0.5, 2.0 * if p < 0.5 { p } else { 1.0 - p });
    (degrees_of_freedom / odds).sqrt().copysign(p - 0.5)
}

pub(super) fn student_log_cdf([t, nu]: [Dual; 2]) -> Dual {
    if t.value.abs() < 1e-8 {
        // The odds would overflow, and the density is flat here.
        let log_peak = log_kernel(0.5 * nu, 0.5 * nu) - log_kernel(0.5 * nu + 0.5, 0.5 * nu) - LOG_SQRT_TWO_PI;
        return (2.0 * t * log_peak.exp()).ln_1p() - LN_2;
    }
    let tail = log_lower_tail([0.5 * nu, 0.5.into(), nu / t / t]) - LN_2;
    if t.value < 0.0 { tail } else { tail.log_complement() }
}

pub(super) fn log_lower_tail([a, b, odds]: [Dual; 3]) -> Dual {
    if !(a.value > 0.0 && b.value > 0.0 && odds.value >= 0.0) {
        return Dual::NAN;
    } else if odds.value == 0.0 {
        return f64::NEG_INFINITY.into();
    } else if odds.value == f64::INFINITY {
        return 0.0.into();
    }
    let y = 1.0 / (1.0 + odds);
    let x = if odds.value < 1.0 { odds * y } else { 1.0 - y };
    if odds.value < (a.value + 1.0) / (b.value + 1.0) {
        log_near_tail(a, b, x, y)
    } else {
        log_near_tail(b, a, y, x).log_complement()
    }
}

/// The continued fraction of DiDonato and Morris, which is quick for `x` below the mean. `y` is `1 - x`.
fn log_near_tail(a: Dual, b: Dual, x: Dual, y: Dual) -> Dual {
    let total = a + b;
    let lead = a * y - b * x + 1.0;
    let fraction = continued_fraction(a / (a + 1.0) * lead, |n| {
        let odd = a + (2.0 * n - 1.0);
        let shared = n * (b - n) * x;
        let numerator = (a + (n - 1.0)) / odd * ((total + (n - 1.0)) * x / odd) * shared;
        (numerator, n + shared / odd + (a + n) / (odd + 2.0) * (lead + n * (1.0 + y)))
    });
    log_kernel(a, total * x) + log_kernel(b, total * y) - log_kernel(total, total) - fraction.ln()
}

/// The odds of the point below which a beta variable has probability `p`.
pub(super) fn quantile_odds(a: f64, b: f64, p: f64) -> f64 {
    if p > 0.5 {
        return 1.0 / quantile_odds(b, a, 1.0 - p);
    } else if p == 0.0 {
        return 0.0;
    }
    // A step can overshoot into underflow. Below this the log probability is a straight line, so one more is exact.
    const SMALLEST_ODDS: f64 = 1e-290;
    // The log probability is concave in the log odds, so Newton's method converges from anywhere.
    let mut odds = a / b;
    for _ in 0..100 {
        let tail = log_lower_tail([a.into(), b.into(), Dual { value: odds, slope: odds }]);
        let step = (p.ln() - tail.value) / tail.slope;
        let next = odds * step.exp();
        if step.is_nan() || step.abs() < 1e-12 || odds == SMALLEST_ODDS && step < 0.0 {
            return next;
        }
        odds = next.max(SMALLEST_ODDS);
    }
    odds
}

//! The incomplete beta function, and Student's t distribution, which rests on it.
//!
//! A point `x` is given by its odds `x / (1 - x)`, which keep their precision near both 0 and 1.

use std::f64::consts::LN_2;

use super::dual::{Dual, Plain, continued_fraction, part_of, tail_slope};
use super::gamma;

/// Nearer to 0 than this the odds could overflow, and Student's density is flat.
const SMALLEST_T: f64 = 1e-8;

pub fn student_t_cdf(t: f64, degrees_of_freedom: f64) -> f64 {
    let nu = Plain::from(degrees_of_freedom);
    student_log_cdf([t.into(), nu, log_peak(0.5 * nu, 0.5.into())]).value.exp()
}

pub fn student_t_quantile(p: f64, degrees_of_freedom: f64) -> f64 {
    let odds = quantile_odds(0.5 * degrees_of_freedom, 0.5, 2.0 * if p < 0.5 { p } else { 1.0 - p });
    (degrees_of_freedom / odds).sqrt().copysign(p - 0.5)
}

/// `peak` is `log_peak(nu / 2, 1 / 2)`.
pub(super) fn student_log_cdf<const S: bool>([t, nu, peak]: [Dual<S>; 3]) -> Dual<S> {
    if t.value.abs() < SMALLEST_T {
        let log_density = peak + 0.5 * (nu + 1.0) * (1.0 / nu).ln_1p();
        return (2.0 * t * log_density.exp()).ln_1p() - LN_2;
    }
    let tail = log_lower_tail([0.5 * nu, 0.5.into(), nu / t / t, peak]) - LN_2;
    if t.value < 0.0 { tail } else { tail.log_complement() }
}

pub(super) fn student_log_cdf_partial(part: f64, t: f64, nu: f64) -> f64 {
    part_of(part, [t, nu], |[t, nu]| student_log_cdf([t, nu, log_peak(0.5 * nu, 0.5.into())]))
}

/// The partial in `t`, from `height`, which is the log cdf less the log peak.
pub(super) fn student_log_cdf_slope(t: f64, nu: f64, height: f64) -> f64 {
    let fall = log_fall([0.5 * nu, 0.5, nu / t / t].map(Plain::from)).value;
    tail_slope(fall, height, t.abs(), || student_log_cdf_partial(1.0, t, nu))
}

/// `peak` is `log_peak(a, b)`.
pub(super) fn log_lower_tail<const S: bool>([a, b, odds, peak]: [Dual<S>; 4]) -> Dual<S> {
    if !(a.value > 0.0 && b.value > 0.0 && odds.value >= 0.0) {
        return Dual::NAN;
    } else if odds.value == 0.0 {
        return f64::NEG_INFINITY.into();
    } else if odds.value == f64::INFINITY {
        return 0.0.into();
    }
    let ([x, y], log_density) = (shares(odds), peak + log_fall([a, b, odds]));
    if odds.value < (a.value + 1.0) / (b.value + 1.0) {
        log_density - density_over_tail(a, b, x, y).ln()
    } else {
        (log_density - density_over_tail(b, a, y, x).ln()).log_complement()
    }
}

pub(super) fn log_lower_tail_partial(part: f64, a: f64, b: f64, odds: f64) -> f64 {
    part_of(part, [a, b, odds], |[a, b, odds]| log_lower_tail([a, b, odds, log_peak(a, b)]))
}

/// The partial in `odds`, from `height`, which is the log of the tail less `log_peak(a, b)`.
pub(super) fn log_lower_tail_slope(a: f64, b: f64, odds: f64, height: f64) -> f64 {
    let fall = log_fall([a, b, odds].map(Plain::from)).value;
    tail_slope(fall, height, odds, || log_lower_tail_partial(3.0, a, b, odds))
}

/// The log density of the log odds at its peak.
pub(super) fn log_peak<const S: bool>(a: Dual<S>, b: Dual<S>) -> Dual<S> {
    gamma::log_peak(a) + gamma::log_peak(b) - gamma::log_peak(a + b)
}

/// The log density of the log odds, less its peak.
fn log_fall<const S: bool>([a, b, odds]: [Dual<S>; 3]) -> Dual<S> {
    let [x, y] = shares(odds);
    gamma::log_fall(a, (a + b) * x) + gamma::log_fall(b, (a + b) * y)
}

/// `x` and `1 - x`.
fn shares<const S: bool>(odds: Dual<S>) -> [Dual<S>; 2] {
    let y = 1.0 / (1.0 + odds);
    [if odds.value < 1.0 { odds * y } else { 1.0 - y }, y]
}

/// The continued fraction of DiDonato and Morris, which is quick for `x` below the mean. `y` is `1 - x`.
fn density_over_tail<const S: bool>(a: Dual<S>, b: Dual<S>, x: Dual<S>, y: Dual<S>) -> Dual<S> {
    let total = a + b;
    let lead = a * y - b * x + 1.0;
    continued_fraction(a / (a + 1.0) * lead, |n| {
        let odd = a + (2.0 * n - 1.0);
        let shared = n * (b - n) * x / odd;
        let numerator = (a + (n - 1.0)) / odd * ((total + (n - 1.0)) * x) * shared;
        (numerator, n + shared + (a + n) / (odd + 2.0) * (lead + n * (1.0 + y)))
    })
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
    let (mut odds, peak) = (a / b, log_peak(a.into(), b.into()));
    for _ in 0..100 {
        let tail = log_lower_tail::<true>([a.into(), b.into(), Dual { value: odds, slope: odds }, peak]);
        let step = (p.ln() - tail.value) / tail.slope;
        let next = odds * step.exp();
        if step.is_nan() || step.abs() < 1e-12 || odds == SMALLEST_ODDS && step < 0.0 {
            return next;
        }
        odds = next.max(SMALLEST_ODDS);
    }
    odds
}

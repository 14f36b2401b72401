//! The modified Bessel function of the first kind, on the log scale.

use std::f64::consts::TAU;

use super::dual::{Dual, MOST_TERMS, sum_by_ratios};
use super::{digamma, lgamma};

/// `log(I(order, x)) - x`, for an order of at least -1 and an argument that is not negative.
pub fn log_scaled_i([order, x]: [Dual; 2]) -> Dual {
    if !(order.value >= -1.0 && x.value >= 0.0) {
        return Dual::NAN;
    } else if x.value == 0.0 {
        // The orders -1 and 1 give the same function.
        let power = if order.value == -1.0 { 1.0 } else { order.value };
        return if power == 0.0 { -x } else { (power * f64::NEG_INFINITY).into() };
    } else if x.value > 50.0 + order.value.powi(2) {
        let hankel = sum_by_ratios(|n| ((n - 0.5).powi(2) - order * order) / (2.0 * n) / x);
        return hankel.ln_1p() - 0.5 * (TAU * x).ln();
    }
    // The series is taken times `order + 1`, so that no term has a pole at -1.
    let mut log_scale = order * (0.5 * x).ln() - (order + 2.0).chain(lgamma(order.value + 2.0), digamma) - x;
    let mut term = 0.25 * x * x;
    let mut sum = order + 1.0 + term;
    for n in (2..MOST_TERMS).map(f64::from) {
        term = term * (0.25 * x * x) / (n * (order + n));
        sum = sum + term;
        if term.is_negligible_in(sum) {
            return log_scale + sum.ln();
        } else if sum.value > 1e200 {
            (log_scale, term, sum) = (log_scale + sum.value.ln(), term / sum.value, sum / sum.value);
        }
    }
    Dual::NAN
}

//! The modified Bessel function of the first kind, on the log scale.

use std::f64::consts::TAU;

use super::dual::{Dual, MOST_TERMS, sum_by_ratios};
use super::{digamma, lgamma};

/// `log(I(order, x)) - x`, for an order and an argument that are not negative.
pub fn log_scaled_i([order, x]: [Dual; 2]) -> Dual {
    if !(order.value >= 0.0 && x.value >= 0.0) {
        return Dual::NAN;
    } else if x.value == 0.0 {
        return if order.value == 0.0 { -x } else { f64::NEG_INFINITY.into() };
    } else if x.value > 50.0 + order.value.powi(2) {
        let hankel = sum_by_ratios(|n| ((n - 0.5).powi(2) - order * order) / (2.0 * n) / x);
        return hankel.ln_1p() - 0.5 * (TAU * x).ln();
    }
    let mut log_scale = order * (0.5 * x).ln() - (order + 1.0).chain(lgamma(order.value + 1.0), digamma) - x;
    let [mut term, mut sum]: [Dual; 2] = [1.0.into(); 2];
    for n in (1..MOST_TERMS).map(f64::from) {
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

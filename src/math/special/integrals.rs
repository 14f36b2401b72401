//! Distribution functions that take quadrature to stay accurate in their tails.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, PI};

use super::dual::{Dual, Plain};
use super::normal_log_cdf;

/// Integrates a decreasing function from 0 to infinity. `scale` is about where it starts to fall.
fn integrate_half_line(scale: f64, function: impl Fn(f64) -> Dual) -> Dual {
    // The trapezoid rule converges geometrically after substituting exp(t - exp(-t)).
    const STEP: f64 = 0.125;
    let mut sum: Dual = 0.0.into();
    for t in (-29..400).map(|node| STEP * f64::from(node)) {
        let decay = (-t).exp();
        let point = scale * (t - decay).exp();
        let term = function(point) * (STEP * point * (1.0 + decay));
        sum = sum + term;
        if t > 0.0 && term.is_negligible_in(sum) {
            break;
        }
    }
    sum
}

pub fn skew_normal_log_cdf(z: f64, slant: f64) -> f64 {
    if z.is_infinite() {
        return z.min(0.0);
    } else if z > 0.0 {
        let upper = skew_normal_log_cdf(-z, -slant);
        if upper < -LN_2 {
            return Plain::from(upper).log_complement().value;
        }
        return (libm::erf(z * FRAC_1_SQRT_2) + skew_normal_log_cdf(-z, slant).exp()).ln();
    } else if slant < 0.0 {
        let both = LN_2 + normal_log_cdf(z);
        let share = (skew_normal_log_cdf(z, -slant) - both).min(-LN_2);
        return both + Plain::from(share).log_complement().value;
    }
    // What Owen's T leaves of the normal tail, integrated directly so that nothing cancels.
    let scale = 1.0 / (z * z * slant - z + 1.0 / (1.0 + slant));
    let integrand = |u: f64| ((-z * z * u * (slant + 0.5 * u)).exp() / (1.0 + (slant + u).powi(2))).into();
    (integrate_half_line(scale, integrand).value / PI).ln() - 0.5 * z * z * (1.0 + slant * slant)
}

/// For a mean of 0 and `x` from -pi to pi. Only `kappa` carries a derivative.
pub fn von_mises_log_cdf([kappa, x]: [Dual; 2]) -> Dual {
    if x.value > 0.0 {
        return von_mises_log_cdf([kappa, -x]).log_complement();
    } else if x.value <= -PI {
        return f64::NEG_INFINITY.into();
    }
    log_von_mises_mass(kappa, x.value) - log_von_mises_mass(kappa, 0.0) - LN_2
}

/// The log of the integral of `exp(kappa (cos(t) - 1))` from -pi to `x`, which is at most 0.
fn log_von_mises_mass(kappa: Dual, x: f64) -> Dual {
    let length = x + PI;
    let scale = 1.0 / (1.0 + length * (kappa.value.sqrt() - kappa.value * x.sin()));
    let mean_height = integrate_half_line(scale, |u| {
        let half_offset = 0.5 * length * u / (1.0 + u);
        (2.0 * (x - half_offset).sin() * half_offset.sin() * kappa).exp() / (1.0 + u).powi(2)
    });
    (length * mean_height).ln() - 2.0 * (0.5 * x).sin().powi(2) * kappa
}

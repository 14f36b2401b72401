//! Fits one pair copula by maximum likelihood, and chooses its family.

use std::f64::consts::FRAC_2_PI;

use super::archimedean::{Archimedean, Clayton, Frank, Gumbel, Joe};
use super::dependence::{gaussian_fit, nonlinear_information};
use super::grid::Grid;
use super::lanes::{Column, Lanes, sum_lanes};
use super::maximize::maximize;
use super::pair::{Family, PairCopula, reflect};
use super::student::{self, StudentMap};

/// How close to its maximum a log likelihood is taken.
const TOLERANCE: f64 = 0.005;

pub struct PairFit {
    pub copula: PairCopula,
    /// For the nonparametric family, on held-out data.
    pub log_likelihood: f64,
    pub parameters: f64,
}

/// The best of `families` and independence, when each parameter costs `penalty` in log likelihood.
pub fn fit_pair(a: &Column, b: &Column, families: &[Family], penalty: f64) -> PairFit {
    let count = a.count as f64;
    let (rho, gaussian) = gaussian_fit(a, b);
    let tau = FRAC_2_PI * rho.abs().asin();
    // Cheap summaries rule out hopeless families, and all but one rotation of the others.
    let is_monotone = gaussian > 0.2 * penalty;
    let towards_upper = a.sum_with(b, |a, b| a * reflect(b, rho < 0.0) * (a + reflect(b, rho < 0.0)));
    let upper_tail = reflections(rho, towards_upper);
    let lower_tail = upper_tail.map(|reflected| !reflected);

    let mut best = PairFit { copula: PairCopula::Independence, log_likelihood: 0.0, parameters: 0.0 };
    for family in families {
        let (copula, log_likelihood, parameters) = match family {
            Family::Gaussian => (PairCopula::Gaussian { rho }, gaussian, 1.0),
            Family::Student if radial_kurtosis(a, b, rho) > 8.0 + 6.0 / count.sqrt() => {
                let (copula, log_likelihood) = fit_student(a, b, rho);
                (copula, log_likelihood, 2.0)
            }
            Family::Clayton if is_monotone => {
                let (theta, value) = fit_rotated(Clayton, [a, b], lower_tail, 0.0, 1.6 * tau / (1.0 - tau));
                (PairCopula::Clayton { theta, reflected: lower_tail }, value, 1.0)
            }
            Family::Gumbel if is_monotone => {
                let (theta, value) = fit_rotated(Gumbel, [a, b], upper_tail, 1.0, 0.95 * tau / (1.0 - tau));
                (PairCopula::Gumbel { theta, reflected: upper_tail }, value, 1.0)
            }
            Family::Joe if is_monotone => {
                let (theta, value) = fit_rotated(Joe, [a, b], upper_tail, 1.0, 1.4 * tau / (1.0 - tau));
                (PairCopula::Joe { theta, reflected: upper_tail }, value, 1.0)
            }
            Family::Frank if is_monotone => {
                let reflected = [rho < 0.0, false];
                let (theta, value) = fit_rotated(Frank, [a, b], reflected, 0.0, (9.0 - 6.0 * tau) * tau / (1.0 - tau));
                (PairCopula::Frank { theta, reflected }, value, 1.0)
            }
            Family::Nonparametric if nonlinear_information(a, b, rho) > 10.0 => {
                let (grid, held_out) = Grid::fit(a, b);
                // Holding data out has already paid for the fit's freedom; the rest is a price for its cost.
                (PairCopula::Nonparametric(Box::new(grid)), held_out, 3.0)
            }
            _ => continue,
        };
        if log_likelihood - penalty * parameters > best.log_likelihood - penalty * best.parameters {
            best = PairFit { copula, log_likelihood, parameters };
        }
    }
    best
}

/// The reflections that make the dependence positive and put the tighter corner at the top.
fn reflections(rho: f64, skew: f64) -> [bool; 2] {
    let first = skew < 0.0;
    [first, first != (rho < 0.0)]
}

/// The mean fourth power of the radius, which is 8 under a Gaussian copula and more under a Student one.
fn radial_kurtosis(a: &Column, b: &Column, rho: f64) -> f64 {
    let squared = |a: Lanes, b: Lanes| {
        let residual = a - b * rho;
        residual * residual * (1.0 / (1.0 - rho * rho)) + b * b
    };
    let (second, fourth) = (a.sum_with(b, squared), a.sum_with(b, |a, b| squared(a, b) * squared(a, b)));
    4.0 * fourth * a.count as f64 / (second * second)
}

/// The parameter, which exceeds `least` by about `excess`, and the log likelihood.
fn fit_rotated<F: Archimedean>(
    family: fn(f64) -> F,
    pair: [&Column; 2],
    reflected: [bool; 2],
    least: f64,
    excess: f64,
) -> (f64, f64) {
    let [first, second] = [0, 1].map(|side| {
        pair[side].chunks.iter().map(|&chunk| F::prepare(reflect(chunk, reflected[side]))).collect::<Vec<_>>()
    });
    let log_likelihood = |log_excess: f64| {
        let family = family(least + log_excess.exp());
        sum_lanes(pair[0].count, first.iter().zip(&second).map(|(&a, &b)| family.log_density(a, b)))
    };
    let (log_excess, value) = maximize(log_likelihood, excess.ln(), 0.15, [-7.0, 3.5], TOLERANCE);
    (least + log_excess.exp(), value)
}

/// Profiles the degrees of freedom, on the scale of their reciprocal.
fn fit_student(a: &Column, b: &Column, gaussian_rho: f64) -> (PairCopula, f64) {
    let (mut best, mut best_angle) = (f64::NEG_INFINITY, gaussian_rho.atanh());
    let profile = |reciprocal: f64| {
        let map = StudentMap::new(1.0 / reciprocal);
        let ([a, b], nu) = ([a, b].map(|column| column.map(|scores| map.value(scores))), map.nu);
        let margins = a.sum_with(&b, |a, b| student::log_density(a, nu) + student::log_density(b, nu));
        let joint = |angle: f64| {
            let rho = angle.tanh();
            a.sum_with(&b, |a, b| student::joint_log_density([a, b], rho, nu)) - margins
        };
        let (angle, value) = maximize(joint, best_angle, 0.04, [-7.0, 7.0], TOLERANCE);
        if value > best {
            (best, best_angle) = (value, angle);
        }
        value
    };
    let (reciprocal, value) = maximize(profile, 0.1, 0.06, [0.02, 0.5], TOLERANCE);
    (PairCopula::student(best_angle.tanh(), 1.0 / reciprocal), value)
}

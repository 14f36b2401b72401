//! The Student pair copula, and a fast map between Student variables and normal scores.

use std::array::from_fn;
use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

use super::lanes::Lanes;
use super::pair::{Evaluation, if_wanted};
use crate::math::special::{lgamma, normal_cdf, normal_quantile, student_t_cdf, student_t_quantile};

const TERMS: usize = 20;
/// Series cover arguments up to this size. Beyond it the exact functions take over.
const REACH: f64 = 7.0;

/// An odd function that is nearly linear: its ratio to its argument as a Chebyshev series, good to about 1e-11.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct OddSeries([f64; TERMS]);

impl OddSeries {
    /// The series runs over `x² / (x² + KNEE)`, which moves the functions' singularities far away.
    const KNEE: f64 = 30.0;
    const SPAN: f64 = REACH * REACH / (REACH * REACH + Self::KNEE);

    fn of(function: impl Fn(f64) -> f64) -> Self {
        let mut coefficients = [0.0; TERMS];
        for node in 0..TERMS {
            let cosine = (PI * (node as f64 + 0.5) / TERMS as f64).cos();
            let share = 0.5 * Self::SPAN * (cosine + 1.0);
            let x = (Self::KNEE * share / (1.0 - share)).sqrt();
            let (weight, mut before, mut term) = (2.0 * function(x) / (x * TERMS as f64), cosine, 1.0);
            for coefficient in &mut coefficients {
                *coefficient += weight * term;
                (before, term) = (term, 2.0 * cosine * term - before);
            }
        }
        Self(coefficients)
    }

    fn at(&self, x: Lanes) -> Lanes {
        let doubled = x * x / (x * x + Self::KNEE) * (4.0 / Self::SPAN) - 2.0;
        let (mut next, mut after) = (Lanes::default(), Lanes::default());
        for &coefficient in self.0[1..].iter().rev() {
            (next, after) = (doubled * next - (after - coefficient), next);
        }
        x * ((doubled * next + self.0[0]) * 0.5 - after)
    }
}

/// Goes by way of the deviance `±√(ν ln(1 + t²/ν))`, which is close to the score.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StudentMap {
    pub nu: f64,
    to_deviance: OddSeries,
    to_score: OddSeries,
}

impl StudentMap {
    pub fn new(nu: f64) -> Self {
        let to_deviance = OddSeries::of(|score| (nu * (exact_value(score, nu).powi(2) / nu).ln_1p()).sqrt());
        let to_score = OddSeries::of(|deviance| exact_score((nu * (deviance * deviance / nu).exp_m1()).sqrt(), nu));
        Self { nu, to_deviance, to_score }
    }

    pub(super) fn value(&self, score: Lanes) -> Lanes {
        let deviance = self.to_deviance.at(score);
        let squares = (deviance * deviance * (1.0 / self.nu)).exp_m1() * self.nu;
        let near = squares.zip(score, |square, score| square.sqrt().copysign(score));
        near.zip(score, |near, score| if score.abs() < REACH { near } else { exact_value(score, self.nu) })
    }

    pub(super) fn score(&self, t: Lanes) -> Lanes {
        let deviance = (log_excess(t, self.nu) * self.nu).zip(t, |square, t| square.sqrt().copysign(t));
        let near = self.to_score.at(deviance).0;
        Lanes(from_fn(|lane| if deviance.0[lane].abs() < REACH { near[lane] } else { exact_score(t.0[lane], self.nu) }))
    }
}

fn exact_value(score: f64, nu: f64) -> f64 {
    student_t_quantile(normal_cdf(-score.abs()), nu).copysign(score)
}

fn exact_score(t: f64, nu: f64) -> f64 {
    normal_quantile(student_t_cdf(-t.abs(), nu)).copysign(t)
}

fn log_excess(t: Lanes, nu: f64) -> Lanes {
    (t * t * (1.0 / nu)).ln_1p()
}

pub(super) fn log_density(t: Lanes, nu: f64) -> Lanes {
    log_excess(t, nu) * (-0.5 * (nu + 1.0)) + (lgamma(0.5 * (nu + 1.0)) - lgamma(0.5 * nu) - 0.5 * (nu * PI).ln())
}

pub(super) fn joint_log_density([a, b]: [Lanes; 2], rho: f64, nu: f64) -> Lanes {
    let (residual, unexplained) = (a - b * rho, 1.0 - rho * rho);
    let radius = residual * residual * (1.0 / unexplained) + b * b;
    (radius * (1.0 / nu)).ln_1p() * (-0.5 * (nu + 2.0)) - (2.0 * PI * unexplained.sqrt()).ln()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StudentPair {
    pub rho: f64,
    pub margin: StudentMap,
    /// One variable given the other has one more degree of freedom.
    residual: StudentMap,
}

impl StudentPair {
    pub fn new(rho: f64, nu: f64) -> Self {
        Self { rho, margin: StudentMap::new(nu), residual: StudentMap::new(nu + 1.0) }
    }

    pub(super) fn evaluate(&self, scores: [Lanes; 2], wanted: [bool; 2]) -> Evaluation {
        let (t, nu) = (scores.map(|score| self.margin.value(score)), self.margin.nu);
        let residual = |side: usize| (t[side] - t[1 - side] * self.rho) / self.spread(t[1 - side]);
        let log_density = joint_log_density(t, self.rho, nu) - log_density(t[0], nu) - log_density(t[1], nu);
        (log_density, if_wanted(wanted, |side| self.residual.score(residual(side))))
    }

    pub(super) fn invert(&self, conditional: Lanes, other: Lanes) -> Lanes {
        let other = self.margin.value(other);
        self.margin.score(self.residual.value(conditional) * self.spread(other) + other * self.rho)
    }

    /// The scale of one variable given the other.
    fn spread(&self, other: Lanes) -> Lanes {
        ((other * other + self.margin.nu) * ((1.0 - self.rho * self.rho) / self.residual.nu)).map(f64::sqrt)
    }
}

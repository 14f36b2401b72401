//! The one Metropolis-Hastings decision.

use rand::RngExt;
use rand_distr::Exp1;

use crate::interface::density::Rng;

/// The log of q(current | candidate) / q(candidate | current). Every proposal has to state it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hastings(f64);

impl Hastings {
    pub const SYMMETRIC: Self = Self(0.0);

    /// From the log densities of proposing the candidate, and of proposing the way back.
    pub fn densities(forward: f64, backward: f64) -> Self {
        Self(backward - forward)
    }

    /// For moves whose correction is a Jacobian or a ratio of sums.
    pub fn log_ratio(value: f64) -> Self {
        Self(value)
    }
}

/// The log acceptance ratio of a move. Minus infinity where it is undefined.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio(f64);

impl Ratio {
    /// From the target's log density at both points.
    #[inline]
    pub fn new(current: f64, candidate: f64, hastings: Hastings) -> Self {
        let ratio = candidate - current + hastings.0;
        Self(if ratio.is_nan() { f64::NEG_INFINITY } else { ratio })
    }

    #[inline]
    pub fn probability(self) -> f64 {
        if self.0 >= 0.0 { 1.0 } else { self.0.exp() }
    }

    /// The log probability of rejecting.
    pub fn log_rejection(self) -> f64 {
        (-self.0.min(0.0).exp_m1()).ln()
    }

    #[inline]
    pub fn accept(self, rng: &mut Rng) -> bool {
        self.0 > -rng.sample::<f64, _>(Exp1)
    }
}

//! The draws from which the standard library builds its `_rng` functions.

use rand::RngExt;

use crate::shared::density::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Draw {
    /// On the open unit interval.
    Uniform,
}

impl Draw {
    pub fn from_name(name: &str) -> Option<Self> {
        (name == "uniform").then_some(Self::Uniform)
    }

    pub fn name(self) -> &'static str {
        "uniform"
    }

    /// Counts come as whole reals, and bad arguments give NaN.
    pub fn sample(self, _arguments: [f64; 2], rng: &mut Rng) -> f64 {
        rng.sample(rand::distr::Open01)
    }
}

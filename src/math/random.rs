//! The draws from which the standard library builds its `_rng` functions.

use rand::RngExt;
use rand::distr::Open01;
use rand_distr::{Binomial, Exp1, Gamma, Poisson, StandardNormal};

use super::named;
use crate::interface::density::Rng;

/// The largest count that a real holds exactly.
const LARGEST_COUNT: f64 = (1u64 << 53) as f64;

named! {
    Draw {
        /// On the open unit interval.
        Uniform "uniform",
        /// With mean 0 and scale 1.
        Normal "normal",
        /// With rate 1.
        Exponential "exponential",
        /// Takes a shape, and has rate 1.
        Gamma "gamma",
        /// The log of a gamma draw, which stays finite when a small shape makes the draw underflow.
        LogGamma "log_gamma",
        /// Takes a rate.
        Poisson "poisson",
        /// Takes a number of trials and a probability.
        Binomial "binomial",
    }
}

impl Draw {
    /// Rough nanoseconds.
    pub fn cost(self) -> f64 {
        match self {
            Self::Uniform | Self::Normal | Self::Exponential => 5.0,
            Self::Gamma | Self::LogGamma | Self::Poisson => 30.0,
            Self::Binomial => 80.0,
        }
    }

    /// Counts come as whole reals, and bad arguments give NaN.
    #[inline(always)]
    pub fn sample(self, [a, b]: [f64; 2], rng: &mut Rng) -> f64 {
        let is_count = (0.0..=LARGEST_COUNT).contains(&a);
        match self {
            Self::Uniform => rng.sample(Open01),
            Self::Normal => rng.sample(StandardNormal),
            Self::Exponential => rng.sample(Exp1),
            Self::Gamma => Gamma::new(a, 1.0).map_or(f64::NAN, |gamma| rng.sample(gamma)),
            Self::LogGamma if a > 0.0 => Self::Gamma.sample([a + 1.0, b], rng).ln() - rng.sample::<f64, _>(Exp1) / a,
            Self::Poisson if a == 0.0 => 0.0,
            Self::Poisson if is_count => Poisson::new(a).map_or(f64::NAN, |poisson| rng.sample(poisson)),
            Self::Binomial if is_count => {
                Binomial::new(a as u64, b).map_or(f64::NAN, |trials| rng.sample(trials) as f64)
            }
            Self::LogGamma | Self::Poisson | Self::Binomial => f64::NAN,
        }
    }
}

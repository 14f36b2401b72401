//! Proposals for chains whose acceptance rate says more about the noise of simulation than about the step.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::inference::adapt::StepSize;
use crate::inference::kernels::metropolis::Hastings;
use crate::inference::proposals::Scale;
use crate::inference::proposals::gaussian::{Gaussian, fill_normal};
use crate::inference::proposals::student::{Scratch, StudentMixture};
use crate::interface::density::Rng;

/// Rough nanoseconds to propose.
pub const PROPOSAL_COST: f64 = 100.0;
/// The share of a walk's steps that are short, for narrow places, and their relative size.
const SHORT_SHARE: f64 = 0.3;
const SHORT_SIZE: f64 = 0.3;

/// A mixture of a random walk and of leaps to anywhere, both shaped by a guess at the posterior.
#[derive(Clone, Serialize, Deserialize)]
pub struct Proposer {
    pub shape: Gaussian,
    /// Multiplies the walk's step, which is otherwise the best for a normal posterior.
    pub size: StepSize,
    /// The share of leaps.
    pub leaps: f64,
    /// The scale of the leaps, relative to the shape.
    breadth: f64,
    cover: StudentMixture,
    walk: Scale,
}

/// Working space, with the latest candidate.
#[derive(Clone, Default)]
pub struct Candidate {
    pub point: Vec<f64>,
    noise: Vec<f64>,
    scratch: Scratch,
}

impl Proposer {
    pub fn new(shape: Gaussian) -> Self {
        Self::with_breadth(shape, 1.0)
    }

    /// For simulations that either hit or miss. Tails hit rarely, and so need more than their share of the leaps.
    pub fn broad(shape: Gaussian) -> Self {
        let variance = (1.0 + 3.0 / shape.dimension() as f64).min(2.0);
        Self::with_breadth(shape, variance.sqrt())
    }

    fn with_breadth(shape: Gaussian, breadth: f64) -> Self {
        let dimension = shape.dimension();
        let reach = Gaussian { mean: shape.mean.clone(), factor: &shape.factor * breadth };
        Self {
            size: StepSize::new(1.0, 0.25),
            leaps: if dimension <= 10 { 0.75 } else { 0.25 },
            breadth,
            cover: StudentMixture::around(reach, 6 + dimension / 2 * 2),
            walk: Scale::Full(&shape.factor * (2.38 / (dimension as f64).sqrt())),
            shape,
        }
    }

    /// Takes on the shape of points laid end to end, as far as there are enough different ones to show it.
    pub fn learn(&mut self, points: &[f64]) {
        let dimension = self.shape.dimension();
        let Some(Gaussian { mean, factor }) = Gaussian::fit(points, dimension) else { return };
        let rows = points.chunks_exact(dimension);
        let different = rows.clone().zip(rows.skip(1)).filter(|(one, next)| one != next).count() as f64;
        let trust = different / (different + (dimension * (dimension + 1)) as f64);
        let old = &self.shape.factor * self.size.value.min(1.0);
        let covariance = &factor * factor.transpose() * trust + &old * old.transpose() * (1.0 - trust);
        if let Some(shape) = Gaussian::new(mean, covariance) {
            let size = if self.size.is_fixed { self.size.clone() } else { StepSize::new(1.0, self.size.goal) };
            *self = Self { size, leaps: self.leaps, ..Self::with_breadth(shape, self.breadth) };
        }
    }

    #[inline]
    pub fn propose(
        &self,
        from: &[f64],
        Candidate { point, noise, scratch }: &mut Candidate,
        rng: &mut Rng,
    ) -> Hastings {
        point.resize(from.len(), 0.0);
        if rng.random::<f64>() < self.leaps {
            return self.cover.propose(from, point, rng, scratch);
        }
        noise.resize(from.len(), 0.0);
        fill_normal(rng, noise);
        let is_short = !self.size.is_fixed && rng.random::<f64>() < SHORT_SHARE;
        let shortening = if is_short { SHORT_SIZE } else { 1.0 };
        self.walk.displace(from, shortening * self.size.value, noise, point);
        Hastings::SYMMETRIC
    }
}

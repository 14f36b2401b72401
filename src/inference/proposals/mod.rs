//! Distributions to propose from, in growing richness: normal, Student, a Gaussian copula with fitted margins, a vine.

pub mod columns;
pub mod gaussian;
mod gaussian_copula;
mod margin;
mod scale;
pub mod student;
pub mod vine;
mod vine_copula;

use serde::{Deserialize, Serialize};

pub use self::gaussian_copula::GaussianCopula;
pub use self::scale::Scale;
pub use self::vine_copula::{VineCopula, VineRecipe, describe_vines};
use crate::interface::density::Rng;

/// A proposal for the whole of a target. What it draws and what it evaluates are the same, tails included.
#[derive(Clone, Serialize, Deserialize)]
pub enum Copula {
    Gaussian(GaussianCopula),
    Vine(Box<VineCopula>),
}

/// Proposed points, end to end, with their log densities under the proposal and, once known, under the target.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    pub points: Vec<f64>,
    pub proposal: Vec<f64>,
    pub target: Vec<f64>,
}

impl Copula {
    /// Fills a batch with `count` new points.
    pub fn draw(&self, count: usize, dimension: usize, rng: &mut Rng, batch: &mut Batch) {
        batch.points.resize(count * dimension, 0.0);
        batch.proposal.resize(count, 0.0);
        batch.target.clear();
        match self {
            Self::Gaussian(copula) => copula.draw(rng, &mut batch.points, &mut batch.proposal),
            Self::Vine(copula) => copula.draw(rng, &mut batch.points, &mut batch.proposal),
        }
    }

    pub fn log_density(&self, point: &[f64]) -> f64 {
        let mut log_density = [0.0];
        match self {
            Self::Gaussian(copula) => copula.log_densities(point, &mut log_density),
            Self::Vine(copula) => log_density[0] = copula.log_density(point),
        }
        log_density[0]
    }

    /// Rough nanoseconds a point.
    pub fn cost(&self) -> f64 {
        match self {
            Self::Gaussian(copula) => copula.cost(),
            Self::Vine(copula) => copula.cost(),
        }
    }
}

impl Batch {
    pub fn point(&self, index: usize) -> &[f64] {
        let dimension = self.points.len() / self.proposal.len();
        &self.points[index * dimension..][..dimension]
    }

    pub fn push(&mut self, point: &[f64], proposal: f64, target: f64) {
        self.points.extend_from_slice(point);
        self.proposal.push(proposal);
        self.target.push(target);
    }

    /// A point so far out that its density overflowed has no weight.
    pub fn log_weights(&self) -> Vec<f64> {
        self.target
            .iter()
            .zip(&self.proposal)
            .map(|(target, proposal)| (target - proposal).max(f64::NEG_INFINITY))
            .collect()
    }
}

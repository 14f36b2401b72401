//! A population of walkers or particles, and the moves by which half of it learns from the other half.

mod mixing;
mod moves;
pub mod resampling;

use serde::{Deserialize, Serialize};

pub use self::mixing::{correlation, drift};
use self::moves::Pool;
pub use self::moves::{Move, cover_freedom};
use super::metropolis::{Hastings, Ratio};
use crate::inference::target::Surface;
use crate::interface::density::{Fault, Rng};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Population {
    /// End to end.
    pub points: Vec<f64>,
    pub log_densities: Vec<f64>,
    #[serde(skip)]
    candidates: Vec<f64>,
    #[serde(skip)]
    values: Vec<f64>,
    #[serde(skip)]
    corrections: Vec<Hastings>,
}

impl Population {
    pub fn new(points: Vec<f64>, dimension: usize, surface: &mut impl Surface) -> Result<Self, Fault> {
        let mut log_densities = vec![0.0; points.len() / dimension];
        surface.values(&points, &mut log_densities)?;
        Ok(Self { points, log_densities, ..Self::default() })
    }

    pub fn size(&self) -> usize {
        self.log_densities.len()
    }

    pub fn dimension(&self) -> usize {
        self.points.len() / self.size()
    }

    pub fn point(&self, member: usize) -> &[f64] {
        &self.points[member * self.dimension()..][..self.dimension()]
    }

    pub fn snapshot(&self) -> Self {
        Self { points: self.points.clone(), log_densities: self.log_densities.clone(), ..Self::default() }
    }

    /// Replaces the members by copies of these.
    pub fn keep(&mut self, members: &[usize]) {
        let points = members.iter().flat_map(|&member| self.point(member)).copied().collect();
        (self.points, self.log_densities) =
            (points, members.iter().map(|&member| self.log_densities[member]).collect());
    }

    /// Offers every member one move, and returns the share that took it. The pool is `archive` if there is one,
    /// and otherwise the half of the population that is standing still.
    pub fn sweep(
        &mut self,
        kind: Move,
        archive: Option<&[f64]>,
        surface: &mut impl Surface,
        rng: &mut Rng,
    ) -> Result<f64, Fault> {
        let (size, dimension, mut accepted) = (self.size(), self.dimension(), 0);
        for is_second in [false, true] {
            let (first, second) = self.points.split_at_mut(size / 2 * dimension);
            let (members, still) = if is_second { (second, first) } else { (first, second) };
            let log_densities =
                &mut self.log_densities[usize::from(is_second) * (size / 2)..][..members.len() / dimension];
            self.candidates.resize(members.len(), 0.0);
            self.values.resize(log_densities.len(), 0.0);
            self.corrections.clear();
            let pool = Pool::new(archive.unwrap_or(still), dimension);
            kind.propose(members, pool, rng, &mut self.candidates, &mut self.corrections);
            surface.values(&self.candidates, &mut self.values)?;
            for (index, log_density) in log_densities.iter_mut().enumerate() {
                if Ratio::new(*log_density, self.values[index], self.corrections[index]).accept(rng) {
                    let place = index * dimension..(index + 1) * dimension;
                    members[place.clone()].copy_from_slice(&self.candidates[place]);
                    *log_density = self.values[index];
                    accepted += 1;
                }
            }
        }
        Ok(f64::from(accepted) / size as f64)
    }
}

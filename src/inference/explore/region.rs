//! A part of the space that climbs have led to.

use serde::{Deserialize, Serialize};

use super::weigh::{Basin, Mass};
use crate::inference::proposals::Scale;
use crate::inference::proposals::gaussian::Gaussian;
use crate::inference::target::{Probe, State};
use crate::interface::density::Fault;

/// Where along the way between two points a valley is looked for, from the lower one.
const WAYPOINTS: [f64; 4] = [0.5, 0.15, 0.85, 0.02];

#[derive(Clone, Serialize, Deserialize)]
pub struct Region {
    /// The highest point reached.
    pub summit: State,
    /// If that is a smooth peak, and there are few dimensions.
    pub laplace: Option<Gaussian>,
    /// For a smooth peak, itself. Otherwise where the gains of each climb became small: the top of a hierarchical
    /// model is far from its mass.
    pub footholds: Vec<Foothold>,
    pub climbs: usize,
    pub mass: Mass,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Foothold {
    pub state: State,
    /// Roughly, each coordinate's standard deviation.
    pub deviations: Vec<f64>,
}

impl Region {
    pub fn peak(log_density: f64, laplace: Gaussian) -> Self {
        let summit = State { point: laplace.mean.clone(), log_density };
        let footholds = vec![Foothold { state: summit.clone(), deviations: laplace.deviations() }];
        Self { summit, laplace: Some(laplace), footholds, climbs: 1, mass: Mass::UNKNOWN }
    }

    pub fn rough(summit: State, foothold: Foothold) -> Self {
        Self { summit, laplace: None, footholds: vec![foothold], climbs: 1, mass: Mass::UNKNOWN }
    }

    pub fn centre(&self) -> &[f64] {
        &self.footholds[0].state.point
    }

    pub fn deviations(&self) -> &[f64] {
        &self.footholds[0].deviations
    }

    pub fn scale(&self) -> Scale {
        self.laplace
            .as_ref()
            .map_or_else(|| Scale::Diagonal(self.deviations().to_vec()), |laplace| Scale::Full(laplace.factor.clone()))
    }

    pub fn basin(&self) -> Basin {
        Basin { centre: self.summit.point.clone(), scale: self.scale(), inhabitant: None }
    }

    /// From its centre, in its own standard deviations.
    pub fn squared_distance(&self, point: &[f64]) -> f64 {
        let mut white = point.to_vec();
        match &self.laplace {
            Some(laplace) => laplace.whiten(&mut white),
            None => white
                .iter_mut()
                .zip(self.centre())
                .zip(self.deviations())
                .for_each(|((x, centre), unit)| *x = (*x - centre) / unit),
        }
        white.iter().map(|x| x * x).sum()
    }

    /// Whether a point with this log density is on the slopes of its smooth peak.
    pub fn holds(&self, point: &[f64], log_density: f64) -> bool {
        let drop = self.summit.log_density - log_density;
        let is_near = |((x, centre), deviation): ((&f64, &f64), &f64)| {
            (x - centre).powi(2) <= (1.0 + 3.0 * drop.abs()) * deviation * deviation
        };
        self.laplace.is_some()
            && (-0.5..=1.0 + 0.5 * point.len() as f64).contains(&drop)
            && point.iter().zip(self.centre()).zip(self.deviations()).all(is_near)
            && (drop - 0.5 * self.squared_distance(point)).abs() < 0.1 + 0.3 * drop.abs()
    }

    /// Takes in what further climbs found on the same hill.
    pub fn absorb(&mut self, other: Self, most_footholds: usize) {
        self.climbs += other.climbs;
        if self.laplace.is_none() {
            self.footholds.extend(other.footholds);
            self.footholds.sort_by(|a, b| b.state.log_density.total_cmp(&a.state.log_density));
            self.footholds.truncate(most_footholds);
            if other.summit.log_density > self.summit.log_density {
                self.summit = other.summit;
            }
        }
    }
}

/// Whether the straight way between two points has no valley in it (Ursem 1999).
pub fn share_a_hill(one: &State, other: &State, probe: &mut Probe) -> Result<bool, Fault> {
    let (low, high) = if one.log_density < other.log_density { (one, other) } else { (other, one) };
    for share in WAYPOINTS {
        let point: Vec<f64> = low.point.iter().zip(&high.point).map(|(from, to)| from + share * (to - from)).collect();
        // A dip of less than this holds no chain back.
        if probe.value(&point)? < low.log_density - 1.0 {
            return Ok(false);
        }
    }
    Ok(true)
}

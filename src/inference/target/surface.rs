//! A log density as a kernel sees it: the posterior, a tempered one, or one block of it.

use serde::{Deserialize, Serialize};

use super::Probe;
use crate::interface::density::Fault;

/// The log density that a kernel leaves invariant. A rejected point has the value minus infinity.
pub trait Surface {
    fn value(&mut self, point: &[f64]) -> Result<f64, Fault>;

    /// The value, and a direction to drift in. Any fixed function of the point is valid; the gradient is best.
    fn gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault>;

    /// The direction alone, and whether there is one.
    fn drift(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<bool, Fault> {
        Ok(self.gradient(point, gradient)?.is_finite())
    }

    /// The values at points laid end to end.
    fn values(&mut self, points: &[f64], values: &mut [f64]) -> Result<(), Fault> {
        for (point, value) in points.chunks_exact(points.len() / values.len()).zip(values) {
            *value = self.value(point)?;
        }
        Ok(())
    }
}

impl Surface for Probe<'_, '_> {
    fn value(&mut self, point: &[f64]) -> Result<f64, Fault> {
        Probe::value(self, point)
    }

    fn gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        Probe::gradient(self, point, gradient)
    }

    fn values(&mut self, points: &[f64], values: &mut [f64]) -> Result<(), Fault> {
        Probe::values(self, points, values)
    }
}

/// A point with its value, which kernels trust and never recompute.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    pub point: Vec<f64>,
    pub log_density: f64,
}

impl State {
    pub fn at(point: Vec<f64>, surface: &mut impl Surface) -> Result<Self, Fault> {
        Ok(Self { log_density: surface.value(&point)?, point })
    }

    pub fn move_to(&mut self, point: &[f64], log_density: f64) {
        self.point.copy_from_slice(point);
        self.log_density = log_density;
    }
}

//! Some of the coordinates, with the others held still.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::Surface;
use crate::interface::density::Fault;

#[derive(Clone, Serialize, Deserialize)]
pub struct Block {
    pub coordinates: Vec<usize>,
    /// From a point to what is left of the block after a linear regression on the rest, so that a kernel which has
    /// learned the block's place follows the other coordinates. Without it, the block is taken as it is.
    pub to_residuals: Option<DMatrix<f64>>,
}

/// The density as a function of a block's residuals.
pub struct Conditional<'b, S> {
    whole: &'b mut S,
    coordinates: &'b [usize],
    /// Each coordinate less its residual.
    offsets: Vec<f64>,
    point: Vec<f64>,
    gradient: Vec<f64>,
}

impl Block {
    /// The view from `point`, and where that point is in it.
    pub fn given<'b, S>(&'b self, point: &[f64], whole: &'b mut S) -> (Conditional<'b, S>, Vec<f64>) {
        let own = || self.coordinates.iter().map(|&coordinate| point[coordinate]);
        let residuals: Vec<f64> = match &self.to_residuals {
            Some(map) => (map * DVector::from_column_slice(point)).data.into(),
            None => own().collect(),
        };
        let offsets = own().zip(&residuals).map(|(x, residual)| x - residual).collect();
        let (point, gradient) = (point.to_vec(), point.to_vec());
        (Conditional { whole, coordinates: &self.coordinates, offsets, point, gradient }, residuals)
    }
}

impl<S> Conditional<'_, S> {
    /// The whole point at which the block has these residuals.
    pub fn place(&mut self, residuals: &[f64]) -> &[f64] {
        for ((&coordinate, offset), residual) in self.coordinates.iter().zip(&self.offsets).zip(residuals) {
            self.point[coordinate] = offset + residual;
        }
        &self.point
    }
}

impl<S: Surface> Surface for Conditional<'_, S> {
    fn value(&mut self, residuals: &[f64]) -> Result<f64, Fault> {
        self.place(residuals);
        self.whole.value(&self.point)
    }

    fn gradient(&mut self, residuals: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        self.place(residuals);
        let value = self.whole.gradient(&self.point, &mut self.gradient)?;
        gradient.iter_mut().zip(self.coordinates).for_each(|(slope, &coordinate)| *slope = self.gradient[coordinate]);
        Ok(value)
    }
}

//! Multivariate normal distributions: Laplace fits, whitening and the shape of proposals.

use nalgebra::DMatrix;
use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use crate::interface::density::Rng;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gaussian {
    pub mean: Vec<f64>,
    /// The lower Cholesky factor of the covariance.
    pub factor: DMatrix<f64>,
}

pub fn fill_normal(rng: &mut Rng, values: &mut [f64]) {
    values.iter_mut().for_each(|value| *value = rng.sample(StandardNormal));
}

impl Gaussian {
    /// `None` unless the covariance is positive definite.
    pub fn new(mean: Vec<f64>, covariance: DMatrix<f64>) -> Option<Self> {
        let factor = covariance.cholesky()?.unpack();
        factor.iter().all(|entry| entry.is_finite()).then_some(Self { mean, factor })
    }

    /// The mean and covariance of points laid end to end. Correlations shrink a little if they must.
    pub fn fit(points: &[f64], dimension: usize) -> Option<Self> {
        let mut points = DMatrix::from_column_slice(dimension, points.len() / dimension, points);
        let mean = points.column_mean();
        points.column_iter_mut().for_each(|mut point| point -= &mean);
        let covariance = &points * points.transpose() / points.ncols() as f64;
        let shrunk = |share: f64| &covariance + DMatrix::from_diagonal(&covariance.diagonal()) * share;
        [0.0, 1e-2].into_iter().find_map(|share| Self::new(mean.as_slice().to_vec(), shrunk(share)))
    }

    pub fn diagonal(mean: Vec<f64>, deviations: &[f64]) -> Self {
        Self { mean, factor: DMatrix::from_diagonal(&nalgebra::DVector::from_column_slice(deviations)) }
    }

    pub fn dimension(&self) -> usize {
        self.mean.len()
    }

    /// Each coordinate's standard deviation.
    pub fn deviations(&self) -> Vec<f64> {
        self.factor.row_iter().map(|row| row.norm()).collect()
    }

    /// The log determinant of the factor.
    pub fn log_volume(&self) -> f64 {
        (0..self.dimension()).map(|index| self.factor[(index, index)].ln()).sum()
    }

    /// Turns standard normal coordinates into a point, in place.
    pub fn colour(&self, point: &mut [f64]) {
        for (index, column) in self.columns().enumerate().rev() {
            let white = std::mem::take(&mut point[index]);
            point[index..].iter_mut().zip(column).for_each(|(x, entry)| *x += white * entry);
        }
        point.iter_mut().zip(&self.mean).for_each(|(x, mean)| *x += mean);
    }

    /// The inverse of `colour`.
    pub fn whiten(&self, point: &mut [f64]) {
        point.iter_mut().zip(&self.mean).for_each(|(x, mean)| *x -= mean);
        for (index, column) in self.columns().enumerate() {
            let white = point[index] / column[0];
            point[index] = white;
            point[index + 1..].iter_mut().zip(&column[1..]).for_each(|(x, entry)| *x -= white * entry);
        }
    }

    pub fn draw(&self, rng: &mut Rng, point: &mut [f64]) {
        fill_normal(rng, point);
        self.colour(point);
    }

    /// The factor's columns, each from the diagonal down.
    fn columns(&self) -> impl DoubleEndedIterator<Item = &[f64]> + ExactSizeIterator {
        let columns = self.factor.as_slice().chunks_exact(self.dimension().max(1));
        columns.enumerate().map(|(index, column)| &column[index..])
    }
}

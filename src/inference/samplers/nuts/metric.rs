//! The linear map from the coordinates that trajectories move in, where the posterior is roughly standard normal.

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use super::warp::{Placed, Warp};
use crate::math::simd::{Strided, Update, matrix_vector, product, transposed_matrix_vector};

/// A move `white` changes the point by `scales * white + correction * white`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Metric {
    pub scales: Vec<f64>,
    pub correction: Correction,
    /// If there is one, the points are in its coordinates.
    pub warp: Option<Warp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Correction {
    None,
    /// `images` times the transpose of `directions`, which are orthonormal.
    LowRank {
        directions: DMatrix<f64>,
        images: DMatrix<f64>,
    },
    Dense(DMatrix<f64>),
}

impl Metric {
    pub fn diagonal(scales: Vec<f64>) -> Self {
        Self { scales, correction: Correction::None, warp: None }
    }

    pub fn dense(factor: DMatrix<f64>) -> Self {
        Self { scales: vec![0.0; factor.nrows()], correction: Correction::Dense(factor), warp: None }
    }

    pub fn name(&self) -> String {
        match &self.correction {
            Correction::None => "diagonal".into(),
            Correction::LowRank { directions, .. } => format!("rank-{}", directions.ncols()),
            Correction::Dense(_) => "dense".into(),
        }
    }

    /// Rough nanoseconds that it adds to a leapfrog step.
    pub fn cost(&self) -> f64 {
        self.warp.as_ref().map_or(0.0, Warp::cost)
            + match &self.correction {
                Correction::None => 0.0,
                Correction::LowRank { directions, .. } => products_cost(4, directions.len()),
                Correction::Dense(factor) => products_cost(2, factor.len()),
            }
    }

    /// A point as written, in the coordinates that this metric is for.
    pub fn warped(&self, written: &[f64]) -> Vec<f64> {
        let mut point = written.to_vec();
        if let Some(warp) = &self.warp {
            warp.unplace(&mut point, &mut Placed::new(written.len()));
        }
        point
    }

    /// The inverse of `warped`, with the log of its Jacobian.
    pub fn written<'a>(&self, point: &'a [f64], placed: &'a mut Placed) -> (&'a [f64], f64) {
        let Some(warp) = &self.warp else { return (point, 0.0) };
        warp.place(point, placed);
        (&placed.point, placed.log_jacobian)
    }

    /// Adds the correction's share of the point.
    #[inline]
    pub fn correct_point(&self, white: &[f64], point: &mut [f64], scratch: &mut [f64]) {
        let (matrix, weights) = match &self.correction {
            Correction::None => return,
            Correction::LowRank { directions, images } => (images, loadings(directions, white, scratch)),
            Correction::Dense(factor) => (factor, white),
        };
        let shape = [point.len(), weights.len(), 1];
        product(matrix.as_slice(), Strided::dense(weights, weights.len()), point, shape, Update::Add);
    }

    /// Writes the correction's share of the gradient with respect to the white coordinates, if there is one.
    #[inline]
    pub fn force_correction(&self, gradient: &[f64], share: &mut [f64], scratch: &mut [f64]) {
        match &self.correction {
            Correction::None => {}
            Correction::LowRank { directions, images } => {
                matrix_vector(directions.as_slice(), loadings(images, gradient, scratch), share);
            }
            Correction::Dense(factor) => transposed_matrix_vector(factor.as_slice(), gradient, share),
        }
    }
}

/// Rough nanoseconds for some products of a vector with a matrix of this many entries.
pub fn products_cost(count: usize, entries: usize) -> f64 {
    count as f64 * (8.0 + 0.08 * entries as f64)
}

fn loadings<'s>(columns: &DMatrix<f64>, vector: &[f64], scratch: &'s mut [f64]) -> &'s [f64] {
    let loadings = &mut scratch[..columns.ncols()];
    transposed_matrix_vector(columns.as_slice(), vector, loadings);
    loadings
}

//! The linear map from the coordinates that trajectories move in, where the posterior is roughly standard normal.

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use crate::inference::proposals::Scale;
use crate::math::simd::{Strided, Update, matrix_vector, product, transposed_matrix_vector};

/// A move `white` changes the point by `scales * white + correction * white`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Metric {
    pub scales: Vec<f64>,
    pub correction: Correction,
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
        Self { scales, correction: Correction::None }
    }

    pub fn dense(factor: DMatrix<f64>) -> Self {
        Self { scales: vec![0.0; factor.nrows()], correction: Correction::Dense(factor) }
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
        match &self.correction {
            Correction::None => 0.0,
            Correction::LowRank { directions, .. } => products_cost(4, directions.len()),
            Correction::Dense(factor) => products_cost(2, factor.len()),
        }
    }

    pub fn of(scale: Scale) -> Self {
        match scale {
            Scale::Diagonal(scales) => Self::diagonal(scales),
            Scale::Full(factor) => Self::dense(factor),
        }
    }

    /// The map as a matrix, unless it is diagonal.
    pub fn to_matrix(&self) -> Option<DMatrix<f64>> {
        match &self.correction {
            Correction::None => None,
            Correction::LowRank { directions, images } => {
                Some(images * directions.transpose() + Scale::Diagonal(self.scales.clone()).to_matrix())
            }
            Correction::Dense(factor) => Some(factor.clone()),
        }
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

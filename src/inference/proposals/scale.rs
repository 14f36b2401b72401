//! The shape of a local proposal: any square root of its covariance.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use crate::math::simd::{self, axpy, dot};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Scale {
    Diagonal(Vec<f64>),
    /// Square, but not necessarily triangular.
    Full(DMatrix<f64>),
}

impl Scale {
    pub fn dimension(&self) -> usize {
        match self {
            Self::Diagonal(deviations) => deviations.len(),
            Self::Full(matrix) => matrix.nrows(),
        }
    }

    pub fn deviations(&self) -> Vec<f64> {
        match self {
            Self::Diagonal(deviations) => deviations.clone(),
            Self::Full(root) => root.row_iter().map(|row| row.norm()).collect(),
        }
    }

    pub fn to_matrix(&self) -> DMatrix<f64> {
        match self {
            Self::Diagonal(deviations) => DMatrix::from_diagonal(&DVector::from_column_slice(deviations)),
            Self::Full(matrix) => matrix.clone(),
        }
    }

    /// `output = S input`.
    #[inline]
    pub fn apply(&self, input: &[f64], output: &mut [f64]) {
        match self {
            Self::Diagonal(deviations) => {
                output.iter_mut().zip(input).zip(deviations).for_each(|((y, x), s)| *y = s * x)
            }
            Self::Full(matrix) => simd::matrix_vector(matrix.as_slice(), input, output),
        }
    }

    /// `output = S' input`.
    #[inline]
    pub fn apply_transposed(&self, input: &[f64], output: &mut [f64]) {
        match self {
            Self::Diagonal(_) => self.apply(input, output),
            Self::Full(matrix) => simd::transposed_matrix_vector(matrix.as_slice(), input, output),
        }
    }

    /// `point = origin + size S noise`.
    #[inline]
    pub fn displace(&self, origin: &[f64], size: f64, noise: &[f64], point: &mut [f64]) {
        self.apply(noise, point);
        point.iter_mut().zip(origin).for_each(|(x, origin)| *x = origin + size * *x);
    }

    /// Multiplies the variance along the whitened `direction` by `factor`: `S S'` becomes `S (I + (factor - 1) e e') S'`
    /// for the unit vector `e`. A diagonal scale takes the diagonal of that. Returns the change in `ln det S`.
    pub fn stretch(&mut self, direction: &[f64], factor: f64, scratch: &mut [f64]) -> f64 {
        let length = dot(direction, direction);
        if !length.is_normal() {
            return 0.0;
        }
        match self {
            Self::Diagonal(deviations) => {
                let mut volume = 1.0;
                for (deviation, along) in deviations.iter_mut().zip(direction) {
                    let growth = (1.0 + (factor - 1.0) * along * along / length).sqrt();
                    *deviation *= growth;
                    volume *= growth;
                }
                volume.ln()
            }
            Self::Full(matrix) => {
                simd::matrix_vector(matrix.as_slice(), direction, scratch);
                let change = (factor.sqrt() - 1.0) / length;
                for (column, along) in matrix.as_mut_slice().chunks_exact_mut(direction.len()).zip(direction) {
                    axpy(change * along, scratch, column);
                }
                0.5 * factor.ln()
            }
        }
    }

    pub fn multiply(&mut self, factor: f64) {
        match self {
            Self::Diagonal(deviations) => deviations.iter_mut().for_each(|deviation| *deviation *= factor),
            Self::Full(matrix) => *matrix *= factor,
        }
    }

    /// Rough nanoseconds to apply.
    pub fn cost(&self) -> f64 {
        match self {
            Self::Diagonal(deviations) => 0.3 * deviations.len() as f64,
            Self::Full(matrix) => 10.0 + 0.1 * matrix.len() as f64,
        }
    }

    pub fn name(&self) -> &'static str {
        if matches!(self, Self::Full(_)) { "full" } else { "diagonal" }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The Fisher-adaptive kernel rests on this.
    #[test]
    fn shrinking_adds_a_rank_one_term_to_the_inverse() {
        let root = DMatrix::from_row_slice(3, 3, &[1.0, 0.2, -0.4, 0.0, 2.0, 0.3, 0.5, -1.0, 0.7]);
        let (score, mut whitened) = (DVector::from_column_slice(&[0.3, -1.2, 2.0]), [0.0; 3]);
        let mut scale = Scale::Full(root.clone());
        scale.apply_transposed(score.as_slice(), &mut whitened);
        let change = scale.stretch(&whitened, 1.0 / (1.0 + dot(&whitened, &whitened)), &mut [0.0; 3]);
        let inverse = |root: &DMatrix<f64>| (root * root.transpose()).try_inverse().unwrap();
        assert!((inverse(&scale.to_matrix()) - inverse(&root) - &score * score.transpose()).amax() < 1e-12);
        assert!(((scale.to_matrix().determinant() / root.determinant()).ln() - change).abs() < 1e-12);
    }
}

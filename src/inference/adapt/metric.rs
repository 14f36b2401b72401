//! Learns a metric from draws and their gradients, by minimising the Fisher divergence to a standard normal
//! as nutpie does. For a normal posterior it is exact from a handful of draws.

use nalgebra::{DMatrix, DVector};

use crate::inference::kernels::hamiltonian::{Correction, Metric, products_cost};
use crate::inference::proposals::gaussian::fill_normal;
use crate::interface::density::Rng;

/// Keeps the covariances of few draws positive definite.
const RIDGE: f64 = 1e-9;
const LEAST_SUBSPACE: usize = 8;
/// In up to this many dimensions every direction is examined, whatever the budget.
const CHEAP_DIMENSIONS: usize = 64;

/// Centred draws and gradients, one in each column, scaled so that each coordinate varies equally in both.
pub struct Sample {
    pub points: DMatrix<f64>,
    pub gradients: DMatrix<f64>,
    pub scales: Vec<f64>,
}

impl Sample {
    /// `fallback` gives the scale of a coordinate whose draws or gradients do not vary.
    pub fn new(points: Vec<f64>, gradients: Vec<f64>, fallback: &[f64]) -> Self {
        let (dimension, count) = (fallback.len(), points.len() / fallback.len());
        let centre = |values: Vec<f64>| {
            let mut matrix = DMatrix::from_vec(dimension, count, values);
            let (mean, mut squares) = (matrix.column_mean(), vec![0.0; dimension]);
            for column in matrix.as_mut_slice().chunks_exact_mut(dimension) {
                for ((value, mean), squares) in column.iter_mut().zip(mean.as_slice()).zip(&mut squares) {
                    *value -= mean;
                    *squares += *value * *value;
                }
            }
            (matrix, squares)
        };
        let ((mut points, spreads), (mut gradients, slopes)) = (centre(points), centre(gradients));
        let scale = |index: usize| {
            // Where the density is flat between walls or jumps, the gradient would ask for an endless step.
            let deviation = (spreads[index] / count as f64).sqrt();
            let scale = (spreads[index] / slopes[index]).sqrt().sqrt().min(10.0 * deviation);
            if scale.is_normal() { scale } else { fallback[index] }
        };
        let scales: Vec<f64> = (0..dimension).map(scale).collect();
        let inverses: Vec<f64> = scales.iter().map(|scale| scale.recip()).collect();
        scale_rows(&mut points, &inverses);
        scale_rows(&mut gradients, &scales);
        Self { points, gradients, scales }
    }

    /// The diagonal, low-rank or dense metric that promises the cheapest trajectories. A leapfrog step costs
    /// `step_cost`, and the search may cost about `budget`, both in rough nanoseconds.
    pub fn metric(&self, step_cost: f64, budget: f64, rng: &mut Rng) -> Metric {
        let diagonal = Metric::diagonal(self.scales.clone());
        let Some((directions, variances)) = self.principal_directions(budget, rng) else { return diagonal };
        let dimension = self.scales.len();
        let mut order: Vec<usize> = (0..variances.len()).collect();
        order.sort_by(|&a, &b| variances[b].ln().abs().total_cmp(&variances[a].ln().abs()));
        let (low_rank_cost, dense_cost) =
            (|rank| products_cost(4, rank * dimension), products_cost(2, dimension * dimension));
        // The widest direction left sets a trajectory's length, and the narrowest ones its step size.
        let trajectory_cost = |rank: usize| {
            let rest = || order[rank..].iter().map(|&index| variances[index]);
            let stiffness = (dimension - rest().len()) as f64 + rest().map(|variance| variance.powi(-2)).sum::<f64>();
            let extra = if rank == 0 { 0.0 } else { low_rank_cost(rank).min(dense_cost) };
            (step_cost + extra) * rest().fold(1.0, f64::max).sqrt() * stiffness.powf(0.25)
        };
        let costs = (0..=order.len()).map(|rank| (trajectory_cost(rank), rank));
        let rank = costs.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, rank)| rank);
        if rank == 0 {
            return diagonal;
        }
        let directions = directions.select_columns(&order[..rank]);
        let mut images = directions.clone();
        for (mut image, &index) in images.column_iter_mut().zip(&order) {
            image *= variances[index].sqrt() - 1.0;
        }
        scale_rows(&mut images, &self.scales);
        if low_rank_cost(rank) < dense_cost {
            return Metric { correction: Correction::LowRank { directions, images }, ..diagonal };
        }
        Metric::dense(images * directions.transpose() + DMatrix::from_diagonal(&DVector::from_vec(diagonal.scales)))
    }

    /// Orthonormal directions, with the variance that the metric should have along each.
    fn principal_directions(&self, budget: f64, rng: &mut Rng) -> Option<(DMatrix<f64>, DVector<f64>)> {
        let (dimension, count) = self.points.shape();
        let cost = |size: usize| 0.7 * (count * dimension * size) as f64 + 8.0 * (size as f64).powi(3);
        let affordable = (LEAST_SUBSPACE..).find(|&size| cost(size) > budget)?;
        let takes_all = dimension <= affordable.max(CHEAP_DIMENSIONS) && count >= 2 * dimension;
        let size = if takes_all { dimension } else { affordable.min(count / 3) };
        let basis = (size < dimension).then(|| self.unsettled_subspace(size, rng));
        let covariance = |columns: &DMatrix<f64>| {
            let projected = basis.as_ref().map(|basis| basis.transpose() * columns);
            let columns = projected.as_ref().unwrap_or(columns);
            columns * columns.transpose() / count as f64 + DMatrix::identity(columns.nrows(), columns.nrows()) * RIDGE
        };
        // The geometric mean of the draws' covariance and the inverse of the gradients'.
        let factor = covariance(&self.gradients).cholesky()?.unpack();
        let (mut vectors, values) = eigen(factor.transpose() * covariance(&self.points) * &factor)?;
        vectors.column_iter_mut().zip(&values).for_each(|(mut vector, value)| vector *= value.powf(0.25));
        let root = factor.tr_solve_lower_triangular(&vectors)?;
        let (directions, variances) = eigen(&root * root.transpose())?;
        Some((basis.map_or_else(|| directions.clone(), |basis| basis * &directions), variances))
    }

    /// Where draws and gradients differ most in covariance: they agree, draw by draw, wherever the scales are right.
    fn unsettled_subspace(&self, size: usize, rng: &mut Rng) -> DMatrix<f64> {
        let mut basis = DMatrix::zeros(self.scales.len(), size);
        fill_normal(rng, basis.as_mut_slice());
        for _ in 0..3 {
            let rows = basis.transpose();
            let spread = |columns: &DMatrix<f64>| columns * (&rows * columns).transpose();
            basis = (spread(&self.points) - spread(&self.gradients)).qr().q();
        }
        basis
    }
}

fn scale_rows(matrix: &mut DMatrix<f64>, factors: &[f64]) {
    for column in matrix.as_mut_slice().chunks_exact_mut(factors.len()) {
        column.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
    }
}

/// The eigenvectors and eigenvalues of a matrix, if it is positive definite.
fn eigen(matrix: DMatrix<f64>) -> Option<(DMatrix<f64>, DVector<f64>)> {
    let sweeps = 100 * matrix.nrows();
    let is_usable = !matrix.is_empty() && matrix.iter().all(|entry| entry.is_finite());
    let eigen = is_usable.then(|| matrix.try_symmetric_eigen(1e-14, sweeps))??;
    eigen.eigenvalues.iter().all(|&value| value > 0.0).then_some((eigen.eigenvectors, eigen.eigenvalues))
}

//! Newton's method on a Hessian from gradient differences, which ends in a Laplace fit.
//!
//! Each round takes its differences along the axes that the round before found, so that their size suits every
//! direction however badly the posterior is scaled.

use nalgebra::{DMatrix, DVector};

use super::lbfgs::{Climber, Objective, Position};
use crate::inference::proposals::gaussian::Gaussian;
use crate::interface::density::Fault;

const ROUNDS: usize = 25;
/// The step of a difference, in standard deviations. Large enough to drown an ODE solver's noise.
const DIFFERENCE: f64 = 0.05;
/// How far one round may stretch an axis.
const LARGEST_STRETCH: f64 = 1e3;
/// A point is at the mode when it is within this squared distance, in standard deviations.
const AT_MODE: f64 = 0.01;

/// Quasi-Newton steps along a round's axes, where the peak is still far.
const STEPS_A_ROUND: usize = 30;

/// Climbs on from `position`, whose coordinates have roughly these variances. `None` if no smooth peak is near.
pub fn fit(
    position: &mut Position,
    variances: &[f64],
    objective: &mut impl Objective,
) -> Result<Option<Gaussian>, Fault> {
    let deviations = DVector::from_iterator(variances.len(), variances.iter().map(|variance| variance.sqrt()));
    let mut axes = DMatrix::from_diagonal(&deviations);
    let mut stalls = 0;
    for _ in 0..ROUNDS {
        let Some(curvature) = curvature(position, &mut axes, objective)? else { break };
        let Some((whitening, is_peak)) = whitening(curvature) else { break };
        let axes_fitted = whitening.column_iter().all(|axis| (0.2..5.0).contains(&axis.norm()));
        axes *= whitening;
        let slopes = axes.tr_mul(&DVector::from_column_slice(&position.gradient));
        let direction = &axes * &slopes;
        let has_arrived = slopes.norm_squared() < AT_MODE;
        match position.search(direction.as_slice(), objective)? {
            Some(next) if next.value > position.value + 1e-3 * AT_MODE || has_arrived => *position = next,
            _ => stalls += 1,
        }
        if has_arrived && is_peak && axes_fitted {
            return Ok(Some(gaussian(position.point.clone(), &axes)));
        }
        if slopes.norm_squared() > 1.0 {
            climb_along(&axes, position, objective)?;
        }
        stalls += usize::from(has_arrived);
        if stalls > 6 {
            break;
        }
    }
    Ok(None)
}

/// A narrow ridge that curves takes many steps, and these cost far less than a Hessian each.
fn climb_along(axes: &DMatrix<f64>, position: &mut Position, objective: &mut impl Objective) -> Result<(), Fault> {
    let origin = DVector::from_column_slice(&position.point);
    let (place, mut gradient) = (|white: &[f64]| &origin + axes * DVector::from_column_slice(white), origin.clone());
    let mut whitened = |white: &[f64], slopes: &mut [f64]| {
        let value = objective(place(white).as_slice(), gradient.as_mut_slice())?;
        slopes.copy_from_slice(axes.tr_mul(&gradient).as_slice());
        Ok(value)
    };
    let Some(start) = Position::at(vec![0.0; origin.len()], &mut whitened)? else { return Ok(()) };
    let mut climber = Climber::new(start);
    climber.finish(STEPS_A_ROUND, &mut whitened)?;
    if let Some(end) = Position::at(place(&climber.position.point).data.into(), objective)? {
        *position = end;
    }
    Ok(())
}

/// Minus the Hessian, in the basis `axes`. An axis that leads to rejected points is shortened.
fn curvature(
    position: &Position,
    axes: &mut DMatrix<f64>,
    objective: &mut impl Objective,
) -> Result<Option<DMatrix<f64>>, Fault> {
    let mut falls = DMatrix::zeros(axes.nrows(), axes.ncols());
    'axes: for (mut axis, mut fall) in axes.column_iter_mut().zip(falls.column_iter_mut()) {
        for _ in 0..8 {
            let mut side = |step: f64| {
                let point = position.point.iter().zip(&axis).map(|(x, along)| x + step * along).collect();
                Ok::<_, Fault>(Position::at(point, objective)?.filter(|side| side.value > position.value - 100.0))
            };
            if let (Some(behind), Some(ahead)) = (side(-DIFFERENCE)?, side(DIFFERENCE)?) {
                for ((fall, behind), ahead) in fall.iter_mut().zip(behind.gradient).zip(ahead.gradient) {
                    *fall = (behind - ahead) / (2.0 * DIFFERENCE);
                }
                continue 'axes;
            }
            axis *= 0.03;
        }
        return Ok(None);
    }
    let curvature = axes.transpose() * falls;
    Ok(curvature.iter().all(|entry| entry.is_finite()).then(|| curvature.symmetric_part()))
}

/// Axes along which the curvature's size is one, and whether it is positive along all of them.
fn whitening(curvature: DMatrix<f64>) -> Option<(DMatrix<f64>, bool)> {
    let dimension = curvature.nrows();
    if let Some(cholesky) = curvature.clone().cholesky()
        && let Some(inverse) = cholesky.unpack().solve_lower_triangular(&DMatrix::identity(dimension, dimension))
        && inverse.amax() < LARGEST_STRETCH
    {
        return Some((inverse.transpose(), true));
    }
    let mut eigen = curvature.try_symmetric_eigen(1e-12, 100 * dimension)?;
    for (mut axis, value) in eigen.eigenvectors.column_iter_mut().zip(&eigen.eigenvalues) {
        axis *= value.abs().sqrt().recip().min(LARGEST_STRETCH);
    }
    Some((eigen.eigenvectors, false))
}

/// The normal distribution whose covariance is `axes` times its transpose, which QR finds without forming it.
fn gaussian(mean: Vec<f64>, axes: &DMatrix<f64>) -> Gaussian {
    Gaussian { mean, factor: axes.transpose().qr().unpack_r().transpose() }
}

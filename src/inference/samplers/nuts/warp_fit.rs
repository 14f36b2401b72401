//! Finds the hubs of a funnel in warm-up draws and their gradients, and fits a warp to them.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::estimate::Sample;
use super::warp::{Features, Hub, MOST_HUBS, Warp};
use crate::inference::columns::{column, kernel, solve_weighted, times};
use crate::math::simd::{self, axpy, dot};

/// A scale hub must explain this share of how the whole posterior's spread varies, beyond what chance would.
const LEAST_EXPLAINED: f64 = 0.03;
/// A stretch is kept if it cuts the variance of its hub's gradient by this factor.
const LEAST_GAIN: f64 = 1.2;
const FIT_ROUNDS: usize = 6;
/// In more dimensions than this, a warp without products of different hubs is nearly as good, and cheaper.
const FEW_DIMENSIONS: usize = 64;

/// `sample` is made of `points` and `gradients`, which are as written and laid end to end. A warp must repay what
/// it adds to `step_cost`.
pub fn fit(points: &[f64], gradients: &[f64], sample: &Sample, step_cost: f64) -> Option<Warp> {
    let dimension = sample.scales.len();
    let columns = |rows: &[f64]| DMatrix::from_row_slice(rows.len() / dimension, dimension, rows);
    let mut stretching = scale_hubs(sample);
    if stretching.is_empty() {
        return None;
    }
    let (point_columns, gradient_columns) = (columns(points), columns(gradients));
    let fit_with = |stretching: &[usize], shifting: &[usize]| {
        fit_to(features(stretching, shifting, &point_columns), points, &point_columns, &gradient_columns)
    };
    let converted = |warp: &Warp| {
        let (mut points, mut gradients) = (points.to_vec(), gradients.to_vec());
        warp.convert(&mut points, &mut gradients);
        (points, gradients)
    };
    // In a funnel every coordinate looks like a location hub, until the stretch has been taken out.
    let (warped_points, warped_gradients) = converted(&fit_with(&stretching[..1], &[])?);
    let shifting = location_hubs(&Sample::new(warped_points, warped_gradients, &sample.scales));
    while !stretching.is_empty() {
        let warp = fit_with(&stretching, &shifting)?;
        let freedoms = |warp: &Warp| hub_freedoms(&warp.features, &converted(warp).1, dimension);
        let (before, after) = rayon::join(|| freedoms(&warp.linear_part()), || freedoms(&warp));

        // The weaker hubs must earn their place beside the strongest, as each is left out of its stretch.
        let gains: Vec<f64> = before?.iter().zip(after?).map(|(before, after)| after / before).collect();
        let strongest = gains.iter().copied().fold(0.0, f64::max);
        let pays = strongest > LEAST_GAIN * (1.0 + warp.cost() / step_cost);
        let least = if pays { LEAST_GAIN.max(strongest.powf(0.4)) } else { f64::INFINITY };
        let helpful: Vec<usize> =
            (0..stretching.len()).filter(|&hub| gains[hub] > least).map(|hub| stretching[hub]).collect();
        if helpful.len() == gains.len() {
            return Some(warp);
        }
        // Useless hubs add noise, which can hide the likeliest one's gain.
        stretching = if helpful.is_empty() && stretching.len() > 1 { vec![stretching[0]] } else { helpful };
    }
    None
}

/// For each scale hub, the reciprocal of its gradient's variance once the other hubs' gradients are accounted for.
fn hub_freedoms(features: &Features, gradients: &[f64], dimension: usize) -> Option<Vec<f64>> {
    let slope = |hub: usize, row: usize| gradients[row * dimension + features.hubs[hub].coordinate];
    let slopes = DMatrix::from_fn(features.hubs.len(), gradients.len() / dimension, slope);
    let inverse = (&slopes * slopes.transpose()).cholesky()?.inverse();
    Some((0..features.stretching).map(|hub| inverse[(hub, hub)]).collect())
}

/// Coordinates that predict whether the others are spread widely, with gentle gradients, or the reverse.
fn scale_hubs(sample: &Sample) -> Vec<usize> {
    let (dimension, count) = sample.points.shape();
    let widths =
        sample.points.zip_map(&sample.gradients, |x, slope| (x * x - slope * slope) / (x * x + slope * slope + 1.0));
    let mut total = widths.row_sum_tr();
    total.add_scalar_mut(-total.mean());
    let (mut candidates, mut hubs) = (sample.points.transpose(), Vec::new());
    // A skewed coordinate predicts its own width, which no warp can use.
    let mut own = sample.points.component_mul(&widths).column_sum();
    let least = LEAST_EXPLAINED + 2.0 * (dimension as f64).ln() / count as f64;
    while hubs.len() < MOST_HUBS.min(dimension - 1) {
        let explained = |index: usize| {
            let values = column(&candidates, index);
            ((dot(values, total.as_slice()) - own[index]).powi(2) / dot(values, values), index)
        };
        let free = (0..dimension).filter(|index| !hubs.contains(index));
        let best =
            free.map(explained).filter(|best| best.0 > least * total.norm_squared()).max_by(|a, b| a.0.total_cmp(&b.0));
        let Some((_, hub)) = best else { break };
        let direction = candidates.column(hub).normalize();
        total.axpy(-total.dot(&direction), &direction, 1.0);
        for (values, own) in candidates.as_mut_slice().chunks_exact_mut(count).zip(own.as_mut_slice()) {
            let (overlap, squares) = (dot(values, direction.as_slice()), dot(values, values));
            axpy(-overlap, direction.as_slice(), values);
            *own *= 1.0 - overlap * overlap / squares;
        }
        hubs.push(hub);
    }
    hubs
}

/// Coordinates that range far more widely than they could with the others held still.
fn location_hubs(sample: &Sample) -> Vec<usize> {
    let mut freedoms: Vec<(f64, usize)> = sample.points.map(|x| x * x).column_mean().iter().copied().zip(0..).collect();
    freedoms.sort_by(|a, b| b.0.total_cmp(&a.0));
    let least = 1.4 * freedoms[freedoms.len() / 2].0;
    freedoms.into_iter().take(MOST_HUBS).filter(|&(freedom, _)| freedom > least).map(|(_, index)| index).collect()
}

fn features(stretching: &[usize], shifting: &[usize], points: &DMatrix<f64>) -> Features {
    let hub = |&coordinate: &usize| {
        let values = points.column(coordinate);
        Hub { coordinate, mean: values.mean(), deviation: values.variance().sqrt() }
    };
    let hubs = stretching.iter().chain(shifting.iter().filter(|hub| !stretching.contains(hub))).map(hub).collect();
    let pairs = (0..stretching.len()).flat_map(|a| (0..=a).map(move |b| [a, b]));
    let products = pairs.filter(|[a, b]| a == b || points.ncols() <= FEW_DIMENSIONS).collect();
    Features { hubs, stretching: stretching.len(), products }
}

fn fit_to(features: Features, rows: &[f64], points: &DMatrix<f64>, gradients: &DMatrix<f64>) -> Option<Warp> {
    let (count, dimension) = points.shape();
    let at_rows: Vec<_> = rows.chunks_exact(dimension).map(|row| features.at(row)).collect();
    let design: Vec<Vec<f64>> =
        (0..features.len()).map(|index| at_rows.iter().map(|row| row[index]).collect()).collect();
    if count < 10 * design.len() {
        return None;
    }
    let fit = |index: usize| {
        if features.hubs.iter().any(|hub| hub.coordinate == index) {
            return Some((DVector::zeros(design.len()), DVector::zeros(features.stretching)));
        }
        fit_coordinate(column(points, index), column(gradients, index), &design, features.stretching)
    };
    let fits: Vec<_> = (0..dimension).into_par_iter().map(fit).collect::<Option<_>>()?;
    let shifts = DMatrix::from_fn(dimension, design.len(), |row, index| fits[row].0[index]);
    let stretches = DMatrix::from_fn(dimension, features.stretching, |row, index| fits[row].1[index]);
    shifts.iter().chain(&stretches).all(|value| value.is_finite()).then(|| Warp::new(features, shifts, stretches))
}

/// A normal distribution given the hubs, of least Fisher divergence: the coefficients of its mean and its log scale.
fn fit_coordinate(
    values: &[f64],
    slopes: &[f64],
    design: &[Vec<f64>],
    stretching: usize,
) -> Option<(DVector<f64>, DVector<f64>)> {
    let predict = |coefficients: &DVector<f64>| {
        let mut sums = vec![0.0; values.len()];
        coefficients.iter().zip(design).for_each(|(&coefficient, feature)| axpy(coefficient, feature, &mut sums));
        sums
    };
    let mut shift = DVector::zeros(design.len());
    shift[0] = simd::sum(values) / values.len() as f64;
    let mut residuals: Vec<f64> = values.iter().map(|value| value - shift[0]).collect();
    // For a normal distribution, a residual over its gradient is the variance.
    let log_ratios = kernel(
        simd::log,
        residuals.iter().zip(slopes).map(|(residual, slope)| (residual / slope).abs().clamp(1e-200, 1e200)),
    );
    let mut stretch = 0.5 * solve_weighted(&design[..=stretching], &vec![1.0; values.len()], &log_ratios)?;
    for _ in 0..FIT_ROUNDS {
        let variances = kernel(simd::exp, predict(&stretch).into_iter().map(|log_scale| 2.0 * log_scale));
        let precisions: Vec<f64> = variances.iter().map(|variance| variance.recip()).collect();
        // The gradient points at the mean, so a draw and its gradient together locate it almost without noise.
        let mut pulls = times(residuals.clone(), &precisions);
        axpy(1.0, slopes, &mut pulls);
        let step = solve_weighted(design, &precisions, &pulls)?;
        axpy(-1.0, &predict(&step), &mut residuals);
        shift += step;
        // A Newton step on the sum of the two squares, which are equal at the best scale.
        let (mut sums, mut differences) = (times(times(residuals.clone(), &residuals), &precisions), variances);
        for ((spread, other), slope) in sums.iter_mut().zip(&mut differences).zip(slopes) {
            let steepness = *other * slope * slope;
            (*spread, *other) = (*spread + steepness, 0.5 * (*spread - steepness));
        }
        let step = solve_weighted(&design[..=stretching], &sums, &differences)?;
        stretch += &step;
        if step.amax() < 0.03 {
            break;
        }
    }
    Some((shift, stretch.remove_row(0)))
}

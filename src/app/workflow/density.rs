//! The log density, its gradient and the outputs at given points.

use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::app::data::{self, json};
use crate::app::error::{Error, Result, fail};
use crate::app::files;
use crate::compiler::model::Model;
use crate::inference::options::stream;
use crate::interface::data::Values;
use crate::interface::density::{Density, Evaluator, Part};

/// As many as a short fit audits.
const AUDITED_POINTS: usize = 2;

pub struct Evaluated {
    pub log_density: f64,
    /// NaN where the point is rejected.
    pub gradient: Vec<f64>,
    /// Parameters, transformed parameters and generated quantities.
    pub values: Vec<f64>,
}

/// Reads `[[...], ...]`.
pub fn read_points(path: &Path, dimension: usize) -> Result<Vec<Vec<f64>>> {
    let origin = path.display().to_string();
    let points = json::read_value(&files::read_text(path)?, "points", &origin)?;
    let cells = match points.values {
        Values::Labelled { .. } => fail!("{origin} holds text, not numbers"),
        Values::Unusable(message) => fail!("{message}"),
        numbers => data::numbers(&numbers),
    };
    match points.shape[..] {
        [0] => Ok(Vec::new()),
        [count, length] if length == dimension => {
            Ok((0..count).map(|index| cells[index * length..][..length].to_vec()).collect())
        }
        [_, length] => fail!("{origin}: each point has {length} numbers, but the model has {dimension} coordinates"),
        _ => fail!("{origin} must hold a list of points, each a list of {dimension} numbers"),
    }
}

#[inline]
pub fn check_length(point: &[f64], dimension: usize) -> Result<()> {
    match point.len() {
        length if length == dimension => Ok(()),
        length => Err(Error::Usage(format!("the model has {dimension} coordinates, not {length}"))),
    }
}

/// The log density. The gradient is NaN where the point is rejected.
#[inline]
pub fn gradient(density: &mut dyn Evaluator, point: &[f64], gradient: &mut [f64]) -> Result<f64> {
    let log_density = density.gradient(point, gradient)?;
    if log_density == f64::NEG_INFINITY {
        gradient.fill(f64::NAN);
    }
    Ok(log_density)
}

/// The names of the values, and the result at each point.
pub fn evaluate(model: &Model, points: &[Vec<f64>], seed: u64) -> Result<(Vec<String>, Vec<Evaluated>)> {
    for point in points.iter().take(AUDITED_POINTS) {
        model.audit(Part::Posterior, point, None)?;
    }
    let outputs = model.outputs(None)?;
    let names = outputs.columns();
    let (mut density, mut rows) = (model.evaluator(Part::Posterior)?, outputs.evaluator());
    let mut results = Vec::new();
    for (point, index) in points.iter().zip(0..) {
        let (mut gradient, mut values) = (vec![0.0; point.len()], vec![0.0; names.len()]);
        let log_density = self::gradient(&mut *density, point, &mut gradient)?;
        rows.row(point, &mut stream(seed, index), &mut values)?;
        results.push(Evaluated { log_density, gradient, values });
    }
    Ok((names, results))
}

/// Nanoseconds for one gradient on one thread, cycling through the points: the best of five batches of 10 ms or more.
pub fn time_gradient(model: &Model, points: &[Vec<f64>]) -> Result<f64> {
    // In a larger pool, idle threads would take shards of the work.
    let alone = rayon::ThreadPoolBuilder::new().num_threads(1).build().map_err(|error| Error::Io(error.to_string()))?;
    alone.install(|| best_batch(&mut *model.evaluator(Part::Posterior)?, points))
}

fn best_batch(density: &mut dyn Evaluator, points: &[Vec<f64>]) -> Result<f64> {
    let Some(first) = points.first() else { fail!("--time needs at least one point") };
    let mut gradient = vec![0.0; first.len()];
    let (mut rounds, mut batches, mut best) = (1, 0, f64::INFINITY);
    while batches < 5 {
        let started = Instant::now();
        for _ in 0..rounds {
            for point in points {
                black_box(density.gradient(point, &mut gradient)?);
            }
        }
        let elapsed = started.elapsed();
        if elapsed < Duration::from_millis(10) {
            rounds *= 2;
        } else {
            batches += 1;
            best = best.min(elapsed.as_nanos() as f64 / (rounds * points.len()) as f64);
        }
    }
    Ok(best)
}

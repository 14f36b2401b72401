//! First points to climb from: what the user gives, and random values for the rest.

use rand::RngExt;

use super::Position;
use crate::inference::options::Options;
use crate::inference::target::Probe;
use crate::interface::density::{Fault, Part, Rng};

const START_ATTEMPTS: usize = 100;

pub fn given_point(options: &Options, index: usize) -> Option<&Vec<f64>> {
    options.initial.get(index % options.initial.len().max(1))
}

/// Draws whichever coordinates are not given, from a box whose size changes while its points are rejected.
pub fn random_start(
    probe: &mut Probe,
    given: Option<&Vec<f64>>,
    radius: f64,
    rng: &mut Rng,
) -> Result<Option<Position>, Fault> {
    for attempt in 0..START_ATTEMPTS {
        let radius = if attempt < 2 { radius } else { [2.0, 1.0, 2.0, 0.1, 2.0, 5.0, 2.0, 20.0][attempt % 8] };
        let point = random_point(probe.facts().dimension, given, radius, rng);
        if let Some(start) = Position::at(point, &mut |x: &[f64], slope: &mut [f64]| probe.gradient(x, slope))? {
            return Ok(Some(start));
        }
    }
    Ok(None)
}

pub fn random_point(dimension: usize, given: Option<&Vec<f64>>, radius: f64, rng: &mut Rng) -> Vec<f64> {
    let given = |index: usize| given.map(|point| point[index]).filter(|x| !x.is_nan());
    (0..dimension).map(|index| given(index).unwrap_or_else(|| rng.random_range(-radius..radius))).collect()
}

/// A random start, or the reason why there is none.
pub fn usable_start(probe: &mut Probe, given: Option<&Vec<f64>>, rng: &mut Rng) -> Result<Position, Fault> {
    for _ in 0..10 {
        if let Some(start) = random_start(probe, given, 2.0, rng)? {
            return Ok(start);
        }
    }
    let point = random_point(probe.facts().dimension, given, 2.0, rng);
    let reason = match probe.evaluator(Part::Posterior)?.rejection(&point) {
        Some(reason) => reason,
        None if probe.value(&point)?.is_finite() => "the gradient is not finite".to_owned(),
        None => "the log density is not finite".to_owned(),
    };
    Err(Fault::Model(match given {
        Some(_) => format!("the model rejects the initial values: {reason}"),
        None => format!(
            "the model rejects all of {} random starting points. Declare each parameter's bounds, or give a start \
             with --init. At one of them: {reason}",
            10 * START_ATTEMPTS
        ),
    }))
}

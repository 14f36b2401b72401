//! The highest point of the density, to many digits.

use super::{Climber, Start, laplace, usable_start};
use crate::inference::gaussian::Gaussian;
use crate::inference::options::Options;
use crate::inference::target::Target;
use crate::interface::density::Fault;

/// `maximize` makes a Laplace fit in at most this many dimensions.
pub const FITTED_DIMENSIONS: usize = 1000;

/// The highest point that could be found.
#[derive(Clone, Debug)]
pub struct Maximum {
    pub point: Vec<f64>,
    pub log_density: f64,
    /// Absent in very many dimensions, and where the point is not a smooth peak.
    pub laplace: Option<Gaussian>,
}

pub fn maximize(target: &Target, options: &Options) -> Result<Maximum, Fault> {
    let point = Start::find(target, options)?.summit().to_vec();
    let mut probe = target.probe();
    let mut climber = Climber::new(usable_start(&mut probe, Some(&point), &mut options.rng("maximize", 0))?);
    let mut objective = |point: &[f64], gradient: &mut [f64]| probe.gradient(point, gradient);
    for _ in 0..10_000 {
        if !climber.advance(&mut objective)? {
            break;
        }
    }
    let Climber { mut position, variances, .. } = climber;
    let mut laplace = None;
    // Each fit ends with a Newton step, so the second leaves the mode exact to many digits.
    for _ in 0..if target.dimension() <= FITTED_DIMENSIONS { 2 } else { 0 } {
        laplace = laplace::fit(&mut position, &variances, &mut objective)?.map(|mode| mode.laplace);
    }
    Ok(Maximum { point: position.point, log_density: position.value, laplace })
}

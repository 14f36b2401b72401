//! The highest point of the density, to many digits.

use super::search::{Effort, Search};
use super::share_a_hill;
use super::{Climber, Position, Starts, laplace};
use crate::inference::options::Options;
use crate::inference::proposals::gaussian::Gaussian;
use crate::inference::target::State;
use crate::inference::target::Target;
use crate::interface::density::Fault;

/// `maximize` makes a Laplace fit in at most this many dimensions.
pub const FITTED_DIMENSIONS: usize = 1000;

/// The highest regions, whose climbs may have stopped short, are climbed to the very top.
const FINISHED: usize = 4;

/// The highest point that could be found.
#[derive(Clone, Debug)]
pub struct Maximum {
    pub point: Vec<f64>,
    /// Absent in very many dimensions, and where the point is not a smooth peak.
    pub laplace: Option<Gaussian>,
    /// How many climbs reached it, and how many there were.
    pub climbs: [usize; 2],
}

pub fn maximize(target: &Target, options: &Options) -> Result<Maximum, Fault> {
    let (starts, effort) =
        (Starts::new(target, options)?, if target.facts().multimodal { Effort::Thorough } else { Effort::Summit });
    let (search, mut probe) = (Search::run(target, options, &starts, effort)?, target.probe());
    let mut objective = |point: &[f64], gradient: &mut [f64]| probe.gradient(point, gradient);
    let mut tops = Vec::new();
    for region in search.regions.iter().take(FINISHED) {
        let Some(start) = Position::at(region.summit.point.clone(), &mut objective)? else { continue };
        let mut climber = Climber::new(start);
        climber.variances = region.deviations().iter().map(|deviation| deviation * deviation).collect();
        climber.finish(10_000, &mut objective)?;
        tops.push((climber, region.climbs));
    }
    tops.sort_by(|a, b| b.0.position.value.total_cmp(&a.0.position.value));
    let Some((Climber { position, variances, .. }, _)) = tops.first() else {
        return Err(Fault::Model("the model rejects every point that the search had accepted".into()));
    };
    let (mut position, mut laplace) = (position.clone(), None);
    // Each fit ends with a Newton step, so the second leaves the mode exact to many digits.
    for _ in 0..if target.dimension() <= FITTED_DIMENSIONS { 2 } else { 0 } {
        laplace = laplace::fit(&mut position, variances, &mut objective)?;
    }
    let (top, mut reached) = (State { point: position.point, log_density: position.value }, 0);
    for (Climber { position, .. }, climbs) in tops {
        let other = State { point: position.point, log_density: position.value };
        reached += climbs
            * usize::from(
                reached == 0 || other.log_density > top.log_density - 0.1 && share_a_hill(&top, &other, &mut probe)?,
            );
    }
    Ok(Maximum { point: top.point, laplace, climbs: [reached, search.climbs] })
}

//! Whether draws reach all that is known of the posterior: what a scan finds beyond them, and every region found.

use rand::RngExt;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::thresholds::MISSED_SHARE;
use crate::inference::drivers::{Context, Draws};
use crate::inference::explore::tails::{self, Tail};
use crate::inference::explore::{Basin, Landscape, share_a_hill, weigh};
use crate::inference::findings::Problem;
use crate::inference::target::{State, Target};
use crate::interface::density::Fault;

/// Points of the first chain that give the draws a shape.
const REMEMBERED: usize = 100;

/// Where an attempt's draws have been, in the coordinates that it works in.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Coverage {
    ranges: Vec<[f64; 2]>,
    /// Each chain's last draw.
    latest: Vec<State>,
    first_points: Vec<f64>,
    /// For each region, the draw that came nearest, with its squared distance.
    nearest: Vec<Option<(f64, State)>>,
}

/// What a scan along the axes has found.
pub struct Scan {
    pub problem: Option<Problem>,
    /// The parameters along which the model rejects points just beyond the draws.
    pub walled: Vec<String>,
}

/// For each of the first `count` columns, the range of the rows without this `share` of them at each end.
pub fn extents<'r>(
    chains: &'r [&'r [f64]],
    width: usize,
    count: usize,
    share: f64,
) -> impl Iterator<Item = [f64; 2]> + 'r {
    (0..count).map(move |column| {
        let mut values: Vec<f64> =
            chains.iter().flat_map(|rows| rows[column..].iter().step_by(width)).copied().collect();
        let outer = (share * values.len() as f64) as usize;
        [outer, values.len() - 1 - outer].map(|rank| *values.select_nth_unstable_by(rank, f64::total_cmp).1)
    })
}

impl Coverage {
    pub fn add(&mut self, chains: &[Draws], landscape: &Landscape, dimension: usize) {
        self.ranges.resize(dimension, [f64::INFINITY, f64::NEG_INFINITY]);
        self.nearest.resize(landscape.regions.len(), None);
        let state = |draws: &Draws, row: usize| State {
            point: draws.points[row * dimension..][..dimension].to_vec(),
            log_density: draws.log_densities[row],
        };
        for draws in chains {
            for (row, point) in draws.points.chunks_exact(dimension).enumerate() {
                for ([low, high], &x) in self.ranges.iter_mut().zip(point) {
                    (*low, *high) = (if x < *low { x } else { *low }, if x > *high { x } else { *high });
                }
                // With one region, it is enough to see that the chains are on its hill.
                let is_wanted = row == 0 || landscape.regions.len() > 1 && row % 4 == 0;
                for (region, nearest) in landscape.regions.iter().zip(&mut self.nearest).filter(|_| is_wanted) {
                    let distance = region.squared_distance(point);
                    if nearest.as_ref().is_none_or(|known| distance < known.0) {
                        *nearest = Some((distance, state(draws, row)));
                    }
                }
            }
        }
        let room = REMEMBERED * dimension - self.first_points.len();
        self.first_points.extend(chains[0].points.iter().take(room));
        self.latest = chains.iter().map(|draws| state(draws, draws.len() - 1)).collect();
    }

    /// Takes up to about so many gradients. Small variables come first, as the hyperparameters are among them.
    pub fn scan(&self, target: &Target, gradients: usize) -> Result<Scan, Fault> {
        let mut variables = target.facts().variables.clone();
        variables.sort_by_key(ExactSizeIterator::len);
        let order = if variables.is_empty() {
            Vec::from_iter(0..target.dimension())
        } else {
            variables.into_iter().flatten().collect()
        };
        let side = |coordinate: usize, is_upward: bool| {
            // One line can mislead, as through the mouth of a funnel, so every chain's must agree.
            let (mut probe, mut least) = (target.probe(), Tail::Endless);
            for base in &self.latest {
                least = match (tails::scan(base, coordinate, self.ranges[coordinate], is_upward, &mut probe)?, least) {
                    (Tail::Holds(share), Tail::Holds(known)) if share >= MISSED_SHARE => Tail::Holds(share.min(known)),
                    (Tail::Endless, known) => known,
                    (tail @ Tail::Holds(share), _) if share >= MISSED_SHARE => tail,
                    (tail, _) => return Ok((coordinate, tail)),
                };
            }
            Ok((coordinate, least))
        };
        let scanned =
            order[..order.len().min(gradients / 4)].par_iter().filter(|&&at| self.ranges[at][0] < self.ranges[at][1]);
        let tails: Vec<(usize, Tail)> =
            scanned.flat_map_iter(|&at| [side(at, false), side(at, true)]).collect::<Result<_, Fault>>()?;
        let named = |is_wanted: &dyn Fn(Tail) -> bool| {
            let coordinates: Vec<usize> =
                tails.iter().filter(|found| is_wanted(found.1)).map(|found| found.0).collect();
            (!coordinates.is_empty())
                .then(|| tails::moved_by(&self.latest[0].point, &coordinates, &mut target.probe()))
                .transpose()
        };
        let share_of = |tail| if let Tail::Holds(share) = tail { share } else { 0.0 };
        let share = tails.iter().map(|found| share_of(found.1)).fold(0.0, f64::max);
        let missed =
            named(&|tail| share_of(tail) >= MISSED_SHARE)?.map(|columns| Problem::MissedTail { share, columns });
        let problem = named(&|tail| tail == Tail::Endless)?.map(|columns| Problem::Improper { columns }).or(missed);
        Ok(Scan { problem, walled: named(&|tail| tail == Tail::Wall)?.unwrap_or_default() })
    }

    /// Whether some region that may matter has had no draw.
    pub fn misses_a_region(&self, context: &Context) -> Result<bool, Fault> {
        let Context { target, options, landscape, .. } = *context;
        let (mut probe, mut rng) = (target.probe(), options.rng("coverage", 0));
        let mut unvisited = Vec::new();
        for (index, (region, nearest)) in landscape.regions.iter().zip(&self.nearest).enumerate() {
            // A chain that started there and left for good has shown that it holds little, unless that is known to be false.
            let is_known = landscape.regions.iter().all(|other| region.mass.low > other.mass.high + MISSED_SHARE.ln());
            let is_small = landscape.regions.iter().any(|other| region.mass.high < other.mass.low + MISSED_SHARE.ln());
            if is_small || !is_known && landscape.is_started_in(index, options) {
                continue;
            }
            if let Some((_, draw)) = nearest
                && !share_a_hill(draw, &region.summit, &mut probe)?
            {
                unvisited.push(region);
            }
        }
        if unvisited.is_empty() || unvisited.iter().any(|region| region.mass.low.is_finite()) {
            return Ok(!unvisited.is_empty());
        }
        let own = Basin::of(&self.first_points, landscape.main().deviations(), target, &mut rng)?;
        let basins: Vec<Basin> = [own].into_iter().chain(unvisited.iter().map(|region| region.basin())).collect();
        let masses = weigh(&basins, target, rng.random())?;
        Ok(masses[1..].iter().any(|mass| mass.high >= masses[0].low + MISSED_SHARE.ln()))
    }
}

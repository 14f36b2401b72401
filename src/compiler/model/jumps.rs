//! Looks for a jump in the density, by closing in on points where one of the user's comparisons or roundings switches.
//!
//! A kink, such as the two sides of a Huber loss, and a wall where the model rejects, are not jumps.

use rand::{RngExt, SeedableRng};

use crate::compiler::executable::{Executable, Runner};
use crate::shared::density::Rng;

/// Random lines to search near the origin. If nothing switches there, single coordinates go further.
const LINES: usize = 12;
const REACHES: [f64; 2] = [30.0, 3000.0];
const MOST_AXES: usize = 24;
/// A switch that is continuous at this many of its changes is taken to be so at all.
const MOST_CHANGES: usize = 4;
const HALVINGS: usize = 48;
/// A smaller step in the log density, as between two approximations of one function, does no harm.
const LEAST_JUMP: f64 = 0.01;
/// A far-off jump does no harm if the log density falls by this much on the way there.
const HOPELESS_FALL: f64 = 100.0;

struct Search<'a> {
    runner: Runner<'a>,
    rng: Rng,
    /// For each switch, how many of its changes have been examined.
    examined: Vec<usize>,
}

/// What the probe says at a point: the log density, and each switch's state.
type Reading = (f64, Vec<f64>);

/// The position among the probe's `switches` of one at which the density jumps.
pub fn find(probe: &Executable, dimension: usize, switches: usize) -> Option<usize> {
    let mut search = Search { runner: probe.runner(), rng: Rng::seed_from_u64(0), examined: vec![0; switches] };
    let near = (0..LINES).find_map(|_| {
        let ends = [search.point(dimension, 2.0), search.point(dimension, 2.0)];
        search.between(ends, f64::INFINITY)
    });
    let axes = (0..dimension).step_by(dimension.div_ceil(MOST_AXES).max(1));
    let mut far =
        REACHES.into_iter().flat_map(|reach| axes.clone().flat_map(move |axis| [(axis, reach), (axis, -reach)]));
    near.or_else(|| {
        far.find_map(|(axis, reach)| {
            search.examined.contains(&0).then_some(())?;
            let start = search.point(dimension, 1.0);
            let mut end = start.clone();
            end[axis] = reach;
            search.between([start, end], HOPELESS_FALL)
        })
    })
}

impl Search<'_> {
    fn point(&mut self, dimension: usize, radius: f64) -> Vec<f64> {
        (0..dimension).map(|_| self.rng.random_range(-radius..radius)).collect()
    }

    fn read(&mut self, point: &[f64]) -> Option<Reading> {
        let mut states = vec![0.0; self.examined.len()];
        let value = self.runner.run(point, &mut states, &mut self.rng).ok()?;
        (value.is_finite() && states.iter().all(|state| state.is_finite())).then_some((value, states))
    }

    /// Searches the line for each switch that differs between its ends, and is not over `fall` below its start.
    fn between(&mut self, [start, end]: [Vec<f64>; 2], fall: f64) -> Option<usize> {
        let along = |share: f64| start.iter().zip(&end).map(|(a, b)| a + share * (b - a)).collect::<Vec<_>>();
        let (first, last) = (self.read(&start)?, self.read(&end)?);
        (0..self.examined.len()).filter(|&switch| first.1[switch] != last.1[switch]).find(|&switch| {
            self.examined[switch] += 1;
            self.examined[switch] <= MOST_CHANGES
                && self
                    .jump(switch, [(0.0, first.clone()), (1.0, last.clone())], along)
                    .is_some_and(|top| top > first.0 - fall)
        })
    }

    /// The log density on the higher side of the jump, if there is one.
    fn jump(&mut self, switch: usize, mut ends: [(f64, Reading); 2], along: impl Fn(f64) -> Vec<f64>) -> Option<f64> {
        for _ in 0..HALVINGS {
            let middle = ends[0].0.midpoint(ends[1].0);
            let reading = self.read(&along(middle))?;
            let side = usize::from(reading.1[switch] != ends[0].1.1[switch]);
            ends[side] = (middle, reading);
            if (ends[0].1.0 - ends[1].1.0).abs() < LEAST_JUMP * LEAST_JUMP {
                return None;
            }
        }
        let [(_, (before, _)), (_, (after, _))] = ends;
        ((before - after).abs() > LEAST_JUMP + 1e-9 * before.abs()).then_some(before.max(after))
    }
}

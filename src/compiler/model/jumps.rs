//! Looks for a jump in the density, by closing in on points where one of the user's comparisons or roundings switches.
//!
//! A kink, such as the two sides of a Huber loss, and a wall where the model rejects, are not jumps. Nor is a wall
//! that is written as a penalty, such as `target += -1e10`: a drop that is hopeless, and always of one depth.

use rand::{RngExt, SeedableRng};

use crate::compiler::executable::{Executable, Runner};
use crate::interface::density::Rng;

/// Random lines to search near the origin. If nothing switches there, single coordinates go further.
const LINES: usize = 12;
const REACHES: [f64; 2] = [30.0, 3000.0];
const MOST_AXES: usize = 24;
/// A switch that is continuous at this many of its changes is taken to be so at all.
const MOST_CHANGES: usize = 4;
const HALVINGS: usize = 48;
/// A smaller step in the log density, as between two approximations of one function, does no harm.
const LEAST_JUMP: f64 = 0.01;
/// No mass lies beyond a fall of this much in the log density.
const HOPELESS_FALL: f64 = 100.0;

struct Search<'a> {
    runner: Runner<'a>,
    rng: Rng,
    /// For each switch, how many of its changes have been examined.
    examined: Vec<usize>,
    /// For each switch, the depth of its first hopeless drop.
    walls: Vec<Option<f64>>,
}

/// What the probe says at a point.
#[derive(Clone)]
struct Reading {
    value: f64,
    /// Of each switch.
    states: Vec<f64>,
}

/// The position among the probe's `switches` of one at which the density jumps.
pub fn find(probe: &Executable, dimension: usize, switches: usize) -> Option<usize> {
    let (examined, walls) = (vec![0; switches], vec![None; switches]);
    let mut search = Search { runner: probe.runner(), rng: Rng::seed_from_u64(0), examined, walls };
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
        (value.is_finite() && states.iter().all(|state| state.is_finite())).then_some(Reading { value, states })
    }

    /// Searches the line for each switch that differs between its ends, and is not over `fall` below its start.
    fn between(&mut self, [start, end]: [Vec<f64>; 2], fall: f64) -> Option<usize> {
        let along = |share: f64| start.iter().zip(&end).map(|(a, b)| a + share * (b - a)).collect::<Vec<_>>();
        let (first, last) = (self.read(&start)?, self.read(&end)?);
        (0..self.examined.len()).filter(|&switch| first.states[switch] != last.states[switch]).find(|&switch| {
            self.examined[switch] += 1;
            self.examined[switch] <= MOST_CHANGES
                && self
                    .jump(switch, [(0.0, first.clone()), (1.0, last.clone())], along)
                    .is_some_and(|top| top > first.value - fall)
        })
    }

    /// The log density on the higher side of the jump, if there is one.
    fn jump(&mut self, switch: usize, mut ends: [(f64, Reading); 2], along: impl Fn(f64) -> Vec<f64>) -> Option<f64> {
        let mut depths = [0.0; HALVINGS];
        for depth in &mut depths {
            let middle = ends[0].0.midpoint(ends[1].0);
            let reading = self.read(&along(middle))?;
            let side = usize::from(reading.states[switch] != ends[0].1.states[switch]);
            ends[side] = (middle, reading);
            *depth = (ends[0].1.value - ends[1].1.value).abs();
            if *depth < LEAST_JUMP * LEAST_JUMP {
                return None;
            }
        }
        let ([before, after], depth) = (ends.map(|(_, reading)| reading.value), depths[HALVINGS - 1]);
        // As at a scale of zero, the density may fall without bound on its own.
        let is_bottomless = depth > 2.0 * depths[HALVINGS / 2] + HOPELESS_FALL;
        let is_jump = depth > LEAST_JUMP + 1e-9 * before.abs() && !is_bottomless && !self.is_wall(switch, depth);
        is_jump.then_some(before.max(after))
    }

    /// A change point in badly scaled data drops as far as a penalty, but by another amount each time.
    fn is_wall(&mut self, switch: usize, depth: f64) -> bool {
        depth > HOPELESS_FALL && (depth / *self.walls[switch].get_or_insert(depth) - 1.0).abs() < 0.01
    }
}

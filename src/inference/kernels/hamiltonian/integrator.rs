//! Hamiltonian steps between reusable points of phase space.

use std::sync::Arc;

use super::metric::Metric;
use super::padded::Padded;
use crate::inference::proposals::gaussian::fill_normal;
use crate::inference::target::Surface;
use crate::interface::density::{Fault, Rng};
use crate::math::simd::{dot, dynamics};

/// The first and last kick of Blanes, Casas and Sanz-Serna's (2014) two-stage integrator, as a share of a step. For
/// the same number of gradients it keeps the energy of a nearly normal posterior far better than leapfrog steps do.
const OUTER_KICK: f64 = 0.211_781;

/// A point of a trajectory. Its vectors are in the metric's white coordinates.
#[derive(Clone)]
pub struct Phase {
    /// From the trajectory's start.
    offset: Padded,
    momentum: Padded,
    force: Padded,
    pub log_density: f64,
    /// Infinite or NaN at a rejected point.
    pub energy: f64,
}

impl Phase {
    pub fn new(dimension: usize) -> Self {
        let [offset, momentum, force] = [dimension; 3].map(Padded::zeros);
        Self { offset, momentum, force, log_density: 0.0, energy: 0.0 }
    }

    /// The largest change in any momentum if the force acts for `time`.
    pub fn impulse(&self, time: f64) -> f64 {
        self.force.iter().fold(0.0, |largest, force| (force * time).abs().max(largest))
    }

    /// Whether either end has begun to close on the other. `direction` is the sign of the time from here to `last`.
    #[inline]
    pub fn has_turned(&self, last: &Self, direction: f64) -> bool {
        let speeds = dynamics::along_span([&self.offset, &last.offset], [&self.momentum, &last.momentum]);
        speeds.iter().any(|speed| direction * speed <= 0.0)
    }
}

#[derive(Clone)]
pub struct Integrator {
    frame: Frame,
    spare: Phase,
}

/// Maps between a trajectory's white coordinates and the density's.
#[derive(Clone)]
struct Frame {
    metric: Arc<Metric>,
    dimension: usize,
    scales: Padded,
    /// Where the trajectory started.
    origin: Padded,
    point: Padded,
    gradient: Padded,
    correction: Padded,
    scratch: Padded,
}

impl Integrator {
    pub fn new(metric: Arc<Metric>) -> Self {
        let (dimension, scales) = (metric.scales.len(), Padded::new(&metric.scales));
        let [origin, point, gradient, correction, scratch] = [dimension; 5].map(Padded::zeros);
        let frame = Frame { metric, dimension, scales, origin, point, gradient, correction, scratch };
        Self { frame, spare: Phase::new(dimension) }
    }

    /// Makes `origin` the start of the next trajectory, and puts `phase` there.
    pub fn start_at(&mut self, origin: &[f64], phase: &mut Phase, surface: &mut impl Surface) -> Result<(), Fault> {
        self.frame.origin[..origin.len()].copy_from_slice(origin);
        self.frame.point[..origin.len()].copy_from_slice(origin);
        phase.offset.fill(0.0);
        phase.momentum.fill(0.0);
        self.frame.kick(surface, phase, 0.0)
    }

    pub fn origin(&self) -> &[f64] {
        &self.frame.origin[..self.frame.dimension]
    }

    pub fn point_of(&mut self, phase: &Phase) -> &[f64] {
        self.frame.drift(phase, &mut self.spare, [0.0; 2]);
        &self.frame.point[..self.frame.dimension]
    }

    /// Makes `state` the start of the next trajectory.
    pub fn move_origin(&mut self, state: &mut Phase) {
        self.frame.drift(state, &mut self.spare, [0.0; 2]);
        std::mem::swap(&mut self.frame.origin, &mut self.frame.point);
        state.offset.fill(0.0);
    }

    pub fn refresh_momentum(&self, state: &mut Phase, rng: &mut Rng) {
        fill_normal(rng, &mut state.momentum[..self.frame.dimension]);
        state.energy = 0.5 * dot(&state.momentum, &state.momentum) - state.log_density;
    }

    /// A step of one or two stages, each of which takes a gradient. A negative `size` steps back in time.
    #[inline]
    pub fn step(
        &mut self,
        surface: &mut impl Surface,
        from: &Phase,
        to: &mut Phase,
        size: f64,
        stages: u32,
    ) -> Result<(), Fault> {
        let Self { frame, spare } = self;
        if stages == 1 {
            frame.drift(from, to, [0.5 * size, size]);
            return frame.kick(surface, to, 0.5 * size);
        }
        let outer = OUTER_KICK * size;
        frame.drift(from, spare, [outer, 0.5 * size]);
        frame.kick(surface, spare, 0.0)?;
        if !spare.energy.is_finite() {
            (to.log_density, to.energy) = (spare.log_density, spare.energy);
            return Ok(());
        }
        frame.drift(spare, to, [size - 2.0 * outer, 0.5 * size]);
        frame.kick(surface, to, outer)
    }
}

impl Frame {
    /// Lets the force act and then the position drift, each for its own time, and finds the new point.
    #[inline]
    fn drift(&mut self, from: &Phase, to: &mut Phase, times: [f64; 2]) {
        let Self { metric, dimension, scales, origin, point, scratch, .. } = self;
        let results = [&mut *to.offset, &mut to.momentum, point];
        dynamics::drift([&from.offset, &from.momentum, &from.force], times, origin, scales, results);
        metric.correct_point(&to.offset[..*dimension], &mut point[..*dimension], scratch);
    }

    /// Finds the force at the point, and lets it act for `time`.
    #[inline]
    fn kick(&mut self, surface: &mut impl Surface, state: &mut Phase, time: f64) -> Result<(), Fault> {
        let Self { metric, dimension, scales, point, gradient, correction, scratch, .. } = self;
        let (point, slopes) = (&point[..*dimension], &mut gradient[..*dimension]);
        state.log_density = surface.gradient(point, slopes)?;
        metric.force_correction(slopes, &mut correction[..*dimension], scratch);
        let kinetic = dynamics::kick([scales, gradient, correction], time, &mut state.force, &mut state.momentum);
        state.energy = kinetic - state.log_density;
        Ok(())
    }
}

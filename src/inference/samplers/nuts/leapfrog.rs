//! Leapfrog steps between reusable states, on vectors padded so that their loops are whole SIMD operations.

use pulp::Arch;

use super::metric::Metric;
use super::warp::Placed;
use crate::inference::gaussian::fill_normal;
use crate::inference::target::Probe;
use crate::shared::density::{Fault, Rng};

const LANES: usize = 8;
type Padded = Vec<[f64; LANES]>;

/// The first and last kick of Blanes, Casas and Sanz-Serna's (2014) two-stage integrator, as a share of a step. For
/// the same number of gradients it keeps the energy of a nearly normal posterior far better than leapfrog steps do.
const OUTER_KICK: f64 = 0.211_781;

/// A point of a trajectory. Its vectors are in the metric's white coordinates.
#[derive(Clone, Default)]
pub struct State {
    /// From the trajectory's start.
    offset: Padded,
    momentum: Padded,
    force: Padded,
    pub log_density: f64,
    /// Infinite or NaN at a rejected point.
    pub energy: f64,
}

impl State {
    /// The largest change in any momentum if the force acts for `time`.
    pub fn impulse(&self, time: f64) -> f64 {
        self.force.as_flattened().iter().fold(0.0, |largest, force| (force * time).abs().max(largest))
    }
}

pub struct Integrator<'m> {
    metric: &'m Metric,
    arch: Arch,
    dimension: usize,
    scales: Padded,
    /// Where the trajectory started.
    origin: Padded,
    point: Padded,
    gradient: Padded,
    scratch: Vec<f64>,
    midway: State,
    placed: Placed,
}

fn padded(values: &[f64]) -> Padded {
    let mut padded = vec![[0.0; LANES]; values.len().div_ceil(LANES)];
    padded.as_flattened_mut()[..values.len()].copy_from_slice(values);
    padded
}

#[inline(always)]
fn lanes(lane: impl Fn(usize) -> f64) -> [f64; LANES] {
    let mut values = [0.0; LANES];
    for (index, value) in values.iter_mut().enumerate() {
        *value = lane(index);
    }
    values
}

#[inline(always)]
fn total(sums: [f64; LANES]) -> f64 {
    ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
}

impl<'m> Integrator<'m> {
    pub fn new(metric: &'m Metric, origin: &[f64]) -> Self {
        let zeros = vec![0.0; origin.len()];
        Self {
            metric,
            arch: Arch::new(),
            dimension: origin.len(),
            scales: padded(&metric.scales),
            origin: padded(origin),
            point: padded(origin),
            gradient: padded(&zeros),
            scratch: zeros,
            midway: State::default(),
            placed: Placed::new(origin.len()),
        }
    }

    pub fn origin(&self) -> &[f64] {
        &self.origin.as_flattened()[..self.dimension]
    }

    /// The origin as written, with the log of the warp's Jacobian there.
    pub fn written_origin(&mut self) -> (&[f64], f64) {
        self.metric.written(&self.origin.as_flattened()[..self.dimension], &mut self.placed)
    }

    /// The point at which `state` is, as written.
    pub fn written(&mut self, state: &State) -> &[f64] {
        self.place(state);
        self.metric.written(&self.point.as_flattened()[..self.dimension], &mut self.placed).0
    }

    /// The state at rest at the origin.
    pub fn resting(&mut self, probe: &mut Probe) -> Result<State, Fault> {
        let zeros = vec![[0.0; LANES]; self.origin.len()];
        let mut state =
            State { offset: zeros.clone(), momentum: zeros.clone(), force: zeros, log_density: 0.0, energy: 0.0 };
        self.point.copy_from_slice(&self.origin);
        self.evaluate(probe, &mut state, 0.0)?;
        self.midway.clone_from(&state);
        Ok(state)
    }

    /// Makes `state` the start of the next trajectory.
    pub fn move_origin(&mut self, state: &mut State) {
        self.place(state);
        std::mem::swap(&mut self.origin, &mut self.point);
        state.offset.fill([0.0; LANES]);
    }

    fn place(&mut self, state: &State) {
        for (((point, origin), scales), offset) in
            self.point.iter_mut().zip(&self.origin).zip(&self.scales).zip(&state.offset)
        {
            *point = lanes(|i| origin[i] + scales[i] * offset[i]);
        }
        let point = &mut self.point.as_flattened_mut()[..self.dimension];
        self.metric.correct_point(&state.offset.as_flattened()[..self.dimension], point, &mut self.scratch);
    }

    pub fn refresh_momentum(&self, state: &mut State, rng: &mut Rng) {
        fill_normal(rng, &mut state.momentum.as_flattened_mut()[..self.dimension]);
        let squares = state.momentum.iter().fold([0.0; LANES], |sums, p| lanes(|i| sums[i] + p[i] * p[i]));
        state.energy = 0.5 * total(squares) - state.log_density;
    }

    /// A step of one or two stages, each of which takes a gradient. A negative `size` steps back in time.
    #[inline]
    pub fn step(
        &mut self,
        probe: &mut Probe,
        from: &State,
        to: &mut State,
        size: f64,
        stages: u32,
    ) -> Result<(), Fault> {
        if stages == 1 {
            return self.stage(probe, from, to, [0.5 * size, size, 0.5 * size]);
        }
        let outer = OUTER_KICK * size;
        self.stage(probe, from, to, [outer, 0.5 * size, 0.0])?;
        if to.energy.is_finite() {
            let mut end = std::mem::take(&mut self.midway);
            self.stage(probe, to, &mut end, [size - 2.0 * outer, 0.5 * size, outer])?;
            self.midway = std::mem::replace(to, end);
        }
        Ok(())
    }

    /// Lets the force act, the position drift, and the new force act, each for its own time.
    #[inline]
    fn stage(&mut self, probe: &mut Probe, from: &State, to: &mut State, times: [f64; 3]) -> Result<(), Fault> {
        let [first_kick, drift, last_kick] = times;
        let Self { arch, scales, origin, point, dimension, .. } = self;
        arch.dispatch(
            #[inline(always)]
            || {
                let before = from.offset.iter().zip(&from.momentum).zip(&from.force);
                let after = to.offset.iter_mut().zip(&mut to.momentum);
                let placed = point.iter_mut().zip(&*origin).zip(&*scales);
                for ((((offset, momentum), force), after), ((point, origin), scales)) in before.zip(after).zip(placed) {
                    let momentum = lanes(|i| momentum[i] + first_kick * force[i]);
                    let offset = lanes(|i| offset[i] + drift * momentum[i]);
                    *point = lanes(|i| origin[i] + scales[i] * offset[i]);
                    (*after.0, *after.1) = (offset, momentum);
                }
            },
        );
        let point = &mut point.as_flattened_mut()[..*dimension];
        self.metric.correct_point(&to.offset.as_flattened()[..*dimension], point, &mut self.scratch);
        self.evaluate(probe, to, last_kick)
    }

    /// Finds the force at `self.point`, and lets it act for `time`.
    #[inline]
    fn evaluate(&mut self, probe: &mut Probe, state: &mut State, time: f64) -> Result<(), Fault> {
        let Self { arch, metric, dimension, scales, point, gradient, scratch, placed, .. } = self;
        let dimension = *dimension;
        let (point, slopes) = (&point.as_flattened()[..dimension], &mut gradient.as_flattened_mut()[..dimension]);
        let (written, log_jacobian) = metric.written(point, placed);
        state.log_density = probe.gradient(written, slopes)? + log_jacobian;
        if let Some(warp) = &metric.warp {
            warp.pull_back(point, placed, slopes);
        }
        let squares = arch.dispatch(
            #[inline(always)]
            || {
                for ((force, scales), gradient) in state.force.iter_mut().zip(&*scales).zip(&*gradient) {
                    *force = lanes(|i| scales[i] * gradient[i]);
                }
                let force = &mut state.force.as_flattened_mut()[..dimension];
                metric.correct_force(&gradient.as_flattened()[..dimension], force, scratch);
                let mut squares = [0.0; LANES];
                for (momentum, force) in state.momentum.iter_mut().zip(&state.force) {
                    let kicked = lanes(|i| momentum[i] + time * force[i]);
                    squares = lanes(|i| squares[i] + kicked[i] * kicked[i]);
                    *momentum = kicked;
                }
                total(squares)
            },
        );
        state.energy = 0.5 * squares - state.log_density;
        Ok(())
    }

    /// Whether either end has begun to close on the other. `direction` is the sign of the time from `first` to `last`.
    #[inline]
    pub fn has_turned(&self, first: &State, last: &State, direction: f64) -> bool {
        self.arch.dispatch(
            #[inline(always)]
            || {
                let (mut at_first, mut at_last) = ([0.0; LANES], [0.0; LANES]);
                let ends = first.offset.iter().zip(&first.momentum).zip(last.offset.iter().zip(&last.momentum));
                for (first, last) in ends {
                    let span = lanes(|i| last.0[i] - first.0[i]);
                    at_first = lanes(|i| at_first[i] + span[i] * first.1[i]);
                    at_last = lanes(|i| at_last[i] + span[i] * last.1[i]);
                }
                direction * total(at_first) <= 0.0 || direction * total(at_last) <= 0.0
            },
        )
    }
}

//! One transition of the multinomial No-U-Turn sampler (Hoffman and Gelman 2014; Betancourt 2017).
//!
//! A step whose energy jumps is taken again in 2, 4, 8, ... smaller ones, as in WALNUTS (Bou-Rabee, Carpenter, Kleppe
//! and Liu 2025). The trajectory goes on only if the way back would be split alike, which keeps the sampler exact.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::integrator::{Integrator, Phase};
use crate::inference::kernels::metropolis::{Hastings, Ratio};
use crate::inference::target::Surface;
use crate::interface::density::{Fault, Rng};

/// A step is split when the energy along it varies by more than this.
const ENERGY_TOLERANCE: f64 = 4.0;
/// The same limit when steps may not be split.
const DIVERGENCE: f64 = 1000.0;
/// The first states of the pool are scratch for split steps.
const SCRATCH: [usize; 2] = [0, 1];
/// Between transitions, the chain is at this one.
pub const START: usize = 2;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    /// Gradients a step.
    pub stages: u32,
    /// At most 15, so that the states in use fit a 64-bit mask.
    pub depth: u32,
    /// How many times a step may be halved.
    pub halvings: u32,
}

/// What happened in a transition.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Transition {
    /// The mean over the steps, in which one that had to be split counts as zero.
    pub acceptance: f64,
    pub depth: u32,
    pub gradients: u32,
    /// Even the smallest steps could not follow the density.
    pub diverged: bool,
    /// It ended at the depth limit, before turning.
    pub was_cut_short: bool,
    pub energy: f64,
}

/// A stretch of trajectory, as indices into the pool, in the order of building.
#[derive(Clone, Copy)]
struct Tree {
    first: usize,
    last: usize,
    chosen: usize,
    weight: f64,
}

impl Tree {
    fn mask(&self) -> u64 {
        1 << self.first | 1 << self.last | 1 << self.chosen
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Passage {
    Smooth,
    Rough,
    /// It was smooth up to a point that the model rejects.
    Blocked,
}

/// One transition. It allocates only when it is deeper than any before.
pub struct Trajectory<'w, S> {
    integrator: &'w mut Integrator,
    pool: &'w mut Vec<Phase>,
    surface: &'w mut S,
    rng: &'w mut Rng,
    limits: Limits,
    pub step_size: f64,
    transition: Transition,
    steps: u32,
    start_energy: f64,
}

impl<'w, S: Surface> Trajectory<'w, S> {
    pub fn new(
        (integrator, pool): &'w mut (Integrator, Vec<Phase>),
        (limits, step_size): (Limits, f64),
        surface: &'w mut S,
        rng: &'w mut Rng,
    ) -> Self {
        Self {
            integrator,
            pool,
            surface,
            rng,
            limits,
            step_size,
            transition: Transition::default(),
            steps: 0,
            start_energy: 0.0,
        }
    }

    /// Where the chain is, and the log density there.
    pub fn position(&self) -> (&[f64], f64) {
        (self.integrator.origin(), self.pool[START].log_density)
    }

    /// Halves or doubles the step size until a single step is just accurate enough.
    pub fn find_step_size(&mut self) -> Result<(), Fault> {
        self.integrator.refresh_momentum(&mut self.pool[START], self.rng);
        let mut last_was_accurate = None;
        for _ in 0..100 {
            self.leap(START, SCRATCH[0], self.step_size)?;
            let is_accurate = (self.pool[SCRATCH[0]].energy - self.pool[START].energy).abs() < 0.5;
            let has_crossed = last_was_accurate.replace(is_accurate) == Some(!is_accurate);
            if !(has_crossed && is_accurate) {
                self.step_size *= if is_accurate { 2.0 } else { 0.5 };
            }
            if has_crossed {
                break;
            }
        }
        Ok(())
    }

    pub fn no_u_turn(&mut self) -> Result<Transition, Fault> {
        let mut whole = self.launch();
        let (reversals, mut size) = (self.rng.random::<u32>(), self.step_size);
        for depth in 0..self.limits.depth {
            if reversals >> depth & 1 == 1 {
                (whole.first, whole.last, size) = (whole.last, whole.first, -size);
            }
            let Some(more) = self.grow(depth, whole.last, size, whole.mask())? else { break };
            self.transition.depth += 1;
            if more.weight >= whole.weight || self.rng.random::<f64>() * whole.weight < more.weight {
                whole.chosen = more.chosen;
            }
            if self.has_turned(&whole, &more, size) {
                break;
            }
            (whole.last, whole.weight) = (more.last, whole.weight + more.weight);
            self.transition.was_cut_short = depth + 1 == self.limits.depth;
        }
        let acceptance = if self.steps > 0 { self.transition.acceptance / f64::from(self.steps) } else { 0.5 };
        Ok(self.land(whole.chosen, acceptance))
    }

    /// A plain Hamiltonian transition, of about this duration.
    pub fn fixed_length(&mut self, duration: f64) -> Result<Transition, Fault> {
        let (end, ratio) = self.propose(duration)?;
        let chosen = if ratio.accept(self.rng) { end } else { START };
        Ok(self.land(chosen, ratio.probability()))
    }

    /// Writes where such a transition would end, without going there.
    pub fn try_fixed_length(&mut self, duration: f64, point: &mut [f64]) -> Result<Transition, Fault> {
        let (end, ratio) = self.propose(duration)?;
        point.copy_from_slice(self.integrator.point_of(&self.pool[end]));
        Ok(Transition { acceptance: ratio.probability(), ..self.transition })
    }

    fn propose(&mut self, duration: f64) -> Result<(usize, Ratio), Fault> {
        let start = self.launch();
        // Varying the duration keeps any coordinate from returning to its start every time.
        let duration = duration * self.rng.random_range(0.75..1.25);
        let steps = (duration / self.step_size - 0.15).ceil().max(1.0);
        let mut end = start.last;
        for _ in 0..steps as usize {
            match self.step(end, duration / steps, start.mask() | 1 << end)? {
                Some((next, _)) => end = next,
                None => return Ok((end, Ratio::new(0.0, f64::NEG_INFINITY, Hastings::SYMMETRIC))),
            }
        }
        Ok((end, Ratio::new(-self.start_energy, -self.pool[end].energy, Hastings::SYMMETRIC)))
    }

    fn launch(&mut self) -> Tree {
        let start = START;
        self.integrator.refresh_momentum(&mut self.pool[start], self.rng);
        (self.transition, self.steps, self.start_energy) = (Transition::default(), 0, self.pool[start].energy);
        Tree { first: start, last: start, chosen: start, weight: 1.0 }
    }

    fn land(&mut self, chosen: usize, acceptance: f64) -> Transition {
        self.pool.swap(START, chosen);
        self.integrator.move_origin(&mut self.pool[START]);
        Transition { acceptance, energy: self.pool[START].energy, ..self.transition }
    }

    /// Two to the `depth` further states, unless they turn or break off. States in `reserved` are left alone.
    fn grow(&mut self, depth: u32, from: usize, size: f64, reserved: u64) -> Result<Option<Tree>, Fault> {
        if depth == 0 {
            return self.leaf(from, size, reserved);
        }
        let Some(near) = self.grow(depth - 1, from, size, reserved)? else { return Ok(None) };
        let Some(far) = self.grow(depth - 1, near.last, size, reserved | near.mask())? else { return Ok(None) };
        if self.has_turned(&near, &far, size) {
            return Ok(None);
        }
        let weight = near.weight + far.weight;
        let chosen = if self.rng.random::<f64>() * weight < far.weight { far.chosen } else { near.chosen };
        Ok(Some(Tree { first: near.first, last: far.last, chosen, weight }))
    }

    /// Also looks across the join, which catches a trajectory that has come full circle.
    fn has_turned(&self, near: &Tree, far: &Tree, size: f64) -> bool {
        let turned = |first: usize, last: usize| self.pool[first].has_turned(&self.pool[last], size);
        turned(near.first, far.last)
            || (far.first != far.last && (turned(near.first, far.first) || turned(near.last, far.last)))
    }

    fn leaf(&mut self, from: usize, size: f64, reserved: u64) -> Result<Option<Tree>, Fault> {
        let Some((to, is_whole)) = self.step(from, size, reserved)? else { return Ok(None) };
        let weight = (self.start_energy - self.pool[to].energy).min(600.0).exp();
        self.transition.acceptance += if is_whole { weight.min(1.0) } else { 0.0 };
        Ok(Some(Tree { first: to, last: to, chosen: to, weight }))
    }

    /// The next state and whether it was reached without splitting the step, unless the trajectory breaks off.
    #[inline]
    fn step(&mut self, from: usize, size: f64, reserved: u64) -> Result<Option<(usize, bool)>, Fault> {
        let to = (reserved | 1 << SCRATCH[0] | 1 << SCRATCH[1]).trailing_ones() as usize;
        if to == self.pool.len() {
            self.pool.push(self.pool[from].clone());
        }
        self.leap(from, to, size)?;
        self.steps += 1;
        let tolerance = if self.limits.halvings == 0 { DIVERGENCE } else { ENERGY_TOLERANCE };
        let is_smooth = (self.pool[to].energy - self.pool[from].energy).abs() <= tolerance;
        Ok((is_smooth || self.split(from, to, size)?).then_some((to, is_smooth)))
    }

    /// Retakes a step in ever smaller parts, and says whether the trajectory may go on from its end.
    #[cold]
    fn split(&mut self, from: usize, to: usize, size: f64) -> Result<bool, Fault> {
        let mut passage = Passage::Rough;
        for halvings in 1..=self.limits.halvings {
            passage = self.traverse(from, to, size, halvings)?;
            if passage == Passage::Smooth {
                for fewer in 0..halvings {
                    if self.traverse(to, SCRATCH[1], -size, fewer)? == Passage::Smooth {
                        return Ok(false);
                    }
                }
                return Ok(true);
            }
        }
        // A wall says nothing about the step size, and ending the trajectory there biases nothing.
        self.steps -= u32::from(passage == Passage::Blocked);
        self.transition.diverged = passage == Passage::Rough;
        Ok(false)
    }

    fn traverse(&mut self, mut from: usize, to: usize, size: f64, halvings: u32) -> Result<Passage, Fault> {
        let parts = 1 << halvings;
        let (mut lowest, mut highest) = (self.pool[from].energy, self.pool[from].energy);
        for remaining in (0..parts).rev() {
            let next = if remaining % 2 == 0 { to } else { SCRATCH[0] };
            self.leap(from, next, size / f64::from(parts))?;
            let Phase { energy, log_density, .. } = self.pool[next];
            if log_density == f64::NEG_INFINITY {
                // A first part that ends there may have been flung out by a huge force.
                let was_flung = remaining + 1 == parts && self.pool[from].impulse(size / f64::from(parts)) > 1.0;
                return Ok(if was_flung { Passage::Rough } else { Passage::Blocked });
            }
            (lowest, highest, from) = (lowest.min(energy), highest.max(energy), next);
            if energy.is_nan() || highest - lowest > ENERGY_TOLERANCE {
                return Ok(Passage::Rough);
            }
        }
        Ok(Passage::Smooth)
    }

    #[inline]
    fn leap(&mut self, from: usize, to: usize, size: f64) -> Result<(), Fault> {
        self.transition.gradients += self.limits.stages;
        let [from, to] = self.pool.get_disjoint_mut([from, to]).expect("a step joins two states of the pool");
        self.integrator.step(self.surface, from, to, size, self.limits.stages)
    }
}

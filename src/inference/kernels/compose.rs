//! Kernels made of kernels. Each part leaves the distribution as it is, so the whole does too.

use std::sync::Arc;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::Kernel;
use crate::inference::target::{Block, State, Surface};
use crate::interface::density::{Fault, Rng};
use crate::interface::facts::Facts;

/// Takes one of two kernels at random.
#[derive(Clone, Serialize, Deserialize)]
pub struct Mixture<A, B> {
    pub first: A,
    pub second: B,
    /// Of the first.
    pub share: f64,
}

impl<A: Kernel, B: Kernel> Kernel for Mixture<A, B> {
    #[inline]
    fn step(
        &mut self,
        state: &mut State,
        surface: &mut impl Surface,
        rng: &mut Rng,
        adapting: bool,
    ) -> Result<f64, Fault> {
        match self.share > 0.0 && rng.random_bool(self.share) {
            true => self.first.step(state, surface, rng, adapting),
            false => self.second.step(state, surface, rng, adapting),
        }
    }

    fn forget(&mut self) {
        self.first.forget();
        self.second.forget();
    }

    fn cost(&self, facts: &Facts) -> f64 {
        self.share * self.first.cost(facts) + (1.0 - self.share) * self.second.cost(facts)
    }
}

/// Takes each kernel in turn.
impl<K: Kernel> Kernel for Vec<K> {
    #[inline]
    fn step(
        &mut self,
        state: &mut State,
        surface: &mut impl Surface,
        rng: &mut Rng,
        adapting: bool,
    ) -> Result<f64, Fault> {
        let count = self.len() as f64;
        self.iter_mut().try_fold(0.0, |mean, kernel| Ok(mean + kernel.step(state, surface, rng, adapting)? / count))
    }

    fn forget(&mut self) {
        self.iter_mut().for_each(K::forget);
    }

    fn cost(&self, facts: &Facts) -> f64 {
        self.iter().map(|kernel| kernel.cost(facts)).sum()
    }
}

/// Moves one block of the coordinates, given the rest.
#[derive(Clone, Serialize, Deserialize)]
pub struct OnBlock<K> {
    pub block: Arc<Block>,
    pub kernel: K,
}

impl<K: Kernel> Kernel for OnBlock<K> {
    #[inline]
    fn step(
        &mut self,
        state: &mut State,
        surface: &mut impl Surface,
        rng: &mut Rng,
        adapting: bool,
    ) -> Result<f64, Fault> {
        if self.block.coordinates.len() == state.point.len() {
            return self.kernel.step(state, surface, rng, adapting);
        }
        let (mut conditional, before) = self.block.given(&state.point, surface);
        let mut own = State { point: before.clone(), log_density: state.log_density };
        self.kernel.forget();
        let acceptance = self.kernel.step(&mut own, &mut conditional, rng, adapting)?;
        if own.point != before {
            state.move_to(conditional.place(&own.point), own.log_density);
        }
        Ok(acceptance)
    }

    fn forget(&mut self) {
        self.kernel.forget();
    }

    fn cost(&self, facts: &Facts) -> f64 {
        self.kernel.cost(facts)
    }
}

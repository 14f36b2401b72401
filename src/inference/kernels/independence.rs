//! Independence Metropolis-Hastings. Proposals ignore the state, so they are made in batches, and their importance
//! weights show whether the result can be trusted.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::metropolis::{Hastings, Ratio};
use super::{Kernel, Local};
use crate::inference::proposals::{Batch, Copula};
use crate::inference::target::{State, Surface};
use crate::interface::density::{Fault, Rng};
use crate::interface::facts::Facts;

/// The most weights that a chain keeps.
const MOST_WEIGHTS: usize = 50_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Independence {
    pub copula: Arc<Copula>,
    /// Takes a step after each rejection (Tierney and Mira 1999).
    delayed: Option<Local>,
    /// The surface never changes, so that a whole batch can be evaluated at once.
    is_surface_fixed: bool,
    batch_size: usize,
    batch: Batch,
    used: usize,
    /// The last state, with its log density under the proposal.
    known: State,
    pub tally: Tally,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    pub offered: usize,
    pub accepted: usize,
    rejection_run: usize,
    pub longest_rejection_run: usize,
    pub log_weights: Vec<f64>,
    /// Each proposal that was the heaviest so far.
    pub records: Batch,
}

/// The surface times the chance of rejecting an offer. Delayed rejection is an ordinary step on that.
struct AfterRejection<'a, S> {
    surface: &'a mut S,
    copula: &'a Copula,
    /// The offer's log density under the surface and the proposal.
    offer: (f64, f64),
}

impl Independence {
    pub fn new(copula: Arc<Copula>, delayed: Option<Local>, is_surface_fixed: bool, facts: &Facts) -> Self {
        // What is left of the last batch is wasted.
        let batch_size = if facts.value_cost < 1e5 { 128 } else { 32 };
        let known = State { point: Vec::new(), log_density: f64::NAN };
        Self {
            copula,
            delayed,
            is_surface_fixed,
            batch_size,
            batch: Batch::default(),
            used: 0,
            known,
            tally: Tally::default(),
        }
    }

    fn restock(&mut self, dimension: usize, surface: &mut impl Surface, rng: &mut Rng) -> Result<(), Fault> {
        let Self { batch, tally, .. } = self;
        self.copula.draw(self.batch_size, dimension, rng, batch);
        self.used = 0;
        if !self.is_surface_fixed {
            return Ok(());
        }
        batch.target.resize(self.batch_size, 0.0);
        surface.values(&batch.points, &mut batch.target)?;
        let (log_weights, mut record) = (batch.log_weights(), tally.records.log_weights().pop().unwrap_or(f64::MIN));
        for (index, &log_weight) in log_weights.iter().enumerate() {
            if log_weight > record {
                tally.records.push(batch.point(index), batch.proposal[index], batch.target[index]);
                record = log_weight;
            }
        }
        tally.log_weights.extend(log_weights.iter().take(MOST_WEIGHTS - tally.log_weights.len()));
        Ok(())
    }
}

impl Kernel for Independence {
    #[inline]
    fn step(
        &mut self,
        state: &mut State,
        surface: &mut impl Surface,
        rng: &mut Rng,
        adapting: bool,
    ) -> Result<f64, Fault> {
        let dimension = state.point.len();
        if self.used == self.batch.proposal.len() {
            self.restock(dimension, surface, rng)?;
        }
        let Self { copula, batch, known, tally, .. } = self;
        if known.point != state.point {
            *known = State { point: state.point.clone(), log_density: copula.log_density(&state.point) };
        }
        let (offer, proposal) = (&batch.points[self.used * dimension..][..dimension], batch.proposal[self.used]);
        let value = batch.target.get(self.used).copied().map_or_else(|| surface.value(offer), Ok)?;
        (self.used, tally.offered) = (self.used + 1, tally.offered + 1);
        let ratio = Ratio::new(state.log_density, value, Hastings::densities(proposal, known.log_density));
        if ratio.accept(rng) {
            state.move_to(offer, value);
            known.move_to(offer, proposal);
            (tally.accepted, tally.rejection_run) = (tally.accepted + 1, 0);
            return Ok(1.0);
        }
        tally.rejection_run += 1;
        tally.longest_rejection_run = tally.longest_rejection_run.max(tally.rejection_run);
        let Some(local) = &mut self.delayed else { return Ok(0.0) };
        let mut second = State { point: state.point.clone(), log_density: state.log_density + ratio.log_rejection() };
        local.forget();
        local.step(&mut second, &mut AfterRejection { surface, copula, offer: (value, proposal) }, rng, adapting)?;
        let has_moved = second.point != state.point;
        if has_moved {
            *state = State::at(second.point, surface)?;
        }
        Ok(f64::from(has_moved))
    }

    fn forget(&mut self) {}

    fn cost(&self, facts: &Facts) -> f64 {
        // A lone point costs as much as several in a batch.
        let lone = if self.is_surface_fixed && self.delayed.is_none() { 0.0 } else { 6.0 };
        facts.value_cost
            + (1.0 + lone) * self.copula.cost()
            + self.delayed.as_ref().map_or(0.0, |local| local.cost(facts))
    }
}

impl<S> AfterRejection<'_, S> {
    fn discount(&self, point: &[f64], value: f64) -> f64 {
        let (offered, proposal) = self.offer;
        let ratio = || Ratio::new(value, offered, Hastings::densities(proposal, self.copula.log_density(point)));
        if value.is_finite() { value + ratio().log_rejection() } else { value }
    }
}

impl<S: Surface> Surface for AfterRejection<'_, S> {
    fn value(&mut self, point: &[f64]) -> Result<f64, Fault> {
        self.surface.value(point).map(|value| self.discount(point, value))
    }

    fn gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        self.surface.gradient(point, gradient).map(|value| self.discount(point, value))
    }

    fn drift(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<bool, Fault> {
        self.surface.drift(point, gradient)
    }
}

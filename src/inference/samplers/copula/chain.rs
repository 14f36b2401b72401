//! One chain of the copula sampler: independent proposals from vines, mixed with a local kernel.
//!
//! Each step picks one of the two kinds of move. Both keep the posterior, so their mixture does too.

use std::sync::Arc;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::proposal::{Block, describe_vines};
use super::settings::Recipe;
use crate::inference::samplers::parts::chains::Kernel;
use crate::inference::samplers::parts::independence::{Batch, Proposal};
use crate::inference::samplers::parts::kernels::Surface;
use crate::inference::samplers::parts::metropolis::{Hastings, Ratio};
use crate::inference::samplers::parts::student_mixture::Scratch;
use crate::inference::samplers::sampler::{Description, Draws};
use crate::inference::samplers::single::Single;
use crate::inference::target::Probe;
use crate::interface::density::{Fault, Rng};
use crate::interface::facts::Facts;

/// Proposals that a chain makes at once.
const STOCK: usize = 250;
const LEAST_LOCAL_SHARE: f64 = 0.1;

#[derive(Serialize, Deserialize)]
pub struct CopulaChain {
    pub walker: Single,
    blocks: Arc<Vec<Block>>,
    /// For each block, its proposals and how many of them have been used.
    stocks: Vec<(Batch, usize)>,
    /// The state's log density under a whole block's proposal, while it is known.
    known: Option<f64>,
    heavy_share: f64,
    local_share: f64,
    is_share_fixed: bool,
    delayed: bool,
    /// The draws only feed a refit, so the local kernel may go on learning.
    is_provisional: bool,
    offered: usize,
    accepted: usize,
    #[serde(skip)]
    scratch: Scratch,
}

/// A block's proposal. It was drawn without looking at the state, so it could be offered to any state.
struct Offer<'a> {
    block: &'a Block,
    residuals: &'a [f64],
    log_proposal: f64,
    /// Its log posterior density, if that is the same from every state.
    value: Option<f64>,
}

/// An offer as one state sees it.
struct Response {
    ratio: Ratio,
    value: f64,
    /// The candidate, if it is not just the offer's residuals.
    point: Option<Vec<f64>>,
    log_return: f64,
}

impl Offer<'_> {
    fn put_to(
        &self,
        point: &[f64],
        log_density: f64,
        known: Option<f64>,
        probe: &mut Probe,
        scratch: &mut Scratch,
    ) -> Result<Response, Fault> {
        let (value, candidate, log_return) = match self.value {
            Some(value) => (value, None, known.unwrap_or_else(|| self.block.proposal.log_density(point, scratch))),
            None => {
                let residuals = self.block.residuals(point);
                let candidate = self.block.moved(point, &residuals, self.residuals);
                (probe.value(&candidate)?, Some(candidate), self.block.proposal.log_density(&residuals, scratch))
            }
        };
        let ratio = Ratio::new(log_density, value, Hastings::densities(self.log_proposal, log_return));
        Ok(Response { ratio, value, point: candidate, log_return })
    }
}

/// The posterior times the chance of rejecting an offer. Delayed rejection is an ordinary step on this surface.
struct AfterRejection<'a, 't, 'd> {
    probe: &'a mut Probe<'t, 'd>,
    offer: &'a Offer<'a>,
    scratch: &'a mut Scratch,
}

impl AfterRejection<'_, '_, '_> {
    fn discount(&mut self, point: &[f64], value: f64) -> Result<f64, Fault> {
        if !value.is_finite() {
            return Ok(value);
        }
        Ok(value + self.offer.put_to(point, value, None, self.probe, self.scratch)?.ratio.log_rejection())
    }
}

impl Surface for AfterRejection<'_, '_, '_> {
    fn value(&mut self, point: &[f64]) -> Result<f64, Fault> {
        let value = self.probe.value(point)?;
        self.discount(point, value)
    }

    fn gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        let value = self.probe.gradient(point, gradient)?;
        self.discount(point, value)
    }

    fn drift(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<bool, Fault> {
        self.probe.drift(point, gradient)
    }
}

impl CopulaChain {
    pub fn new(walker: Single, blocks: Arc<Vec<Block>>, recipe: &Recipe, is_provisional: bool) -> Self {
        Self {
            walker,
            stocks: vec![(Batch::default(), 0); blocks.len()],
            blocks,
            known: None,
            heavy_share: recipe.heavy_share,
            local_share: recipe.local_share.unwrap_or(if is_provisional { 0.5 } else { LEAST_LOCAL_SHARE }),
            is_share_fixed: recipe.local_share.is_some(),
            delayed: recipe.delayed,
            is_provisional,
            offered: 0,
            accepted: 0,
            scratch: Scratch::default(),
        }
    }

    /// The share of the independent proposals that were accepted.
    pub fn copula_acceptance(chains: &[Self]) -> f64 {
        let total = |count: fn(&Self) -> usize| chains.iter().map(count).sum::<usize>() as f64;
        total(|chain| chain.accepted) / total(|chain| chain.offered).max(1.0)
    }

    /// Offers one block's next proposal, and says whether the state moved.
    fn update(&mut self, index: usize, probe: &mut Probe, rng: &mut Rng) -> Result<bool, Fault> {
        let (block, (stock, used)) = (&self.blocks[index], &mut self.stocks[index]);
        let size = block.coordinates.len();
        if *used == stock.proposal.len() {
            *used = 0;
            if block.is_whole() {
                *stock = Batch::draw(&block.proposal, probe.target(), STOCK, rng)?;
            } else {
                (stock.points, stock.proposal) = (vec![0.0; STOCK * size], vec![0.0; STOCK]);
                block.proposal.draw(rng, &mut stock.points, &mut stock.proposal);
            }
        }
        let residuals = &stock.points[*used * size..][..size];
        let offer =
            Offer { block, residuals, log_proposal: stock.proposal[*used], value: stock.target.get(*used).copied() };
        *used += 1;
        self.offered += 1;

        let Single { local, state } = &mut self.walker;
        let response = offer.put_to(&state.point, state.log_density, self.known, probe, &mut self.scratch)?;
        if response.ratio.accept(rng) {
            state.move_to(response.point.as_deref().unwrap_or(residuals), response.value);
            self.known = Some(offer.log_proposal);
            self.accepted += 1;
            return Ok(true);
        }
        self.known = Some(response.log_return);
        if self.delayed {
            let (before, value) = (state.point.clone(), state.log_density);
            state.log_density += response.ratio.log_rejection();
            local.step(state, &mut AfterRejection { probe, offer: &offer, scratch: &mut self.scratch }, rng, false)?;
            if state.point != before {
                (state.log_density, self.known) = (probe.value(&state.point)?, None);
                return Ok(true);
            }
            state.log_density = value;
        }
        Ok(false)
    }
}

impl Kernel for CopulaChain {
    fn step(&mut self, probe: &mut Probe, rng: &mut Rng, adapting: bool) -> Result<f64, Fault> {
        if rng.random_bool(self.local_share) {
            self.known = None;
            return self.walker.step(probe, rng, adapting || self.is_provisional);
        }
        let mut moves = 0;
        for index in 0..self.blocks.len() {
            moves += usize::from(self.update(index, probe, rng)?);
        }
        Ok(moves as f64 / self.blocks.len() as f64)
    }

    fn record(&mut self) -> (&[f64], f64) {
        self.walker.record()
    }

    fn step_cost(&self, facts: &Facts) -> f64 {
        // Evaluating a vine at a lone point costs as much as several draws in a batch.
        let lone = 6.0 * if self.blocks.len() > 1 || self.delayed { 1.0 } else { self.local_share };
        let sweep: f64 = self.blocks.iter().map(|block| facts.value_cost + (1.0 + lone) * block.proposal.cost()).sum();
        let local_steps = self.local_share + if self.delayed { self.blocks.len() as f64 } else { 0.0 };
        (1.0 - self.local_share) * sweep + local_steps * self.walker.step_cost(facts)
    }

    /// Where the copula is seldom accepted, the local kernel takes over most of the work.
    fn end_window(chains: &mut [Self], _: &[Draws]) {
        let share = (1.0 - LEAST_LOCAL_SHARE - 2.0 * Self::copula_acceptance(chains)).max(LEAST_LOCAL_SHARE);
        chains.iter_mut().filter(|chain| !chain.is_share_fixed).for_each(|chain| chain.local_share = share);
    }

    fn describe(chains: &[Self]) -> Description {
        let first = &chains[0];
        describe_vines(first.blocks.iter().map(|block| (&block.proposal, &block.coordinates[..])))
            .setting("r1", (1.0 - first.local_share) * (1.0 - first.heavy_share))
            .setting("r2", first.local_share)
            .setting("local", first.walker.local.name())
            .setting("delayed", first.delayed)
            .finding("copula_acceptance", Self::copula_acceptance(chains))
    }
}

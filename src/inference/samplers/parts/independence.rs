//! Independence Metropolis-Hastings. Proposals ignore the state, so they are drawn and evaluated in batches on all
//! threads, and their importance weights show whether the result can be trusted.

use std::collections::VecDeque;

use rand::RngExt;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::metropolis::{Hastings, Ratio};
use super::particles::pick;
use crate::inference::diagnostics::{Problem, Summary, WeightQuality, relative_weights};
use crate::inference::options::{Options, stream};
use crate::inference::samplers::sampler::{
    Description, Draws, Review, Sampler, Story, autocorrelation_time, best_thinning,
};
use crate::inference::target::Target;
use crate::interface::density::{Fault, Rng};

pub const LEAST_ESS_FRACTION: f64 = 0.5;
pub const PARETO_K_LIMIT: f64 = 0.7;
const LONGEST_REJECTION_RUN: usize = 50;
/// The gate reads the importance weights of at most this many proposals.
const GATED_PROPOSALS: usize = 200_000;
/// A repair is fitted to no fewer proposals than this.
const LEAST_FOR_REPAIR: usize = 2000;

/// A distribution to propose from. What it draws and what it evaluates must be the same, tails included.
pub trait Proposal: Send + Sync {
    /// Fills `points`, laid end to end, and the normalised log density of each.
    fn draw(&self, rng: &mut Rng, points: &mut [f64], log_densities: &mut [f64]);

    /// Rough nanoseconds a point.
    fn cost(&self) -> f64;

    fn describe(&self) -> Description;

    /// A proposal that covers what this one missed in `seen`, if there is one, with its log densities at those points.
    fn repair(&self, _seen: &Batch) -> Option<(Self, Vec<f64>)>
    where
        Self: Sized,
    {
        None
    }
}

/// Proposed points with their log densities under the target and the proposal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    pub points: Vec<f64>,
    pub target: Vec<f64>,
    pub proposal: Vec<f64>,
}

impl Batch {
    /// At least `count` proposals, made on all threads.
    pub fn draw(proposal: &impl Proposal, target: &Target, count: usize, rng: &mut Rng) -> Result<Self, Fault> {
        let (seed, size) = (rng.random(), batch_size(proposal, target));
        let parts = (0..count.div_ceil(size)).into_par_iter();
        let parts = parts.map(|index| Self::numbered(proposal, target, seed, index as u64));
        let mut whole = Self::default();
        parts.collect::<Result<Vec<_>, _>>()?.iter().for_each(|part| whole.append(part));
        Ok(whole)
    }

    fn numbered(proposal: &impl Proposal, target: &Target, seed: u64, index: u64) -> Result<Self, Fault> {
        let mut batch = Self::proposed(proposal, target, seed, index);
        target.probe().values(&batch.points, &mut batch.target)?;
        Ok(batch)
    }

    /// Not yet evaluated by the target.
    fn proposed(proposal: &impl Proposal, target: &Target, seed: u64, index: u64) -> Self {
        let size = batch_size(proposal, target);
        let mut batch =
            Self { points: vec![0.0; size * target.dimension()], target: vec![0.0; size], proposal: vec![0.0; size] };
        proposal.draw(&mut stream(seed, index), &mut batch.points, &mut batch.proposal);
        batch
    }

    pub fn append(&mut self, other: &Self) {
        self.points.extend_from_slice(&other.points);
        self.target.extend_from_slice(&other.target);
        self.proposal.extend_from_slice(&other.proposal);
    }

    pub fn point(&self, index: usize) -> &[f64] {
        let dimension = self.points.len() / self.target.len();
        &self.points[index * dimension..][..dimension]
    }

    pub fn log_weights(&self) -> Vec<f64> {
        self.target.iter().zip(&self.proposal).map(|(&target, &proposal)| log_weight(target, proposal)).collect()
    }

    pub fn quality(&self) -> WeightQuality {
        WeightQuality::of(&self.log_weights())
    }
}

/// A point so far out that its density overflowed has no weight.
fn log_weight(target: f64, proposal: f64) -> f64 {
    (target - proposal).max(f64::NEG_INFINITY)
}

/// Large enough to hide a task's overhead, and small enough to share out and to interrupt.
fn batch_size(proposal: &impl Proposal, target: &Target) -> usize {
    let cost = proposal.cost() + target.facts().value_cost;
    [125, 25, 5].into_iter().find(|&size| size as f64 * cost < 2e6).unwrap_or(1)
}

#[derive(Serialize, Deserialize)]
struct Chain {
    rng: Rng,
    /// Numbers the chain's batches, so that any thread can make any of them.
    seed: u64,
    batches_made: u64,
    waiting: VecDeque<Batch>,
    /// How much of the first waiting batch has been used.
    used: usize,
    point: Vec<f64>,
    target: f64,
    proposal: f64,
    rejection_run: usize,
    longest_rejection_run: usize,
    accepted: usize,
    steps: usize,
    log_weights: Vec<f64>,
}

impl Chain {
    /// At one of a batch's points, drawn by its weight.
    fn start(mut rng: Rng, batch: &Batch, log_weights: &[f64]) -> Self {
        let start = pick(log_weights, &mut rng);
        Self {
            seed: rng.random(),
            rng,
            batches_made: 0,
            waiting: VecDeque::new(),
            used: 0,
            point: batch.point(start).to_vec(),
            target: batch.target[start],
            proposal: batch.proposal[start],
            rejection_run: 0,
            longest_rejection_run: 0,
            accepted: 0,
            steps: 0,
            log_weights: Vec::new(),
        }
    }

    /// Draws the gated proposals again, which is cheaper than keeping them for a repair that is seldom needed.
    fn recall(&self, proposal: &impl Proposal, target: &Target, seen: &mut Batch) {
        let size = batch_size(proposal, target);
        for (log_weights, index) in self.log_weights.chunks_exact(size).zip(0..) {
            let mut batch = Batch::proposed(proposal, target, self.seed, index);
            batch.target = log_weights
                .iter()
                .zip(&batch.proposal)
                .map(|(weight, density)| (weight + density).max(f64::NEG_INFINITY))
                .collect();
            seen.append(&batch);
        }
    }

    /// Takes one step, and says whether it moved.
    fn step(&mut self, weights_to_keep: usize) -> bool {
        let batch = &self.waiting[0];
        let (target, proposal) = (batch.target[self.used], batch.proposal[self.used]);
        let moved = Ratio::new(self.target, target, Hastings::densities(proposal, self.proposal)).accept(&mut self.rng);
        if moved {
            let dimension = self.point.len();
            self.point.copy_from_slice(&batch.points[self.used * dimension..][..dimension]);
            (self.target, self.proposal, self.rejection_run) = (target, proposal, 0);
            self.accepted += 1;
        } else {
            self.rejection_run += 1;
            self.longest_rejection_run = self.longest_rejection_run.max(self.rejection_run);
        }
        if self.log_weights.len() < weights_to_keep {
            self.log_weights.push(log_weight(target, proposal));
        }
        self.steps += 1;
        self.used += 1;
        if self.used == batch.target.len() {
            self.waiting.pop_front();
            self.used = 0;
        }
        moved
    }

    fn supply(&mut self, proposal: &impl Proposal, target: &Target, steps: usize) -> Result<(), Fault> {
        let size = batch_size(proposal, target);
        let missing = (steps + self.used).div_ceil(size).saturating_sub(self.waiting.len());
        let numbered = |index| Batch::numbered(proposal, target, self.seed, self.batches_made + index as u64);
        let batches: Vec<Batch> = (0..missing).into_par_iter().map(numbered).collect::<Result<_, _>>()?;
        self.batches_made += missing as u64;
        self.waiting.extend(batches);
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Independence<P> {
    proposal: P,
    chains: Vec<Chain>,
    thin: usize,
    /// Steps still to discard.
    warmup: usize,
    quality: Option<WeightQuality>,
    is_repaired: bool,
}

impl<P: Proposal> Independence<P> {
    /// `pilot` was drawn from `proposal`. It gives the chains their starts, and sets the thinning.
    pub fn new(proposal: P, pilot: &Batch, target: &Target, options: &Options) -> Self {
        let log_weights = pilot.log_weights();
        let chain = |index| Chain::start(options.rng("independence", index), pilot, &log_weights);
        let thin =
            best_thinning(target.facts(), proposal.cost() + target.facts().value_cost, 0.0, repeats(&log_weights));
        let chains = (0..options.chains).map(chain).collect();
        Self { proposal, chains, thin, warmup: options.warmup.unwrap_or(0), quality: None, is_repaired: false }
    }

    pub fn with_thin(self, thin: Option<usize>) -> Self {
        Self { thin: thin.unwrap_or(self.thin), ..self }
    }

    fn advance(&mut self, target: &Target, count: usize, thin: usize) -> Result<Vec<Draws>, Fault> {
        let weights_to_keep = GATED_PROPOSALS / self.chains.len();
        let advance = |chain: &mut Chain| {
            let mut draws = Draws::with_capacity(count, target.dimension(), 1);
            // A little at a time, so that batches stay in the cache and their memory is reused.
            let at_once = (1000 / thin).max(1);
            for first in (0..count).step_by(at_once) {
                let now = at_once.min(count - first);
                chain.supply(&self.proposal, target, now * thin)?;
                for _ in 0..now {
                    let moves = (0..thin).filter(|_| chain.step(weights_to_keep)).count();
                    draws.push(&chain.point, chain.target, &[moves as f64 / thin as f64]);
                }
            }
            Ok(draws)
        };
        self.chains.par_iter_mut().map(advance).collect()
    }

    /// Starts again, once, with a proposal that has learned from the points that failed the gate.
    fn repair(&mut self, target: &Target) -> bool {
        if std::mem::replace(&mut self.is_repaired, true) || self.steps() < LEAST_FOR_REPAIR {
            return false;
        }
        let mut seen = Batch::default();
        self.chains.iter().for_each(|chain| chain.recall(&self.proposal, target, &mut seen));
        let Some((proposal, log_densities)) = self.proposal.repair(&seen) else { return false };
        let log_weights = seen.log_weights();
        seen.proposal = log_densities;
        // A second run could pass by missing those points, so they must be harmless now: a chain is expected to stay at
        // a point for about its weight over the mean weight.
        let heaviest = seen.log_weights().into_iter().fold(f64::MIN, f64::max);
        let relative_mean =
            log_weights.iter().map(|weight| (weight - heaviest).exp()).sum::<f64>() / log_weights.len() as f64;
        if relative_mean * (LONGEST_REJECTION_RUN as f64) < 2.0 {
            return false;
        }
        for chain in &mut self.chains {
            *chain = Chain::start(chain.rng.clone(), &seen, &log_weights);
        }
        self.proposal = proposal;
        true
    }

    fn longest_rejection_run(&self) -> usize {
        self.chains.iter().map(|chain| chain.longest_rejection_run).max().unwrap_or(0)
    }

    fn steps(&self) -> usize {
        self.chains.iter().map(|chain| chain.steps).sum()
    }
}

/// For each thinning, the expected number of kept draws for one effective draw.
fn repeats(log_weights: &[f64]) -> impl Fn(usize) -> f64 {
    let mut weights = relative_weights(&log_weights[..log_weights.len().min(256)]);
    weights.sort_unstable_by(f64::total_cmp);
    let (count, total) = (weights.len() as f64, weights.iter().sum::<f64>());
    // A state of weight w is left with probability E[min(1, W / w)].
    let mut lighter = 0.0;
    let mut staying = Vec::with_capacity(weights.len());
    for (rank, &weight) in weights.iter().enumerate() {
        if weight > 0.0 {
            staying.push((weight / total, (rank as f64 - lighter / weight) / count));
        }
        lighter += weight;
    }
    move |thin| {
        let typical: f64 = staying.iter().map(|&(mass, stay)| mass * autocorrelation_time(stay, thin)).sum();
        // The worst parameter's tail is where the heavy weights are.
        2.0 * typical - 1.0
    }
}

impl<P: Proposal> Sampler for Independence<P> {
    fn warm_up(&mut self, target: &Target, _: &mut Story) -> Result<bool, Fault> {
        let steps = self.warmup.min(1000);
        if steps > 0 {
            self.advance(target, 1, steps)?;
            self.warmup -= steps;
        }
        Ok(self.warmup == 0)
    }

    fn draw(&mut self, target: &Target, count: usize) -> Result<Vec<Draws>, Fault> {
        self.advance(target, count, self.thin)
    }

    fn draw_cost(&self, target: &Target) -> f64 {
        self.thin as f64 * (self.proposal.cost() + target.facts().value_cost)
    }

    /// The final gate.
    fn review(&mut self, target: &Target, _: &[Summary]) -> Review {
        let log_weights: Vec<f64> = self.chains.iter().flat_map(|chain| &chain.log_weights).copied().collect();
        let quality = *self.quality.insert(WeightQuality::of(&log_weights));
        // The limit holds for 10,000 steps, and the longest run of a sound chain grows with the log of its length.
        let allowed_run = LONGEST_REJECTION_RUN as f64 * (self.steps() as f64).log(1e4).max(1.0);
        let finding = if quality.ess_fraction < LEAST_ESS_FRACTION {
            format!("the importance ESS fraction is {:.2}, below {LEAST_ESS_FRACTION}", quality.ess_fraction)
        } else if quality.pareto_k >= PARETO_K_LIMIT {
            format!("the weights' Pareto k is {:.2}, above {PARETO_K_LIMIT}", quality.pareto_k)
        } else if self.longest_rejection_run() as f64 > allowed_run {
            format!("a chain rejected {} proposals in a row", self.longest_rejection_run())
        } else {
            return Review::Pass;
        };
        if self.repair(target) {
            return Review::Retry(format!("{finding}, so the proposal is refitted"));
        }
        Review::Fail(Problem {
            finding,
            parameters: Vec::new(),
            cause: "The proposal does not cover the posterior well enough, so the draws may miss part of it.".into(),
            advice: "Let vinemc choose the sampler, or use --sampler nuts.".into(),
        })
    }

    fn describe(&self) -> Description {
        let accepted: usize = self.chains.iter().map(|chain| chain.accepted).sum();
        self.proposal
            .describe()
            .setting("thin", self.thin)
            .finding("acceptance", accepted as f64 / self.steps() as f64)
            .finding("importance_ess_fraction", self.quality.map(|quality| quality.ess_fraction))
            .finding("pareto_k", self.quality.map(|quality| quality.pareto_k))
            .finding("longest_rejection_run", self.longest_rejection_run())
    }
}

//! `ensemble`: a population of walkers for each chain, moved by stretches and differential evolution.
//!
//! A chain's draws come in blocks. A block holds several snapshots of every walker, and each walker's snapshots lie
//! together, so that ordinary tools see their autocorrelation rather than taking them for independent draws.

mod swarm;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::swarm::{Moves, Style, Swarm};
use super::Builder;
use super::parts::chains::{ample_thin, read_thin};
use super::parts::population::{Population, drift, drift_problem, memory};
use super::sampler::{Description, Draws, Review, STAGE_COST, Sampler, Story};
use super::settings::Settings;
use crate::inference::diagnostics::{Problem, Summary};
use crate::inference::optimize::Start;
use crate::inference::target::Target;
use crate::interface::density::Fault;

/// Snapshots in a block. The correlation between one block and the next is hidden, and is one part in this many.
const SNAPSHOTS: usize = 8;
/// The correlation between a walker's snapshots that the spacing aims at, and the most that is allowed.
const MEMORY_GOAL: f64 = 0.2;
const MOST_MEMORY: f64 = 0.45;
/// The drift, in standard errors, below which warm-up may end.
const SETTLED_DRIFT: f64 = 3.5;
/// Generations, however cheap they are.
const MOST_WARMUP: usize = 50_000;
const MOST_THIN: f64 = 10_000.0;
/// Rough nanoseconds a chain that warm-up, or a thousand draws, may take.
const BUDGET: f64 = 1e10;
/// Past this many dimensions the default is a few walkers with an archive.
const CROWD_DIMENSIONS: usize = 100;
const MOST_DIMENSIONS: usize = 1000;
/// Walkers times dimensions.
const MOST_NUMBERS: usize = 1_000_000;

pub fn configure(settings: &mut Settings) -> Result<Builder, String> {
    let style = settings.choice("move", &Style::NAMES)?;
    let walkers = settings.number("walkers", 3..=100_000)?;
    let stretch = settings.number("a", 1.01..=100.0)?.unwrap_or(2.0);
    let snooker = settings.number("snooker", 0.0..=1.0)?;
    let thin = read_thin(settings)?;
    Ok(Box::new(move |target, options, _| {
        let dimension = target.dimension();
        let style = style.unwrap_or(if dimension > CROWD_DIMENSIONS { Style::Archive } else { Style::Mixed });
        let has_archive = style == Style::Archive;
        let walkers = walkers.unwrap_or(if has_archive { 8 } else { (4 * dimension).max(32) });
        check_size(walkers, dimension, has_archive).map_err(Fault::Model)?;
        // Snooker moves follow a curved ridge well, but are seldom accepted in many dimensions.
        let snooker = snooker.unwrap_or(match style {
            Style::Archive => 0.1,
            Style::Mixed => (0.6 / dimension as f64).min(0.3),
            _ => 0.0,
        });
        let moves = Moves { style, stretch, snooker };
        let swarms = Swarm::disperse(moves, walkers, &Start::find(target, options)?, target, options)?;
        Ok(Ensemble::new(swarms, thin, options.warmup).into())
    }))
}

fn check_size(walkers: usize, dimension: usize, has_archive: bool) -> Result<(), String> {
    let (least, most) = (2 * dimension + 2, MOST_NUMBERS / dimension);
    Err(if dimension > MOST_DIMENSIONS {
        format!("ensemble serves at most {MOST_DIMENSIONS} dimensions, but the model has {dimension}; use am or nuts")
    } else if walkers > most {
        format!("ensemble: use at most {most} walkers in {dimension} dimensions, or move=dez")
    } else if walkers < least && !has_archive {
        format!("ensemble: {walkers} walkers are too few for {dimension} dimensions; use at least {least}, or move=dez")
    } else {
        return Ok(());
    })
}

#[derive(Serialize, Deserialize)]
pub struct Ensemble {
    swarms: Vec<Swarm>,
    /// Generations between snapshots.
    thin: usize,
    fixed_thin: Option<usize>,
    requested_warmup: Option<usize>,
    warmup: usize,
    is_warm: bool,
    /// The largest of any block that was kept.
    drift: f64,
    /// Of each block that was kept.
    memories: Vec<f64>,
    /// The last block of each chain, and how much of it has been handed over.
    block: Vec<Draws>,
    used: usize,
}

impl Ensemble {
    fn new(swarms: Vec<Swarm>, fixed_thin: Option<usize>, requested_warmup: Option<usize>) -> Self {
        Self {
            thin: swarms[0].least_thin(),
            block: vec![Draws::default(); swarms.len()],
            swarms,
            fixed_thin,
            requested_warmup,
            warmup: 0,
            is_warm: false,
            drift: 0.0,
            memories: Vec::new(),
            used: 0,
        }
    }

    fn size(&self) -> usize {
        self.swarms[0].walkers.size()
    }

    /// Rough nanoseconds to offer one walker one move.
    fn move_cost(target: &Target) -> f64 {
        target.facts().value_cost + 15.0 + 0.5 * target.dimension() as f64
    }

    fn most_thin(target: &Target) -> usize {
        (BUDGET / (1000.0 * Self::move_cost(target))).clamp(4.0 * target.dimension() as f64, MOST_THIN) as usize
    }

    fn advance(&mut self, target: &Target, generations: usize) -> Result<(), Fault> {
        let (thin, adapting) = (self.thin, !self.is_warm);
        self.swarms.par_iter_mut().try_for_each(|swarm| swarm.advance(&mut target.probe(), generations, thin, adapting))
    }

    /// Takes the snapshots that the swarms hold, and says how much each remembers of the one before.
    fn collect(&mut self) -> (Vec<Vec<Population>>, f64) {
        let snapshots: Vec<Vec<Population>> = self.swarms.iter_mut().map(Swarm::take_snapshots).collect();
        let pairs: Vec<_> = snapshots.iter().flat_map(|own| own.windows(2).map(|pair| [&pair[0], &pair[1]])).collect();
        let memory = memory(&pairs);
        (snapshots, memory)
    }

    /// The spacing at which snapshots would remember `MEMORY_GOAL`.
    fn spacing_for(&self, memory: f64, target: &Target) -> usize {
        let growth = (MEMORY_GOAL.ln() / memory.clamp(MEMORY_GOAL, 0.999).ln()).min(4.0);
        ((self.thin as f64 * growth).round() as usize).min(Self::most_thin(target))
    }

    fn end_round(&mut self, target: &Target, story: &mut Story) {
        let (snapshots, memory) = self.collect();
        let strays: usize = self.swarms.iter_mut().zip(&snapshots).map(|(swarm, own)| swarm.end_round(own)).sum();
        let is_settled = strays == 0 && drift(&snapshots) < SETTLED_DRIFT;
        let thin = self.spacing_for(memory, target);
        let spent = self.warmup as f64 * self.size() as f64 * Self::move_cost(target);
        let is_last = (is_settled && memory < MOST_MEMORY)
            || (spent > BUDGET && self.warmup > 10 * self.thin)
            || self.warmup > MOST_WARMUP;
        self.thin =
            if is_settled { thin } else { thin.max(self.thin + self.thin.div_ceil(2)).min(Self::most_thin(target)) };
        if is_last && self.requested_warmup.is_none() {
            self.end_warmup(target, story);
        }
    }

    fn end_warmup(&mut self, target: &Target, story: &mut Story) {
        self.swarms.iter_mut().for_each(|swarm| drop(swarm.take_snapshots()));
        let ample = ample_thin(target.facts(), self.thin as f64, Self::move_cost(target)) as usize;
        (self.is_warm, self.thin) = (true, self.fixed_thin.unwrap_or(self.thin.max(ample)));
        let (walkers, warmup, thin) = (self.size(), self.warmup, self.thin);
        story.push(format!(
            "Warmed up {walkers} walkers a chain for {warmup} generations, then kept one generation in {thin}."
        ));
    }

    /// Snapshots that the user has put closer together need a longer block to show how alike they are.
    fn block_length(&self) -> usize {
        let affordable = MOST_NUMBERS / self.swarms[0].walkers.points.len();
        SNAPSHOTS * if self.fixed_thin.is_some() { affordable.min(32) } else { 1 }
    }

    fn next_block(&mut self, target: &Target) -> Result<(), Fault> {
        self.advance(target, self.thin * self.block_length().max(256 / self.size()))?;
        let (snapshots, memory) = self.collect();
        self.memories.push(memory);
        self.drift = self.drift.max(drift(&snapshots));
        for ((block, snapshots), swarm) in self.block.iter_mut().zip(&snapshots).zip(&self.swarms) {
            *block = Draws::with_capacity(snapshots.len() * swarm.walkers.size(), target.dimension(), 1);
            for walker in 0..swarm.walkers.size() {
                for snapshot in snapshots {
                    block.push(snapshot.point(walker), snapshot.log_densities[walker], &[swarm.acceptance()]);
                }
            }
        }
        self.used = 0;
        Ok(())
    }

    fn memory(&self) -> f64 {
        self.memories.iter().sum::<f64>() / self.memories.len() as f64
    }

    fn start_over(&mut self, thin: usize) {
        (self.thin, self.used, self.drift) = (thin, self.block[0].len(), 0.0);
        self.memories.clear();
    }
}

impl Sampler for Ensemble {
    fn warm_up(&mut self, target: &Target, story: &mut Story) -> Result<bool, Fault> {
        if self.is_warm {
            return Ok(true);
        }
        let round = self.thin * (SNAPSHOTS / 2).max(128 / self.size()) - self.swarms[0].generations;
        let allowed = self.requested_warmup.map_or(usize::MAX, |generations| generations - self.warmup);
        let affordable = (STAGE_COST / (self.size() as f64 * Self::move_cost(target))) as usize + 1;
        let generations = round.min(allowed).min(affordable);
        self.advance(target, generations)?;
        self.warmup += generations;
        if generations == round {
            self.end_round(target, story);
        }
        if generations == allowed {
            self.end_warmup(target, story);
        }
        Ok(self.is_warm)
    }

    fn draw(&mut self, target: &Target, count: usize) -> Result<Vec<Draws>, Fault> {
        let mut chains = vec![Draws::with_capacity(count, target.dimension(), 1); self.swarms.len()];
        while chains[0].len() < count {
            if self.used == self.block[0].len() {
                self.next_block(target)?;
            }
            let rows = self.used..self.block[0].len().min(self.used + count - chains[0].len());
            chains.iter_mut().zip(&self.block).for_each(|(draws, block)| draws.append(block, rows.clone()));
            self.used = rows.end;
        }
        Ok(chains)
    }

    fn draw_cost(&self, target: &Target) -> f64 {
        self.thin as f64 * Self::move_cost(target)
    }

    fn thin_more(&mut self, factor: usize) -> bool {
        if self.fixed_thin.is_none() {
            self.start_over(self.thin * factor);
        }
        self.fixed_thin.is_none()
    }

    /// Walkers that hardly move, or all drift alike, look like many short chains that agree. R-hat would pass them.
    fn review(&mut self, target: &Target, _: &[Summary]) -> Review {
        if let Some(problem) = drift_problem(self.drift) {
            return Review::Fail(problem);
        }
        let memory = self.memory();
        let finding = format!("the walkers' kept states have a correlation of {memory:.2}");
        if memory <= MOST_MEMORY.powf(SNAPSHOTS as f64 / self.block_length() as f64) {
            return Review::Pass;
        }
        let thin = self.spacing_for(memory, target);
        if self.fixed_thin.is_none() && thin > self.thin {
            self.start_over(thin);
            return Review::Retry(finding);
        }
        Review::Fail(Problem {
            finding,
            parameters: Vec::new(),
            cause: "The walkers move too slowly to have forgotten where they started.".into(),
            advice: "Leave `thin` unset, or use --sampler tempering for separate modes and nuts for many dimensions."
                .into(),
        })
    }

    fn describe(&self) -> Description {
        let acceptance = self.swarms.iter().map(Swarm::acceptance).sum::<f64>() / self.swarms.len() as f64;
        (self.swarms[0].describe().setting("warmup", self.warmup).setting("thin", self.thin))
            .finding("acceptance", acceptance)
            .finding("walker_correlation", self.memory())
    }
}

//! `ensemble`: a population of walkers for each chain, moved by stretches and differential evolution.
//!
//! A chain's draws come in blocks. A block holds several snapshots of every walker, and each walker's snapshots lie
//! together, so that ordinary tools see their autocorrelation rather than taking them for independent draws.

mod swarm;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::swarm::{Moves, Style, Swarm};
use super::Builder;
use super::settings::Settings;
use crate::inference::adapt::thinning::{THINNING_BUDGET, ample_thin};
use crate::inference::drivers::populations::{Evolution, Populations};
use crate::inference::drivers::{Context, Description, Draws, Review, STAGE_COST};
use crate::inference::findings::{Finding, Problem};
use crate::inference::kernels::population::{Population, correlation, drift};
use crate::inference::policy::thresholds::{MOST_DRIFT, MOST_WALKER_CORRELATION};
use crate::inference::target::Target;
use crate::interface::density::Fault;
use crate::interface::facts::Facts;

/// Snapshots in a block. The correlation between one block and the next is hidden, and is one part in this many.
const SNAPSHOTS: usize = 8;
/// The correlation between a walker's snapshots that the spacing aims at.
const CORRELATION_GOAL: f64 = 0.2;
/// The drift, in standard errors, below which warm-up may end.
const SETTLED_DRIFT: f64 = 3.5;
/// Generations, however cheap they are.
const MOST_WARMUP: usize = 50_000;
const MOST_THIN: f64 = 10_000.0;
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
    let thin = settings.thin()?;
    Ok(Box::new(move |context| {
        let (dimension, options) = (context.target.dimension(), context.options);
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
        let swarms = Swarm::disperse(moves, walkers, context)?;
        Ok(Populations::new(Ensemble::new(swarms, thin, options.warmup), options.chains).into())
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
    correlations: Vec<f64>,
}

impl Ensemble {
    fn new(swarms: Vec<Swarm>, fixed_thin: Option<usize>, requested_warmup: Option<usize>) -> Self {
        Self {
            thin: swarms[0].least_thin(),
            swarms,
            fixed_thin,
            requested_warmup,
            warmup: 0,
            is_warm: false,
            drift: 0.0,
            correlations: Vec::new(),
        }
    }

    fn size(&self) -> usize {
        self.swarms[0].walkers.size()
    }

    /// Rough nanoseconds to offer one walker one move.
    fn move_cost(facts: &Facts) -> f64 {
        facts.value_cost + 15.0 + 0.5 * facts.dimension as f64
    }

    fn most_thin(facts: &Facts) -> usize {
        (THINNING_BUDGET / (1000.0 * Self::move_cost(facts))).clamp(4.0 * facts.dimension as f64, MOST_THIN) as usize
    }

    fn advance(&mut self, target: &Target, generations: usize) -> Result<(), Fault> {
        let (thin, adapting) = (self.thin, !self.is_warm);
        self.swarms.par_iter_mut().try_for_each(|swarm| swarm.advance(&mut target.probe(), generations, thin, adapting))
    }

    /// Takes the snapshots that the swarms hold, and says how much each remembers of the one before.
    fn collect(&mut self) -> (Vec<Vec<Population>>, f64) {
        let snapshots: Vec<Vec<Population>> = self.swarms.iter_mut().map(Swarm::take_snapshots).collect();
        let pairs: Vec<_> = snapshots.iter().flat_map(|own| own.windows(2).map(|pair| [&pair[0], &pair[1]])).collect();
        let found = correlation(&pairs);
        (snapshots, found)
    }

    /// The spacing at which snapshots would remember `CORRELATION_GOAL`.
    fn spacing_for(&self, correlation: f64, facts: &Facts) -> usize {
        let growth = (CORRELATION_GOAL.ln() / correlation.clamp(CORRELATION_GOAL, 0.999).ln()).min(4.0);
        ((self.thin as f64 * growth).round() as usize).min(Self::most_thin(facts))
    }

    fn end_round(&mut self, context: &mut Context) -> Result<(), Fault> {
        let (facts, (snapshots, correlation)) = (context.target.facts(), self.collect());
        let stranded = self.swarms.iter_mut().zip(&snapshots).map(|(swarm, own)| swarm.end_round(own, context));
        let is_settled = stranded.sum::<Result<usize, _>>()? == 0 && drift(&snapshots) < SETTLED_DRIFT;
        let thin = self.spacing_for(correlation, facts);
        let spent = (self.warmup * self.size() * self.swarms.len()) as f64 * Self::move_cost(facts);
        let is_last = (is_settled && correlation < MOST_WALKER_CORRELATION)
            || (context.is_overdue(spent) && self.warmup > 10 * self.thin)
            || self.warmup > MOST_WARMUP;
        self.thin =
            if is_settled { thin } else { thin.max(self.thin + self.thin.div_ceil(2)).min(Self::most_thin(facts)) };
        if is_last && self.requested_warmup.is_none() {
            self.end_warmup(context);
        }
        Ok(())
    }

    fn end_warmup(&mut self, context: &mut Context) {
        self.swarms.iter_mut().for_each(|swarm| drop(swarm.take_snapshots()));
        let facts = context.target.facts();
        let ample = ample_thin(facts, self.thin as f64, Self::move_cost(facts)) as usize;
        (self.is_warm, self.thin) = (true, self.fixed_thin.unwrap_or(self.thin.max(ample)));
        context.findings.add(Finding::WarmedUp { steps: self.warmup, thin: self.thin });
    }

    /// Snapshots that the user has put closer together need a longer block to show how alike they are.
    fn block_length(&self) -> usize {
        let affordable = MOST_NUMBERS / self.swarms[0].walkers.points.len();
        SNAPSHOTS * if self.fixed_thin.is_some() { affordable.min(32) } else { 1 }
    }

    fn correlation(&self) -> f64 {
        self.correlations.iter().sum::<f64>() / self.correlations.len() as f64
    }

    fn start_over(&mut self, thin: usize) {
        (self.thin, self.drift, self.correlations) = (thin, 0.0, Vec::new());
    }
}

impl Evolution for Ensemble {
    fn warm_up(&mut self, context: &mut Context) -> Result<bool, Fault> {
        let round = self.thin * (SNAPSHOTS / 2).max(128 / self.size()) - self.swarms[0].generations;
        let allowed = self.requested_warmup.map_or(usize::MAX, |generations| generations - self.warmup);
        let affordable = (STAGE_COST / (self.size() as f64 * Self::move_cost(context.target.facts()))) as usize + 1;
        let generations = round.min(allowed).min(affordable);
        self.advance(context.target, generations)?;
        self.warmup += generations;
        if generations == round {
            self.end_round(context)?;
        }
        if generations == allowed {
            self.end_warmup(context);
        }
        Ok(self.is_warm)
    }

    fn next_block(&mut self, target: &Target) -> Result<Vec<Draws>, Fault> {
        self.advance(target, self.thin * self.block_length().max(256 / self.size()))?;
        let (snapshots, correlation) = self.collect();
        self.correlations.push(correlation);
        self.drift = self.drift.max(drift(&snapshots));
        let block = |(snapshots, swarm): (&Vec<Population>, &Swarm)| {
            let mut block = Draws::with_capacity(snapshots.len() * swarm.walkers.size(), target.dimension(), 1);
            for walker in 0..swarm.walkers.size() {
                for snapshot in snapshots {
                    block.push(snapshot.point(walker), snapshot.log_densities[walker], &[swarm.acceptance()]);
                }
            }
            block
        };
        Ok(snapshots.iter().zip(&self.swarms).map(block).collect())
    }

    fn draw_cost(&self, facts: &Facts) -> f64 {
        self.thin as f64 * Self::move_cost(facts)
    }

    fn thin_more(&mut self, factor: usize) -> bool {
        if self.fixed_thin.is_none() {
            self.start_over(self.thin * factor);
        }
        self.fixed_thin.is_none()
    }

    /// Walkers that hardly move, or all drift alike, look like many short chains that agree. R-hat would pass them.
    fn review(&mut self, facts: &Facts) -> Review {
        let (correlation, standard_errors) = (self.correlation(), self.drift);
        if standard_errors > MOST_DRIFT {
            return Review::Fail(Problem::Drift { standard_errors });
        } else if correlation <= MOST_WALKER_CORRELATION.powf(SNAPSHOTS as f64 / self.block_length() as f64) {
            return Review::Pass;
        }
        let thin = self.spacing_for(correlation, facts);
        if self.fixed_thin.is_none() && thin > self.thin {
            self.start_over(thin);
            return Review::Retry(Problem::SlowWalkers { correlation });
        }
        Review::Fail(Problem::SlowWalkers { correlation })
    }

    fn describe(&self) -> Description {
        let acceptance = self.swarms.iter().map(Swarm::acceptance).sum::<f64>() / self.swarms.len() as f64;
        (self.swarms[0].describe().setting("warmup", self.warmup).setting("thin", self.thin))
            .finding("acceptance", acceptance)
            .finding("walker_correlation", self.correlation())
    }
}

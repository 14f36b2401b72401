//! One sampler's go at the posterior: its kept draws, and whether to stop, go on or start over.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::verdict::{self, APART, Evidence, LEAST_ESS, RHAT_LIMIT};
use crate::inference::diagnostics::{self, Problem, Summary};
use crate::inference::options::Options;
use crate::inference::samplers::sampler::{Draws, Review, STAGE_COST, Story};
use crate::inference::select::Choice;
use crate::inference::target::Target;
use crate::interface::density::{Fault, Part};

const DEFAULT_DRAWS: usize = 1000;
/// A run that needs more draws a chain than this starts over with more thinning, if its sampler can thin.
const MOST_DRAWS: usize = 4000;
/// A sampler may spend this many rough nanoseconds on converging, or twice its first attempt's if that is more.
const BUDGET: f64 = 1e11;
/// But never more than this many times its first attempt's.
const BUDGET_MULTIPLE: f64 = 500.0;
/// The most numbers that a stage hands over for each chain.
const STAGE_NUMBERS: usize = 1 << 16;

#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub choice: Choice,
    pub is_warm: bool,
    /// Each chain's kept parameters, on the user's scale.
    kept: Vec<Vec<f64>>,
    pub draws: usize,
    pub planned_draws: usize,
    /// Rough nanoseconds of drawing, discarded draws included.
    spent: f64,
    budget: Option<f64>,
    /// Verdicts in a row that found the chains in different places.
    times_apart: usize,
    restarts: usize,
}

/// What to do once the planned draws have been judged.
pub enum Next {
    GoOn,
    StartOver,
    Finish(Vec<Problem>),
}

pub fn first_plan(options: &Options) -> usize {
    options.draws.unwrap_or(DEFAULT_DRAWS)
}

impl Attempt {
    pub fn new(choice: Choice, options: &Options) -> Self {
        let (kept, planned_draws) = (vec![Vec::new(); options.chains], first_plan(options));
        Self {
            choice,
            is_warm: false,
            kept,
            draws: 0,
            planned_draws,
            spent: 0.0,
            budget: None,
            times_apart: 0,
            restarts: 0,
        }
    }

    pub fn start_over(&mut self, options: &Options) {
        self.restarts += 1;
        self.kept.iter_mut().for_each(Vec::clear);
        (self.is_warm, self.draws, self.planned_draws) = (false, 0, first_plan(options));
    }

    pub fn summarize(&self, target: &Target) -> Vec<Summary> {
        diagnostics::summarize(&self.rows(), target.facts().parameter_names.len())
    }

    fn rows(&self) -> Vec<&[f64]> {
        self.kept.iter().map(Vec::as_slice).collect()
    }

    pub fn draw(&mut self, target: &Target) -> Result<Vec<Draws>, Fault> {
        let (dimension, width) = (target.dimension(), target.facts().parameter_names.len());
        let sampler = self.choice.backend.sampler_mut();
        let most = (STAGE_NUMBERS / dimension.max(1)).min((STAGE_COST / sampler.draw_cost(target)) as usize);
        let left = self.planned_draws - self.draws;
        let count = left.div_ceil(left.div_ceil(most.max(1)));
        let chains = sampler.draw(target, count)?;
        self.spent += (count * chains.len()) as f64 * sampler.draw_cost(target);
        self.draws += count;
        if width > 0 {
            let room = self.planned_draws.min(MOST_DRAWS) * width;
            self.kept.par_iter_mut().zip(&chains).try_for_each(|(kept, draws)| {
                let (mut probe, start) = (target.probe(), kept.len());
                let evaluator = probe.evaluator(Part::Tractable)?;
                kept.reserve(room.saturating_sub(start));
                kept.resize(start + count * width, 0.0);
                let mut rows = kept[start..].chunks_exact_mut(width).enumerate();
                rows.try_for_each(|(index, row)| {
                    evaluator.constrain(&draws.points[index * dimension..][..dimension], row)
                })
            })?;
        }
        Ok(chains)
    }

    pub fn judge(&mut self, target: &Target, parameters: &[Summary], options: &Options, story: &mut Story) -> Next {
        if !self.choice.unheld.is_empty() {
            return Next::Finish(vec![verdict::unheld(self.choice.unheld.clone())]);
        }
        let budget = *self.budget.get_or_insert(BUDGET.clamp(2.0 * self.spent, BUDGET_MULTIPLE * self.spent));
        let (names, modes) = (&target.facts().parameter_names, self.choice.modes);
        let problem = if target.dimension() > 0 {
            Evidence { names, chains: &self.rows(), summaries: parameters, modes }.problem()
        } else {
            None
        };
        let (ess, rhat) = (diagnostics::least_ess(parameters), diagnostics::worst_rhat(parameters));
        self.times_apart = if rhat > APART { self.times_apart + 1 } else { 0 };
        let sampler = self.choice.backend.sampler_mut();
        match sampler.review(target, parameters) {
            Review::Pass => {}
            Review::Retry(reason) => {
                story.push(format!("Started over: {reason}."));
                return Next::StartOver;
            }
            // So few draws say nothing about the sampler.
            Review::Fail(_) if problem.as_ref().is_some_and(verdict::is_too_short) => {}
            Review::Fail(own) => return Next::Finish([own].into_iter().chain(problem).collect()),
        }
        let Some(problem) = problem else { return Next::Finish(Vec::new()) };
        let patience = if modes > 1 || verdict::is_improper(&problem) {
            1
        } else if verdict::is_multimodal(&problem) {
            // A second warm-up may free a trapped chain, but no length of run joins settled ones.
            2
        } else {
            3
        };
        if options.draws.is_some()
            || self.times_apart >= patience
            || (verdict::is_improper(&problem) && ess >= LEAST_ESS)
        {
            return Next::Finish(vec![problem]);
        }
        // R-hat's excess over one and the reciprocal of the ESS both fall in proportion to the run's length.
        let growth = (1.3 * (LEAST_ESS / ess).max((rhat - 1.0) / (RHAT_LIMIT - 1.0))).max(1.3);
        let affordable = (budget - self.spent) / (options.chains as f64 * sampler.draw_cost(target));
        self.lengthen(problem, (growth * self.draws as f64).ceil(), affordable, story)
    }

    /// Goes on towards `needed` draws a chain, of which the budget allows `affordable` more.
    fn lengthen(&mut self, problem: Problem, needed: f64, affordable: f64, story: &mut Story) -> Next {
        // The first failure may have been one unlucky excursion, which says little about the length needed.
        let most_thinning = if self.restarts == 0 { 3.0 } else { 8.0 };
        let thinning = (needed.min(affordable) / DEFAULT_DRAWS as f64).min(most_thinning) as usize;
        if needed > MOST_DRAWS as f64
            && affordable >= 2.0 * self.draws as f64
            && thinning >= 2
            && self.choice.backend.sampler_mut().thin_more(thinning)
        {
            story.push(format!("Started over with {thinning} times the thinning, because {}.", problem.finding));
            return Next::StartOver;
        }
        let planned = needed.min(self.draws as f64 + affordable).min(4.0 * MOST_DRAWS as f64) as usize / 100 * 100;
        if planned < self.draws + self.draws / 5 {
            story.push(format!("Stopped at the end of the budget, although {}.", problem.finding));
            return Next::Finish(vec![problem]);
        }
        story.push(format!("Went on to {planned} draws a chain, because {}.", problem.finding));
        self.planned_draws = planned;
        Next::GoOn
    }
}

//! A run: chooses a sampler, warms it up, draws until converged and gives a verdict, one stage at a time.

pub mod verdict;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::verdict::{APART, Evidence, LEAST_ESS, RHAT_LIMIT};
use crate::inference::diagnostics::{self, Problem, Summary};
use crate::inference::noncentring::Noncentring;
use crate::inference::options::Options;
use crate::inference::samplers;
use crate::inference::samplers::sampler::{Description, Draws, Review, STAGE_COST, Story};
use crate::inference::select::{self, Choice, Plan};
use crate::inference::target::{Evaluations, Target};
use crate::shared::density::{Fault, Part};
use crate::shared::facts::Facts;

const DEFAULT_DRAWS: usize = 1000;
/// A run that needs more draws a chain than this starts over with more thinning, if its sampler can thin.
const MOST_DRAWS: usize = 4000;
/// A sampler may spend this many rough nanoseconds on converging, or twice its first attempt's if that is more.
const BUDGET: f64 = 1e11;
/// But never more than this many times its first attempt's.
const BUDGET_MULTIPLE: f64 = 500.0;
/// The most numbers that a stage hands over for each chain.
const STAGE_NUMBERS: usize = 1 << 16;

/// What one call of `Run::advance` produced.
#[derive(Debug, Default)]
pub struct Stage {
    /// Every draw handed over before this stage is void.
    pub discard: bool,
    /// The new draws of each chain, or nothing during warm-up.
    pub chains: Vec<Draws>,
    /// The names of the draws' statistics. They change only together with `discard`.
    pub statistic_names: &'static [&'static str],
    /// Present once the run is over.
    pub report: Option<Report>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The back end that made the draws.
    pub sampler: String,
    /// Why that one, in a line.
    pub reason: String,
    pub story: Story,
    pub description: Description,
    pub evaluations: Evaluations,
    /// Kept draws a chain.
    pub draws: usize,
    /// One for each of `Facts::parameter_names`.
    pub parameters: Vec<Summary>,
    /// Empty if the draws can be trusted.
    pub problems: Vec<Problem>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress<'a> {
    /// Empty until one has been chosen.
    pub sampler: &'a str,
    /// Kept draws a chain so far: none during warm-up.
    pub draws: usize,
    /// Grows if the run has to go on.
    pub planned_draws: usize,
    pub evaluations: Evaluations,
}

/// Can be saved between stages, in a format that keeps infinities and NaN.
#[derive(Serialize, Deserialize)]
pub struct Run {
    options: Options,
    story: Story,
    evaluations: Evaluations,
    /// The coordinates that every attempt works in, unless they are the model's own.
    noncentring: Option<Noncentring>,
    attempt: Option<Attempt>,
}

/// One sampler's go at the posterior.
#[derive(Serialize, Deserialize)]
struct Attempt {
    choice: Choice,
    is_warm: bool,
    /// Each chain's kept parameters, on the user's scale.
    kept: Vec<Vec<f64>>,
    draws: usize,
    planned_draws: usize,
    /// Rough nanoseconds of drawing, discarded draws included.
    spent: f64,
    budget: Option<f64>,
    /// Verdicts in a row that found the chains in different places.
    times_apart: usize,
    restarts: usize,
}

/// What to do once the planned draws have been judged.
enum Next {
    GoOn,
    StartOver,
    Finish(Vec<Problem>),
}

impl Run {
    /// Fails if the sampler that the options or the model ask for, or one of its settings, does not exist.
    pub fn new(facts: &Facts, options: Options) -> Result<Self, String> {
        if options.chains == 0 || options.draws == Some(0) {
            return Err("a run needs at least one chain and one draw".into());
        }
        if let Some(plan) = Plan::stated(facts, &options) {
            drop(samplers::configure(&plan.request)?);
            samplers::intractable::require_suited(&plan.request.name, facts)?;
        }
        Ok(Self { options, story: Story::new(), evaluations: Evaluations::default(), noncentring: None, attempt: None })
    }

    #[cfg(feature = "internal")]
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Works for a fraction of a second. After a fault, an interrupt included, only a saved copy can go on.
    pub fn advance(&mut self, target: &Target) -> Result<Stage, Fault> {
        // Every sampler can miss the neck of a funnel and still look converged. Simulators and surrogates, which
        // only NUTS ignores, take the parameters as they are written.
        let facts = target.facts();
        let is_nuts = || Plan::stated(facts, &self.options).is_none_or(|plan| plan.request.name == "nuts");
        if self.attempt.is_none() && (facts.intractable.is_none() && !facts.has_surrogate || is_nuts()) {
            self.noncentring = Noncentring::choose(target, &self.options, &mut self.story)?;
            self.evaluations.add(target.take_evaluations());
        }
        let Some(noncentring) = self.noncentring.take() else { return self.work(target, &self.options.clone()) };
        let options = Options { initial: noncentring.initial.clone(), ..self.options.clone() };
        let stage = noncentring.apply(target, |target| self.work(target, &options), |stage| &mut stage.chains);
        self.noncentring = Some(noncentring);
        stage
    }

    fn work(&mut self, target: &Target, options: &Options) -> Result<Stage, Fault> {
        let Self { story, attempt, evaluations, .. } = self;
        let mut stage = Stage::default();
        let attempt = match attempt {
            None => attempt.insert(Attempt::new(select::choose(target, options, story)?, options)),
            Some(attempt) => attempt,
        };
        if !attempt.is_warm {
            attempt.is_warm = attempt.choice.backend.sampler_mut().warm_up(target, story)?;
        } else if attempt.draws < attempt.planned_draws {
            stage.chains = attempt.draw(target)?;
        }
        let mut verdict = None;
        if attempt.is_warm && attempt.draws == attempt.planned_draws {
            let parameters = diagnostics::summarize(&attempt.rows(), target.facts().parameter_names.len());
            let discarded = Stage { discard: true, ..Stage::default() };
            match attempt.judge(target, &parameters, options, story) {
                Next::GoOn => {}
                Next::StartOver => {
                    attempt.start_over(options);
                    stage = discarded;
                }
                Next::Finish(problems) => {
                    // More draws would have cured a run that the user cut short, so another sampler is no better.
                    let failure = problems.first().filter(|problem| !verdict::is_too_short(problem));
                    let fall_back =
                        |problem: &Problem| attempt.choice.fall_back(&problem.finding, target, options, story);
                    match failure.map(fall_back).transpose()?.flatten() {
                        Some(choice) => (*attempt, stage) = (Attempt::new(choice, options), discarded),
                        None => verdict = Some((parameters, problems)),
                    }
                }
            }
        }
        evaluations.add(target.take_evaluations());
        stage.statistic_names = attempt.choice.backend.sampler().statistic_names();
        stage.report = verdict.map(|(parameters, problems)| Report {
            sampler: attempt.choice.name.clone(),
            reason: attempt.choice.reason.clone(),
            story: story.clone(),
            description: attempt.choice.backend.sampler().describe(),
            evaluations: *evaluations,
            draws: attempt.draws,
            parameters,
            problems,
        });
        Ok(stage)
    }

    /// Makes the run, finished or not, go on to exactly `draws` a chain. Fails if it already has more.
    pub fn extend(&mut self, draws: usize) -> Result<(), String> {
        let kept = self.progress().draws;
        if draws < kept.max(1) {
            return Err(format!("the run already has {kept} draws a chain, so it cannot be extended to {draws}"));
        }
        self.options.draws = Some(draws);
        if let Some(attempt) = &mut self.attempt {
            attempt.planned_draws = draws;
        }
        Ok(())
    }

    pub fn progress(&self) -> Progress<'_> {
        let attempt = self.attempt.as_ref();
        Progress {
            sampler: attempt.map_or("", |attempt| &attempt.choice.name),
            draws: attempt.map_or(0, |attempt| attempt.draws),
            planned_draws: attempt.map_or_else(|| first_plan(&self.options), |attempt| attempt.planned_draws),
            evaluations: self.evaluations,
        }
    }
}

fn first_plan(options: &Options) -> usize {
    options.draws.unwrap_or(DEFAULT_DRAWS)
}

impl Attempt {
    fn new(choice: Choice, options: &Options) -> Self {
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

    fn start_over(&mut self, options: &Options) {
        self.restarts += 1;
        self.kept.iter_mut().for_each(Vec::clear);
        (self.is_warm, self.draws, self.planned_draws) = (false, 0, first_plan(options));
    }

    fn rows(&self) -> Vec<&[f64]> {
        self.kept.iter().map(Vec::as_slice).collect()
    }

    fn draw(&mut self, target: &Target) -> Result<Vec<Draws>, Fault> {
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

    fn judge(&mut self, target: &Target, parameters: &[Summary], options: &Options, story: &mut Story) -> Next {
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
        let patience = if modes > 1 || verdict::is_improper(&problem) { 1 } else { 3 };
        if options.draws.is_some()
            || self.times_apart >= patience
            || (verdict::is_improper(&problem) && ess >= LEAST_ESS)
        {
            return Next::Finish(vec![problem]);
        }
        // R-hat's excess over one and the reciprocal of the ESS both fall in proportion to the run's length.
        let growth = (1.3 * (LEAST_ESS / ess).max((rhat - 1.0) / (RHAT_LIMIT - 1.0))).max(1.3);
        let needed = (growth * self.draws as f64).ceil();
        let affordable = (budget - self.spent) / (options.chains as f64 * sampler.draw_cost(target));
        // The first failure may have been one unlucky excursion, which says little about the length needed.
        let most_thinning = if self.restarts == 0 { 3.0 } else { 8.0 };
        let thinning = (needed.min(affordable) / DEFAULT_DRAWS as f64).min(most_thinning) as usize;
        if needed > MOST_DRAWS as f64
            && affordable >= 2.0 * self.draws as f64
            && thinning >= 2
            && sampler.thin_more(thinning)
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

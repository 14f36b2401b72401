//! A run: surveys the density, chooses a sampler, warms it up, draws until converged and gives a verdict.

use serde::{Deserialize, Serialize};

use super::attempt::{Attempt, Next, first_plan, watched_names};
use super::evidence;
use super::select::{self, Plan};
use super::thresholds::BUDGET;
use crate::inference::diagnostics::Summary;
use crate::inference::drivers::{Context, Description, Draws};
use crate::inference::explore::Landscape;
use crate::inference::findings::{Cause, Findings, Problem};
use crate::inference::options::Options;
use crate::inference::target::{Coordinates, Evaluations, Target};
use crate::inference::{likelihood_free, samplers};
use crate::interface::density::{Fault, Part};
use crate::interface::facts::Facts;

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
    /// Each step that the run took and its reason, a sentence each.
    pub story: Vec<String>,
    pub description: Description,
    pub evaluations: Evaluations,
    /// Kept draws a chain.
    pub draws: usize,
    /// Of the parameters, then the transformed parameters that were watched, then the log density.
    pub summaries: Vec<(String, Summary)>,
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
    findings: Findings,
    evaluations: Evaluations,
    /// Rough nanoseconds so far.
    spent: f64,
    /// The most that there may be, once the first verdict has shown what the model costs.
    budget: Option<f64>,
    /// What every attempt works in and starts from.
    ground: Option<(Coordinates, Landscape)>,
    attempt: Option<Attempt>,
}

impl Run {
    /// Fails if the sampler that the options or the model ask for, or one of its settings, does not exist.
    pub fn new(facts: &Facts, options: Options) -> Result<Self, String> {
        if options.chains == 0 || options.draws == Some(0) {
            return Err("a run needs at least one chain and one draw".into());
        }
        if let Some(plan) = Plan::stated(facts, &options) {
            drop(samplers::configure(&plan.request)?);
            likelihood_free::require_suited(&plan.request.name, facts)?;
        }
        Ok(Self::fresh(options))
    }

    fn fresh(options: Options) -> Self {
        let (findings, evaluations, spent, budget, ground, attempt) = Default::default();
        Self { options, findings, evaluations, spent, budget, ground, attempt }
    }

    /// Forgets all that it has done.
    pub fn restart(&mut self) {
        *self = Self::fresh(self.options.clone());
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Works for a fraction of a second. After a fault, an interrupt included, only a saved copy can go on.
    pub fn advance(&mut self, written: &Target) -> Result<Stage, Fault> {
        let (coordinates, landscape) = self.ground.take().map_or_else(|| self.survey(written), Ok)?;
        let options = Options { initial: coordinates.initial.clone(), ..self.options.clone() };
        let (mut findings, allowance) =
            (std::mem::take(&mut self.findings), self.budget.unwrap_or(BUDGET.max(2.0 * self.spent)) - self.spent);
        let mut stage = coordinates.lend(written, |target| {
            let mut context =
                Context { target, options: &options, landscape: &landscape, findings: &mut findings, allowance };
            self.work(written, &coordinates, &mut context)
        })?;
        if let Some(report) = &mut stage.report {
            evidence::normalise(&mut report.description, written, &self.options, &mut findings)?;
            report.story = findings.story();
        }
        let made = written.take_evaluations();
        self.evaluations.add(made);
        if stage.chains.is_empty() {
            self.spent += made.cost(written.facts());
        }
        stage.report.iter_mut().for_each(|report| report.evaluations = self.evaluations);
        (self.ground, self.findings) = (Some((coordinates, landscape)), findings);
        Ok(stage)
    }

    fn survey(&mut self, written: &Target) -> Result<(Coordinates, Landscape), Fault> {
        let (facts, Self { options, findings, .. }) = (written.facts(), self);
        let request = Plan::stated(facts, options).map(|plan| plan.request);
        // Every sampler can miss the neck of a funnel and still look converged. Simulators and surrogates, which
        // only NUTS ignores, take the parameters as they are written.
        let is_written = match &request {
            Some(request) if request.name == "nuts" => samplers::nuts::forbids_warp(request),
            Some(_) => facts.intractable.is_some() || facts.has_surrogate,
            None => false,
        };
        let coordinates =
            if is_written { Coordinates::written(options) } else { Coordinates::choose(written, options, findings)? };
        let options = Options { initial: coordinates.initial.clone(), ..options.clone() };
        let landscape = coordinates.lend(written, |target| match facts.intractable {
            _ if facts.dimension == 0 => Ok(Landscape::default()),
            // The likelihood may hold in place what the rest leaves free.
            Some(_) => target.within(Part::Tractable, |rest| {
                Ok(Landscape { problem: None, ..Landscape::survey(rest, &options, findings)? })
            }),
            None => Landscape::survey(target, &options, findings),
        })?;
        Ok((coordinates, landscape))
    }

    fn work(&mut self, written: &Target, coordinates: &Coordinates, context: &mut Context) -> Result<Stage, Fault> {
        let mut stage = Stage::default();
        let attempt = match &mut self.attempt {
            Some(attempt) => attempt,
            none => none.insert(Attempt::new(select::choose(context)?, context.options)),
        };
        if !attempt.is_warm {
            attempt.is_warm = attempt.choice.backend.sampler_mut().warm_up(context)?;
        } else if attempt.draws < attempt.planned_draws {
            let work;
            (stage.chains, work) = attempt.draw(context)?;
            self.spent += work;
            coordinates.write_back(written, &mut stage.chains)?;
            attempt.keep(written, &stage.chains)?;
        }
        if attempt.is_warm && attempt.draws == attempt.planned_draws {
            context.allowance = *self.budget.get_or_insert(BUDGET.max(3.0 * self.spent)) - self.spent;
            let summaries = attempt.summarize();
            // More draws would have cured a run that the user cut short, and nothing cures an improper posterior.
            let is_curable = |problem: &Problem| {
                !problem.is_due_to(Cause::Short)
                    && !matches!(problem, Problem::Improper { .. } | Problem::UnfinishedSearch { .. })
            };
            let can_fall_back = !attempt.choice.fallbacks.is_empty() && context.allowance > 0.0;
            match attempt.judge(&summaries, self.evaluations.total(), context)? {
                Next::GoOn => {}
                Next::StartOver => {
                    attempt.start_over(&summaries, context);
                    stage = Stage { discard: true, ..Stage::default() };
                }
                Next::Finish(mut problems) if can_fall_back && problems.first().is_some_and(is_curable) => {
                    attempt.start_over(&summaries, context);
                    *attempt = Attempt::new(attempt.choice.fall_back(problems.remove(0), context)?, context.options);
                    stage = Stage { discard: true, ..Stage::default() };
                }
                Next::Finish(problems) => {
                    stage.report = Some(Report {
                        sampler: attempt.choice.name.clone(),
                        reason: attempt.choice.reason.to_string(),
                        story: Vec::new(),
                        description: attempt.choice.backend.sampler().describe(),
                        evaluations: self.evaluations,
                        draws: attempt.draws,
                        summaries: watched_names(written.facts()).into_iter().zip(summaries).collect(),
                        problems,
                    });
                }
            }
        }
        stage.statistic_names = attempt.choice.backend.sampler().statistic_names();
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

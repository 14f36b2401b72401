//! A run: chooses a sampler, warms it up, draws until converged and gives a verdict, one stage at a time.

mod attempt;
pub mod verdict;

use serde::{Deserialize, Serialize};

use self::attempt::{Attempt, Next, first_plan};
use crate::inference::diagnostics::{Problem, Summary};
use crate::inference::noncentring::Noncentring;
use crate::inference::options::Options;
use crate::inference::samplers;
use crate::inference::samplers::sampler::{Description, Draws, Story};
use crate::inference::select::{self, Plan};
use crate::inference::target::{Evaluations, Target};
use crate::interface::density::Fault;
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

    /// Forgets all that it has done.
    pub fn restart(&mut self) {
        (self.story, self.evaluations, self.noncentring, self.attempt) = Default::default();
    }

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
            let parameters = attempt.summarize(target);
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

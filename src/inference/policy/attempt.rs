//! One sampler's go at the posterior: its kept draws, their verdict, and whether to stop, go on or start over.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::coverage::{Coverage, extents};
use super::mixing::Watched;
use super::select::Choice;
use super::thresholds::*;
use crate::inference::diagnostics::{self, Summary};
use crate::inference::drivers::{Context, Draws, Review, STAGE_COST};
use crate::inference::findings::{Cause, Finding, Problem};
use crate::inference::options::Options;
use crate::inference::target::Target;
use crate::interface::density::{Fault, Part};
use crate::interface::facts::Facts;

/// The most numbers that a stage hands over for each chain.
const STAGE_NUMBERS: usize = 1 << 16;

#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub choice: Choice,
    pub is_warm: bool,
    /// Each chain's rows of the watched quantities.
    kept: Vec<Vec<f64>>,
    /// Each chain's energies, if the sampler has them.
    energies: Vec<Vec<f64>>,
    coverage: Coverage,
    pub draws: usize,
    pub planned_draws: usize,
    /// Rough nanoseconds of drawing, discarded draws included, and the most that there may be.
    spent: f64,
    limit: Option<f64>,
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

/// The parameters, then transformed parameters, then the log density.
pub fn watched_names(facts: &Facts) -> Vec<String> {
    [&facts.parameter_names[..], &facts.transformed_names, &["lp__".into()]].concat()
}

impl Attempt {
    pub fn new(choice: Choice, options: &Options) -> Self {
        let (kept, planned_draws) = (vec![Vec::new(); options.chains], first_plan(options));
        let (is_warm, coverage, draws, spent, limit, times_apart, restarts) = Default::default();
        Self {
            choice,
            is_warm,
            energies: kept.clone(),
            kept,
            coverage,
            draws,
            planned_draws,
            spent,
            limit,
            times_apart,
            restarts,
        }
    }

    /// Discards the draws, but not how far they reached.
    pub fn start_over(&mut self, summaries: &[Summary], context: &mut Context) {
        // Chains that had not met may still have been on their way in.
        if diagnostics::worst_rhat(summaries) < APART && self.draws >= DEFAULT_DRAWS {
            let count = context.target.facts().parameter_names.len();
            context.findings.extend(extents(&self.rows(), summaries.len(), count, MISSED_SHARE));
        }
        self.restarts += 1;
        self.kept.iter_mut().chain(&mut self.energies).for_each(Vec::clear);
        (self.is_warm, self.coverage, self.draws, self.planned_draws) =
            (false, Coverage::default(), 0, first_plan(context.options));
    }

    pub fn summarize(&self) -> Vec<Summary> {
        diagnostics::summarize(&self.rows(), self.kept[0].len() / self.draws)
    }

    fn rows(&self) -> Vec<&[f64]> {
        self.kept.iter().map(Vec::as_slice).collect()
    }

    /// A stage's draws, and the rough nanoseconds that they took.
    pub fn draw(&mut self, context: &Context) -> Result<(Vec<Draws>, f64), Fault> {
        let (facts, sampler) = (context.target.facts(), self.choice.backend.sampler_mut());
        let most = (STAGE_NUMBERS / facts.dimension.max(1)).min((STAGE_COST / sampler.draw_cost(facts)) as usize);
        let left = self.planned_draws - self.draws;
        let count = left.div_ceil(left.div_ceil(most.max(1)));
        let chains = sampler.draw(context.target, count)?;
        let work = (count * chains.len()) as f64 * sampler.draw_cost(facts);
        (self.spent, self.draws) = (self.spent + work, self.draws + count);
        if facts.dimension > 0 {
            self.coverage.add(&chains, context.landscape, facts.dimension);
        }
        let names = sampler.statistic_names();
        if let Some(column) = names.iter().position(|&name| name == "energy__") {
            (self.energies.iter_mut().zip(&chains))
                .for_each(|(own, draws)| own.extend(draws.statistics[column..].iter().step_by(names.len())));
        }
        Ok((chains, work))
    }

    /// Takes the same draws in the model's own coordinates.
    pub fn keep(&mut self, written: &Target, chains: &[Draws]) -> Result<(), Fault> {
        let (facts, dimension) = (written.facts(), written.dimension());
        let width = facts.parameter_names.len() + facts.transformed_names.len() + 1;
        let room = self.planned_draws.min(MOST_DRAWS) * width;
        self.kept.par_iter_mut().zip(chains).try_for_each(|(kept, draws)| {
            let (mut probe, start) = (written.probe(), kept.len());
            let evaluator = probe.evaluator(Part::Tractable)?;
            kept.reserve(room.saturating_sub(start));
            kept.resize(start + draws.len() * width, 0.0);
            for (index, row) in kept[start..].chunks_exact_mut(width).enumerate() {
                row[width - 1] = draws.log_densities[index];
                if width > 1 {
                    evaluator.constrain(&draws.points[index * dimension..][..dimension], &mut row[..width - 1])?;
                }
            }
            Ok(())
        })
    }

    /// `evaluations` are the run's so far, of which the checks may take a small share.
    pub fn judge(&mut self, summaries: &[Summary], evaluations: u64, context: &mut Context) -> Result<Next, Fault> {
        let (facts, modes) = (context.target.facts(), context.landscape.modes().len());
        if facts.dimension == 0 || context.landscape.is_improper() {
            return Ok(Next::Finish(Vec::from_iter(context.landscape.problem.clone())));
        }
        let names = watched_names(facts);
        let unmixed = Watched { names: &names, chains: &self.rows(), summaries, modes }.problem();
        self.times_apart = if diagnostics::worst_rhat(summaries) > APART { self.times_apart + 1 } else { 0 };
        // So few draws say nothing more.
        if unmixed.as_ref().is_some_and(|problem| problem.is_due_to(Cause::Short)) {
            return Ok(self.lengthen(unmixed.expect("it is there"), summaries, context));
        }
        // The density that the draws follow is known only if the whole likelihood can be evaluated.
        let scan = facts
            .intractable
            .is_none()
            .then(|| self.coverage.scan(context.target, 200 + evaluations as usize / 30))
            .transpose()?;
        let (beyond, walled) = scan.map_or((None, None), |scan| (scan.problem, Some(scan.walled)));
        let overflows = |&(name, Summary { mean, quantiles: [low, _, high], .. }): &(&String, &Summary)| {
            let is_extreme = |x: &f64| x.abs() > EXTREME || *x != 0.0 && x.abs() < EXTREME.recip();
            let is_vast = is_extreme(low) || is_extreme(high) || *low > 0.0 && high / low > VAST_RATIO;
            !mean.is_finite() || is_vast && walled.as_ref().is_none_or(|walled| walled.contains(name))
        };
        let columns =
            Vec::from_iter(facts.parameter_names.iter().zip(summaries).filter(overflows).map(|one| one.0.clone()));
        match beyond {
            Some(improper @ Problem::Improper { .. }) => return Ok(Next::Finish(vec![improper])),
            _ if !columns.is_empty() => return Ok(Next::Finish(vec![Problem::Overflow { columns }])),
            _ => {}
        }
        let patience = match &unmixed {
            _ if modes > 1 => 1,
            // A second warm-up may free a trapped chain, but no length of run joins settled ones.
            Some(problem) if problem.is_due_to(Cause::Multimodal) => 2,
            _ => 3,
        };
        match self.choice.backend.sampler_mut().review(context)? {
            Review::Pass => {}
            Review::Retry(problem) if self.can_afford(1.0, context) && self.times_apart < patience.max(2) => {
                context.findings.add(Finding::StartedOver { problem, thinning: 1 });
                return Ok(Next::StartOver);
            }
            Review::Retry(own) | Review::Fail(own) => {
                return Ok(Next::Finish([own].into_iter().chain(unmixed).collect()));
            }
        }
        if let Some(problem) = unmixed.or_else(|| self.slow_energy()) {
            return Ok(if self.times_apart >= patience {
                Next::Finish(vec![problem])
            } else {
                self.lengthen(problem, summaries, context)
            });
        }
        Ok(match beyond.or_else(|| self.lost_ground(summaries.len(), context)) {
            // Another sampler is likelier to get there than more of the same.
            Some(problem) if !self.choice.fallbacks.is_empty() && self.choice.name != "nuts" => {
                Next::Finish(vec![problem])
            }
            Some(problem) => self.lengthen(problem, summaries, context),
            None if facts.intractable.is_some() => Next::Finish(Vec::new()),
            None => {
                let missed = self.coverage.misses_a_region(context)?.then_some(Problem::MissedMode);
                Next::Finish(missed.into_iter().chain(context.landscape.problem.clone()).collect())
            }
        })
    }

    fn slow_energy(&self) -> Option<Problem> {
        let bfmi = |energies: &Vec<f64>| {
            let mean = energies.iter().sum::<f64>() / energies.len() as f64;
            let jumps: f64 = energies.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)).sum();
            jumps / energies.iter().map(|energy| (energy - mean).powi(2)).sum::<f64>()
        };
        let bfmi = self.energies.iter().map(bfmi).fold(f64::INFINITY, f64::min);
        (bfmi < LEAST_BFMI).then_some(Problem::SlowEnergy { bfmi })
    }

    fn lost_ground(&self, width: usize, context: &Context) -> Option<Problem> {
        let (rows, known) = (self.rows(), &context.findings.extents);
        let pairs = extents(&rows, width, known.len(), 0.0).zip(known).zip(&context.target.facts().parameter_names);
        let columns: Vec<String> =
            pairs.filter(|((own, known), _)| own[0] > known[0] || own[1] < known[1]).map(|one| one.1.clone()).collect();
        (!columns.is_empty()).then_some(Problem::LostGround { columns })
    }

    /// The further draws a chain that its own limit and the run's budget allow.
    fn affordable(&mut self, context: &Context) -> f64 {
        let limit = *self.limit.get_or_insert((BUDGET_MULTIPLE * self.spent).max(TRIFLE));
        let share = if self.choice.fallbacks.is_empty() { 1.0 } else { 0.5 };
        let cost = context.options.chains as f64 * self.choice.backend.sampler().draw_cost(context.target.facts());
        (limit - self.spent).min(share * context.allowance) / cost
    }

    fn can_afford(&mut self, times: f64, context: &Context) -> bool {
        self.affordable(context) >= times * first_plan(context.options) as f64
    }

    /// Goes on, or starts over with more thinning, as far as the budget allows.
    fn lengthen(&mut self, problem: Problem, summaries: &[Summary], context: &mut Context) -> Next {
        if context.options.draws.is_some() {
            return Next::Finish(vec![problem]);
        }
        // R-hat's excess over one and the reciprocal of the ESS both fall in proportion to the run's length.
        let excess = (LEAST_ESS / diagnostics::least_ess(summaries))
            .max((diagnostics::worst_rhat(summaries) - 1.0) / (RHAT_LIMIT - 1.0));
        let growth = if matches!(problem, Problem::Unmixed { .. }) { 1.3 * excess.max(1.0) } else { 5.0 };
        let (needed, affordable) = ((growth * self.draws as f64).ceil(), self.affordable(context));
        // The first failure may have been one unlucky excursion, which says little about the length needed.
        let thinning =
            (needed.min(affordable) / DEFAULT_DRAWS as f64).min(if self.restarts == 0 { 3.0 } else { 8.0 }) as usize;
        if needed > MOST_DRAWS as f64
            && affordable >= 2.0 * self.draws as f64
            && thinning >= 2
            && self.choice.backend.sampler_mut().thin_more(thinning)
        {
            context.findings.add(Finding::StartedOver { problem, thinning });
            return Next::StartOver;
        }
        let draws = needed.min(self.draws as f64 + affordable).min(4.0 * MOST_DRAWS as f64) as usize / 100 * 100;
        if draws < self.draws + self.draws / 5 {
            context.findings.add(Finding::OutOfBudget);
            return Next::Finish(vec![problem]);
        }
        context.findings.add(Finding::WentOn { problem, draws });
        self.planned_draws = draws;
        Next::GoOn
    }
}

//! `cimh` and `acimh`: copula-based independence samplers (Schmidl, Czado, Hug and Theis 2013).
//!
//! A run passes through some of these stages: the ladder's Gaussian copula, which is kept if it suffices; a prerun;
//! rounds of sampling from a vine and refitting it; and sampling from the last vine. All fitting ends with warm-up.

mod chain;
mod proposal;
mod settings;

use std::sync::Arc;

use rand::RngExt;
use serde::{Deserialize, Serialize};

pub use self::chain::CopulaChain;
use self::proposal::Block;
pub use self::proposal::VineProposal;
use self::settings::{Recipe, Source};
use super::parts::chains::Chains;
use super::parts::independence::{Batch, Independence};
use super::parts::kernels::{Learning, Local, LocalKind, Scale};
use super::parts::limits::check_dense;
use super::parts::student_mixture::StudentMixture;
use super::sampler::{Description, Draws, Review, STAGE_COST, Sampler, Story};
use super::settings::Settings;
use super::single::Single;
use super::{Backend, Builder, ladder};
use crate::inference::diagnostics::{Summary, geweke, summarize};
use crate::inference::optimize::Start;
use crate::inference::options::Options;
use crate::inference::target::Target;
use crate::interface::density::Fault;

/// The largest Geweke score of a settled prerun. Every chain and coordinate is tested, so the limit is wide.
const GEWEKE_LIMIT: f64 = 4.5;
const MOST_PRERUNS: usize = 3;
/// Refitting stops once this share of the copula's proposals is accepted.
const AMPLE_ACCEPTANCE: f64 = 0.8;

pub fn configure_cimh(settings: &mut Settings) -> Result<Builder, String> {
    Ok(builder(Recipe::read(settings, false)?))
}

pub fn configure_acimh(settings: &mut Settings) -> Result<Builder, String> {
    Ok(builder(Recipe::read(settings, true)?))
}

fn builder(recipe: Recipe) -> Builder {
    Box::new(move |target, options, story| {
        check_dense(target, "a copula sampler")?;
        let layout = Block::layout(target.facts(), &recipe);
        if layout.len() > 1 && recipe.is_independent() {
            return Err(Fault::Model("block updates need a local kernel: set r2 above 0, or blocks=false".into()));
        }
        let start = Start::find(target, options)?;
        let is_regular = recipe.tries_ladder && target.facts().blocks.is_empty() && !start.is_irregular;
        let climb = if is_regular { ladder::climb(target, options, &start, story)? } else { None };
        let ladder = climb
            .filter(|climb| suffices(climb, target))
            .map(|climb| Independence::new(climb.proposal, &climb.pilot, target, options));
        let stage = ladder.map_or(Stage::Unstarted, |ladder| Stage::Ladder(ladder.with_thin(recipe.thin).into()));
        let options = options.clone();
        Ok(CopulaSampler {
            recipe,
            layout,
            start,
            options,
            stage,
            stages: 0,
            sample: Vec::new(),
            round: Vec::new(),
            preruns: 0,
            refits: 0,
        }
        .into())
    })
}

/// In a few cheap dimensions a vine does better than a Gaussian copula that only just passes.
fn suffices(climb: &ladder::Climb, target: &Target) -> bool {
    let is_vine_cheap = target.dimension() <= 4 && target.facts().value_cost < 500.0;
    climb.is_usable() && (climb.quality.ess_fraction >= 0.75 || !is_vine_cheap)
}

#[derive(Serialize, Deserialize)]
enum Stage {
    Ladder(Backend),
    Unstarted,
    Prerun(Chains<Single>),
    Refit(Chains<CopulaChain>),
    Last(Backend),
}

#[derive(Serialize, Deserialize)]
pub struct CopulaSampler {
    recipe: Recipe,
    layout: Vec<Vec<usize>>,
    start: Start,
    options: Options,
    stage: Stage,
    /// Numbers the stages, so that each has its own random streams.
    stages: usize,
    /// The points that vines are fitted to, end to end and with their repeats.
    sample: Vec<f64>,
    /// Each chain's points in the prerun or round under way.
    round: Vec<Vec<f64>>,
    preruns: usize,
    refits: usize,
}

impl CopulaSampler {
    fn stage_options(&mut self, warmup: Option<usize>) -> Options {
        self.stages += 1;
        Options { seed: self.options.rng("copula stage", self.stages).random(), warmup, ..self.options.clone() }
    }

    /// The thinning and the number of points a chain that spread `keep` points over so many steps a chain.
    fn spacing(&self, steps: Option<usize>) -> (Option<usize>, usize) {
        let count = self.recipe.keep.div_ceil(self.options.chains).min(steps.unwrap_or(usize::MAX));
        (steps.map(|steps| steps / count), count)
    }

    /// The steps a chain that the stage under way keeps points from, if that is settled beforehand.
    fn planned_steps(&self, is_prerun: bool, dimension: usize) -> Option<usize> {
        match self.recipe.source {
            Source::Prerun(steps) if is_prerun => steps.map(|steps| steps - steps / 4),
            _ => Some(self.recipe.interval.unwrap_or(1000.max(100 * dimension))),
        }
    }

    fn begin(&mut self, target: &Target, story: &mut Story) -> Result<Stage, Fault> {
        let kind = self.recipe.local.unwrap_or(LocalKind::suited_to(target.facts(), Learning::Haario));
        let walkers =
            Single::dispersed(&Local::new(kind, Scale::of(&self.start, None)), &self.start, target, &self.options)?;
        let Source::Prerun(steps) = self.recipe.source else {
            let mut points = vec![0.0; self.recipe.keep * target.dimension()];
            StudentMixture::at_modes(&self.start, 20).fill(&mut self.options.rng("laplace sample", 0), &mut points);
            story.push("Fitted the first vine to the Laplace approximation.".into());
            return self.fit(&points, walkers, target);
        };
        let (thin, _) = self.spacing(self.planned_steps(true, target.dimension()));
        Ok(Stage::Prerun(Chains::new(walkers, &self.stage_options(steps.map(|steps| steps / 4))).with_thin(thin)))
    }

    /// Fits vines to `points`, and starts the stage that samples from them.
    fn fit(&mut self, points: &[f64], walkers: Vec<Single>, target: &Target) -> Result<Stage, Fault> {
        let blocks = Arc::new(Block::fit_all(points, &self.layout, &self.recipe).ok_or_else(|| {
            Fault::Model(
                "no copula could be fitted, because the draws so far do not vary in every direction or have run off to \
                 infinity. Check that the posterior is proper, raise `prerun` and `keep`, or use another sampler"
                    .into(),
            )
        })?);
        let is_provisional = self.refits < self.recipe.most_refits;
        let options = self.stage_options(if is_provisional { Some(0) } else { self.options.warmup });
        if !is_provisional && self.recipe.is_independent() {
            let proposal = blocks[0].proposal.clone();
            let pilot = Batch::draw(&proposal, target, 1000, &mut options.rng("pilot", 0))?;
            return Ok(Stage::Last(
                Independence::new(proposal, &pilot, target, &options).with_thin(self.recipe.thin).into(),
            ));
        }
        let chain = |walker| CopulaChain::new(walker, blocks.clone(), &self.recipe, is_provisional);
        let chains = Chains::new(walkers.into_iter().map(chain).collect(), &options);
        Ok(match is_provisional {
            true => Stage::Refit(chains.with_thin(self.spacing(self.planned_steps(false, target.dimension())).0)),
            false => Stage::Last(chains.with_thin(self.recipe.thin).into()),
        })
    }

    /// Adds a stage's worth of points to the round, and hands the round over once it is complete.
    fn gather(&mut self, target: &Target) -> Result<Option<Vec<Vec<f64>>>, Fault> {
        let dimension = target.dimension();
        let (_, count) = self.spacing(self.planned_steps(matches!(self.stage, Stage::Prerun(_)), dimension));
        self.round.resize(self.options.chains, Vec::new());
        let left = count - self.round[0].len() / dimension;
        let sampler = self.current();
        let now = left.min((STAGE_COST / sampler.draw_cost(target)) as usize + 1);
        let chains = sampler.draw(target, now)?;
        self.round.iter_mut().zip(chains).for_each(|(points, draws)| points.extend(draws.points));
        Ok((now == left).then(|| std::mem::take(&mut self.round)))
    }

    fn end_round(&mut self, round: Vec<Vec<f64>>, target: &Target, story: &mut Story) -> Result<(), Fault> {
        let walkers = match &mut self.stage {
            Stage::Prerun(chains) => {
                let score = worst_geweke(&round, target.dimension());
                self.preruns += 1;
                story.push(format!("The prerun's largest Geweke score was {score:.1}."));
                if score > GEWEKE_LIMIT && self.preruns < MOST_PRERUNS {
                    chains.thin_more(2);
                    return Ok(());
                }
                chains.kernels().to_vec()
            }
            Stage::Refit(chains) => {
                let acceptance = CopulaChain::copula_acceptance(chains.kernels());
                self.refits += 1;
                story.push(format!(
                    "Refitted the vine, whose proposals were accepted {:.0}% of the time.",
                    100.0 * acceptance
                ));
                if acceptance > AMPLE_ACCEPTANCE {
                    self.recipe.most_refits = self.refits;
                }
                chains.kernels().iter().map(|chain| chain.walker.clone()).collect()
            }
            _ => return Ok(()),
        };
        let mut sample = std::mem::take(&mut self.sample);
        sample.extend(thinned(&round, target.dimension()));
        // More points than this cost more to fit than they improve the vine.
        let points = sample.chunks_exact(target.dimension());
        let stride = points.len().div_ceil(2 * self.recipe.keep);
        self.stage = self.fit(&points.step_by(stride).flatten().copied().collect::<Vec<_>>(), walkers, target)?;
        if matches!(self.stage, Stage::Refit(_)) {
            self.sample = sample;
        }
        Ok(())
    }

    /// The sampler whose draws are kept, once its stage has begun.
    fn keeper(&self) -> Option<&dyn Sampler> {
        match &self.stage {
            Stage::Ladder(backend) | Stage::Last(backend) => Some(backend.sampler()),
            _ => None,
        }
    }

    /// The sampler of the stage under way.
    fn current(&mut self) -> &mut dyn Sampler {
        match &mut self.stage {
            Stage::Ladder(backend) | Stage::Last(backend) => backend.sampler_mut(),
            Stage::Prerun(chains) => chains,
            Stage::Refit(chains) => chains,
            Stage::Unstarted => unreachable!("warm-up starts a stage before anything is drawn"),
        }
    }
}

/// A round's points, thinned to about twice their effective number, so that a fit does not take their likeness to
/// their neighbours for structure.
fn thinned(chains: &[Vec<f64>], dimension: usize) -> Vec<f64> {
    let summaries = summarize(&chains.iter().map(Vec::as_slice).collect::<Vec<_>>(), dimension);
    let effective = summaries.iter().map(|summary| summary.ess_bulk).sum::<f64>() / dimension as f64;
    let wanted = ((2.0 * effective) as usize).max(500).max(20 * dimension);
    let stride = (chains.len() * chains[0].len() / dimension / wanted).max(1);
    chains.iter().flat_map(|points| points.chunks_exact(dimension).step_by(stride)).flatten().copied().collect()
}

fn worst_geweke(chains: &[Vec<f64>], dimension: usize) -> f64 {
    let score = |points: &Vec<f64>, index: usize| {
        geweke(&points[index..].iter().step_by(dimension).copied().collect::<Vec<_>>())
    };
    chains.iter().flat_map(|points| (0..dimension).map(move |index| score(points, index).abs())).fold(0.0, f64::max)
}

impl Sampler for CopulaSampler {
    fn warm_up(&mut self, target: &Target, story: &mut Story) -> Result<bool, Fault> {
        if matches!(self.stage, Stage::Unstarted) {
            self.stage = self.begin(target, story)?;
        }
        let is_warm = self.current().warm_up(target, story)?;
        if self.keeper().is_some() || !is_warm {
            return Ok(is_warm);
        }
        if let Some(round) = self.gather(target)? {
            self.end_round(round, target, story)?;
        }
        Ok(false)
    }

    fn draw(&mut self, target: &Target, count: usize) -> Result<Vec<Draws>, Fault> {
        self.current().draw(target, count)
    }

    fn draw_cost(&self, target: &Target) -> f64 {
        self.keeper().map_or(0.0, |sampler| sampler.draw_cost(target))
    }

    fn thin_more(&mut self, factor: usize) -> bool {
        self.current().thin_more(factor)
    }

    fn review(&mut self, target: &Target, parameters: &[Summary]) -> Review {
        match self.current().review(target, parameters) {
            Review::Fail(problem) if matches!(self.stage, Stage::Ladder(_)) => {
                self.stage = Stage::Unstarted;
                Review::Retry(format!("{}, so a vine takes over from the Gaussian copula", problem.finding))
            }
            review => review,
        }
    }

    fn describe(&self) -> Description {
        let description = self.keeper().map(Sampler::describe).unwrap_or_default();
        match self.stage {
            Stage::Ladder(_) => description,
            _ => description
                .setting("start", if self.recipe.source == Source::Laplace { "laplace" } else { "mcmc" })
                .setting("keep", self.recipe.keep)
                .finding("refits", self.refits),
        }
    }
}

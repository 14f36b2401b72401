//! Warm-up for copula-based independence Metropolis-Hastings (Schmidl, Czado, Hug and Theis 2013).
//!
//! Where pilots have found a good copula, there is nothing to tune, and the run's own weights are its check. Otherwise
//! a local kernel makes a prerun, vines are fitted to that and perhaps refitted, and the two kinds of step are mixed.

use std::sync::Arc;

use nalgebra::DMatrix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::thinning::{best_thinning, independence_repeats};
use super::{Adaptation, Next, Seen, Settling, Window};
use crate::inference::diagnostics::{WeightQuality, geweke, summarize};
use crate::inference::drivers::chains::{Chain, Walker};
use crate::inference::drivers::{Context, Description, Draws, Review};
use crate::inference::explore::Pilot;
use crate::inference::findings::{Finding, Problem};
use crate::inference::kernels::{Independence, Local, LocalKind, Mixture, OnBlock};
use crate::inference::policy::thresholds::{GEWEKE_LIMIT, LEAST_ESS_FRACTION, LONGEST_REJECTION_RUN, PARETO_K_LIMIT};
use crate::inference::proposals::gaussian::Gaussian;
use crate::inference::proposals::{Batch, Copula, Scale, VineCopula, VineRecipe, describe_vines};
use crate::inference::target::{Block, State};
use crate::interface::density::Fault;

const MOST_PRERUNS: usize = 3;
/// Refitting stops once this share of the copula's proposals is accepted.
const AMPLE_ACCEPTANCE: f64 = 0.8;
const LEAST_LOCAL_SHARE: f64 = 0.1;
/// Independent proposals that a chain is given to leave the user's start.
const STEPS_FROM_INIT: usize = 20;

/// A local step, or else an independent proposal for each block in turn.
pub type Cimh = Walker<Mixture<Local, Vec<OnBlock<Independence>>>>;

/// Where the first vine's sample comes from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    /// A local kernel's run, of so many steps a chain or else until it has settled.
    Prerun(Option<usize>),
    Laplace,
}

/// How to get vines from chains.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipe {
    pub source: Source,
    /// The points that a prerun or a round of refitting adds to the sample.
    pub keep: usize,
    pub vine: VineRecipe,
    /// `r2`. Unless given, it follows how well the copula does.
    pub local_share: Option<f64>,
    pub local: LocalKind,
    pub delayed: bool,
    pub blocks: Vec<Vec<usize>>,
    /// `R`: steps a chain between refits.
    pub interval: usize,
    /// `S`.
    pub most_refits: usize,
}

#[derive(Serialize, Deserialize)]
enum Stage {
    /// Every proposal ignores the state. The chains have yet to take these steps.
    Independent {
        steps: usize,
        thin: usize,
    },
    Unstarted,
    Prerun(Settling),
    /// Collecting points for a fit, after so many preruns that had not settled.
    Sampling {
        unsettled: usize,
        thin: usize,
    },
    Last(Settling),
}

#[derive(Serialize, Deserialize)]
pub struct CopulaWarmup {
    /// Without one, a copula from pilots is all that is tried.
    recipe: Option<Recipe>,
    stage: Stage,
    is_repaired: bool,
    /// The points that vines are fitted to, end to end and with their repeats.
    sample: Vec<f64>,
    /// Fits to chains.
    fits: usize,
    quality: Option<WeightQuality>,
}

fn kernels(chains: &[Cimh]) -> impl Iterator<Item = &Independence> {
    chains.iter().flat_map(|chain| &chain.kernel.second).map(|block| &block.kernel)
}

/// The share of the independent proposals that were accepted.
fn acceptance(chains: &[Cimh]) -> f64 {
    let accepted: usize = kernels(chains).map(|kernel| kernel.tally.accepted).sum();
    accepted as f64 / kernels(chains).map(|kernel| kernel.tally.offered).sum::<usize>().max(1) as f64
}

impl CopulaWarmup {
    pub fn new(pilot: Option<Pilot>, recipe: Option<Recipe>, chains: &mut [Cimh], context: &Context) -> Self {
        let stage = pilot.map_or(Stage::Unstarted, |pilot| Self::adopt(pilot, chains, context));
        Self { recipe, stage, is_repaired: false, sample: Vec::new(), fits: 0, quality: None }
    }

    /// Chains that the user has not placed start at points of the pilot, drawn by their weights.
    fn adopt(pilot: Pilot, chains: &mut [Cimh], context: &Context) -> Stage {
        let (facts, options, mut rng) =
            (context.target.facts(), context.options, context.options.rng("pilot start", 0));
        let block = Arc::new(Block { coordinates: (0..facts.dimension).collect(), to_residuals: None });
        let repeats = independence_repeats(&pilot.batch.log_weights());
        let thin = best_thinning(facts, pilot.copula.cost() + facts.value_cost, 0.0, repeats);
        let starts: Vec<State> = chains.iter().map(|_| pilot.pick(&mut rng)).collect();
        let kernel = Independence::new(Arc::new(pilot.copula), None, true, facts);
        for (chain, start) in chains.iter_mut().zip(starts) {
            (chain.kernel.share, chain.kernel.second) =
                (0.0, vec![OnBlock { block: block.clone(), kernel: kernel.clone() }]);
            if options.initial.is_empty() {
                chain.state = start;
            }
        }
        Stage::Independent { steps: options.warmup.unwrap_or(STEPS_FROM_INIT * options.initial.len().min(1)), thin }
    }

    /// A window that spreads the points to keep over so many steps a chain, or that has this thinning.
    fn sampling(&mut self, recipe: &Recipe, steps: Result<usize, usize>, unsettled: usize, chains: usize) -> Next {
        let draws = recipe.keep.div_ceil(chains).min(steps.unwrap_or(usize::MAX));
        let thin = steps.map_or_else(|thin| thin, |steps| steps / draws);
        self.stage = Stage::Sampling { unsettled, thin };
        Next::Window(Window { draws, thin, shows_regions: false })
    }

    fn end_sampling(
        &mut self,
        recipe: &Recipe,
        chains: &mut [Cimh],
        round: &[Draws],
        context: &mut Context,
    ) -> Result<Next, Fault> {
        let dimension = context.target.dimension();
        let mut is_good = false;
        if let (&Stage::Sampling { unsettled, thin }, 0) = (&self.stage, self.fits) {
            let geweke = worst_geweke(round, dimension);
            context.findings.add(Finding::Prerun { geweke });
            if geweke > GEWEKE_LIMIT && unsettled + 1 < MOST_PRERUNS {
                return Ok(self.sampling(recipe, Err(2 * thin), unsettled + 1, chains.len()));
            }
        } else {
            context.findings.add(Finding::Refitted { acceptance: acceptance(chains) });
            is_good = acceptance(chains) > AMPLE_ACCEPTANCE;
        }
        self.sample.extend(thinned(round, dimension));
        // More points than this cost more to fit than they improve the vine.
        let points = self.sample.chunks_exact(dimension);
        let stride = points.len().div_ceil(2 * recipe.keep);
        let points: Vec<f64> = points.step_by(stride).flatten().copied().collect();
        self.fit(recipe, &points, is_good, chains, context)
    }

    /// Fits vines to `points`, and starts the stage that samples from them.
    fn fit(
        &mut self,
        recipe: &Recipe,
        points: &[f64],
        is_good: bool,
        chains: &mut [Cimh],
        context: &mut Context,
    ) -> Result<Next, Fault> {
        let mut blocks = fit_blocks(points, recipe, context).ok_or_else(|| {
            Fault::Model(
                "no copula could be fitted, because the draws so far do not vary in every direction or have run off to \
                 infinity. Check that the posterior is proper, raise `prerun` and `keep`, or use another sampler"
                    .into(),
            )
        })?;
        self.fits += 1;
        let is_last = is_good || self.fits > recipe.most_refits;
        if is_last && recipe.is_independent() {
            let copula = Arc::unwrap_or_clone(blocks.remove(0).kernel.copula);
            self.stage = Self::adopt(
                Pilot::draw(copula, context.target, &mut context.options.rng("vine pilot", 0))?,
                chains,
                context,
            );
        } else {
            let share = recipe.local_share.unwrap_or(if is_last { LEAST_LOCAL_SHARE } else { 0.5 });
            chains.iter_mut().for_each(|chain| (chain.kernel.share, chain.kernel.second) = (share, blocks.clone()));
            if !is_last {
                return Ok(self.sampling(recipe, Ok(recipe.interval), 0, chains.len()));
            }
            self.stage = Stage::Last(Settling::new(context.options.warmup));
        }
        self.sample = Vec::new();
        self.next(chains, Seen::default(), context)
    }

    /// What is wrong with the importance weights, if anything.
    fn gate(&mut self, chains: &[Cimh]) -> Option<Problem> {
        let log_weights: Vec<f64> = kernels(chains).flat_map(|kernel| &kernel.tally.log_weights).copied().collect();
        let WeightQuality { ess_fraction, pareto_k } = *self.quality.insert(WeightQuality::of(&log_weights));
        let longest = kernels(chains).map(|kernel| kernel.tally.longest_rejection_run).max().unwrap_or(0);
        let steps: usize = kernels(chains).map(|kernel| kernel.tally.offered).sum();
        if ess_fraction < LEAST_ESS_FRACTION {
            Some(Problem::UnevenWeights { ess_fraction })
        } else if pareto_k >= PARETO_K_LIMIT {
            Some(Problem::HeavyWeights { pareto_k })
        } else {
            let allowed = LONGEST_REJECTION_RUN * (steps as f64).log(1e4).max(1.0);
            (longest as f64 > allowed).then_some(Problem::RejectionRun { length: longest })
        }
    }
}

impl Recipe {
    /// Whether every proposal ignores the state, given that there is one block.
    pub fn is_independent(&self) -> bool {
        self.local_share == Some(0.0) && !self.delayed
    }
}

/// `None` if the points do not span their space.
fn fit_blocks(points: &[f64], recipe: &Recipe, context: &Context) -> Option<Vec<OnBlock<Independence>>> {
    let (facts, is_whole) = (context.target.facts(), recipe.blocks.len() == 1);
    let identity = DMatrix::identity(facts.dimension, facts.dimension);
    let inverse = Gaussian::fit(points, facts.dimension)?.factor.solve_lower_triangular(&identity)?;
    let precision = inverse.tr_mul(&inverse);
    let points = DMatrix::from_column_slice(facts.dimension, points.len() / facts.dimension, points);
    let fit = |coordinates: &Vec<usize>| {
        let rows = precision.select_rows(coordinates);
        let to_residuals =
            if is_whole { identity.clone() } else { rows.select_columns(coordinates).cholesky()?.solve(&rows) };
        let (residuals, size) = (&to_residuals * &points, coordinates.len());
        let copula = Copula::Vine(Box::new(VineCopula::fit(residuals.as_slice(), size, &recipe.vine)?));
        let scale = Scale::Full(Gaussian::fit(residuals.as_slice(), size)?.factor);
        let kernel = Independence::new(
            Arc::new(copula),
            recipe.delayed.then(|| Local::new(recipe.local, scale)),
            is_whole,
            facts,
        );
        let coordinates = if is_whole { (0..size).collect() } else { coordinates.clone() };
        Some(OnBlock { block: Arc::new(Block { coordinates, to_residuals: Some(to_residuals) }), kernel })
    };
    recipe.blocks.par_iter().map(fit).collect()
}

/// A round's points, thinned to about twice their effective number, so that a fit does not take their likeness to
/// their neighbours for structure.
fn thinned(round: &[Draws], dimension: usize) -> impl Iterator<Item = f64> {
    let summaries = summarize(&round.iter().map(|draws| &draws.points[..]).collect::<Vec<_>>(), dimension);
    let effective = summaries.iter().map(|summary| summary.ess_bulk).sum::<f64>() / dimension as f64;
    let wanted = ((2.0 * effective) as usize).max(500).max(20 * dimension);
    let stride = (round.len() * round[0].len() / wanted).max(1);
    round.iter().flat_map(move |draws| draws.points.chunks_exact(dimension).step_by(stride)).flatten().copied()
}

fn worst_geweke(round: &[Draws], dimension: usize) -> f64 {
    let score = |draws: &Draws, index: usize| {
        geweke(&draws.points[index..].iter().step_by(dimension).copied().collect::<Vec<_>>())
    };
    round.iter().flat_map(|draws| (0..dimension).map(move |index| score(draws, index).abs())).fold(0.0, f64::max)
}

impl Adaptation<Cimh> for CopulaWarmup {
    fn next(&mut self, chains: &mut [Cimh], seen: Seen, context: &mut Context) -> Result<Next, Fault> {
        if let Stage::Independent { steps, thin } = &mut self.stage {
            let now = (*steps).min(1000);
            *steps -= now;
            return Ok(if now > 0 {
                Next::Window(Window { draws: 1, thin: now, shows_regions: false })
            } else {
                Next::Ready { thin: *thin }
            });
        }
        let recipe = self.recipe.clone().expect("only a recipe leads to the other stages");
        match (&mut self.stage, recipe.source) {
            (Stage::Prerun(settling), Source::Prerun(steps)) => Ok(match settling.next(chains, seen, context)? {
                Next::Ready { thin } => {
                    self.sampling(&recipe, steps.map(|steps| steps - steps / 4).ok_or(thin), 0, chains.len())
                }
                window => window,
            }),
            (Stage::Sampling { .. }, _) => self.end_sampling(&recipe, chains, &seen.draws, context),
            (Stage::Last(settling), _) => {
                if recipe.local_share.is_none() && !seen.draws.is_empty() {
                    // Where the copula is seldom accepted, the local kernel takes over most of the work.
                    let share = (1.0 - LEAST_LOCAL_SHARE - 2.0 * acceptance(chains)).max(LEAST_LOCAL_SHARE);
                    chains.iter_mut().for_each(|chain| chain.kernel.share = share);
                }
                settling.next(chains, seen, context)
            }
            (_, Source::Prerun(steps)) => {
                chains.iter_mut().for_each(|chain| chain.kernel.share = 1.0);
                self.stage = Stage::Prerun(Settling::new(steps.map(|steps| steps / 4)));
                self.next(chains, seen, context)
            }
            (_, Source::Laplace) => {
                let mut points = vec![0.0; recipe.keep * context.target.dimension()];
                context.landscape.cover(20).fill(&mut context.options.rng("laplace sample", 0), &mut points);
                self.fit(&recipe, &points, false, chains, context)
            }
        }
    }

    fn review(&mut self, chains: &mut [Cimh], context: &mut Context) -> Result<Review, Fault> {
        let is_gated = matches!(self.stage, Stage::Independent { .. });
        let Some(problem) = is_gated.then(|| self.gate(chains)).flatten() else { return Ok(Review::Pass) };
        if !std::mem::replace(&mut self.is_repaired, true) {
            let records: Vec<&Batch> = kernels(chains).map(|kernel| &kernel.tally.records).collect();
            let offered = kernels(chains).map(|kernel| kernel.tally.offered).sum();
            if let Some(pilot) = Pilot::repair(&chains[0].kernel.second[0].kernel.copula, &records, offered, context)? {
                self.stage = Self::adopt(pilot, chains, context);
                return Ok(Review::Retry(problem));
            }
        }
        if self.recipe.is_none() || self.fits > 0 {
            return Ok(Review::Fail(problem));
        }
        (self.stage, self.quality) = (Stage::Unstarted, None);
        Ok(Review::Retry(problem))
    }

    fn describe(&self, chains: &[Cimh]) -> Description {
        let Mixture { first: local, second: blocks, share } = &chains[0].kernel;
        let vines = blocks.iter().filter_map(|OnBlock { block, kernel }| match &*kernel.copula {
            Copula::Vine(vine) => Some((&**vine, &block.coordinates[..])),
            Copula::Gaussian(_) => None,
        });
        let mut description = match blocks.first().map(|block| &*block.kernel.copula) {
            Some(Copula::Gaussian(copula)) => copula.describe(),
            Some(Copula::Vine(vine)) => {
                describe_vines(vines).setting("r1", (1.0 - share) * (1.0 - vine.heavy_share)).setting("r2", *share)
            }
            None => Cimh::describe(chains),
        };
        if let Some(recipe) = self.recipe.as_ref().filter(|_| self.fits > 0) {
            description = (description
                .setting("start", if recipe.source == Source::Laplace { "laplace" } else { "mcmc" }))
            .setting("keep", recipe.keep)
            .setting("local", local.name())
            .setting("delayed", recipe.delayed)
            .finding("refits", self.fits - 1)
            .finding("copula_acceptance", acceptance(chains));
        }
        let Some(quality) = self.quality else { return description };
        (description.finding("importance_ess_fraction", quality.ess_fraction).finding("pareto_k", quality.pareto_k))
            .finding("longest_rejection_run", kernels(chains).map(|kernel| kernel.tally.longest_rejection_run).max())
    }
}

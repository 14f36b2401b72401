//! Uses for a cheap stand-in for the density: screening candidates, or sampling it and correcting the result.

use std::collections::VecDeque;

use rand::RngExt;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::estimator::Estimator;
use super::quantile;
use super::rows::spread;
use crate::inference::diagnostics::WeightQuality;
use crate::inference::drivers::chains::{Chain, Chains, Walker};
use crate::inference::drivers::{Context, Description, Draws, Review};
use crate::inference::findings::Problem;
use crate::inference::kernels::metropolis::{Hastings, Ratio};
use crate::inference::kernels::{Kernel, Local};
use crate::inference::options::Options;
use crate::inference::policy::thresholds::PARETO_K_LIMIT;
use crate::inference::samplers::settings::{Settings, name_of};
use crate::inference::target::{Probe, State, Surface, Target};
use crate::interface::density::{Fault, Part, Rng};
use crate::interface::facts::Facts;
use crate::math::log_sums::log_mean_exp;

/// The samplers that can use a surrogate.
pub const USERS: [&str; 7] = ["abc", "am", "exchange", "mala", "mcmh", "pseudo_marginal", "rwmh"];
/// The share of steps that ignore the surrogate, so that chains also reach what it wrongly rules out.
const UNSCREENED: f64 = 0.05;
/// Points of the surrogate's chain that are weighed together.
const BATCH: usize = 64;
const PILOT_BATCHES: usize = 4;
/// The most weights of a chain that the final review reads.
const REVIEWED: usize = 20_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Ignore,
    /// Delayed acceptance (Christen and Fox 2005).
    Screen,
    /// Importance sampling (Vihola, Helske and Franks 2020).
    Correct,
}

impl Role {
    const NAMES: [(&str, Self); 3] = [("ignore", Self::Ignore), ("screen", Self::Screen), ("correct", Self::Correct)];

    pub fn read(settings: &mut Settings) -> Result<Option<Self>, String> {
        settings.choice("surrogate", &Self::NAMES)
    }

    /// For a sampler that has no weights to correct with.
    pub fn read_screening(settings: &mut Settings) -> Result<Option<Self>, String> {
        settings.choice("surrogate", &Self::NAMES[..2])
    }

    pub fn settle(asked: Option<Self>, facts: &Facts) -> Result<Self, Fault> {
        match asked {
            Some(Self::Screen | Self::Correct) if !facts.has_surrogate => {
                Err(Fault::Model("the setting `surrogate` needs a function that is marked `@surrogate`".into()))
            }
            Some(role) => Ok(role),
            None => Ok(if facts.has_surrogate { Self::Screen } else { Self::Ignore }),
        }
    }

    pub fn describe(self) -> Description {
        Description::default().setting("surrogate", name_of(&Self::NAMES, self))
    }

    fn add_to(self, mut description: Description) -> Description {
        description.settings.extend(self.describe().settings);
        description
    }
}

/// Whether this step is screened.
pub fn is_consulted(rng: &mut Rng) -> bool {
    rng.random::<f64>() >= UNSCREENED
}

struct Cheap<'p, 't, 'a>(&'p mut Probe<'t, 'a>);

impl Surface for Cheap<'_, '_, '_> {
    fn value(&mut self, point: &[f64]) -> Result<f64, Fault> {
        self.0.value_of(Part::Surrogate, point)
    }

    fn gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        self.0.gradient_of(Part::Surrogate, point, gradient)
    }
}

/// A step on the surrogate is a proposal for the posterior, which is evaluated only if that step moves.
#[derive(Serialize, Deserialize)]
pub struct Screened {
    exact: Walker<Local>,
    /// At the same point.
    cheap: Walker<Local>,
}

impl Screened {
    pub fn all(chains: Vec<Walker<Local>>, target: &Target) -> Result<Vec<Self>, Fault> {
        let screened = |exact: Walker<Local>| {
            let state = State::at(exact.state.point.clone(), &mut Cheap(&mut target.probe()))?;
            Ok(Self { cheap: Walker { kernel: exact.kernel.clone(), state }, exact })
        };
        chains.into_iter().map(screened).collect()
    }
}

impl Chain for Screened {
    fn step(&mut self, probe: &mut Probe, rng: &mut Rng, adapting: bool) -> Result<f64, Fault> {
        let Self { exact, cheap } = self;
        if !is_consulted(rng) {
            let acceptance = exact.step(probe, rng, adapting)?;
            cheap.state.move_to(&exact.state.point, Cheap(probe).value(&exact.state.point)?);
            return Ok(acceptance);
        }
        let before = cheap.state.log_density;
        if before.is_finite() {
            cheap.kernel.step(&mut cheap.state, &mut Cheap(probe), rng, adapting)?;
        }
        if cheap.state.point == exact.state.point {
            return Ok(0.0);
        }
        let value = probe.value(&cheap.state.point)?;
        let ratio = Ratio::new(exact.state.log_density, value, Hastings::densities(cheap.state.log_density, before));
        if ratio.accept(rng) {
            exact.state.move_to(&cheap.state.point, value);
        } else {
            cheap.state.move_to(&exact.state.point, before);
        }
        Ok(ratio.probability())
    }

    fn record(&mut self, acceptance: f64, draws: &mut Draws) {
        self.exact.record(acceptance, draws);
    }

    fn step_cost(&self, facts: &Facts) -> f64 {
        0.5 * self.exact.step_cost(facts) + 30.0
    }

    fn describe(chains: &[Self]) -> Description {
        Role::Screen.add_to(chains[0].cheap.kernel.describe())
    }
}

/// A chain on the surrogate, each of whose points is repeated about as often as its importance weight says. The rows
/// then have equal weight, and ordinary tools see the repeats as autocorrelation.
#[derive(Serialize, Deserialize)]
pub struct Corrected {
    local: Local,
    cheap: State,
    /// For a likelihood that can only be estimated.
    estimator: Option<Estimator>,
    /// The weight that is worth one row.
    log_unit: f64,
    /// How many more rows the current point is owed.
    credit: f64,
    current: State,
    /// Points to come, with their log weights.
    waiting: VecDeque<(State, f64)>,
    log_weights: Vec<f64>,
}

impl Corrected {
    pub fn chains(
        chains: Vec<Walker<Local>>,
        estimator: Option<Estimator>,
        thin: Option<usize>,
        &Context { target, options, .. }: &Context,
    ) -> Result<Chains<Self>, Fault> {
        let corrected = |(index, Walker { kernel: mut local, state }): (usize, Walker<Local>)| {
            let (mut probe, mut rng) = (target.probe(), options.rng("surrogate", index));
            let mut cheap = State::at(state.point.clone(), &mut Cheap(&mut probe))?;
            for _ in 0..500 + 200 * target.dimension() {
                local.step(&mut cheap, &mut Cheap(&mut probe), &mut rng, true)?;
            }
            let (estimator, waiting, log_weights) = (estimator.clone(), VecDeque::new(), Vec::new());
            let mut chain =
                Self { local, cheap, estimator, log_unit: 0.0, credit: 0.0, current: state, waiting, log_weights };
            (0..PILOT_BATCHES).try_for_each(|_| chain.weigh_batch(&mut probe, &mut rng, true))?;
            let log_mean = log_mean_exp(&chain.log_weights);
            // One huge weight must not make every later row cost hundreds of points.
            let ample = quantile(chain.log_weights.iter().copied(), 0.9);
            chain.log_unit = if ample.is_finite() { log_mean.min(ample) } else { log_mean };
            chain.log_unit.is_finite().then_some(chain).ok_or_else(|| {
                Fault::Model("the surrogate and the posterior have no points in common; use surrogate=screen".into())
            })
        };
        let chains: Vec<Self> = chains.into_par_iter().enumerate().map(corrected).collect::<Result<_, _>>()?;
        // With such weights warm-up would never settle, and the review is about to refuse them anyway.
        let warmup = options.warmup.or((Self::quality(&chains).pareto_k >= PARETO_K_LIMIT).then_some(0));
        Ok(Chains::new(chains, thin, &Options { warmup, ..options.clone() }))
    }

    fn weighing_cost(&self, facts: &Facts) -> f64 {
        facts.value_cost + self.estimator.as_ref().map_or(0.0, Estimator::cost)
    }

    /// Steps on the surrogate between points that are weighed.
    fn spacing(&self) -> usize {
        4 + 4 * self.cheap.point.len()
    }

    fn weigh_batch(&mut self, probe: &mut Probe, rng: &mut Rng, adapting: bool) -> Result<(), Fault> {
        let mut batch = Vec::with_capacity(BATCH);
        for _ in 0..BATCH {
            for _ in 0..self.spacing() {
                self.local.step(&mut self.cheap, &mut Cheap(probe), rng, adapting)?;
            }
            batch.push((self.cheap.clone(), -self.cheap.log_density));
        }
        spread(&mut batch, (1, self.weighing_cost(probe.facts())), probe, rng, |batch, probe, rng| {
            for (state, log_weight) in batch {
                state.log_density = probe.value_of(Part::Tractable, &state.point)?;
                let estimate =
                    self.estimator.as_ref().map(|estimator| estimator.log_estimate(&state.point, probe, rng));
                *log_weight += state.log_density + estimate.transpose()?.unwrap_or(0.0);
            }
            Ok(())
        })?;
        self.log_weights.extend(batch.iter().map(|point| point.1).take(REVIEWED - self.log_weights.len()));
        self.waiting.extend(batch);
        Ok(())
    }

    fn quality(chains: &[Self]) -> WeightQuality {
        WeightQuality::of(&chains.iter().flat_map(|chain| &chain.log_weights).copied().collect::<Vec<_>>())
    }
}

impl Chain for Corrected {
    /// Returns 1 on reaching a new point.
    fn step(&mut self, probe: &mut Probe, rng: &mut Rng, adapting: bool) -> Result<f64, Fault> {
        self.credit -= 1.0;
        let is_spent = self.credit <= 0.0;
        while self.credit <= 0.0 {
            match self.waiting.pop_front() {
                Some((state, log_weight)) => {
                    (self.current, self.credit) = (state, self.credit + (log_weight - self.log_unit).exp());
                }
                None => self.weigh_batch(probe, rng, adapting)?,
            }
        }
        Ok(f64::from(is_spent))
    }

    fn record(&mut self, acceptance: f64, draws: &mut Draws) {
        draws.push(&self.current.point, self.current.log_density, &[acceptance]);
    }

    fn step_cost(&self, facts: &Facts) -> f64 {
        2.0 * self.weighing_cost(facts) + 50.0 * self.spacing() as f64
    }

    fn review(chains: &[Self]) -> Review {
        let pareto_k = Self::quality(chains).pareto_k;
        if pareto_k < PARETO_K_LIMIT { Review::Pass } else { Review::Fail(Problem::NarrowSurrogate { pareto_k }) }
    }

    fn describe(chains: &[Self]) -> Description {
        let WeightQuality { ess_fraction, pareto_k } = Self::quality(chains);
        let description = match &chains[0].estimator {
            Some(estimator) => estimator.describe(Description::default()),
            None => chains[0].local.describe(),
        };
        Role::Correct.add_to(description).finding("importance_ess_fraction", ess_fraction).finding("pareto_k", pareto_k)
    }
}

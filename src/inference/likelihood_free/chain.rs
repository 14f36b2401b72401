//! The Metropolis chain of `pseudo_marginal`, `bsl`, `exchange` and `mcmh`, whose acceptance ratio is random.

use serde::{Deserialize, Serialize};

use super::auxiliary::Auxiliary;
use super::estimator::Estimator;
use super::proposer::{Candidate, PROPOSAL_COST, Proposer};
use super::rows::Rows;
use super::surrogate::{self, Role};
use crate::inference::drivers::chains::{Chain, Walker};
use crate::inference::drivers::{Description, Draws};
use crate::inference::kernels::metropolis::{Hastings, Ratio};
use crate::inference::kernels::{Learning, Local, LocalKind};
use crate::inference::proposals::Scale;
use crate::inference::target::{Probe, State};
use crate::interface::density::{Fault, Part, Rng};
use crate::interface::facts::Facts;

#[derive(Clone, Serialize, Deserialize)]
pub enum Likelihood {
    Estimated(Estimator),
    Unnormalized(Auxiliary),
}

impl Likelihood {
    pub fn rows(&self) -> &Rows {
        match self {
            Self::Estimated(estimator) => &estimator.rows,
            Self::Unnormalized(auxiliary) => &auxiliary.rows,
        }
    }

    /// The log of a fresh estimate, or of the density without its constant.
    pub fn at(&self, point: &[f64], probe: &mut Probe, rng: &mut Rng) -> Result<f64, Fault> {
        match self {
            Self::Estimated(estimator) => estimator.log_estimate(point, probe, rng),
            Self::Unnormalized(auxiliary) => auxiliary.score(point, probe),
        }
    }

    /// Rough nanoseconds a step.
    pub fn cost(&self) -> f64 {
        match self {
            Self::Estimated(estimator) => estimator.cost(),
            Self::Unnormalized(auxiliary) => auxiliary.cost(),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NoisyChain {
    pub(super) likelihood: Likelihood,
    pub(super) proposer: Proposer,
    /// With the terms that can be evaluated.
    pub(super) state: State,
    /// What `Likelihood::at` gave on arrival. A fresh estimate in its place would change the posterior.
    pub(super) log_likelihood: f64,
    /// The surrogate posterior's log density, if that screens the candidates.
    screen: Option<f64>,
    #[serde(skip)]
    candidate: Candidate,
}

impl NoisyChain {
    pub(super) fn new(likelihood: Likelihood, proposer: Proposer, state: State, log_likelihood: f64) -> Self {
        Self { likelihood, proposer, state, log_likelihood, screen: None, candidate: Candidate::default() }
    }

    pub(super) fn start_screening(&mut self, probe: &mut Probe) -> Result<(), Fault> {
        probe.value_of(Part::Surrogate, &self.state.point).map(|value| self.screen = Some(value))
    }

    /// Random walks at the chains' points, and the estimator that they share.
    pub(super) fn into_walkers(chains: Vec<Self>) -> (Vec<Walker<Local>>, Option<Estimator>) {
        let estimator = match &chains[0].likelihood {
            Likelihood::Estimated(estimator) => Some(estimator.clone()),
            Likelihood::Unnormalized(_) => None,
        };
        let walker = |Self { proposer, state, .. }| Walker {
            kernel: Local::new(LocalKind::Walk(Learning::Haario), Scale::Full(proposer.shape.factor)),
            state,
        };
        (chains.into_iter().map(walker).collect(), estimator)
    }

    /// Returns the acceptance probability. The candidate's estimate draws on `luck`, if that is given.
    pub(super) fn advance(&mut self, luck: Option<&mut Rng>, probe: &mut Probe, rng: &mut Rng) -> Result<f64, Fault> {
        let mut hastings = self.proposer.propose(&self.state.point, &mut self.candidate, rng);
        let candidate = &self.candidate.point[..];
        let tractable = probe.value_of(Part::Tractable, candidate)?;
        if !tractable.is_finite() {
            return Ok(0.0);
        }
        let screen = self.screen.map(|_| probe.value_of(Part::Surrogate, candidate)).transpose()?;
        if let Some((here, there)) = self.screen.zip(screen).filter(|_| surrogate::is_consulted(rng)) {
            if !Ratio::new(here, there, hastings).accept(rng) {
                return Ok(0.0);
            }
            hastings = Hastings::densities(there, here);
        }
        let log_likelihood = self.likelihood.at(candidate, probe, luck.unwrap_or(&mut *rng))?;
        let constants = match &mut self.likelihood {
            Likelihood::Unnormalized(auxiliary) if log_likelihood.is_finite() => {
                auxiliary.log_ratio([&self.state.point, candidate], &self.proposer.shape, probe, rng)?
            }
            _ => 0.0,
        };
        let current = self.state.log_density + self.log_likelihood;
        let ratio = Ratio::new(current, tractable + log_likelihood + constants, hastings);
        if ratio.accept(rng) {
            if let Likelihood::Unnormalized(auxiliary) = &mut self.likelihood
                && !auxiliary.arrive(candidate, probe, rng)?
            {
                return Ok(0.0);
            }
            self.state.move_to(candidate, tractable);
            (self.log_likelihood, self.screen) = (log_likelihood, screen);
        }
        Ok(ratio.probability())
    }
}

impl Chain for NoisyChain {
    fn step(&mut self, probe: &mut Probe, rng: &mut Rng, _: bool) -> Result<f64, Fault> {
        self.advance(None, probe, rng)
    }

    fn record(&mut self, acceptance: f64, draws: &mut Draws) {
        draws.push(&self.state.point, self.state.log_density, &[acceptance]);
    }

    fn step_cost(&self, facts: &Facts) -> f64 {
        PROPOSAL_COST + facts.value_cost + self.likelihood.cost()
    }

    fn tune(chains: &mut [Self], window: &[Draws]) -> bool {
        let points: Vec<f64> = window.iter().flat_map(|draws| &draws.points).copied().collect();
        chains.iter_mut().for_each(|chain| chain.proposer.learn(&points));
        true
    }

    fn describe(chains: &[Self]) -> Description {
        let description = chains[0].screen.map_or_else(Description::default, |_| Role::Screen.describe());
        match &chains[0].likelihood {
            Likelihood::Estimated(estimator) => estimator.describe(description),
            Likelihood::Unnormalized(auxiliary) => auxiliary.describe(description),
        }
    }
}

//! `abc`: approximate Bayesian computation, which keeps the parameters whose simulations come near the data.
//!
//! Each chain is its own population. When more draws are needed, a fresh generation goes to the same tolerance.

mod chain;
mod drift;
mod generation;
mod particle;
mod prior;

use serde::{Deserialize, Serialize};

pub use self::chain::AbcChain;
use self::generation::Generation;
use self::particle::{Closeness, Metric, Mover};
use self::prior::Prior;
use super::quantile;
use super::surrogate::Role;
use crate::inference::drivers::chains::Chains;
use crate::inference::drivers::populations::{Evolution, Populations};
use crate::inference::drivers::{Context, Description, Draws, Review};
use crate::inference::findings::{Finding, Problem};
use crate::inference::samplers::Builder;
use crate::inference::samplers::limits::check_particles;
use crate::inference::samplers::settings::{Settings, name_of};
use crate::inference::target::{Probe, Target};
use crate::interface::density::{Fault, Rng};
use crate::interface::facts::Facts;

/// The acceptance rate at which a tolerance that the user has given is taken to be out of reach.
const HOPELESS: f64 = 2e-4;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Method {
    Smc,
    Rejection,
    Mcmc,
    Annealing,
}

const METHODS: [(&str, Method); 4] =
    [("smc", Method::Smc), ("rejection", Method::Rejection), ("mcmc", Method::Mcmc), ("annealing", Method::Annealing)];

#[derive(Serialize, Deserialize)]
struct Plan {
    method: Method,
    prior: Prior,
    metric: Metric,
    particles: usize,
    /// The share of the particles that survive each fall of the tolerance.
    keep: f64,
    /// The descent ends here, or else when moves are accepted less often than `acceptance`.
    goal: Option<Closeness>,
    acceptance: f64,
    /// The user has not said where to end, so the descent also goes on while the posterior drifts.
    must_settle: bool,
    /// An earlier generation has reached the goal.
    is_proven: bool,
}

impl Plan {
    fn mover(&self, closeness: Closeness, gate: f64) -> Mover<'_> {
        Mover { metric: &self.metric, closeness, gate }
    }

    /// The distance within which the share `acceptance` of the prior's simulations fall.
    fn rejection_tolerance(&self, probe: &mut Probe, rng: &mut Rng) -> Result<f64, Fault> {
        let pilot = self.prior.particles((50.0 / self.acceptance) as usize, &self.metric, probe, rng)?;
        let nearest = quantile(pilot.iter().map(|particle| particle.distance), self.acceptance);
        Ok(self.metric.prior_distances.last().map_or(nearest, |farthest| nearest.min(*farthest)))
    }
}

pub fn configure(settings: &mut Settings) -> Result<Builder, String> {
    let method = settings.choice("method", &METHODS)?.unwrap_or(Method::Smc);
    let (tolerance, inflated) = (settings.number("tolerance", 0.0..=1e12)?, settings.number("inflated", 0.0..=1e12)?);
    let (particles, keep) = (settings.number("particles", 100..=1_000_000)?, settings.number("keep", 0.2..=0.95)?);
    let (acceptance, are_scaled) =
        (settings.number("acceptance", 1e-5..=0.9)?, settings.flag("scaled")?.unwrap_or(true));
    let (role, thin) = (Role::read_screening(settings)?, settings.thin()?);
    let misfit = match method {
        _ if method != Method::Mcmc && (inflated.is_some() || thin.is_some()) => {
            "`inflated` and `thin` need method=mcmc"
        }
        _ if inflated.is_some() && inflated < tolerance => "`inflated` must be at least `tolerance`",
        Method::Rejection | Method::Annealing if keep.is_some() => "`keep` needs method=smc or method=mcmc",
        Method::Rejection if role == Some(Role::Screen) => "method=rejection cannot use a surrogate",
        Method::Annealing if tolerance == Some(0.0) => "method=annealing needs a tolerance above 0",
        _ => "",
    };
    if !misfit.is_empty() {
        return Err(format!("abc: {misfit}"));
    }
    let must_settle = tolerance.or(inflated).or(acceptance).is_none();
    let acceptance = acceptance.unwrap_or(match method {
        Method::Mcmc if inflated.is_none() => 0.1,
        _ if tolerance.or(inflated).is_some() => HOPELESS,
        Method::Annealing => 0.05,
        Method::Rejection => 0.01,
        _ => 0.015,
    });
    let goal =
        inflated.or(tolerance).map(if method == Method::Annealing { Closeness::Decaying } else { Closeness::Within });
    let particles = particles.unwrap_or(if method == Method::Mcmc { 250 } else { 1000 });
    Ok(Box::new(move |context| {
        let (target, options) = (context.target, context.options);
        check_particles(target, "abc", particles)?;
        let has_surrogate = Role::settle(role, target.facts())? == Role::Screen && method != Method::Rejection;
        let (prior, mut probe, mut rng) = (Prior::new(target, options)?, target.probe(), options.rng("abc", 0));
        let (metric, keep) = (prior.metric(are_scaled, has_surrogate, &mut probe, &mut rng)?, keep.unwrap_or(0.5));
        let mut plan = Plan { method, prior, metric, particles, keep, goal, acceptance, must_settle, is_proven: false };
        if method == Method::Rejection && goal.is_none() {
            plan.goal = Some(Closeness::Within(plan.rejection_tolerance(&mut probe, &mut rng)?));
        }
        let mut generation = Generation::begin(&plan, options.chains, &mut probe, &mut rng)?;
        if method != Method::Mcmc {
            let abc = Abc { plan, generation, rng, generations: 0, draw_cost: 0.0, problem: None };
            return Ok(Populations::new(abc, options.chains).into());
        }
        generation.finish(&plan, &mut probe, &mut rng)?;
        let (reached, stages) = (generation.closeness.width(), generation.stages);
        if inflated.is_some_and(|inflated| reached > inflated) {
            return Err(Fault::Model(format!("abc: too few simulations come nearer than {reached}; raise `inflated`")));
        }
        if generation.is_drifting {
            let [cause, advice] = Problem::ToleranceUnsettled.explanation();
            return Err(Fault::Model(format!("abc: {}. {cause} {advice}", Problem::ToleranceUnsettled)));
        }
        context.findings.add(Finding::Evolved { size: particles, stages });
        Ok(Chains::new(AbcChain::all(generation, &plan, tolerance), thin, options).into())
    }))
}

#[derive(Serialize, Deserialize)]
pub struct Abc {
    plan: Plan,
    generation: Generation,
    rng: Rng,
    /// Those that have been handed over.
    generations: usize,
    draw_cost: f64,
    /// Why the first generation ended too soon, if it did.
    problem: Option<Problem>,
}

impl Evolution for Abc {
    const STATISTICS: &[&str] = &["accept_stat__", "distance__"];

    fn warm_up(&mut self, context: &mut Context) -> Result<bool, Fault> {
        let (Self { plan, generation, rng, .. }, mut probe) = (&mut *self, context.target.probe());
        generation.advance(plan, &mut probe, rng)?;
        if generation.is_done {
            let Generation { closeness, acceptance, stages, work, is_drifting, .. } = *generation;
            let missed = plan.goal.replace(closeness).filter(|&goal| goal != closeness && !plan.must_settle);
            let missed = missed.map(|goal| Problem::ToleranceOutOfReach { tolerance: goal.width() });
            (plan.acceptance, plan.is_proven, plan.must_settle) = (plan.acceptance.min(acceptance) / 10.0, true, false);
            context.findings.add(Finding::Evolved { size: plan.particles, stages: stages.max(1) });
            self.draw_cost =
                work as f64 * plan.prior.cost(&plan.metric, &probe) / generation.particles().count() as f64;
            self.problem = missed.or(is_drifting.then_some(Problem::ToleranceUnsettled));
        }
        Ok(self.plan.is_proven)
    }

    fn next_block(&mut self, target: &Target) -> Result<Vec<Draws>, Fault> {
        let (mut probe, chains, mut is_used) =
            (target.probe(), self.generation.populations.len(), self.generations > 0);
        // By bad luck a generation can stop short of what the first one reached.
        while std::mem::take(&mut is_used) || Some(self.generation.closeness) != self.plan.goal {
            self.generation = Generation::begin(&self.plan, chains, &mut probe, &mut self.rng)?;
            self.generation.finish(&self.plan, &mut probe, &mut self.rng)?;
        }
        self.generations += 1;
        let mut block = vec![Draws::default(); chains];
        for (draws, population) in block.iter_mut().zip(&self.generation.populations) {
            for particle in &population.particles {
                draws.push(
                    &particle.state.point,
                    particle.state.log_density,
                    &[self.generation.acceptance, particle.distance],
                );
            }
        }
        Ok(block)
    }

    fn draw_cost(&self, _: &Facts) -> f64 {
        self.draw_cost
    }

    fn review(&mut self, _: &Facts) -> Review {
        self.problem.clone().map_or(Review::Pass, Review::Fail)
    }

    fn describe(&self) -> Description {
        let Generation { closeness, acceptance, stages, .. } = self.generation;
        let key = if matches!(closeness, Closeness::Ranked(_)) { "temperature" } else { "tolerance" };
        (Description { approximate: closeness.caveat(), ..self.plan.metric.describe() })
            .setting("method", name_of(&METHODS, self.plan.method))
            .setting(key, closeness.width())
            .setting("particles", self.plan.particles)
            .finding("acceptance", acceptance)
            .finding("stages", stages)
            .finding("generations", self.generations)
    }
}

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
use crate::inference::diagnostics::{Problem, Summary};
use crate::inference::samplers::Builder;
use crate::inference::samplers::parts::chains::{Chains, read_thin};
use crate::inference::samplers::parts::limits::check_particles;
use crate::inference::samplers::sampler::{Description, Draws, Review, Sampler, Story};
use crate::inference::samplers::settings::{Settings, name_of};
use crate::inference::target::{Probe, Target};
use crate::interface::density::{Fault, Rng};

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
    let (role, thin) = (Role::read_screening(settings)?, read_thin(settings)?);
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
    Ok(Box::new(move |target, options, story| {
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
            return Ok(Abc { plan, generation, rng, used: 0, generations: 1, draw_cost: 0.0, problem: None }.into());
        }
        generation.finish(&plan, &mut probe, &mut rng)?;
        let (reached, stages) = (generation.closeness.width(), generation.stages);
        if inflated.is_some_and(|inflated| reached > inflated) {
            return Err(Fault::Model(format!("abc: too few simulations come nearer than {reached}; raise `inflated`")));
        }
        if generation.is_drifting {
            let Problem { finding, cause, advice, .. } = unsettled();
            return Err(Fault::Model(format!("abc: {finding}. {cause} {advice}")));
        }
        story.push(format!("Found the inflated tolerance and the chains' starts in {stages} stages of SMC."));
        Ok(Chains::new(AbcChain::all(generation, &plan, tolerance), options).with_thin(thin).into())
    }))
}

#[derive(Serialize, Deserialize)]
pub struct Abc {
    plan: Plan,
    generation: Generation,
    rng: Rng,
    /// Particles of each population that have been handed over.
    used: usize,
    generations: usize,
    draw_cost: f64,
    /// Why the first generation ended too soon, if it did.
    problem: Option<Problem>,
}

fn out_of_reach(tolerance: f64) -> Problem {
    Problem {
        finding: format!("the tolerance of {tolerance} was not reached"),
        parameters: Vec::new(),
        cause: "Too few simulations come that near the data.".into(),
        advice: "Raise `tolerance` or leave it out, use fewer summaries, or lower `acceptance` to search longer."
            .into(),
    }
}

fn unsettled() -> Problem {
    Problem {
        finding: "the posterior was still changing at the lowest tolerance within reach".into(),
        parameters: Vec::new(),
        cause: "Too few simulations come near the data.".into(),
        advice: "Check that the priors and the simulator can produce such data. Then use fewer summaries, method=smc \
                 with more `particles`, or bsl, or set `tolerance` to accept an approximation."
            .into(),
    }
}

impl Abc {
    fn renew(&mut self, target: &Target) -> Result<(), Fault> {
        let (mut probe, chains) = (target.probe(), self.generation.populations.len());
        // By bad luck a generation can stop short of what the first one reached.
        while self.used > 0 || Some(self.generation.closeness) != self.plan.goal {
            (self.generation, self.used) = (Generation::begin(&self.plan, chains, &mut probe, &mut self.rng)?, 0);
            self.generation.finish(&self.plan, &mut probe, &mut self.rng)?;
        }
        self.generations += 1;
        Ok(())
    }
}

impl Sampler for Abc {
    fn statistic_names(&self) -> &'static [&'static str] {
        &["accept_stat__", "distance__"]
    }

    fn warm_up(&mut self, target: &Target, story: &mut Story) -> Result<bool, Fault> {
        let Self { plan, generation, rng, .. } = self;
        if !plan.is_proven {
            let mut probe = target.probe();
            generation.advance(plan, &mut probe, rng)?;
            if generation.is_done {
                let Generation { closeness, acceptance, stages, work, is_drifting, .. } = *generation;
                let missed = plan.goal.replace(closeness).filter(|&goal| goal != closeness && !plan.must_settle);
                self.problem = missed.map(|goal| out_of_reach(goal.width())).or(is_drifting.then(unsettled));
                plan.must_settle = false;
                (plan.acceptance, plan.is_proven) = (plan.acceptance.min(acceptance) / 10.0, true);
                self.draw_cost =
                    work as f64 * plan.prior.cost(&plan.metric, &probe) / generation.particles().count() as f64;
                let (particles, rate) = (plan.particles, 100.0 * acceptance);
                story.push(format!(
                    "Made {particles} particles a chain in {} stages, the last of which accepted {rate:.2}%.",
                    stages.max(1)
                ));
            }
        }
        Ok(plan.is_proven)
    }

    fn draw(&mut self, target: &Target, count: usize) -> Result<Vec<Draws>, Fault> {
        let mut chains = vec![Draws::default(); self.generation.populations.len()];
        for _ in 0..count {
            if self.used == self.plan.particles {
                self.renew(target)?;
            }
            for (draws, population) in chains.iter_mut().zip(&self.generation.populations) {
                let particle = &population.particles[self.used];
                let statistics = [self.generation.acceptance, particle.distance];
                draws.push(&particle.state.point, particle.state.log_density, &statistics);
            }
            self.used += 1;
        }
        Ok(chains)
    }

    fn draw_cost(&self, _: &Target) -> f64 {
        self.draw_cost
    }

    fn review(&mut self, _: &Target, _: &[Summary]) -> Review {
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

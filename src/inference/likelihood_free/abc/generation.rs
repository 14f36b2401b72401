//! One population for each chain, on their way from the prior to a tolerance that they share.

use serde::{Deserialize, Serialize};

use super::drift::is_drifting;
use super::particle::{Closeness, Particle, Workspace};
use super::{Method, Plan};
use crate::inference::drivers::STAGE_COST;
use crate::inference::kernels::population::resampling::resample;
use crate::inference::likelihood_free::proposer::{PROPOSAL_COST, Proposer};
use crate::inference::likelihood_free::rows::spread;
use crate::inference::likelihood_free::{mean, quantile};
use crate::inference::target::Probe;
use crate::interface::density::{Fault, Rng};

/// Accepted moves for each particle that moves: after resampling, between temperatures, and at the last of those.
const MOVES_OF_A_COPY: f64 = 2.0;
const MOVES_WHILE_COOLING: f64 = 0.5;
const MOVES_TO_EQUILIBRIUM: f64 = 8.0;
/// A lower tolerance must leave each population this many particles.
const LEAST_SURVIVORS: usize = 10;
/// A simulator without noise could be followed to any depth. This is far enough, relative to the prior's distances.
const DEEPEST: f64 = 1e-9;
const MOST_STAGES: usize = 2000;
/// Proposals for each particle that may be spent on following a posterior that still drifts.
const BUDGET: usize = 5000;
/// How often chance may pass for a drift: before one has prolonged the descent, and after, when it is to be expected.
const FALSE_ALARMS: [f64; 2] = [0.002, 0.2];
/// The share of the particles that the surrogate's gate lets through.
const GATE_SHARE: f64 = 0.95;
/// How fast annealing cools (Albert, Künsch and Scheidegger 2015).
const COOLING_SPEED: f64 = 1.2;
/// A particle whose log weight is this far below the median has been left behind by annealing.
const STRANDED: f64 = 20.0;
const LARGEST_BATCH: usize = 100_000;

#[derive(Serialize, Deserialize)]
pub struct Population {
    /// Relatives stay next to each other, so that ordinary tools see their likeness as autocorrelation.
    pub particles: Vec<Particle>,
    is_moving: Vec<bool>,
    pub proposer: Proposer,
}

#[derive(Serialize, Deserialize)]
pub struct Generation {
    pub populations: Vec<Population>,
    pub closeness: Closeness,
    pub gate: f64,
    pub stages: usize,
    /// Of the latest moves.
    pub acceptance: f64,
    /// Proposals in all stages.
    pub work: usize,
    pub is_done: bool,
    /// A lower tolerance would change the posterior. Only a plan that `must_settle` looks.
    pub is_drifting: bool,
    /// Only the drift has kept the descent going.
    is_prolonged: bool,
    /// In this stage.
    proposed: usize,
    accepted: usize,
    wanted: usize,
    is_last: bool,
}

impl Generation {
    pub fn begin(plan: &Plan, chains: usize, probe: &mut Probe, rng: &mut Rng) -> Result<Self, Fault> {
        let size = if plan.method == Method::Rejection { 0 } else { plan.particles };
        let population = |_| {
            let (particles, proposer) = (
                plan.prior.particles(size, &plan.metric, probe, rng)?,
                Proposer::broad(plan.prior.proposer.shape.clone()),
            );
            Ok(Population { particles, is_moving: vec![true; size], proposer })
        };
        Ok(Self {
            populations: (0..chains).map(population).collect::<Result<_, Fault>>()?,
            closeness: Closeness::Within(f64::INFINITY),
            gate: f64::INFINITY,
            stages: 0,
            acceptance: 1.0,
            work: chains * size,
            is_done: false,
            is_drifting: false,
            is_prolonged: false,
            proposed: 0,
            accepted: 0,
            wanted: 0,
            is_last: false,
        })
    }

    pub fn particles(&self) -> impl Iterator<Item = &Particle> {
        self.populations.iter().flat_map(|population| &population.particles)
    }

    pub fn distances(&self) -> impl Iterator<Item = f64> {
        self.particles().map(|particle| particle.distance)
    }

    /// Works for about `STAGE_COST` a chain.
    pub fn advance(&mut self, plan: &Plan, probe: &mut Probe, rng: &mut Rng) -> Result<(), Fault> {
        let proposal_cost = plan.prior.cost(&plan.metric, probe);
        let limit = self.work + (self.populations.len() as f64 * STAGE_COST / proposal_cost).ceil() as usize;
        while !self.is_done && self.work < limit {
            // Moves that are far rarer than the plan allows are given up.
            let is_hopeful =
                self.proposed as f64 * plan.acceptance < 4.0 * self.wanted as f64 || self.follows_drift(plan);
            match plan.method {
                Method::Rejection => self.reject(plan, limit - self.work, probe, rng)?,
                _ if self.accepted < self.wanted && is_hopeful => self.shift(plan, limit - self.work, probe, rng)?,
                _ if self.is_last => self.is_done = true,
                Method::Annealing => self.cool(plan, rng),
                _ => self.narrow(plan, rng),
            }
        }
        if self.is_done && self.distances().any(|distance| !distance.is_finite()) {
            let advice = "narrow the priors to where the simulator works, or use more `particles`";
            return Err(Fault::Model(format!("abc: too few simulations succeed; {advice}")));
        }
        Ok(())
    }

    pub fn finish(&mut self, plan: &Plan, probe: &mut Probe, rng: &mut Rng) -> Result<(), Fault> {
        while !self.is_done {
            self.advance(plan, probe, rng)?;
        }
        Ok(())
    }

    /// Fills the populations in turn with the draws from the prior that come near enough (Tavaré et al. 1997).
    fn reject(&mut self, plan: &Plan, most: usize, probe: &mut Probe, rng: &mut Rng) -> Result<(), Fault> {
        if self.stages == 0 {
            (self.closeness, self.stages) = (plan.goal.expect("rejection starts with a tolerance"), 1);
        }
        let (mover, total) = (plan.mover(self.closeness, self.gate), self.populations.len() * plan.particles);
        let count = (((total - self.accepted) as f64 / self.acceptance) as usize).min(most).clamp(100, LARGEST_BATCH);
        let near = plan.prior.particles(count, &plan.metric, probe, rng)?.into_iter();
        for particle in near.filter(|particle| mover.log_weight(particle.distance) == 0.0).take(total - self.accepted) {
            let unfilled = self.populations.iter_mut().find(|population| population.particles.len() < plan.particles);
            unfilled.expect("no more are taken than are missing").particles.push(particle);
            self.accepted += 1;
        }
        self.count(count);
        if self.accepted == total {
            self.is_done = !self.reject_more(plan);
        } else if self.stages == 1 && self.proposed as f64 * plan.acceptance > 10.0 * (self.accepted + 10) as f64 {
            return Err(Fault::Model(format!(
                "abc: only {} of {} simulations came within the tolerance; raise it, or use method=smc",
                self.accepted, self.proposed
            )));
        }
        Ok(())
    }

    /// Lowers the tolerance of rejection if the posterior drifts and the budget can replace the particles beyond it.
    fn reject_more(&mut self, plan: &Plan) -> bool {
        self.measure_drift(plan);
        let Some(tolerance) = self.next_tolerance(plan).filter(|_| self.is_drifting) else { return false };
        let survivors = self.distances().filter(|&distance| distance <= tolerance).count();
        if self.work / survivors > BUDGET {
            return false;
        }
        for population in &mut self.populations {
            population.particles.retain(|particle| particle.distance <= tolerance);
        }
        (self.closeness, self.stages, self.accepted) = (Closeness::Within(tolerance), self.stages + 1, survivors);
        true
    }

    fn count(&mut self, proposals: usize) {
        (self.proposed, self.work) = (self.proposed + proposals, self.work + proposals);
        self.acceptance = self.accepted.max(1) as f64 / self.proposed as f64;
    }

    /// Offers the moving particles about as many moves as the stage still needs, but not many more than `most`.
    fn shift(&mut self, plan: &Plan, most: usize, probe: &mut Probe, rng: &mut Rng) -> Result<(), Fault> {
        let mut moving = Vec::new();
        for Population { particles, is_moving, proposer } in &mut self.populations {
            let chosen = particles.iter_mut().zip(is_moving).filter(|(_, is_moving)| **is_moving);
            moving.extend(chosen.map(|(particle, _)| (particle, &*proposer, 0)));
        }
        let needed = ((self.wanted - self.accepted) as f64 / self.acceptance) as usize;
        let (sweeps, mover) = (needed.min(most) / moving.len() + 1, plan.mover(self.closeness, self.gate));
        let cost = sweeps as f64 * (plan.metric.rows.cost + PROPOSAL_COST);
        spread(&mut moving, (1, cost), probe, rng, |moving, probe, rng| {
            let mut workspace = Workspace::default();
            for (particle, proposer, moves) in moving {
                for _ in 0..sweeps {
                    *moves += usize::from(mover.shift(particle, proposer, &mut workspace, probe, rng)?);
                }
            }
            Ok(())
        })?;
        self.accepted += moving.iter().map(|(.., moves)| moves).sum::<usize>();
        let proposals = sweeps * moving.len();
        self.count(proposals);
        Ok(())
    }

    fn moving(&self) -> usize {
        self.populations.iter().flat_map(|population| &population.is_moving).filter(|&&is| is).count()
    }

    fn start_stage(&mut self, closeness: Closeness, moves: f64) {
        for Population { particles, proposer, .. } in &mut self.populations {
            let alive = particles.iter().filter(|particle| particle.distance.is_finite());
            let points: Vec<f64> = alive.flat_map(|particle| &particle.state.point).copied().collect();
            if !points.is_empty() {
                proposer.learn(&points);
            }
        }
        self.gate = quantile(self.particles().map(|particle| particle.cheap_distance), GATE_SHARE);
        (self.closeness, self.stages) = (closeness, self.stages + 1);
        (self.proposed, self.accepted, self.wanted) = (0, 0, (moves * self.moving() as f64) as usize);
    }

    fn follows_drift(&self, plan: &Plan) -> bool {
        self.is_drifting && self.work < BUDGET * self.populations.len() * plan.particles
    }

    fn measure_drift(&mut self, plan: &Plan) {
        // A stage that was cut short leaves too few different particles to show that a drift has ended.
        let is_unproven = self.is_drifting && self.accepted < self.wanted;
        let false_alarms = FALSE_ALARMS[usize::from(self.is_prolonged)];
        self.is_drifting = plan.must_settle && (is_unproven || is_drifting(self.particles(), false_alarms));
        self.is_prolonged = self.is_drifting && self.acceptance < plan.acceptance;
    }

    fn is_exhausted(&self, plan: &Plan) -> bool {
        self.acceptance < plan.acceptance && !self.follows_drift(plan) || self.stages >= MOST_STAGES
    }

    /// Lowers the tolerance, and replaces the particles beyond it by copies of the rest. Only the copies need to move
    /// (Del Moral, Doucet and Jasra 2012; Drovandi and Pettitt 2011).
    fn narrow(&mut self, plan: &Plan, rng: &mut Rng) {
        self.measure_drift(plan);
        let Some(tolerance) = self.next_tolerance(plan).filter(|_| !self.is_exhausted(plan)) else {
            self.is_done = true;
            return;
        };
        let mover = plan.mover(Closeness::Within(tolerance), self.gate);
        for Population { particles, is_moving, .. } in &mut self.populations {
            let log_weights: Vec<f64> = particles.iter().map(|particle| mover.log_weight(particle.distance)).collect();
            let parents: Vec<usize> = resample(&log_weights, particles.len(), rng).collect();
            *is_moving = (0..parents.len()).map(|place| place > 0 && parents[place - 1] == parents[place]).collect();
            *particles = parents.iter().map(|&parent| particles[parent].clone()).collect();
        }
        let is_deep = plan.goal.is_none() && tolerance <= DEEPEST * plan.metric.typical_distance();
        self.is_last = is_deep || plan.goal == Some(mover.closeness);
        self.is_drifting &= !is_deep;
        // Tied distances can leave few survivors, whose larger families take longer to spread out.
        let total = self.populations.len() * plan.particles;
        let family = total as f64 / (total - self.moving()) as f64;
        self.start_stage(mover.closeness, MOVES_OF_A_COPY * family.log2().max(1.0));
    }

    fn next_tolerance(&self, plan: &Plan) -> Option<f64> {
        let goal = plan.goal.filter(|_| !plan.must_settle).map_or(0.0, Closeness::width);
        // Many distances may be tied with the tolerance in force, which has to fall all the same.
        let nearer = self.distances().filter(|&distance| distance < self.closeness.width()).max_by(f64::total_cmp);
        let tolerance = quantile(self.distances(), plan.keep).min(nearer?).max(goal);
        let survivors =
            |population: &Population| population.particles.iter().filter(|one| one.distance <= tolerance).count();
        let least = if plan.is_proven { 1 } else { LEAST_SURVIVORS };
        self.populations.iter().all(|population| survivors(population) >= least).then_some(tolerance)
    }

    /// Sets a temperature a little below the population's own, or the last one, at which it then settles.
    fn cool(&mut self, plan: &Plan, rng: &mut Rng) {
        self.measure_drift(plan);
        let energy = mean(self.distances().map(|distance| plan.metric.rank(distance)));
        let closer = |low: f64, _| (energy * energy / (low.sqrt() + COOLING_SPEED)).powf(2.0 / 3.0);
        let temperature = (0..10).fold(energy, closer).clamp(DEEPEST, self.closeness.width());
        let has_arrived = match plan.goal {
            Some(Closeness::Decaying(goal)) => {
                quantile(self.distances(), 0.5) <= plan.metric.rows.width() as f64 * goal
            }
            goal => temperature <= goal.map_or(DEEPEST, Closeness::width),
        };
        self.is_last = has_arrived || self.is_exhausted(plan);
        self.is_drifting &= !has_arrived;
        match plan.goal.filter(|_| has_arrived || self.is_last && plan.is_proven) {
            Some(goal) => self.equilibrate(goal, plan, rng),
            // A population that has fallen short will not be trusted, and settling is the dearest stage.
            None if self.is_last && (plan.goal.is_some() || self.is_drifting) => self.is_done = true,
            None if self.is_last => self.equilibrate(Closeness::Ranked(temperature), plan, rng),
            None => self.start_stage(Closeness::Ranked(temperature), MOVES_WHILE_COOLING),
        }
    }

    /// Starts the last stage of annealing. Stranded particles might never find the others, so copies replace them.
    fn equilibrate(&mut self, closeness: Closeness, plan: &Plan, rng: &mut Rng) {
        let mover = plan.mover(closeness, self.gate);
        for Population { particles, .. } in &mut self.populations {
            let log_weights = particles.iter().map(|particle| mover.log_weight(particle.distance));
            let least = quantile(log_weights.clone(), 0.5) - STRANDED;
            let survival: Vec<f64> = log_weights.map(|weight| f64::from(weight >= least).ln()).collect();
            *particles = resample(&survival, particles.len(), rng).map(|parent| particles[parent].clone()).collect();
        }
        self.start_stage(closeness, MOVES_TO_EQUILIBRIUM);
    }
}

//! `smc`: tempered sequential Monte Carlo (Del Moral, Doucet and Jasra 2006), which also estimates the evidence.
//!
//! Each chain is its own population, and takes a fresh one whenever it needs more draws. Relatives stay next to each
//! other, so that ordinary tools see their likeness as autocorrelation.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Reference, read_reference, several_modes};
use crate::inference::adapt::StepSize;
use crate::inference::drivers::populations::{Evolution, Populations};
use crate::inference::drivers::{Context, Description, Draws, Review};
use crate::inference::findings::{Finding, Problem};
use crate::inference::kernels::population::resampling::{effective_size, resample};
use crate::inference::kernels::population::{Move, Population, correlation, drift};
use crate::inference::policy::thresholds::{MOST_DRIFT, MOST_EVIDENCE_SCATTER};
use crate::inference::proposals::student::{Scratch, StudentMixture};
use crate::inference::samplers::Builder;
use crate::inference::samplers::limits::check_particles;
use crate::inference::samplers::settings::Settings;
use crate::inference::target::{Probe, Surface, Target, Tempered};
use crate::interface::density::{Fault, Rng};
use crate::interface::facts::Facts;
use crate::math::log_sums::log_mean_exp;

/// One particle in this many is kept as a draw.
const THIN: usize = 2;
/// Particles are moved until their correlation with where they were is below this.
const CORRELATION_GOAL: f64 = 0.2;
/// A tail is heavy if a particle lies this many mean distances from the mean, and then gets this many more moves.
const HEAVY_TAIL: f64 = 8.0;
const TAIL_ROUNDS: usize = 200;
/// Moves straight between the known modes, at the end of the path.
const HOPS: usize = 20;
const MOST_STAGES: usize = 2000;

pub fn configure(settings: &mut Settings) -> Result<Builder, String> {
    let particles = settings.number("particles", 100..=1_000_000)?.unwrap_or(2000);
    let ess = settings.number("ess", 0.1..=0.99)?.unwrap_or(0.5);
    let moves = settings.number("moves", 1..=100_000)?;
    let is_fitted = read_reference(settings)?;
    Ok(Box::new(move |context| {
        check_particles(context.target, "smc", particles)?;
        let (reference, modes, options) =
            (Reference::new(is_fitted, context)?, several_modes(context.landscape), context.options);
        let lineage = |chain| Lineage { rng: options.rng("smc", chain), journey: None, finished: Vec::new() };
        let plan = Plan { reference, modes, particles, ess, moves };
        Ok(Populations::new(Smc { plan, lineages: (0..options.chains).map(lineage).collect() }, options.chains).into())
    }))
}

#[derive(Serialize, Deserialize)]
struct Plan {
    reference: Reference,
    modes: Option<StudentMixture>,
    particles: usize,
    /// The share of the effective size that each rise of temperature keeps.
    ess: f64,
    /// Rounds of moves a stage, if the user has said.
    moves: Option<usize>,
}

/// One population on its way from the reference to the posterior.
#[derive(Serialize, Deserialize)]
struct Journey {
    particles: Population,
    beta: f64,
    factor: StepSize,
    acceptance: f64,
    record: Record,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Record {
    log_evidence: f64,
    /// What the variance of the log evidence would be if the moves mixed perfectly.
    least_variance: f64,
    drift: f64,
    /// The drift when particles could hop between the known modes.
    imbalance: f64,
    stages: usize,
    sweeps: usize,
}

impl Journey {
    fn begin(plan: &Plan, probe: &mut Probe, rng: &mut Rng) -> Result<Self, Fault> {
        let (dimension, reference) = (probe.facts().dimension, &plan.reference.distribution);
        let (mut points, mut scratch) = (vec![0.0; plan.particles * dimension], Scratch::default());
        reference.fill(rng, &mut points);
        let particles = Population::new(points, dimension, &mut Tempered::new(probe, reference, 0.0, &mut scratch))?;
        let factor = StepSize::new(Move::differential_factor(dimension), 0.3);
        Ok(Self { particles, beta: 0.0, factor, acceptance: 0.0, record: Record::default() })
    }

    /// Raises the temperature, resamples and moves.
    fn advance(&mut self, plan: &Plan, probe: &mut Probe, rng: &mut Rng) -> Result<(), Fault> {
        let (size, mut scratch) = (self.particles.size(), Scratch::default());
        let mut surface = Tempered::new(probe, &plan.reference.distribution, self.beta, &mut scratch);
        let ends = (0..size).map(|member| surface.ends(self.particles.point(member))).collect::<Result<Vec<_>, _>>()?;
        let energies: Vec<f64> = ends.iter().map(|ends| ends.energy()).collect();
        if !energies.iter().any(|energy| energy.is_finite()) {
            return Err(Fault::Model("smc: the model rejects every particle; declare each parameter's bounds".into()));
        }
        self.record.stages += 1;
        let room = 1.0 - self.beta;
        let rise = if self.record.stages < MOST_STAGES { largest_rise(&energies, room, plan.ess) } else { room };
        let log_weights: Vec<f64> = energies.iter().map(|energy| rise * energy).collect();
        self.record.log_evidence += log_mean_exp(&log_weights);
        self.record.least_variance += effective_size(&log_weights).recip() - (size as f64).recip();
        self.beta = if rise == room { 1.0 } else { self.beta + rise };
        surface.beta = self.beta;
        self.particles.log_densities = ends.iter().map(|ends| ends.at(self.beta)).collect();
        self.particles.keep(&resample(&log_weights, size, rng).collect::<Vec<_>>());
        self.mix(plan.moves, &mut surface, rng)?;
        if self.beta == 1.0 {
            if let Some(modes) = &plan.modes {
                self.hop(modes, &mut surface, rng)?;
            }
            self.fill_tails(&mut surface, rng)?;
            // The path reaches its end even if the posterior is improper, but the particles then go on spreading.
            let arrived = self.particles.snapshot();
            self.mix(plan.moves, &mut surface, rng)?;
            self.record.drift = drift(&[vec![arrived, self.particles.snapshot()]]);
        }
        Ok(())
    }

    /// A narrow mode gains its mass so late on the path that no particle finds it, and the evidence leaves it out.
    /// Hops show that by changing the population.
    fn hop(&mut self, modes: &StudentMixture, surface: &mut impl Surface, rng: &mut Rng) -> Result<(), Fault> {
        let arrived = self.particles.snapshot();
        for _ in 0..HOPS {
            self.particles.sweep(Move::Cover(modes), None, surface, rng)?;
        }
        self.record.sweeps += HOPS;
        self.record.imbalance = drift(&[vec![arrived, self.particles.snapshot()]]);
        Ok(())
    }

    /// Weights cannot carry particles past the reference's tails, and correlations do not show what is missing there.
    /// Stretch moves get there, as their size grows with the distance.
    fn fill_tails(&mut self, surface: &mut impl Surface, rng: &mut Rng) -> Result<(), Fault> {
        let (size, dimension) = (self.particles.size() as f64, self.particles.dimension());
        let is_heavy = |index: usize| {
            let values = || self.particles.points[index..].iter().step_by(dimension);
            let mean = values().sum::<f64>() / size;
            let distances = || values().map(|value| (value - mean).abs());
            distances().fold(0.0, f64::max) > HEAVY_TAIL * distances().sum::<f64>() / size
        };
        for _ in 0..if (0..dimension).any(is_heavy) { TAIL_ROUNDS } else { 0 } {
            self.particles.sweep(Move::Stretch(3.0), None, surface, rng)?;
            self.particles.sweep(Move::Differential(self.factor.value), None, surface, rng)?;
            self.record.sweeps += 2;
        }
        Ok(())
    }

    /// Moves in ever longer bursts, until the particles have forgotten where they were or no longer forget more.
    fn mix(&mut self, moves: Option<usize>, surface: &mut impl Surface, rng: &mut Rng) -> Result<(), Fault> {
        let (before, dimension) = (self.particles.snapshot(), self.particles.dimension());
        let (mut rounds, mut remembered, mut is_fit_good) = (0, 1.0, true);
        loop {
            let burst = moves.unwrap_or(2.max(rounds / 2));
            for _ in 0..burst {
                if is_fit_good {
                    is_fit_good = self.particles.sweep(Move::Fitted, None, surface, rng)? > 0.1 / dimension as f64;
                    self.record.sweeps += 2;
                }
                self.acceptance = self.particles.sweep(Move::Differential(self.factor.value), None, surface, rng)?;
                self.factor.update(self.acceptance);
                self.record.sweeps += 1;
            }
            rounds += burst;
            let previous = std::mem::replace(&mut remembered, correlation(&[[&before, &self.particles]]));
            let has_stalled = rounds > 10 + 3 * dimension && (remembered > 0.97 * previous || rounds > 50 * dimension);
            if moves.is_some() || remembered < CORRELATION_GOAL || has_stalled {
                return Ok(());
            }
        }
    }
}

/// The rise of `β`, up to `room`, that keeps the share `ess` of the particles that the posterior does not reject.
fn largest_rise(energies: &[f64], room: f64, ess: f64) -> f64 {
    let goal = ess * energies.iter().filter(|energy| energy.is_finite()).count() as f64;
    let is_gentle =
        |rise: f64| effective_size(&energies.iter().map(|energy| rise * energy).collect::<Vec<_>>()) >= goal;
    if is_gentle(room) {
        return room;
    }
    let (mut low, mut high) = (-700.0, room.ln());
    for _ in 0..16 {
        let middle = 0.5 * (low + high);
        *(if is_gentle(f64::exp(middle)) { &mut low } else { &mut high }) = middle;
    }
    low.exp()
}

/// One chain's populations.
#[derive(Serialize, Deserialize)]
struct Lineage {
    rng: Rng,
    journey: Option<Journey>,
    finished: Vec<Record>,
}

impl Lineage {
    /// Takes its journey a stage further unless it has arrived, and says whether it has.
    fn advance(&mut self, plan: &Plan, probe: &mut Probe) -> Result<bool, Fault> {
        let journey = match &mut self.journey {
            Some(journey) => journey,
            none => none.insert(Journey::begin(plan, probe, &mut self.rng)?),
        };
        if journey.beta < 1.0 {
            journey.advance(plan, probe, &mut self.rng)?;
            self.finished.extend((journey.beta == 1.0).then_some(journey.record));
        }
        Ok(journey.beta == 1.0)
    }

    fn next_block(&mut self, plan: &Plan, probe: &mut Probe) -> Result<Draws, Fault> {
        while !self.advance(plan, probe)? {}
        let (Journey { particles, acceptance, .. }, mut draws) =
            (self.journey.take().expect("it has arrived"), Draws::default());
        (0..particles.size())
            .step_by(THIN)
            .for_each(|at| draws.push(particles.point(at), particles.log_densities[at], &[acceptance]));
        Ok(draws)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Smc {
    plan: Plan,
    lineages: Vec<Lineage>,
}

struct Evidence {
    log: f64,
    error: f64,
    /// The deviation of one population's estimate.
    scatter: f64,
}

impl Smc {
    fn records(&self) -> Vec<Record> {
        self.lineages.iter().flat_map(|lineage| &lineage.finished).copied().collect()
    }

    fn mean_of(&self, measure: impl Fn(&Record) -> f64) -> f64 {
        let records = self.records();
        records.iter().map(measure).sum::<f64>() / records.len() as f64
    }

    /// The log of the populations' mean evidence. Few populations can agree by luck, so their scatter has a floor.
    fn evidence(&self) -> Evidence {
        let logs: Vec<f64> = self.records().iter().map(|record| record.log_evidence).collect();
        let (count, mean) = (logs.len() as f64, self.mean_of(|record| record.log_evidence));
        let variance = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let scatter = variance.max(self.mean_of(|record| record.least_variance)).sqrt();
        Evidence { log: log_mean_exp(&logs), error: scatter / count.sqrt(), scatter }
    }
}

impl Evolution for Smc {
    fn warm_up(&mut self, context: &mut Context) -> Result<bool, Fault> {
        let arrived =
            self.lineages.par_iter_mut().map(|lineage| lineage.advance(&self.plan, &mut context.target.probe()));
        let is_warm = !arrived.collect::<Result<Vec<_>, _>>()?.contains(&false);
        if is_warm {
            let stages = self.mean_of(|record| record.stages as f64).round() as usize;
            context.findings.add(Finding::Evolved { size: self.plan.particles, stages });
        }
        Ok(is_warm)
    }

    fn next_block(&mut self, target: &Target) -> Result<Vec<Draws>, Fault> {
        self.lineages.par_iter_mut().map(|lineage| lineage.next_block(&self.plan, &mut target.probe())).collect()
    }

    fn draw_cost(&self, facts: &Facts) -> f64 {
        let sweep = facts.value_cost + self.plan.reference.distribution.cost() + 20.0;
        THIN as f64 * self.mean_of(|record| (record.sweeps + record.stages) as f64) * sweep
    }

    fn review(&mut self, _: &Facts) -> Review {
        let (standard_errors, deviation) = (self.mean_of(|record| record.drift), self.evidence().scatter);
        Review::Fail(if standard_errors > MOST_DRIFT {
            Problem::Drift { standard_errors }
        } else if self.mean_of(|record| record.imbalance) > MOST_DRIFT {
            Problem::UnbalancedModes
        } else if deviation > MOST_EVIDENCE_SCATTER {
            Problem::ScatteredEvidence { deviation }
        } else {
            return Review::Pass;
        })
    }

    fn describe(&self) -> Description {
        let Evidence { log, error, .. } = self.evidence();
        (Description::default().setting("particles", self.plan.particles).setting("ess", self.plan.ess))
            .setting("moves", self.plan.moves)
            .setting("reference", self.plan.reference.name())
            .finding("log_evidence", log)
            .finding("log_evidence_error", error)
            .finding("populations", self.records().len())
            .finding("stages", self.mean_of(|record| record.stages as f64))
    }
}

//! `tempering`: non-reversible parallel tempering (Syed, Bouchard-Côté, Deligiannidis and Doucet 2022).

use std::f64::consts::TAU;
use std::sync::Arc;

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::{Reference, read_reference, several_modes};
use crate::inference::drivers::chains::{Chain, Chains};
use crate::inference::drivers::{Description, Draws, Review};
use crate::inference::findings::Problem;
use crate::inference::kernels::metropolis::{Hastings, Ratio};
use crate::inference::kernels::{Kernel, Learning, Local, LocalKind};
use crate::inference::policy::thresholds::LEAST_ROUND_TRIPS;
use crate::inference::proposals::Scale;
use crate::inference::proposals::student::{Scratch, StudentMixture};
use crate::inference::samplers::Builder;
use crate::inference::samplers::limits::check_dense;
use crate::inference::samplers::settings::Settings;
use crate::inference::target::{Ends, Probe, State, Tempered};
use crate::interface::density::{Fault, Rng};
use crate::interface::facts::Facts;

const MOST_RUNGS: usize = 128;

pub fn configure(settings: &mut Settings) -> Result<Builder, String> {
    let kind = settings.choice("local", &LocalKind::NAMES)?;
    let rungs = settings.number("rungs", 2..=MOST_RUNGS)?;
    let steps = settings.number("steps", 1..=10_000)?.unwrap_or(3);
    let (is_fitted, hops) = (read_reference(settings)?, settings.flag("hops")?.unwrap_or(true));
    let thin = settings.thin()?;
    Ok(Box::new(move |context| {
        let (target, options, landscape) = (context.target, context.options, context.landscape);
        if kind == Some(LocalKind::Manifold) {
            check_dense(target, "the manifold kernel")?;
        }
        let reference = Arc::new(Reference::new(is_fitted, context)?);
        let modes = several_modes(landscape).filter(|_| hops);
        let (kind, scale) =
            (kind.unwrap_or(LocalKind::suited_to(target.facts(), Learning::Robust)), landscape.scale(None));
        let rung = |&beta: &f64| Rung {
            beta,
            local: Local::new(kind, tempered_scale(&scale, &reference, beta)),
            rejections: 0.0,
        };
        let first_rungs: Vec<Rung> = first_ladder(&reference, target.dimension(), rungs).iter().map(rung).collect();
        let ladder = |point: Vec<f64>| {
            let mut scratch = Scratch::default();
            let ends = Tempered::new(&mut target.probe(), &reference.distribution, 1.0, &mut scratch).ends(&point)?;
            let replica = Replica { state: State { point, log_density: ends.posterior }, ends, leg: Leg::Fresh };
            Ok(Ladder {
                reference: reference.clone(),
                modes: modes.clone(),
                replicas: vec![replica; first_rungs.len()],
                rungs: first_rungs.clone(),
                is_resizable: rungs.is_none(),
                steps,
                scans: 0,
                round_trips: 0,
                scratch,
            })
        };
        let ladders =
            landscape.starts(target, options, options.chains)?.into_iter().map(ladder).collect::<Result<_, Fault>>()?;
        Ok(Chains::new(ladders, thin, options).into())
    }))
}

/// Zero, then geometric up to one, as suits a normal posterior.
fn first_ladder(reference: &Reference, dimension: usize, rungs: Option<usize>) -> Vec<f64> {
    let hottest = (0.7 / reference.energy_spread).clamp(1e-30, 0.5);
    let count = rungs.unwrap_or_else(|| rungs_for(0.5 - hottest.ln() * (dimension as f64 / TAU).sqrt()));
    let beta = |rung: usize| hottest.powf((count - 1 - rung) as f64 / (count - 2).max(1) as f64);
    std::iter::once(0.0).chain((1..count).map(beta)).collect()
}

/// Round trips are cheapest when about half of the swaps are rejected.
fn rungs_for(barrier: f64) -> usize {
    ((2.0 * barrier).ceil() as usize + 2).clamp(3, MOST_RUNGS)
}

/// The scale at `beta` if the posterior and the reference were both normal.
fn tempered_scale(scale: &Scale, reference: &Reference, beta: f64) -> Scale {
    let Some(widths) = &reference.widths else { return scale.clone() };
    match scale {
        Scale::Diagonal(deviations) => {
            let blend =
                |(deviation, width): (&f64, &f64)| (beta / deviation.powi(2) + (1.0 - beta) / width.powi(2)).powf(-0.5);
            Scale::Diagonal(deviations.iter().zip(widths).map(blend).collect())
        }
        Scale::Full(root) => {
            let relative = DMatrix::from_diagonal(&DVector::from_column_slice(widths).map(f64::recip)) * root;
            let precision =
                relative.tr_mul(&relative) * (1.0 - beta) + DMatrix::identity(widths.len(), widths.len()) * beta;
            let solved =
                precision.cholesky().and_then(|cholesky| cholesky.l().solve_lower_triangular(&root.transpose()));
            Scale::Full(solved.map_or_else(|| root.clone(), |solved| solved.transpose()))
        }
    }
}

/// A temperature. Its tuning stays with it while states pass through.
#[derive(Clone, Serialize, Deserialize)]
struct Rung {
    beta: f64,
    local: Local,
    /// The sum, over the scans, of the probability of rejecting a swap with the rung below.
    rejections: f64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Replica {
    state: State,
    ends: Ends,
    leg: Leg,
}

/// Where a replica is on its way from the reference to the posterior and back.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Leg {
    Fresh,
    Cooling,
    Heating,
}

/// One chain. The first rung draws from the reference, and the last is the posterior.
#[derive(Serialize, Deserialize)]
pub struct Ladder {
    reference: Arc<Reference>,
    /// Lets the last rung hop straight between the modes that are already known.
    modes: Option<StudentMixture>,
    rungs: Vec<Rung>,
    replicas: Vec<Replica>,
    is_resizable: bool,
    /// Local steps a scan.
    steps: usize,
    /// Like the counts of rejections and round trips, since the ladder was last tuned.
    scans: usize,
    round_trips: usize,
    #[serde(skip)]
    scratch: Scratch,
}

impl Ladder {
    fn explore(&mut self, probe: &mut Probe, rng: &mut Rng, adapting: bool) -> Result<f64, Fault> {
        let mut acceptance = 0.0;
        for (rung, Replica { state, ends, .. }) in self.rungs.iter_mut().zip(&mut self.replicas) {
            let mut surface = Tempered::new(probe, &self.reference.distribution, rung.beta, &mut self.scratch);
            let before = state.point[0];
            (state.log_density, acceptance) = (ends.at(rung.beta), 0.0);
            if rung.beta == 0.0 {
                redraw(state, ends, &mut surface, rng)?;
                continue;
            }
            for _ in 0..self.steps {
                acceptance += rung.local.step(state, &mut surface, rng, adapting)?;
            }
            if state.point[0] != before || state.log_density != ends.at(rung.beta) {
                *ends = surface.ends(&state.point)?;
            }
        }
        Ok(acceptance / self.steps as f64)
    }

    fn hop(&mut self, probe: &mut Probe, rng: &mut Rng) -> Result<(), Fault> {
        let (Some(modes), Some(Replica { state, ends, .. })) = (&self.modes, self.replicas.last_mut()) else {
            return Ok(());
        };
        let (mut candidate, scratch) = (state.point.clone(), &mut self.scratch);
        let hastings = modes.propose(&state.point, &mut candidate, rng, scratch);
        let there = Tempered::new(probe, &self.reference.distribution, 1.0, scratch).ends(&candidate)?;
        if Ratio::new(ends.posterior, there.posterior, hastings).accept(rng) {
            (state.point, *ends) = (candidate, there);
        }
        Ok(())
    }

    /// Even and odd pairs take strict turns, so a replica keeps going the same way until a swap is rejected.
    fn swap(&mut self, rng: &mut Rng) {
        let ratio = |ladder: &Self, upper: usize| {
            let gap = ladder.rungs[upper].beta - ladder.rungs[upper - 1].beta;
            let [hot, cold] = [upper - 1, upper].map(|rung| gap * ladder.replicas[rung].ends.energy());
            Ratio::new(cold, hot, Hastings::SYMMETRIC)
        };
        let last = self.rungs.len() - 1;
        (1..=last).for_each(|upper| self.rungs[upper].rejections += 1.0 - ratio(self, upper).probability());
        for upper in (1 + self.scans % 2..=last).step_by(2) {
            if ratio(self, upper).accept(rng) {
                self.replicas.swap(upper - 1, upper);
            }
        }
        self.scans += 1;
        self.round_trips += usize::from(self.replicas[0].leg == Leg::Heating);
        self.replicas[0].leg = Leg::Cooling;
        if self.replicas[last].leg == Leg::Cooling {
            self.replicas[last].leg = Leg::Heating;
        }
    }

    /// The rejection rate between each pair of neighbours, over all chains.
    fn rejection_rates(chains: &[Self]) -> Vec<f64> {
        let scans = (chains.len() * chains[0].scans.max(1)) as f64;
        let rate = |rung: usize| chains.iter().map(|chain| chain.rungs[rung].rejections).sum::<f64>() / scans;
        (1..chains[0].rungs.len()).map(rate).collect()
    }

    fn round_trips(chains: &[Self]) -> usize {
        chains.iter().map(|chain| chain.round_trips).sum()
    }

    /// Spaces `count` rungs so that every swap is rejected equally often. Each takes after an old rung beside it.
    fn respace(&mut self, rates: &[f64], count: usize) {
        let rates: Vec<f64> = rates.iter().map(|rate| rate.max(1e-3)).collect();
        let (barrier, mut lower, mut passed) = (rates.iter().sum::<f64>(), 0, 0.0);
        let (mut rungs, mut replicas) = (vec![self.rungs[0].clone()], vec![self.replicas[0].clone()]);
        for place in 1..count {
            let goal = barrier * place as f64 / (count - 1) as f64;
            while lower + 1 < rates.len() && passed + rates[lower] < goal {
                (passed, lower) = (passed + rates[lower], lower + 1);
            }
            let (share, hot, cold) =
                ((goal - passed) / rates[lower], self.rungs[lower].beta, self.rungs[lower + 1].beta);
            let beta = if lower == 0 { cold * share } else { hot * (cold / hot).powf(share) };
            let source = (lower + usize::from(share > 0.5)).max(1);
            let mut rung = Rung { beta: if place + 1 == count { 1.0 } else { beta }, ..self.rungs[source].clone() };
            rung.local.forget();
            rung.local.size_mut().refresh(100.0);
            rungs.push(rung);
            replicas.push(Replica { leg: Leg::Fresh, ..self.replicas[source].clone() });
        }
        (self.rungs, self.replicas) = (rungs, replicas);
    }
}

/// A fresh draw from the reference, cut down to where the posterior lives, as the path is just above zero.
fn redraw(state: &mut State, ends: &mut Ends, surface: &mut Tempered<Probe>, rng: &mut Rng) -> Result<(), Fault> {
    let mut candidate = state.point.clone();
    for _ in 0..10 {
        surface.reference.draw(rng, &mut candidate, surface.scratch);
        let there = surface.ends(&candidate)?;
        if there.posterior.is_finite() {
            (state.point, *ends) = (candidate, there);
            break;
        }
    }
    Ok(())
}

impl Chain for Ladder {
    fn step(&mut self, probe: &mut Probe, rng: &mut Rng, adapting: bool) -> Result<f64, Fault> {
        let acceptance = self.explore(probe, rng, adapting)?;
        self.hop(probe, rng)?;
        self.swap(rng);
        Ok(acceptance)
    }

    fn pause(&mut self) {
        self.rungs.iter_mut().for_each(|rung| rung.local.forget());
    }

    fn record(&mut self, acceptance: f64, draws: &mut Draws) {
        let coldest = &self.replicas[self.replicas.len() - 1];
        draws.push(&coldest.state.point, coldest.ends.posterior, &[acceptance]);
    }

    fn step_cost(&self, facts: &Facts) -> f64 {
        (self.rungs.len() * (self.steps + 1)) as f64
            * (self.rungs[0].local.cost(facts) + self.reference.distribution.cost())
    }

    fn tune(chains: &mut [Self], _: &[Draws]) -> bool {
        let rates = Self::rejection_rates(chains);
        let barrier: f64 = rates.iter().sum();
        let count = if chains[0].is_resizable { rungs_for(barrier) } else { rates.len() + 1 };
        let is_even = rates.iter().all(|rate| *rate < barrier / rates.len() as f64 + 0.15)
            && count.abs_diff(rates.len() + 1) <= 1 + count / 5;
        let is_tuned = is_even && Self::round_trips(chains) >= LEAST_ROUND_TRIPS * chains.len();
        for chain in chains {
            if !is_even {
                chain.respace(&rates, count);
            }
            chain.rungs.iter_mut().for_each(|rung| rung.rejections = 0.0);
            (chain.scans, chain.round_trips) = (0, 0);
        }
        is_tuned
    }

    fn review(chains: &[Self]) -> Review {
        let trips = Self::round_trips(chains);
        if trips >= LEAST_ROUND_TRIPS * chains.len() {
            Review::Pass
        } else {
            Review::Fail(Problem::FewRoundTrips { trips })
        }
    }

    fn describe(chains: &[Self]) -> Description {
        let first = &chains[0];
        (Description::default().setting("local", first.rungs[0].local.name()).setting("rungs", first.rungs.len()))
            .setting("steps", first.steps)
            .setting("reference", first.reference.name())
            .setting("hops", first.modes.is_some())
            .finding("ladder", first.rungs.iter().map(|rung| rung.beta).collect::<Vec<_>>())
            .finding("swap_rejection_rates", Self::rejection_rates(chains))
            .finding("round_trips", Self::round_trips(chains))
    }
}

//! Bounds the mass of separate regions, so that one is left out only when it is shown to have none.
//!
//! Annealing from a normalised fit to the posterior tends to underestimate the mass, and annealing back tends to
//! overestimate it (Grosse, Ghahramani and Adams 2015). The two close in as the path gets longer.

use std::f64::consts::TAU;

use rand::RngExt;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::region::share_a_hill;
use crate::inference::adapt::Sample;
use crate::inference::drivers::{Context, Draws};
use crate::inference::findings::Finding;
use crate::inference::kernels::population::cover_freedom;
use crate::inference::kernels::{Hamiltonian, Kernel};
use crate::inference::options::stream;
use crate::inference::policy::thresholds::{NEGLIGIBLE_SHARE, SEARCH_BUDGET};
use crate::inference::proposals::Scale;
use crate::inference::proposals::gaussian::Gaussian;
use crate::inference::proposals::student::{Scratch, StudentMixture};
use crate::inference::target::{Probe, State, Surface, Target, Tempered};
use crate::interface::density::{Fault, Rng};
use crate::math::log_sums::log_mean_exp;
use crate::math::simd::{axpy, sum};

/// Steps along the path, in each round.
const LENGTHS: [usize; 5] = [6, 24, 96, 384, 1536];
const PARTICLES: usize = 2;
/// A basin ends where one of this many of the first others is the likelier.
const RIVALS: usize = 4;
/// Chains that are apart are weighed at most this often without a result.
const MOST_STALEMATES: usize = 2;
/// A chain's basin has a full matrix in up to this many dimensions.
const DENSE_DIMENSIONS: usize = 200;

pub struct Basin {
    pub centre: Vec<f64>,
    /// Diagonal or lower triangular.
    pub scale: Scale,
    /// A draw from the posterior in it, if one is known.
    pub inhabitant: Option<Vec<f64>>,
}

/// Bounds on a log mass.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Mass {
    pub low: f64,
    pub high: f64,
}

impl Mass {
    pub const UNKNOWN: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };

    pub fn is_negligible_beside(self, other: Self) -> bool {
        self.high < other.low + NEGLIGIBLE_SHARE.ln()
    }
}

/// The posterior, cut down to one basin.
struct Cell<'c, 't, 'a> {
    probe: Probe<'t, 'a>,
    own: &'c StudentMixture,
    rivals: Vec<&'c StudentMixture>,
    scratch: Scratch,
}

impl Cell<'_, '_, '_> {
    fn holds(&mut self, point: &[f64]) -> bool {
        let own = self.own.log_density(point, &mut self.scratch);
        self.rivals.iter().all(|rival| rival.log_density(point, &mut self.scratch) <= own)
    }
}

impl Surface for Cell<'_, '_, '_> {
    fn value(&mut self, point: &[f64]) -> Result<f64, Fault> {
        self.gradient(point, &mut point.to_vec())
    }

    fn gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        if self.holds(point) { self.probe.gradient(point, gradient) } else { Ok(f64::NEG_INFINITY) }
    }
}

/// Works until each basin is shown to be negligible or to matter, or the budget is spent. The likeliest come first.
pub fn weigh(basins: &[Basin], target: &Target, seed: u64) -> Result<Vec<Mass>, Fault> {
    let dimension = target.dimension();
    let fit = |basin: &Basin| {
        StudentMixture::new(vec![(basin.centre.clone(), basin.scale.clone())], cover_freedom(dimension))
    };
    let fits: Vec<_> = basins.iter().map(fit).collect();
    let step_cost = 8.0 * (target.facts().gradient_cost + (4 + basins.len().min(RIVALS)) as f64 * fits[0].cost());
    let (mut masses, mut open) = (vec![Mass::UNKNOWN; basins.len()], Vec::from_iter(0..basins.len()));
    for (round, length) in LENGTHS.into_iter().enumerate() {
        if round > 1 && (3 * length * PARTICLES * open.len()) as f64 * step_cost > 2.0 * SEARCH_BUDGET {
            break;
        }
        let bound = |task: usize| {
            let (own, mut probe) = (open[task / PARTICLES], target.probe());
            probe.is_hurried = true;
            let rivals =
                (0..basins.len()).filter(|&other| other != own).take(RIVALS).map(|other| &fits[other]).collect();
            let mut cell = Cell { probe, own: &fits[own], rivals, scratch: Scratch::default() };
            anneal(&basins[own], &mut cell, length, &mut stream(seed, (task * LENGTHS.len() + round) as u64))
        };
        let bounds: Vec<Mass> = (0..open.len() * PARTICLES).into_par_iter().map(bound).collect::<Result<_, _>>()?;
        // A short stay at the end of the path may not have found all of the basin, as when its tails are heavy.
        let doubt = (20.0 + 2.0 * dimension as f64) * (LENGTHS[0] as f64 / length as f64);
        let mut gaps = Vec::new();
        for (&basin, bounds) in open.iter().zip(bounds.chunks(PARTICLES)) {
            let low = log_mean_exp(&bounds.iter().map(|bound| bound.low.max(f64::MIN)).collect::<Vec<_>>());
            let high = bounds.iter().map(|bound| bound.high).fold(low, f64::max);
            masses[basin] = Mass { low, high };
            gaps.push((basin, Mass { low, high: high + doubt }));
        }
        let heaviest = *masses.iter().max_by(|a, b| a.low.total_cmp(&b.low)).expect("there are basins");
        let most = masses.iter().map(|mass| mass.high).fold(f64::MIN, f64::max);
        let matters = |mass: Mass| mass.low > most + 0.5 * NEGLIGIBLE_SHARE.ln();
        gaps.retain(|&(basin, doubted)| {
            // Until it is settled, a basin keeps the benefit of the doubt.
            let is_negligible = doubted.is_negligible_beside(heaviest);
            if !is_negligible && !matters(doubted) {
                masses[basin] = doubted;
            }
            !is_negligible
        });
        open = gaps.iter().map(|gap| gap.0).collect();
        if open.len() < 2 || gaps.iter().all(|gap| matters(gap.1)) {
            break;
        }
    }
    Ok(masses)
}

/// One particle's way out and back.
fn anneal(basin: &Basin, cell: &mut Cell, length: usize, rng: &mut Rng) -> Result<Mass, Fault> {
    let (fit, mut scratch, mut kernel) = (cell.own, Scratch::default(), Hamiltonian::brief(basin.scale.clone()));
    kernel.is_settling = false;
    // Both ends need short steps, since each is far narrower than the other in some direction.
    let reach = 2.0 + 1.5 * (length as f64).ln();
    let inner = (1..length).map(|step| 1.0 / (1.0 + (reach * (1.0 - 2.0 * step as f64 / length as f64)).exp()));
    let betas: Vec<f64> = [0.0].into_iter().chain(inner).chain([1.0]).collect();
    // Returns the sum of each change of temperature times the energy that it met.
    let mut walk = |state: &mut State, betas: &mut dyn Iterator<Item = f64>, cell: &mut Cell, rng: &mut Rng| {
        let (mut surface, mut work) = (Tempered::new(cell, fit, betas.next().unwrap_or(1.0), &mut scratch), 0.0);
        for beta in betas {
            if beta != surface.beta {
                work += (beta - surface.beta) * surface.ends(&state.point)?.energy();
                kernel.forget();
            }
            surface.beta = beta;
            if beta > 0.0 {
                kernel.step(state, &mut surface, rng, true)?;
            }
        }
        Ok::<_, Fault>(work)
    };
    let (mut state, mut low) = (State { point: basin.centre.clone(), log_density: 0.0 }, f64::NEG_INFINITY);
    for tries in 1..=20 {
        let mut point = state.point.clone();
        fit.fill(rng, &mut point);
        if cell.value(&point)?.is_finite() {
            state.point = point;
            low = walk(&mut state, &mut betas.iter().copied(), cell, rng)? - f64::from(tries).ln();
            break;
        }
    }
    state.point = basin.inhabitant.clone().unwrap_or(state.point);
    if !cell.value(&state.point)?.is_finite() {
        // All of it lies in other basins.
        return Ok(Mass { low, high: if basin.inhabitant.is_some() { f64::INFINITY } else { low } });
    }
    let mut stay = Draws::default();
    for _ in 0..length / 2 {
        walk(&mut state, &mut [1.0, 1.0].into_iter(), cell, rng)?;
        stay.push(&state.point, state.log_density, &[]);
    }
    let back = -walk(&mut state, &mut betas.iter().rev().copied(), cell, rng)?;
    Ok(Mass { low, high: back.min(entropy_bound(&stay, basin)) })
}

/// A log mass is the mean log density plus the entropy, and no distribution has more entropy than a normal one with
/// the same spread. This is the closer bound for a particle that has wandered far from the fit.
fn entropy_bound(stay: &Draws, basin: &Basin) -> f64 {
    let (dimension, count) = (basin.centre.len(), stay.len() as f64);
    let entropy = |(at, (centre, least)): (usize, (&f64, f64))| {
        let squares = stay.points[at..].iter().step_by(dimension).map(|x| (x - centre).powi(2));
        0.5 * (1.0 + (TAU * (squares.sum::<f64>() / count).max(least * least)).ln())
    };
    let entropies = basin.centre.iter().zip(basin.scale.deviations()).enumerate().map(entropy);
    sum(&stay.log_densities) / count + entropies.sum::<f64>()
}

impl Basin {
    /// From points of a chain, laid end to end.
    pub fn of(points: &[f64], fallback: &[f64], target: &Target, rng: &mut Rng) -> Result<Self, Fault> {
        let (dimension, mut probe) = (target.dimension(), target.probe());
        let sample = Sample::new(points.to_vec(), probe.gradients(points)?, fallback);
        let root =
            (dimension <= DENSE_DIMENSIONS).then(|| sample.metric(f64::MAX.sqrt(), 1e8, rng).to_matrix()).flatten();
        let full = root.and_then(|root| Gaussian::new(Vec::new(), &root * root.transpose()));
        let scale = full.map_or(Scale::Diagonal(sample.scales), |gaussian| Scale::Full(gaussian.factor));
        let (mean, last) = (mean_point(points, dimension), points[points.len() - dimension..].to_vec());
        // The mean of a curved ridge lies off it.
        let centre = if probe.value(&mean)? > probe.value(&last)? - dimension as f64 { mean } else { last.clone() };
        Ok(Self { centre, scale, inhabitant: Some(last) })
    }
}

fn mean_point(points: &[f64], dimension: usize) -> Vec<f64> {
    let mut mean = vec![0.0; dimension];
    points.chunks_exact(dimension).for_each(|point| axpy(dimension as f64 / points.len() as f64, point, &mut mean));
    mean
}

/// The chains of a warm-up window whose region is shown to have no mass, each with a chain to join.
pub fn regroup(window: &[Draws], stalemates: &mut usize, context: &mut Context) -> Result<Vec<(usize, usize)>, Fault> {
    let (target, length) = (context.target, window[0].len());
    let mean = |values: &[f64]| sum(values) / values.len() as f64;
    let levels: Vec<f64> = window.iter().map(|draws| mean(&draws.log_densities[length / 2..])).collect();
    // A normal posterior's log density has a variance of half the dimension.
    let apart = 4.0 + 2.0 * (0.5 * target.dimension() as f64).sqrt();
    let highest = levels.iter().copied().fold(f64::MIN, f64::max);
    let is_trapped = |(draws, level): (&Draws, &f64)| {
        highest - level > apart && level - mean(&draws.log_densities[..length / 2]) < 0.25 * (highest - level)
    };
    if *stalemates >= MOST_STALEMATES || !window.iter().zip(&levels).any(is_trapped) {
        return Ok(Vec::new());
    }
    let mut order = Vec::from_iter(0..window.len());
    order.sort_by(|&a, &b| levels[b].total_cmp(&levels[a]));
    let last = |chain: usize| State {
        point: window[chain].points[(length - 1) * target.dimension()..].to_vec(),
        log_density: window[chain].log_densities[length - 1],
    };
    let (mut groups, mut probe): (Vec<Vec<usize>>, _) = (Vec::new(), target.probe());
    'chains: for chain in order {
        for group in &mut groups {
            if levels[group[0]] - levels[chain] <= apart && share_a_hill(&last(group[0]), &last(chain), &mut probe)? {
                group.push(chain);
                continue 'chains;
            }
        }
        groups.push(vec![chain]);
    }
    let mut rng = context.options.rng("regroup", window[0].log_densities[0].to_bits() as usize);
    let basin = |group: &Vec<usize>| {
        let later = group.iter().map(|&chain| &window[chain].points[length / 2 * target.dimension()..]);
        Basin::of(&later.collect::<Vec<_>>().concat(), context.landscape.main().deviations(), target, &mut rng)
    };
    let basins = groups.iter().map(basin).collect::<Result<Vec<_>, _>>()?;
    let masses = weigh(&basins, target, rng.random())?;
    let best = (0..groups.len()).max_by(|&a, &b| masses[a].low.total_cmp(&masses[b].low)).unwrap_or(0);
    let mut moves = Vec::new();
    for (group, mass) in groups.iter().zip(&masses).filter(|(_, mass)| mass.is_negligible_beside(masses[best])) {
        for &chain in group {
            let host = groups[best][moves.len() % groups[best].len()];
            context.findings.add(Finding::Moved { chain, host, log_share: mass.high - masses[best].low });
            moves.push((chain, host));
        }
    }
    *stalemates += usize::from(moves.is_empty());
    Ok(moves)
}

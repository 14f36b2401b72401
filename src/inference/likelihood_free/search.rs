//! Brings noisy chains to the posterior, and learns its shape and the effort that its estimates need.
//!
//! Far from the posterior estimates are so noisy that a lucky one would hold a chain for ever. So the search renews
//! the current estimate at every step, from the same random numbers as the candidate's, so that much of the noise
//! cancels. That samples the wrong distribution, and only gives the real chains a start.

use rand::RngExt;
use rayon::prelude::*;

use super::auxiliary::Form;
use super::chain::{Likelihood, NoisyChain};
use super::mean;
use super::proposer::Proposer;
use super::rows::{Rows, spread};
use crate::inference::diagnostics::{summarize, worst_rhat};
use crate::inference::drivers::chains::Chain;
use crate::inference::drivers::{Context, Draws};
use crate::inference::explore::{given_point, random_point};
use crate::inference::findings::Finding;
use crate::inference::options::stream;
use crate::inference::policy::thresholds::NEGLIGIBLE_SHARE;
use crate::inference::proposals::gaussian::Gaussian;
use crate::inference::target::Probe;
use crate::inference::target::State;
use crate::interface::density::{Fault, Part, Rng};
use crate::math::simd::dot;

/// Points that a chain chooses its start from, and how often it tries that many while none will do.
const CANDIDATES: usize = 40;
const MOST_ATTEMPTS: usize = 25;
const MOST_ROUNDS: usize = 15;
/// Rounds are short, so this only shows that the chains have met and no longer drift.
const SETTLED_RHAT: f64 = 1.5;
/// Another mode's log density is within this of the best, and it is this many standard deviations beyond the bulk.
const AS_HIGH: f64 = 4.0;
const FAR_AWAY: f64 = 7.0;
/// The step of `mcmh`, as a share of the usual one. The bias of its estimate grows fast with the distance.
const MCMH_STEP: f64 = 0.45;

pub fn find_posterior(
    likelihood: impl FnOnce(Rows) -> Result<Likelihood, Fault>,
    context: &mut Context,
) -> Result<Vec<NoisyChain>, Fault> {
    let (target, options, prior) = (context.target, context.options, &context.landscape.main().laplace);
    let valid = target.within(Part::Tractable, |rest| context.landscape.starts(rest, options, 1))?;
    let (mut probe, mut rng) = (target.probe(), options.rng("search", 0));
    let likelihood = likelihood(Rows::measure(&mut probe, &valid[0])?)?;
    let start = |chain| first_chain(&likelihood, prior.as_ref(), given_point(options, chain), &mut probe, &mut rng);
    let mut chains = (0..options.chains).map(start).collect::<Result<Vec<_>, _>>()?;
    let mut rngs: Vec<Rng> = (0..chains.len()).map(|chain| options.rng("search", 1 + chain)).collect();
    let steps = 60 + 40 * target.dimension().min(20);
    let (mut rounds, mut visits) = (0, Vec::new());
    let mut paths = loop {
        rounds += 1;
        let explore = |(chain, rng)| explore(chain, steps, &mut target.probe(), rng);
        let mut paths = (&mut chains, &mut rngs).into_par_iter().map(explore).collect::<Result<Vec<_>, _>>()?;
        let points: Vec<&[f64]> = paths.iter().map(|path| &path.points[..]).collect();
        let mut is_settled = rounds > 1 && worst_rhat(&summarize(&points, target.dimension())) < SETTLED_RHAT;
        if rounds > 1 && matches!(likelihood, Likelihood::Estimated(_)) {
            regroup(&mut chains, &mut paths, context);
            is_settled &= !retune(&mut chains, false, &mut probe, &mut rng)?;
        }
        NoisyChain::tune(&mut chains, &paths);
        if is_settled || rounds == MOST_ROUNDS {
            break paths;
        }
        visits.extend(chains.iter().map(|chain| chain.state.clone()).zip(paths));
    };
    if matches!(likelihood, Likelihood::Estimated(_)) && return_to_lost_modes(&mut chains, &mut paths, visits) {
        NoisyChain::tune(&mut chains, &paths);
    }
    end_search(&mut chains, &mut probe, &mut rng)?;
    let effort =
        if let Likelihood::Estimated(estimator) = &chains[0].likelihood { Some(estimator.sentence()) } else { None };
    context.findings.add(Finding::NoisySearch { steps: rounds * steps, effort });
    Ok(chains)
}

/// Readies the chains to sample the real posterior.
fn end_search(chains: &mut [NoisyChain], probe: &mut Probe, rng: &mut Rng) -> Result<(), Fault> {
    retune(chains, true, probe, rng)?;
    for NoisyChain { likelihood, proposer, state, log_likelihood, .. } in chains {
        *proposer = Proposer::new(proposer.shape.clone());
        *log_likelihood = likelihood.at(&state.point, probe, rng)?;
        if let Likelihood::Unnormalized(auxiliary) = likelihood {
            auxiliary.settle(&state.point, probe, rng)?;
            if auxiliary.form != Form::Exchange {
                proposer.leaps = 0.0;
                proposer.size.set(Some(MCMH_STEP), None);
            }
        }
    }
    Ok(())
}

/// At the best of some points from around the origin and from a normal fit to the prior.
fn first_chain(
    likelihood: &Likelihood,
    prior: Option<&Gaussian>,
    given: Option<&Vec<f64>>,
    probe: &mut Probe,
    rng: &mut Rng,
) -> Result<NoisyChain, Fault> {
    let dimension = probe.facts().dimension;
    let mut valid = None;
    for _ in 0..MOST_ATTEMPTS {
        let candidate = |index: usize| {
            let mut point = random_point(dimension, given, 2.0, rng);
            if let Some(prior) = prior.filter(|_| index.is_multiple_of(2)) {
                prior.draw(rng, &mut point);
                point
                    .iter_mut()
                    .zip(given.into_iter().flatten())
                    .filter(|(_, x)| !x.is_nan())
                    .for_each(|(x, given)| *x = *given);
            }
            Ok((State { log_density: probe.value_of(Part::Tractable, &point)?, point }, f64::NEG_INFINITY))
        };
        let mut candidates = (0..CANDIDATES).map(candidate).collect::<Result<Vec<_>, Fault>>()?;
        candidates.retain(|(state, _)| state.log_density.is_finite());
        valid = valid.or(candidates.first().map(|(state, _)| state.point.clone()));
        spread(&mut candidates, (1, likelihood.cost()), probe, rng, |candidates, probe, rng| {
            candidates
                .iter_mut()
                .try_for_each(|(state, log)| likelihood.at(&state.point, probe, rng).map(|at| *log = at))
        })?;
        // Without its constant, a density says nothing about which point is better.
        let weight = f64::from(matches!(likelihood, Likelihood::Estimated(_)));
        let height = |(state, log): &(State, f64)| state.log_density + weight * log;
        let best =
            candidates.into_iter().filter(|(_, log)| log.is_finite()).max_by(|a, b| height(a).total_cmp(&height(b)));
        if let Some((state, log_likelihood)) = best {
            let deviations = prior.map_or_else(|| vec![1.0; dimension], Gaussian::deviations);
            let steps: Vec<f64> = deviations.iter().map(|deviation| 0.1 * deviation.min(1.0)).collect();
            let mut proposer = Proposer::new(Gaussian::diagonal(state.point.clone(), &steps));
            proposer.leaps = 0.0;
            return Ok(NoisyChain::new(likelihood.clone(), proposer, state, log_likelihood));
        }
    }
    let failure = valid.map(|point| likelihood.rows().failure(&point, probe)).transpose()?.flatten();
    let zero = "The data may be impossible there, or a summary may never vary".to_owned();
    Err(Fault::Model(format!(
        "the likelihood is zero at all of {} starting points; give a better one with --init. {}",
        CANDIDATES * MOST_ATTEMPTS,
        failure.map_or(zero, |why| format!("At one of them: {why}"))
    )))
}

/// Returns the later half of the path, with its log densities.
fn explore(chain: &mut NoisyChain, steps: usize, probe: &mut Probe, rng: &mut Rng) -> Result<Draws, Fault> {
    let mut path = Draws::default();
    for step in 0..steps {
        let mut luck = stream(rng.random(), 0);
        let renewed = chain.likelihood.at(&chain.state.point, probe, &mut luck.clone())?;
        if renewed.is_finite() {
            chain.log_likelihood = renewed;
        }
        let acceptance = chain.advance(Some(&mut luck), probe, rng)?;
        chain.proposer.size.update(acceptance);
        if 2 * step >= steps {
            path.push(&chain.state.point, chain.state.log_density + chain.log_likelihood, &[]);
        }
    }
    Ok(path)
}

fn height(path: &Draws) -> f64 {
    mean(path.log_densities.iter().copied())
}

/// Chains in separate modes jump between them until they happen to share one, which looks settled. So up to half of
/// them go back to where earlier paths ended, if that is as high but far away. Says whether any did.
fn return_to_lost_modes(chains: &mut [NoisyChain], paths: &mut [Draws], visits: Vec<(State, Draws)>) -> bool {
    let (shape, floor) = (&chains[0].proposer.shape, paths.iter().map(height).fold(f64::MIN, f64::max) - AS_HIGH);
    let is_lost = |(state, path): &(State, Draws)| {
        let mut white = state.point.clone();
        shape.whiten(&mut white);
        height(path) > floor && dot(&white, &white).sqrt() > FAR_AWAY + (white.len() as f64).sqrt()
    };
    let lost: Vec<_> = visits.into_iter().rev().filter(is_lost).take(chains.len() / 2).collect();
    let has_returned = !lost.is_empty();
    for ((chain, path), visit) in chains.iter_mut().zip(paths).zip(lost) {
        (chain.state, *path) = visit;
    }
    has_returned
}

/// Moves each chain whose region has no mass to the heaviest one. A noisy density cannot be annealed, but a region's
/// log mass is its mean log density plus its entropy, which is at most that of a normal distribution as wide.
fn regroup(chains: &mut [NoisyChain], paths: &mut [Draws], context: &mut Context) {
    let dimension = chains[0].state.point.len();
    let log_volume =
        |path: &Draws| summarize(&[&path.points], dimension).iter().map(|summary| summary.sd.ln()).sum::<f64>();
    let host = (0..paths.len()).max_by(|&a, &b| height(&paths[a]).total_cmp(&height(&paths[b]))).unwrap_or(0);
    for chain in 0..paths.len() {
        // A short path may not have spread yet, so it is given at least the host's width.
        let widening = (log_volume(&paths[chain]) - log_volume(&paths[host])).max(0.0);
        let log_share = height(&paths[chain]) - height(&paths[host]) + widening + 2.0 * dimension as f64;
        if log_share < NEGLIGIBLE_SHARE.ln() {
            (chains[chain], paths[chain]) = (chains[host].clone(), paths[host].clone());
            context.findings.add(Finding::Moved { chain, host, log_share });
        }
    }
}

/// Measures the noise at the chains' points, and changes the effort unless this `is_final`. Says whether it rose.
fn retune(chains: &mut [NoisyChain], is_final: bool, probe: &mut Probe, rng: &mut Rng) -> Result<bool, Fault> {
    let Likelihood::Estimated(mut estimator) = chains[0].likelihood.clone() else { return Ok(false) };
    let centre = &chains[0].proposer.shape.mean[..];
    let points: Vec<&[f64]> = chains.iter().take(4).map(|chain| &chain.state.point[..]).chain([centre]).collect();
    estimator.is_searching = !is_final;
    estimator.measure(&points, probe, rng)?;
    if is_final {
        estimator.inspect(points[0], probe, rng)?;
    }
    let has_risen = !is_final && estimator.adjust();
    chains.iter_mut().for_each(|chain| chain.likelihood = Likelihood::Estimated(estimator.clone()));
    Ok(has_risen)
}

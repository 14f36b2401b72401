//! Looks for a fixed trajectory length that forgets its start more cheaply than NUTS does.
//!
//! NUTS integrates about twice as far as it moves, and on a nearly normal posterior it moves so far that it lands
//! opposite its start. Where one length suits the whole posterior, most transitions can do without the search.

use rayon::prelude::*;

use super::autocorrelation::Jumps;
use super::thinning::autocorrelation_time;
use crate::inference::drivers::Draws;
use crate::inference::drivers::chains::Walker;
use crate::inference::kernels::hamiltonian::{DWARFED, Hamiltonian};
use crate::inference::options::stream;
use crate::inference::target::Target;
use crate::interface::density::Fault;

/// The lengths tried, as shares of a NUTS trajectory's.
const SHARES: [f64; 5] = [0.16, 0.23, 0.32, 0.44, 0.6];
/// How many of each chain's last draws each length is tried from.
const TRIALS: usize = 24;

pub struct Shortcut {
    /// The mean time to integrate for.
    pub duration: f64,
    /// The mean number of gradients that takes.
    pub gradients: f64,
    /// The slowest coordinate's autocorrelation over one.
    pub correlation: f64,
}

/// `window` holds each chain's latest draws, which have these `means` and, from one to the next, this `correlation`.
pub fn find(
    chains: &mut [Walker<Hamiltonian>],
    window: &[Draws],
    (means, correlation): (&[f64], f64),
    target: &Target,
    seed: u64,
) -> Result<Option<Shortcut>, Fault> {
    let Hamiltonian { expected_gradients: gradients, limits, ref size, .. } = chains[0].kernel;
    let durations = SHARES.map(|share| share * (gradients / f64::from(limits.stages) + 1.0) * size.value);
    let tries = chains.par_iter_mut().zip(window).enumerate().map(|(index, (chain, draws))| {
        let (mut probe, mut rng, mut end) = (target.probe(), stream(seed, index as u64), means.to_vec());
        let mut tries = durations.map(|_| (Jumps::new(means.len()), 0.0));
        for start in draws.points.rchunks_exact(means.len()).take(TRIALS) {
            let mut trajectory = chain.kernel.trajectory(start, &mut probe, &mut rng)?;
            for (&duration, (jumps, gradients)) in durations.iter().zip(&mut tries) {
                let trial = trajectory.try_fixed_length(duration, &mut end)?;
                jumps.add(start, &end, means, trial.acceptance);
                *gradients += f64::from(trial.gradients);
            }
        }
        Ok(tries)
    });
    let tries: Vec<_> = tries.collect::<Result<_, Fault>>()?;
    let shortcut = |index: usize| {
        let mut jumps = Jumps::new(means.len());
        tries.iter().for_each(|chain| jumps.merge(&chain[index].0));
        let gradients = tries.iter().map(|chain| chain[index].1).sum::<f64>() / jumps.count();
        Shortcut { duration: durations[index], gradients, correlation: jumps.persistence() }
    };
    let shortcuts: Vec<Shortcut> = (0..SHARES.len()).map(shortcut).collect();
    // A short one may only be shaking the fast part of a slow coordinate, which a single jump cannot tell.
    let best_forgetting = shortcuts.iter().map(|shortcut| 1.0 - shortcut.correlation).fold(1.0 - correlation, f64::max);
    let cost = |gradients, correlation| {
        chains[0].kernel.cost_of(gradients, target.facts()) * autocorrelation_time(correlation, 1)
    };
    let own_cost = |shortcut: &Shortcut| cost(shortcut.gradients, shortcut.correlation);
    let thorough = shortcuts.into_iter().filter(|shortcut| 1.0 - shortcut.correlation >= 0.7 * best_forgetting);
    let best = thorough.min_by(|a, b| own_cost(a).total_cmp(&own_cost(b)));
    // Where NUTS needs far longer to turn, the shortcut would only crawl, and a chain would seldom get far out.
    let longest = chains.iter().map(|chain| chain.kernel.tally.longest).fold(0.0, f64::max);
    Ok(best.filter(|best| longest <= DWARFED * best.duration && own_cost(best) < 0.8 * cost(gradients, correlation)))
}

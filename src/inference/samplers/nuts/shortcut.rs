//! Looks for a fixed trajectory length that forgets its start more cheaply than NUTS does.
//!
//! NUTS integrates about twice as far as it moves, and on a nearly normal posterior it moves so far that it lands
//! opposite its start. Where one length suits the whole posterior, most transitions can do without the search.

use rayon::prelude::*;

use super::Nuts;
use super::memory::Jumps;
use super::trace::Trace;
use super::trajectory::Walker;
use crate::inference::samplers::sampler::autocorrelation_time;
use crate::inference::target::Target;
use crate::interface::density::Fault;

/// The lengths tried, as shares of a NUTS trajectory's.
const SHARES: [f64; 5] = [0.16, 0.23, 0.32, 0.44, 0.6];
/// How many of each chain's last draws each length is tried from.
const TRIALS: usize = 24;
/// A trajectory this many times a shortcut's length shows that one length does not suit the whole posterior.
const DWARFED: f64 = 7.0;

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Shortcut {
    /// The mean time to integrate for.
    pub duration: f64,
    /// The mean number of gradients that takes.
    pub gradients: f64,
    /// The slowest coordinate's autocorrelation over one.
    pub memory: f64,
}

impl Shortcut {
    /// Where NUTS needs that long to turn, the shortcut would only crawl, and a chain would seldom get far out.
    pub fn is_dwarfed_by(&self, duration: f64) -> bool {
        duration > DWARFED * self.duration
    }
}

/// `traces` hold each chain's latest draws, `means` are their means, and `memory` is that of a NUTS transition.
pub fn find(
    nuts: &mut Nuts,
    traces: &[Trace],
    means: &[f64],
    memory: f64,
    target: &Target,
) -> Result<Option<Shortcut>, Fault> {
    let (limits, metric) = (nuts.limits(), &nuts.metric);
    let steps = nuts.gradients / f64::from(limits.stages);
    let durations = SHARES.map(|share| share * (steps + 1.0) * limits.step_size);
    let tries = nuts.chains.par_iter_mut().zip(traces).map(|(chain, trace)| {
        let (mut probe, mut end) = (target.probe(), means.to_vec());
        let mut tries = durations.map(|_| (Jumps::new(means.len()), 0.0));
        for start in trace.points.rchunks_exact(means.len()).take(TRIALS) {
            let mut walker = Walker::new(metric, &metric.warped(start), limits, &mut probe, &mut chain.rng)?;
            for (&duration, (jumps, gradients)) in durations.iter().zip(&mut tries) {
                let trial = walker.try_glide(duration, &mut end)?;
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
        Shortcut { duration: durations[index], gradients, memory: jumps.memory() }
    };
    let shortcuts: Vec<Shortcut> = (0..SHARES.len()).map(shortcut).collect();
    // A short one may only be shaking the fast part of a slow coordinate, which a single jump cannot tell.
    let best_forgetting = shortcuts.iter().map(|shortcut| 1.0 - shortcut.memory).fold(1.0 - memory, f64::max);
    let cost = |gradients: f64, memory: f64| nuts.transition_cost(target, gradients) * autocorrelation_time(memory, 1);
    let own_cost = |shortcut: &Shortcut| cost(shortcut.gradients, shortcut.memory);
    let thorough = shortcuts.into_iter().filter(|shortcut| 1.0 - shortcut.memory >= 0.7 * best_forgetting);
    let best = thorough.min_by(|a, b| own_cost(a).total_cmp(&own_cost(b)));
    let longest = traces.iter().map(|trace| trace.longest).fold(0.0, f64::max);
    Ok(best.filter(|best| !best.is_dwarfed_by(longest) && own_cost(best) < 0.8 * cost(nuts.gradients, memory)))
}

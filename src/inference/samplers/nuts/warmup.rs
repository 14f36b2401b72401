//! Warm-up in growing windows. After each, the chains pool what they have seen; it ends once nothing more is learned.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::estimate::Sample;
use super::memory::Jumps;
use super::metric::Metric;
use super::trace::{Plan, Trace};
use super::{NUTS_PERIOD, Nuts, shortcut, warp_fit};
use crate::inference::samplers::sampler::{STAGE_COST, Story, autocorrelation_time, best_thinning};
use crate::inference::target::Target;
use crate::interface::density::Fault;
use crate::math::simd::axpy;

const FIRST_WINDOW: usize = 8;
/// Transitions a chain in the last window, which tunes only the step size.
const LAST_WINDOW: usize = 20;
/// Transitions a chain before which warm-up never ends, and after which it always does.
const LEAST_TRANSITIONS: usize = 60;
const MOST_TRANSITIONS: usize = 1000;
/// Rough nanoseconds after which the next window is the last.
const BUDGET: f64 = 3e10;
/// In the first windows the metric is poor, so trajectories are kept short and their steps are not split.
const EARLY_WINDOWS: usize = 3;
/// Effective draws of the slowest coordinate that the metric should rest on.
const ENOUGH_DRAWS: f64 = 30.0;
/// With fewer gradients a transition than this, no metric could do much better.
const SHORT_TRAJECTORY: f64 = 12.0;
/// Warm-up is too short to see the tails, in which even a good transition has about this autocorrelation.
const LEAST_MEMORY: f64 = 0.4;

#[derive(Serialize, Deserialize)]
pub struct Warmup {
    /// Windows finished.
    windows: usize,
    /// Of the window under way.
    length: usize,
    is_last: bool,
    /// Rough nanoseconds so far.
    spent: f64,
    current: Vec<Trace>,
    previous: Vec<Trace>,
    /// The value of `Nuts::warmup_transitions` at which to stop, if the user set one.
    end: Option<usize>,
}

impl Warmup {
    pub fn new(chains: usize, end: Option<usize>) -> Self {
        let traces = vec![Trace::default(); chains];
        let length = end.map_or(FIRST_WINDOW, |end| end.min(FIRST_WINDOW));
        Self {
            windows: 0,
            spent: 0.0,
            length,
            is_last: end == Some(length),
            current: traces.clone(),
            previous: traces,
            end,
        }
    }

    /// Takes up tuning again, with a window of this length.
    pub fn resumed(chains: usize, length: usize) -> Self {
        Self { windows: EARLY_WINDOWS + 1, length, ..Self::new(chains, None) }
    }

    /// Does a stage's work, and says whether warm-up is over.
    pub fn advance(&mut self, nuts: &mut Nuts, target: &Target, story: &mut Story) -> Result<bool, Fault> {
        let done = self.current[0].log_densities.len();
        let count = (self.length - done).min((STAGE_COST / nuts.transition_cost(target, nuts.gradients)) as usize + 1);
        let mut limits = nuts.limits();
        if self.windows < EARLY_WINDOWS {
            (limits.depth, limits.halvings) = (limits.depth.min(4 + self.windows as u32), 0);
        }
        let plan = Plan { limits, count, acceptance: nuts.acceptance, is_early: self.windows < EARLY_WINDOWS };
        let chains = nuts.chains.par_iter_mut().zip(&mut self.current);
        chains.try_for_each(|(chain, trace)| plan.run(chain, trace, &nuts.metric, target))?;
        nuts.warmup_transitions += count;
        if done + count < self.length {
            return Ok(false);
        }
        let finished = self.is_last;
        self.end_window(nuts, target, story)?;
        Ok(finished)
    }

    fn end_window(&mut self, nuts: &mut Nuts, target: &Target, story: &mut Story) -> Result<(), Fault> {
        let gradients_before = nuts.gradients;
        let evaluations = self.current.iter().map(|trace| trace.evaluations).sum::<u64>() as f64;
        nuts.gradients = evaluations / (self.length * self.current.len()) as f64;
        self.spent += nuts.transition_cost(target, evaluations);
        if self.windows >= EARLY_WINDOWS {
            self.rescue_trapped_chains(nuts, story);
            self.pool_step_sizes(nuts);
        }
        let means = self.means(target.dimension());
        let memory = self.memory(&means);
        if self.is_last {
            return self.finish(nuts, &means, memory, target);
        }
        let was_warped = nuts.metric.warp.is_some();
        let draws = self.learn_metric(nuts, target, evaluations);
        let is_drifting = self.windows >= EARLY_WINDOWS && self.is_drifting();
        // Long trajectories mean that a better metric would repay a longer search.
        let is_settled = nuts.warmup_transitions as f64 >= (LEAST_TRANSITIONS as f64).max(6.0 * nuts.gradients)
            && self.windows >= EARLY_WINDOWS
            && (nuts.gradients > 0.7 * gradients_before || nuts.gradients < SHORT_TRAJECTORY)
            && draws as f64 / autocorrelation_time(memory, 1) >= ENOUGH_DRAWS
            && (was_warped || nuts.metric.warp.is_none())
            && !is_drifting;
        let longer = if is_drifting { self.length } else { self.length * 3 / 2 };
        (self.is_last, self.length) = match self.end.map(|end| end - nuts.warmup_transitions) {
            Some(left) if left <= 4 * LAST_WINDOW => (true, left),
            Some(left) => {
                (false, if left < 2 * longer { left - 2 * LAST_WINDOW } else { longer.min(left - LAST_WINDOW) })
            }
            None if is_settled || nuts.warmup_transitions + longer > MOST_TRANSITIONS || self.spent > BUDGET => {
                (true, LAST_WINDOW.max(nuts.warmup_transitions / 8))
            }
            None => (false, longer),
        };
        self.windows += 1;
        self.previous = std::mem::replace(&mut self.current, vec![Trace::default(); nuts.chains.len()]);
        Ok(())
    }

    /// Chooses the shortcut and the thinning.
    fn finish(&self, nuts: &mut Nuts, means: &[f64], mut memory: f64, target: &Target) -> Result<(), Fault> {
        let mut gradients = nuts.gradients;
        let one_step = self.jumps(means, 1).memory().max(LEAST_MEMORY);
        if nuts.settings.shortcuts {
            nuts.shortcut = shortcut::find(nuts, &self.current, means, one_step, target)?;
        }
        memory = match nuts.shortcut {
            Some(shortcut) => {
                gradients = shortcut.gradients + nuts.gradients / NUTS_PERIOD as f64;
                // The best of several noisy trials flatters itself.
                (0.15 + 0.85 * shortcut.memory).max(memory).max(LEAST_MEMORY)
            }
            None => memory.max(one_step),
        };
        let repeats = |thin: usize| autocorrelation_time(memory, thin);
        // The trials of shortcuts and the fits of metrics cost about as much again as the transitions.
        let warmup_cost = 2.0 * self.spent / nuts.chains.len() as f64;
        let thin = best_thinning(target.facts(), nuts.transition_cost(target, gradients), warmup_cost, repeats);
        (nuts.thin, nuts.gradients) = (nuts.settings.thin.unwrap_or(thin.max(nuts.thin)), gradients);
        Ok(())
    }

    /// The last two windows, except at first, when the earlier one is still on its way to the mass.
    fn recent(&self) -> impl Iterator<Item = &Trace> {
        self.current.iter().chain(self.previous.iter().filter(|_| self.windows >= 2))
    }

    /// Returns the number of draws that it used.
    fn learn_metric(&self, nuts: &mut Nuts, target: &Target, evaluations: f64) -> usize {
        let draws = self.recent().map(|trace| trace.log_densities.len()).sum();
        // A Laplace fit knows every direction, which few draws cannot.
        if nuts.has_laplace_metric && draws < 3 * target.dimension() {
            return draws;
        }
        let (mut points, mut gradients) = joined(self.recent());
        let mut sample = Sample::new(points.clone(), gradients.clone(), &nuts.scales);
        let step_cost = Nuts::plain_step_cost(target);
        let may_warp = nuts.settings.warp && self.windows >= EARLY_WINDOWS;
        let warp = may_warp
            .then(|| warp_fit::fit(&points, &gradients, &sample, step_cost))
            .flatten()
            .or(nuts.metric.warp.take());
        if let Some(warp) = &warp {
            warp.convert(&mut points, &mut gradients);
            sample = Sample::new(points, gradients, &sample.scales);
        }

        let knew_all = std::mem::take(&mut nuts.has_laplace_metric);
        let metric = if self.windows + 1 < EARLY_WINDOWS && !knew_all {
            Metric::diagonal(sample.scales.clone())
        } else {
            sample.metric(step_cost, 0.3 * evaluations * step_cost, &mut nuts.chains[0].rng)
        };
        nuts.metric = Metric { warp, ..metric };
        for (chain, trace) in nuts.chains.iter_mut().zip(&self.current) {
            chain.point = nuts.metric.warped(&trace.points[trace.points.len() - chain.point.len()..]);
        }
        nuts.scales = sample.scales;
        draws
    }

    fn pool_step_sizes(&self, nuts: &mut Nuts) {
        let weights = (self.length * (self.length + 1) / 2 * self.current.len()) as f64;
        let step_size = (self.current.iter().map(|trace| trace.log_step_sizes).sum::<f64>() / weights).exp();
        nuts.chains.iter_mut().for_each(|chain| chain.step_size = step_size);
    }

    /// Moves each chain that sits in a region of no mass to where the best one is.
    fn rescue_trapped_chains(&mut self, nuts: &mut Nuts, story: &mut Story) {
        // A chain that has not moved gives no scale, and is in a spike if anything.
        let tiny: Vec<f64> = nuts.scales.iter().map(|scale| 1e-6 * scale).collect();
        let log_mass = |trace: &Trace| {
            let scales = Sample::new(trace.points.clone(), trace.gradients.clone(), &tiny).scales;
            mean(&trace.log_densities) + scales.iter().map(|scale| scale.ln()).sum::<f64>()
        };
        let log_masses: Vec<f64> = self.current.par_iter().map(log_mass).collect();
        let best = (0..log_masses.len()).max_by(|&a, &b| log_masses[a].total_cmp(&log_masses[b])).unwrap_or(0);
        for (chain, log_mass) in log_masses.iter().enumerate() {
            let deficit = log_masses[best] - log_mass;
            if deficit > 15.0 + 0.25 * tiny.len() as f64 {
                nuts.chains[chain].point = nuts.chains[best].point.clone();
                (self.current[chain], self.previous[chain]) = (self.current[best].clone(), self.previous[best].clone());
                story.push(format!(
                    "Moved chain {} in warm-up: its region has about exp(-{deficit:.0}) of the mass of chain {}'s.",
                    chain + 1,
                    best + 1
                ));
            }
        }
    }

    /// Whether the chains are still climbing or falling.
    fn is_drifting(&self) -> bool {
        let pooled = |traces: &[Trace]| traces.iter().flat_map(|trace| &trace.log_densities).copied().collect();
        let (now, before): (Vec<f64>, Vec<f64>) = (pooled(&self.current), pooled(&self.previous));
        let level = mean(&now);
        let variance = now.iter().map(|value| (value - level).powi(2)).sum::<f64>() / now.len() as f64;
        (level - mean(&before)).powi(2) > 0.6 * variance
    }

    fn means(&self, dimension: usize) -> Vec<f64> {
        let rows = || self.recent().flat_map(|trace| trace.points.chunks_exact(dimension));
        let (share, mut means) = ((rows().count() as f64).recip(), vec![0.0; dimension]);
        rows().for_each(|row| axpy(share, row, &mut means));
        means
    }

    fn jumps(&self, means: &[f64], lag: usize) -> Jumps {
        let mut jumps = Jumps::new(means.len());
        for rows in self.recent().map(|trace| trace.points.chunks_exact(means.len())) {
            rows.clone().zip(rows.skip(lag)).for_each(|(earlier, later)| jumps.add(earlier, later, means, 1.0));
        }
        jumps
    }

    /// The slowest coordinate's autocorrelation over one transition, judged also from longer lags.
    fn memory(&self, means: &[f64]) -> f64 {
        let at_lag = |lag: usize| {
            let correlation = self.jumps(means, lag).correlation();
            if correlation > 0.2 && lag < self.length { correlation.powf(1.0 / lag as f64) } else { 0.0 }
        };
        [1, 3, 8].into_iter().map(at_lag).fold(0.0, f64::max).min(0.999)
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// All the points, and all the gradients.
fn joined<'a>(traces: impl Iterator<Item = &'a Trace>) -> (Vec<f64>, Vec<f64>) {
    let (points, gradients): (Vec<_>, Vec<_>) = traces.map(|trace| (&trace.points[..], &trace.gradients[..])).unzip();
    (points.concat(), gradients.concat())
}

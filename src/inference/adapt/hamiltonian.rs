//! Warm-up for NUTS: growing windows that learn a metric and a step size, until nothing more is learned.

use std::sync::Arc;

use rand::RngExt;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::autocorrelation::Jumps;
use super::thinning::{autocorrelation_time, best_thinning};
use super::{Adaptation, Next, Sample, Seen, Window, shortcut};
use crate::inference::drivers::chains::Walker;
use crate::inference::drivers::{Context, Description, Draws, Review};
use crate::inference::findings::Problem;
use crate::inference::kernels::Kernel;
use crate::inference::kernels::hamiltonian::{Hamiltonian, Limits, Metric, NUTS_PERIOD, Tally};
use crate::inference::options::Options;
use crate::inference::policy::thresholds::CAUTIOUS_ACCEPTANCES;
use crate::inference::target::Target;
use crate::interface::density::{Fault, Rng};
use crate::math::simd::{axpy, sum};

const FIRST_WINDOW: usize = 8;
/// Transitions a chain in the last window, which tunes only the step size.
const LAST_WINDOW: usize = 20;
/// Transitions a chain before which warm-up never ends, and after which it always does.
const LEAST_TRANSITIONS: usize = 60;
const MOST_TRANSITIONS: usize = 1000;
/// In the first windows the metric is poor, so trajectories are kept short and their steps are not split.
const EARLY_WINDOWS: usize = 3;
/// Effective draws of the slowest coordinate that the metric should rest on.
const ENOUGH_DRAWS: f64 = 30.0;
/// With fewer gradients a transition than this, no metric could do much better.
const SHORT_TRAJECTORY: f64 = 12.0;
/// Warm-up is too short to see the tails, in which even a good transition has about this autocorrelation.
const LEAST_CORRELATION: f64 = 0.4;

type Nuts = Walker<Hamiltonian>;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct NutsSettings {
    /// The rate that the step size is tuned for.
    pub acceptance: f64,
    pub limits: Limits,
    pub shortcuts: bool,
}

#[derive(Serialize, Deserialize)]
pub struct HamiltonianWarmup {
    settings: NutsSettings,
    rng: Rng,
    has_laplace_metric: bool,
    /// Each coordinate's scale, as last estimated.
    scales: Vec<f64>,
    /// Windows finished.
    windows: usize,
    transitions: usize,
    /// The number of transitions at which to stop, if the user set one.
    end: Option<usize>,
    /// Of the window under way.
    length: usize,
    is_last: bool,
    /// Rough nanoseconds so far.
    spent: f64,
    /// The last two windows, the later first.
    recent: [Vec<Draws>; 2],
    /// The gradients at all points of each.
    gradients: [Vec<f64>; 2],
}

impl HamiltonianWarmup {
    pub fn new(settings: NutsSettings, scales: Vec<f64>, has_laplace_metric: bool, options: &Options) -> Self {
        let (end, rng, (recent, gradients)) = (options.warmup, options.rng("warm-up", 0), Default::default());
        let length = end.map_or(FIRST_WINDOW, |end| end.min(FIRST_WINDOW));
        let is_last = end == Some(length);
        Self {
            settings,
            rng,
            has_laplace_metric,
            scales,
            windows: 0,
            transitions: 0,
            end,
            length,
            is_last,
            spent: 0.0,
            recent,
            gradients,
        }
    }

    /// Takes up tuning again, with a window of this length.
    fn retune(&mut self, length: usize) {
        // What went wrong may be that no one length suits the whole posterior.
        self.settings.shortcuts = false;
        (self.windows, self.length, self.is_last, self.end, self.spent) = (EARLY_WINDOWS + 1, length, false, None, 0.0);
    }

    fn begin_window(&mut self, chains: &mut [Nuts], target: &Target) -> Result<Next, Fault> {
        let (is_early, mut limits) = (self.windows < EARLY_WINDOWS, self.settings.limits);
        if is_early {
            (limits.depth, limits.halvings) = (limits.depth.min(4 + self.windows as u32), 0);
        }
        for Walker { kernel, state } in chains {
            (kernel.limits, kernel.is_settling, kernel.shortcut, kernel.tally) =
                (limits, !is_early, None, Tally::default());
            kernel.size.goal = self.settings.acceptance;
            kernel.size.refresh(0.0);
            if is_early {
                let mut probe = target.probe();
                let mut trajectory = kernel.trajectory(&state.point, &mut probe, &mut self.rng)?;
                trajectory.find_step_size()?;
                kernel.size.value = trajectory.step_size;
            }
        }
        Ok(Next::Window(Window { draws: self.length, thin: 1, shows_regions: !is_early }))
    }

    fn plan_next_window(&mut self, is_settled: bool, is_drifting: bool, context: &Context) {
        let longer = if is_drifting { self.length } else { self.length * 3 / 2 };
        (self.is_last, self.length) = match self.end.map(|end| end - self.transitions) {
            Some(left) if left <= 4 * LAST_WINDOW => (true, left),
            Some(left) => {
                (false, if left < 2 * longer { left - 2 * LAST_WINDOW } else { longer.min(left - LAST_WINDOW) })
            }
            None if is_settled || self.transitions + longer > MOST_TRANSITIONS || context.is_overdue(self.spent) => {
                (true, LAST_WINDOW.max(self.transitions / 8))
            }
            None => (false, longer),
        };
        self.windows += 1;
    }

    /// Chooses the shortcut and the thinning.
    fn finish(&mut self, chains: &mut [Nuts], means: &[f64], slowest: f64, target: &Target) -> Result<Next, Fault> {
        let (one_step, mut gradients) =
            (self.jumps(means, 1).persistence().max(LEAST_CORRELATION), chains[0].kernel.expected_gradients);
        chains.iter_mut().for_each(|chain| chain.kernel.limits = self.settings.limits);
        let mut shortcut = None;
        if self.settings.shortcuts && self.transitions >= LEAST_TRANSITIONS {
            shortcut = shortcut::find(chains, &self.recent[0], (means, one_step), target, self.rng.random())?;
        }
        let mut correlation = slowest.max(one_step);
        if let Some(shortcut) = &shortcut {
            gradients = shortcut.gradients + gradients / NUTS_PERIOD as f64;
            // The best of several noisy trials flatters itself.
            correlation = (0.15 + 0.85 * shortcut.correlation).max(slowest).max(LEAST_CORRELATION);
        }
        for Walker { kernel, .. } in chains.iter_mut() {
            (kernel.shortcut, kernel.expected_gradients) =
                (shortcut.as_ref().map(|shortcut| shortcut.duration), gradients);
            kernel.tally = Tally::default();
        }
        (self.recent, self.gradients) = Default::default();
        // The trials of shortcuts and the fits of metrics cost about as much again as the transitions.
        let (facts, warmup_cost) = (target.facts(), 2.0 * self.spent / chains.len() as f64);
        let repeats = |thin: usize| autocorrelation_time(correlation, thin);
        Ok(Next::Ready { thin: best_thinning(facts, chains[0].kernel.cost(facts), warmup_cost, repeats) })
    }

    /// The last two windows, except at first, when the earlier one is still on its way to the mass.
    fn usable_windows(&self) -> usize {
        if self.windows >= 2 { 2 } else { 1 }
    }

    fn points(&self) -> impl Iterator<Item = &[f64]> {
        self.recent[..self.usable_windows()].iter().flatten().map(|draws| &draws.points[..])
    }

    /// Returns the number of draws that it used.
    fn learn_metric(&mut self, chains: &mut [Nuts], target: &Target, evaluations: f64) -> Result<usize, Fault> {
        let slopes = self.recent[0].par_iter().map(|draws| target.probe().gradients(&draws.points));
        self.gradients.swap(0, 1);
        self.gradients[0] = slopes.collect::<Result<Vec<_>, _>>()?.concat();
        let points = self.points().collect::<Vec<_>>().concat();
        let draws = points.len() / target.dimension();
        // A Laplace fit knows every direction, which few draws cannot.
        if self.has_laplace_metric && draws < 3 * target.dimension() {
            return Ok(draws);
        }
        let sample = Sample::new(points, self.gradients[..self.usable_windows()].concat(), &self.scales);
        let (knew_all, step_cost) =
            (std::mem::take(&mut self.has_laplace_metric), Hamiltonian::leapfrog_cost(target.facts()));
        let metric = Arc::new(match self.windows + 1 < EARLY_WINDOWS && !knew_all {
            true => Metric::diagonal(sample.scales.clone()),
            false => sample.metric(step_cost, 0.3 * evaluations * step_cost, &mut self.rng),
        });
        chains.iter_mut().for_each(|chain| chain.kernel.set_metric(metric.clone()));
        self.scales = sample.scales;
        Ok(draws)
    }

    /// Whether the chains are still climbing or falling.
    fn is_drifting(&self) -> bool {
        let pooled = |window: &Vec<Draws>| window.iter().flat_map(|draws| &draws.log_densities).copied().collect();
        let [now, before]: [Vec<f64>; 2] = self.recent.each_ref().map(pooled);
        let level = sum(&now) / now.len() as f64;
        let variance = now.iter().map(|value| (value - level).powi(2)).sum::<f64>() / now.len() as f64;
        (level - sum(&before) / before.len() as f64).powi(2) > 0.6 * variance
    }

    fn means(&self, dimension: usize) -> Vec<f64> {
        let rows = || self.points().flat_map(|points| points.chunks_exact(dimension));
        let (share, mut means) = ((rows().count() as f64).recip(), vec![0.0; dimension]);
        rows().for_each(|row| axpy(share, row, &mut means));
        means
    }

    fn jumps(&self, means: &[f64], lag: usize) -> Jumps {
        let mut jumps = Jumps::new(means.len());
        for rows in self.points().map(|points| points.chunks_exact(means.len())) {
            rows.clone().zip(rows.skip(lag)).for_each(|(earlier, later)| jumps.add(earlier, later, means, 1.0));
        }
        jumps
    }

    /// The slowest coordinate's autocorrelation over one transition, judged also from longer lags.
    fn slowest_correlation(&self, means: &[f64]) -> f64 {
        let at_lag = |lag: usize| {
            let correlation = self.jumps(means, lag).correlation();
            if correlation > 0.2 && lag < self.length { correlation.powf(1.0 / lag as f64) } else { 0.0 }
        };
        [1, 3, 8].into_iter().map(at_lag).fold(0.0, f64::max).min(0.999)
    }
}

fn total(chains: &[Nuts], count: fn(&Tally) -> f64) -> f64 {
    chains.iter().map(|chain| count(&chain.kernel.tally)).sum()
}

impl Adaptation<Nuts> for HamiltonianWarmup {
    fn next(&mut self, chains: &mut [Nuts], seen: Seen, context: &mut Context) -> Result<Next, Fault> {
        let target = context.target;
        if seen.draws.is_empty() {
            return if self.length == 0 { Ok(Next::Ready { thin: 1 }) } else { self.begin_window(chains, target) };
        }
        let (evaluations, before) = (total(chains, |tally| tally.gradients), chains[0].kernel.expected_gradients);
        let gradients = evaluations / (self.length * chains.len()) as f64;
        let weights = (self.length * (self.length + 1) / 2 * chains.len()) as f64;
        let pooled_step =
            (self.windows >= EARLY_WINDOWS).then(|| (total(chains, |tally| tally.log_step_sizes) / weights).exp());
        for Walker { kernel, .. } in chains.iter_mut() {
            (kernel.expected_gradients, kernel.size.value) = (gradients, pooled_step.unwrap_or(kernel.size.value));
        }
        self.transitions += self.length;
        self.spent += chains[0].kernel.cost_of(evaluations, target.facts());
        self.recent = [seen.draws, std::mem::take(&mut self.recent[0])];
        if seen.has_moved {
            (self.recent[1], self.gradients[0]) = Default::default();
        }
        let means = self.means(target.dimension());
        let correlation = self.slowest_correlation(&means);
        if self.is_last && (!seen.has_moved || self.end.is_some()) {
            return self.finish(chains, &means, correlation, target);
        }
        let draws = self.learn_metric(chains, target, evaluations)?;
        let is_drifting = self.windows >= EARLY_WINDOWS && (seen.has_moved || self.is_drifting());
        // Long trajectories mean that a better metric would repay a longer search.
        let is_settled = self.transitions as f64 >= (LEAST_TRANSITIONS as f64).max(6.0 * gradients)
            && self.windows >= EARLY_WINDOWS
            && (gradients > 0.7 * before || gradients < SHORT_TRAJECTORY)
            && draws as f64 / autocorrelation_time(correlation, 1) >= ENOUGH_DRAWS
            && !is_drifting;
        self.plan_next_window(is_settled, is_drifting, context);
        self.begin_window(chains, target)
    }

    fn slow_down(&mut self, thin: usize) -> bool {
        self.settings.acceptance = self.settings.acceptance.max(CAUTIOUS_ACCEPTANCES[0]);
        self.retune((30 * thin).min(500));
        true
    }

    fn review(&mut self, chains: &mut [Nuts], _: &mut Context) -> Result<Review, Fault> {
        let [count, transitions] = [total(chains, |tally| tally.divergences), total(chains, |tally| tally.transitions)];
        let problem = Problem::Divergences { count: count as usize, transitions: transitions as usize };
        Ok(match CAUTIOUS_ACCEPTANCES.into_iter().find(|&cautious| cautious > self.settings.acceptance) {
            _ if count == 0.0 && total(chains, |tally| tally.far_too_long) < 2.0 => Review::Pass,
            _ if count == 0.0 => {
                self.retune(40);
                Review::Retry(Problem::LongTrajectories)
            }
            Some(cautious) => {
                self.settings.acceptance = cautious;
                self.retune(100);
                Review::Retry(problem)
            }
            None => Review::Fail(problem),
        })
    }

    fn describe(&self, chains: &[Nuts]) -> Description {
        let transitions = total(chains, |tally| tally.transitions);
        (chains[0].kernel.describe().setting("acceptance", self.settings.acceptance))
            .setting("shortcuts", self.settings.shortcuts)
            .finding("gradients_per_transition", total(chains, |tally| tally.gradients) / transitions)
            .finding("divergences", total(chains, |tally| tally.divergences) as u64)
            .finding("at_max_depth", total(chains, |tally| tally.cut_short) as u64)
    }
}

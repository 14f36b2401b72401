//! The chain driver: runs copies of a Markov kernel on threads, warms them up until they agree, and thins them.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::inference::diagnostics::{self, Summary};
use crate::inference::options::Options;
use crate::inference::samplers::sampler::{Description, Draws, Review, STAGE_COST, Sampler, Story};
use crate::inference::samplers::settings::Settings;
use crate::inference::target::{Probe, Target};
use crate::interface::density::{Fault, Rng};
use crate::interface::facts::Facts;

/// Points that each chain records in a warm-up window.
const RECORDED: usize = 200;
/// Rough nanoseconds a chain after which warm-up ends, settled or not.
const WARMUP_BUDGET: f64 = 5e9;
/// The R-hat of chains that are in different places.
const APART: f64 = 1.3;
/// Steps a chain after which warm-up ends, however cheap they are.
const MOST_WARMUP: usize = 1_000_000;
/// Rough nanoseconds a chain that thinning may spend on a thousand draws.
const THINNING_BUDGET: f64 = 1e10;

/// The setting that fixes the steps between kept draws.
pub fn read_thin(settings: &mut Settings) -> Result<Option<usize>, String> {
    settings.number("thin", 1..=1_000_000)
}

/// The thinning that is worth having while it is cheap.
pub fn ample_thin(facts: &Facts, steps_per_effective_draw: f64, step_cost: f64) -> f64 {
    // A density with jumps tends to have small far-off plateaus, which a chain reaches only in many more steps.
    let (times, budget) =
        if facts.is_rugged() { (30.0, THINNING_BUDGET / 200.0) } else { (1.0, THINNING_BUDGET / 1000.0) };
    (times * steps_per_effective_draw).min(budget / (1000.0 * step_cost))
}

/// One chain: its state, its tuning and how it moves.
pub trait Kernel: Send + Sized {
    /// Moves once and returns the acceptance probability. It may tune itself only while `adapting`.
    fn step(&mut self, probe: &mut Probe, rng: &mut Rng, adapting: bool) -> Result<f64, Fault>;

    /// The point to record, with its log posterior density. Called once a draw, so a population can take turns.
    fn record(&mut self) -> (&[f64], f64);

    /// Rough nanoseconds a step.
    fn step_cost(&self, facts: &Facts) -> f64;

    /// Called after each warm-up window, the last included, to retune or pool tuning.
    fn end_window(_chains: &mut [Self], _window: &[Draws]) {}

    /// Whether tuning is good enough for warm-up to end once the chains agree.
    fn is_tuned(_chains: &[Self]) -> bool {
        true
    }

    fn review(_chains: &mut [Self]) -> Review {
        Review::Pass
    }

    fn describe(chains: &[Self]) -> Description;
}

#[derive(Serialize, Deserialize)]
pub struct Chains<K> {
    kernels: Vec<K>,
    rngs: Vec<Rng>,
    /// Steps between recorded points.
    thin: usize,
    /// The thinning after warm-up, if it is not to be chosen.
    fixed_thin: Option<usize>,
    /// The warm-up window under way, or `None` once warm.
    window: Option<Vec<Draws>>,
    warmup_steps: usize,
    requested_warmup: Option<usize>,
    acceptance_sum: f64,
    kept: usize,
}

impl<K: Kernel> Chains<K> {
    /// One kernel for each chain.
    pub fn new(kernels: Vec<K>, options: &Options) -> Self {
        Self {
            rngs: (0..kernels.len()).map(|chain| options.rng("chain", chain)).collect(),
            window: (options.warmup != Some(0)).then(|| vec![Draws::default(); kernels.len()]),
            kernels,
            thin: 1,
            fixed_thin: None,
            warmup_steps: 0,
            requested_warmup: options.warmup,
            acceptance_sum: 0.0,
            kept: 0,
        }
    }

    pub fn with_thin(self, fixed_thin: Option<usize>) -> Self {
        Self { thin: fixed_thin.filter(|_| self.window.is_none()).unwrap_or(1), fixed_thin, ..self }
    }

    pub fn kernels(&self) -> &[K] {
        &self.kernels
    }

    fn extend(&mut self, target: &Target, chains: &mut [Draws], count: usize, adapting: bool) -> Result<(), Fault> {
        let thin = self.thin;
        (&mut self.kernels, &mut self.rngs, chains).into_par_iter().try_for_each(|(kernel, rng, draws)| {
            let mut probe = target.probe();
            for _ in 0..count {
                let mut acceptance = 0.0;
                for _ in 0..thin {
                    acceptance += kernel.step(&mut probe, rng, adapting)?;
                }
                let (point, log_density) = kernel.record();
                draws.push(point, log_density, &[acceptance / thin as f64]);
            }
            Ok(())
        })
    }

    /// Windows double. A warm-up of given length instead keeps them near the autocorrelation time, which a coarser
    /// window could not measure, and ends on a whole one.
    fn next_thin(&self, efficiency: f64) -> usize {
        let Some(requested) = self.requested_warmup else { return 2 * self.thin };
        let thin = match efficiency {
            0.7.. => self.thin.div_ceil(2),
            0.2.. => self.thin,
            _ => 2 * self.thin,
        };
        let longest = (requested - self.warmup_steps).div_ceil(RECORDED);
        if longest < 2 * thin { longest } else { thin }
    }

    /// Ends warm-up, with thinning that suits the window's autocorrelation, or doubles the window.
    fn end_window(&mut self, target: &Target, window: &[Draws], story: &mut Story) {
        K::end_window(&mut self.kernels, window);
        let dimension = target.dimension();
        let points: Vec<&[f64]> = window.iter().map(|draws| &draws.points[..]).collect();
        let summaries = diagnostics::summarize(&points, dimension);
        let ess = diagnostics::least_ess(&summaries);
        let recorded = (window.len() * window[0].len()) as f64;
        let step_cost = self.draw_cost(target) / self.thin as f64;
        let rhat = diagnostics::worst_rhat(&summaries);
        let settled =
            rhat < 1.05 && ess >= 0.15 * recorded && self.warmup_steps >= 3 * RECORDED && K::is_tuned(&self.kernels);
        let is_last = match self.requested_warmup {
            Some(requested) => self.warmup_steps + self.thin > requested,
            None => {
                settled || 2.0 * step_cost * self.warmup_steps as f64 > WARMUP_BUDGET || self.warmup_steps > MOST_WARMUP
            }
        };
        if !is_last {
            self.thin = self.next_thin(ess / recorded);
            self.window = Some(vec![Draws::default(); window.len()]);
            return;
        }
        // Chains that a whole warm-up left far apart will not be joined by thinning, so the verdict should come soon.
        if rhat > APART && self.requested_warmup.is_none() {
            self.fixed_thin.get_or_insert(self.thin.div_ceil(16));
        }
        // One autocorrelation time makes the kept draws nearly independent. A slow chain settles for less.
        let steps_per_effective_draw = self.thin as f64 * (recorded / ess).min(8.0);
        let affordable = |budget: f64| budget / (1000.0 * step_cost);
        let ample = ample_thin(target.facts(), steps_per_effective_draw, step_cost);
        let thin = ample.max(steps_per_effective_draw / 4.0).min(affordable(THINNING_BUDGET));
        self.thin = self.fixed_thin.unwrap_or((thin.round() as usize).max(1));
        story.push(format!("Warmed up for {} steps a chain, then kept one step in {}.", self.warmup_steps, self.thin));
    }
}

impl<K: Kernel> Sampler for Chains<K> {
    fn warm_up(&mut self, target: &Target, story: &mut Story) -> Result<bool, Fault> {
        let Some(mut window) = self.window.take() else { return Ok(true) };
        let allowed = self.requested_warmup.map_or(usize::MAX, |steps| steps.saturating_sub(self.warmup_steps));
        let wanted = (RECORDED - window[0].len()).min(allowed.div_ceil(self.thin));
        let count = wanted.min((STAGE_COST / self.draw_cost(target)) as usize + 1);
        self.extend(target, &mut window, count, true)?;
        self.warmup_steps += count * self.thin;
        if count < wanted {
            self.window = Some(window);
        } else {
            self.end_window(target, &window, story);
        }
        Ok(self.window.is_none())
    }

    fn draw(&mut self, target: &Target, count: usize) -> Result<Vec<Draws>, Fault> {
        let mut chains = vec![Draws::default(); self.kernels.len()];
        self.extend(target, &mut chains, count, false)?;
        self.acceptance_sum += chains.iter().flat_map(|draws| &draws.statistics).sum::<f64>();
        self.kept += count * chains.len();
        Ok(chains)
    }

    fn draw_cost(&self, target: &Target) -> f64 {
        self.thin as f64 * self.kernels[0].step_cost(target.facts()).max(1.0)
    }

    fn thin_more(&mut self, factor: usize) -> bool {
        if self.fixed_thin.is_none() {
            self.thin *= factor;
        }
        self.fixed_thin.is_none()
    }

    fn review(&mut self, _: &Target, _: &[Summary]) -> Review {
        K::review(&mut self.kernels)
    }

    fn describe(&self) -> Description {
        K::describe(&self.kernels)
            .setting("warmup", self.warmup_steps)
            .setting("thin", self.thin)
            .finding("acceptance", self.acceptance_sum / self.kept as f64)
    }
}

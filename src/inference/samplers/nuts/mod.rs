//! The No-U-Turn sampler, with a metric and a step size that all chains learn together.

mod estimate;
mod integrator;
mod memory;
mod metric;
mod padded;
mod shortcut;
mod trace;
mod trajectory;
mod warmup;
mod warp;
mod warp_fit;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::metric::Metric;
use self::shortcut::Shortcut;
use self::trajectory::{Limits, Walker};
use self::warmup::Warmup;
use super::Builder;
use super::parts::chains::read_thin;
use super::sampler::{Description, Draws, Review, Sampler, Story};
use super::settings::Settings;
use crate::inference::diagnostics::{Problem, Summary};
use crate::inference::optimize::Start;
use crate::inference::options::Options;
use crate::inference::target::Target;
use crate::interface::density::{Fault, Rng};

const STATISTICS: [&str; 6] = ["accept_stat__", "stepsize__", "treedepth__", "n_leapfrog__", "divergent__", "energy__"];
/// After divergences, the target acceptance rate rises to the next of these.
const CAUTIOUS_ACCEPTANCES: [f64; 2] = [0.92, 0.98];
/// Where there is a shortcut, one transition in this many still searches for its own length.
const NUTS_PERIOD: usize = 12;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct NutsSettings {
    acceptance: f64,
    max_depth: u32,
    halvings: u32,
    stages: u32,
    shortcuts: bool,
    warp: bool,
    thin: Option<usize>,
}

impl Default for NutsSettings {
    fn default() -> Self {
        Self { acceptance: 0.85, max_depth: 9, halvings: 8, stages: 2, shortcuts: true, warp: true, thin: None }
    }
}

impl NutsSettings {
    /// For a posterior that is known to be improper, on which a trajectory would never turn.
    pub fn brief() -> Self {
        Self { max_depth: 3, thin: Some(1), ..Self::default() }
    }
}

pub fn configure(settings: &mut Settings) -> Result<Builder, String> {
    let default = NutsSettings::default();
    let settings = NutsSettings {
        acceptance: settings.number("acceptance", 0.3..=0.999)?.unwrap_or(default.acceptance),
        max_depth: settings.number("max_depth", 1..=15)?.unwrap_or(default.max_depth),
        halvings: settings.number("halvings", 0..=12)?.unwrap_or(default.halvings),
        stages: settings.number("stages", 1..=2)?.unwrap_or(default.stages),
        shortcuts: settings.flag("shortcuts")?.unwrap_or(default.shortcuts),
        warp: settings.flag("warp")?.unwrap_or(default.warp),
        thin: read_thin(settings)?,
    };
    Ok(Box::new(move |target, options, _| {
        Ok(Nuts::new(settings, &Start::find(target, options)?, target, options)?.into())
    }))
}

#[derive(Serialize, Deserialize)]
struct Chain {
    point: Vec<f64>,
    rng: Rng,
    step_size: f64,
    tally: Tally,
}

/// Counts over the transitions since warm-up, kept or not.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Tally {
    transitions: usize,
    divergences: usize,
    cut_short: usize,
    /// Trajectories so long that the shortcut cannot serve where they were.
    far_too_long: usize,
    gradients: u64,
    acceptance: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Nuts {
    settings: NutsSettings,
    chains: Vec<Chain>,
    metric: Metric,
    has_laplace_metric: bool,
    /// Each coordinate's scale, as last estimated.
    scales: Vec<f64>,
    /// The rate that the step size is tuned for.
    acceptance: f64,
    /// The mean number of gradients in a transition.
    gradients: f64,
    shortcut: Option<Shortcut>,
    thin: usize,
    warmup: Option<Warmup>,
    warmup_transitions: usize,
}

impl Nuts {
    pub fn new(settings: NutsSettings, start: &Start, target: &Target, options: &Options) -> Result<Self, Fault> {
        let points = start.points(target, options, options.chains)?.into_iter().enumerate();
        let chain =
            |(index, point)| Chain { point, rng: options.rng("nuts", index), step_size: 0.5, tally: Tally::default() };
        let mode = start.modes.first();
        Ok(Self {
            settings,
            chains: points.map(chain).collect(),
            metric: mode.map_or_else(
                || Metric::diagonal(start.deviations()),
                |mode| Metric::dense(mode.laplace.factor.clone()),
            ),
            has_laplace_metric: mode.is_some() && !start.is_irregular,
            scales: start.deviations(),
            acceptance: settings.acceptance,
            gradients: 15.0,
            shortcut: None,
            thin: settings.thin.unwrap_or(1),
            warmup: (options.warmup != Some(0)).then(|| Warmup::new(options.chains, options.warmup)),
            warmup_transitions: 0,
        })
    }

    fn limits(&self) -> Limits {
        Limits {
            step_size: self.chains[0].step_size,
            stages: self.settings.stages,
            depth: self.settings.max_depth,
            halvings: self.settings.halvings,
        }
    }

    /// Rough nanoseconds for a leapfrog step under a diagonal metric.
    fn plain_step_cost(target: &Target) -> f64 {
        target.facts().gradient_cost + 40.0 + 0.8 * target.dimension() as f64
    }

    fn transition_cost(&self, target: &Target, gradients: f64) -> f64 {
        gradients * (Self::plain_step_cost(target) + self.metric.cost()) + 3.0 * target.dimension() as f64
    }

    fn total(&self, count: impl Fn(&Tally) -> f64) -> f64 {
        self.chains.iter().map(|chain| count(&chain.tally)).sum()
    }

    fn retune(&mut self, transitions: usize) {
        // What went wrong may be that no one length suits the whole posterior.
        (self.shortcut, self.settings.shortcuts) = (None, false);
        self.warmup = Some(Warmup::resumed(self.chains.len(), transitions));
        self.chains.iter_mut().for_each(|chain| chain.tally = Tally::default());
    }
}

impl Sampler for Nuts {
    fn statistic_names(&self) -> &'static [&'static str] {
        &STATISTICS
    }

    fn warm_up(&mut self, target: &Target, story: &mut Story) -> Result<bool, Fault> {
        let Some(mut warmup) = self.warmup.take() else { return Ok(true) };
        if !warmup.advance(self, target, story)? {
            self.warmup = Some(warmup);
            return Ok(false);
        }
        story.push(format!(
            "Warmed up for {} transitions a chain, to a {} metric and {:.1} gradients a transition; keeping one in {}.",
            self.warmup_transitions,
            self.metric.name(),
            self.gradients,
            self.thin
        ));
        Ok(true)
    }

    fn draw(&mut self, target: &Target, count: usize) -> Result<Vec<Draws>, Fault> {
        let (limits, thin, metric, shortcut) = (self.limits(), self.thin, &self.metric, self.shortcut);

        let draw = |chain: &mut Chain| {
            let (mut probe, tally) = (target.probe(), &mut chain.tally);
            let mut walker = Walker::new(metric, &chain.point, limits, &mut probe, &mut chain.rng)?;
            let mut draws = Draws::with_capacity(count, target.dimension(), STATISTICS.len());
            for _ in 0..count {
                let (mut last, mut diverged) = (Default::default(), false);
                for _ in 0..thin {
                    last = match shortcut {
                        Some(shortcut) if tally.transitions % NUTS_PERIOD != 0 => walker.glide(shortcut.duration)?,
                        _ => walker.advance()?,
                    };
                    diverged |= last.diverged;
                    tally.transitions += 1;
                    tally.divergences += usize::from(last.diverged);
                    let duration = limits.step_size * f64::from(1 << last.depth);
                    tally.far_too_long +=
                        usize::from(shortcut.is_some_and(|shortcut| shortcut.is_dwarfed_by(duration)));
                    tally.cut_short += usize::from(last.was_cut_short);
                    tally.gradients += u64::from(last.gradients);
                    tally.acceptance += last.acceptance;
                }
                let (depth, gradients) = (last.depth.into(), last.gradients.into());
                let statistics = [last.acceptance, limits.step_size, depth, gradients, diverged.into(), last.energy];
                let (point, log_density) = walker.written();
                draws.push(point, log_density, &statistics);
            }
            chain.point.copy_from_slice(walker.point());
            Ok(draws)
        };
        let draws = self.chains.par_iter_mut().map(draw).collect();
        self.gradients = self.total(|tally| tally.gradients as f64) / self.total(|tally| tally.transitions as f64);
        draws
    }

    fn draw_cost(&self, target: &Target) -> f64 {
        self.thin as f64 * self.transition_cost(target, self.gradients)
    }

    fn thin_more(&mut self, factor: usize) -> bool {
        if self.settings.thin.is_some() {
            return false;
        }
        self.thin *= factor;
        self.acceptance = self.acceptance.max(CAUTIOUS_ACCEPTANCES[0]);
        self.retune((30 * self.thin).min(500));
        true
    }

    fn review(&mut self, _: &Target, _: &[Summary]) -> Review {
        let divergences = self.total(|tally| tally.divergences as f64);
        if divergences == 0.0 {
            if self.total(|tally| tally.far_too_long as f64) < 2.0 {
                return Review::Pass;
            }
            self.retune(40);
            return Review::Retry("some trajectories were far longer than the shortcut, as in a heavy tail".into());
        }
        let finding = format!("{divergences} of {} transitions diverged", self.total(|tally| tally.transitions as f64));
        if let Some(&cautious) = CAUTIOUS_ACCEPTANCES.iter().find(|&&cautious| cautious > self.acceptance) {
            self.acceptance = cautious;
            self.retune(100);
            return Review::Retry(format!("{finding}, so the steps are made smaller"));
        }
        Review::Fail(Problem {
            finding,
            parameters: Vec::new(),
            cause: "The posterior has a funnel or a cliff that even the smallest steps cannot follow.".into(),
            advice: "Give scale parameters priors that keep them from zero, or mark a jump with @nonsmooth.".into(),
        })
    }

    fn describe(&self) -> Description {
        let transitions = self.total(|tally| tally.transitions as f64);
        Description::default()
            .setting("acceptance", self.acceptance)
            .setting("max_depth", self.settings.max_depth)
            .setting("halvings", self.settings.halvings)
            .setting("stages", self.settings.stages)
            .setting("shortcuts", self.settings.shortcuts)
            .setting("warp", self.settings.warp)
            .setting("thin", self.thin)
            .setting("warmup", self.warmup_transitions)
            .finding("metric", self.metric.name())
            .finding("shortcut_duration", self.shortcut.map(|shortcut| shortcut.duration))
            .finding("scale_hubs", self.metric.warp.as_ref().map_or(0, |warp| warp.features.stretching))
            .finding("step_size", self.chains[0].step_size)
            .finding("acceptance", self.total(|tally| tally.acceptance) / transitions)
            .finding("gradients_per_transition", self.gradients)
            .finding("divergences", self.total(|tally| tally.divergences as f64) as u64)
            .finding("at_max_depth", self.total(|tally| tally.cut_short as f64) as u64)
    }
}

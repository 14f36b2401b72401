//! Hamiltonian Monte Carlo: the No-U-Turn sampler, and trajectories of a fixed length.

mod integrator;
mod metric;
mod padded;
mod trajectory;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::integrator::{Integrator, Phase};
pub use self::metric::{Correction, Metric, products_cost};
pub use self::trajectory::Limits;
use self::trajectory::{START, Trajectory, Transition};
use super::Kernel;
use crate::inference::adapt::StepSize;
use crate::inference::drivers::Description;
use crate::inference::proposals::Scale;
use crate::inference::target::{State, Surface};
use crate::interface::density::{Fault, Rng};
use crate::interface::facts::Facts;

/// Where there is a shortcut, one transition in this many still searches for its own length.
pub const NUTS_PERIOD: usize = 12;
/// A trajectory this many times a shortcut's length shows that one length does not suit the whole posterior.
pub const DWARFED: f64 = 7.0;

#[derive(Clone, Serialize, Deserialize)]
pub struct Hamiltonian {
    metric: Arc<Metric>,
    pub size: StepSize,
    /// The step size adapts ever more slowly, as the metric is nearly right.
    pub is_settling: bool,
    pub limits: Limits,
    /// The mean time that most transitions integrate for, without a search for a U-turn.
    pub shortcut: Option<f64>,
    /// Gradients a transition, until the tally tells.
    pub expected_gradients: f64,
    pub tally: Tally,
    /// With whether any transition since the last report diverged.
    last: Transition,
    #[serde(skip)]
    workspace: Option<(Integrator, Vec<Phase>)>,
    #[serde(skip)]
    knows_surface: bool,
}

/// Counts over transitions, kept or not.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tally {
    pub transitions: f64,
    pub divergences: f64,
    pub cut_short: f64,
    /// Trajectories so long that the shortcut cannot serve where they were.
    pub far_too_long: f64,
    pub gradients: f64,
    pub acceptance: f64,
    /// The duration of the longest trajectory.
    pub longest: f64,
    /// The sum of the log step sizes, each weighted by its transition's number.
    pub log_step_sizes: f64,
}

impl Hamiltonian {
    pub fn new(metric: Arc<Metric>, limits: Limits, acceptance: f64) -> Self {
        let (size, (tally, last, workspace)) = (StepSize::new(0.5, acceptance), Default::default());
        Self {
            metric,
            size,
            is_settling: false,
            limits,
            shortcut: None,
            expected_gradients: 15.0,
            tally,
            last,
            workspace,
            knows_surface: false,
        }
    }

    /// A few steps at a time, for use inside another method.
    pub fn brief(scale: Scale) -> Self {
        let limits = Limits { stages: 1, depth: 3, halvings: 0 };
        Self { is_settling: true, expected_gradients: 7.0, ..Self::new(Arc::new(Metric::of(scale)), limits, 0.7) }
    }

    pub fn set_metric(&mut self, metric: Arc<Metric>) {
        (self.metric, self.workspace, self.knows_surface) = (metric, None, false);
    }

    /// Rough nanoseconds for a leapfrog step under a diagonal metric.
    pub fn leapfrog_cost(facts: &Facts) -> f64 {
        facts.gradient_cost + 40.0 + 0.8 * facts.dimension as f64
    }

    /// Rough nanoseconds for a transition of so many gradients.
    pub fn cost_of(&self, gradients: f64, facts: &Facts) -> f64 {
        gradients * (Self::leapfrog_cost(facts) + self.metric.cost()) + 3.0 * facts.dimension as f64
    }

    pub fn trajectory<'w, S: Surface>(
        &'w mut self,
        point: &[f64],
        surface: &'w mut S,
        rng: &'w mut Rng,
    ) -> Result<Trajectory<'w, S>, Fault> {
        let new = || (Integrator::new(self.metric.clone()), vec![Phase::new(point.len()); START + 2]);
        let workspace = self.workspace.get_or_insert_with(new);
        if !std::mem::replace(&mut self.knows_surface, true) || workspace.0.origin() != point {
            workspace.0.start_at(point, &mut workspace.1[START], surface)?;
        }
        Ok(Trajectory::new(workspace, (self.limits, self.size.value), surface, rng))
    }
}

impl Kernel for Hamiltonian {
    const STATISTICS: &[&str] =
        &["accept_stat__", "stepsize__", "treedepth__", "n_leapfrog__", "divergent__", "energy__"];

    #[inline]
    fn step(
        &mut self,
        state: &mut State,
        surface: &mut impl Surface,
        rng: &mut Rng,
        adapting: bool,
    ) -> Result<f64, Fault> {
        let shortcut = self.shortcut.filter(|_| !(self.tally.transitions as usize).is_multiple_of(NUTS_PERIOD));
        let mut trajectory = self.trajectory(&state.point, surface, rng)?;
        let transition = match shortcut {
            Some(duration) => trajectory.fixed_length(duration)?,
            None => trajectory.no_u_turn()?,
        };
        let (point, log_density) = trajectory.position();
        state.move_to(point, log_density);

        let (tally, duration) = (&mut self.tally, self.size.value * f64::from(1 << transition.depth));
        tally.transitions += 1.0;
        tally.divergences += f64::from(transition.diverged);
        tally.cut_short += f64::from(transition.was_cut_short);
        tally.far_too_long += f64::from(self.shortcut.is_some_and(|shortcut| duration > DWARFED * shortcut));
        tally.gradients += f64::from(transition.gradients);
        tally.acceptance += transition.acceptance;
        tally.longest = tally.longest.max(duration);
        if adapting {
            self.size.update_near_one(transition.acceptance, self.is_settling);
            tally.log_step_sizes += tally.transitions * self.size.value.ln();
        }
        self.last = Transition { diverged: self.last.diverged || transition.diverged, ..transition };
        Ok(transition.acceptance)
    }

    fn forget(&mut self) {
        self.knows_surface = false;
    }

    fn cost(&self, facts: &Facts) -> f64 {
        self.cost_of((self.tally.gradients + self.expected_gradients) / (self.tally.transitions + 1.0), facts)
    }

    fn report(&mut self, _: f64, statistics: &mut Vec<f64>) {
        let Transition { acceptance, depth, gradients, diverged, energy, .. } = std::mem::take(&mut self.last);
        statistics.extend([acceptance, self.size.value, depth.into(), gradients.into(), diverged.into(), energy]);
    }

    fn describe(&self) -> Description {
        Description::default()
            .setting("max_depth", self.limits.depth)
            .setting("halvings", self.limits.halvings)
            .setting("stages", self.limits.stages)
            .finding("metric", self.metric.name())
            .finding("shortcut_duration", self.shortcut)
            .finding("step_size", self.size.value)
    }
}

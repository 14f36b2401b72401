//! Local Metropolis kernels. Each moves one state on any `Surface`, so tempering and the copula samplers reuse them.

mod langevin;
mod manifold;
mod scale;
mod walk;

use serde::{Deserialize, Serialize};

pub use self::langevin::Langevin;
pub use self::manifold::Manifold;
pub use self::scale::Scale;
pub use self::walk::{Learning, Retry, Walk};
use crate::inference::samplers::sampler::Description;
use crate::inference::samplers::settings::name_of;
use crate::inference::target::Probe;
use crate::interface::density::{Fault, Rng};
use crate::interface::facts::Facts;

/// The log density that a kernel leaves invariant. A rejected point has the value minus infinity.
pub trait Surface {
    fn value(&mut self, point: &[f64]) -> Result<f64, Fault>;

    /// The value, and a direction to drift in. Any fixed function of the point is valid; the gradient is best.
    fn gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault>;

    /// The direction alone, and whether there is one.
    fn drift(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<bool, Fault> {
        Ok(self.gradient(point, gradient)?.is_finite())
    }

    /// The values at points laid end to end.
    fn values(&mut self, points: &[f64], values: &mut [f64]) -> Result<(), Fault> {
        for (point, value) in points.chunks_exact(points.len() / values.len()).zip(values) {
            *value = self.value(point)?;
        }
        Ok(())
    }
}

impl Surface for Probe<'_, '_> {
    fn value(&mut self, point: &[f64]) -> Result<f64, Fault> {
        Probe::value(self, point)
    }

    fn gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        Probe::gradient(self, point, gradient)
    }

    fn values(&mut self, points: &[f64], values: &mut [f64]) -> Result<(), Fault> {
        Probe::values(self, points, values)
    }
}

/// A point with its value, which kernels trust and never recompute.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    pub point: Vec<f64>,
    pub log_density: f64,
}

impl State {
    pub fn at(point: Vec<f64>, surface: &mut impl Surface) -> Result<Self, Fault> {
        Ok(Self { log_density: surface.value(&point)?, point })
    }

    pub fn move_to(&mut self, point: &[f64], log_density: f64) {
        self.point.copy_from_slice(point);
        self.log_density = log_density;
    }
}

/// A step size that stochastic approximation steers towards an acceptance rate.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepSize {
    pub value: f64,
    pub goal: f64,
    pub is_fixed: bool,
    updates: f64,
}

impl StepSize {
    pub fn new(value: f64, goal: f64) -> Self {
        Self { value, goal, is_fixed: false, updates: 0.0 }
    }

    /// Takes the user's own value, which then stays, or goal.
    pub fn set(&mut self, value: Option<f64>, goal: Option<f64>) {
        (self.value, self.is_fixed) = (value.unwrap_or(self.value), self.is_fixed || value.is_some());
        self.goal = goal.unwrap_or(self.goal);
    }

    pub fn update(&mut self, acceptance: f64) {
        if !self.is_fixed {
            self.updates += 1.0;
            self.value =
                (self.value * ((acceptance - self.goal) / (self.updates + 3.0).sqrt()).exp()).clamp(1e-30, 1e30);
        }
    }
}

/// The local kernels that a larger sampler can be told to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LocalKind {
    Walk(Learning),
    Langevin,
    Manifold,
}

impl LocalKind {
    pub const NAMES: [(&str, Self); 5] = [
        ("rwmh", Self::Walk(Learning::Size)),
        ("am", Self::Walk(Learning::Haario)),
        ("robust", Self::Walk(Learning::Robust)),
        ("mala", Self::Langevin),
        ("manifold", Self::Manifold),
    ];

    /// MALA where gradients mean something and there are enough dimensions to repay them, else this random walk.
    pub fn suited_to(facts: &Facts, otherwise: Learning) -> Self {
        if facts.is_rugged() || facts.dimension <= 3 { Self::Walk(otherwise) } else { Self::Langevin }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Local {
    Walk(Walk),
    Langevin(Langevin),
    Manifold(Manifold),
}

impl Local {
    /// `scale` is a first guess at the square root of the target's covariance.
    pub fn new(kind: LocalKind, scale: Scale) -> Self {
        match kind {
            LocalKind::Walk(learning) => Self::Walk(Walk::new(scale, learning, Retry::Never)),
            LocalKind::Langevin => Self::Langevin(Langevin::new(scale, true)),
            LocalKind::Manifold => Self::Manifold(Manifold::new(&scale, Manifold::SOFTNESS)),
        }
    }

    /// Moves once and returns the acceptance probability. The state may have been changed since the last step.
    #[inline]
    pub fn step(
        &mut self,
        state: &mut State,
        surface: &mut impl Surface,
        rng: &mut Rng,
        adapting: bool,
    ) -> Result<f64, Fault> {
        match self {
            Self::Walk(walk) => walk.step(state, surface, rng, adapting),
            Self::Langevin(langevin) => langevin.step(state, surface, rng, adapting),
            Self::Manifold(manifold) => manifold.step(state, surface, rng, adapting),
        }
    }

    pub fn size_mut(&mut self) -> &mut StepSize {
        match self {
            Self::Walk(walk) => &mut walk.size,
            Self::Langevin(langevin) => &mut langevin.size,
            Self::Manifold(manifold) => &mut manifold.size,
        }
    }

    /// To be called when the surface changes: drops cached gradients, and adapts quickly again.
    pub fn change_surface(&mut self) {
        self.size_mut().updates = self.size_mut().updates.min(100.0);
        match self {
            Self::Walk(_) => {}
            Self::Langevin(langevin) => langevin.forget(),
            Self::Manifold(manifold) => manifold.forget(),
        }
    }

    /// Rough nanoseconds a step.
    pub fn cost(&self, facts: &Facts) -> f64 {
        let dimension = facts.dimension as f64;
        match self {
            Self::Walk(walk) => walk.evaluations() * (facts.value_cost + 25.0 + 2.0 * dimension + walk.scale.cost()),
            Self::Langevin(langevin) => facts.gradient_cost + 40.0 + 3.0 * dimension + 2.0 * langevin.scale.cost(),
            Self::Manifold(_) => {
                (dimension + 1.0) * facts.gradient_cost + 700.0 + dimension.powi(2) * (40.0 + dimension)
            }
        }
    }

    pub fn name(&self) -> &'static str {
        let kind = match self {
            Self::Walk(walk) => LocalKind::Walk(walk.learning()),
            Self::Langevin(_) => LocalKind::Langevin,
            Self::Manifold(_) => LocalKind::Manifold,
        };
        name_of(&LocalKind::NAMES, kind)
    }

    pub fn describe(&self) -> Description {
        let (description, size) = match self {
            Self::Walk(walk) => (walk.describe(), &walk.size),
            Self::Langevin(langevin) => (langevin.describe(), &langevin.size),
            Self::Manifold(manifold) => (manifold.describe(), &manifold.size),
        };
        description.setting("step", size.value).setting("acceptance", size.goal)
    }
}

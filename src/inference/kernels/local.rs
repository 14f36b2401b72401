//! Any one of the kernels that move a state to a point nearby.

use serde::{Deserialize, Serialize};

use super::{Hamiltonian, Kernel, Langevin, Learning, Manifold, Retry, Walk};
use crate::inference::adapt::StepSize;
use crate::inference::drivers::Description;
use crate::inference::proposals::Scale;
use crate::inference::samplers::settings::name_of;
use crate::inference::target::{State, Surface};
use crate::interface::density::{Fault, Rng};
use crate::interface::facts::Facts;

/// The local kernels that a larger sampler can be told to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LocalKind {
    Walk(Learning),
    Langevin,
    Manifold,
    Hamiltonian,
}

impl LocalKind {
    pub const NAMES: [(&str, Self); 6] = [
        ("rwmh", Self::Walk(Learning::Size)),
        ("am", Self::Walk(Learning::Haario)),
        ("robust", Self::Walk(Learning::Robust)),
        ("mala", Self::Langevin),
        ("manifold", Self::Manifold),
        ("nuts", Self::Hamiltonian),
    ];

    /// MALA where gradients mean something and there are enough dimensions to repay them, else this random walk.
    pub fn suited_to(facts: &Facts, otherwise: Learning) -> Self {
        if facts.is_rugged() || facts.dimension <= 3 { Self::Walk(otherwise) } else { Self::Langevin }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Local {
    Walk(Walk),
    Langevin(Langevin),
    Manifold(Manifold),
    Hamiltonian(Box<Hamiltonian>),
}

impl Local {
    /// `scale` is a first guess at the square root of the target's covariance.
    pub fn new(kind: LocalKind, scale: Scale) -> Self {
        match kind {
            LocalKind::Walk(learning) => Self::Walk(Walk::new(scale, learning, Retry::Never)),
            LocalKind::Langevin => Self::Langevin(Langevin::new(scale, true)),
            LocalKind::Manifold => Self::Manifold(Manifold::new(&scale, Manifold::SOFTNESS)),
            LocalKind::Hamiltonian => Self::Hamiltonian(Box::new(Hamiltonian::brief(scale))),
        }
    }

    pub fn size_mut(&mut self) -> &mut StepSize {
        match self {
            Self::Walk(walk) => &mut walk.size,
            Self::Langevin(langevin) => &mut langevin.size,
            Self::Manifold(manifold) => &mut manifold.size,
            Self::Hamiltonian(hamiltonian) => &mut hamiltonian.size,
        }
    }

    pub fn name(&self) -> &'static str {
        let kind = match self {
            Self::Walk(walk) => LocalKind::Walk(walk.learning()),
            Self::Langevin(_) => LocalKind::Langevin,
            Self::Manifold(_) => LocalKind::Manifold,
            Self::Hamiltonian(_) => LocalKind::Hamiltonian,
        };
        name_of(&LocalKind::NAMES, kind)
    }
}

impl Kernel for Local {
    #[inline]
    fn step(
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
            Self::Hamiltonian(hamiltonian) => hamiltonian.step(state, surface, rng, adapting),
        }
    }

    fn forget(&mut self) {
        match self {
            Self::Walk(_) => {}
            Self::Langevin(langevin) => langevin.forget(),
            Self::Manifold(manifold) => manifold.forget(),
            Self::Hamiltonian(hamiltonian) => hamiltonian.forget(),
        }
    }

    fn cost(&self, facts: &Facts) -> f64 {
        let dimension = facts.dimension as f64;
        match self {
            Self::Walk(walk) => walk.evaluations() * (facts.value_cost + 25.0 + 2.0 * dimension + walk.scale.cost()),
            Self::Langevin(langevin) => facts.gradient_cost + 40.0 + 3.0 * dimension + 2.0 * langevin.scale.cost(),
            Self::Manifold(_) => {
                (dimension + 1.0) * facts.gradient_cost + 700.0 + dimension.powi(2) * (40.0 + dimension)
            }
            Self::Hamiltonian(hamiltonian) => hamiltonian.cost(facts),
        }
    }

    fn describe(&self) -> Description {
        let (description, size) = match self {
            Self::Walk(walk) => (walk.describe(), &walk.size),
            Self::Langevin(langevin) => (langevin.describe(), &langevin.size),
            Self::Manifold(manifold) => (manifold.describe(), &manifold.size),
            Self::Hamiltonian(hamiltonian) => (hamiltonian.describe(), &hamiltonian.size),
        };
        description.setting("step", size.value).setting("acceptance", size.goal)
    }
}

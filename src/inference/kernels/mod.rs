//! Markov kernels. Each takes a step from state to state on any `Surface`, so that they compose.

mod compose;
pub mod hamiltonian;
mod independence;
mod langevin;
mod local;
mod manifold;
pub mod metropolis;
pub mod population;
mod walk;

pub use self::compose::{Mixture, OnBlock};
pub use self::hamiltonian::Hamiltonian;
pub use self::independence::Independence;
pub use self::langevin::Langevin;
pub use self::local::{Local, LocalKind};
pub use self::manifold::Manifold;
pub use self::walk::{Learning, Retry, Walk};
use crate::inference::drivers::Description;
use crate::inference::target::{State, Surface};
use crate::interface::density::{Fault, Rng};
use crate::interface::facts::Facts;

pub trait Kernel: Send {
    const STATISTICS: &[&str] = &["accept_stat__"];

    /// Moves once and returns the acceptance probability. It leaves the surface's distribution as it is, unless it is
    /// `adapting`. Others may have moved the state since its last step.
    fn step(
        &mut self,
        state: &mut State,
        surface: &mut impl Surface,
        rng: &mut Rng,
        adapting: bool,
    ) -> Result<f64, Fault>;

    /// Drops what it knows of the surface, which has changed.
    fn forget(&mut self);

    /// Rough nanoseconds a step.
    fn cost(&self, facts: &Facts) -> f64;

    /// Adds the `STATISTICS` of the steps since the last call, which had this mean acceptance probability.
    fn report(&mut self, acceptance: f64, statistics: &mut Vec<f64>) {
        statistics.push(acceptance);
    }

    fn describe(&self) -> Description {
        Description::default()
    }
}

//! Tunes chains in windows of warm-up, after each of which they pool what they have seen.

mod autocorrelation;
mod copula;
mod hamiltonian;
mod metric;
mod settling;
mod shortcut;
mod step_size;
pub mod thinning;

use serde::{Deserialize, Serialize};

pub use self::copula::{Cimh, CopulaWarmup, Recipe, Source};
pub use self::hamiltonian::{HamiltonianWarmup, NutsSettings};
pub use self::metric::Sample;
pub use self::settling::Settling;
pub use self::step_size::StepSize;
use crate::inference::drivers::{Context, Description, Draws, Review};
use crate::interface::density::Fault;

pub trait Adaptation<C> {
    /// Learns from a window, or begins or resumes if none has been `seen`.
    fn next(&mut self, chains: &mut [C], seen: Seen, context: &mut Context) -> Result<Next, Fault>;

    /// Is told that the chains mix slowly and are to keep one step in `thin`, and says whether that can help.
    fn slow_down(&mut self, _thin: usize) -> bool {
        true
    }

    /// Judges the steps since warm-up.
    fn review(&mut self, chains: &mut [C], context: &mut Context) -> Result<Review, Fault>;

    fn describe(&self, chains: &[C]) -> Description;
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Window {
    /// Points that each chain records.
    pub draws: usize,
    /// Steps between them.
    pub thin: usize,
    /// The chains will have arrived, so that any that are apart are in different regions.
    pub shows_regions: bool,
}

#[derive(Default)]
pub struct Seen {
    /// Each chain's window.
    pub draws: Vec<Draws>,
    /// A chain has just been moved, and given another's window.
    pub has_moved: bool,
}

pub enum Next {
    Window(Window),
    Ready { thin: usize },
}

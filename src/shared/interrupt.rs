//! A process-wide request to stop, which compiled loops and samplers poll.

use std::sync::atomic::{AtomicBool, Ordering};

/// Set by the Ctrl-C handler, and cleared by whoever has dealt with it.
pub static REQUESTED: AtomicBool = AtomicBool::new(false);

pub fn is_requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}

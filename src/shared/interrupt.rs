//! A process-wide request to stop, which compiled loops and samplers poll.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

/// Set by the Ctrl-C handler, which shares it, and cleared by whoever has dealt with it.
pub static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub fn is_requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}

//! A request to stop, which compiled loops and samplers poll.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

/// Set by the Ctrl-C handler, which shares it, and cleared by whoever has dealt with it.
pub static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

thread_local! {
    static FLAG: RefCell<Arc<AtomicBool>> = RefCell::new(REQUESTED.clone());
}

/// Makes this thread poll `flag` instead of the process's, so that one of several fits can be stopped alone.
#[cfg_attr(not(feature = "internal"), allow(dead_code, reason = "for Python"))]
pub fn obey(flag: Arc<AtomicBool>) {
    FLAG.set(flag);
}

/// The flag that this thread polls.
pub fn flag() -> Arc<AtomicBool> {
    FLAG.with_borrow(Arc::clone)
}

pub fn is_requested() -> bool {
    FLAG.with_borrow(|flag| flag.load(Ordering::Relaxed))
}

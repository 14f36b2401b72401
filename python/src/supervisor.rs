//! Runs work without the GIL while the calling thread answers Ctrl-C and reports progress.
//!
//! Each Python thread has a pool and an interrupt flag of its own. So stopping one fit leaves the others alone, and
//! no fit waits on another's work.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use pyo3::exceptions::{PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use vinemc::Error;
use vinemc::app::workflow::sample::Observer;
use vinemc::interface::interrupt;

use crate::errors::raise;

const TICK: Duration = Duration::from_millis(100);
const MOST_THREADS: usize = 1024;
/// What the command's main thread has to compile on.
const STACK_BYTES: usize = 8 << 20;

struct Workers {
    /// Taken only by `drop`.
    pool: Option<ThreadPool>,
    interrupt: Arc<AtomicBool>,
    threads: Option<usize>,
    process: u32,
}

thread_local! {
    static IDLE: Cell<Option<Workers>> = const { Cell::new(None) };
}

impl Workers {
    fn take(threads: Option<usize>) -> PyResult<Self> {
        let process = std::process::id();
        if let Some(idle) = IDLE.take().filter(|idle| (idle.threads, idle.process) == (threads, process)) {
            return Ok(idle);
        }
        if threads.is_some_and(|threads| !(1..=MOST_THREADS).contains(&threads)) {
            return Err(PyValueError::new_err(format!("threads must be from 1 to {MOST_THREADS}")));
        }
        let interrupt = Arc::<AtomicBool>::default();
        let flag = interrupt.clone();
        let builder = ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).stack_size(STACK_BYTES);
        let pool = builder.start_handler(move |_| interrupt::obey(flag.clone())).build();
        let pool = pool.map_err(|error| PyOSError::new_err(format!("cannot start threads: {error}")))?;
        Ok(Self { pool: Some(pool), interrupt, threads, process })
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        // A forked process has its parent's pool without the threads, which may have held its locks.
        if self.process != std::process::id() {
            std::mem::forget(self.pool.take());
        }
    }
}

/// For work that reports no progress.
pub fn run<T: Send>(python: Python, work: impl FnOnce() -> Result<T, Error> + Send) -> PyResult<T> {
    watch(python, None, None, |_| work())
}

/// Calls `watcher(sampler, draws, planned_draws, evaluations)` at each tick. If that raises, the work is stopped.
pub fn watch<T: Send>(
    python: Python,
    threads: Option<usize>,
    watcher: Option<Py<PyAny>>,
    work: impl FnOnce(Observer) -> Result<T, Error> + Send,
) -> PyResult<T> {
    let workers = Workers::take(threads)?;
    let latest = Mutex::new((String::new(), 0, 0, 0));
    let latest = || latest.lock().unwrap_or_else(PoisonError::into_inner);
    let tick = |python: Python| {
        python.check_signals()?;
        let progress = latest().clone();
        watcher.iter().try_for_each(|watcher| watcher.call1(python, progress.clone()).map(drop))
    };
    let work =
        || work(&mut |now| *latest() = (now.sampler.to_owned(), now.draws, now.planned_draws, now.evaluations.total()));
    let (result, exception) = python.detach(|| {
        let (sender, receiver) = mpsc::channel();
        workers.pool.as_ref().expect("it has not been dropped").in_place_scope(|scope| {
            scope.spawn(move |_| drop(catch_unwind(AssertUnwindSafe(work)).map(|result| sender.send(result))));
            loop {
                match receiver.recv_timeout(TICK) {
                    Err(RecvTimeoutError::Timeout) => {}
                    received => return (received.ok(), None),
                }
                if let Err(exception) = Python::attach(tick) {
                    workers.interrupt.store(true, Ordering::Relaxed);
                    return (receiver.recv().ok(), Some(exception));
                }
            }
        })
    });
    workers.interrupt.store(false, Ordering::Relaxed);
    IDLE.set(Some(workers));
    match (result, exception) {
        (Some(Err(error @ Error::Interrupted(Some(_)))), Some(exception)) => {
            exception.add_note(python, error.to_string())?;
            Err(exception)
        }
        (_, Some(exception)) => Err(exception),
        (Some(result), None) => result.map_err(raise),
        (None, None) => Err(PyRuntimeError::new_err("this is a bug in vinemc; please report it with the model")),
    }
}

//! The `vinemc` command.

mod arguments;
mod checks;
mod commands;
mod tables;
mod terminal;

use std::ffi::OsString;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::sync::atomic::Ordering;

use clap::Parser;
use signal_hook::consts::SIGINT;

use self::arguments::CommandLine;
use self::terminal::Terminal;
use crate::app::error::Error;
use crate::interface::interrupt;

const SUCCESS: u8 = 0;
const FAILURE: u8 = 1;
const USAGE: u8 = 2;
const UNTRUSTED: u8 = 3;
const INTERRUPTED: u8 = 130;

/// Runs one command line, whose first word is the program's name, and gives its exit status.
pub fn main(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let line = match CommandLine::try_parse_from(arguments) {
        Ok(line) => line,
        Err(error) => {
            drop(error.print());
            return if error.use_stderr() { USAGE } else { SUCCESS };
        }
    };
    panic::set_hook(Box::new(|panic| {
        terminal::say(&format!(
            "error: this is a bug in vinemc, not in your model; please report it with the model\n{panic}"
        ));
    }));
    let terminal = Terminal::new(line.quiet);
    let result = panic::catch_unwind(AssertUnwindSafe(|| commands::run(line, &terminal)));
    interrupt::REQUESTED.store(false, Ordering::Relaxed);
    terminal.clear_progress();
    match result {
        Ok(Ok(status)) => status,
        Ok(Err(error @ Error::Interrupted(_))) => {
            terminal::say(&error.to_string());
            INTERRUPTED
        }
        Ok(Err(error)) => {
            terminal::say(&format!("error: {error}"));
            if matches!(error, Error::Usage(_)) { USAGE } else { FAILURE }
        }
        Err(_) => FAILURE,
    }
}

/// Starts the threads now, so that they are ready once the model has compiled.
fn start_threads(threads: Option<usize>) {
    // This fails only where the host program has made the pool already.
    drop(rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).use_current_thread().build_global());
}

/// From now on Ctrl-C asks the run to stop tidily, where before it ended the process.
fn catch_interrupts() {
    static CAUGHT: Once = Once::new();
    CAUGHT.call_once(|| drop(signal_hook::flag::register(SIGINT, interrupt::REQUESTED.clone())));
}

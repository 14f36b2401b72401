//! Results go to standard output; progress and messages go to standard error.

use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::app::error::{Error, Result};
use crate::inference::policy::Progress;

const TICK: Duration = Duration::from_millis(200);

/// Writes a line to standard error, where a failure has nowhere to be reported.
pub fn say(message: &str) {
    drop(std::io::stderr().write_all(format!("{}\n", message.trim_end()).as_bytes()));
}

/// A reader that has seen enough and closed the pipe is no failure.
pub fn print(text: &str) -> Result<()> {
    let mut output = std::io::stdout().lock();
    match output.write_all(text.as_bytes()).and_then(|()| output.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::Io(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

pub struct Terminal {
    quiet: bool,
    started: Instant,
    bar: OnceLock<ProgressBar>,
}

impl Terminal {
    pub fn new(quiet: bool) -> Self {
        Terminal { quiet, started: Instant::now(), bar: OnceLock::new() }
    }

    pub fn seconds(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    pub fn note(&self, message: &str) {
        if !self.quiet {
            say(message);
        }
    }

    pub fn notes(&self, notes: &[String]) {
        notes.iter().for_each(|note| self.note(&format!("note: {note}")));
    }

    pub fn show_run(&self, progress: Progress) {
        let evaluations = progress.evaluations.total();
        self.show_progress(progress.draws, progress.planned_draws, || match (progress.sampler, progress.draws) {
            ("", _) => "choosing a sampler".to_owned(),
            (sampler, 0) => format!("{sampler} is warming up ({evaluations} evaluations)"),
            (sampler, _) => format!("draws a chain from {sampler}"),
        });
    }

    pub fn show_progress(&self, done: usize, total: usize, message: impl FnOnce() -> String) {
        if self.quiet || !std::io::stderr().is_terminal() {
            return;
        }
        let bar = self.bar.get_or_init(|| {
            let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {bar:24} {pos}/{len} {wide_msg}");
            let bar = ProgressBar::new(0).with_elapsed(self.started.elapsed()).with_finish(ProgressFinish::AndClear);
            bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
            bar.enable_steady_tick(TICK);
            bar
        });
        bar.set_length(total as u64);
        bar.set_position(done as u64);
        bar.set_message(message());
    }

    pub fn clear_progress(&self) {
        self.bar.get().inspect(|bar| bar.finish_and_clear());
    }
}

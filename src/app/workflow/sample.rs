//! Samples a model into memory or a run folder, and continues a run that has stopped.

use std::path::Path;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::audit::Auditor;
use super::compile::{Compiled, Program};
use super::fit::Fit;
use super::output::{Extent, Layout, Writer};
use super::summary;
use crate::app::error::{Error, Result, fail};
use crate::app::files::Durability;
use crate::app::folder::record::*;
use crate::app::folder::{self, Destination, RunFolder, chains};
use crate::compiler::model::Model;
use crate::inference::diagnostics::{self, Summary};
use crate::inference::findings::Problem;
use crate::inference::options::Options;
use crate::inference::policy::{Progress, Report, Run};
use crate::inference::samplers::{self, settings::parse_request};
use crate::inference::target::Evaluations;
use crate::interface::density::Density;
use crate::interface::facts::SamplerRequest;

pub const MOST_CHAINS: usize = 512;
pub const MOST_DRAWS: usize = 1_000_000_000;
/// A shorter run writes no checkpoint, since it can be replayed from its seed.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
/// At most about one part in this many of a run's time goes on checkpoints.
const CHECKPOINT_RARITY: u32 = 30;

/// Called between the stages of a run, a few times a second.
pub type Observer<'a> = &'a mut dyn FnMut(Progress);

pub fn random_seed() -> u64 {
    u64::from(rand::random::<u32>() >> 1)
}

/// Checks `NAME(key=value)`.
pub fn sampler_request(text: &str) -> Result<SamplerRequest> {
    let request = parse_request(text).map_err(Error::Usage)?;
    drop(samplers::configure(&request).map_err(Error::Usage)?);
    Ok(request)
}

pub fn options(asked: &Asked, seed: u64) -> Result<Options> {
    let point = |point: &Vec<Option<f64>>| point.iter().map(|coordinate| coordinate.unwrap_or(f64::NAN)).collect();
    if !(1..=MOST_CHAINS).contains(&asked.chains) || asked.draws.is_some_and(|draws| !(1..=MOST_DRAWS).contains(&draws))
    {
        return Err(Error::Usage(format!("a run takes 1 to {MOST_CHAINS} chains of 1 to {MOST_DRAWS} draws")));
    }
    Ok(Options {
        sampler: asked.sampler.as_deref().map(sampler_request).transpose()?,
        chains: asked.chains,
        draws: asked.draws,
        warmup: asked.warmup,
        initial: asked.initial.iter().map(point).collect(),
        ..Options::new(seed)
    })
}

/// Without a destination, every draw is kept in memory.
pub fn sample(
    compiled: &Compiled,
    asked: Asked,
    seed: u64,
    destination: Option<&Destination>,
    observer: Observer,
) -> Result<Fit> {
    let layout = Layout::of(compiled.model.outputs(asked.save.as_deref())?);
    let request = compiled.request(RunKind::Posterior, asked, seed, &layout);
    let state = State::new(compiled, &request)?;
    let folder = destination.map(|destination| compiled.create_folder(destination, &request)).transpose()?;
    let remembered = folder.is_some().then(|| {
        let mut shown = summary::screenful(&request, &layout.columns);
        shown.retain(|column| !compiled.model.facts().parameter_names.contains(column));
        shown
    });
    let writer = Writer::new(&request, &layout, folder.as_ref().map(RunFolder::path), remembered);
    Session { request: &request, writer, folder, state, has_checkpoint: false, is_resumed: false }
        .finish(compiled, observer)
}

/// Continues a run to the draws that an unbroken one would have made, or on to exactly `draws` a chain.
pub fn resume(path: &Path, draws: Option<usize>, observer: Observer) -> Result<Fit> {
    let folder = RunFolder::open(path)?;
    let Record { request, outcome } = folder::read_record(path)?;
    if request.kind != RunKind::Posterior {
        fail!("{} holds prior draws or predictions, which cannot be resumed; make them again", path.display());
    }
    if let Some(file) = request.inputs.model.path.as_ref().filter(|file| file.is_file())
        && !Program::read(file).is_ok_and(|program| program.definition.text() == request.inputs.model.text)
    {
        fail!(
            "{} has changed since {} was run; its run.json or request.json holds the old text",
            file.display(),
            path.display()
        );
    }
    let compiled = Compiled::recorded(&request.inputs, path)?;
    let is_finished = outcome.status == Status::Finished;
    if is_finished && draws.is_none_or(|draws| draws == outcome.draws) {
        return Fit::open(path);
    }
    let layout = Layout::of(compiled.model.outputs(request.options.save.as_deref())?);
    let checkpoint = folder.read_checkpoint::<State>().filter(|state| state.fits(path));
    let has_checkpoint = checkpoint.is_some();
    let mut state = checkpoint.map_or_else(|| State::new(&compiled, &request), Ok)?;
    if is_finished {
        state.catch_up(&compiled.model, &outcome, path, observer)?;
    }
    if let Some(draws) = draws {
        state.run.extend(draws).map_err(Error::Failed)?;
    }
    let writer = Writer::new(&request, &layout, Some(path), Some(Vec::new()));
    let mut session =
        Session { request: &request, writer, folder: Some(folder), state, has_checkpoint, is_resumed: true };
    session.writer.extent = session.state.extent.clone();
    session.write_record(session.unfinished(Status::Running))?;
    if draws.is_some() {
        // Only a checkpoint remembers an extension.
        session.checkpoint()?;
    } else if !has_checkpoint {
        session.folder.iter().try_for_each(RunFolder::remove_checkpoint)?;
    }
    session.writer.rewind(session.state.extent.clone())?;
    session.finish(&compiled, observer)
}

/// What a checkpoint holds.
#[derive(Serialize, Deserialize)]
struct State {
    run: Run,
    #[serde(default)]
    auditor: Auditor,
    extent: Extent,
    seconds: Timings,
}

impl State {
    fn new(compiled: &Compiled, request: &Request) -> Result<Self> {
        let run = Run::new(compiled.model.facts(), options(&request.options, request.seed)?).map_err(Error::Failed)?;
        let extent = Extent { lengths: vec![0; request.options.chains], ..Extent::default() };
        Ok(State {
            run,
            auditor: Auditor::default(),
            extent,
            seconds: Timings { compile: compiled.seconds, ..Timings::default() },
        })
    }

    /// Whether the folder's files hold all the rows that this state counts on.
    fn fits(&self, folder: &Path) -> bool {
        let found = |chain| std::fs::metadata(chains::path(folder, chain)).map_or(0, |file| file.len());
        self.extent.lengths.iter().enumerate().all(|(chain, &length)| found(chain) >= length)
    }

    /// Replays a finished run up to its end, without touching its files.
    fn catch_up(&mut self, model: &Model, outcome: &Outcome, folder: &Path, observer: Observer) -> Result<()> {
        let mut target = self.auditor.target(model, &self.run)?;
        let report = loop {
            match self.auditor.advance(model, &mut target, &mut self.run)?.report {
                Some(report) => break report,
                None => observer(self.run.progress()),
            }
        };
        let replayed = finished(&report, &self.extent, self.seconds);
        if (replayed.draws, replayed.diagnostics.worst_rhat) != (outcome.draws, outcome.diagnostics.worst_rhat) {
            fail!(
                "{0} cannot be extended: this machine or version of vinemc does not repeat its draws. \
                 Start a new run from its end with --init {0}",
                folder.display()
            );
        }
        let count = self.extent.lengths.len();
        chains::read(folder, count, Some(outcome.draws), &[])?;
        let lengths = (0..count).map(|chain| chains::length_of_rows(folder, chain)).collect::<Result<_>>()?;
        self.extent =
            Extent { draws: outcome.draws, lengths, rejection: outcome.diagnostics.rejected_quantities.clone() };
        self.seconds = outcome.seconds;
        Ok(())
    }
}

/// A run in progress, with the place where its draws go.
struct Session<'a> {
    request: &'a Request,
    writer: Writer<'a>,
    folder: Option<RunFolder>,
    state: State,
    has_checkpoint: bool,
    is_resumed: bool,
}

impl Session<'_> {
    fn finish(mut self, compiled: &Compiled, observer: Observer) -> Result<Fit> {
        let model = &compiled.model;
        let report = match self.advance_to_end(model, observer) {
            Ok(report) => report,
            Err(error) => return Err(self.abandon(error)),
        };
        if self.has_checkpoint {
            self.writer.sync()?;
        }
        let record = self.write_record(finished(&report, &self.writer.extent, self.state.seconds))?;
        let folder = self.folder.as_ref().map(|folder| folder.path().to_owned());
        let columns = match &folder {
            Some(path) if self.writer.columns.is_empty() => chains::read_columns(path)?,
            _ => self.writer.columns.clone(),
        };
        let summaries = report.summaries;
        Ok(Fit { record, columns, folder, data: compiled.json.clone(), memory: self.writer.into_memory(), summaries })
    }

    fn advance_to_end(&mut self, model: &Model, observer: Observer) -> Result<Report> {
        let mut target = self.state.auditor.target(model, &self.state.run)?;
        let mut due = Instant::now() + CHECKPOINT_INTERVAL;
        loop {
            observer(self.state.run.progress());
            let started = Instant::now();
            let stage = self.state.auditor.advance(model, &mut target, &mut self.state.run)?;
            let sampled = Instant::now();
            if stage.discard {
                if self.has_checkpoint && self.state.extent.draws > 0 {
                    // It counts on the rows that are about to go.
                    self.folder.iter().try_for_each(RunFolder::remove_checkpoint)?;
                    due = sampled;
                }
                self.writer.discard()?;
            }
            let progress = self.state.run.progress();
            let sampler = stage.report.as_ref().map_or(progress.sampler, |report| &report.sampler);
            self.writer.append(sampler, stage.statistic_names, &stage.chains, stage.report.is_some())?;
            let written = Instant::now();
            self.state.seconds.sample += (sampled - started).as_secs_f64();
            self.state.seconds.write += (written - sampled).as_secs_f64();
            if let Some(report) = stage.report {
                return Ok(report);
            }
            if written >= due {
                self.checkpoint()?;
                due = Instant::now() + CHECKPOINT_INTERVAL.max(written.elapsed() * CHECKPOINT_RARITY);
            }
        }
    }

    fn checkpoint(&mut self) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        self.writer.sync()?;
        self.state.extent = self.writer.extent.clone();
        folder.write_checkpoint(&self.state)?;
        self.has_checkpoint = true;
        self.write_record(self.unfinished(Status::Running)).map(drop)
    }

    fn unfinished(&self, status: Status) -> Outcome {
        let Progress { sampler, evaluations, .. } = self.state.run.progress();
        Outcome {
            status,
            sampler: sampler.to_owned(),
            draws: self.writer.extent.draws,
            evaluations: counts(evaluations),
            seconds: self.state.seconds,
            ..Outcome::default()
        }
    }

    fn write_record(&self, outcome: Outcome) -> Result<Record> {
        let record = Record { outcome, request: self.request.clone() };
        let durability = if self.has_checkpoint { Durability::Synced } else { Durability::Cached };
        self.folder.iter().try_for_each(|folder| folder.write_record(&record, durability))?;
        Ok(record)
    }

    /// Leaves the folder valid as far as the disk allows, and says how to go on.
    fn abandon(mut self, error: Error) -> Error {
        let Some(path) = self.folder.as_ref().map(|folder| folder.path().display().to_string()) else { return error };
        if matches!(error, Error::Failed(_)) && self.writer.extent.draws == 0 && !self.is_resumed {
            // The model is at fault and there is nothing to keep, so free the folder for the next try.
            self.folder.into_iter().for_each(RunFolder::remove);
            return error;
        }
        let outcome =
            self.unfinished(if matches!(error, Error::Interrupted(_)) { Status::Interrupted } else { Status::Failed });
        // The first error is the one to report.
        drop(self.writer.abandon(&outcome.sampler));
        drop(self.write_record(outcome));
        let advice =
            format!("{path} keeps {} draws a chain; go on with: vinemc resume {path}", self.writer.extent.draws);
        match error {
            Error::Interrupted(_) => Error::Interrupted(Some(advice)),
            Error::Io(message) => Error::Io(format!("{message}\n{advice}")),
            error => error,
        }
    }
}

fn counts(Evaluations { values, gradients, simulations }: Evaluations) -> EvaluationCounts {
    EvaluationCounts { values, gradients, simulations }
}

fn finished(report: &Report, extent: &Extent, seconds: Timings) -> Outcome {
    Outcome {
        status: Status::Finished,
        sampler: report.sampler.clone(),
        reason: report.reason.clone(),
        approximate: report.description.approximate.clone(),
        story: report.story.clone(),
        draws: report.draws,
        settings: report.description.settings.clone(),
        evaluations: counts(report.evaluations),
        seconds,
        diagnostics: Diagnostics {
            warnings: report.description.warnings.clone(),
            rejected_quantities: extent.rejection.clone(),
            ..diagnose(&report.summaries, &report.problems)
        },
        findings: report.description.findings.clone(),
    }
}

/// The verdict as a record holds it.
pub fn diagnose(summaries: &[(String, Summary)], problems: &[Problem]) -> Diagnostics {
    let watched: Vec<Summary> = summaries.iter().map(|(_, summary)| *summary).collect();
    let complaint = |problem: &Problem| Complaint {
        finding: problem.to_string(),
        parameters: problem.columns().to_vec(),
        cause: problem.explanation()[0].into(),
        advice: problem.explanation()[1].into(),
        is_about_mixing: matches!(problem, Problem::Unmixed { .. } | Problem::MissedMode),
    };
    let finite = |value: f64| value.is_finite().then_some(value);
    Diagnostics {
        trusted: problems.is_empty(),
        worst_rhat: finite(diagnostics::worst_rhat(&watched)),
        least_ess: finite(diagnostics::least_ess(&watched)),
        problems: problems.iter().map(complaint).collect(),
        ..Diagnostics::default()
    }
}

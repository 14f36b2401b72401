//! Each command calls one step of the workflow and prints what it gives.

use std::path::Path;

use clap::CommandFactory;
use serde_json::{Value, json};

use super::arguments::{Command, CommandLine, EmitStage, Format, Sample};
use super::terminal::{Terminal, print, say};
use super::{SUCCESS, UNTRUSTED, catch_interrupts, start_threads, tables};
use crate::compiler::model::Stage;
use crate::edge::data::json::number;
use crate::edge::data::{DataSources, Labels};
use crate::edge::error::Result;
use crate::edge::folder::record::Asked;
use crate::edge::rounding;
use crate::edge::workflow::compile::{Compiled, Program};
use crate::edge::workflow::fit::Fit;
use crate::edge::workflow::{density, initial, sample, summary};
use crate::shared::density::{Density, Part};

/// For commands whose output must not vary.
const FIXED_SEED: u64 = 1;

pub fn run(line: CommandLine, terminal: &Terminal) -> Result<u8> {
    if !matches!(line.command, Some(Command::Check { .. } | Command::Emit { .. } | Command::Completions { .. })) {
        // A gradient is timed on one thread.
        start_threads(if matches!(line.command, Some(Command::Density { .. })) { Some(1) } else { line.threads });
    }
    let Some(command) = line.command else { return sample(&line.model.unwrap_or_default(), line.sample, terminal) };
    match command {
        Command::Check { model, data } => check(&model, &data.sources(), terminal),
        Command::Summary { run, only, format } => summarize(&run, only.as_deref(), format),
        Command::Resume { run, draws } => {
            catch_interrupts();
            show_fit(&sample::resume(&run, draws, &mut |progress| terminal.show_run(progress))?, terminal)
        }
        Command::Density { model, data, at, time } => density(&model, &data.sources(), &at, time, terminal),
        Command::Emit { stage, model, data } => emit(stage, &model, &data.sources(), terminal),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut CommandLine::command(), "vinemc", &mut script);
            print(&String::from_utf8_lossy(&script)).map(|()| SUCCESS)
        }
    }
}

fn compile(program: Program, sources: &DataSources, seed: u64, terminal: &Terminal) -> Result<Compiled> {
    let compiled = program.with_files(sources, &Labels::new(), seed)?;
    compiled.notes.iter().for_each(|note| terminal.note(&format!("note: {note}")));
    Ok(compiled)
}

fn sample(model: &Path, options: Sample, terminal: &Terminal) -> Result<u8> {
    let Sample { data, sampler, seed, chains, draws, warmup, init, save, output } = options;
    sampler.as_deref().map(sample::sampler_request).transpose()?;
    let seed = seed.unwrap_or_else(sample::random_seed);
    let compiled = compile(Program::read(model)?, &data.sources(), seed, terminal)?;
    let initial = init.iter().map(|path| initial::read(&compiled.model, path)).collect::<Result<Vec<_>>>()?.concat();
    let asked = Asked { sampler, chains, draws, warmup, initial, save, prior: false };
    catch_interrupts();
    let observer = &mut |progress: crate::inference::run::Progress| terminal.show_run(progress);
    show_fit(&sample::sample(&compiled, asked, seed, Some(&output.destination()), observer)?, terminal)
}

/// The choice of sampler, a screenful of the summary, and the verdict.
fn show_fit(fit: &Fit, terminal: &Terminal) -> Result<u8> {
    terminal.clear_progress();
    let (request, outcome) = (&fit.record.request, &fit.record.outcome);
    let folder = fit.folder.as_deref().unwrap_or(Path::new("")).display();
    terminal.note(&format!("{}: {}", outcome.sampler, outcome.reason));
    let shown = summary::screenful(&request.variables, &fit.columns);
    let mut text = tables::summaries(&shown, &summary::summarize(fit, &shown)?, Format::Table);
    let hidden = fit.columns.iter().filter(|column| !crate::edge::table::is_statistic(column)).count() - shown.len();
    if hidden > 0 {
        text += &format!("... and {hidden} more: vinemc summary {folder}\n");
    }
    print(&(text + &tables::legend(&request.inputs.labels, 12)))?;
    let verdict = match (fit.is_trusted(), outcome.diagnostics.worst_rhat, outcome.diagnostics.least_ess) {
        (true, Some(rhat), Some(ess)) => format!("Converged (R-hat at most {rhat:.3}, ESS at least {ess:.0}). "),
        _ => String::new(),
    };
    let (chains, draws, seed) = (request.options.chains, outcome.draws, request.seed);
    let seconds = rounding::to_spread(terminal.seconds(), terminal.seconds() * 10.0);
    terminal.note(&format!("{verdict}{chains} x {draws} draws are in {folder} (seed {seed}, {seconds} s)."));
    Ok(warn(fit))
}

/// Says what is wrong with a fit, and gives the exit status.
fn warn(fit: &Fit) -> u8 {
    if let Some(why) = &fit.record.outcome.diagnostics.rejected_quantities {
        say(&format!("warning: some generated quantities failed, and are NaN: {}", why.trim_start_matches("error: ")));
    }
    if fit.is_trusted() {
        return SUCCESS;
    }
    let folder = fit.folder.as_deref().unwrap_or(Path::new("this run")).display();
    say(&format!("warning: the draws in {folder} cannot be trusted."));
    fit.doubts().iter().for_each(|doubt| say(&format!("- {doubt}")));
    UNTRUSTED
}

fn summarize(run: &Path, only: Option<&[String]>, format: Format) -> Result<u8> {
    let fit = Fit::open(run)?;
    let columns = fit.columns_of(only)?;
    print(&tables::summaries(&columns, &summary::summarize(&fit, &columns)?, format))?;
    if format == Format::Table {
        print(&tables::legend(&fit.record.request.inputs.labels, usize::MAX))?;
    }
    Ok(warn(&fit))
}

fn check(model: &Path, sources: &DataSources, terminal: &Terminal) -> Result<u8> {
    let program = Program::read(model)?;
    if *sources == DataSources::default() && !program.declared().is_empty() {
        return print(&format!("{} has no errors; add --data to check its data too.\n", model.display()))
            .map(|()| SUCCESS);
    }
    let compiled = compile(program, sources, FIXED_SEED, terminal)?;
    let dimension = compiled.model.facts().dimension;
    // Faults that do not depend on the parameters, such as an index out of range, show at any point.
    compiled.model.evaluator(Part::Posterior)?.value(&vec![0.1; dimension])?;
    let legend = tables::legend(&compiled.inputs.labels, usize::MAX);
    print(&format!("{} has no errors. Unconstrained parameters: {dimension}.\n{legend}", model.display()))?;
    Ok(SUCCESS)
}

fn emit(stage: EmitStage, model: &Path, sources: &DataSources, terminal: &Terminal) -> Result<u8> {
    let program = Program::read(model)?;
    let stage = match stage {
        EmitStage::Ast => return print(&program.definition.syntax_tree()).map(|()| SUCCESS),
        EmitStage::Ir => Stage::Ir,
        EmitStage::Gradient => Stage::Gradient,
        EmitStage::Clif => Stage::Clif,
    };
    print(&compile(program, sources, FIXED_SEED, terminal)?.model.emit(stage)?).map(|()| SUCCESS)
}

fn density(model: &Path, sources: &DataSources, at: &Path, time: bool, terminal: &Terminal) -> Result<u8> {
    let started = terminal.seconds();
    let model = compile(Program::read(model)?, sources, FIXED_SEED, terminal)?.model;
    let dimension = model.facts().dimension;
    let mut evaluator = model.evaluator(Part::Posterior)?;
    let points = density::read_points(at, dimension)?;
    if let Some(first) = points.first() {
        // The first call may still compile.
        evaluator.gradient(first, &mut vec![0.0; dimension])?;
    }
    let compile_seconds = terminal.seconds() - started;
    let (names, results) = density::evaluate(&model, &points, FIXED_SEED)?;
    let numbers = |values: &[f64]| values.iter().copied().map(number).collect::<Value>();
    let point = |point: &density::Evaluated| json!({"log_density": number(point.log_density), "gradient": numbers(&point.gradient), "values": numbers(&point.values)});
    let mut answer = json!({"names": names, "points": results.iter().map(point).collect::<Value>()});
    if time {
        answer["compile_seconds"] = compile_seconds.into();
        answer["gradient_ns"] = density::time_gradient(&mut *evaluator, &points)?.into();
    }
    print(&format!("{answer}\n")).map(|()| SUCCESS)
}

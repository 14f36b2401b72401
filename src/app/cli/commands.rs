//! Each command calls one step of the workflow and prints what it gives.

use std::path::Path;

use clap::CommandFactory;
use serde_json::{Value, json};

use super::arguments::{Command, CommandLine, EmitStage, Format, Sample};
use super::terminal::{Terminal, print, say};
use super::{SUCCESS, UNTRUSTED, catch_interrupts, checks, start_threads, tables};
use crate::app::data::json::number;
use crate::app::data::{DataSources, Dataset};
use crate::app::error::Result;
use crate::app::folder::record::Asked;
use crate::app::workflow::calibrate::Study;
use crate::app::workflow::compile::{Compiled, FIXED_SEED, Program};
use crate::app::workflow::fit::Fit;
use crate::app::workflow::{density, initial, predict, sample, summary};
use crate::app::{files, folder, report, rounding, table};
use crate::compiler::model::{Listing, Model, Pipeline};
use crate::interface::density::{Density, Part};

pub fn run(line: CommandLine, terminal: &Terminal) -> Result<u8> {
    start_threads(line.threads);
    let Some(command) = line.command else { return sample(&line.model.unwrap_or_default(), line.sample, terminal) };
    match command {
        Command::Check { model, data } => check(&model, data.sources(), terminal),
        Command::Summary { run, only, format } => summarize(&run, only.as_deref(), format),
        Command::Resume { run, draws } => {
            catch_interrupts();
            show_fit(&sample::resume(&run, draws, &mut |progress| terminal.show_run(progress))?, terminal)
        }
        Command::Predict { run, data, log_lik, seed, output } => {
            let fit = Fit::open(&run)?;
            let sources = data.sources();
            let new = (!sources.is_empty()).then_some(|program: &Program| {
                Dataset::read(sources, &fit.record.request.inputs.set, &program.definition.data())
            });
            let (compiled, notes) = predict::model_for(&fit, new)?;
            terminal.notes(&notes);
            catch_interrupts();
            let seed = seed.unwrap_or(fit.record.request.seed);
            show_fit(&predict::predict(&fit, &compiled, log_lik, seed, Some(&output.destination()))?, terminal)
        }
        Command::Compare { runs, pointwise, format } => checks::compare(&runs, pointwise, format),
        Command::Report { run, only, output } => {
            let fit = Fit::open(&run)?;
            let path = output.unwrap_or_else(|| run.join(folder::REPORT));
            std::fs::write(&path, report::page(&fit, only.as_deref())?).map_err(files::cannot("write", &path))?;
            terminal.note(&format!("The report is in {}.", path.display()));
            Ok(warn(&fit))
        }
        Command::Optimize { model, data, jacobian, init, seed, format } => {
            let model = compile(Program::read(&model)?, data.sources(), seed, terminal)?.model;
            let asked = Asked { initial: initial::read(&model, &init)?, ..Asked::default() };
            checks::optimize(&model, &sample::options(&asked, seed)?, jacobian, format, terminal)
        }
        Command::Calibrate { model, data, fits, sampler, seed, format } => {
            sampler.as_deref().map(sample::sampler_request).transpose()?;
            let program = Program::read(&model)?;
            let data = read_data(&program, data.sources(), terminal)?;
            let study = Study { fits, sampler, seed: seed.unwrap_or_else(sample::random_seed) };
            checks::calibrate(program, data, &study, format, terminal)
        }
        Command::Density { model, data, at, time } => density(&model, data.sources(), &at, time, terminal),
        Command::Emit { stage, after, model, data } => emit(stage, after.as_deref(), &model, data.sources(), terminal),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut CommandLine::command(), "vinemc", &mut script);
            print(&String::from_utf8_lossy(&script)).map(|()| SUCCESS)
        }
    }
}

fn read_data(program: &Program, sources: DataSources, terminal: &Terminal) -> Result<Dataset> {
    program.read_data(sources).inspect(|data| terminal.notes(&data.notes))
}

fn compile(program: Program, sources: DataSources, seed: u64, terminal: &Terminal) -> Result<Compiled> {
    let data = read_data(&program, sources, terminal)?;
    program.compile(data, seed)
}

fn sample(model: &Path, options: Sample, terminal: &Terminal) -> Result<u8> {
    let Sample { data, sampler, seed, chains, draws, warmup, init, save, prior, output } = options;
    sampler.as_deref().map(sample::sampler_request).transpose()?;
    let (seed, destination) = (seed.unwrap_or_else(sample::random_seed), output.destination());
    let program = Program::read(model)?;
    let data = read_data(&program, data.sources(), terminal)?;
    let compiled =
        if prior { program.compile_without_observations(data, seed)? } else { program.compile(data, seed)? };
    let asked = Asked { sampler, chains, draws, warmup, initial: initial::read(&compiled.model, &init)?, save };
    catch_interrupts();
    let fit = match prior {
        true => predict::prior(&compiled, asked, seed, Some(&destination))?,
        false => sample::sample(&compiled, asked, seed, Some(&destination), &mut |now| terminal.show_run(now))?,
    };
    show_fit(&fit, terminal)
}

/// The choice of sampler, a screenful of the summary, and the verdict.
fn show_fit(fit: &Fit, terminal: &Terminal) -> Result<u8> {
    terminal.clear_progress();
    let (request, outcome) = (&fit.record.request, &fit.record.outcome);
    let folder = fit.name();
    terminal.note(&format!("{}: {}", outcome.sampler, outcome.reason));
    let shown = summary::screenful(request, &fit.columns);
    let mut text = tables::summaries(&shown, &summary::summarize(fit, &shown)?, Format::Table);
    let hidden = fit.columns.iter().filter(|column| !table::is_statistic(column)).count() - shown.len();
    if hidden > 0 {
        text += &format!("... and {hidden} more: vinemc summary {folder}\n");
    }
    let finding = |key: &str| outcome.findings.get(key).and_then(Value::as_f64);
    if let Some(evidence) = finding("log_evidence") {
        let error = finding("log_evidence_error").unwrap_or(f64::NAN);
        let [evidence, error] = [evidence, error].map(|value| rounding::to_spread(value, 10.0 * error));
        text += &format!("log evidence {evidence}, with a standard error of {error}\n");
    }
    print(&(text + &summary::legend(&request.inputs.labels, 12) + &summary::caveat(outcome)))?;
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
pub fn warn(fit: &Fit) -> u8 {
    fit.warnings().iter().for_each(|warning| say(&format!("warning: {warning}")));
    if fit.is_trusted() {
        return SUCCESS;
    }
    say(&format!("warning: the draws in {} cannot be trusted.", fit.name()));
    fit.problems().iter().for_each(|problem| say(&format!("- {problem}")));
    UNTRUSTED
}

pub fn warn_of_miscompilation(model: &Model) {
    model.miscompilation().iter().for_each(|found| say(&format!("warning: {found}.")));
}

fn summarize(run: &Path, only: Option<&[String]>, format: Format) -> Result<u8> {
    let fit = Fit::open(run)?;
    let columns = fit.columns_of(only)?;
    print(&tables::summaries(&columns, &summary::summarize(&fit, &columns)?, format))?;
    let caveat = summary::caveat(&fit.record.outcome);
    if format == Format::Table {
        print(&(summary::legend(&fit.record.request.inputs.labels, usize::MAX) + &caveat))?;
    } else if !caveat.is_empty() {
        say(&caveat);
    }
    Ok(warn(&fit))
}

fn check(model: &Path, sources: DataSources, terminal: &Terminal) -> Result<u8> {
    let mut program = Program::read(model)?;
    if sources.is_empty() && !program.definition.data().is_empty() {
        return print(&format!("{} has no errors; add --data to check its data too.\n", model.display()))
            .map(|()| SUCCESS);
    }
    program.definition.pipeline = Pipeline::NONE;
    let compiled = compile(program, sources, FIXED_SEED, terminal)?;
    let dimension = compiled.model.dimension();
    compiled.model.check_data()?;
    let legend = summary::legend(&compiled.inputs.labels, usize::MAX);
    print(&format!("{} has no errors. Unconstrained parameters: {dimension}.\n{legend}", model.display()))?;
    Ok(SUCCESS)
}

fn emit(stage: EmitStage, after: Option<&str>, model: &Path, sources: DataSources, terminal: &Terminal) -> Result<u8> {
    let mut program = Program::read(model)?;
    if let Some(pass) = after {
        program.definition.pipeline = Pipeline::full().stopping_after(pass);
    }
    let stage = match stage {
        EmitStage::Ast => return print(&program.definition.syntax_tree()).map(|()| SUCCESS),
        EmitStage::Ir => Listing::Ir,
        EmitStage::Gradient => Listing::Gradient,
        EmitStage::Clif => Listing::Clif,
    };
    print(&compile(program, sources, FIXED_SEED, terminal)?.model.emit(stage)).map(|()| SUCCESS)
}

fn density(model: &Path, sources: DataSources, at: &Path, time: bool, terminal: &Terminal) -> Result<u8> {
    let started = terminal.seconds();
    let model = compile(Program::read(model)?, sources, FIXED_SEED, terminal)?.model;
    let dimension = model.dimension();
    let points = density::read_points(at, dimension)?;
    if let Some(first) = points.first() {
        // The first call may still compile.
        model.evaluator(Part::Posterior)?.gradient(first, &mut vec![0.0; dimension])?;
    }
    let compile_seconds = terminal.seconds() - started;
    let (names, results) = density::evaluate(&model, &points, FIXED_SEED)?;
    warn_of_miscompilation(&model);
    let numbers = |values: &[f64]| values.iter().copied().map(number).collect::<Value>();
    let point = |density::Evaluated { log_density, gradient, values }: &_| json!({"log_density": number(*log_density), "gradient": numbers(gradient), "values": numbers(values)});
    let mut answer = json!({"names": names, "points": results.iter().map(point).collect::<Value>()});
    if time {
        answer["compile_seconds"] = compile_seconds.into();
        answer["gradient_ns"] = density::time_gradient(&model, &points)?.into();
    }
    print(&format!("{answer}\n")).map(|()| SUCCESS)
}

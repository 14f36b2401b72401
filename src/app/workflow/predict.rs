//! Predictions from the posterior or the prior. They are runs too, whose draws need no sampler.

use std::ops::Range;
use std::time::Instant;

use rayon::prelude::*;

use super::compile::{Compiled, Program};
use super::fit::Fit;
use super::initial::{ParameterDraws, as_data};
use super::output::{Layout, Writer, draw_rng, names_in};
use super::summary::screenful;
use crate::app::data::{self, Dataset, labels};
use crate::app::error::{Error, Result, fail};
use crate::app::files::Durability;
use crate::app::folder::record::{Asked, Diagnostics, Inputs, Outcome, Record, Request, RunKind, Status, Timings};
use crate::app::folder::{Destination, RunFolder};
use crate::compiler::model::{Model, Section, Variable};
use crate::inference::drivers::Draws;
use crate::interface::data::{Data, Values, Variable as Given};
use crate::interface::density::{Density, Part, Rng};

/// Draws a chain that are in memory at once.
const BATCH: usize = 1000;

/// The model of a fit, with the fit's data or with those that `new` reads, and notes for the user.
pub fn model_for(fit: &Fit, new: Option<impl FnOnce(&Program) -> Result<Dataset>>) -> Result<(Compiled, Vec<String>)> {
    let (inputs, (program, fitted)) = (&fit.record.request.inputs, fit.reopen()?);
    match new {
        Some(read) => with_new_data(&program, inputs, fitted.values, read(&program)?),
        None => Ok((program.compile(fitted, inputs.model.seed)?, Vec::new())),
    }
}

/// What the `new` data lack comes from the `fitted` data, unless it has the old sizes.
fn with_new_data(
    program: &Program,
    inputs: &Inputs,
    mut fitted: Data,
    mut new: Dataset,
) -> Result<(Compiled, Vec<String>)> {
    labels::relabel(&mut fitted, &inputs.labels)?;
    labels::relabel(&mut new.values, &inputs.labels)?;
    let sizes = |variable: &Given| match (&variable.values, &variable.shape[..]) {
        (Values::Ints(size), []) => vec![size[0] as usize],
        _ => variable.shape.clone(),
    };
    let pairs = new.values.iter().filter_map(|(name, new)| Some(sizes(fitted.get(name)?).into_iter().zip(sizes(new))));
    let outdated: Vec<usize> = pairs.flatten().filter(|(old, new)| old != new).map(|(old, _)| old).collect();
    let compile = |kept: &[String]| {
        let mut merged = new.clone();
        merged.values.extend(kept.iter().map(|name| (name.clone(), fitted[name].clone())));
        program.clone().compile_with_new_data(fitted.clone(), merged, inputs.model.seed)
    };
    let mut kept: Vec<String> = program.definition.data().into_iter().map(|declared| declared.name).collect();
    if !kept.iter().any(|name| new.values.contains_key(name)) {
        fail!("the new data have none of the model's variables, which are: {}", kept.join(", "));
    }
    kept.retain(|name| fitted.contains_key(name) && !new.values.contains_key(name));
    let compiled = compile(&kept).or_else(|_| {
        kept.retain(|name| !sizes(&fitted[name]).iter().any(|size| outdated.contains(size)));
        compile(&kept)
    })?;
    kept.extend(compiled.model.fitted_statistics().into_iter().map(str::to_owned));
    new.notes.extend((!kept.is_empty()).then(|| format!("taken from the fitted data: {}", kept.join(", "))));
    Ok((compiled, new.notes))
}

/// For each of the fit's draws: transformed parameters, generated quantities, and `y_rep` for each observed `y`.
pub fn predict(
    fit: &Fit,
    compiled: &Compiled,
    log_likelihood: bool,
    seed: u64,
    destination: Option<&Destination>,
) -> Result<Fit> {
    let model = &compiled.model;
    let draws = ParameterDraws::read_all(fit, model)?;
    let derived = names_in(model, &[Section::TransformedParameters, Section::GeneratedQuantities]);
    let mut layout = Layout::of(model.outputs(Some(&derived))?);
    let mut reason = format!("from the draws in {}", fit.name());
    reason += &add_predictions(&mut layout, compiled)?;
    if log_likelihood {
        let outputs = model.log_likelihood()?;
        layout.add(outputs.variables().to_vec(), outputs);
    }
    let asked = Asked { chains: draws.table.chains.len(), draws: Some(draws.table.draws()), ..Asked::default() };
    let diagnostics = Diagnostics { trusted: fit.is_trusted(), problems: fit.problems(), ..Diagnostics::default() };
    let outcome = Outcome { sampler: "predict".into(), reason, diagnostics, ..Outcome::default() };
    let request = compiled.request(RunKind::Predictions, asked, seed, &layout);
    generate(compiled, request, &layout, outcome, destination, |chain, range| draws.points(model, chain, range))
}

/// Independent draws from the prior, with the model's outputs and `y_rep` for each observed `y`.
pub fn prior(compiled: &Compiled, asked: Asked, seed: u64, destination: Option<&Destination>) -> Result<Fit> {
    let model = &compiled.model;
    let prior = Prior::new(model)?;
    let mut layout = Layout::of(model.outputs(asked.save.as_deref())?);
    let reason = format!("exact and independent draws{}", add_predictions(&mut layout, compiled)?);
    let diagnostics = Diagnostics { trusted: true, ..Diagnostics::default() };
    let outcome = Outcome { sampler: "prior".into(), reason, diagnostics, ..Outcome::default() };
    let asked = Asked { draws: asked.draws.or(Some(1000)), ..asked };
    generate(
        compiled,
        compiled.request(RunKind::Prior, asked, seed, &layout),
        &layout,
        outcome,
        destination,
        |chain, range| {
            let (mut draws, mut density) = (Draws::default(), model.evaluator(Part::Prior)?);
            for draw in range {
                // The streams of `seed` itself go on to the predictions.
                let point = prior.draw(&mut draw_rng(!seed, chain, draw))?.point;
                draws.push(&point, density.value(&point)?, &[]);
            }
            Ok(draws)
        },
    )
}

/// Gives a remark for the user. A model that has no predictions fails only if there is then nothing to write.
fn add_predictions(layout: &mut Layout, compiled: &Compiled) -> Result<String> {
    match compiled.model.predictions().map_err(Error::from) {
        Ok(outputs) => {
            let rename = |variable: &Variable| Variable { name: format!("{}_rep", variable.name), ..variable.clone() };
            layout.add(outputs.variables().iter().map(rename).collect(), outputs);
            let remark =
                |name| format!("; where the model reads {name}, it sees the given values and not the predictions");
            Ok(compiled.definition.reused_observation().map(remark).unwrap_or_default())
        }
        Err(error) if layout.variables.is_empty() => Err(error),
        Err(error) => Ok(format!(", without predictions of the data: {error}")),
    }
}

pub(super) struct Prior<'a> {
    model: &'a Model,
    layout: Layout,
}

pub(super) struct PriorDraw {
    pub parameters: Vec<f64>,
    pub point: Vec<f64>,
}

impl<'a> Prior<'a> {
    pub fn new(model: &'a Model) -> Result<Self> {
        Ok(Prior { model, layout: Layout::of(model.prior_draws()?) })
    }

    pub fn draw(&self, rng: &mut Rng) -> Result<PriorDraw> {
        let (mut parameters, mut point) =
            (vec![0.0; self.layout.columns.len()], vec![0.0; self.model.facts().dimension]);
        if let Some(why) = self.layout.rows().fill(&point, rng, &mut parameters)? {
            fail!("cannot draw from the prior: {why}");
        }
        self.model.unconstrain(&as_data(&self.layout.variables, &parameters, "the prior"), &mut point)?;
        Ok(PriorDraw { parameters, point })
    }
}

/// Writes the rows for the points that `points` gives for a chain and a range of its draws.
fn generate(
    compiled: &Compiled,
    request: Request,
    layout: &Layout,
    mut outcome: Outcome,
    destination: Option<&Destination>,
    points: impl Fn(usize, Range<usize>) -> Result<Draws> + Sync,
) -> Result<Fit> {
    let started = Instant::now();
    let folder = destination.map(|destination| compiled.create_folder(destination, &request)).transpose()?;
    let path = folder.as_ref().map(|folder| folder.path().to_owned());
    let remembered = path.is_some().then(|| screenful(&request, &layout.columns));
    let mut writer = Writer::new(&request, layout, path.as_deref(), remembered);
    let total = request.options.draws.unwrap_or_default();
    let written = (0..total).step_by(BATCH).try_for_each(|start| {
        let range = start..total.min(start + BATCH);
        let chains = (0..request.options.chains).into_par_iter().map(|chain| points(chain, range.clone()));
        writer.append(&outcome.sampler, &[], &chains.collect::<Result<Vec<_>>>()?, range.end == total)
    });
    if let Err(error) = written {
        folder.into_iter().for_each(RunFolder::remove);
        return Err(error);
    }
    (outcome.status, outcome.draws) = (Status::Finished, total);
    outcome.seconds = Timings { compile: compiled.seconds, sample: 0.0, write: started.elapsed().as_secs_f64() };
    outcome.diagnostics.rejected_quantities = writer.extent.rejection.take();
    let (columns, memory) = (writer.columns.clone(), writer.into_memory());
    let record = Record { outcome, request };
    folder.iter().try_for_each(|folder| folder.write_record(&record, Durability::Cached))?;
    Ok(Fit { record, columns, folder: path, data: compiled.json.clone(), memory, summaries: Vec::new() })
}

/// One observed variable beside some predictions of it.
pub struct Replicates {
    pub name: String,
    pub observed: Vec<f64>,
    pub predicted: Vec<Vec<f64>>,
}

/// Predictions of the fitted `data` from about `count` draws, spread over the fit.
pub fn replicates(fit: &Fit, model: &Model, data: &Data, count: usize) -> Result<Vec<Replicates>> {
    let layout = Layout::of(model.predictions()?);
    let draws = ParameterDraws::read_all(fit, model)?;
    let (chains, length) = (draws.table.chains.len(), draws.table.draws());
    let mut rows = Vec::new();
    for index in 0..count {
        let (chain, draw) = (index % chains, index * length / count);
        let mut row = vec![0.0; layout.columns.len()];
        let point = draws.points(model, chain, draw..draw + 1)?.points;
        layout.rows().fill(&point, &mut draw_rng(fit.record.request.seed, chain, draw), &mut row)?;
        rows.push(as_data(&layout.variables, &row, ""));
    }
    let replicate = |name: &String| {
        let predicted = rows.iter().map(|row| data::numbers(&row[name].values)).collect();
        Some(Replicates { name: name.clone(), observed: data::numbers(&data.get(name)?.values), predicted })
    };
    Ok(layout.variables.iter().filter_map(|variable| replicate(&variable.name)).collect())
}

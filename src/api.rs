//! The public interface. Its examples are in docs/rust.md.

use std::path::Path;

use crate::app::data::{DataSources, Dataset};
use crate::app::error::{Error, Result, fail};
use crate::app::folder::record::{Asked, Complaint};
use crate::app::table::Table;
use crate::app::workflow::compile::{Compiled, FIXED_SEED, Program};
use crate::app::workflow::{self, sample, summary};
use crate::inference::diagnostics::{self, Summary};
use crate::inference::policy::Run;
use crate::inference::target::Target;
use crate::interface::density::{self, Density, Fault, Part};
use crate::interface::facts::Facts;

/// A model with its data, compiled. Threads can share it.
pub struct Model(Compiled);

impl Model {
    /// Compiles a model's text, with data in Stan's JSON format: `"{}"` if it needs none.
    pub fn compile(text: &str, json: &str) -> Result<Self> {
        Program::parse("model", text)?.compile(Dataset::from_json(json.into())?, FIXED_SEED).map(Self)
    }

    /// Compiles a model's file, with data from JSON, CSV or TSV files.
    pub fn read(model: impl AsRef<Path>, data: &[impl AsRef<Path>]) -> Result<Self> {
        let program = Program::read(model.as_ref())?;
        let files = data.iter().map(|path| path.as_ref().to_owned()).collect();
        let data = program.read_data(DataSources { files, set: Vec::new() })?;
        program.compile(data, FIXED_SEED).map(Self)
    }

    /// The number of unconstrained coordinates.
    pub fn dimension(&self) -> usize {
        self.0.model.dimension()
    }

    /// Working memory for one thread to evaluate the density in.
    pub fn evaluator(&self) -> Result<Evaluator<'_>> {
        Ok(Evaluator { density: self.0.model.evaluator(Part::Posterior)?, dimension: self.dimension() })
    }

    /// Samples the posterior into memory.
    pub fn sample(&self, options: &Options) -> Result<Fit> {
        let fit = sample::sample(&self.0, options.asked(), options.seed, None, &mut |_| {})?;
        let warnings = summary::reservations(&fit);
        let outcome = fit.record.outcome;
        Ok(Fit { table: fit.memory, sampler: outcome.sampler, problems: outcome.diagnostics.problems, warnings })
    }
}

/// Evaluates a model's log density on the unconstrained scale, with the Jacobian and all constants.
///
/// A point that the model rejects gives minus infinity.
pub struct Evaluator<'a> {
    density: Box<dyn density::Evaluator + 'a>,
    dimension: usize,
}

impl Evaluator<'_> {
    /// The log density at `point`.
    pub fn log_density(&mut self, point: &[f64]) -> Result<f64> {
        self.check(point)?;
        Ok(self.density.value(point)?)
    }

    /// The same, with its gradient written to `gradient`, which is NaN at a rejected point.
    pub fn log_density_gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64> {
        self.check(point).and_then(|()| self.check(gradient))?;
        workflow::density::gradient(&mut *self.density, point, gradient)
    }

    fn check(&self, numbers: &[f64]) -> Result<()> {
        workflow::density::check_length(numbers, self.dimension)
    }
}

/// How to sample. The fields mean what the command line's options do.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Options {
    /// Fixes the draws, whatever the number of threads.
    pub seed: u64,
    /// 4 by default.
    pub chains: usize,
    /// Draws to keep in each chain. By default 1,000, and more until converged.
    pub draws: Option<usize>,
    /// Steps of warm-up in each chain. By default, until settled.
    pub warmup: Option<usize>,
    /// Such as `nuts` or `am(blocks=2)`. By default one is chosen.
    pub sampler: Option<String>,
}

impl Options {
    /// The defaults.
    pub fn new(seed: u64) -> Self {
        let Asked { chains, draws, warmup, sampler, .. } = Asked::default();
        Self { seed, chains, draws, warmup, sampler }
    }

    fn asked(&self) -> Asked {
        let Self { chains, draws, warmup, sampler, .. } = self.clone();
        Asked { chains, draws, warmup, sampler, ..Asked::default() }
    }
}

/// Draws, with the verdict on them.
#[derive(Clone, Debug)]
pub struct Fit {
    table: Table,
    sampler: String,
    problems: Vec<Complaint>,
    warnings: Vec<String>,
}

impl Fit {
    /// `lp__` and any statistics of the sampler, then the variables' elements, named like `theta.1.2`.
    pub fn columns(&self) -> &[String] {
        &self.table.columns
    }

    /// One column's draws, chain after chain.
    pub fn draws(&self, column: &str) -> Option<Vec<f64>> {
        Some(self.table.column(self.columns().iter().position(|name| name == column)?))
    }

    /// One column's moments, quantiles and diagnostics.
    pub fn summary(&self, column: &str) -> Option<Summary> {
        diagnostics::summarize(&self.table.select(&[column.into()]).ok()?.slices(), 1).pop()
    }

    /// The name of the sampler that made the draws.
    pub fn sampler(&self) -> &str {
        &self.sampler
    }

    /// Why the draws cannot be trusted, and what to try. Empty if they passed every diagnostic.
    pub fn problems(&self) -> Vec<String> {
        self.problems.iter().map(Complaint::to_string).collect()
    }

    /// What else to know about the draws, such as that the method is approximate.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

/// Samples a density on the real numbers in `dimension` coordinates, which are named `x.1`, `x.2`, ...
///
/// `log_density` takes a point, writes the gradient there into its second argument, and returns the log density up to
/// a constant. It rejects a point by returning anything that is not finite.
pub fn sample_density(
    dimension: usize,
    log_density: impl Fn(&[f64], &mut [f64]) -> f64 + Sync,
    options: &Options,
) -> Result<Fit> {
    if dimension == 0 {
        fail!("a density needs at least one coordinate");
    }
    let parameter_names: Vec<String> = (1..=dimension).map(|index| format!("x.{index}")).collect();
    let columns = [&["lp__".into()], &parameter_names[..]].concat();
    // The clock must not sway the draws, so the cost is a guess.
    let cost = 100.0 + 10.0 * dimension as f64;
    let facts = Facts { dimension, parameter_names, value_cost: cost, gradient_cost: cost, ..Facts::default() };
    let mut run = Run::new(&facts, sample::options(&options.asked(), options.seed)?).map_err(Error::Failed)?;
    let density = Function { facts, log_density: &log_density };
    let target = Target::new(&density);
    let mut table = Table { columns, chains: vec![Vec::new(); options.chains] };
    loop {
        let stage = run.advance(&target)?;
        if stage.discard {
            table.chains.iter_mut().for_each(Vec::clear);
        }
        for (rows, draws) in table.chains.iter_mut().zip(&stage.chains) {
            let points = draws.log_densities.iter().zip(draws.points.chunks(dimension));
            rows.extend(points.flat_map(|(value, point)| [value].into_iter().chain(point)));
        }
        if let Some(report) = stage.report {
            let problems = sample::diagnose(&report.summaries, &report.problems).problems;
            return Ok(Fit { table, sampler: report.sampler, problems, warnings: report.description.warnings });
        }
    }
}

type LogDensity<'a> = &'a (dyn Fn(&[f64], &mut [f64]) -> f64 + Sync);

struct Function<'a> {
    facts: Facts,
    log_density: LogDensity<'a>,
}

struct FunctionEvaluator<'a> {
    log_density: LogDensity<'a>,
    unwanted_gradient: Vec<f64>,
}

impl Density for Function<'_> {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn evaluator(&self, part: Part) -> std::result::Result<Box<dyn density::Evaluator + '_>, Fault> {
        if matches!(part, Part::Prior | Part::Likelihood) {
            return Err(Fault::Model("this sampler needs a prior and a likelihood apart, so it needs a model".into()));
        }
        let unwanted_gradient = vec![0.0; self.facts.dimension];
        Ok(Box::new(FunctionEvaluator { log_density: self.log_density, unwanted_gradient }))
    }
}

fn finite_or_rejected(value: f64) -> f64 {
    if value.is_finite() { value } else { f64::NEG_INFINITY }
}

impl density::Evaluator for FunctionEvaluator<'_> {
    fn value(&mut self, point: &[f64]) -> std::result::Result<f64, Fault> {
        Ok(finite_or_rejected((self.log_density)(point, &mut self.unwanted_gradient)))
    }

    fn gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> std::result::Result<f64, Fault> {
        Ok(finite_or_rejected((self.log_density)(point, gradient)))
    }
}

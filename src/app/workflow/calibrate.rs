//! Simulation-based calibration (Talts et al. 2018): if data come from the model, then the rank of the
//! parameters that made them, among the posterior's draws, is uniform.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use rand::RngExt;
use rayon::prelude::*;

use super::compile::{Compiled, Program};
use super::initial::as_data;
use super::output::{Layout, names_in};
use super::predict::{Prior, PriorDraw};
use super::sample::sample;
use crate::app::data::Dataset;
use crate::app::error::{Error, Result, fail};
use crate::app::folder::record::Asked;
use crate::compiler::model::Section;
use crate::inference::options::stream;
use crate::interface::density::{Density, Part, Rng};

/// Each fit is thinned to this many nearly independent draws, so that there are 100 ranks.
const DRAWS: usize = 99;
/// How often a correct sampler fails the whole test.
const FALSE_ALARMS: f64 = 0.01;

pub struct Study {
    pub fits: usize,
    pub sampler: Option<String>,
    pub seed: u64,
}

pub struct Calibration {
    /// Each parameter, then `lp__`, which also notices a fit that ignores the data.
    pub quantities: Vec<Quantity>,
    /// The number of trusted fits by sampler. Only these are ranked: that choice rests on the data and not on the
    /// true parameters, so it keeps the ranks uniform.
    pub trusted: BTreeMap<String, usize>,
    pub untrusted: usize,
    /// The error of each fit that gave no draws.
    pub failures: Vec<String>,
}

pub struct Quantity {
    pub name: String,
    /// One for each trusted fit, from 0 to 99.
    pub ranks: Vec<usize>,
}

impl Quantity {
    /// The share of fits whose central interval of `percent` held the true value.
    pub fn coverage(&self, percent: usize) -> f64 {
        let inside = (100 - percent) / 2..(100 + percent) / 2;
        self.ranks.iter().filter(|rank| inside.contains(rank)).count() as f64 / self.ranks.len() as f64
    }

    /// Of a chi-squared test that the ranks are uniform.
    pub fn p_value(&self) -> f64 {
        let bins = [20, 10, 5, 4].into_iter().find(|bins| self.ranks.len() >= 20 * bins).unwrap_or(4);
        let mut counts = vec![0.0; bins];
        self.ranks.iter().for_each(|rank| counts[rank * bins / (DRAWS + 1)] += 1.0);
        let expected = self.ranks.len() as f64 / bins as f64;
        let statistic: f64 = counts.iter().map(|count| (count - expected).powi(2) / expected).sum();
        xsf::gammaincc((bins - 1) as f64 / 2.0, statistic / 2.0)
    }
}

impl Calibration {
    /// The p-value below which one quantity fails the test (Bonferroni).
    pub fn threshold(&self) -> f64 {
        FALSE_ALARMS / self.quantities.len() as f64
    }

    pub fn miscalibrated(&self) -> impl Iterator<Item = &Quantity> {
        self.quantities.iter().filter(|quantity| quantity.p_value() < self.threshold())
    }
}

/// `observer` is told how many fits are done.
pub fn calibrate(
    program: Program,
    data: Dataset,
    study: &Study,
    observer: &(dyn Fn(usize) + Sync),
) -> Result<Calibration> {
    if let Some(name) = program.definition.reused_observation() {
        fail!("cannot simulate {name}, since the model also reads it outside its own distribution statement");
    }
    let design = data.values.clone();
    let compiled = program.clone().compile_without_observations(data, study.seed)?;
    let model = &compiled.model;
    let (prior, predictions) = (Prior::new(model)?, Layout::of(model.predictions()?));
    let names = [&model.facts().parameter_names[..], &["lp__".into()]].concat();
    let done = AtomicUsize::new(0);
    let one = |index: usize| {
        let mut rng = stream(study.seed, index as u64);
        let truth = prior.draw(&mut rng)?;
        let mut row = vec![0.0; predictions.columns.len()];
        if let Some(why) = predictions.rows().fill(&truth.point, &mut rng, &mut row)? {
            fail!("cannot simulate data: {why}");
        }
        let mut values = design.clone();
        values.extend(as_data(&predictions.variables, &row, "the simulated data"));
        let simulated = program.clone().compile(Dataset { values, ..Dataset::default() }, study.seed)?;
        let result = ranks(&simulated, study, &names, truth, &mut rng);
        observer(done.fetch_add(1, Ordering::Relaxed) + 1);
        result
    };
    let results: Vec<_> = (0..study.fits).into_par_iter().map(one).collect();
    let quantities = names.iter().map(|name| Quantity { name: name.clone(), ranks: Vec::new() }).collect();
    let mut calibration = Calibration { quantities, trusted: BTreeMap::new(), untrusted: 0, failures: Vec::new() };
    for result in results {
        match result {
            Ok(Some((sampler, ranks))) => {
                *calibration.trusted.entry(sampler).or_default() += 1;
                calibration.quantities.iter_mut().zip(ranks).for_each(|(quantity, rank)| quantity.ranks.push(rank));
            }
            Ok(None) => calibration.untrusted += 1,
            Err(Error::Failed(message)) => calibration.failures.push(message),
            Err(error) => return Err(error),
        }
    }
    match calibration.failures.first() {
        Some(first) if calibration.trusted.is_empty() => fail!("{first}"),
        None if calibration.trusted.is_empty() => fail!("none of the {} fits converged", study.fits),
        _ => Ok(calibration),
    }
}

/// Fits one data set. If the fit is trusted, gives its sampler and the ranks of the true values.
fn ranks(
    compiled: &Compiled,
    study: &Study,
    names: &[String],
    truth: PriorDraw,
    rng: &mut Rng,
) -> Result<Option<(String, Vec<usize>)>> {
    let log_density = compiled.model.evaluator(Part::Tractable)?.value(&truth.point)?;
    let truth = [truth.parameters, vec![log_density]].concat();
    let save = Some(names_in(&compiled.model, &[Section::Parameters]));
    let asked = Asked { sampler: study.sampler.clone(), save, ..Asked::default() };
    let fit = sample(compiled, asked, rng.random(), None, &mut |_| {})?;
    if !fit.is_trusted() {
        return Ok(None);
    }
    let table = fit.read(names)?;
    let rank = |(index, truth): (usize, f64)| {
        let column = table.column(index);
        let thinned = || (0..DRAWS).map(|draw| column[draw * column.len() / DRAWS]);
        let ties = thinned().filter(|&value| value == truth).count();
        thinned().filter(|&value| value < truth).count() + rng.random_range(0..=ties)
    };
    Ok(Some((fit.record.outcome.sampler, truth.into_iter().enumerate().map(rank).collect())))
}

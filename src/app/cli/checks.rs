//! The commands that print an estimate or a test of their own: `compare`, `optimize` and `calibrate`.

use std::path::PathBuf;

use super::arguments::Format;
use super::commands::{warn, warn_of_miscompilation};
use super::tables::Grid;
use super::terminal::{Terminal, print, say};
use super::{SUCCESS, UNTRUSTED};
use crate::app::data::Dataset;
use crate::app::error::Result;
use crate::app::rounding::{fixed, to_spread};
use crate::app::table::bracketed;
use crate::app::workflow::calibrate::{self, Quantity, Study};
use crate::app::workflow::compare::{self, Loo, Observation, Ranked};
use crate::app::workflow::compile::Program;
use crate::app::workflow::fit::Fit;
use crate::app::workflow::optimize;
use crate::compiler::model::Model;
use crate::inference::options::Options;

fn with_decimals(decimals: &[usize]) -> impl Fn(&[f64]) -> Vec<String> {
    |row| row.iter().zip(&*decimals).map(|(&value, &decimals)| fixed(value, decimals)).collect()
}

pub fn compare(runs: &[PathBuf], pointwise: bool, format: Format) -> Result<u8> {
    let fits = runs.iter().map(|run| Fit::open(run)).collect::<Result<Vec<_>>>()?;
    let scores = fits.iter().map(Loo::new).collect::<Result<Vec<_>>>()?;
    let names: Vec<String> = fits.iter().map(Fit::name).collect();
    let ranking = compare::rank(&scores, &names)?;
    if pointwise {
        let row = |name: &str, point: &Observation| {
            (format!("{name} {}", point.name), vec![point.elpd, point.p_loo, point.pareto_k])
        };
        let rows =
            scores.iter().zip(&names).flat_map(|(loo, name)| loo.observations.iter().map(|point| row(name, point)));
        let grid = Grid { headings: &["elpd_loo", "p_loo", "pareto_k"], rows: rows.collect() };
        print(&grid.render(format, with_decimals(&[3, 3, 2])))?;
    } else {
        let evidence = compare::evidence(&fits.iter().collect::<Vec<_>>());
        let row = |&Ranked { index, elpd, difference, p_loo }: &Ranked| {
            let worst_k =
                scores[index].observations.iter().map(|point| point.pareto_k).fold(f64::NEG_INFINITY, f64::max);
            let mut row = vec![elpd.value, elpd.error, difference.value, difference.error, p_loo, worst_k];
            row.extend(evidence.iter().map(|(_, values)| values[index]));
            (names[index].clone(), row)
        };
        let mut headings = vec!["elpd_loo", "se", "elpd_diff", "se_diff", "p_loo", "worst_k"];
        headings.extend(evidence.iter().map(|(heading, _)| heading));
        print(
            &Grid { headings: &headings, rows: ranking.iter().map(row).collect() }
                .render(format, with_decimals(&[1, 1, 1, 1, 1, 2, 2, 2])),
        )?;
    }
    for (loo, name) in scores.iter().zip(&names) {
        loo.warnings(name, scores.len() > 1).iter().for_each(|warning| say(&format!("warning: {warning}")));
    }
    Ok(fits.iter().map(warn).max().unwrap_or(SUCCESS))
}

pub fn optimize(model: &Model, options: &Options, jacobian: bool, format: Format, terminal: &Terminal) -> Result<u8> {
    let mode = optimize::optimize(model, options, jacobian)?;
    warn_of_miscompilation(model);
    let error = |index: usize| mode.standard_errors.as_ref().map_or(f64::NAN, |errors| errors[index]);
    let rows =
        mode.columns.iter().enumerate().map(|(index, name)| (bracketed(name), vec![mode.values[index], error(index)]));
    let round = |row: &[f64]| row.iter().map(|&value| to_spread(value, row[1])).collect();
    print(&Grid { headings: &["mode", "se"], rows: rows.collect() }.render(format, round))?;
    let [reached, climbs] = mode.climbs;
    terminal.note(&format!("The log density there is {}. Of {climbs} starts, {reached} reached it.", mode.log_density));
    let Err(why) = mode.standard_errors else { return Ok(SUCCESS) };
    say(&format!("warning: {why}"));
    Ok(UNTRUSTED)
}

pub fn calibrate(program: Program, data: Dataset, study: &Study, format: Format, terminal: &Terminal) -> Result<u8> {
    let observer = |done| terminal.show_progress(done, study.fits, || "fits".into());
    let result = calibrate::calibrate(program, data, study, &observer)?;
    terminal.clear_progress();
    let row = |quantity: &Quantity| {
        (bracketed(&quantity.name), vec![quantity.coverage(50), quantity.coverage(90), quantity.p_value()])
    };
    let grid = Grid { headings: &["in_50%", "in_90%", "p_value"], rows: result.quantities.iter().map(row).collect() };
    print(&grid.render(format, with_decimals(&[3, 3, 4])))?;
    let samplers: Vec<String> = result.trusted.iter().map(|(sampler, count)| format!("{count} by {sampler}")).collect();
    terminal.note(&format!(
        "Ranked the trusted fits of {}: {} (seed {}).",
        study.fits,
        samplers.join(", "),
        study.seed
    ));
    if result.untrusted > 0 {
        say(&format!("warning: {} fits did not pass their diagnostics, and were left out.", result.untrusted));
    }
    if let Some(first) = result.failures.first() {
        say(&format!("warning: {} fits failed, and were left out. The first: {first}", result.failures.len()));
    }
    let miscalibrated: Vec<String> = result.miscalibrated().map(|quantity| bracketed(&quantity.name)).collect();
    if miscalibrated.is_empty() {
        terminal.note(&format!("Calibrated: no p-value is below {:.1e}.", result.threshold()));
        return Ok(SUCCESS);
    }
    say(&format!(
        "warning: not calibrated: the ranks of {} are not uniform. The sampler is biased on this model, \
         or one of the model's _rng functions does not match its density.",
        miscalibrated.join(", ")
    ));
    Ok(UNTRUSTED)
}

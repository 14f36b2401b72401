//! Means, quantiles and diagnostics of a fit's columns.

use std::f64::consts::TAU;

use rustc_hash::FxHashMap;

use super::fit::Fit;
use crate::app::data::labels::Labels;
use crate::app::error::Result;
use crate::app::folder::record::{Outcome, Request, RunKind, SavedVariable};
use crate::app::table::{self, Table};
use crate::inference::diagnostics::{self, Summary};

/// The rows of a table that fits a screen.
const SCREEN_ROWS: usize = 24;
/// The most numbers held in memory at once.
const BATCH_CELLS: usize = 1 << 25;

pub const HEADINGS: [&str; 9] = ["mean", "mcse", "sd", "5%", "50%", "95%", "ess_bulk", "ess_tail", "rhat"];

/// The numbers under `HEADINGS`.
pub fn numbers(summary: &Summary) -> [f64; 9] {
    let Summary { mean, mcse, sd, quantiles: [low, median, high], ess_bulk, ess_tail, rhat } = *summary;
    [mean, mcse, sd, low, median, high, ess_bulk, ess_tail, rhat]
}

/// One summary for each of `columns`.
pub fn summarize(fit: &Fit, columns: &[String]) -> Result<Vec<Summary>> {
    let mut known: FxHashMap<&String, Summary> = fit.summaries.iter().map(|(name, summary)| (name, *summary)).collect();
    let circles = &fit.record.request.circles;
    known.retain(|column, _| !circles.contains_key(*column));
    let unknown: Vec<String> = columns.iter().filter(|column| !known.contains_key(column)).cloned().collect();
    let rows = fit.record.outcome.draws.max(1000) * fit.record.request.options.chains;
    for batch in unknown.chunks((BATCH_CELLS / rows).max(1)) {
        let mut table = fit.read(batch)?;
        let unroll = |(index, column)| circles.get(column).map(|&bounds| unroll(&mut table, index, bounds));
        let means: Vec<Option<f64>> = batch.iter().enumerate().map(unroll).collect();
        let summaries = diagnostics::summarize(&table.slices(), table.width()).into_iter().zip(means);
        known.extend(batch.iter().zip(summaries.map(|(own, mean)| Summary { mean: mean.unwrap_or(own.mean), ..own })));
    }
    Ok(columns.iter().map(|column| known[column]).collect())
}

/// Cuts a circle open opposite the mean direction of a column's draws, and returns that direction.
fn unroll(table: &mut Table, index: usize, [low, high]: [f64; 2]) -> f64 {
    let (period, width) = (high - low, table.width());
    let directions = table.column(index).into_iter().map(|x| (TAU * (x - low) / period).sin_cos());
    let (up, across) = directions.fold((0.0, 0.0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
    let mean = low + (f64::atan2(up, across) / TAU).rem_euclid(1.0) * period;
    for x in table.chains.iter_mut().flat_map(|chain| chain.iter_mut().skip(index).step_by(width)) {
        *x -= period * ((*x - mean) / period).round();
    }
    mean
}

/// The columns of a table that fits a screen: the start of each parameter, then other variables that fit whole.
pub fn screenful(request: &Request, columns: &[String]) -> Vec<String> {
    let variables = &request.variables;
    let favours_parameters = request.kind == RunKind::Posterior && request.parameters().next().is_some();
    let leads = |variable: &&SavedVariable| variable.is_parameter || !favours_parameters;
    let rows_with =
        |most: usize| variables.iter().filter(leads).map(|variable| variable.size().min(most)).sum::<usize>();
    let most = (1..=SCREEN_ROWS).rfind(|&most| rows_with(most) <= SCREEN_ROWS).unwrap_or(1);
    let mut spare = SCREEN_ROWS.saturating_sub(rows_with(most));
    let mut shown = Vec::new();
    let mut next = columns.iter().take_while(|column| table::is_statistic(column)).count();
    for variable in variables {
        let count = match variable.size() {
            size if leads(&variable) => size.min(most),
            size if size <= spare => {
                spare -= size;
                size
            }
            _ => 0,
        };
        shown.extend(columns.iter().skip(next).take(count).cloned());
        next += variable.size();
    }
    shown.truncate(SCREEN_ROWS);
    shown
}

/// A line that says why a result is approximate, or nothing.
pub fn caveat(outcome: &Outcome) -> String {
    outcome.approximate.iter().map(|why| format!("Approximate: {}.\n", printable(why))).collect()
}

/// The warnings and any caveat, for callers that may never print a summary.
pub fn reservations(fit: &Fit) -> Vec<String> {
    fit.warnings().into_iter().chain(caveat(&fit.record.outcome).lines().map(str::to_owned)).collect()
}

/// Such as `site: 1 = north, 2 = south`, with at most `most` labels a variable.
pub fn legend(labels: &Labels, most: usize) -> String {
    let line = |(name, labels): (&String, &Vec<String>)| {
        let code = |(label, code): (&String, usize)| format!("{code} = {}", printable(label));
        let codes: Vec<String> = labels.iter().zip(1..).take(most).map(code).collect();
        format!("{name}: {}{}\n", codes.join(", "), if labels.len() > most { ", ..." } else { "" })
    };
    labels.iter().map(line).collect()
}

/// Control characters would act on the terminal.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

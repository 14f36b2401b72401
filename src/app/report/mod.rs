//! One self-contained HTML page about a run. It has no scripts, and all text goes through `escape`.

mod canvas;
mod plots;

use rayon::prelude::*;
use serde_json::Value;

use self::canvas::escape;
use crate::app::error::Result;
use crate::app::folder::record::{Record, RunKind};
use crate::app::rounding;
use crate::app::table::{self, bracketed};
use crate::app::workflow::fit::Fit;
use crate::app::workflow::predict;
use crate::app::workflow::summary;
use crate::inference::diagnostics::Summary;

const LEAST_CONVERGED: usize = 8;
const MOST_PLOTTED: usize = 100;
const MOST_PAIRED: usize = 5;
const MOST_TABLE_ROWS: usize = 10_000;
const REPLICATES: usize = 30;

/// Plots the variables in `only`, or else the first columns and the least converged.
pub fn page(fit: &Fit, only: Option<&[String]>) -> Result<String> {
    let Record { request, outcome } = &fit.record;
    let columns = fit.columns_of(only)?;
    let summaries = summary::summarize(fit, &columns)?;
    let plotted = match only {
        Some(_) => (0..columns.len().min(MOST_PLOTTED)).collect(),
        None => worth_plotting(fit, &columns, &summaries)?,
    };
    let title = escape(&request.inputs.model.name);
    let data: Vec<String> = request.inputs.data.iter().map(|file| file.name.display().to_string()).collect();
    let facts = format!(
        "{} · data: {} · {} chains of {} draws · seed {} · vinemc {}",
        fit.name(),
        if data.is_empty() { "no files".into() } else { data.join(", ") },
        request.options.chains,
        outcome.draws,
        request.seed,
        request.version,
    );
    let sections = [
        format!("<h1>{title}</h1>{}", aside(&facts)),
        verdict(fit),
        each("p", summary::caveat(outcome).lines()),
        each("p", outcome.diagnostics.warnings.iter().map(|doubt| format!("Warning: {doubt}."))),
        story(fit),
        draws(fit, &columns, &summaries, &plotted)?,
        if request.kind == RunKind::Posterior { predictive_check(fit) } else { String::new() },
        outcome.findings.get("vine").map_or(String::new(), vine),
        summary_table(fit, &columns, &summaries),
        format!("<h2>Model</h2><pre>{}</pre>", escape(&request.inputs.model.text)),
    ];
    Ok(format!(
        "<!doctype html>\n<html lang='en'><meta charset='utf-8'><meta name='viewport' content='width=device-width'>\n\
         <title>{title}</title>\n<style>\n{}</style>\n{}\n</html>\n",
        include_str!("style.css"),
        sections.join("\n"),
    ))
}

fn aside(text: &str) -> String {
    format!("<p class='aside'>{}</p>", escape(text))
}

/// Each text inside its own `tag`.
fn each(tag: &str, texts: impl IntoIterator<Item = impl ToString>) -> String {
    texts.into_iter().map(|text| format!("<{tag}>{}</{tag}>", escape(&text.to_string()))).collect()
}

fn is_poor(summary: &Summary) -> bool {
    summary.rhat >= 1.01 || summary.ess_bulk.min(summary.ess_tail) < 400.0
}

/// Columns that have not converged come first.
fn worth_plotting(fit: &Fit, columns: &[String], summaries: &[Summary]) -> Result<Vec<usize>> {
    let mut worst: Vec<usize> = (0..columns.len()).filter(|&index| summaries[index].ess_bulk.is_finite()).collect();
    let least_ess = |&index: &usize| summaries[index].ess_bulk.min(summaries[index].ess_tail);
    worst.sort_by(|one, other| least_ess(one).total_cmp(&least_ess(other)));
    let (poor, fine): (Vec<usize>, _) =
        worst.into_iter().take(LEAST_CONVERGED).partition(|&index| is_poor(&summaries[index]));
    let first = table::positions(columns, &summary::screenful(&fit.record.request, &fit.columns))?;
    let mut plotted = Vec::new();
    for index in [poor, first, fine].concat() {
        if !plotted.contains(&index) {
            plotted.push(index);
        }
    }
    Ok(plotted)
}

fn verdict(fit: &Fit) -> String {
    let diagnostics = &fit.record.outcome.diagnostics;
    if !fit.is_trusted() {
        return format!(
            "<div class='verdict'><b>These draws cannot be trusted.</b><ul>{}</ul></div>",
            each("li", fit.problems())
        );
    }
    let figures = diagnostics.worst_rhat.zip(diagnostics.least_ess).map_or(String::new(), |(rhat, ess)| {
        format!("R-hat is at most {rhat:.3}, and the effective sample size at least {ess:.0}.")
    });
    format!("<div class='verdict trusted'><b>The draws passed every diagnostic.</b> {figures}</div>")
}

fn story(fit: &Fit) -> String {
    let outcome = &fit.record.outcome;
    let list = |title: &str, entries: &serde_json::Map<String, Value>| {
        let scalars = entries.iter().filter(|(_, value)| !value.is_array() && !value.is_object());
        let facts: Vec<String> = scalars.map(|(key, value)| format!("{key} = {}", plain(value))).collect();
        if facts.is_empty() { String::new() } else { aside(&format!("{title}: {}.", facts.join(", "))) }
    };
    let work =
        format!("Evaluations: {} values and {} gradients.", outcome.evaluations.values, outcome.evaluations.gradients);
    let facts = list("Settings", &outcome.settings) + &list("Findings", &outcome.findings) + &aside(&work);
    let (sampler, reason) = (escape(&outcome.sampler), escape(&outcome.reason));
    format!("<h2>Sampler</h2><p><b>{sampler}</b>: {reason}</p><ol>{}</ol>{facts}", each("li", &outcome.story))
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => {
            let real = number.as_f64().unwrap_or_default();
            rounding::to_spread(real, real.abs().min(1.0))
        }
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        Value::Null => String::new(),
        value => value.to_string(),
    }
}

/// Traces, rank plots, histograms and pair plots.
fn draws(fit: &Fit, columns: &[String], summaries: &[Summary], plotted: &[usize]) -> Result<String> {
    let mut names: Vec<String> = plotted.iter().map(|&index| columns[index].clone()).collect();
    names.extend(fit.columns.iter().find(|column| *column == "divergent__").cloned());
    let table = fit.read(&names)?;
    let values: Vec<Vec<f64>> = (0..names.len()).map(|index| table.column(index)).collect();
    let panel = |(&index, column): (&usize, &Vec<f64>)| {
        let cells = rounding::summary(&summary::numbers(&summaries[index]));
        let class = if is_poor(&summaries[index]) { "poor" } else { "aside" };
        format!(
            "<h3>{}<span class='{class}'>mean {} · sd {} · bulk ESS {} · R-hat {}</span></h3>{}{}{}\n",
            escape(&bracketed(&columns[index])),
            cells[0],
            cells[2],
            cells[6],
            cells[8],
            plots::trace(column, table.draws()),
            plots::ranks(column, table.draws()),
            plots::histogram(column),
        )
    };
    let mut html = String::from("<h2>Draws</h2>");
    if plotted.len() < columns.len() {
        html +=
            &aside(&format!("{} of {} columns are plotted; choose others with --only.", plotted.len(), columns.len()));
    }
    html += &format!("<div class='panels'>{}</div>", plotted.par_iter().zip(&values).map(panel).collect::<String>());
    let flags = values.get(plotted.len()).into_iter().flatten();
    let divergent: Vec<usize> = flags.enumerate().filter(|(_, flag)| **flag != 0.0).map(|(row, _)| row).collect();
    let pairs = (1..plotted.len().min(MOST_PAIRED)).flat_map(|y| (0..y).map(move |x| (x, y)));
    let pair = |(x, y): (usize, usize)| {
        plots::pair([&bracketed(&names[x]), &bracketed(&names[y])], [&values[x], &values[y]], &divergent)
    };
    if plotted.len() > 1 {
        let remark = if divergent.is_empty() {
            String::new()
        } else {
            aside(&format!("The {} divergent draws are red.", divergent.len()))
        };
        html += &format!("<h2>Pairs</h2>{remark}<div class='wrap'>{}</div>", pairs.map(pair).collect::<String>());
    }
    Ok(html)
}

fn predictive_check(fit: &Fit) -> String {
    let replicates =
        fit.recompile().and_then(|(compiled, data)| predict::replicates(fit, &compiled.model, &data, REPLICATES));
    let body = match replicates {
        Ok(variables) if variables.is_empty() => {
            aside("There is none, because the model observes only transformed data.")
        }
        Ok(variables) => format!(
            "{}<div class='wrap'>{}</div>",
            aside(&format!("The data are black, and {REPLICATES} data sets drawn from the fitted model are blue.")),
            variables.iter().map(plots::predictive_check).collect::<String>(),
        ),
        Err(error) => format!("{}<pre>{}</pre>", aside("There is none, because:"), escape(&error.to_string())),
    };
    format!("<h2>Predictive check</h2>{body}")
}

fn scrolling_table(headings: impl IntoIterator<Item = impl ToString>, rows: String) -> String {
    format!("<div class='scroll'><table><tr>{}</tr>\n{rows}</table></div>", each("th", headings))
}

/// One row for each of the vine's pair copulas.
fn vine(finding: &Value) -> String {
    let edges: Vec<_> = finding.as_array().into_iter().flatten().filter_map(Value::as_object).collect();
    let Some(first) = edges.first() else { return String::new() };
    let cells =
        |edge: &&serde_json::Map<_, _>| each("td", first.keys().map(|key| edge.get(key).map_or(String::new(), plain)));
    let rows = edges.iter().map(|edge| format!("<tr>{}</tr>\n", cells(edge))).collect();
    format!("<h2>Fitted vine</h2>{}{}", aside("The pair copulas of the proposal."), scrolling_table(first.keys(), rows))
}

fn summary_table(fit: &Fit, columns: &[String], summaries: &[Summary]) -> String {
    let row = |(name, summary): (&String, &Summary)| {
        let cells = [bracketed(name)].into_iter().chain(rounding::summary(&summary::numbers(summary)));
        format!("<tr{}>{}</tr>\n", if is_poor(summary) { " class='poor'" } else { "" }, each("td", cells))
    };
    let rows = columns.iter().zip(summaries).take(MOST_TABLE_ROWS).map(row).collect();
    let mut html = format!("<h2>Summary</h2>{}", scrolling_table([""].into_iter().chain(summary::HEADINGS), rows));
    if columns.len() > MOST_TABLE_ROWS {
        html += &aside(&format!("`vinemc summary` lists all {} columns.", columns.len()));
    }
    summary::legend(&fit.record.request.inputs.labels, 1000).lines().fold(html, |html, line| html + &aside(line))
}

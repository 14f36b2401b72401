//! Results as an aligned table, CSV or JSON.

use std::fmt::Write;

use serde_json::{Map, Value};

use super::arguments::Format;
use crate::app::data::json;
use crate::app::rounding;
use crate::app::table::bracketed;
use crate::app::workflow::summary;
use crate::inference::diagnostics::Summary;

/// Named rows of numbers.
pub struct Grid<'a> {
    pub headings: &'a [&'a str],
    pub rows: Vec<(String, Vec<f64>)>,
}

impl Grid<'_> {
    /// `round` gives a row's cells for people to read. Programs get every digit.
    pub fn render(&self, format: Format, round: impl Fn(&[f64]) -> Vec<String>) -> String {
        let heading = |first: &str| [first].iter().chain(self.headings).map(|heading| heading.to_string()).collect();
        let cells = |cells: &dyn Fn(&[f64]) -> Vec<String>, first: &str| -> Vec<Vec<String>> {
            let rows = self.rows.iter().map(|(name, numbers)| [vec![name.clone()], cells(numbers)].concat());
            [heading(first)].into_iter().chain(rows).collect()
        };
        match format {
            Format::Table => aligned(&cells(&round, "")),
            Format::Csv => {
                as_csv(cells(&|row| row.iter().map(|&x| zmij::Buffer::new().format(x).into()).collect(), "name"))
            }
            Format::Json => {
                let object = |(name, numbers): &(String, Vec<f64>)| {
                    let numbers = self.headings.iter().zip(numbers).map(|(key, &x)| (key.to_string(), json::number(x)));
                    [("name".to_owned(), name.as_str().into())].into_iter().chain(numbers).collect::<Map<_, _>>()
                };
                format!("{:#}\n", self.rows.iter().map(object).collect::<Value>())
            }
        }
    }
}

fn aligned(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    let mut text = String::new();
    for row in rows {
        for (column, (cell, &width)) in row.iter().zip(&widths).enumerate() {
            let _ = if column == 0 { write!(text, "{cell:<width$}") } else { write!(text, "  {cell:>width$}") };
        }
        text.push('\n');
    }
    text
}

fn as_csv(rows: Vec<Vec<String>>) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for mut row in rows {
        // A spreadsheet would take such a name for a formula.
        if row[0].starts_with(['=', '+', '-', '@']) {
            row[0].insert(0, '\'');
        }
        drop(writer.write_record(row));
    }
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
}

pub fn summaries(columns: &[String], summaries: &[Summary], format: Format) -> String {
    let rows = columns.iter().zip(summaries).map(|(name, row)| (bracketed(name), summary::numbers(row).to_vec()));
    Grid { headings: &summary::HEADINGS, rows: rows.collect() }.render(format, rounding::summary)
}

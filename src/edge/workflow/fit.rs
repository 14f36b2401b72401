//! A run's record and its draws, which are in memory, in a folder or both.

use std::path::{Path, PathBuf};

use crate::edge::error::{Result, fail};
use crate::edge::folder::record::{Record, Status};
use crate::edge::folder::{self, chains};
use crate::edge::table::{self, Table};
use crate::inference::diagnostics::Summary;

#[derive(Clone, Debug)]
pub struct Fit {
    pub record: Record,
    /// Every column, with `lp__` and the sampler's statistics first.
    pub columns: Vec<String>,
    pub folder: Option<PathBuf>,
    /// Every column if there is no folder, and otherwise those that the first summary needs.
    pub memory: Table,
    /// The parameters' summaries by column, where the run has just worked them out.
    pub summaries: Vec<(String, Summary)>,
}

impl Fit {
    pub fn open(path: &Path) -> Result<Self> {
        let record = folder::read_record(path)?;
        if record.outcome.status != Status::Finished && !chains::path(path, 0).exists() {
            fail!("{0} has no draws yet; go on with: vinemc resume {0}", path.display());
        }
        let columns = chains::read_columns(path)?;
        Ok(Fit { record, columns, folder: Some(path.to_owned()), memory: Table::default(), summaries: Vec::new() })
    }

    pub fn is_finished(&self) -> bool {
        self.record.outcome.status == Status::Finished
    }

    pub fn is_trusted(&self) -> bool {
        self.is_finished() && self.record.outcome.diagnostics.trusted
    }

    /// Why the draws cannot be trusted, a paragraph for each reason.
    pub fn doubts(&self) -> Vec<String> {
        if !self.is_finished() {
            return vec!["The run has not finished; `vinemc resume` continues it.".into()];
        }
        let paragraph = |problem: &folder::record::Complaint| {
            let names: Vec<String> = problem.parameters.iter().take(6).map(|name| table::bracketed(name)).collect();
            let more = if problem.parameters.len() > names.len() { ", ..." } else { "" };
            let at = if names.is_empty() { String::new() } else { format!(" ({}{more})", names.join(", ")) };
            let mut finding = problem.finding.clone();
            if let Some(initial) = finding.get_mut(..1) {
                initial.make_ascii_uppercase();
            }
            format!("{finding}{at}. {} {}", problem.cause, problem.advice)
        };
        self.record.outcome.diagnostics.problems.iter().map(paragraph).collect()
    }

    /// The columns of the named variables, or of all the model's.
    pub fn columns_of(&self, variables: Option<&[String]>) -> Result<Vec<String>> {
        let Some(variables) = variables else {
            return Ok(self.columns.iter().filter(|column| !table::is_statistic(column)).cloned().collect());
        };
        let mut columns = Vec::new();
        for name in variables {
            let before = columns.len();
            columns.extend(self.columns.iter().filter(|column| table::variable_of(column) == name).cloned());
            let saved = || self.record.request.variables.iter().map(|variable| variable.name.as_str());
            if columns.len() == before && !saved().any(|saved| saved == name) {
                fail!("the run did not save {name}; it has: {}", saved().collect::<Vec<_>>().join(", "));
            }
        }
        Ok(columns)
    }

    pub fn read(&self, columns: &[String]) -> Result<Table> {
        let in_memory = self.memory.select(columns);
        match &self.folder {
            Some(path) if in_memory.is_err() || self.memory.chains.is_empty() => {
                let draws = self.is_finished().then_some(self.record.outcome.draws);
                let table = chains::read(path, self.record.request.options.chains, draws, columns)?;
                if table.draws() == 0 && !columns.is_empty() {
                    fail!("{0} has no draws yet; go on with: vinemc resume {0}", path.display());
                }
                Ok(table)
            }
            _ => in_memory,
        }
    }
}

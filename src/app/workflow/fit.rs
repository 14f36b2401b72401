//! A run's record and its draws, which are in memory, in a folder or both.

use std::fmt::{self, Display, Formatter};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::audit::MISCOMPILATION;
use super::compile::{Compiled, Program};
use crate::app::data::Dataset;
use crate::app::error::{Error, Result, fail};
use crate::app::files::{self, Durability};
use crate::app::folder::chains::{self, ChainFile};
use crate::app::folder::record::{Complaint, Record, RunKind, Status};
use crate::app::folder::{self, Destination, RunFolder};
use crate::app::table::{self, Table};
use crate::compiler::model::Pipeline;
use crate::inference::diagnostics::Summary;
use crate::interface::data::Data;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fit {
    pub record: Record,
    /// Every column, with `lp__` and the sampler's statistics first.
    pub columns: Vec<String>,
    pub folder: Option<PathBuf>,
    /// As JSON, if they came from no file and the fit was not opened from a folder.
    pub data: Option<Arc<str>>,
    /// Every column if there is no folder, and otherwise those that the first summary needs.
    pub memory: Table,
    /// The parameters' summaries by column, where the run has just worked them out.
    pub summaries: Vec<(String, Summary)>,
}

impl Fit {
    pub fn open(path: &Path) -> Result<Self> {
        let record = folder::read_record(path)?;
        if record.outcome.status != Status::Finished && !chains::path(path, 0).exists() {
            return Err(no_draws(path));
        }
        let columns = chains::read_columns(path)?;
        Ok(Fit {
            record,
            columns,
            folder: Some(path.to_owned()),
            data: None,
            memory: Table::default(),
            summaries: Vec::new(),
        })
    }

    /// Writes the fit to a run folder, as if it had been sampled there.
    #[cfg_attr(not(feature = "internal"), allow(dead_code, reason = "for Python"))]
    pub fn save(&self, destination: &Destination) -> Result<Fit> {
        let (Record { request, outcome }, table) = (&self.record, self.read(&self.columns)?);
        let kept = self.folder.as_ref().map(|folder| folder.join(folder::DATA)).filter(|path| path.exists());
        let kept = kept.as_deref().map(files::read_text).transpose()?;
        let folder = RunFolder::create(destination, request, kept.as_deref().or(self.data.as_deref()))?;
        for (chain, rows) in table.chains.iter().enumerate() {
            let mut file = ChainFile::open(folder.path(), chain, 0)?;
            file.start(request, &outcome.sampler, &self.columns)?;
            rows.chunks(table.width()).try_for_each(|row| file.push(row))?;
            file.close(request, &outcome.sampler, table.draws())?;
        }
        folder.write_record(&self.record, Durability::Cached)?;
        Fit::open(folder.path())
    }

    /// The folder's name, for messages.
    pub fn name(&self) -> String {
        self.folder.as_ref().map_or("this run".into(), |folder| folder.display().to_string())
    }

    /// Refuses prior draws and predictions.
    pub fn require_posterior(&self) -> Result<()> {
        if self.record.request.kind != RunKind::Posterior {
            fail!("{} holds prior draws or predictions, not a fit", self.name());
        }
        Ok(())
    }

    /// The model and data of a fit.
    pub(super) fn reopen(&self) -> Result<(Program, Dataset)> {
        self.require_posterior()?;
        let inputs = &self.record.request.inputs;
        let mut program = Program::recorded(&inputs.model)?;
        if self.record.outcome.findings.contains_key(MISCOMPILATION) {
            program.definition.pipeline = Pipeline::NONE;
        }
        let data = match (&self.data, &self.folder) {
            (Some(json), _) => Dataset::from_json(json.clone())?,
            (None, folder) => program.recorded_data(inputs, folder.as_deref().unwrap_or(Path::new("")))?,
        };
        Ok((program, data))
    }

    /// The same compiled, with a copy of the data.
    pub fn recompile(&self) -> Result<(Compiled, Data)> {
        let (program, data) = self.reopen()?;
        let values = data.values.clone();
        Ok((program.compile(data, self.record.request.inputs.model.seed)?, values))
    }

    pub fn is_finished(&self) -> bool {
        self.record.outcome.status == Status::Finished
    }

    pub fn is_trusted(&self) -> bool {
        self.is_finished() && self.record.outcome.diagnostics.trusted
    }

    /// Why the draws cannot be trusted.
    pub fn problems(&self) -> Vec<Complaint> {
        if self.is_finished() {
            return self.record.outcome.diagnostics.problems.clone();
        }
        vec![Complaint {
            finding: "the run has not finished".into(),
            parameters: Vec::new(),
            cause: "It is still going, or it was stopped.".into(),
            advice: "`vinemc resume` continues a stopped run.".into(),
            is_about_mixing: false,
        }]
    }

    /// What the user should know, although it does not make the draws untrusted.
    pub fn warnings(&self) -> Vec<String> {
        let diagnostics = &self.record.outcome.diagnostics;
        let failure = |why: &String| {
            format!("some generated quantities failed, and are NaN: {}", why.trim_start_matches("error: "))
        };
        let doubts = diagnostics.warnings.iter().map(|doubt| format!("{doubt}."));
        diagnostics.rejected_quantities.iter().map(failure).chain(doubts).collect()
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
                    return Err(no_draws(path));
                }
                Ok(table)
            }
            _ => in_memory,
        }
    }
}

fn no_draws(folder: &Path) -> Error {
    Error::Failed(format!("{0} has no draws yet; go on with: vinemc resume {0}", folder.display()))
}

impl Display for Complaint {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        let names: Vec<String> = self.parameters.iter().take(6).map(|name| table::bracketed(name)).collect();
        let more = if self.parameters.len() > names.len() { ", ..." } else { "" };
        let at = if names.is_empty() { String::new() } else { format!(" ({}{more})", names.join(", ")) };
        write!(formatter, "{}{at}. {} {}", self.finding, self.cause, self.advice)
    }
}

//! Turns unconstrained draws into rows, on all threads, and streams them to files or memory.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::app::error::{Error, Result};
use crate::app::folder::chains::ChainFile;
use crate::app::folder::record::{Request, SavedVariable};
use crate::app::table::{self, Table};
use crate::compiler::model::{Model, OutputEvaluator, Outputs, Section, Variable};
use crate::inference::drivers::Draws;
use crate::inference::options::stream;
use crate::interface::density::Rng;
use crate::interface::interrupt;

/// The names of the variables in the `wanted` sections.
pub fn names_in(model: &Model, wanted: &[Section]) -> Vec<String> {
    let variables = model.variables().iter().filter(|variable| wanted.contains(&variable.section));
    variables.map(|variable| variable.name.clone()).collect()
}

/// The model's columns of a row: some compiled outputs, one after the other.
#[derive(Default)]
pub struct Layout {
    /// Each with its number of columns.
    parts: Vec<(Outputs, usize)>,
    pub variables: Vec<SavedVariable>,
    pub columns: Vec<String>,
}

impl Layout {
    pub fn of(outputs: Outputs) -> Self {
        let mut layout = Layout::default();
        layout.add(outputs.variables().to_vec(), outputs);
        layout
    }

    /// Adds outputs under the names and shapes of `variables`. A name that is taken gets a number.
    pub fn add(&mut self, variables: Vec<Variable>, outputs: Outputs) {
        let before = self.columns.len();
        for mut variable in variables {
            let stem = variable.name.clone();
            let mut numbers = 2..;
            while self.variables.iter().any(|saved| saved.name == variable.name) {
                variable.name = format!("{stem}{}", numbers.next().unwrap_or_default());
            }
            self.columns.extend(variable.columns());
            let Variable { name, shape, is_integer, section } = variable;
            self.variables.push(SavedVariable {
                name,
                shape,
                is_integer,
                is_parameter: section == Section::Parameters,
            });
        }
        self.parts.push((outputs, self.columns.len() - before));
    }

    /// For one thread.
    pub fn rows(&self) -> Rows<'_> {
        Rows(self.parts.iter().map(|(outputs, width)| (outputs.evaluator(), *width)).collect())
    }
}

pub struct Rows<'a>(Vec<(OutputEvaluator<'a>, usize)>);

impl Rows<'_> {
    /// Gives the reason if some of the row could not be computed, and is NaN.
    pub fn fill(&mut self, point: &[f64], rng: &mut Rng, mut row: &mut [f64]) -> Result<Option<String>> {
        if interrupt::is_requested() {
            return Err(Error::Interrupted(None));
        }
        let mut rejection = None;
        for (evaluator, width) in &mut self.0 {
            let part;
            (part, row) = row.split_at_mut(*width);
            rejection = rejection.or(evaluator.row(point, rng, part)?);
        }
        Ok(rejection)
    }
}

/// Each draw has a stream of its own, so its generated quantities depend on no earlier draw and no sampler.
pub fn draw_rng(seed: u64, chain: usize, draw: usize) -> Rng {
    stream(seed, 1 << 63 | (chain as u64) << 40 | draw as u64)
}

/// How far the chain files have been written.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Extent {
    pub draws: usize,
    pub lengths: Vec<u64>,
    /// Why the first generated quantities that failed did so.
    pub rejection: Option<String>,
}

pub struct Writer<'a> {
    request: &'a Request,
    layout: &'a Layout,
    folder: Option<PathBuf>,
    /// The columns to hold in memory, or `None` for all.
    remembered: Option<Vec<String>>,
    pub columns: Vec<String>,
    chains: Vec<Chain>,
    /// As of the last complete `append`.
    pub extent: Extent,
}

#[derive(Default)]
struct Chain {
    file: Option<ChainFile>,
    memory: Vec<f64>,
}

impl<'a> Writer<'a> {
    pub fn new(
        request: &'a Request,
        layout: &'a Layout,
        folder: Option<&Path>,
        remembered: Option<Vec<String>>,
    ) -> Self {
        let chains = request.options.chains;
        Writer {
            request,
            layout,
            folder: folder.map(Path::to_owned),
            remembered,
            columns: Vec::new(),
            chains: (0..chains).map(|_| Chain::default()).collect(),
            extent: Extent { lengths: vec![0; chains], ..Extent::default() },
        }
    }

    /// Cuts the folder's files back to `extent`, to go on from there.
    pub fn rewind(&mut self, extent: Extent) -> Result<()> {
        self.extent = extent;
        for (index, (chain, &length)) in self.chains.iter_mut().zip(&self.extent.lengths).enumerate() {
            chain.memory.clear();
            chain.file = self.folder.as_ref().map(|folder| ChainFile::open(folder, index, length)).transpose()?;
        }
        Ok(())
    }

    pub fn discard(&mut self) -> Result<()> {
        if self.extent.draws == 0 {
            return Ok(());
        }
        self.rewind(Extent { lengths: vec![0; self.chains.len()], ..Extent::default() })
    }

    /// Adds equally many draws to each chain, and if they are the `last`, closes the files.
    pub fn append(&mut self, sampler: &str, statistics: &[&str], draws: &[Draws], last: bool) -> Result<()> {
        let count = draws.first().map_or(0, Draws::len);
        if count == 0 {
            return if last { self.close(sampler) } else { Ok(()) };
        }
        if self.extent.draws == 0 || self.columns.is_empty() {
            let leading = ["lp__"].iter().chain(statistics).map(|name| name.to_string());
            self.columns = leading.chain(self.layout.columns.iter().cloned()).collect();
        }
        let remembered = table::positions(&self.columns, self.remembered.as_ref().unwrap_or(&self.columns))?;
        let mut chains = std::mem::take(&mut self.chains);
        let write = |(index, (chain, draws)): (usize, (&mut Chain, &Draws))| {
            if let (Some(folder), None) = (&self.folder, &chain.file) {
                chain.file = Some(ChainFile::open(folder, index, 0)?);
            }
            if let (Some(file), 0) = (&mut chain.file, self.extent.draws) {
                file.start(self.request, sampler, &self.columns)?;
            }
            let rejection = self.write_rows(index, chain, draws, &remembered)?;
            match &mut chain.file {
                Some(file) if last => file.close(self.request, sampler, self.extent.draws + count)?,
                Some(file) => file.flush()?,
                None => {}
            }
            Ok(rejection)
        };
        let rejections: Result<Vec<_>> = chains.par_iter_mut().zip(draws).enumerate().map(write).collect();
        self.chains = chains;
        let rejection = rejections?.into_iter().flatten().next();
        self.extent = Extent {
            draws: self.extent.draws + count,
            lengths: self.chains.iter().map(|chain| chain.file.as_ref().map_or(0, ChainFile::length)).collect(),
            rejection: self.extent.rejection.take().or(rejection),
        };
        Ok(())
    }

    fn write_rows(
        &self,
        index: usize,
        chain: &mut Chain,
        draws: &Draws,
        remembered: &[usize],
    ) -> Result<Option<String>> {
        let (dimension, statistics) = (draws.points.len() / draws.len(), draws.statistics.len() / draws.len());
        let mut rows = self.layout.rows();
        let mut row = vec![0.0; self.columns.len()];
        let mut rejection = None;
        chain.memory.reserve(draws.len() * remembered.len());
        for draw in 0..draws.len() {
            row[0] = draws.log_densities[draw];
            row[1..][..statistics].copy_from_slice(&draws.statistics[draw * statistics..][..statistics]);
            let point = &draws.points[draw * dimension..][..dimension];
            let mut rng = draw_rng(self.request.seed, index, self.extent.draws + draw);
            rejection = rejection.or(rows.fill(point, &mut rng, &mut row[1 + statistics..])?);
            chain.memory.extend(remembered.iter().map(|&column| row[column]));
            if let Some(file) = &mut chain.file {
                file.push(&row)?;
            }
        }
        Ok(rejection)
    }

    fn files(&mut self) -> impl Iterator<Item = &mut ChainFile> {
        self.chains.iter_mut().filter_map(|chain| chain.file.as_mut())
    }

    pub fn sync(&mut self) -> Result<()> {
        self.files().try_for_each(|file| file.sync())
    }

    fn close(&mut self, sampler: &str) -> Result<()> {
        let (request, draws) = (self.request, self.extent.draws);
        self.files().filter(|_| draws > 0).try_for_each(|file| file.close(request, sampler, draws))
    }

    /// After a failure, leaves valid files that hold the draws of every complete `append`.
    pub fn abandon(&mut self, sampler: &str) -> Result<()> {
        self.rewind(self.extent.clone())?;
        self.close(sampler)
    }

    pub fn into_memory(self) -> Table {
        let chains = self.chains.into_iter().map(|chain| chain.memory).collect();
        Table { columns: self.remembered.unwrap_or(self.columns), chains }
    }
}

//! Turns unconstrained draws into rows, on all threads, and streams them to files or memory.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::compiler::model::{Outputs, Section, Variable};
use crate::edge::error::{Error, Result};
use crate::edge::folder::chains::ChainFile;
use crate::edge::folder::record::{Request, SavedVariable};
use crate::edge::table::{self, Table};
use crate::inference::options::stream;
use crate::inference::samplers::sampler::Draws;
use crate::shared::density::Rng;
use crate::shared::interrupt;

pub fn saved_variables(outputs: &[Outputs]) -> Vec<SavedVariable> {
    let saved = |variable: &Variable| SavedVariable {
        name: variable.name.clone(),
        shape: variable.shape.clone(),
        is_integer: variable.is_integer,
        is_parameter: variable.section == Section::Parameters,
    };
    outputs.iter().flat_map(|outputs| outputs.variables()).map(saved).collect()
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
    /// Their columns follow one another in a row.
    outputs: &'a [Outputs],
    widths: Vec<usize>,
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
        outputs: &'a [Outputs],
        folder: Option<&Path>,
        remembered: Option<Vec<String>>,
    ) -> Self {
        let size = |variable: &Variable| variable.shape.iter().product::<usize>();
        let chains = request.options.chains;
        Writer {
            request,
            outputs,
            widths: outputs.iter().map(|outputs| outputs.variables().iter().map(size).sum()).collect(),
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
            chain.memory.truncate(0);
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
            self.columns = leading.chain(self.outputs.iter().flat_map(Outputs::columns)).collect();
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
        let mut evaluators: Vec<_> = self.outputs.iter().map(Outputs::evaluator).collect();
        let mut row = vec![0.0; self.columns.len()];
        let mut rejection = None;
        chain.memory.reserve(draws.len() * remembered.len());
        for draw in 0..draws.len() {
            if interrupt::is_requested() {
                return Err(Error::Interrupted(None));
            }
            row[0] = draws.log_densities[draw];
            row[1..][..statistics].copy_from_slice(&draws.statistics[draw * statistics..][..statistics]);
            let point = &draws.points[draw * dimension..][..dimension];
            let mut rng = draw_rng(self.request.seed, index, self.extent.draws + draw);
            let mut start = 1 + statistics;
            for (evaluator, &width) in evaluators.iter_mut().zip(&self.widths) {
                let why = evaluator.row(point, &mut rng, &mut row[start..][..width])?;
                rejection = rejection.or(why);
                start += width;
            }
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

//! Chain files, in Stan's CSV format.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde_json::json;

use super::record::{Request, VERSION};
use crate::app::error::{Error, Result, fail};
use crate::app::files::cannot;
use crate::app::table::{self, Table};
use crate::interface::interrupt;

const BUFFER_BYTES: usize = 1 << 16;
/// cmdstanpy finds the draws between a comment after the header and two comments at the end.
const OPENING: &str = "# Adaptation terminated\n";
const ENDING: &str = "# End of draws\n# Timings and diagnostics are in run.json\n";

pub fn path(folder: &Path, chain: usize) -> PathBuf {
    folder.join(format!("chain_{}.csv", chain + 1))
}

pub struct ChainFile {
    path: PathBuf,
    chain: usize,
    file: File,
    buffer: Vec<u8>,
    /// The length of the file, without the buffer.
    length: u64,
}

impl ChainFile {
    /// Opens or creates the file, and keeps its first `length` bytes.
    pub fn open(folder: &Path, chain: usize, length: u64) -> Result<Self> {
        let path = path(folder, chain);
        let file = File::options().write(true).create(true).truncate(false).open(&path);
        let file = file.map_err(cannot("write", &path))?;
        let found = file.metadata().map_err(cannot("write", &path))?.len();
        let mut opened = ChainFile { path, chain, file, buffer: Vec::new(), length: found };
        if found != 0 {
            opened.truncate(length)?;
        }
        Ok(opened)
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    fn truncate(&mut self, length: u64) -> Result<()> {
        self.buffer.clear();
        self.file.set_len(length).map_err(cannot("write", &self.path))?;
        self.length = self.file.seek(SeekFrom::Start(length)).map_err(cannot("write", &self.path))?;
        Ok(())
    }

    /// Drops any rows, and writes the header.
    pub fn start(&mut self, request: &Request, sampler: &str, columns: &[String]) -> Result<()> {
        if self.length > 0 {
            self.truncate(0)?;
        }
        let (model, seed, id) = (request.inputs.model.identifier(), request.seed, self.chain + 1);
        let header = format!(
            "# vinemc_version = {VERSION}\n# model = {model}\n# method = sample\n# algorithm = {sampler}\n\
             # save_warmup = 0\n# thin = 1\n# id = {id}\n# seed = {seed}\n{}\n{OPENING}",
            columns.join(","),
        );
        self.buffer.reserve(BUFFER_BYTES + 4096);
        self.buffer.extend_from_slice(header.as_bytes());
        Ok(())
    }

    pub fn push(&mut self, row: &[f64]) -> Result<()> {
        let (mut reals, mut ints) = (zmij::Buffer::new(), itoa::Buffer::new());
        for &value in row {
            let whole = value as i64;
            let is_whole = (whole as f64).to_bits() == value.to_bits() && whole.unsigned_abs() <= 1 << 53;
            let text = if is_whole { ints.format(whole) } else { reals.format(value) };
            self.buffer.extend_from_slice(text.as_bytes());
            self.buffer.push(b',');
        }
        self.buffer.pop();
        self.buffer.push(b'\n');
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.file.write_all(&self.buffer).map_err(cannot("write", &self.path))?;
        self.length += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().map_err(cannot("write", &self.path))
    }

    /// Ends the file, and describes it for cmdstanpy. `length` stays that of the rows.
    pub fn close(&mut self, request: &Request, sampler: &str, draws: usize) -> Result<()> {
        self.buffer.extend_from_slice(ENDING.as_bytes());
        self.flush()?;
        self.length -= ENDING.len() as u64;
        let id = self.chain + 1;
        let config = json!({
            "stan_major_version": "2", "stan_minor_version": "39", "stan_patch_version": "0",
            "model_name": request.inputs.model.identifier(),
            "id": id,
            "method": {"value": "sample", "sample": {
                "algorithm": sampler, "num_samples": draws, "num_warmup": 0, "max_depth": 10,
            }},
            "output": {"file": format!("chain_{id}.csv")},
        });
        let path = self.path.with_file_name(format!("chain_{id}_config.json"));
        std::fs::write(&path, format!("{config}\n")).map_err(cannot("write", &path))
    }
}

/// The length of a closed file up to its last row.
pub fn length_of_rows(folder: &Path, chain: usize) -> Result<u64> {
    let path = path(folder, chain);
    Ok(std::fs::metadata(&path).map_err(cannot("read", &path))?.len().saturating_sub(ENDING.len() as u64))
}

/// The lines that are neither comments nor cut short.
struct Lines {
    path: PathBuf,
    reader: BufReader<File>,
    line: String,
}

impl Lines {
    fn open(path: PathBuf) -> Result<Self> {
        let reader = BufReader::with_capacity(BUFFER_BYTES, File::open(&path).map_err(cannot("read", &path))?);
        Ok(Lines { path, reader, line: String::new() })
    }

    fn next(&mut self) -> Result<Option<&str>> {
        loop {
            self.line.clear();
            self.reader.read_line(&mut self.line).map_err(cannot("read", &self.path))?;
            if !self.line.starts_with('#') {
                return Ok(self.line.ends_with('\n').then(|| self.line.trim_end()));
            }
        }
    }

    fn header(&mut self) -> Result<Vec<String>> {
        match self.next()? {
            Some(line) => Ok(line.split(',').map(str::to_owned).collect()),
            None => fail!("{} has no draws yet", self.path.display()),
        }
    }
}

pub fn read_columns(folder: &Path) -> Result<Vec<String>> {
    Lines::open(path(folder, 0))?.header()
}

/// Reads the named columns. Unless the number of `draws` is known, it is that of the shortest chain.
pub fn read(folder: &Path, chains: usize, draws: Option<usize>, names: &[String]) -> Result<Table> {
    let read = |chain| read_chain(path(folder, chain), draws, names);
    let mut chains = (0..chains).into_par_iter().map(read).collect::<Result<Vec<_>>>()?;
    let shortest = chains.iter().map(Vec::len).min().unwrap_or_default();
    chains.iter_mut().for_each(|chain| chain.truncate(shortest));
    Ok(Table { columns: names.to_vec(), chains })
}

fn read_chain(path: PathBuf, draws: Option<usize>, names: &[String]) -> Result<Vec<f64>> {
    let mut lines = Lines::open(path.clone())?;
    let header = lines.header()?;
    let indices = table::positions(&header, names)?;
    let mut values = Vec::new();
    let mut ends = Vec::with_capacity(header.len());
    let mut rows = 0;
    while let Some(line) = lines.next()? {
        if interrupt::is_requested() {
            return Err(Error::Interrupted(None));
        }
        rows += 1;
        let damaged = || Error::Failed(format!("{} is damaged at draw {rows}", path.display()));
        ends.clear();
        ends.extend(memchr::memchr_iter(b',', line.as_bytes()).chain([line.len()]));
        if ends.len() != header.len() {
            return Err(damaged());
        }
        for &index in &indices {
            let start = if index == 0 { 0 } else { ends[index - 1] + 1 };
            values.push(line[start..ends[index]].parse().map_err(|_| damaged())?);
        }
    }
    match draws {
        Some(draws) if draws != rows => fail!("{} has {rows} draws, but the run wrote {draws}", path.display()),
        _ => Ok(values),
    }
}

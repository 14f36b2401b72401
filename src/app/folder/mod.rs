//! The run folder: see docs/run-folder.md.

pub mod chains;
pub mod record;

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::record::{FORMAT, Outcome, Record, Request, VERSION};
use crate::app::error::{Error, Result, fail};
use crate::app::files::{self, Durability, cannot};

const REQUEST: &str = "request.json";
const RECORD: &str = "run.json";
const CHECKPOINT: &str = "checkpoint.bin";
/// Holds data that came from no file.
pub const DATA: &str = "run_data.json";
pub const REPORT: &str = "report.html";

/// Where a new run goes.
#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    /// A new numbered folder inside this one.
    Numbered(PathBuf),
    Named {
        path: PathBuf,
        overwrite: bool,
    },
}

/// A run folder that no other process may write while this value lives.
pub struct RunFolder {
    path: PathBuf,
    _lock: File,
}

impl RunFolder {
    /// The folder keeps any `data`, which are JSON.
    pub fn create(destination: &Destination, request: &Request, data: Option<&str>) -> Result<Self> {
        let text = to_json(request)?;
        let path = match destination {
            Destination::Numbered(parent) => create_numbered(parent)?,
            Destination::Named { path, overwrite } => {
                make_room(path, *overwrite)?;
                path.clone()
            }
        };
        let name = path.join(REQUEST);
        let mut file = File::create_new(&name).map_err(cannot("create", &name))?;
        lock(&file, &path)?;
        file.write_all(&text).map_err(cannot("write", &name)).inspect_err(|_| drop(fs::remove_file(&name)))?;
        if let Some(json) = data {
            files::replace(&path.join(DATA), json.as_bytes(), Durability::Cached)?;
        }
        Ok(RunFolder { path, _lock: file })
    }

    pub fn open(path: &Path) -> Result<Self> {
        let name = request_in(path)?;
        let file = File::options().append(true).open(&name).map_err(cannot("open", &name))?;
        lock(&file, path)?;
        Ok(RunFolder { path: path.to_owned(), _lock: file })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write_record(&self, record: &Record, durability: Durability) -> Result<()> {
        files::replace(&self.path.join(RECORD), &to_json(record)?, durability)
    }

    pub fn write_checkpoint(&self, state: &impl Serialize) -> Result<()> {
        let path = self.path.join(CHECKPOINT);
        let mut bytes = vec![0; 8];
        ciborium::into_writer(state, &mut bytes).map_err(cannot("write", &path))?;
        let seal = seal(&bytes[8..]);
        bytes[..8].copy_from_slice(&seal);
        File::open(self.path.join(REQUEST)).and_then(|file| file.sync_all()).map_err(cannot("write", &path))?;
        files::replace(&path, &bytes, Durability::Synced)
    }

    /// `None` if there is none, or it is damaged or another version's.
    pub fn read_checkpoint<State: DeserializeOwned>(&self) -> Option<State> {
        let bytes = fs::read(self.path.join(CHECKPOINT)).ok()?;
        let (found, state) = bytes.split_first_chunk()?;
        (*found == seal(state)).then(|| ciborium::from_reader(state).ok())?
    }

    pub fn remove_checkpoint(&self) -> Result<()> {
        let path = self.path.join(CHECKPOINT);
        match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(cannot("remove", &path)(error)),
            _ => Ok(()),
        }
    }

    /// Removes the run's files, and the folder if they were all it held.
    pub fn remove(self) {
        drop(remove_run(&self.path));
        drop(fs::remove_dir(&self.path));
    }
}

/// Reads a folder, whether or not its run has finished.
pub fn read_record(path: &Path) -> Result<Record> {
    if path.join(RECORD).exists() {
        return read_json(&path.join(RECORD));
    }
    Ok(Record { outcome: Outcome::default(), request: read_json(&request_in(path)?)? })
}

/// Whether any of a run's files are there.
pub fn holds_run(path: &Path) -> bool {
    names_in(path).is_ok_and(|mut names| names.any(|name| belongs_to_run(&name)))
}

fn request_in(path: &Path) -> Result<PathBuf> {
    let name = path.join(REQUEST);
    if !name.exists() {
        fail!("{} is not a run folder: it has no {REQUEST}", path.display());
    }
    Ok(name)
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let value: serde_json::Value = serde_json::from_str(&files::read_text(path)?).map_err(cannot("read", path))?;
    if value["format"] != FORMAT {
        fail!("{} has format {}, and vinemc {VERSION} reads format {FORMAT}", path.display(), value["format"]);
    }
    serde_json::from_value(value).map_err(cannot("read", path))
}

fn to_json(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut text = serde_json::to_vec_pretty(value).map_err(|error| Error::Failed(error.to_string()))?;
    text.push(b'\n');
    Ok(text)
}

fn seal(state: &[u8]) -> [u8; 8] {
    xxhash_rust::xxh3::xxh3_64_with_seed(state, xxhash_rust::xxh3::xxh3_64(VERSION.as_bytes())).to_le_bytes()
}

fn lock(file: &File, folder: &Path) -> Result<()> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => fail!("another process is writing {}", folder.display()),
        // Some cluster file systems have no locks, and runs must still work there.
        Ok(()) | Err(TryLockError::Error(_)) => Ok(()),
    }
}

fn names_in(folder: &Path) -> Result<impl Iterator<Item = String>> {
    let entries = fs::read_dir(folder).map_err(cannot("read", folder))?;
    Ok(entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()))
}

fn create_numbered(parent: &Path) -> Result<PathBuf> {
    fs::create_dir_all(parent).map_err(cannot("create", parent))?;
    let mut number = names_in(parent)?.filter_map(|name| name.parse::<u32>().ok()).max().map_or(0, u64::from);
    loop {
        number += 1;
        let path = parent.join(number.to_string());
        match fs::create_dir(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => return created.map_err(cannot("create", &path)).map(|()| path.clone()),
        }
    }
}

fn make_room(path: &Path, overwrite: bool) -> Result<()> {
    if fs::create_dir(path).is_ok() {
        return Ok(());
    }
    fs::create_dir_all(path).map_err(cannot("create", path))?;
    let Some(name) = names_in(path)?.find(|name| belongs_to_run(name)) else { return Ok(()) };
    let _lock = path.join(REQUEST).exists().then(|| RunFolder::open(path)).transpose()?;
    if !overwrite {
        fail!(
            "{} already holds a run ({name}); choose another folder, or replace the run with --overwrite",
            path.display()
        );
    }
    remove_run(path)
}

fn belongs_to_run(name: &str) -> bool {
    let name = name.strip_suffix(".partial").unwrap_or(name);
    let after_number = name.strip_prefix("chain_").map(|rest| rest.trim_start_matches(|c: char| c.is_ascii_digit()));
    [REQUEST, RECORD, CHECKPOINT, DATA, REPORT].contains(&name) || matches!(after_number, Some(".csv" | "_config.json"))
}

fn remove_run(path: &Path) -> Result<()> {
    let mut names: Vec<String> = names_in(path)?.filter(|name| belongs_to_run(name)).collect();
    // The record must not outlive the draws that it vouches for.
    names.sort_by_key(|name| name != RECORD);
    names
        .iter()
        .map(|name| path.join(name))
        .try_for_each(|file| fs::remove_file(&file).map_err(cannot("remove", &file)))
}

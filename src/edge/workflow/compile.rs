//! From files or text to a compiled model that remembers where it came from.

use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::compiler::model::{Definition, Model};
use crate::edge::data::{self, DataSources, Labels, Loaded};
use crate::edge::error::{Result, fail};
use crate::edge::files::{self, Durability};
use crate::edge::folder::record::{Asked, DataFile, FORMAT, Inputs, ModelText, Request, SavedVariable, VERSION};
use crate::edge::folder::{self, Destination, RunFolder};
use crate::shared::data::Data;

/// A checked model that has no data yet.
pub struct Program {
    pub definition: Definition,
    name: String,
    path: Option<PathBuf>,
    started: Instant,
}

pub struct Compiled {
    pub model: Model,
    pub inputs: Inputs,
    /// Data that came from no file, as JSON, for a run folder to keep.
    pub own_data: Option<String>,
    /// What was passed over in the data files.
    pub notes: Vec<String>,
    /// From opening the model to having it compiled.
    pub seconds: f64,
}

impl Program {
    pub fn read(path: &Path) -> Result<Self> {
        let started = Instant::now();
        let program = Self::parse(&path.display().to_string(), &files::read_text(path)?)?;
        Ok(Program { path: Some(absolute(path)), started, ..program })
    }

    /// Includes are found relative to `name`.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let started = Instant::now();
        if text.trim().is_empty() {
            fail!("{name} is empty");
        }
        let mut include = |included: &str, including: &str| {
            let path = Path::new(including).with_file_name(included);
            let text = files::read_text(&path).map_err(|error| error.to_string())?;
            Ok((path.display().to_string(), text))
        };
        Ok(Program {
            definition: Definition::new(name, text, &mut include)?,
            name: name.to_owned(),
            path: None,
            started,
        })
    }

    /// The model of an earlier run, as it was then.
    pub fn recorded(model: &ModelText) -> Result<Self> {
        Ok(Program { path: model.path.clone(), ..Self::parse(&model.name, &model.text)? })
    }

    /// The names in the data block.
    pub fn declared(&self) -> Vec<String> {
        self.definition.data().into_iter().map(|declaration| declaration.name).collect()
    }

    /// Compiles with data from files. Text gets the codes that it has in `labels`, where they name its variable.
    pub fn with_files(self, sources: &DataSources, labels: &Labels, seed: u64) -> Result<Compiled> {
        let mut loaded = sources.load(&self.declared())?;
        data::relabel(&mut loaded.data, labels)?;
        self.bind(sources, loaded, seed)
    }

    /// The same with data that is already in memory.
    pub fn with_data(self, mut data: Data, labels: &Labels, seed: u64) -> Result<Compiled> {
        let declared = self.declared();
        data.retain(|name, _| declared.contains(name));
        data::relabel(&mut data, labels)?;
        let json = data::to_json(&data);
        let sources = DataSources { files: Vec::new(), set: Vec::new() };
        let mut compiled = self.bind(&sources, Loaded { data, ..Loaded::default() }, seed)?;
        let fingerprint = files::fingerprint(&json);
        compiled.inputs.data = vec![DataFile { name: folder::DATA.into(), path: folder::DATA.into(), fingerprint }];
        compiled.own_data = Some(json);
        Ok(compiled)
    }

    fn bind(self, sources: &DataSources, loaded: Loaded, seed: u64) -> Result<Compiled> {
        let file =
            |(name, fingerprint): (&PathBuf, _)| DataFile { name: name.clone(), path: absolute(name), fingerprint };
        let inputs = Inputs {
            labels: data::labels(&loaded.data, &self.declared()),
            data: sources.files.iter().zip(loaded.fingerprints).map(file).collect(),
            set: sources.set.clone(),
            model: ModelText { name: self.name, path: self.path, seed, text: self.definition.text().to_owned() },
        };
        let model = Model::new(self.definition, loaded.data, seed)?;
        let seconds = self.started.elapsed().as_secs_f64();
        Ok(Compiled { model, inputs, own_data: None, notes: loaded.notes, seconds })
    }
}

impl Compiled {
    pub fn from_files(model: &Path, sources: &DataSources, seed: u64) -> Result<Self> {
        Program::read(model)?.with_files(sources, &Labels::new(), seed)
    }

    pub(super) fn request(&self, options: Asked, seed: u64, variables: Vec<SavedVariable>) -> Request {
        Request { format: FORMAT, version: VERSION.into(), seed, options, variables, inputs: self.inputs.clone() }
    }

    pub(super) fn create_folder(&self, destination: &Destination, request: &Request) -> Result<RunFolder> {
        let folder = RunFolder::create(destination, request)?;
        if let Some(json) = &self.own_data {
            files::replace(&folder.path().join(folder::DATA), json.as_bytes(), Durability::Cached)?;
        }
        Ok(folder)
    }

    /// The model and data of the run in `folder`. Refuses data that have changed since.
    pub fn recorded(inputs: &Inputs, folder: &Path) -> Result<Self> {
        let program = Program::recorded(&inputs.model)?;
        let files = inputs.data.iter().map(|file| locate(file, folder)).collect::<Result<_>>()?;
        let sources = DataSources { files, set: inputs.set.clone() };
        let mut loaded = sources.load(&program.declared())?;
        for ((file, path), found) in inputs.data.iter().zip(&sources.files).zip(&loaded.fingerprints) {
            if *found != file.fingerprint {
                fail!(
                    "{} has changed since {} was run; restore it, or put the old file in that folder",
                    path.display(),
                    folder.display()
                );
            }
        }
        data::relabel(&mut loaded.data, &inputs.labels)?;
        program.bind(&sources, loaded, inputs.model.seed)
    }
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

/// Looks in the run folder, then where the file was, then under the name as typed, for a project that has moved.
fn locate(file: &DataFile, folder: &Path) -> Result<PathBuf> {
    let inside = folder.join(file.name.file_name().unwrap_or_default());
    match [inside, file.path.clone(), file.name.clone()].into_iter().find(|path| path.is_file()) {
        Some(path) => Ok(path),
        None => fail!("the run's data file {} is gone; put it back, or in {}", file.path.display(), folder.display()),
    }
}

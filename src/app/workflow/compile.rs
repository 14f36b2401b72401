//! From files or text to a compiled model that remembers where it came from.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use super::output::Layout;
use crate::app::data::{DataSources, Dataset, labels};
use crate::app::error::{Result, fail};
use crate::app::files;
use crate::app::folder::record::{Asked, DataFile, FORMAT, Inputs, ModelText, Request, RunKind, VERSION};
use crate::app::folder::{self, Destination, RunFolder};
use crate::compiler::model::{Definition, Model};
use crate::interface::data::Data;
use crate::interface::density::Fault;

/// For results that must not vary.
pub const FIXED_SEED: u64 = 1;

/// A checked model that has no data yet.
#[derive(Clone)]
pub struct Program {
    pub definition: Definition,
    name: String,
    path: Option<PathBuf>,
    started: Instant,
}

pub struct Compiled {
    pub model: Model,
    pub inputs: Inputs,
    /// From opening the model to having it compiled.
    pub seconds: f64,
    pub definition: Definition,
    /// Data that came from no file, for a run folder to keep.
    pub json: Option<Arc<str>>,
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

    /// `seed` is for random numbers in transformed data.
    pub fn text(&self, seed: u64) -> ModelText {
        ModelText { name: self.name.clone(), path: self.path.clone(), seed, text: self.definition.text().to_owned() }
    }

    pub fn read_data(&self, sources: DataSources) -> Result<Dataset> {
        Dataset::read(sources, &[], &self.definition.data())
    }

    pub fn compile(self, data: Dataset, seed: u64) -> Result<Compiled> {
        self.bind(data, seed, Model::new)
    }

    /// For simulating data: the observations may be absent.
    pub fn compile_without_observations(self, data: Dataset, seed: u64) -> Result<Compiled> {
        self.bind(data, seed, Model::without_observations)
    }

    /// For predictions from a fit to the `fitted` data.
    pub fn compile_with_new_data(self, fitted: Data, data: Dataset, seed: u64) -> Result<Compiled> {
        self.bind(data, seed, |definition, data, seed| Model::with_new_data(definition, fitted, data, seed))
    }

    fn bind(
        self,
        mut data: Dataset,
        seed: u64,
        new: impl FnOnce(Definition, Data, u64) -> std::result::Result<Model, Fault>,
    ) -> Result<Compiled> {
        let file = |(name, fingerprint): (&PathBuf, String)| DataFile {
            name: name.display().to_string().into(),
            path: absolute(name),
            fingerprint,
        };
        let own = |json: &Arc<str>| DataFile {
            name: folder::DATA.into(),
            path: folder::DATA.into(),
            fingerprint: files::fingerprint(json),
        };
        let inputs = Inputs {
            labels: labels::unify(&mut data.values, &self.definition.data())?,
            data: data.sources.files.iter().zip(data.fingerprints).map(file).chain(data.json.iter().map(own)).collect(),
            set: data.sources.set,
            model: self.text(seed),
        };
        let model = new(self.definition.clone(), data.values, seed)?;
        Ok(Compiled {
            model,
            inputs,
            seconds: self.started.elapsed().as_secs_f64(),
            definition: self.definition,
            json: data.json,
        })
    }

    /// The data of the run in `folder`. Refuses files that have changed since.
    pub fn recorded_data(&self, inputs: &Inputs, folder: &Path) -> Result<Dataset> {
        let files = inputs.data.iter().map(|file| locate(file, folder)).collect::<Result<_>>()?;
        let mut data = self.read_data(DataSources { files, set: inputs.set.clone() })?;
        for ((file, path), found) in inputs.data.iter().zip(&data.sources.files).zip(&data.fingerprints) {
            if *found != file.fingerprint {
                fail!(
                    "{} has changed since {} was run; restore it, or put the old file in that folder",
                    path.display(),
                    folder.display()
                );
            }
        }
        labels::relabel(&mut data.values, &inputs.labels)?;
        Ok(data)
    }
}

impl Compiled {
    /// The model and data of the run in `folder`.
    pub fn recorded(inputs: &Inputs, folder: &Path) -> Result<Self> {
        let program = Program::recorded(&inputs.model)?;
        let data = program.recorded_data(inputs, folder)?;
        program.compile(data, inputs.model.seed)
    }

    pub(super) fn request(&self, kind: RunKind, options: Asked, seed: u64, layout: &Layout) -> Request {
        let (variables, inputs) = (layout.variables.clone(), self.inputs.clone());
        let circles = self.model.circles();
        Request { format: FORMAT, version: VERSION.into(), kind, seed, options, variables, circles, inputs }
    }

    pub(super) fn create_folder(&self, destination: &Destination, request: &Request) -> Result<RunFolder> {
        RunFolder::create(destination, request, self.json.as_deref())
    }
}

/// As JSON can hold it.
fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).as_deref().unwrap_or(path).display().to_string().into()
}

/// Looks in the run folder, then where the file was, then under the name as typed, for a project that has moved.
fn locate(file: &DataFile, folder: &Path) -> Result<PathBuf> {
    let inside = folder.join(file.name.file_name().unwrap_or_default());
    match [inside, file.path.clone(), file.name.clone()].into_iter().find(|path| path.is_file()) {
        Some(path) => Ok(path),
        None => fail!("the run's data file {} is gone; put it back, or in {}", file.path.display(), folder.display()),
    }
}

//! The JSON files of a run folder. These types are the format: change them only with `FORMAT`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::app::data::labels::Labels;

pub const FORMAT: u32 = 1;
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// `request.json`: all that it takes to repeat a run. It is written first and never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub format: u32,
    pub version: String,
    pub kind: RunKind,
    pub seed: u64,
    pub options: Asked,
    /// The variables in the chain files, in order.
    pub variables: Vec<SavedVariable>,
    /// The `@periodic` columns, each with the bounds that meet.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub circles: BTreeMap<String, [f64; 2]>,
    #[serde(flatten)]
    pub inputs: Inputs,
}

/// What the rows are draws of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunKind {
    Posterior,
    Prior,
    Predictions,
}

/// What the user asks of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asked {
    /// As in `am(blocks=2)`.
    pub sampler: Option<String>,
    pub chains: usize,
    pub draws: Option<usize>,
    pub warmup: Option<usize>,
    /// Unconstrained starting points, with gaps where a parameter was not given.
    pub initial: Vec<Vec<Option<f64>>>,
    pub save: Option<Vec<String>>,
}

impl Default for Asked {
    fn default() -> Self {
        Asked { sampler: None, chains: 4, draws: None, warmup: None, initial: Vec::new(), save: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedVariable {
    pub name: String,
    pub shape: Vec<usize>,
    pub is_integer: bool,
    pub is_parameter: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    pub labels: Labels,
    pub data: Vec<DataFile>,
    pub set: Vec<String>,
    pub model: ModelText,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    /// As typed.
    pub name: PathBuf,
    /// Absolute, unless the file is in the run folder.
    pub path: PathBuf,
    pub fingerprint: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelText {
    pub name: String,
    pub path: Option<PathBuf>,
    /// For random numbers in transformed data.
    pub seed: u64,
    /// With its includes in place.
    pub text: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Still going, or killed.
    #[default]
    Running,
    Interrupted,
    Failed,
    Finished,
}

/// What became of a request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub status: Status,
    pub sampler: String,
    pub reason: String,
    /// Why the draws are of something other than the exact posterior.
    pub approximate: Option<String>,
    pub story: Vec<String>,
    /// Rows in each chain file.
    pub draws: usize,
    pub settings: Map<String, Value>,
    pub evaluations: EvaluationCounts,
    pub seconds: Timings,
    pub diagnostics: Diagnostics,
    pub findings: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EvaluationCounts {
    pub values: u64,
    pub gradients: u64,
    #[serde(default)]
    pub simulations: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timings {
    pub compile: f64,
    pub sample: f64,
    pub write: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Diagnostics {
    pub trusted: bool,
    pub worst_rhat: Option<f64>,
    pub least_ess: Option<f64>,
    pub problems: Vec<Complaint>,
    #[serde(default)]
    pub warnings: Vec<String>,
    /// Why the first generated quantities that failed did so.
    pub rejected_quantities: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Complaint {
    pub finding: String,
    pub parameters: Vec<String>,
    pub cause: String,
    pub advice: String,
    /// Further chains could change it.
    #[serde(default)]
    pub is_about_mixing: bool,
}

/// `run.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub outcome: Outcome,
    #[serde(flatten)]
    pub request: Request,
}

impl Request {
    pub fn parameters(&self) -> impl Iterator<Item = &SavedVariable> {
        self.variables.iter().filter(|variable| variable.is_parameter)
    }
}

impl SavedVariable {
    /// Its number of columns.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }
}

impl ModelText {
    /// The file's stem, safe to write into any header.
    pub fn identifier(&self) -> String {
        let stem = std::path::Path::new(&self.name).file_stem().unwrap_or_default().to_string_lossy();
        stem.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
    }
}

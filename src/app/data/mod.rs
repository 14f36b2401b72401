//! Data as it arrives: JSON, CSV and TSV files, and `--set NAME=VALUE`.

mod column;
mod decimals;
mod header;
pub mod json;
pub mod labels;
mod records;
mod table;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::header::Wanted;
use crate::app::error::{Error, Result, fail};
use crate::app::files;
use crate::compiler::model::DataDeclaration;
use crate::interface::data::{Data, Values, Variable};

/// The origin of values that came from no file.
pub const IN_MEMORY: &str = "the data";

/// Where a model's data come from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DataSources {
    pub files: Vec<PathBuf>,
    /// Each is `NAME=VALUE`, where the value is JSON, a column's name, or several separated by commas.
    pub set: Vec<String>,
}

impl DataSources {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.set.is_empty()
    }
}

/// Named values, with where they came from.
#[derive(Clone, Debug, Default)]
pub struct Dataset {
    pub values: Data,
    pub sources: DataSources,
    /// One for each file.
    pub fingerprints: Vec<String>,
    /// The values themselves, if they came from no file.
    pub json: Option<Arc<str>>,
    /// What was passed over, for the user.
    pub notes: Vec<String>,
}

enum Setting<'a> {
    Value(Variable),
    Columns(Vec<&'a str>),
}

impl<'a> Setting<'a> {
    fn columns(&self) -> &[&'a str] {
        if let Setting::Columns(columns) = self { columns } else { &[] }
    }
}

impl Dataset {
    /// Values that a run folder will have to keep itself.
    #[cfg_attr(not(feature = "internal"), allow(dead_code, reason = "for Python"))]
    pub fn from_memory(values: Data, declared: &[DataDeclaration]) -> Result<Self> {
        let used = values.iter().filter(|(name, _)| declared.iter().any(|declaration| declaration.name == **name));
        Ok(Dataset { json: Some(json::write_object(used)?.into()), values, ..Dataset::default() })
    }

    pub fn from_json(json: Arc<str>) -> Result<Self> {
        Ok(Dataset { values: json::read_object(&json, IN_MEMORY)?, json: Some(json), ..Dataset::default() })
    }

    /// Reads the variables that a model has `declared`.
    ///
    /// Those of a fit's `earlier` settings that name columns still apply, if the files have any of the columns.
    pub fn read(sources: DataSources, earlier: &[String], declared: &[DataDeclaration]) -> Result<Self> {
        let settings = sources.set.iter().map(|text| setting(text, declared)).collect::<Result<Vec<_>>>()?;
        let mut earlier = earlier.iter().map(|text| setting(text, declared)).collect::<Result<Vec<_>>>()?;
        let is_set = |name: &str| settings.iter().any(|(set, _)| *set == name);
        earlier.retain(|(name, _)| !is_set(name));
        let unset = declared.iter().filter(|declaration| !is_set(&declaration.name));
        let mut wanted: Vec<_> = unset.map(|one| Wanted { name: &one.name, is_column: one.rank == 1 }).collect();
        for &name in settings.iter().chain(&earlier).flat_map(|(_, setting)| setting.columns()) {
            wanted.retain(|wanted| wanted.name != name);
            wanted.push(Wanted { name, is_column: true });
        }
        let mut dataset = Dataset::default();
        for path in &sources.files {
            for (name, variable) in read_file(path, &wanted, &mut dataset)? {
                merge(&mut dataset.values, name, variable);
            }
        }
        earlier.retain(|(_, setting)| setting.columns().iter().any(|column| dataset.values.contains_key(*column)));
        let resolve = |(name, setting): (&str, Setting)| match setting {
            Setting::Value(variable) => Ok((name.to_owned(), variable)),
            Setting::Columns(columns) => Ok((name.to_owned(), side_by_side(name, &columns, &dataset.values)?)),
        };
        let set = settings.into_iter().chain(earlier).map(resolve).collect::<Result<Vec<_>>>()?;
        dataset.values.extend(set);
        Ok(Dataset { sources, ..dataset })
    }
}

fn read_file(path: &Path, wanted: &[Wanted], dataset: &mut Dataset) -> Result<Data> {
    let text = files::read_text(path)?;
    let origin = path.display().to_string();
    let start = text.trim_start();
    dataset.fingerprints.push(files::fingerprint(&text));
    if start.is_empty() {
        fail!("{origin} is empty");
    } else if start.starts_with(['/', '#']) && has_json_extension(path) {
        fail!("{origin}:1:1: invalid JSON: JSON has no comments");
    } else if start.starts_with('{') || has_json_extension(path) {
        json::read_object(&text, &origin)
    } else {
        table::read(&text, &origin, wanted, &mut dataset.notes)
    }
}

fn has_json_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

fn merge(data: &mut Data, name: String, mut variable: Variable) {
    if let Some(earlier) = data.get(&name)
        && (&earlier.shape, &earlier.values) != (&variable.shape, &variable.values)
    {
        let message =
            format!("{} and {} give different values for {name}; remove one", earlier.origin, variable.origin);
        variable.values = Values::Unusable(message);
    }
    data.insert(name, variable);
}

fn setting<'a>(text: &'a str, declared: &[DataDeclaration]) -> Result<(&'a str, Setting<'a>)> {
    let Some((name, value)) = text.split_once('=').map(|(name, value)| (name.trim(), value.trim())) else {
        return Err(Error::Usage(format!("--set takes NAME=VALUE, but was given {text:?}")));
    };
    let declared: Vec<&str> = declared.iter().map(|declaration| declaration.name.as_str()).collect();
    if !declared.contains(&name) {
        fail!("--set {text}: the model's data block does not declare {name}; it declares: {}", declared.join(", "));
    }
    let origin = format!("--set {name}");
    let is_column = value.starts_with(char::is_alphabetic) && !matches!(value, "true" | "false");
    let setting = match value.parse::<f64>() {
        Ok(real) if value.parse::<i64>().is_err() => {
            Setting::Value(Variable { shape: Vec::new(), values: Values::Reals(vec![real]), origin })
        }
        _ if is_column => Setting::Columns(value.split(',').map(str::trim).filter(|name| !name.is_empty()).collect()),
        _ => Setting::Value(json::read_value(value, name, &origin)?),
    };
    Ok((name, setting))
}

/// One column as it is, or several as a matrix.
fn side_by_side(name: &str, columns: &[&str], data: &Data) -> Result<Variable> {
    let find = |column: &&str| {
        data.get(*column).ok_or_else(|| Error::Failed(format!("--set {name}: no data file has a column {column:?}")))
    };
    let variables = columns.iter().map(find).collect::<Result<Vec<_>>>()?;
    if let [only] = variables[..] {
        return Ok(only.clone());
    }
    let rows = variables[0].shape.first().copied().unwrap_or_default();
    let mut cells = vec![0.0; rows * columns.len()];
    for (index, (column, variable)) in columns.iter().zip(variables).enumerate() {
        let slots = cells.iter_mut().skip(index).step_by(columns.len());
        match &variable.values {
            Values::Unusable(message) => fail!("{message}"),
            _ if variable.shape != [rows] => fail!("--set {name}: {column} is not a column of {rows} values"),
            Values::Ints(ints) => slots.zip(ints).for_each(|(slot, int)| *slot = *int as f64),
            Values::Reals(reals) => slots.zip(reals).for_each(|(slot, real)| *slot = *real),
            Values::Labelled { .. } => fail!("--set {name}: {column} is text, and a matrix holds numbers"),
        }
    }
    Ok(Variable { shape: vec![rows, columns.len()], values: Values::Reals(cells), origin: format!("--set {name}") })
}

/// The values as reals, with codes for text.
pub fn numbers(values: &Values) -> Vec<f64> {
    match values {
        Values::Ints(ints) | Values::Labelled { codes: ints, .. } => ints.iter().map(|&int| int as f64).collect(),
        Values::Reals(reals) => reals.clone(),
        Values::Unusable(_) => Vec::new(),
    }
}

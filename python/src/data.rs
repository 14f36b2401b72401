//! Data as `vinemc._data` hands it over.

use std::collections::BTreeMap;
use std::path::PathBuf;

use numpy::{PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use vinemc::Error;
use vinemc::app::data::{DataSources, Dataset, IN_MEMORY, json};
use vinemc::app::workflow::compile::Program;
use vinemc::interface::data::{Data, Values, Variable};

use crate::errors::raise;

#[derive(FromPyObject)]
enum Cells<'py> {
    Reals(PyReadonlyArrayDyn<'py, f64>),
    Ints(PyReadonlyArrayDyn<'py, i64>),
    /// Text and anything irregular, so that it meets the rules and messages that files do.
    Json(String),
}

#[derive(FromPyObject)]
pub enum Given {
    Values(#[pyo3(from_py_with = values)] Data),
    File(PathBuf),
}

/// A variable that the model does not declare comes as `None`, since only its name is of use.
pub fn values(object: &Bound<PyAny>) -> PyResult<Data> {
    let convert = |(name, cells): (String, Option<Cells>)| {
        let (shape, values) = match cells {
            Some(Cells::Reals(array)) => (array.shape().to_vec(), Values::Reals(array.to_vec()?)),
            Some(Cells::Ints(array)) => (array.shape().to_vec(), Values::Ints(array.to_vec()?)),
            Some(Cells::Json(text)) => {
                let Variable { shape, values, .. } = json::read_value(&text, &name, IN_MEMORY).map_err(raise)?;
                (shape, values)
            }
            None => (Vec::new(), Values::Unusable(String::new())),
        };
        Ok((name, Variable { shape, values, origin: IN_MEMORY.into() }))
    };
    object.extract::<BTreeMap<_, _>>()?.into_iter().map(convert).collect()
}

impl Given {
    /// Files are read into memory too, so that models and fits can go to machines that lack them.
    pub fn read(self, program: &Program) -> Result<Dataset, Error> {
        let Dataset { values, notes, .. } = match self {
            Given::Values(values) => Dataset { values, ..Dataset::default() },
            Given::File(path) => program.read_data(DataSources { files: vec![path], set: Vec::new() })?,
        };
        Ok(Dataset { notes, ..Dataset::from_memory(values, &program.definition.data())? })
    }
}

//! What is asked of a run, and runs that can be sent to an executor.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use vinemc::app::folder::Destination;
use vinemc::app::folder::record::Asked;
use vinemc::app::workflow::{jobs, sample};

use crate::errors::raise;
use crate::fit::Fit;
use crate::supervisor;

#[pyclass(frozen, module = "vinemc._native")]
pub struct Options(pub Asked);

#[pymethods]
impl Options {
    #[new]
    fn new(
        sampler: Option<String>,
        chains: usize,
        draws: Option<usize>,
        warmup: Option<usize>,
        save: Option<Vec<String>>,
    ) -> PyResult<Self> {
        let asked = Asked { sampler, chains, draws, warmup, save, initial: Vec::new() };
        sample::options(&asked, 0).map_err(raise)?;
        Ok(Self(asked))
    }
}

/// The path is made absolute, since a notebook may change its directory before it reads the draws.
pub fn destination(path: PathBuf, overwrite: bool) -> PyResult<Destination> {
    Ok(Destination::Named { path: std::path::absolute(path)?, overwrite })
}

#[pyclass(frozen, module = "vinemc._native")]
pub struct Job(pub jobs::Job);

#[pymethods]
impl Job {
    #[new]
    fn unpack(bytes: &[u8]) -> PyResult<Self> {
        jobs::unpack(bytes).map(Self).map_err(raise)
    }

    fn __getnewargs__<'py>(&self, python: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        Ok((PyBytes::new(python, &jobs::pack(&self.0).map_err(raise)?),))
    }

    fn run(&self, python: Python, threads: Option<usize>, watcher: Option<Py<PyAny>>) -> PyResult<Fit> {
        supervisor::watch(python, threads, watcher, |observer| self.0.run(observer)).map(Fit)
    }

    fn find(&self, path: PathBuf, any_seed: bool) -> PyResult<Option<Fit>> {
        Ok(self.0.find(&std::path::absolute(path)?, any_seed).map_err(raise)?.map(Fit))
    }

    fn split(&self) -> Vec<Self> {
        self.0.split().into_iter().map(Self).collect()
    }

    fn join(&self, python: Python, parts: Vec<Py<Fit>>) -> PyResult<Fit> {
        let parts: Vec<_> = parts.iter().map(|part| &part.get().0).collect();
        supervisor::run(python, || self.0.join(&parts)).map(Fit)
    }
}

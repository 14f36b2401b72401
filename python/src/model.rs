//! Models, before and after they have their data.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use numpy::{AllowTypeChange, IntoPyArray, PyArray1, PyArrayLike1, PyArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use vinemc::Error;
use vinemc::app::folder::record::Asked;
use vinemc::app::workflow::compile::{self, Compiled, FIXED_SEED};
use vinemc::app::workflow::jobs::{self, Source};
use vinemc::app::workflow::{density, initial, optimize, predict, sample};
use vinemc::compiler::model::Section;
use vinemc::interface::density::{Density, Evaluator, Part};

use crate::data::{Given, values};
use crate::errors::raise;
use crate::fit::Fit;
use crate::job::{Job, Options, destination};
use crate::supervisor;

/// Rough nanoseconds. Quicker evaluations keep the GIL, since getting it back can take far longer than they do.
const WORTH_DETACHING: f64 = 50_000.0;

pub type Array<'py> = Bound<'py, PyArray1<f64>>;

#[pyclass(frozen, module = "vinemc._native")]
pub struct Program(compile::Program);

#[pymethods]
impl Program {
    #[staticmethod]
    fn read(python: Python, path: PathBuf) -> PyResult<Self> {
        supervisor::run(python, || compile::Program::read(&path)).map(Self)
    }

    #[staticmethod]
    fn parse(python: Python, text: &str) -> PyResult<Self> {
        supervisor::run(python, || compile::Program::parse("model", text)).map(Self)
    }

    fn declared(&self) -> Vec<String> {
        self.0.definition.data().into_iter().map(|declaration| declaration.name).collect()
    }

    /// Also gives the notes on the data.
    fn compile(&self, python: Python, data: Given, seed: u64) -> PyResult<(Model, Vec<String>)> {
        supervisor::run(python, || {
            let mut data = data.read(&self.0)?;
            let notes = std::mem::take(&mut data.notes);
            Ok((Model::from(self.0.clone().compile(data, seed)?), notes))
        })
    }

    fn sample_prior(&self, python: Python, data: Given, options: &Options, seed: u64) -> PyResult<Fit> {
        supervisor::run(python, || {
            let compiled = self.0.clone().compile_without_observations(data.read(&self.0)?, FIXED_SEED)?;
            predict::prior(&compiled, options.0.clone(), seed, None).map(Fit)
        })
    }

    fn job(&self, python: Python, data: Given, options: &Options, seed: u64) -> PyResult<Job> {
        let data = supervisor::run(python, || data.read(&self.0))?.json.unwrap_or_default();
        let source = Source { model: self.0.text(FIXED_SEED), data };
        Ok(Job(jobs::Job { source, asked: options.0.clone(), seed }))
    }
}

type IdleEvaluators<'a> = Mutex<Vec<Box<dyn Evaluator + 'a>>>;

self_cell::self_cell!(
    struct WithEvaluators {
        owner: Compiled,
        #[not_covariant]
        dependent: IdleEvaluators,
    }
);

#[pyclass(frozen, module = "vinemc._native")]
pub struct Model(WithEvaluators);

impl From<Compiled> for Model {
    fn from(compiled: Compiled) -> Self {
        Self(WithEvaluators::new(compiled, |_| Mutex::default()))
    }
}

impl Model {
    fn compiled(&self) -> &Compiled {
        self.0.borrow_owner()
    }

    fn source(&self) -> Source {
        let compiled = self.compiled();
        Source { model: compiled.inputs.model.clone(), data: compiled.json.clone().unwrap_or_default() }
    }

    fn with_starts(&self, asked: &Asked, starts: Vec<Given>) -> Result<Asked, Error> {
        let model = &self.compiled().model;
        let points = |start| match start {
            Given::Values(values) => Ok(vec![initial::from_values(model, &values, "init")?]),
            Given::File(path) => initial::read(model, &[path]),
        };
        Ok(Asked { initial: starts.into_iter().map(points).collect::<Result<Vec<_>, _>>()?.concat(), ..asked.clone() })
    }

    #[inline]
    fn evaluate<T: Send>(
        &self,
        point: &Bound<PyAny>,
        evaluate: impl FnOnce(&mut dyn Evaluator, &[f64]) -> Result<T, Error> + Send,
    ) -> PyResult<T> {
        let python = point.py();
        let point = match point.cast::<PyArray1<f64>>().ok().and_then(|array| array.to_vec().ok()) {
            Some(point) => point,
            None => point.extract::<PyArrayLike1<f64, AllowTypeChange>>()?.as_array().to_vec(),
        };
        let work = || {
            self.0.with_dependent(|compiled, idle| {
                density::check_length(&point, compiled.model.facts().dimension)?;
                let idle = || idle.lock().unwrap_or_else(PoisonError::into_inner);
                // A spare may hold the optimised code that a fit has since found at fault.
                let spare = idle().pop().filter(|_| compiled.model.miscompilation().is_none());
                let mut evaluator = spare.map_or_else(|| compiled.model.evaluator(Part::Posterior), Ok)?;
                let result = evaluate(&mut *evaluator, &point);
                idle().push(evaluator);
                result
            })
        };
        let is_slow = self.compiled().model.facts().gradient_cost > WORTH_DETACHING;
        if is_slow { python.detach(work) } else { work() }.map_err(raise)
    }
}

#[pymethods]
impl Model {
    #[new]
    fn unpack(python: Python, bytes: &[u8]) -> PyResult<Self> {
        supervisor::run(python, || jobs::unpack::<Source>(bytes)?.compile()).map(Self::from)
    }

    fn __getnewargs__<'py>(&self, python: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        Ok((PyBytes::new(python, &jobs::pack(&self.source()).map_err(raise)?),))
    }

    fn dimension(&self) -> usize {
        self.compiled().model.facts().dimension
    }

    /// The name and shape of each variable before the generated quantities, and whether it is a parameter.
    fn variables(&self) -> Vec<(String, Vec<usize>, bool)> {
        let variables = self.compiled().model.variables().iter();
        let variables = variables.filter(|variable| variable.section != Section::GeneratedQuantities);
        variables.map(|one| (one.name.clone(), one.shape.clone(), one.section == Section::Parameters)).collect()
    }

    fn log_density(&self, point: &Bound<PyAny>) -> PyResult<f64> {
        self.evaluate(point, |evaluator, point| Ok(evaluator.value(point)?))
    }

    fn log_density_gradient<'py>(&self, point: &Bound<'py, PyAny>) -> PyResult<(f64, Array<'py>)> {
        let mut gradient = vec![0.0; self.dimension()];
        let value = self.evaluate(point, |evaluator, point| density::gradient(evaluator, point, &mut gradient))?;
        Ok((value, PyArray1::from_slice(point.py(), &gradient)))
    }

    fn constrain<'py>(&self, point: &Bound<'py, PyAny>) -> PyResult<Array<'py>> {
        let mut parameters = vec![0.0; self.compiled().model.facts().parameter_names.len()];
        self.evaluate(point, |evaluator, point| Ok(evaluator.constrain(point, &mut parameters)?))?;
        Ok(parameters.into_pyarray(point.py()))
    }

    /// Has gaps for the parameters that are not given.
    fn unconstrain(&self, parameters: &Bound<PyAny>) -> PyResult<Vec<Option<f64>>> {
        initial::from_values(&self.compiled().model, &values(parameters)?, "unconstrain").map_err(raise)
    }

    fn sample(
        this: &Bound<'_, Self>,
        options: &Options,
        starts: Vec<Given>,
        seed: u64,
        output: Option<(PathBuf, bool)>,
        threads: Option<usize>,
        watcher: Option<Py<PyAny>>,
    ) -> PyResult<Fit> {
        let (model, output) = (this.get(), output.map(|(path, overwrite)| destination(path, overwrite)).transpose()?);
        supervisor::watch(this.py(), threads, watcher, |observer| {
            let asked = model.with_starts(&options.0, starts)?;
            sample::sample(model.compiled(), asked, seed, output.as_ref(), observer).map(Fit)
        })
    }

    fn job(&self, python: Python, options: &Options, starts: Vec<Given>, seed: u64) -> PyResult<Job> {
        let asked = supervisor::run(python, || self.with_starts(&options.0, starts))?;
        Ok(Job(jobs::Job { source: self.source(), asked, seed }))
    }

    /// The log density at the mode, a row of values, and one of standard errors or else why there are none.
    fn optimize(
        &self,
        python: Python,
        jacobian: bool,
        starts: Vec<Given>,
        seed: u64,
    ) -> PyResult<(f64, Vec<f64>, Py<PyAny>)> {
        let mode = supervisor::run(python, || {
            let options = sample::options(&self.with_starts(&Asked::default(), starts)?, seed)?;
            optimize::optimize(&self.compiled().model, &options, jacobian)
        })?;
        let errors = mode.standard_errors.map_or_else(|why| why.into_py_any(python), |row| row.into_py_any(python))?;
        Ok((mode.log_density, mode.values, errors))
    }
}

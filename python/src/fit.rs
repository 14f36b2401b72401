//! Fits, and the steps of the workflow that start from one.

use std::path::PathBuf;

use numpy::{IntoPyArray, PyArrayDyn, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use vinemc::Error;
use vinemc::app::table::{bracketed, is_statistic};
use vinemc::app::workflow::compare::{Loo, Ranked, rank};
use vinemc::app::workflow::compile::Program;
use vinemc::app::workflow::{fit, jobs, predict, summary};
use vinemc::app::{data, folder, report, rounding};

use crate::data::Given;
use crate::errors::raise;
use crate::job::destination;
use crate::model::Array;
use crate::supervisor;

#[pyclass(frozen, module = "vinemc._native")]
pub struct Fit(pub fit::Fit);

impl Fit {
    /// Draws in a folder are read when they are needed, and by then it may hold another run.
    fn current(&self) -> Result<&fit::Fit, Error> {
        match &self.0.folder {
            Some(path) if folder::read_record(path)?.request != self.0.record.request => {
                Err(Error::Failed(format!("the run in {} has been replaced by another", path.display())))
            }
            _ => Ok(&self.0),
        }
    }

    fn run<T: Send>(&self, python: Python, work: impl FnOnce(&fit::Fit) -> Result<T, Error> + Send) -> PyResult<T> {
        supervisor::run(python, || work(self.current()?))
    }
}

/// Named rows of numbers.
type Rows<Row> = (Vec<String>, Vec<Row>);

fn summarize(fit: &fit::Fit, columns: &[String]) -> Result<Rows<[f64; 9]>, Error> {
    let numbers = summary::summarize(fit, columns)?.iter().map(summary::numbers).collect();
    Ok((columns.iter().map(|column| bracketed(column)).collect(), numbers))
}

#[pymethods]
impl Fit {
    #[new]
    fn unpack(python: Python, bytes: &[u8]) -> PyResult<Self> {
        python.detach(|| jobs::unpack(bytes)).map(Self).map_err(raise)
    }

    fn __getnewargs__<'py>(&self, python: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        Ok((PyBytes::new(python, &python.detach(|| jobs::pack(&self.0)).map_err(raise)?),))
    }

    #[staticmethod]
    fn open(path: PathBuf) -> PyResult<Self> {
        fit::Fit::open(&std::path::absolute(path)?).map(Self).map_err(raise)
    }

    fn save(&self, python: Python, path: PathBuf, overwrite: bool) -> PyResult<Self> {
        let destination = destination(path, overwrite)?;
        self.run(python, |fit| fit.save(&destination)).map(Self)
    }

    /// The text of `run.json`.
    fn record(&self) -> PyResult<String> {
        serde_json::to_string(&self.0.record).map_err(|error| raise(Error::Failed(error.to_string())))
    }

    fn problems(&self) -> Vec<String> {
        self.0.problems().iter().map(ToString::to_string).collect()
    }

    fn warnings(&self) -> Vec<String> {
        summary::reservations(&self.0)
    }

    fn statistics(&self) -> Vec<&String> {
        self.0.columns.iter().take_while(|column| is_statistic(column)).collect()
    }

    /// The columns of the named variables, by chain, draw and column.
    fn read<'py>(&self, python: Python<'py>, variables: Vec<String>) -> PyResult<Bound<'py, PyArrayDyn<f64>>> {
        let (shape, cells) = self.run(python, |fit| {
            let table = fit.read(&fit.columns_of(Some(&variables))?)?;
            let draws = if table.width() == 0 { fit.record.outcome.draws } else { table.draws() };
            Ok((vec![fit.record.request.options.chains, draws, table.width()], table.chains.concat()))
        })?;
        cells.into_pyarray(python).reshape(shape)
    }

    fn summary(&self, python: Python, variables: Option<Vec<String>>) -> PyResult<Rows<[f64; 9]>> {
        self.run(python, |fit| summarize(fit, &fit.columns_of(variables.as_deref())?))
    }

    /// The start of the summary, rounded, and the legend of any labels.
    fn screenful(&self, python: Python) -> PyResult<(Rows<Vec<String>>, String)> {
        let request = &self.0.record.request;
        let (names, rows) = self.run(python, |fit| summarize(fit, &summary::screenful(request, &fit.columns)))?;
        let rounded = rows.iter().map(|row| rounding::summary(row)).collect();
        Ok(((names, rounded), summary::legend(&request.inputs.labels, 12)))
    }

    fn report(&self, python: Python) -> PyResult<String> {
        self.run(python, |fit| report::page(fit, None))
    }

    fn declared(&self, python: Python) -> PyResult<Vec<String>> {
        let program = self.run(python, |fit| Program::recorded(&fit.record.request.inputs.model))?;
        Ok(program.definition.data().into_iter().map(|declaration| declaration.name).collect())
    }

    /// Also gives the notes on the new data.
    fn predict(&self, python: Python, data: Option<Given>, log_lik: bool, seed: u64) -> PyResult<(Self, Vec<String>)> {
        self.run(python, |fit| {
            let (compiled, notes) = predict::model_for(fit, data.map(|data| |program: &Program| data.read(program)))?;
            Ok((Self(predict::predict(fit, &compiled, log_lik, seed, None)?), notes))
        })
    }

    /// Each variable that `predict` predicts, with its given values if it is data, last index fastest.
    fn observed<'py>(&self, python: Python<'py>) -> PyResult<Vec<(String, Option<Array<'py>>)>> {
        let observed = self.run(python, |fit| {
            let (compiled, given) = fit.recompile()?;
            let values = |name: &String| given.get(name).map(|variable| data::numbers(&variable.values));
            let outputs = compiled.model.predictions()?;
            Ok(outputs.variables().iter().map(|one| (one.name.clone(), values(&one.name))).collect::<Vec<_>>())
        })?;
        Ok(observed.into_iter().map(|(name, values)| (name, values.map(|cells| cells.into_pyarray(python)))).collect())
    }
}

/// A fit's position as given, its totals, its warnings, and each observation's scores.
type Score = (usize, [f64; 5], Vec<String>, Rows<[f64; 3]>);

/// The best first.
#[pyfunction]
pub fn compare(python: Python, fits: Vec<Py<Fit>>, names: Vec<String>) -> PyResult<Vec<Score>> {
    supervisor::run(python, || {
        let scores = fits.iter().map(|fit| Loo::new(fit.get().current()?)).collect::<Result<Vec<_>, _>>()?;
        let score = |Ranked { index, elpd, difference, p_loo }| {
            let loo: &Loo = &scores[index];
            let warnings = loo.warnings(&names[index], scores.len() > 1);
            let rows =
                loo.observations.iter().map(|one| (one.name.clone(), [one.elpd, one.p_loo, one.pareto_k])).unzip();
            (index, [elpd.value, elpd.error, difference.value, difference.error, p_loo], warnings, rows)
        };
        Ok(rank(&scores, &names)?.into_iter().map(score).collect())
    })
}

#[pyfunction]
pub fn evidence(fits: Vec<Py<Fit>>) -> Vec<(&'static str, Vec<f64>)> {
    vinemc::app::workflow::compare::evidence(&Vec::from_iter(fits.iter().map(|fit| &fit.get().0)))
}

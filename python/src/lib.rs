//! `vinemc._native`: passes values between Python and the workflow functions that the command line also calls.

mod data;
mod errors;
mod fit;
mod job;
mod model;
mod supervisor;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;
    use vinemc::app::folder::record::VERSION;
    use vinemc::app::workflow::{sample, summary};

    #[pymodule_export]
    use crate::errors::ModelError;
    #[pymodule_export]
    use crate::fit::{Fit, compare, evidence};
    #[pymodule_export]
    use crate::job::{Job, Options};
    #[pymodule_export]
    use crate::model::{Model, Program};

    #[pyfunction]
    fn run_command(python: Python, arguments: Vec<OsString>) -> u8 {
        python.detach(|| vinemc::run_command(arguments))
    }

    #[pyfunction]
    fn random_seed() -> u64 {
        sample::random_seed()
    }

    #[pymodule_init]
    fn constants(module: &Bound<PyModule>) -> PyResult<()> {
        module.add("VERSION", VERSION)?;
        module.add("HEADINGS", summary::HEADINGS)
    }
}

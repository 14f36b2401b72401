//! The workflow's errors as exceptions.

use pyo3::exceptions::{PyException, PyKeyboardInterrupt, PyOSError, PyValueError};
use pyo3::{PyErr, create_exception};
use vinemc::Error;

create_exception!(vinemc, ModelError, PyException, "A bad model, bad data or a failed run, with the full message.");

pub fn raise(error: Error) -> PyErr {
    match error {
        Error::Failed(message) => ModelError::new_err(message),
        Error::Usage(message) => PyValueError::new_err(message),
        Error::Io(message) => PyOSError::new_err(message),
        Error::Interrupted(_) => PyKeyboardInterrupt::new_err(error.to_string()),
    }
}

//! Why a command did not finish.

use crate::interface::density::Fault;

pub type Result<T> = std::result::Result<T, Error>;

/// Why a model could not be compiled, evaluated or sampled.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// A bad model or bad data, as a complete message.
    #[error("{0}")]
    Failed(String),
    /// A bad option.
    #[error("{0}")]
    Usage(String),
    /// A file could not be read or written.
    #[error("{0}")]
    Io(String),
    /// Holds how to go on, if that is possible.
    #[error("interrupted{}", .0.as_ref().map_or(String::new(), |advice| format!("; {advice}")))]
    Interrupted(Option<String>),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Model(message) => Error::Failed(message.strip_prefix("error: ").unwrap_or(&message).to_owned()),
            Fault::Interrupted => Error::Interrupted(None),
        }
    }
}

/// Returns `Error::Failed` with a formatted message.
macro_rules! fail {
    ($($message:tt)*) => {
        return Err($crate::app::error::Error::Failed(format!($($message)*)))
    };
}
pub(crate) use fail;

//! Why a command did not finish.

use crate::shared::density::Fault;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// A bad model, bad data or a failure, as a complete message.
    #[error("{0}")]
    Failed(String),
    /// A bad option.
    #[error("{0}")]
    Usage(String),
    #[error("interrupted")]
    Interrupted,
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Model(message) => Error::Failed(message),
            Fault::Interrupted => Error::Interrupted,
        }
    }
}

/// Returns `Error::Failed` with a formatted message.
macro_rules! fail {
    ($($message:tt)*) => {
        return Err($crate::edge::error::Error::Failed(format!($($message)*)))
    };
}
pub(crate) use fail;

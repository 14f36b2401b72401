#![doc = include_str!("../docs/rust.md")]

mod api;
#[cfg(not(feature = "internal"))]
mod compiler;
#[cfg(feature = "internal")]
pub mod compiler;
#[cfg(not(feature = "internal"))]
mod edge;
#[cfg(feature = "internal")]
pub mod edge;
#[cfg(not(feature = "internal"))]
mod inference;
#[cfg(feature = "internal")]
pub mod inference;
#[cfg(not(feature = "internal"))]
mod shared;
#[cfg(feature = "internal")]
pub mod shared;

pub use api::{Evaluator, Fit, Model, Options, sample_density};
#[doc(hidden)]
pub use edge::cli::main as run_command;
pub use edge::error::Error;
pub use inference::diagnostics::Summary;

#![doc = include_str!("../docs/rust.md")]

mod api;
pub mod compiler;
pub mod edge;
pub mod inference;
pub mod shared;

pub use api::{Evaluator, Fit, Model, Options, sample_density};
#[doc(hidden)]
pub use edge::cli::main as run_command;
pub use edge::error::Error;
pub use inference::diagnostics::Summary;

#![doc = include_str!("../docs/rust.md")]

mod api;
#[cfg(not(feature = "internal"))]
mod app;
#[cfg(feature = "internal")]
pub mod app;
#[cfg(not(feature = "internal"))]
mod compiler;
#[cfg(feature = "internal")]
pub mod compiler;
#[cfg(not(feature = "internal"))]
mod inference;
#[cfg(feature = "internal")]
pub mod inference;
#[cfg(not(feature = "internal"))]
mod interface;
#[cfg(feature = "internal")]
pub mod interface;
#[cfg(not(feature = "internal"))]
mod math;
#[cfg(feature = "internal")]
pub mod math;

pub use api::{Evaluator, Fit, Model, Options, sample_density};
#[doc(hidden)]
pub use app::cli::main as run_command;
pub use app::error::Error;
pub use inference::diagnostics::Summary;

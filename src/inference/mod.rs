//! From a density to draws that can be trusted. Knows nothing of the compiler.
//!
//! Parallel work goes to the caller's rayon pool, and no result depends on the pool's size.

mod columns;
pub mod diagnostics;
pub mod gaussian;
mod noncentring;
pub mod optimize;
pub mod options;
pub mod run;
pub mod samplers;
pub mod select;
pub mod target;
pub mod vine;

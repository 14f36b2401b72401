//! vinemc compiles Stan-like models to machine code and samples their posteriors.

pub mod compiler;
pub mod edge;
pub mod inference;
pub mod shared;

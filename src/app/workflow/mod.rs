//! The steps of a modeller's work. They print nothing, and use the ambient rayon pool.

mod audit;
pub mod calibrate;
pub mod compare;
pub mod compile;
pub mod density;
pub mod fit;
pub mod initial;
#[cfg_attr(not(feature = "internal"), allow(dead_code, reason = "for Python"))]
pub mod jobs;
pub mod optimize;
mod output;
pub mod predict;
pub mod sample;
pub mod summary;

//! The steps of a modeller's work. They print nothing, and use the ambient rayon pool.

pub mod compile;
pub mod density;
pub mod fit;
pub mod initial;
mod output;
pub mod sample;
pub mod summary;

//! Numerical building blocks, for compiled models and for inference.

pub mod random;
pub mod routines;
pub mod simd;
pub mod solvers;
pub mod special;

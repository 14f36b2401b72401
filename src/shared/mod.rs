//! What the compiler and inference both need.

pub mod data;
pub mod density;
pub mod facts;
pub mod hierarchy;
pub mod interrupt;
pub mod math;
pub mod simulation;
pub mod source;

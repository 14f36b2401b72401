//! What passes between the compiler, inference and the application.

pub mod data;
pub mod density;
pub mod facts;
pub mod hierarchy;
pub mod interrupt;
pub mod simulation;
pub mod source;

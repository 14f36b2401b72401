//! The only layer that touches files and the terminal.

pub mod data;
pub mod error;
pub mod files;

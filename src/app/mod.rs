//! The only layer that touches files and the terminal.
//!
//! `workflow` has one function for each thing that a user does. `cli` only parses arguments and prints.

pub mod cli;
pub mod data;
pub mod error;
pub mod files;
pub mod folder;
pub mod report;
pub mod rounding;
pub mod table;
pub mod workflow;

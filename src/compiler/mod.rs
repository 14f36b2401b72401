//! From model text to machine code: syntax, check, lower, IR passes, autodiff, JIT, model.

pub mod autodiff;
pub mod check;
pub mod executable;
pub mod hierarchy;
pub mod ir;
pub mod jit;
pub mod lower;
pub mod model;
pub mod passes;
pub mod syntax;
#[cfg(test)]
mod tests;

//! From a density to draws that can be trusted. Knows nothing of the compiler.
//!
//! `policy` runs the whole. It has `explore` survey the `target`, and picks one of the `samplers`: `kernels` and
//! `proposals` that `adapt` tunes and `drivers` run. Every stage adds to the `findings`, which the verdict answers.
//!
//! Parallel work goes to the caller's rayon pool, and no result depends on the pool's size.

pub mod adapt;
pub mod diagnostics;
pub mod drivers;
pub mod explore;
pub mod findings;
pub mod kernels;
pub mod likelihood_free;
pub mod options;
pub mod policy;
pub mod proposals;
pub mod samplers;
pub mod target;

//! Every decision of a run: which sampler, for how long, and whether its draws can be trusted.

mod attempt;
mod coverage;
mod evidence;
pub mod mixing;
mod run;
mod select;
pub mod thresholds;

pub use self::coverage::extents;
pub use self::run::{Progress, Report, Run, Stage};

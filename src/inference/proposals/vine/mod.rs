//! Vine copulas with margins: fitting, density and simulation. Knows nothing of samplers.
//!
//! Every probability `u` travels as its normal score, the `z` with `Φ(z) = u`. Scores resolve both tails, so nothing
//! is clamped and the density that is evaluated is the one that is drawn from. They also make Gaussian pairs linear.

mod archimedean;
mod dependence;
mod distribution;
mod grid;
mod lanes;
mod margin;
mod maximize;
mod pair;
mod pair_fit;
mod select;
mod spline;
mod structure;
mod student;
#[cfg(test)]
mod tests;

pub use distribution::{FitOptions, Outline, VineDistribution};
pub use margin::MarginFamily;
pub use pair::Family;
pub use select::{Criterion, Shape, TreeWeight, Truncation};
#[cfg(feature = "internal")]
pub use {margin::Margin, select::VineOptions, structure::Vine};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum VineError {
    #[error("a vine needs at least {needed} points, but has {found}")]
    TooFewPoints { needed: usize, found: usize },
    #[error("coordinate {0} hardly varies, or is not finite")]
    Degenerate(usize),
    #[error("the edges do not form a regular vine")]
    Irregular,
}

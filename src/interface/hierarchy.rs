//! A density in coordinates that take the funnel out of its location-scale parameters.
//!
//! A *member* `x` has a location `m` and a precision `q` (one over its squared scale) that depend on other
//! coordinates. Suppose that the rest of the log density is `pull * x - information * x^2 / 2`. Then `x` is normal given
//! `m` and `q`, and its standardised coordinate `z` is given by
//!
//! `x = (q * m + pull) / (q + information) + z / sqrt(q + information)`.
//!
//! No information makes that the non-centred form, and much of it the centred one. It is a bijection for any pull and
//! any information that is not negative. An *input* is a standardised point, then each member's information, then
//! each member's pull.

use crate::interface::density::{Evaluator, Fault, Part};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    pub coordinate: usize,
    /// Members that have the same scale have the same number here, which is less than the number of members.
    pub group: usize,
}

/// Takes an input and returns the log Jacobian. It writes the point as the model has it, then each member's
/// location, then each one's precision, then the slope at each of its own distribution's log density.
pub type Placer<'a> = Box<dyn FnMut(&[f64], &mut [f64]) -> Result<f64, Fault> + Send + 'a>;

pub trait Hierarchy: Sync {
    fn members(&self) -> &[Member];

    /// The coordinates that are neither members nor part of a member's scale.
    fn bystanders(&self) -> &[usize];

    /// Rough nanoseconds for a value, and for a value with its gradient.
    fn costs(&self) -> [f64; 2];

    /// Its points are inputs, except in `constrain`, which is the model's own. It gives no gradient for information.
    fn evaluator(&self, part: Part) -> Result<Box<dyn Evaluator + '_>, Fault>;

    fn placer(&self) -> Placer<'_>;
}

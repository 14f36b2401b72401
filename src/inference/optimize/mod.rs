//! Finds the posterior's modes and fits a normal distribution at each.

use crate::inference::gaussian::Gaussian;
use crate::inference::options::Options;
use crate::inference::target::Target;
use crate::shared::density::Fault;

/// Where samplers begin.
pub struct Start {}

impl Start {
    pub fn find(_target: &Target, _options: &Options) -> Result<Self, Fault> {
        unimplemented!()
    }

    /// The Laplace fit at the heaviest mode, or failing that a rough guess at each coordinate's scale.
    pub fn gaussian(&self) -> Gaussian {
        unimplemented!()
    }

    /// Distinct dispersed points with a finite density, or the user's own.
    pub fn points(&self, _target: &Target, _options: &Options, _count: usize) -> Result<Vec<Vec<f64>>, Fault> {
        unimplemented!()
    }
}

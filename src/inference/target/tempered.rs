//! The path from a reference distribution to the posterior.
//!
//! At inverse temperature `β` the density is `reference^(1 - β) posterior^β`. The reference is always normalised and
//! can be drawn from exactly, so the path exists even if the prior is improper or absent.

use serde::{Deserialize, Serialize};

use super::Surface;
use crate::inference::proposals::student::{Scratch, StudentMixture};
use crate::interface::density::Fault;

/// A point's log density at both ends of the path.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Ends {
    pub reference: f64,
    pub posterior: f64,
}

impl Ends {
    /// What `β` multiplies. It plays the part of the log likelihood.
    pub fn energy(self) -> f64 {
        self.posterior - self.reference
    }

    pub fn at(self, beta: f64) -> f64 {
        if beta == 0.0 { self.reference } else { (1.0 - beta) * self.reference + beta * self.posterior }
    }
}

pub struct Tempered<'a, S> {
    pub posterior: &'a mut S,
    pub reference: &'a StudentMixture,
    pub beta: f64,
    pub scratch: &'a mut Scratch,
}

impl<'a, S: Surface> Tempered<'a, S> {
    pub fn new(posterior: &'a mut S, reference: &'a StudentMixture, beta: f64, scratch: &'a mut Scratch) -> Self {
        Self { posterior, reference, beta, scratch }
    }

    pub fn ends(&mut self, point: &[f64]) -> Result<Ends, Fault> {
        Ok(Ends { reference: self.reference.log_density(point, self.scratch), posterior: self.posterior.value(point)? })
    }
}

impl<S: Surface> Surface for Tempered<'_, S> {
    fn value(&mut self, point: &[f64]) -> Result<f64, Fault> {
        Ok(self.ends(point)?.at(self.beta))
    }

    fn gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        let posterior = self.posterior.gradient(point, gradient)?;
        gradient.iter_mut().for_each(|slope| *slope *= self.beta);
        let reference = self.reference.add_gradient(point, 1.0 - self.beta, gradient, self.scratch);
        Ok(Ends { reference, posterior }.at(self.beta))
    }

    fn values(&mut self, points: &[f64], values: &mut [f64]) -> Result<(), Fault> {
        self.posterior.values(points, values)?;
        for (point, value) in points.chunks_exact(points.len() / values.len()).zip(values) {
            *value =
                Ends { reference: self.reference.log_density(point, self.scratch), posterior: *value }.at(self.beta);
        }
        Ok(())
    }
}

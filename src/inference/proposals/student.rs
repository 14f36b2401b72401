//! A mixture of multivariate Student distributions: a heavy-tailed cover that can be drawn from exactly.

use std::f64::consts::PI;

use nalgebra::DMatrix;
use rand::RngExt;
use rand_distr::Gamma;
use serde::{Deserialize, Serialize};

use super::Scale;
use super::gaussian::{Gaussian, fill_normal};
use crate::inference::kernels::metropolis::Hastings;
use crate::inference::kernels::population::resampling::pick;
use crate::interface::density::Rng;
use crate::math::log_sums::log_add_exp;
use crate::math::simd::{axpy, dot};
use crate::math::special::lgamma;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StudentMixture {
    components: Vec<Component>,
    log_shares: Vec<f64>,
    /// Half the degrees of freedom.
    half_freedom: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Component {
    centre: Vec<f64>,
    scale: Scale,
    inverse: Scale,
    /// Includes the component's share.
    log_constant: f64,
}

/// Working space for `StudentMixture`.
#[derive(Clone, Default)]
pub struct Scratch(Vec<f64>);

impl Scratch {
    fn pair(&mut self, dimension: usize) -> (&mut [f64], &mut [f64]) {
        self.0.resize(2 * dimension, 0.0);
        self.0.split_at_mut(dimension)
    }
}

impl StudentMixture {
    /// Equal shares of components, each with a centre and a diagonal or lower triangular scale. `freedom` is even.
    pub fn new(parts: Vec<(Vec<f64>, Scale)>, freedom: usize) -> Self {
        let (log_share, half) = (-(parts.len() as f64).ln(), 0.5 * freedom as f64);
        let component = |(centre, scale): (Vec<f64>, Scale)| {
            let (size, half_size) = (centre.len(), 0.5 * centre.len() as f64);
            let (inverse, diagonal) = match &scale {
                Scale::Diagonal(deviations) => {
                    (Scale::Diagonal(deviations.iter().map(|x| x.recip()).collect()), deviations.clone())
                }
                Scale::Full(factor) => {
                    let inverse = factor.solve_lower_triangular_unchecked(&DMatrix::identity(size, size));
                    (Scale::Full(inverse), factor.diagonal().data.into())
                }
            };
            let log_volume: f64 = diagonal.iter().map(|entry| entry.abs().ln()).sum();
            let log_constant =
                log_share + lgamma(half + half_size) - lgamma(half) - half_size * (2.0 * half * PI).ln() - log_volume;
            Component { centre, scale, inverse, log_constant }
        };
        Self {
            log_shares: vec![log_share; parts.len()],
            components: parts.into_iter().map(component).collect(),
            half_freedom: freedom / 2,
        }
    }

    pub fn around(Gaussian { mean, factor }: Gaussian, freedom: usize) -> Self {
        Self::new(vec![(mean, Scale::Full(factor))], freedom)
    }

    pub fn draw(&self, rng: &mut Rng, point: &mut [f64], scratch: &mut Scratch) {
        let component = &self.components[if self.components.len() > 1 { pick(&self.log_shares, rng) } else { 0 }];
        let (noise, _) = scratch.pair(point.len());
        fill_normal(rng, noise);
        let gamma = Gamma::new(self.half_freedom as f64, 1.0).map_or(f64::NAN, |gamma| rng.sample(gamma));
        component.scale.displace(&component.centre, (self.half_freedom as f64 / gamma).sqrt(), noise, point);
    }

    /// Fills points laid end to end.
    pub fn fill(&self, rng: &mut Rng, points: &mut [f64]) {
        let (dimension, mut scratch) = (self.components[0].centre.len(), Scratch::default());
        points.chunks_exact_mut(dimension).for_each(|point| self.draw(rng, point, &mut scratch));
    }

    /// Draws a candidate for a chain that is at `current`.
    pub fn propose(&self, current: &[f64], candidate: &mut [f64], rng: &mut Rng, scratch: &mut Scratch) -> Hastings {
        self.draw(rng, candidate, scratch);
        Hastings::densities(self.log_density(candidate, scratch), self.log_density(current, scratch))
    }

    pub fn log_density(&self, point: &[f64], scratch: &mut Scratch) -> f64 {
        let terms = self.components.iter().map(|component| self.term(component, point, scratch).0);
        terms.reduce(log_add_exp).unwrap_or(f64::NEG_INFINITY)
    }

    /// Returns the log density, and adds `weight` times its gradient to `gradient`.
    pub fn add_gradient(&self, point: &[f64], weight: f64, gradient: &mut [f64], scratch: &mut Scratch) -> f64 {
        let total = self.log_density(point, scratch);
        for component in &self.components {
            let (term, steepness) = self.term(component, point, scratch);
            let (direction, white) = scratch.pair(point.len());
            component.inverse.apply_transposed(white, direction);
            axpy(-weight * steepness * (term - total).exp(), direction, gradient);
        }
        total
    }

    /// A component's log density and its slope against the whitened point, which is left in the second scratch.
    fn term(&self, component: &Component, point: &[f64], scratch: &mut Scratch) -> (f64, f64) {
        let (offset, white) = scratch.pair(point.len());
        offset
            .iter_mut()
            .zip(point.iter().zip(&component.centre))
            .for_each(|(offset, (x, centre))| *offset = x - centre);
        component.inverse.apply(offset, white);
        let (freedom, squares) = (2.0 * self.half_freedom as f64, dot(white, white));
        let power = freedom + point.len() as f64;
        (component.log_constant - 0.5 * power * (1.0 + squares / freedom).ln(), power / (freedom + squares))
    }

    /// Rough nanoseconds to evaluate.
    pub fn cost(&self) -> f64 {
        self.components.iter().map(|component| 25.0 + component.scale.cost()).sum()
    }
}

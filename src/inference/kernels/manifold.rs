//! Simplified manifold MALA (Girolami and Calderhead 2011), on the SoftAbs metric (Betancourt 2013).

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::langevin::{first_size, jittered};
use super::metropolis::{Hastings, Ratio};
use crate::inference::adapt::StepSize;
use crate::inference::drivers::Description;
use crate::inference::proposals::Scale;
use crate::inference::proposals::gaussian::fill_normal;
use crate::inference::target::{State, Surface};
use crate::interface::density::{Fault, Rng};

/// The step of the differences that give the Hessian, along the axes.
const DIFFERENCE: f64 = 1e-3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifold {
    pub size: StepSize,
    /// Curvature is measured in these coordinates, which makes `softness` a pure number.
    axes: DMatrix<f64>,
    /// No curvature counts as less than its reciprocal.
    softness: f64,
    here: Option<Frame>,
}

/// The geometry at one point, along the axes.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Frame {
    point: Vec<f64>,
    directions: DMatrix<f64>,
    /// The square root of the metric along each direction.
    roots: DVector<f64>,
    /// The gradient in the frame's own whitened coordinates.
    pull: DVector<f64>,
}

impl Frame {
    /// The log density of proposing this move along the axes, up to a constant.
    fn log_density(&self, shift: &DVector<f64>, size: f64) -> f64 {
        let noise = self.directions.tr_mul(shift).component_mul(&self.roots) / size - &self.pull * (0.5 * size);
        self.roots.iter().map(|root| root.ln()).sum::<f64>() - 0.5 * noise.norm_squared()
    }
}

impl Manifold {
    pub const SOFTNESS: f64 = 2.0;

    pub fn new(scale: &Scale, softness: f64) -> Self {
        Self { size: first_size(scale.dimension()), axes: scale.to_matrix(), softness, here: None }
    }

    pub fn forget(&mut self) {
        self.here = None;
    }

    /// Whatever cannot be measured counts as flat. The frame need only be a fixed function of the point.
    fn frame(&self, point: &[f64], gradient: &DVector<f64>, surface: &mut impl Surface) -> Result<Frame, Fault> {
        let dimension = point.len();
        let (mut falls, mut nearby) = (DMatrix::zeros(dimension, dimension), gradient.clone());
        for (axis, mut fall) in self.axes.column_iter().zip(falls.column_iter_mut()) {
            let moved = DVector::from_column_slice(point) + axis * DIFFERENCE;
            if surface.drift(moved.as_slice(), nearby.as_mut_slice())? {
                fall.copy_from(&((gradient - &nearby) / DIFFERENCE));
            }
        }
        let measured = |value: f64| if value.abs() < 1e100 { value } else { 0.0 };
        let eigen = self.axes.tr_mul(&falls).symmetric_part().map(measured).symmetric_eigen();
        let soft = |curvature: f64| (curvature / (self.softness * curvature).tanh()).max(self.softness.recip());
        let roots = eigen.eigenvalues.map(|curvature| soft(curvature).sqrt());
        let pull = eigen.eigenvectors.tr_mul(&self.axes.tr_mul(gradient)).component_div(&roots).map(measured);
        Ok(Frame { point: point.to_vec(), directions: eigen.eigenvectors, roots, pull })
    }

    pub fn step(
        &mut self,
        state: &mut State,
        surface: &mut impl Surface,
        rng: &mut Rng,
        adapting: bool,
    ) -> Result<f64, Fault> {
        let mut gradient = DVector::zeros(state.point.len());
        let mut here = match self.here.take() {
            Some(frame) if frame.point == state.point => frame,
            _ => {
                surface.drift(&state.point, gradient.as_mut_slice())?;
                self.frame(&state.point, &gradient, surface)?
            }
        };
        let (size, mut noise) = (jittered(&self.size, rng), gradient.clone());
        fill_normal(rng, noise.as_mut_slice());
        let shift = &here.directions * (noise + &here.pull * (0.5 * size)).component_div(&here.roots) * size;
        let candidate = DVector::from_column_slice(&state.point) + &self.axes * &shift;
        let (value, mut acceptance) = (surface.gradient(candidate.as_slice(), gradient.as_mut_slice())?, 0.0);
        if value.is_finite() {
            let there = self.frame(candidate.as_slice(), &gradient, surface)?;
            let hastings = Hastings::densities(here.log_density(&shift, size), there.log_density(&-shift, size));
            let ratio = Ratio::new(state.log_density, value, hastings);
            acceptance = ratio.probability();
            if ratio.accept(rng) {
                state.move_to(&there.point, value);
                here = there;
            }
        }
        self.here = Some(here);
        if adapting {
            self.size.update(acceptance);
        }
        Ok(acceptance)
    }

    pub fn describe(&self) -> Description {
        Description::default().setting("form", "manifold").setting("softness", self.softness)
    }
}

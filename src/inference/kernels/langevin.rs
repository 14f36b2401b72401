//! The Metropolis-adjusted Langevin kernel, which can learn the inverse Fisher matrix as its shape (Titsias 2023).

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::metropolis::{Hastings, Ratio};
use crate::inference::adapt::StepSize;
use crate::inference::drivers::Description;
use crate::inference::proposals::Scale;
use crate::inference::proposals::gaussian::fill_normal;
use crate::inference::target::{State, Surface};
use crate::interface::density::{Fault, Rng};
use crate::math::simd::dot;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Langevin {
    pub scale: Scale,
    /// The noise's deviation, in units of the scale: the square root of the usual `h`.
    pub size: StepSize,
    usual_size: f64,
    learns: bool,
    steps: usize,
    /// The last state, and the last candidate.
    sites: [Site; 2],
    noise: Vec<f64>,
    scratch: Vec<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Site {
    point: Vec<f64>,
    gradient: Vec<f64>,
    /// The gradient in whitened coordinates.
    pull: Vec<f64>,
}

impl Site {
    fn whiten(&mut self, scale: &Scale) {
        scale.apply_transposed(&self.gradient, &mut self.pull);
        if !self.pull.iter().sum::<f64>().is_finite() {
            self.pull.fill(0.0);
        }
    }
}

/// The size that suits a normal target of known shape.
pub(super) fn first_size(dimension: usize) -> StepSize {
    StepSize::new(1.5 * (dimension as f64).powf(-1.0 / 6.0), 0.574)
}

/// The size of one step. Some are much smaller, to get out of steep places where full steps always overshoot.
pub(super) fn jittered(size: &StepSize, rng: &mut Rng) -> f64 {
    let share = 8.0 * rng.random::<f64>();
    if share < 1.0 && !size.is_fixed { size.value * share } else { size.value }
}

impl Langevin {
    pub fn new(scale: Scale, learns: bool) -> Self {
        let zeros = vec![0.0; scale.dimension()];
        let site = Site { point: vec![f64::NAN; zeros.len()], gradient: zeros.clone(), pull: zeros.clone() };
        let size = first_size(zeros.len());
        Self {
            scale,
            usual_size: size.value,
            size,
            learns,
            steps: 0,
            sites: [site.clone(), site],
            noise: zeros.clone(),
            scratch: zeros,
        }
    }

    pub fn forget(&mut self) {
        self.sites[0].point[0] = f64::NAN;
    }

    #[inline]
    pub fn step(
        &mut self,
        state: &mut State,
        surface: &mut impl Surface,
        rng: &mut Rng,
        adapting: bool,
    ) -> Result<f64, Fault> {
        let Self { scale, sites: [here, there], noise, .. } = self;
        if here.point != state.point {
            here.point.copy_from_slice(&state.point);
            surface.drift(&here.point, &mut here.gradient)?;
            here.whiten(scale);
        }
        let size = jittered(&self.size, rng);
        fill_normal(rng, noise);
        let forward = -0.5 * dot(noise, noise);
        noise.iter_mut().zip(&here.pull).for_each(|(noise, pull)| *noise += 0.5 * size * pull);
        scale.displace(&here.point, size, noise, &mut there.point);
        let value = surface.gradient(&there.point, &mut there.gradient)?;
        there.whiten(scale);
        noise.iter_mut().zip(&there.pull).for_each(|(noise, pull)| *noise += 0.5 * size * pull);
        let ratio = Ratio::new(state.log_density, value, Hastings::densities(forward, -0.5 * dot(noise, noise)));
        let acceptance = ratio.probability();
        let learns = adapting && self.learns && acceptance > 0.0;
        if learns {
            self.learn_shape(acceptance);
        }
        if ratio.accept(rng) {
            self.sites.swap(0, 1);
            state.move_to(&self.sites[0].point, value);
        }
        if learns {
            self.sites[0].whiten(&self.scale);
        }
        if adapting {
            self.size.update(acceptance);
        }
        Ok(acceptance)
    }

    /// The change of gradient from the state to the candidate adds a rank-one term to the Fisher matrix. Later terms
    /// weigh more, and none may weigh too much, so that the way in is forgotten.
    fn learn_shape(&mut self, acceptance: f64) {
        let Self { scale, sites: [here, there], noise: change, scratch, .. } = self;
        change.iter_mut().zip(&there.pull).zip(&here.pull).for_each(|((change, to), from)| *change = to - from);
        self.steps += 1;
        let dimension = change.len() as f64;
        let gain = 5.0 / (self.steps as f64 + 100.0 + 20.0 * dimension);
        // In these units, a well-tuned step on a normal target changes each coordinate's gradient by about one.
        let unit = self.size.value / self.usual_size.powi(2);
        let weight = gain * (acceptance * unit * unit * dot(change, change)).min(10.0 * dimension);
        let shrinkage = scale.stretch(change, 1.0 / (1.0 + weight), scratch);
        // The volume is left to the step size.
        scale.multiply((-shrinkage / dimension).exp());
    }

    pub fn describe(&self) -> Description {
        Description::default()
            .setting("form", if self.learns { "fisher" } else { "plain" })
            .setting("proposal", self.scale.name())
    }
}

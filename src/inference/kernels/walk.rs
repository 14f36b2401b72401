//! Random-walk Metropolis, with the ways it can learn its shape and make more of a step.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::metropolis::{Hastings, Ratio};
use super::population::resampling::pick;
use crate::inference::adapt::StepSize;
use crate::inference::drivers::Description;
use crate::inference::proposals::Scale;
use crate::inference::proposals::gaussian::fill_normal;
use crate::inference::target::{State, Surface};
use crate::interface::density::{Fault, Rng};
use crate::math::log_sums::log_sum_exp;
use crate::math::simd::dot;

/// The size of a delayed second step, relative to the first.
const SECOND_STEP: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Learning {
    /// The shape stays as it was given.
    Size,
    /// The covariance of all past states (Haario, Saksman and Tamminen 2001).
    Haario,
    /// Whatever shape is accepted equally often in every direction (Vihola 2012).
    Robust,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Retry {
    Never,
    /// After a rejection, try a smaller step (Haario, Laine, Mira and Saksman 2006).
    Delayed,
    /// Choose among this many candidates (Liu, Liang and Wong 2000).
    Tries(usize),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Walk {
    pub scale: Scale,
    pub size: StepSize,
    learning: Learning,
    retry: Retry,
    steps: usize,
    history: Option<History>,
    /// These three have room for every try. After a step, the noise begins with that of its candidate.
    noise: Vec<f64>,
    candidates: Vec<f64>,
    values: Vec<f64>,
    scratch: Vec<f64>,
}

impl Walk {
    pub fn new(scale: Scale, learning: Learning, retry: Retry) -> Self {
        let (dimension, tries) = (scale.dimension(), if let Retry::Tries(tries) = retry { tries } else { 1 });
        let few = if learning == Learning::Robust { 0.0 } else { 0.206 / dimension as f64 };
        let mut size =
            StepSize::new(2.38 / (dimension as f64).sqrt(), (0.234 + few + 0.11 * (tries as f64).ln()).min(0.6));
        size.is_fixed = learning == Learning::Robust;
        Self {
            scale,
            size,
            learning,
            retry,
            steps: 0,
            history: None,
            noise: vec![0.0; tries * dimension],
            candidates: vec![0.0; tries * dimension],
            values: vec![0.0; tries],
            scratch: vec![0.0; dimension],
        }
    }

    #[inline]
    pub fn step(
        &mut self,
        state: &mut State,
        surface: &mut impl Surface,
        rng: &mut Rng,
        adapting: bool,
    ) -> Result<f64, Fault> {
        let (ratio, value) = match self.retry {
            Retry::Tries(_) => self.propose_several(state, surface, rng)?,
            _ => {
                fill_normal(rng, &mut self.noise);
                self.scale.displace(&state.point, self.size.value, &self.noise, &mut self.scratch);
                let value = surface.value(&self.scratch)?;
                (Ratio::new(state.log_density, value, Hastings::SYMMETRIC), value)
            }
        };
        let is_accepted = ratio.accept(rng);
        if is_accepted {
            state.move_to(&self.scratch, value);
        }
        let acceptance = match self.retry {
            Retry::Delayed if is_accepted => 1.0,
            Retry::Delayed => self.try_again(state, value, surface, rng)?,
            _ => ratio.probability(),
        };
        if adapting {
            self.adapt(&state.point, ratio.probability());
        }
        Ok(acceptance)
    }

    /// Leaves the chosen candidate in `scratch`.
    fn propose_several(
        &mut self,
        state: &State,
        surface: &mut impl Surface,
        rng: &mut Rng,
    ) -> Result<(Ratio, f64), Fault> {
        let Self { scale, size, noise, candidates, values, scratch, .. } = self;
        let (dimension, tries) = (scratch.len(), values.len());
        let scatter = |origin: &[f64], points: &mut [f64], noise: &mut [f64], rng: &mut Rng| {
            for (point, noise) in points.chunks_exact_mut(dimension).zip(noise.chunks_exact_mut(dimension)) {
                fill_normal(rng, noise);
                scale.displace(origin, size.value, noise, point);
            }
        };
        scatter(&state.point, candidates, noise, rng);
        surface.values(candidates, values)?;
        let (chosen, forward) = (pick(values, rng), log_sum_exp(values));
        let (value, place) = (values[chosen], chosen * dimension..(chosen + 1) * dimension);
        scratch.copy_from_slice(&candidates[place.clone()]);
        noise.copy_within(place, 0);
        // The way back is among fresh points and the current one.
        scatter(scratch, &mut candidates[dimension..], &mut noise[dimension..], rng);
        surface.values(&candidates[dimension..], &mut values[..tries - 1])?;
        values[tries - 1] = state.log_density;
        let hastings = Hastings::densities(value - forward, state.log_density - log_sum_exp(values));
        Ok((Ratio::new(state.log_density, value, hastings), value))
    }

    /// The second stage, after the candidate that `noise` gave was rejected with the value `first`.
    fn try_again(
        &mut self,
        state: &mut State,
        first: f64,
        surface: &mut impl Surface,
        rng: &mut Rng,
    ) -> Result<f64, Fault> {
        fill_normal(rng, &mut self.scratch);
        self.scale.displace(&state.point, SECOND_STEP * self.size.value, &self.scratch, &mut self.candidates);
        let value = surface.value(&self.candidates)?;
        // The way back must propose the same first candidate, from further or nearer, and reject it too.
        let nearer =
            SECOND_STEP * (dot(&self.noise, &self.scratch) - 0.5 * SECOND_STEP * dot(&self.scratch, &self.scratch));
        let rejection = |from: f64| Ratio::new(from, first, Hastings::SYMMETRIC).log_rejection();
        let hastings = Hastings::densities(rejection(state.log_density), nearer + rejection(value));
        let ratio = Ratio::new(state.log_density, value, hastings);
        if ratio.accept(rng) {
            state.move_to(&self.candidates, value);
        }
        Ok(ratio.probability())
    }

    fn adapt(&mut self, point: &[f64], acceptance: f64) {
        self.steps += 1;
        self.size.update(acceptance);
        match self.learning {
            Learning::Size => {}
            Learning::Robust => {
                let gain = (point.len() as f64 * (self.steps as f64).powf(-0.66)).min(0.5);
                let growth = 1.0 + gain * (acceptance - self.size.goal);
                self.scale.stretch(&self.noise[..point.len()], growth, &mut self.scratch);
            }
            // A walk needs several times as many steps as dimensions to get anywhere, so skipping loses nothing.
            Learning::Haario if self.steps.is_multiple_of(1 + point.len() / 2) => {
                self.history.get_or_insert_with(|| History::new(point, &self.scale)).add(point, &mut self.scale);
            }
            Learning::Haario => {}
        }
    }

    pub fn learning(&self) -> Learning {
        self.learning
    }

    /// Values a step.
    pub fn evaluations(&self) -> f64 {
        if self.retry == Retry::Delayed { 1.8 } else { (2 * self.values.len() - 1) as f64 }
    }

    pub fn describe(&self) -> Description {
        let description = Description::default().setting("proposal", self.scale.name());
        let description = match self.learning {
            Learning::Size => description,
            Learning::Haario => description.setting("form", "haario"),
            Learning::Robust => description.setting("form", "robust"),
        };
        description.setting("delayed", self.retry == Retry::Delayed).setting("tries", self.values.len())
    }
}

/// The moments of all past states. Later states weigh more, so the first guess and the way in both fade.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct History {
    mean: DVector<f64>,
    /// A single column for a diagonal scale.
    covariance: DMatrix<f64>,
    count: usize,
}

impl History {
    fn new(point: &[f64], scale: &Scale) -> Self {
        let covariance = match scale {
            Scale::Diagonal(deviations) => DMatrix::from_fn(point.len(), 1, |index, _| deviations[index].powi(2)),
            Scale::Full(root) => root * root.transpose(),
        };
        Self { mean: DVector::from_column_slice(point), covariance, count: 0 }
    }

    fn add(&mut self, point: &[f64], scale: &mut Scale) {
        self.count += 1;
        let offset = DVector::from_column_slice(point) - &self.mean;
        // The first guess is worth more where there is more to learn.
        let gain = 3.0 / (self.count + 100 + 40 * self.covariance.ncols()) as f64;
        self.mean.axpy(3.0 / (self.count + 30) as f64, &offset, 1.0);
        match scale {
            Scale::Diagonal(deviations) => {
                for ((variance, offset), deviation) in self.covariance.iter_mut().zip(&offset).zip(deviations) {
                    *variance += gain * (offset * offset - *variance);
                    *deviation = variance.sqrt();
                }
            }
            Scale::Full(root) => {
                self.covariance.syger(gain, &offset, &offset, 1.0 - gain);
                if self.count.is_multiple_of(16)
                    && let Some(cholesky) = self.covariance.clone().cholesky()
                {
                    *root = cholesky.unpack();
                }
            }
        }
    }
}

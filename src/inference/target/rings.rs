//! Keeps the coordinates of a direction or an angle away from the origin, where the density is infinitely steep.
//!
//! Their length is independent of all else, so giving it another distribution changes no parameter's.

use std::ops::Range;

use super::Target;
use crate::interface::density::{Density, Evaluator, Fault, Part, Rng};
use crate::interface::facts::Facts;
use crate::interface::simulation::{Simulator, Task};
use crate::math::simd::{axpy, dot};

/// Added to the degrees of freedom of the squared length, which then varies by a quarter.
const FREEDOM: f64 = 30.0;

pub struct Rings<'a> {
    inner: &'a dyn Density,
    facts: Facts,
}

struct RingEvaluator<'a> {
    inner: Box<dyn Evaluator + 'a>,
    spheres: &'a [Range<usize>],
    /// Of the normal density that holds the length in, where the model's Jacobian does not.
    precision: f64,
    share: f64,
}

impl Rings<'_> {
    pub fn lend<T>(target: &Target, work: impl FnOnce(&Target) -> T) -> T {
        if target.facts().spheres.is_empty() {
            return work(target);
        }
        target.through(
            &Rings { inner: target.density(), facts: Facts { spheres: Vec::new(), ..target.facts().clone() } },
            work,
        )
    }

    /// What they add to the posterior's log density.
    pub fn term(spheres: &[Range<usize>], point: &[f64]) -> f64 {
        spheres.iter().map(|sphere| 0.5 * FREEDOM * squared_length(sphere, point).ln()).sum()
    }
}

fn squared_length(sphere: &Range<usize>, point: &[f64]) -> f64 {
    dot(&point[sphere.clone()], &point[sphere.clone()])
}

impl Density for Rings<'_> {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn evaluator(&self, part: Part) -> Result<Box<dyn Evaluator + '_>, Fault> {
        let (precision, share) = (f64::from(part == Part::WithoutJacobian), f64::from(part != Part::Likelihood));
        let spheres = &self.inner.facts().spheres;
        Ok(Box::new(RingEvaluator { inner: self.inner.evaluator(part)?, spheres, precision, share }))
    }

    fn simulator(&self, task: Task, width: usize) -> Result<Box<dyn Simulator + '_>, Fault> {
        self.inner.simulator(task, width)
    }

    fn prior_draw(&self, rng: &mut Rng, point: &mut [f64]) -> Result<bool, Fault> {
        self.inner.prior_draw(rng, point)
    }
}

impl RingEvaluator<'_> {
    fn add(&self, value: f64, point: &[f64], gradient: &mut [f64]) -> f64 {
        let mut sum = value + self.share * Rings::term(self.spheres, point);
        for sphere in self.spheres {
            let squares = squared_length(sphere, point);
            sum -= 0.5 * self.precision * squares;
            if let Some(slopes) = gradient.get_mut(sphere.clone()) {
                axpy(self.share * FREEDOM / squares - self.precision, &point[sphere.clone()], slopes);
            }
        }
        if sum.is_finite() { sum } else { f64::NEG_INFINITY }
    }
}

impl Evaluator for RingEvaluator<'_> {
    fn value(&mut self, point: &[f64]) -> Result<f64, Fault> {
        self.inner.value(point).map(|value| self.add(value, point, &mut []))
    }

    fn gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        self.inner.gradient(point, gradient).map(|value| self.add(value, point, gradient))
    }

    fn hurried_gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        self.inner.hurried_gradient(point, gradient).map(|value| self.add(value, point, gradient))
    }

    fn rejection(&mut self, point: &[f64]) -> Option<String> {
        self.inner.rejection(point)
    }

    fn constrain(&mut self, point: &[f64], row: &mut [f64]) -> Result<(), Fault> {
        self.inner.constrain(point, row)
    }
}

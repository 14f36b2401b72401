//! The density as samplers use it: evaluators are reused, calls are counted, and Ctrl-C is noticed.

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use crate::shared::density::{Density, Evaluator, Fault, Part};
use crate::shared::facts::Facts;
use crate::shared::interrupt;

/// How often the density was evaluated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evaluations {
    pub values: u64,
    pub gradients: u64,
}

impl Evaluations {
    pub fn add(&mut self, other: Self) {
        self.values += other.values;
        self.gradients += other.gradients;
    }
}

/// One evaluator for each `Part`, made on first use.
type Evaluators<'a> = [Option<Box<dyn Evaluator + 'a>>; 3];

/// Shared between threads, each of which takes a `Probe`.
pub struct Target<'a> {
    density: &'a dyn Density,
    shelf: Mutex<Shelf<'a>>,
}

#[derive(Default)]
struct Shelf<'a> {
    idle: Vec<Evaluators<'a>>,
    evaluations: Evaluations,
}

impl<'a> Target<'a> {
    pub fn new(density: &'a dyn Density) -> Self {
        Self { density, shelf: Mutex::default() }
    }

    pub fn density(&self) -> &'a dyn Density {
        self.density
    }

    pub fn facts(&self) -> &'a Facts {
        self.density.facts()
    }

    pub fn dimension(&self) -> usize {
        self.facts().dimension
    }

    /// Cheap enough to call once a task.
    pub fn probe(&self) -> Probe<'_, 'a> {
        Probe { target: self, evaluators: self.shelf().idle.pop().unwrap_or_default(), made: Evaluations::default() }
    }

    /// The evaluations of the probes that have been dropped since the last call.
    pub fn take_evaluations(&self) -> Evaluations {
        std::mem::take(&mut self.shelf().evaluations)
    }

    /// Counts evaluations that were made through another target.
    pub fn add_evaluations(&self, made: Evaluations) {
        self.shelf().evaluations.add(made);
    }

    fn shelf(&self) -> MutexGuard<'_, Shelf<'a>> {
        self.shelf.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One thread's access to the density. A rejected point has the value minus infinity.
pub struct Probe<'t, 'a> {
    target: &'t Target<'a>,
    evaluators: Evaluators<'a>,
    made: Evaluations,
}

impl<'t, 'a> Probe<'t, 'a> {
    pub fn target(&self) -> &'t Target<'a> {
        self.target
    }

    pub fn facts(&self) -> &'a Facts {
        self.target.facts()
    }

    #[inline]
    pub fn value(&mut self, point: &[f64]) -> Result<f64, Fault> {
        self.value_of(Part::Posterior, point)
    }

    #[inline]
    pub fn gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        self.gradient_of(Part::Posterior, point, gradient)
    }

    #[inline]
    pub fn value_of(&mut self, part: Part, point: &[f64]) -> Result<f64, Fault> {
        self.made.values += 1;
        self.evaluator(part)?.value(point)
    }

    #[inline]
    pub fn gradient_of(&mut self, part: Part, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        self.made.gradients += 1;
        self.evaluator(part)?.gradient(point, gradient)
    }

    /// The values at points laid end to end.
    pub fn values(&mut self, points: &[f64], values: &mut [f64]) -> Result<(), Fault> {
        self.made.values += values.len() as u64;
        self.evaluator(Part::Posterior)?.values(points, values)
    }

    /// For calls that are not counted, such as `constrain`.
    #[inline]
    pub fn evaluator(&mut self, part: Part) -> Result<&mut (dyn Evaluator + 'a), Fault> {
        if interrupt::is_requested() {
            return Err(Fault::Interrupted);
        }
        Ok(match &mut self.evaluators[part as usize] {
            Some(evaluator) => &mut **evaluator,
            empty => &mut **empty.insert(self.target.density.evaluator(part)?),
        })
    }
}

impl Drop for Probe<'_, '_> {
    fn drop(&mut self) {
        let mut shelf = self.target.shelf();
        shelf.idle.push(std::mem::take(&mut self.evaluators));
        shelf.evaluations.add(self.made);
    }
}

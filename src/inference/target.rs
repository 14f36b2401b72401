//! The density as samplers use it: evaluators are reused, calls are counted, and Ctrl-C is noticed.

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use crate::interface::density::{Density, Evaluator, Fault, Part, Rng};
use crate::interface::facts::Facts;
use crate::interface::interrupt;
use crate::interface::simulation::{Simulator, Task};

/// How often the density was evaluated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evaluations {
    pub values: u64,
    pub gradients: u64,
    pub simulations: u64,
}

impl Evaluations {
    pub fn total(self) -> u64 {
        self.values + self.gradients + self.simulations
    }

    pub fn add(&mut self, other: Self) {
        self.values += other.values;
        self.gradients += other.gradients;
        self.simulations += other.simulations;
    }
}

/// One evaluator for each `Part` and one simulator for each `Task`, made on first use.
#[derive(Default)]
struct Evaluators<'a> {
    parts: [Option<Box<dyn Evaluator + 'a>>; 6],
    tasks: [Option<Box<dyn Simulator + 'a>>; 5],
}

/// A model whose posterior is one part of its density.
struct OnePart<'a>(&'a dyn Density, Part);

impl Density for OnePart<'_> {
    fn facts(&self) -> &Facts {
        self.0.facts()
    }

    fn evaluator(&self, _: Part) -> Result<Box<dyn Evaluator + '_>, Fault> {
        self.0.evaluator(self.1)
    }
}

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
        Probe {
            target: self,
            evaluators: self.shelf().idle.pop().unwrap_or_default(),
            made: Evaluations::default(),
            is_hurried: false,
        }
    }

    /// Does some work as if `part` were the whole posterior.
    pub fn within<T>(&self, part: Part, work: impl FnOnce(&Target) -> T) -> T {
        let density = OnePart(self.density, part);
        let inner = Target::new(&density);
        let result = work(&inner);
        self.add_evaluations(inner.take_evaluations());
        result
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
    /// Whether gradients are `Evaluator::hurried_gradient`s.
    pub is_hurried: bool,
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
        let (is_hurried, evaluator) = (self.is_hurried, self.evaluator(part)?);
        if is_hurried { evaluator.hurried_gradient(point, gradient) } else { evaluator.gradient(point, gradient) }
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
        Ok(match &mut self.evaluators.parts[part as usize] {
            Some(evaluator) => &mut **evaluator,
            empty => &mut **empty.insert(self.target.density.evaluator(part)?),
        })
    }

    /// Fills `row` at random, and says whether the simulation succeeded.
    #[inline]
    pub fn simulate(&mut self, task: Task, point: &[f64], row: &mut [f64], rng: &mut Rng) -> Result<bool, Fault> {
        self.made.simulations += 1;
        Ok(self.simulator(task, row.len())?.run(point, row, rng)?.is_finite())
    }

    /// For calls that are not counted as simulations.
    #[inline]
    pub fn simulator(&mut self, task: Task, width: usize) -> Result<&mut (dyn Simulator + 'a), Fault> {
        if interrupt::is_requested() {
            return Err(Fault::Interrupted);
        }
        Ok(match &mut self.evaluators.tasks[task as usize] {
            Some(simulator) => &mut **simulator,
            empty => &mut **empty.insert(self.target.density.simulator(task, width)?),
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

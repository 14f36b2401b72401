//! The density as samplers use it: evaluators are reused, calls are counted, and Ctrl-C is noticed.

mod block;
mod coordinates;
mod noncentring;
mod rings;
mod surface;
mod tempered;

use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use self::block::Block;
pub use self::coordinates::Coordinates;
pub use self::rings::Rings;
pub use self::surface::{State, Surface};
pub use self::tempered::{Ends, Tempered};
use crate::interface::density::{Density, Evaluator, Fault, Part, Rng};
use crate::interface::facts::Facts;
use crate::interface::hierarchy::{Hierarchy, Member, Placer};
use crate::interface::interrupt;
use crate::interface::simulation::{Simulator, Task};

/// Rough nanoseconds of work that repay handing it to another thread.
const TASK_COST: f64 = 5e5;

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

    /// Rough nanoseconds, with a sampler's own work on each point.
    pub fn cost(self, facts: &Facts) -> f64 {
        let own = 40.0 + 2.0 * facts.dimension as f64;
        self.values as f64 * (facts.value_cost + own) + self.gradients as f64 * (facts.gradient_cost + own)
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
struct OnePart<T>(T, Part);

impl Density for OnePart<&dyn Density> {
    fn facts(&self) -> &Facts {
        self.0.facts()
    }

    fn evaluator(&self, _: Part) -> Result<Box<dyn Evaluator + '_>, Fault> {
        self.0.evaluator(self.1)
    }

    fn prior_draw(&self, rng: &mut Rng, point: &mut [f64]) -> Result<bool, Fault> {
        self.0.prior_draw(rng, point)
    }

    fn hierarchy(&self) -> Option<Box<dyn Hierarchy + '_>> {
        Some(Box::new(OnePart(self.0.hierarchy()?, self.1)))
    }
}

impl Hierarchy for OnePart<Box<dyn Hierarchy + '_>> {
    fn members(&self) -> &[Member] {
        self.0.members()
    }

    fn bystanders(&self) -> &[usize] {
        self.0.bystanders()
    }

    fn costs(&self) -> [f64; 2] {
        self.0.costs()
    }

    fn evaluator(&self, _: Part) -> Result<Box<dyn Evaluator + '_>, Fault> {
        self.0.evaluator(self.1)
    }

    fn placer(&self) -> Placer<'_> {
        self.0.placer()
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
        self.through(&OnePart(self.density, part), work)
    }

    /// Does some work on a view of the density, whose evaluations count as this one's.
    fn through<T>(&self, view: &dyn Density, work: impl FnOnce(&Target) -> T) -> T {
        let inner = Target::new(view);
        let result = work(&inner);
        self.shelf().evaluations.add(inner.take_evaluations());
        result
    }

    /// The evaluations of the probes that have been dropped since the last call.
    pub fn take_evaluations(&self) -> Evaluations {
        std::mem::take(&mut self.shelf().evaluations)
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

    /// The values at points laid end to end, on several threads if they are dear.
    pub fn values(&mut self, points: &[f64], values: &mut [f64]) -> Result<(), Fault> {
        self.made.values += values.len() as u64;
        let size = ((TASK_COST / self.facts().value_cost.max(1.0)) as usize).next_power_of_two();
        if values.len() <= size {
            return self.evaluator(Part::Posterior)?.values(points, values);
        }
        let (target, tasks) =
            (self.target, points.par_chunks(size * self.target.dimension()).zip(values.par_chunks_mut(size)));
        tasks.try_for_each(|(points, values)| target.probe().evaluator(Part::Posterior)?.values(points, values))
    }

    /// The gradients at points laid end to end.
    pub fn gradients(&mut self, points: &[f64]) -> Result<Vec<f64>, Fault> {
        let (mut gradients, dimension) = (points.to_vec(), self.target.dimension());
        for (point, gradient) in points.chunks_exact(dimension).zip(gradients.chunks_exact_mut(dimension)) {
            self.gradient(point, gradient)?;
        }
        Ok(gradients)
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

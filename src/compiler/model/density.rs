//! The model as inference sees it.

use rand::SeedableRng;

use super::{Model, OutputEvaluator, reason, stopped};
use crate::compiler::executable::{Executable, Runner, Stop};
use crate::interface::density::{Density, Evaluator, Fault, Part, Rng};
use crate::interface::facts::Facts;
use crate::interface::hierarchy::Hierarchy;
use crate::interface::simulation::{Simulator, Task};

pub(super) struct ModelEvaluator<'a> {
    model: &'a Model,
    runner: Runner<'a>,
    parameters: Option<OutputEvaluator<'a>>,
    /// An exact density draws nothing from it.
    rng: Rng,
}

impl Density for Model {
    fn facts(&self) -> &Facts {
        self.lazy.facts.get_or_init(|| self.gather_facts())
    }

    fn evaluator(&self, part: Part) -> Result<Box<dyn Evaluator + '_>, Fault> {
        Ok(Box::new(ModelEvaluator::new(self, self.executable(part)?)))
    }

    fn hierarchy(&self) -> Option<Box<dyn Hierarchy + '_>> {
        Some(Box::new(self.standardized()?))
    }

    fn simulator(&self, task: Task, width: usize) -> Result<Box<dyn Simulator + '_>, Fault> {
        self.task_runner(task, width)
    }
}

impl Model {
    pub(super) fn executable(&self, part: Part) -> Result<&Executable, Fault> {
        let compile = || Ok(self.compiler.executable(self.compiler.lower(|lowering| lowering.density(part))?.program));
        if matches!(part, Part::Posterior | Part::Likelihood | Part::WithoutJacobian) {
            self.require_tractable()?;
        }
        match part {
            Part::Posterior | Part::Tractable => Ok(&self.posterior),
            _ => self.lazy.parts[part as usize].get_or_init(compile).as_ref().map_err(Fault::clone),
        }
    }
}

impl<'a> ModelEvaluator<'a> {
    pub(super) fn new(model: &'a Model, executable: &'a Executable) -> Self {
        Self { model, runner: executable.runner(), parameters: None, rng: Rng::seed_from_u64(0) }
    }

    #[inline]
    fn settle(&self, result: Result<f64, Stop>) -> Result<f64, Fault> {
        match result {
            Ok(value) if value < f64::INFINITY => Ok(value),
            Ok(_) | Err(Stop::Rejected) => Ok(f64::NEG_INFINITY),
            Err(stop) => Err(stopped(self.model.sources(), stop)),
        }
    }
}

impl Evaluator for ModelEvaluator<'_> {
    fn value(&mut self, point: &[f64]) -> Result<f64, Fault> {
        let result = self.runner.run(point, &mut [], &mut self.rng);
        self.settle(result)
    }

    fn gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        let result = self.runner.gradient(point, gradient);
        self.settle(result)
    }

    fn hurried_gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        self.runner.is_hurried = true;
        let result = self.gradient(point, gradient);
        self.runner.is_hurried = false;
        result
    }

    fn values(&mut self, points: &[f64], values: &mut [f64]) -> Result<(), Fault> {
        let (batched, dimension) = (self.runner.run_batches(points, values), self.model.dimension);
        for (index, value) in values.iter_mut().enumerate() {
            *value = if index < batched {
                self.settle(Ok(*value))
            } else {
                self.value(&points[index * dimension..][..dimension])
            }?;
        }
        Ok(())
    }

    fn rejection(&mut self, point: &[f64]) -> Option<String> {
        let explained = self.runner.explain(point, &mut [], &self.rng).map(|why| reason(self.model.sources(), why));
        explained.or_else(|| {
            let value = self.runner.run(point, &mut [], &mut self.rng).ok().filter(|value| !value.is_finite())?;
            Some(format!("the log density is {value}"))
        })
    }

    fn constrain(&mut self, point: &[f64], parameters: &mut [f64]) -> Result<(), Fault> {
        let evaluator = match &mut self.parameters {
            Some(evaluator) => evaluator,
            none => none.insert(self.model.parameter_outputs()?.evaluator()),
        };
        evaluator.row(point, &mut self.rng, parameters).map(drop)
    }
}

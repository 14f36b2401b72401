//! The model as inference sees it.

use rand::SeedableRng;

use super::{Model, OutputEvaluator, reason, stopped};
use crate::compiler::executable::{Executable, Runner, Stop};
use crate::compiler::ir::host::Halt;
use crate::compiler::ir::interpreter::Interpreter;
use crate::compiler::passes::prune;
use crate::interface::density::{Density, Evaluator, Fault, Part, Rng};
use crate::interface::facts::Facts;
use crate::interface::hierarchy::Hierarchy;
use crate::interface::simulation::{Simulator, Task};

pub(super) struct ModelEvaluator<'a> {
    model: &'a Model,
    runner: Runner<'a>,
    parameters: Option<OutputEvaluator<'a>>,
    /// With the transformed parameters, the places of those that are watched, and room for all.
    watched: Option<(OutputEvaluator<'a>, Vec<usize>, Vec<f64>)>,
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

    fn prior_draw(&self, rng: &mut Rng, point: &mut [f64]) -> Result<bool, Fault> {
        // A handful of draws would not repay compiling.
        let lower = || Some(prune(self.compiler.lower(|lowering| lowering.rough_prior_draws()).ok()?, &[]));
        let Some(program) = self.lazy.starts.get_or_init(lower) else { return Ok(false) };
        let (mut interpreter, mut drawn) = (Interpreter::new(program), point.to_vec());
        interpreter.host.is_silent = true;
        match interpreter.run(point, &mut drawn, rng) {
            Err(Halt::Interrupted) => Err(Fault::Interrupted),
            result => Ok(result.map(|_| point.copy_from_slice(&drawn)).is_ok()),
        }
    }

    fn has_plain_prior(&self) -> bool {
        self.compiler.lower(|lowering| lowering.survey_prior()).is_ok()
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
        Self { model, runner: executable.runner(), parameters: None, watched: None, rng: Rng::seed_from_u64(0) }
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

    fn constrain(&mut self, point: &[f64], row: &mut [f64]) -> Result<(), Fault> {
        let (model, count) = (self.model, self.model.facts().parameter_names.len());
        if row.len() == count {
            let evaluator = match &mut self.parameters {
                Some(evaluator) => evaluator,
                none => none.insert(model.parameter_outputs(false)?.evaluator()),
            };
            return evaluator.row(point, &mut self.rng, row).map(drop);
        }
        let (evaluator, places, all) = match &mut self.watched {
            Some(watched) => watched,
            none => {
                let (outputs, places) =
                    (model.parameter_outputs(true)?, model.watched().into_iter().map(|(place, _)| count + place));
                let width = outputs.variables().iter().map(|variable| variable.shape.iter().product::<usize>()).sum();
                none.insert((outputs.evaluator(), (0..count).chain(places).collect(), vec![0.0; width]))
            }
        };
        evaluator.row(point, &mut self.rng, all)?;
        row.iter_mut().zip(places).for_each(|(value, place)| *value = all[*place]);
        Ok(())
    }
}

//! Runs the terms that cannot be evaluated.

use super::{Model, reason, stopped};
use crate::compiler::executable::{Executable, Runner, Stop};
use crate::interface::density::{Fault, Rng};
use crate::interface::simulation::{Simulator, Task};

struct TaskRunner<'a> {
    model: &'a Model,
    executable: &'a Executable,
    runner: Runner<'a>,
}

impl Model {
    /// Fails unless the whole likelihood can be evaluated.
    pub(super) fn require_tractable(&self) -> Result<(), Fault> {
        self.findings.intractable.map_or(Ok(()), |kind| {
            Err(Fault::Model(format!("error: this needs the value of the likelihood, which {}", kind.text())))
        })
    }

    pub(super) fn task_runner(&self, task: Task, width: usize) -> Result<Box<dyn Simulator + '_>, Fault> {
        let compile = || Ok(self.compiler.executable(self.compiler.lower(|lowering| lowering.task(task, width))?));
        let executable = self.lazy.tasks[task as usize].get_or_init(compile).as_ref().map_err(Fault::clone)?;
        Ok(Box::new(TaskRunner { model: self, executable, runner: executable.runner() }))
    }
}

impl Simulator for TaskRunner<'_> {
    fn run(&mut self, input: &[f64], output: &mut [f64], rng: &mut Rng) -> Result<f64, Fault> {
        match self.runner.run(input, output, rng) {
            Ok(value) if value.is_finite() => Ok(value),
            Ok(_) | Err(Stop::Rejected) => Ok(f64::NEG_INFINITY),
            Err(stop) => Err(stopped(self.model.sources(), stop)),
        }
    }

    fn failure(&mut self, input: &[f64], output: &mut [f64], rng: &Rng) -> Option<String> {
        self.runner.explain(input, output, rng).map(|why| reason(self.model.sources(), why))
    }

    fn cost(&self) -> f64 {
        self.executable.value_cost()
    }
}

//! Between the unconstrained point and the variables that a user sees.

use std::fmt::Write;
use std::sync::Arc;

use rand::SeedableRng;

use super::{Model, data, reason, stopped};
use crate::compiler::executable::{Executable, Runner, Stop};
use crate::compiler::ir::Program;
use crate::compiler::syntax::tree::SectionKind;
use crate::interface::data::Data;
use crate::interface::density::{Fault, Rng};
use crate::interface::source::{Sources, did_you_mean};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Parameters,
    TransformedParameters,
    GeneratedQuantities,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub name: String,
    pub section: Section,
    pub shape: Vec<usize>,
    pub is_integer: bool,
}

/// Turns a point into a row of some variables' values.
pub struct Outputs {
    variables: Vec<Variable>,
    executable: Executable,
    sources: Arc<Sources>,
    /// How many runs may be rejected for one row.
    attempts: usize,
}

/// One thread's working memory.
pub struct OutputEvaluator<'a> {
    outputs: &'a Outputs,
    runner: Runner<'a>,
}

impl Variable {
    /// Names such as `theta.1.2`, first index fastest.
    pub fn columns(&self) -> Vec<String> {
        let name = |mut position: usize| {
            let mut name = self.name.clone();
            for size in &self.shape {
                write!(name, ".{}", position % size + 1).expect("a string can be written to");
                position /= size;
            }
            name
        };
        (0..self.shape.iter().product()).map(name).collect()
    }
}

impl Outputs {
    pub(super) fn with_attempts(self, attempts: usize) -> Self {
        Self { attempts, ..self }
    }

    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    pub fn columns(&self) -> Vec<String> {
        self.variables.iter().flat_map(Variable::columns).collect()
    }

    pub fn evaluator(&self) -> OutputEvaluator<'_> {
        OutputEvaluator { outputs: self, runner: self.executable.runner() }
    }
}

impl OutputEvaluator<'_> {
    /// If the model rejects on the way, says why, and leaves NaN for the blocks that did not finish.
    pub fn row(&mut self, point: &[f64], rng: &mut Rng, row: &mut [f64]) -> Result<Option<String>, Fault> {
        let (sources, mut before) = (&self.outputs.sources, rng.clone());
        for _ in 0..self.outputs.attempts {
            before = rng.clone();
            match self.runner.run(point, row, rng) {
                Ok(_) => return Ok(None),
                Err(Stop::Rejected) => {}
                Err(stop) => return Err(stopped(sources, stop)),
            }
        }
        row.fill(f64::NAN);
        Ok(self.runner.explain(point, row, &before).map(|why| reason(sources, why)))
    }
}

impl Model {
    pub(super) fn compile_outputs(&self, variables: Vec<Variable>, program: Program) -> Outputs {
        Outputs {
            variables,
            executable: self.compiler.executable(program),
            sources: self.sources().clone(),
            attempts: 1,
        }
    }

    /// Of the named variables, or of all, in the order of their declarations.
    pub fn outputs(&self, names: Option<&[String]>) -> Result<Outputs, Fault> {
        let known = || self.variables.iter().map(|variable| variable.name.as_str());
        if let Some(name) = names.into_iter().flatten().find(|name| !known().any(|known| known == *name)) {
            let help =
                did_you_mean(name, known()).unwrap_or(format!("it has {}", known().collect::<Vec<_>>().join(", ")));
            return Err(Fault::Model(format!(
                "error: the model has no parameter or generated quantity `{name}`; {help}"
            )));
        }
        self.outputs_where(|variable| names.is_none_or(|names| names.contains(&variable.name)))
    }

    fn outputs_where(&self, is_wanted: impl Fn(&Variable) -> bool) -> Result<Outputs, Fault> {
        let all = self.saved.iter().copied().zip(self.variables.iter().cloned());
        let (wanted, variables): (Vec<_>, Vec<_>) = all.filter(|(_, variable)| is_wanted(variable)).unzip();
        Ok(self.compile_outputs(variables, self.compiler.lower(|lowering| lowering.outputs(&wanted))?))
    }

    pub(super) fn parameter_outputs(&self, with_transformed: bool) -> Result<&Outputs, Fault> {
        let last = if with_transformed { Section::TransformedParameters } else { Section::Parameters };
        let compile = || self.outputs_where(|variable| [Section::Parameters, last].contains(&variable.section));
        self.lazy.parameters[usize::from(with_transformed)].get_or_init(compile).as_ref().map_err(Fault::clone)
    }

    /// Overwrites the coordinates of the parameters that `values` has, and marks those coordinates in the result.
    pub fn unconstrain(&self, values: &Data, point: &mut [f64]) -> Result<Vec<bool>, Fault> {
        let context = &self.compiler.context;
        let (mut input, mut given, mut is_set) = (point.to_vec(), Vec::new(), vec![false; point.len()]);
        for ((declaration, variable), range) in
            context.program.declarations(SectionKind::Parameters).zip(&self.coordinates)
        {
            let Some(found) = values.get(&*variable.name) else { continue };
            let numbers = data::convert(variable, &context.shapes[&declaration.variable], found.clone());
            let numbers = numbers.map_err(|error| super::fault(self.sources(), &[error]))?;
            input.extend(numbers.bits.into_iter().map(f64::from_bits));
            given.push(declaration.variable);
            is_set[range.clone()].fill(true);
        }
        let executable = {
            let mut compiled = self.lazy.unconstrainers.lock().expect("compiling does not panic");
            if !compiled.iter().any(|(known, _)| *known == given) {
                let program = self.compiler.lower(|lowering| lowering.unconstraining(&given))?;
                compiled.push((given.clone(), Arc::new(self.compiler.executable(program))));
            }
            compiled.iter().find(|(known, _)| *known == given).expect("it has been compiled").1.clone()
        };
        let (mut runner, mut rng, mut result) = (executable.runner(), Rng::seed_from_u64(0), point.to_vec());
        runner.run(&input, &mut result, &mut rng).map_err(|stop| {
            let explained = runner.explain(&input, &mut result, &rng).map(|why| Stop::Fatal(Box::new(why)));
            stopped(self.sources(), explained.unwrap_or(stop))
        })?;
        point.copy_from_slice(&result);
        Ok(is_set)
    }
}

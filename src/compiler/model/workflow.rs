//! What the compiler derives from knowing which terms are likelihood.

use std::collections::BTreeSet;

use rand::{RngExt, SeedableRng};

use super::{Bound, Definition, Model, Outputs, Section, Variable, fault, fitted};
use crate::compiler::lower::{Fitted, observed};
use crate::interface::data::Data;
use crate::interface::density::{Fault, Rng};

/// Points to try, for one at which the model does not reject.
const MOST_POINTS: usize = 100;
/// Runs for one draw from the prior that meets every constraint.
const MOST_PRIOR_RUNS: usize = 100_000;

impl Definition {
    /// The variables that are the likelihood's variates.
    pub fn observations(&self) -> Vec<String> {
        let observed = observed(&self.program, &self.functions).into_iter();
        observed.map(|observed| self.program.locals.variables[observed.variable].name.to_string()).collect()
    }

    /// An observed variable that the model also uses otherwise, as an autoregression does. Predictions are then
    /// conditional on its given values, and are not a simulation of the data as a whole.
    pub fn reused_observation(&self) -> Option<&str> {
        let reused = observed(&self.program, &self.functions).into_iter().find(|observed| observed.is_used)?;
        Some(&self.program.locals.variables[reused.variable].name)
    }

    fn without_observations(self, data: Data, seed: u64) -> Result<Bound, Fault> {
        let unused = observed(&self.program, &self.functions).into_iter().filter(|observed| !observed.is_used);
        let optional: Vec<_> = unused.map(|observed| observed.variable).collect();
        Bound::new(self, data, seed, &optional)
    }
}

impl Model {
    /// Lets data be absent that serve only as variates. The model's likelihood then means nothing.
    pub fn without_observations(definition: Definition, data: Data, seed: u64) -> Result<Self, Fault> {
        Self::build(definition.without_observations(data, seed)?)
    }

    /// The same for predictions from a fit to the `fitted` data, whose means, scales and so on still apply.
    pub fn with_new_data(definition: Definition, fitted: Data, data: Data, seed: u64) -> Result<Self, Fault> {
        let mut new = definition.clone().without_observations(data, seed)?;
        let mut old = Bound::new(definition, fitted, seed, &[])?;
        let context = &new.compiler.context;
        let differs =
            |id: &usize| context.constants[id].numbers.bits != old.compiler.context.constants[id].numbers.bits;
        let changed = context.constants.keys().copied().filter(differs).collect();
        let calls = fitted::statistics(context, &mut new.compiler.functions(), changed)
            .map_err(|errors| fault(&context.sources, &errors))?;
        if !calls.is_empty() {
            old.compiler.prepare(&old.absent, &mut old.rng)?;
            new.compiler.context.fitted = Fitted { calls, constants: old.compiler.context.constants };
        }
        Self::build(new)
    }

    /// The text of each call that keeps the value that it had in the fit.
    pub fn fitted_statistics(&self) -> BTreeSet<&str> {
        self.compiler.context.fitted.calls.iter().map(|&span| self.sources().excerpt(span)).collect()
    }

    fn require_likelihood(&self) -> Result<(), Fault> {
        let absent =
            || Fault::Model("error: the model has no likelihood: no density in it has data as its variate".into());
        self.findings.has_likelihood.then_some(()).ok_or_else(absent)
    }

    /// A column for each observation, in the order that the model meets them.
    pub fn log_likelihood(&self) -> Result<Outputs, Fault> {
        self.require_likelihood()?;
        self.require_tractable()?;
        let counter = self.compile_outputs(Vec::new(), self.compiler.lower(|lowering| lowering.pointwise(None))?);
        let (mut counter, mut rng, mut count) = (counter.evaluator(), Rng::seed_from_u64(0), [0.0]);
        for attempt in 1.. {
            let point: Vec<_> = (0..self.dimension).map(|_| rng.random_range(-2.0..2.0) / attempt as f64).collect();
            match counter.row(&point, &mut rng, &mut count)? {
                None => break,
                Some(why) if attempt == MOST_POINTS => {
                    return Err(Fault::Model(format!("error: the observations cannot be counted, because {why}")));
                }
                Some(_) => {}
            }
        }
        let (count, section) = (count[0] as usize, Section::GeneratedQuantities);
        let variable = Variable { name: "log_lik".into(), section, shape: vec![count], is_integer: false };
        Ok(self.compile_outputs(vec![variable], self.compiler.lower(|lowering| lowering.pointwise(Some(count)))?))
    }

    /// A draw of each observed variable, under its own name. An element that has no distribution is NaN.
    pub fn predictions(&self) -> Result<Outputs, Fault> {
        self.require_likelihood()?;
        let context = &self.compiler.context;
        let observed = observed(&context.program, &self.compiler.functions());
        let observed: Vec<_> = observed.into_iter().map(|observed| observed.variable).collect();
        let describe = |id: &usize| {
            let (variable, shape) = (&context.program.locals.variables[*id], context.constants[id].shape.clone());
            let (name, is_integer) = (variable.name.to_string(), variable.ty.is_integer());
            Variable { name, section: Section::GeneratedQuantities, shape, is_integer }
        };
        let program = self.compiler.lower(|lowering| lowering.predictions(&observed))?;
        Ok(self.compile_outputs(observed.iter().map(describe).collect(), program))
    }

    /// Exact, independent draws of the parameters. The point is ignored.
    pub fn prior_draws(&self) -> Result<Outputs, Fault> {
        self.compiler.lower(|lowering| lowering.survey_prior())?;
        let parameters = self.variables.iter().filter(|variable| variable.section == Section::Parameters);
        let program = self.compiler.lower(|lowering| lowering.prior_draws())?;
        Ok(self.compile_outputs(parameters.cloned().collect(), program).with_attempts(MOST_PRIOR_RUNS))
    }
}

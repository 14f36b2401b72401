//! What inference is told about a model. Evaluating the density needs none of it.

use super::{Model, Section, Variable, jumps};
use crate::compiler::syntax::tree::SectionKind;
use crate::interface::facts::{Facts, ParameterBlock};

impl Model {
    pub(super) fn gather_facts(&self) -> Facts {
        let (annotated, cost) = (&self.compiler.context.program.facts, self.posterior.cost());
        let (parameters, derived): (Vec<_>, Vec<_>) =
            self.variables.iter().partition(|variable| variable.section == Section::Parameters);
        Facts {
            dimension: self.dimension,
            parameter_names: parameters.into_iter().flat_map(Variable::columns).collect(),
            derived_count: derived.iter().map(|variable| variable.shape.iter().product::<usize>()).sum(),
            blocks: self.blocks(),
            jump: if annotated.nonsmooth { None } else { self.jump() },
            has_likelihood: self.findings.has_likelihood,
            intractable: self.findings.intractable,
            has_surrogate: self.findings.has_surrogate,
            value_cost: cost.value,
            gradient_cost: cost.gradient,
            ..annotated.clone()
        }
    }

    fn blocks(&self) -> Vec<ParameterBlock> {
        let mut blocks = Vec::<ParameterBlock>::new();
        let parameters = self.compiler.context.program.declarations(SectionKind::Parameters);
        for ((declaration, _), range) in parameters.zip(&self.coordinates) {
            let Some(name) = &declaration.block else { continue };
            match blocks.iter_mut().find(|block| block.name == *name) {
                Some(block) => block.coordinates.extend(range.clone()),
                None => blocks.push(ParameterBlock { name: name.clone(), coordinates: range.clone().collect() }),
            }
        }
        blocks
    }

    /// The line at which the density is found to jump.
    fn jump(&self) -> Option<String> {
        let switches = Some(&self.findings.switches).filter(|switches| !switches.is_empty())?;
        let probe = self.compiler.executable(self.compiler.lower(|lowering| lowering.probe(switches)).ok()?);
        jumps::find(&probe, self.dimension, switches.len()).map(|switch| self.sources().line_of(switches[switch]))
    }
}

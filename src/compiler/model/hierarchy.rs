//! The model in standardised coordinates.

use std::sync::OnceLock;

use rand::SeedableRng;

use super::density::ModelEvaluator;
use super::{Model, stopped};
use crate::compiler::executable::Executable;
use crate::compiler::hierarchy::Structure;
use crate::interface::density::{Evaluator, Fault, Part, Rng};
use crate::interface::hierarchy::{Hierarchy, Member, Placer};

pub(super) struct Standardization {
    structure: Structure,
    members: Vec<Member>,
    placer: Executable,
    posterior: Executable,
    /// By `Part`.
    parts: [OnceLock<Executable>; 6],
}

struct Standardized<'a> {
    model: &'a Model,
    programs: &'a Standardization,
}

impl Model {
    pub(super) fn standardized(&self) -> Option<impl Hierarchy> {
        let programs = self.lazy.standardization.get_or_init(|| {
            let lower = |part| Some(self.compiler.lower(|lowering| lowering.density(part)).ok()?.program);
            let structure = Structure::find(lower(Part::Prior)?, || lower(Part::Likelihood), self.dimension)?;
            let (placer, posterior) = (
                self.compiler.executable(structure.placer()),
                self.posterior.rewritten(|density| structure.before(density, true)),
            );
            Some(Standardization { members: structure.members(), structure, placer, posterior, parts: <_>::default() })
        });
        Some(Standardized { model: self, programs: programs.as_ref()? })
    }
}

impl Hierarchy for Standardized<'_> {
    fn members(&self) -> &[Member] {
        &self.programs.members
    }

    fn bystanders(&self) -> &[usize] {
        &self.programs.structure.bystanders
    }

    fn costs(&self) -> [f64; 2] {
        let cost = self.programs.posterior.cost();
        [cost.value, cost.gradient]
    }

    fn evaluator(&self, part: Part) -> Result<Box<dyn Evaluator + '_>, Fault> {
        let Standardization { structure, posterior, parts, .. } = self.programs;
        let written = self.model.executable(part)?;
        let rewrite = || written.rewritten(|density| structure.before(density, part == Part::Prior));
        let is_whole = matches!(part, Part::Posterior | Part::Tractable);
        let executable = if is_whole { posterior } else { parts[part as usize].get_or_init(rewrite) };
        Ok(Box::new(ModelEvaluator::new(self.model, executable)))
    }

    fn placer(&self) -> Placer<'_> {
        let (mut runner, mut rng) = (self.programs.placer.runner(), Rng::seed_from_u64(0));
        Box::new(move |input, placed| {
            runner.run(input, placed, &mut rng).map_err(|stop| stopped(self.model.sources(), stop))
        })
    }
}

//! Advances a run while checking the compiled density, and starts it over on unoptimised code if that is wrong.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::compiler::model::Model;
use crate::inference::options::Options;
use crate::inference::policy::{Run, Stage};
use crate::inference::target::Target;
use crate::interface::density::{Density, Fault, Part};

/// The key in a run's findings of what an audit found.
pub const MISCOMPILATION: &str = "miscompilation";
/// After the first kept draw, a run does this many times an audit's work before it has another.
const RARITY: f64 = 100.0;

#[derive(Default, Serialize, Deserialize)]
pub struct Auditor {
    miscompilation: Option<String>,
    /// The run's count of evaluations when a draw was last audited.
    audited_at: Option<u64>,
}

/// Audits `part` at the user's first start, or else at a random point.
pub fn audit_start(model: &Model, part: Part, options: &Options) -> Result<(), Fault> {
    let (mut rng, given) = (options.rng("audit", 0), options.initial.first());
    let coordinate =
        |at| given.map(|point| point[at]).filter(|x: &f64| !x.is_nan()).unwrap_or(rng.random_range(-1.0..1.0));
    model.audit(part, &(0..model.dimension()).map(coordinate).collect::<Vec<_>>(), None)
}

impl Auditor {
    /// The target to go on with.
    pub fn target<'a>(&mut self, model: &'a Model, run: &Run) -> Result<Target<'a>, Fault> {
        self.miscompilation.iter().for_each(|found| model.withdraw_optimizer(found));
        if run.progress().sampler.is_empty() {
            audit_start(model, Part::Tractable, run.options())?;
            self.miscompilation = model.miscompilation().map(str::to_owned);
        }
        Ok(Target::new(model))
    }

    pub fn advance<'a>(&mut self, model: &'a Model, target: &mut Target<'a>, run: &mut Run) -> Result<Stage, Fault> {
        let mut stage = run.advance(target)?;
        let (dimension, evaluations) = (model.dimension(), run.progress().evaluations.total());
        for draws in &stage.chains {
            let work_since = |count| (evaluations - count) as f64 * model.facts().value_cost;
            if let Some(&claimed) = draws.log_densities.last()
                && self.audited_at.is_none_or(|count| work_since(count) > RARITY * model.audit_cost())
            {
                model.audit(Part::Tractable, &draws.points[draws.points.len() - dimension..], Some(claimed))?;
                self.audited_at = Some(evaluations);
            }
        }
        if self.miscompilation.as_deref() != model.miscompilation() {
            *self = Self { miscompilation: model.miscompilation().map(str::to_owned), audited_at: None };
            run.restart();
            *target = Target::new(model);
            return Ok(Stage { discard: true, ..Stage::default() });
        }
        if let (Some(report), Some(found)) = (&mut stage.report, &self.miscompilation) {
            report.description.warnings.push(found.clone());
            report.description.findings.insert(MISCOMPILATION.into(), found.as_str().into());
        }
        Ok(stage)
    }
}

#[cfg(test)]
mod tests;

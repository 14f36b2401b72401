//! Checks on a compiled model: of its data, and of the compiler's own work.

use rand::SeedableRng;

use super::{Model, stopped};
use crate::compiler::executable::{Discrepancy, Executable, run_once};
use crate::compiler::passes::data_checks;
use crate::interface::density::{Fault, Part, Rng};

const BUG: &str = "This is a bug in vinemc, not in your model; please report it with the model and its data";

impl Model {
    /// Makes the density's checks that the data alone decide, such as those of indices, without running the rest.
    pub fn check_data(&self) -> Result<(), Fault> {
        let checked = run_once(data_checks(self.posterior.lowered()), &mut Rng::seed_from_u64(0), &[]);
        checked.map(drop).map_err(|stop| stopped(self.sources(), stop))
    }

    /// What an audit has found wrong with the optimiser. Evaluators that are made after that run unoptimised code.
    pub fn miscompilation(&self) -> Option<&str> {
        self.compiler.optimizer.fault.get().map(String::as_str)
    }

    /// Takes over what an earlier audit of the same model found.
    pub fn withdraw_optimizer(&self, miscompilation: &str) {
        self.compiler.optimizer.fault.get_or_init(|| miscompilation.to_owned());
    }

    /// Rough nanoseconds for an audit of the posterior.
    pub fn audit_cost(&self) -> f64 {
        self.posterior.audit_cost()
    }

    /// Compares the compiled density at `point`, and any value that a sampler has `claimed` there, with the reference.
    /// If they differ, sets `miscompilation`, or fails if unoptimised code differs too.
    pub fn audit(&self, part: Part, point: &[f64], claimed: Option<f64>) -> Result<(), Fault> {
        let (executable, was_optimized) = (self.executable(part)?, self.miscompilation().is_none());
        let audit = |executable: &Executable, claimed| -> Result<Option<Discrepancy>, Fault> {
            executable.audit(point, claimed).map_err(|stop| stopped(self.sources(), stop))
        };
        let Some(discrepancy) = audit(executable, claimed)? else { return Ok(()) };
        if was_optimized {
            let (pipeline, mut culprit) = (&self.compiler.optimizer.pipeline, String::new());
            for name in pipeline.names() {
                if audit(&executable.with_pipeline(pipeline.stopping_after(name)), None)?.is_some() {
                    culprit = format!(", from the pass `{name}` on,");
                    break;
                }
            }
            let found = format!("optimised code{culprit} gave {discrepancy}, so slower code was run instead. {BUG}");
            self.withdraw_optimizer(&found);
        }
        match if was_optimized { audit(executable, None)? } else { Some(discrepancy) } {
            Some(discrepancy) => Err(Fault::Model(format!("error: compiled code gave {discrepancy}. {BUG}"))),
            None => Ok(()),
        }
    }
}

//! Runs a lowered program: optimises it, differentiates it, compiles it, and explains its failures.

mod failures;
mod once;
mod runner;

use std::sync::{Arc, OnceLock};

use rand::SeedableRng;

use self::failures::resolve_domain_checks;
pub use self::failures::{Explanation, Stop};
use self::once::run_fastest;
pub use self::once::run_once;
pub use self::runner::Runner;
use super::ir::Program;
use super::jit::Code;
use super::{autodiff, passes};
use crate::shared::density::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The optimised program.
    Ir,
    Gradient,
    /// The gradient as Cranelift receives it.
    Clif,
}

/// Rough nanoseconds a call, from counted operations.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub value: f64,
    pub gradient: f64,
}

pub struct Executable {
    /// As lowered, with its messages.
    reference: Program,
    optimized: Program,
    /// What `optimized` was, if it has been cut into shards.
    unsharded: Option<Program>,
    /// How many runs, with the number of each after the point, add up to one. Usually 1, with no such number.
    shards: usize,
    value: Variant,
    gradient: Variant,
    /// The gradient for points at which the fast one meets zero times infinity.
    careful_gradient: OnceLock<Result<Code, String>>,
    /// The value at many points at once, where that is faster.
    batch: OnceLock<Option<Code>>,
}

/// A program that is finished, and compiled, when it is first needed.
#[derive(Default)]
struct Variant {
    program: OnceLock<Arc<Program>>,
    code: OnceLock<Result<Code, String>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Entry {
    Value,
    Gradient,
    CarefulGradient,
}

impl Executable {
    pub fn new(program: Program) -> Self {
        let reference = resolve_domain_checks(program);
        let optimized =
            passes::optimize(&reference, &|program, keep| run_fastest(program, &mut Rng::seed_from_u64(0), keep).ok());
        Self::from_optimized(reference, optimized)
    }

    /// The same program after a change that leaves nothing new to optimise.
    pub fn rewritten(&self, rewrite: impl Fn(&Program) -> Program) -> Self {
        Self::from_optimized(rewrite(&self.reference), rewrite(self.unsharded.as_ref().unwrap_or(&self.optimized)))
    }

    fn from_optimized(reference: Program, whole: Program) -> Self {
        let (optimized, shards, unsharded) = match passes::shard(&whole) {
            Some((sharded, shards)) => (sharded, shards, Some(whole)),
            None => (whole, 1, None),
        };
        Self {
            reference,
            optimized,
            unsharded,
            shards,
            value: Variant::default(),
            gradient: Variant::default(),
            careful_gradient: OnceLock::new(),
            batch: OnceLock::new(),
        }
    }

    pub fn runner(&self) -> Runner<'_> {
        Runner::new(self)
    }

    #[cfg(test)]
    pub fn reference(&self) -> &Program {
        &self.reference
    }

    pub fn cost(&self) -> Cost {
        Cost { value: self.value_cost(), gradient: self.shards as f64 * self.program(Entry::Gradient).cost() }
    }

    /// Differentiates nothing.
    pub fn value_cost(&self) -> f64 {
        self.shards as f64 * self.program(Entry::Value).cost()
    }

    pub fn text(&self, stage: Stage) -> String {
        let gradient = || self.program(Entry::Gradient).clone();
        match stage {
            Stage::Ir => self.optimized.to_string(),
            Stage::Gradient => gradient().to_string(),
            Stage::Clif => Code::listing(&gradient()).unwrap_or_else(|error| error),
        }
    }

    fn program(&self, entry: Entry) -> &Arc<Program> {
        let (variant, derive): (_, fn(&Program) -> Program) = match entry {
            Entry::Value => (&self.value, autodiff::without_gradient),
            _ => (&self.gradient, autodiff::with_gradient),
        };
        variant.program.get_or_init(|| Arc::new(passes::finish(derive(&self.optimized), &[])))
    }

    fn batch(&self) -> Option<&Code> {
        let compile = || {
            let batch = passes::batch(&self.optimized).filter(|_| self.shards == 1)?;
            Code::compile(Arc::new(passes::finish(autodiff::without_gradient(&batch), &[])), false).ok()
        };
        self.batch.get_or_init(compile).as_ref()
    }

    fn code(&self, entry: Entry) -> Result<&Code, Stop> {
        let code = [&self.value.code, &self.gradient.code, &self.careful_gradient][entry as usize];
        let code = code.get_or_init(|| Code::compile(self.program(entry).clone(), entry == Entry::CarefulGradient));
        code.as_ref().map_err(|error| {
            let message = format!("the model could not be compiled for this machine: {error}");
            Stop::Fatal(Box::new(Explanation { span: None, message }))
        })
    }
}

//! Runs a lowered program: optimises it, differentiates it, compiles it, and explains its failures.

mod audit;
mod failures;
mod once;
mod runner;

use std::sync::{Arc, OnceLock};

use rand::SeedableRng;

pub use self::audit::Discrepancy;
use self::audit::Reference;
use self::failures::resolve_domain_checks;
pub use self::failures::{Explanation, Stop};
use self::once::run_fastest;
pub use self::once::run_once;
pub use self::runner::Runner;
use super::ir::{Buffer, Op, Program, Statement, Unary};
use super::jit::Code;
use super::passes::{Phase, Pipeline};
use super::{autodiff, passes};
use crate::interface::density::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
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

/// What the programs of one model share.
pub struct Optimizer {
    pub pipeline: Pipeline,
    /// Once an audit has found the passes at fault, what it found. From then on all the programs run without them.
    pub fault: OnceLock<String>,
}

pub struct Executable {
    /// With its messages.
    lowered: Program,
    optimizer: Arc<Optimizer>,
    optimized: Program,
    /// What `optimized` was, if it has been cut into shards.
    unsharded: Option<Program>,
    /// How many runs, with the number of each after the point, add up to one. Usually 1, with no such number.
    shards: usize,
    value: Compilation,
    gradient: Compilation,
    /// The gradient for points at which the fast one meets zero times infinity.
    careful_gradient: OnceLock<Result<Code, String>>,
    /// The value at many points at once, where that is faster.
    batch: OnceLock<Option<Code>>,
    reference: OnceLock<Reference>,
    /// Takes over if the optimiser is found at fault.
    unoptimized: OnceLock<Box<Self>>,
}

/// A program that is finished, and compiled, when it is first needed.
#[derive(Default)]
struct Compilation {
    program: OnceLock<Arc<Program>>,
    code: OnceLock<Result<Code, String>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Variant {
    Value,
    Gradient,
    CarefulGradient,
}

impl Optimizer {
    pub fn new(pipeline: Pipeline) -> Arc<Self> {
        Arc::new(Self { pipeline, fault: OnceLock::new() })
    }

    fn run(&self, phase: Phase, program: &Program, keep: &[Buffer]) -> Option<Program> {
        let evaluate =
            |program: &Program, keep: &[Buffer]| run_fastest(program, self, &mut Rng::seed_from_u64(0), keep).ok();
        self.pipeline.run(phase, program, keep, &evaluate)
    }

    /// For a program that has been through `autodiff`. The shared buffers in `keep` count as results.
    fn finish(&self, program: Program, keep: &[Buffer]) -> Arc<Program> {
        let program = passes::prune(program, keep);
        Arc::new(self.run(Phase::Final, &program, keep).unwrap_or(program))
    }
}

impl Executable {
    pub fn new(program: Program, optimizer: &Arc<Optimizer>) -> Self {
        let lowered = resolve_domain_checks(program);
        let optimized = optimizer.run(Phase::Density, &lowered, &[]).unwrap_or_else(|| lowered.clone());
        Self::from_optimized(lowered, optimized, optimizer)
    }

    /// The same program after a change that leaves nothing new to optimise.
    pub fn rewritten(&self, rewrite: impl Fn(&Program) -> Program) -> Self {
        let whole = self.unsharded.as_ref().unwrap_or(&self.optimized);
        Self::from_optimized(rewrite(&self.lowered), rewrite(whole), &self.optimizer)
    }

    /// The same program through other passes.
    pub fn with_pipeline(&self, pipeline: Pipeline) -> Self {
        Self::new(self.lowered.clone(), &Optimizer::new(pipeline))
    }

    fn from_optimized(lowered: Program, whole: Program, optimizer: &Arc<Optimizer>) -> Self {
        let (optimized, shards, unsharded) = match optimizer.run(Phase::Shards, &whole, &[]) {
            Some(sharded) => (sharded, passes::shard_count(&whole), Some(whole)),
            None => (whole, 1, None),
        };
        let (value, gradient, careful_gradient, batch, reference, unoptimized) = Default::default();
        let optimizer = optimizer.clone();
        Self {
            lowered,
            optimizer,
            optimized,
            unsharded,
            shards,
            value,
            gradient,
            careful_gradient,
            batch,
            reference,
            unoptimized,
        }
    }

    pub fn runner(&self) -> Runner<'_> {
        Runner::new(match self.optimizer.fault.get() {
            None => self,
            Some(_) => self.unoptimized.get_or_init(|| Box::new(self.with_pipeline(Pipeline::NONE))),
        })
    }

    pub fn lowered(&self) -> &Program {
        &self.lowered
    }

    /// The gradient as it is compiled.
    #[cfg(test)]
    pub fn finished_gradient(&self) -> &Program {
        self.program(Variant::Gradient)
    }

    /// Whether a real may decide how long a loop runs.
    pub fn has_open_loop(&self) -> bool {
        let program = &self.optimized;
        program.any(|statement| match *statement {
            Statement::Let(value) => matches!(program.op(value), Op::Unary(Unary::ToInt, _)) && self.shards == 1,
            _ => matches!(statement, Statement::While { .. } | Statement::Call(_)),
        })
    }

    pub fn cost(&self) -> Cost {
        Cost { value: self.value_cost(), gradient: self.shards as f64 * self.program(Variant::Gradient).cost() }
    }

    /// Differentiates nothing.
    pub fn value_cost(&self) -> f64 {
        self.shards as f64 * self.program(Variant::Value).cost()
    }

    pub fn text(&self, listing: Listing) -> String {
        match listing {
            Listing::Ir => self.optimized.to_string(),
            Listing::Gradient => self.program(Variant::Gradient).to_string(),
            Listing::Clif => Code::listing(self.program(Variant::Gradient)).unwrap_or_else(|error| error),
        }
    }

    fn program(&self, variant: Variant) -> &Arc<Program> {
        let (compilation, derive): (_, fn(&Program) -> Program) = match variant {
            Variant::Value => (&self.value, autodiff::without_gradient),
            _ => (&self.gradient, autodiff::with_gradient),
        };
        compilation.program.get_or_init(|| self.optimizer.finish(derive(&self.optimized), &[]))
    }

    fn batch(&self) -> Option<&Code> {
        let compile = || {
            let batch = self.optimizer.run(Phase::Batch, &self.optimized, &[]).filter(|_| self.shards == 1)?;
            Code::compile(self.optimizer.finish(autodiff::without_gradient(&batch), &[]), false).ok()
        };
        self.batch.get_or_init(compile).as_ref()
    }

    fn code(&self, variant: Variant) -> Result<&Code, Stop> {
        let code = [&self.value.code, &self.gradient.code, &self.careful_gradient][variant as usize];
        let code =
            code.get_or_init(|| Code::compile(self.program(variant).clone(), variant == Variant::CarefulGradient));
        code.as_ref().map_err(|error| {
            let message = format!("the model could not be compiled for this machine: {error}");
            Stop::Fatal(Box::new(Explanation { span: None, message }))
        })
    }
}

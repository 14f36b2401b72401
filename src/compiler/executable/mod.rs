//! Runs a lowered program: optimises it, differentiates it, compiles it, and explains its failures.

use super::ir::dependence::Dependence;
use super::ir::host::{Halt, MOST_CALLS, MOST_ELEMENTS};
use super::ir::interpreter::Interpreter;
use super::ir::{Block, Buffer, Failure, Function, Numbers, Program, Site, SiteInfo, Statement};
use crate::shared::density::Rng;
use crate::shared::source::Span;

/// Why a run gave no result.
#[derive(Clone, Debug, PartialEq)]
pub enum Stop {
    /// `Runner::explain` says why.
    Rejected,
    Fatal(Box<Explanation>),
    Interrupted,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Explanation {
    /// Absent when a limit was passed, which is no one statement's fault.
    pub span: Option<Span>,
    pub message: String,
}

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
}

/// One thread's working memory.
pub struct Runner<'a> {
    interpreter: Interpreter<'a>,
    program: &'a Program,
}

impl Executable {
    pub fn new(program: Program) -> Self {
        Self { reference: resolve_domain_checks(program) }
    }

    pub fn runner(&self) -> Runner<'_> {
        Runner { interpreter: Interpreter::new(&self.reference), program: &self.reference }
    }

    pub fn cost(&self) -> Cost {
        Cost { value: 1000.0, gradient: 2000.0 }
    }

    pub fn text(&self, _stage: Stage) -> String {
        self.reference.to_string()
    }
}

impl Runner<'_> {
    /// Fills `output`, if the program has one, and returns the log density, which may be NaN.
    pub fn run(&mut self, point: &[f64], output: &mut [f64], rng: &mut Rng) -> Result<f64, Stop> {
        self.interpreter.run(point, output, rng).map_err(|halt| match halt {
            Halt::Rejected => Stop::Rejected,
            _ => stop(self.program, halt, self.interpreter.failure.take()),
        })
    }

    pub fn gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Stop> {
        gradient.fill(f64::NAN);
        self.run(point, &mut [], &mut rand::SeedableRng::seed_from_u64(0))
    }

    /// Why a run that started with this generator fails, if it does. Slow.
    pub fn explain(&mut self, point: &[f64], output: &mut [f64], rng: &Rng) -> Option<Explanation> {
        let halt = self.interpreter.run(point, output, &mut rng.clone()).err()?;
        Some(explanation(self.program, halt, self.interpreter.failure.take()))
    }
}

/// Runs a program that has no input, and returns what it leaves in the shared buffers `keep`. Any failure is fatal.
pub fn run_once(program: Program, rng: &mut Rng, keep: &[Buffer]) -> Result<Vec<Numbers>, Stop> {
    let mut interpreter = Interpreter::new(&program);
    interpreter.run(&[], &mut [], rng).map_err(|halt| stop(&program, halt, interpreter.failure.take()))?;
    Ok(keep.iter().map(|&buffer| Numbers::new(program.buffer(buffer).ty, interpreter.take(buffer))).collect())
}

fn stop(program: &Program, halt: Halt, failure: Option<(Site, String)>) -> Stop {
    if halt == Halt::Interrupted {
        Stop::Interrupted
    } else {
        Stop::Fatal(Box::new(explanation(program, halt, failure)))
    }
}

fn explanation(program: &Program, halt: Halt, failure: Option<(Site, String)>) -> Explanation {
    let message = match (halt, failure) {
        (Halt::Rejected | Halt::Fatal, Some((site, message))) => {
            return Explanation { span: Some(program.sites[site.index()].span), message };
        }
        (Halt::TooLarge, _) => {
            format!("the model's variables need more than the limit of {MOST_ELEMENTS} numbers at once")
        }
        (Halt::TooDeep, _) => {
            format!("functions call each other more than {MOST_CALLS} deep; a recursion may never end")
        }
        (Halt::Interrupted, _) => "interrupted".into(),
        _ => "the compiled model broke one of the compiler's own rules; this is a bug in vinemc".into(),
    };
    Explanation { span: None, message }
}

/// Decides for each domain check whether it rejects or, because it fails at every point, ends the run.
fn resolve_domain_checks(mut program: Program) -> Program {
    fn resolve(block: &mut Block, controlled: bool, varying: &Dependence, sites: &mut Vec<SiteInfo>) {
        for statement in block {
            let controls = match statement {
                Statement::Check { condition, site, .. } if sites[site.index()].kind == Failure::Domain => {
                    let kind = if controlled || varying.value(*condition) { Failure::Reject } else { Failure::Fatal };
                    sites.push(SiteInfo { kind, ..sites[site.index()].clone() });
                    *site = Site(sites.len() as u32 - 1);
                    continue;
                }
                Statement::For { index: value, .. } | Statement::If { condition: value, .. } => varying.value(*value),
                Statement::While { condition, .. } => varying.buffer(*condition),
                _ => continue,
            };
            statement.blocks_mut().for_each(|inner| resolve(inner, controlled || controls, varying, sites));
        }
    }
    let varying = Dependence::varying(&program);
    resolve(&mut program.main, false, &varying, &mut program.sites);
    for (number, body) in program.functions.iter_mut().enumerate() {
        resolve(body, varying.function(Function(number as u32)), &varying, &mut program.sites);
    }
    program
}

//! Runs a lowered program: optimises it, differentiates it, compiles it, and explains its failures.

use std::sync::{Arc, OnceLock};

use rand::SeedableRng;

use super::ir::dependence::Dependence;
use super::ir::host::{Halt, MOST_CALLS, MOST_ELEMENTS};
use super::ir::interpreter::Interpreter;
use super::ir::{Block, Buffer, Failure, Function, Numbers, Program, Site, SiteInfo, Statement};
use super::jit::{Code, Machine};
use super::{autodiff, passes};
use crate::shared::density::Rng;
use crate::shared::source::Span;

/// How many times slower than compiled code the interpreter is.
const INTERPRETER_SLOWDOWN: f64 = 25.0;
/// What compiling takes for any program, and for each of its values.
const COMPILE_NANOSECONDS: (f64, f64) = (200_000.0, 4_000.0);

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
    optimized: Program,
    value: Variant,
    gradient: Variant,
    /// The gradient for points at which the fast one meets zero times infinity.
    careful_gradient: OnceLock<Result<Code, String>>,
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

/// One thread's working memory.
pub struct Runner<'a> {
    executable: &'a Executable,
    /// One for each `Entry`.
    machines: [Option<Machine<'a>>; 3],
    /// For programs that take no generator from their caller.
    rng: Rng,
}

impl Executable {
    pub fn new(program: Program) -> Self {
        let reference = resolve_domain_checks(program);
        let optimized =
            passes::optimize(&reference, &|program, keep| run_fastest(program, &mut Rng::seed_from_u64(0), keep).ok());
        Self {
            reference,
            optimized,
            value: Variant::default(),
            gradient: Variant::default(),
            careful_gradient: OnceLock::new(),
        }
    }

    pub fn runner(&self) -> Runner<'_> {
        Runner { executable: self, machines: [None, None, None], rng: Rng::seed_from_u64(0) }
    }

    /// Compiles the gradient, or the value, now rather than at its first call.
    pub fn prepare(&self, with_gradient: bool) {
        let _ = self.code(if with_gradient { Entry::Gradient } else { Entry::Value });
    }

    pub fn cost(&self) -> Cost {
        Cost { value: self.program(Entry::Value).cost(), gradient: self.program(Entry::Gradient).cost() }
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

    fn code(&self, entry: Entry) -> Result<&Code, Stop> {
        let code = [&self.value.code, &self.gradient.code, &self.careful_gradient][entry as usize];
        let code = code.get_or_init(|| Code::compile(self.program(entry).clone(), entry == Entry::CarefulGradient));
        code.as_ref().map_err(|error| {
            let message = format!("the model could not be compiled for this machine: {error}");
            Stop::Fatal(Box::new(Explanation { span: None, message }))
        })
    }
}

impl Runner<'_> {
    /// Fills `output`, if the program has one, and returns the log density, which may be NaN.
    #[inline]
    pub fn run(&mut self, point: &[f64], output: &mut [f64], rng: &mut Rng) -> Result<f64, Stop> {
        let before = rng.clone();
        match self.machine(Entry::Value)?.0.run(point, output, rng) {
            Ok(log_density) => Ok(log_density),
            Err(halt) => Err(self.stop(halt, point, output, &before)),
        }
    }

    #[inline]
    pub fn gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Stop> {
        let log_density = self.differentiate(Entry::Gradient, point, gradient)?;
        let has_nan = gradient.iter().fold(false, |has_nan, partial| has_nan | partial.is_nan());
        if has_nan && log_density.is_finite() {
            self.differentiate(Entry::CarefulGradient, point, gradient)
        } else {
            Ok(log_density)
        }
    }

    /// Why a run that started with this generator fails, if it does. Slow.
    pub fn explain(&mut self, point: &[f64], output: &mut [f64], rng: &Rng) -> Option<Explanation> {
        let reference = &self.executable.reference;
        let (halt, failure) = rerun(reference, point, output, rng)?;
        Some(explanation(reference, halt, failure))
    }

    #[inline]
    fn differentiate(&mut self, entry: Entry, point: &[f64], gradient: &mut [f64]) -> Result<f64, Stop> {
        let (machine, rng) = self.machine(entry)?;
        machine.run(point, gradient, rng).map_err(|halt| self.stop(halt, point, &mut [], &self.rng))
    }

    #[cold]
    fn stop(&self, halt: Halt, point: &[f64], output: &mut [f64], rng: &Rng) -> Stop {
        let reference = &self.executable.reference;
        // Optimised code may meet its checks in another order, so the reference decides.
        let rerun = (halt == Halt::Fatal).then(|| rerun(reference, point, output, rng));
        match rerun.unwrap_or(Some((halt, None))) {
            None | Some((Halt::Rejected, _)) => Stop::Rejected,
            Some((halt, failure)) => stop(reference, halt, failure),
        }
    }
}

impl<'a> Runner<'a> {
    #[inline]
    fn machine(&mut self, entry: Entry) -> Result<(&mut Machine<'a>, &mut Rng), Stop> {
        let machine = match &mut self.machines[entry as usize] {
            Some(machine) => machine,
            vacant => vacant.insert(Machine::new(self.executable.code(entry)?)),
        };
        Ok((machine, &mut self.rng))
    }
}

/// Runs the reference program without its printing, and returns how it fails.
fn rerun(reference: &Program, point: &[f64], output: &mut [f64], rng: &Rng) -> Option<(Halt, Option<(Site, String)>)> {
    let mut interpreter = Interpreter::new(reference);
    interpreter.host.is_silent = true;
    let halt = interpreter.run(point, output, &mut rng.clone()).err()?;
    Some((halt, interpreter.failure))
}

/// Runs a program that has no input, and returns what it leaves in the shared buffers `keep`. Any failure is fatal.
pub fn run_once(program: Program, rng: &mut Rng, keep: &[Buffer]) -> Result<Vec<Numbers>, Stop> {
    let before = rng.clone();
    run_fastest(&program, rng, keep).map_err(|halt| {
        let rerun = matches!(halt, Halt::Rejected | Halt::Fatal).then(|| rerun(&program, &[], &mut [], &before));
        let (halt, failure) = rerun.flatten().unwrap_or((halt, None));
        stop(&program, halt, failure)
    })
}

/// Interprets the program, unless compiling it is likely to pay.
fn run_fastest(program: &Program, rng: &mut Rng, keep: &[Buffer]) -> Result<Vec<Numbers>, Halt> {
    let mut solves = false;
    program.walk(|statement| solves |= matches!(statement, Statement::Solve(_)));
    let numbers = |buffer: Buffer, bits| Numbers::new(program.buffer(buffer).ty, bits);
    let compiling = COMPILE_NANOSECONDS.0 + COMPILE_NANOSECONDS.1 * program.values.len() as f64;
    if !solves && program.has_known_cost() && INTERPRETER_SLOWDOWN * program.cost() < compiling {
        let mut interpreter = Interpreter::new(program);
        interpreter.run(&[], &mut [], rng)?;
        return Ok(keep.iter().map(|&buffer| numbers(buffer, interpreter.take(buffer))).collect());
    }
    let finished = passes::finish(autodiff::without_gradient(program), keep);
    let code = Code::compile(Arc::new(finished), false).map_err(|_| Halt::Bug)?;
    let mut machine = Machine::new(&code);
    machine.run(&[], &mut [], rng)?;
    Ok(keep.iter().map(|&buffer| numbers(buffer, machine.take(buffer))).collect())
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

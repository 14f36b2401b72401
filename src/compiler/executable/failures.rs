//! Decides what a failed check means, and explains it. Compiled code has no messages, so it is run again as lowered.

use crate::compiler::autodiff;
use crate::compiler::ir::dependence::Dependence;
use crate::compiler::ir::host::{Halt, MOST_CALLS, MOST_ELEMENTS};
use crate::compiler::ir::interpreter::Interpreter;
use crate::compiler::ir::{Block, Failure, Function, Program, Site, SiteInfo, Statement};
use crate::interface::density::Rng;
use crate::interface::source::Span;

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

/// Runs the lowered program without its printing, and returns how it fails.
pub(super) fn rerun(
    lowered: &Program,
    point: &[f64],
    output: &mut [f64],
    rng: &Rng,
) -> Option<(Halt, Option<(Site, String)>)> {
    // Some solvers need their system's Jacobian even for a value.
    let solves = lowered.any(|statement| matches!(statement, Statement::Solve(_)));
    let completed = solves.then(|| autodiff::without_gradient(lowered));
    let mut interpreter = Interpreter::new(completed.as_ref().unwrap_or(lowered));
    interpreter.host.is_silent = true;
    let halt = interpreter.run(point, output, &mut rng.clone()).err()?;
    Some((halt, interpreter.failure))
}

pub(super) fn stop(program: &Program, halt: Halt, failure: Option<(Site, String)>) -> Stop {
    if halt == Halt::Interrupted {
        Stop::Interrupted
    } else {
        Stop::Fatal(Box::new(explanation(program, halt, failure)))
    }
}

pub(super) fn explanation(program: &Program, halt: Halt, failure: Option<(Site, String)>) -> Explanation {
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
pub(super) fn resolve_domain_checks(mut program: Program) -> Program {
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

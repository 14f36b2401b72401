//! Runs work that depends on the data alone.

use super::Optimizer;
use super::failures::{Stop, rerun, stop};
use crate::compiler::autodiff;
use crate::compiler::ir::host::Halt;
use crate::compiler::ir::interpreter::Interpreter;
use crate::compiler::ir::{Buffer, Numbers, Program};
use crate::compiler::jit::{Code, Machine};
use crate::compiler::passes::Pipeline;
use crate::interface::density::Rng;

/// Runs a program that has no input, and returns what it leaves in the shared buffers `keep`. Any failure is fatal.
///
/// No pass touches it, because the audit's reference starts from its results.
pub fn run_once(program: Program, rng: &mut Rng, keep: &[Buffer]) -> Result<Vec<Numbers>, Stop> {
    let before = rng.clone();
    run_fastest(&program, &Optimizer::new(Pipeline::NONE), rng, keep).map_err(|halt| {
        let rerun = matches!(halt, Halt::Rejected | Halt::Fatal).then(|| rerun(&program, &[], &mut [], &before));
        let (halt, failure) = rerun.flatten().unwrap_or((halt, None));
        stop(&program, halt, failure)
    })
}

/// Interprets the program, unless compiling it is likely to pay.
pub(super) fn run_fastest(
    program: &Program,
    optimizer: &Optimizer,
    rng: &mut Rng,
    keep: &[Buffer],
) -> Result<Vec<Numbers>, Halt> {
    let numbers = |buffer: Buffer, bits| Numbers::new(program.buffer(buffer).ty, bits);
    if !program.repays_compiling(1.0) {
        let mut interpreter = Interpreter::new(program);
        interpreter.run(&[], &mut [], rng)?;
        return Ok(keep.iter().map(|&buffer| numbers(buffer, interpreter.take(buffer))).collect());
    }
    let code =
        Code::compile(optimizer.finish(autodiff::without_gradient(program), keep), false).map_err(|_| Halt::Bug)?;
    let mut machine = Machine::new(&code);
    machine.run(&[], &mut [], rng)?;
    Ok(keep.iter().map(|&buffer| numbers(buffer, machine.take(buffer))).collect())
}

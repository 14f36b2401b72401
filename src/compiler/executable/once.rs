//! Runs work that depends on the data alone.

use std::sync::Arc;

use super::failures::{Stop, rerun, stop};
use crate::compiler::ir::host::Halt;
use crate::compiler::ir::interpreter::Interpreter;
use crate::compiler::ir::{Buffer, Numbers, Program};
use crate::compiler::jit::{Code, Machine};
use crate::compiler::{autodiff, passes};
use crate::shared::density::Rng;

/// How many times slower than compiled code the interpreter is.
const INTERPRETER_SLOWDOWN: f64 = 25.0;
/// What compiling takes for any program, and for each of its values.
const COMPILE_NANOSECONDS: (f64, f64) = (200_000.0, 4_000.0);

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
pub(super) fn run_fastest(program: &Program, rng: &mut Rng, keep: &[Buffer]) -> Result<Vec<Numbers>, Halt> {
    let numbers = |buffer: Buffer, bits| Numbers::new(program.buffer(buffer).ty, bits);
    let compiling = COMPILE_NANOSECONDS.0 + COMPILE_NANOSECONDS.1 * program.values.len() as f64;
    if program.has_known_cost() && INTERPRETER_SLOWDOWN * program.cost() < compiling {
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

//! Removes what cannot affect a program's results.

use crate::compiler::ir::*;

/// The buffers in `keep` count as results.
pub fn prune(mut program: Program, keep: &[Buffer]) -> Program {
    let mut liveness = Liveness {
        values: vec![false; program.values.len()],
        buffers: program.buffers.iter().map(|info| matches!(info.storage, Storage::Output(_))).collect(),
        functions: vec![false; program.functions.len()],
        changed: true,
    };
    keep.iter().for_each(|buffer| liveness.buffers[buffer.index()] = true);
    while std::mem::take(&mut liveness.changed) {
        liveness.mark(&program, &program.main);
        for (number, body) in program.functions.iter().enumerate() {
            if liveness.functions[number] {
                liveness.mark(&program, body);
            }
        }
    }
    let (mut main, mut functions) = (std::mem::take(&mut program.main), std::mem::take(&mut program.functions));
    liveness.sweep(&program, &mut main);
    for (body, &is_called) in functions.iter_mut().zip(&liveness.functions) {
        if is_called { liveness.sweep(&program, body) } else { body.clear() }
    }
    (program.main, program.functions) = (main, functions);
    for (info, &is_live) in program.buffers.iter_mut().zip(&liveness.buffers) {
        // Lets go of columns that only an earlier form of the program read.
        if !is_live && matches!(info.storage, Storage::Constant(_)) {
            info.storage = Storage::Local;
        }
    }
    program
}

struct Liveness {
    values: Vec<bool>,
    buffers: Vec<bool>,
    functions: Vec<bool>,
    changed: bool,
}

impl Liveness {
    /// For a statement without blocks.
    fn is_needed(&self, program: &Program, statement: &Statement) -> bool {
        match statement {
            Statement::Let(value) => self.values[value.index()],
            Statement::Target(_)
            | Statement::Check { .. }
            | Statement::Call(_)
            | Statement::Solve(_)
            | Statement::Random { .. }
            | Statement::Write { .. }
            | Statement::While { .. } => true,
            _ => {
                let mut is_needed = false;
                statement.touches(program, |buffer, access| {
                    is_needed |= access == Access::Write && self.buffers[buffer.index()]
                });
                is_needed
            }
        }
    }

    /// Works backwards, and returns whether anything in the block is needed.
    fn mark(&mut self, program: &Program, block: &Block) -> bool {
        let mut any = false;
        for statement in block.iter().rev() {
            let holds_needed = statement.blocks().fold(false, |holds, inner| self.mark(program, inner) | holds);
            if holds_needed || self.is_needed(program, statement) {
                any = true;
                statement.uses(program, |value| self.values[value.index()] = true);
                statement.touches(program, |buffer, _| {
                    self.changed |= !std::mem::replace(&mut self.buffers[buffer.index()], true)
                });
                for function in statement.functions() {
                    self.changed |= !std::mem::replace(&mut self.functions[function.index()], true);
                }
            }
        }
        any
    }

    fn sweep(&self, program: &Program, block: &mut Block) {
        block.retain_mut(|statement| {
            statement.blocks_mut().for_each(|inner| self.sweep(program, inner));
            statement.blocks().any(|inner| !inner.is_empty()) || self.is_needed(program, statement)
        });
    }
}

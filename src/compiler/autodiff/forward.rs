//! The forward pass: the program itself, saving what the reverse pass will need.

use rustc_hash::FxHashMap;

use super::Differentiator;
use super::tape::{Tape, TapePosition, statement_key};
use crate::compiler::ir::*;

/// A statement of a fused block, from inside which buffers may or may not last until that block's reverse.
#[derive(Clone, Copy)]
struct Region<'r> {
    /// The position in the block of the last statement that writes each buffer. A function has no such block.
    last_writes: Option<&'r FxHashMap<Buffer, usize>>,
    /// Writes from this position on are still to come.
    position: usize,
    depth: usize,
}

impl Region<'_> {
    fn lasts(self, program: &Program, buffer: Buffer) -> bool {
        program.is_read_only(buffer)
            || self.last_writes.is_some_and(|writes| writes.get(&buffer).is_none_or(|&last| last < self.position))
    }
}

impl<'a> Differentiator<'a> {
    /// Copies a block that is not differentiated.
    pub(super) fn plain(&mut self, block: &'a Block) {
        block.iter().for_each(|statement| self.plain_statement(statement));
    }

    pub(super) fn plain_statement(&mut self, statement: &'a Statement) {
        match *statement {
            Statement::Let(old) => {
                let new = match self.copier.op(old) {
                    Op::Derive { value, .. } | Op::Unary(Unary::Detach, value) => value,
                    op => self.copier.new.emit(op),
                };
                self.copier.bind(old, new);
            }
            Statement::Solve(_) => drop(self.solve(statement, false)),
            _ => Copier::nest(self, Self::copier, statement, Self::plain),
        }
    }

    /// Runs a block forward, then `seed`, then the block in reverse.
    pub(super) fn fused(&mut self, block: &'a Block, seed: impl FnOnce(&mut Self)) {
        let mut last_writes = FxHashMap::default();
        for (position, statement) in
            block.iter().enumerate().filter(|(_, statement)| !matches!(statement, Statement::Let(_)))
        {
            let mut note = |buffer| _ = last_writes.insert(buffer, position);
            self.old.outer_buffers(std::slice::from_ref(statement), Access::Write).into_iter().for_each(&mut note);
            statement.walk(&mut |inner| {
                if let Statement::Allocate { buffer, .. } = *inner {
                    note(buffer);
                }
            });
        }
        let (depth, tape_position) = (self.copier.new.depth(), TapePosition::first(&mut self.copier.new));
        let mut to_reverse = Vec::new();
        for (position, statement) in block.iter().enumerate() {
            let has_blocks = statement.blocks().next().is_some();
            // A routine's own output is as it left it.
            let region =
                Region { last_writes: Some(&last_writes), position: position + usize::from(!has_blocks), depth };
            if has_blocks && self.is_active(statement) && self.can_fuse(statement, region) {
                Copier::nest(self, Self::copier, statement, |this, inner| this.fused(inner, (|_| {}) as fn(&mut Self)));
            } else {
                self.forward(statement, region, tape_position);
                self.open_adjoint(statement);
                to_reverse.push(statement);
            }
        }
        seed(self);
        to_reverse.into_iter().rev().for_each(|statement| self.reverse(statement, tape_position));
    }

    /// Whether a loop or branch passes on no derivative, and reads nothing whose adjoint a later store will take.
    fn can_fuse(&self, statement: &Statement, region: Region) -> bool {
        let active = |access| {
            let buffers = self.old.outer_buffers(std::slice::from_ref(statement), access);
            buffers.into_iter().filter(|&buffer| self.active.buffer(buffer))
        };
        active(Access::Write).next().is_none() && active(Access::Read).all(|buffer| region.lasts(self.old, buffer))
    }

    fn taped(&mut self, block: &'a Block, region: Region, tape_position: TapePosition) {
        let mut saved = Vec::new();
        for statement in block {
            self.forward(statement, region, tape_position);
            let is_saved = |&value: &Value| match self.old.op(value) {
                Op::Load(buffer, _) => !region.lasts(self.old, buffer),
                Op::Binary(Binary::Divide, ..) | Op::Unary(Unary::Sqrt, _) | Op::Special(..) => true,
                _ => matches!(statement, Statement::Random { .. }),
            };
            saved.extend(statement.defines().filter(is_saved));
        }
        self.save(block, saved, tape_position, region.depth);
    }

    fn forward(&mut self, statement: &'a Statement, region: Region, tape_position: TapePosition) {
        if !self.is_active(statement) {
            return self.plain_statement(statement);
        }
        match *statement {
            Statement::For { index, start, end, ref body } => {
                self.copier.begin(statement);
                let (index, first) = (self.copier.value(index), self.copier.value(start));
                let tape_position =
                    tape_position.inside(&mut self.copier.new, self.old.trip_count(start, end), index, first);
                self.taped(body, region, tape_position);
                self.copier.new.end();
            }
            Statement::While { ref body, .. } => self.forward_while(statement, body, region),
            Statement::If { .. } => {
                Copier::nest(self, Self::copier, statement, |this, inner| this.taped(inner, region, tape_position))
            }
            Statement::Call(function) => {
                let [taping, _] = self.function(function);
                self.copier.new.push(Statement::Call(taping));
            }
            Statement::Allocate { buffer, length, .. } if self.old.is_shared(buffer) => {
                self.copier.statement(statement);
                let (adjoint, length) = (self.adjoint_buffer(buffer), self.copier.value(length));
                if self.copier.new.is_shared(adjoint) {
                    self.copier.new.push(Statement::Allocate { buffer: adjoint, length, fill: None });
                }
            }
            Statement::Routine { routine, ref inputs, output } => {
                self.copier.statement(statement);
                let mut is_read = vec![false; inputs.len() + 1];
                for which in (0..inputs.len()).filter(|&which| self.active.buffer(inputs[which].buffer)) {
                    let (reads_inputs, reads_output) = routine.adjoint_reads(which);
                    let reads = reads_inputs.into_iter().take(inputs.len()).chain([reads_output]);
                    is_read.iter_mut().zip(reads).for_each(|(is_read, reads)| *is_read |= reads);
                }
                let operands = inputs.iter().chain([&output]).zip(is_read);
                let operands: Vec<_> = operands
                    .map(|(&matrix, is_read)| (self.matrix(matrix), is_read && !region.lasts(self.old, matrix.buffer)))
                    .collect();
                self.save_matrices(statement, &operands);
            }
            Statement::Solve(_) => {
                let jacobian = self.solve(statement, true);
                self.save_matrices(statement, &Vec::from_iter(jacobian.map(|jacobian| (jacobian, true))));
            }
            _ => self.plain_statement(statement),
        }
    }

    fn forward_while(&mut self, statement: &'a Statement, body: &'a Block, region: Region) {
        let (zero, one) = (self.copier.new.int(0), self.copier.new.int(1));
        let counter = self.copier.new.cell("passes", zero);
        self.copier.begin(statement);
        self.copier.new.accumulate(counter, zero, one);
        self.taped(body, region, TapePosition::Stack);
        self.copier.new.end();
        let top = self.new_stack();
        let [at, height] = self.raise(top, one);
        let (counts, passes) = (self.stack_buffer(Type::Int, height), self.copier.new.get(counter));
        self.copier.new.store(counts, at, passes);
        self.adjoints
            .tapes
            .insert(statement_key(statement), Tape { top: Some(top), operands: vec![Some(counts)], ..Tape::default() });
    }

    /// The taping and the reverse form of a function, which are built when it is first called.
    pub(super) fn function(&mut self, function: Function) -> [Function; 2] {
        if let Some(&forms) = self.adjoints.functions.get(&function) {
            return forms;
        }
        let forms @ [taping, reverse] = [(); 2].map(|()| self.copier.new.declare_function());
        self.adjoints.functions.insert(function, forms);
        let body = &self.old.functions[function.index()];
        self.copier.new.begin_function(taping);
        self.taped(body, Region { last_writes: None, position: 0, depth: 0 }, TapePosition::Stack);
        self.copier.new.end();
        self.copier.new.begin_function(reverse);
        self.reverse_taped(body, TapePosition::Stack);
        self.copier.new.end();
        forms
    }

    pub(super) fn matrix(&mut self, old: Matrix) -> Matrix {
        let [offset, rows, columns] = [old.offset, old.rows, old.columns].map(|value| self.copier.value(value));
        Matrix { buffer: self.copier.buffer(old.buffer), offset, rows, columns }
    }
}

//! The reverse pass: each statement's effect on the adjoints, last statement first.

use super::Differentiator;
use super::tape::{TapePosition, block_key, statement_key};
use crate::compiler::ir::parallel::ParallelLoop;
use crate::compiler::ir::*;
use crate::math::routines::Routine;

impl<'a> Differentiator<'a> {
    /// Brings back a taped block's values, and then reverses it.
    pub(super) fn reverse_taped(&mut self, block: &'a Block, tape_position: TapePosition) {
        let tape = self.adjoints.tapes[&block_key(block)].clone();
        let index = match (tape_position, tape.top) {
            (TapePosition::Array { index, .. }, _) => index,
            (TapePosition::Stack, top) => {
                let one = self.copier.new.int(1);
                self.lower(top.expect("both passes find the same tape_position"), one)
            }
        };
        let mut saved = tape.values.iter().peekable();
        for statement in block {
            if let Some(&(old, buffer)) = saved.next_if(|(old, _)| statement.defines() == Some(*old)) {
                let new = self.copier.new.load(buffer, index);
                self.copier.bind(old, new);
            } else if matches!(statement, Statement::Let(_)) {
                self.plain_statement(statement);
            }
            self.open_adjoint(statement);
        }
        block.iter().rev().for_each(|statement| self.reverse(statement, tape_position));
    }

    pub(super) fn reverse(&mut self, statement: &'a Statement, tape_position: TapePosition) {
        if !self.is_active(statement) {
            return;
        }
        match *statement {
            Statement::Let(value) => self.propagate(value),
            Statement::Target(value) => {
                let one = self.copier.new.real(1.0);
                self.contribute(value, one);
            }
            Statement::Store { buffer, index, value } | Statement::Accumulate { buffer, index, value } => {
                let (adjoints, index) = (self.adjoint_buffer(buffer), self.copier.value(index));
                let adjoint = self.copier.new.load(adjoints, index);
                if matches!(statement, Statement::Store { .. }) {
                    let zero = self.copier.new.real(0.0);
                    self.copier.new.store(adjoints, index, zero);
                }
                self.contribute(value, adjoint);
            }
            Statement::Allocate { buffer, length, fill: Some(fill) }
                if self.old.is_shared(buffer) || self.active.value(fill) =>
            {
                let (start, length) = (self.copier.new.int(0), self.copier.value(length));
                let total = self.drain(buffer, start, length);
                self.contribute(fill, total);
            }
            Statement::For { .. } => self.reverse_for(statement, tape_position),
            Statement::While { ref body, .. } => {
                let tape = &self.adjoints.tapes[&statement_key(statement)];
                let (top, counts) = tape.top.zip(tape.operands[0]).expect("the forward pass counted");
                let one = self.copier.new.int(1);
                let at = self.lower(top, one);
                let passes = self.copier.new.load(counts, at);
                self.copier.new.begin_count(passes);
                self.reverse_taped(body, TapePosition::Stack);
                self.copier.new.end();
            }
            Statement::If { .. } => {
                Copier::nest(self, Self::copier, statement, |this, inner| this.reverse_taped(inner, tape_position))
            }
            Statement::Call(function) => {
                let [_, reverse] = self.function(function);
                self.copier.new.push(Statement::Call(reverse));
            }
            Statement::Routine { routine, ref inputs, output } => {
                let mut primal: Vec<_> = inputs.iter().chain([&output]).map(|&matrix| self.matrix(matrix)).collect();
                self.restore_matrices(statement, &mut primal);
                let operands: Vec<_> = inputs.iter().map(|&input| (input.buffer, self.matrix(input))).collect();
                let output = (output.buffer, self.matrix(output));
                self.reverse_routine(routine, &operands, output, primal);
            }
            Statement::Solve(ref solve) => self.reverse_solve(statement, solve),
            _ => {}
        }
    }

    fn reverse_for(&mut self, statement: &'a Statement, tape_position: TapePosition) {
        let &Statement::For { index: old_index, start, end, ref body } = statement else { return };
        let passes = self.old.trip_count(start, end);
        let is_array =
            matches!(tape_position, TapePosition::Array { .. }) && self.adjoints.tapes[&block_key(body)].top.is_none();
        let (start, end) = (self.copier.value(start), self.copier.value(end));
        let new = &mut self.copier.new;
        let mut index = new.begin_for(start, end);
        // Independent passes keep their order, which vectorises better.
        if !(is_array && ParallelLoop::of(self.old, statement).is_some()) {
            let (sum, next) = (new.add(start, end), new.add_int(index, 1));
            index = new.subtract(sum, next);
        }
        let tape_position = tape_position.inside(new, passes, index, start);
        self.copier.bind(old_index, index);
        self.reverse_taped(body, tape_position);
        self.copier.new.end();
    }

    /// Operands and output come as an old buffer with a new shape. `primal` holds the inputs and then the output.
    fn reverse_routine(
        &mut self,
        routine: Routine,
        operands: &[(Buffer, Matrix)],
        output: (Buffer, Matrix),
        primal: Vec<Matrix>,
    ) {
        let output_adjoint = Matrix { buffer: self.adjoint_buffer(output.0), ..output.1 };
        for (which, &(buffer, shape)) in operands.iter().enumerate() {
            if !self.active.buffer(buffer) {
                continue;
            }
            let adjoint = Matrix { buffer: self.adjoint_buffer(buffer), ..shape };
            let (inputs, output) = (primal[..operands.len()].to_vec(), primal[operands.len()]);
            let call = RoutineAdjoint { routine, which, inputs, output, output_adjoint, adjoint };
            self.copier.new.push(Statement::RoutineAdjoint(Box::new(call)));
        }
        let size = self.copier.new.multiply(output.1.rows, output.1.columns);
        self.drain(output.0, output.1.offset, size);
    }

    /// Clears the adjoints of elements that were overwritten, and returns their sum.
    pub(super) fn drain(&mut self, buffer: Buffer, offset: Value, length: Value) -> Value {
        let adjoints = self.adjoint_buffer(buffer);
        let new = &mut self.copier.new;
        let (first, zero) = (new.int(0), new.real(0.0));
        let total = new.cell("total", zero);
        let pass = new.begin_count(length);
        let index = new.add(offset, pass);
        let adjoint = new.load(adjoints, index);
        new.accumulate(total, first, adjoint);
        new.store(adjoints, index, zero);
        new.end();
        new.get(total)
    }
}

//! What each statement reads, writes and contains, so that analyses need not know every kind.

use super::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// Visits each statement of a block in order, and then those inside it.
pub fn walk<'a>(block: &'a [Statement], visit: &mut impl FnMut(&'a Statement)) {
    for statement in block {
        visit(statement);
        for inner in statement.blocks() {
            walk(inner, visit);
        }
    }
}

impl Matrix {
    fn map(
        self,
        value: &mut impl FnMut(Value) -> Value,
        buffer: &mut impl FnMut(Buffer, Access) -> Buffer,
        access: Access,
    ) -> Self {
        Self {
            buffer: buffer(self.buffer, access),
            offset: value(self.offset),
            rows: value(self.rows),
            columns: value(self.columns),
        }
    }
}

impl RoutineAdjoint {
    /// The inputs and the output, each with whether the adjoint reads it.
    pub fn primal(&self) -> impl Iterator<Item = (Matrix, bool)> {
        let (inputs, output) = self.routine.adjoint_reads(self.which);
        self.inputs.iter().copied().zip(inputs).chain([(self.output, output)])
    }
}

impl Solve {
    /// In the order that `SolveSizes::new` takes them.
    pub fn settings(&self) -> [Value; 9] {
        [
            self.states,
            self.times,
            self.delays,
            self.relative_tolerance,
            self.absolute_tolerance,
            self.most_steps,
            self.input_length,
            self.output_length,
            self.argument_length,
        ]
    }
}

impl Statement {
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        let blocks = match self {
            Self::For { body, .. } | Self::While { body, .. } => [Some(body), None],
            Self::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            _ => [None, None],
        };
        blocks.into_iter().flatten()
    }

    pub fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        let blocks = match self {
            Self::For { body, .. } | Self::While { body, .. } => [Some(body), None],
            Self::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            _ => [None, None],
        };
        blocks.into_iter().flatten()
    }

    /// Visits this statement, and then those inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Statement)) {
        walk(std::slice::from_ref(self), visit);
    }

    pub fn functions(&self) -> impl Iterator<Item = Function> {
        let functions = match self {
            Self::Call(function) => [Some(*function), None],
            Self::Solve(solve) => [Some(solve.system), solve.sensitivity.map(|sensitivity| sensitivity.system)],
            _ => [None, None],
        };
        functions.into_iter().flatten()
    }

    pub fn defines(&self) -> Option<Value> {
        match *self {
            Self::Let(value) | Self::For { index: value, .. } | Self::Random { result: value, .. } => Some(value),
            _ => None,
        }
    }

    /// The values that this statement itself uses, leaving out its blocks.
    pub fn uses(&self, program: &Program, mut visit: impl FnMut(Value)) {
        match self {
            Self::Let(value) => program.op(*value).operands().for_each(visit),
            Self::For { start, end, .. } => [*start, *end].into_iter().for_each(visit),
            Self::If { condition, .. } => visit(*condition),
            Self::While { .. } => {}
            _ => drop(self.renamed(|value| (visit(value), value).1, |buffer, _| buffer)),
        }
    }

    /// The buffers that this statement itself touches, leaving out its blocks and the functions that it calls.
    pub fn touches(&self, program: &Program, mut visit: impl FnMut(Buffer, Access)) {
        match self {
            Self::Let(value) => {
                if let Op::Load(buffer, _) = program.op(*value) {
                    visit(buffer, Access::Read);
                }
            }
            Self::While { condition, .. } => visit(*condition, Access::Read),
            Self::For { .. } | Self::If { .. } | Self::Check { .. } => {}
            _ => drop(self.renamed(|value| value, |buffer, access| (visit(buffer, access), buffer).1)),
        }
    }

    /// A copy with other operands, for any statement but a `Let` or one with blocks.
    pub fn renamed(
        &self,
        mut value: impl FnMut(Value) -> Value,
        mut buffer: impl FnMut(Buffer, Access) -> Buffer,
    ) -> Self {
        use Access::*;
        let (v, b) = (&mut value, &mut buffer);
        match self {
            Self::Let(_) | Self::For { .. } | Self::While { .. } | Self::If { .. } => {
                unreachable!("not a simple statement")
            }
            &Self::Allocate { buffer, length, fill } => {
                Self::Allocate { buffer: b(buffer, Write), length: v(length), fill: fill.map(v) }
            }
            &Self::Store { buffer, index, value } => {
                Self::Store { buffer: b(buffer, Write), index: v(index), value: v(value) }
            }
            &Self::Accumulate { buffer, index, value } => {
                Self::Accumulate { buffer: b(buffer, Write), index: v(index), value: v(value) }
            }
            &Self::Target(value) => Self::Target(v(value)),
            Self::Check { condition, site, shown } => {
                Self::Check { condition: v(*condition), site: *site, shown: shown.iter().copied().map(v).collect() }
            }
            &Self::Call(function) => Self::Call(function),
            Self::Routine { routine, inputs, output } => Self::Routine {
                routine: *routine,
                inputs: inputs.iter().map(|input| input.map(v, b, Read)).collect(),
                output: output.map(v, b, Write),
            },
            Self::RoutineAdjoint(old) => {
                // Of what the adjoint does not read, only the shape counts.
                let mut map = |(matrix, is_read): (Matrix, bool)| match is_read {
                    true => matrix.map(v, b, Read),
                    false => matrix.map(v, &mut |unread, _| unread, Read),
                };
                let mut inputs: Vec<_> = old.primal().map(&mut map).collect();
                let output = inputs.pop().expect("the output comes last");
                let (output_adjoint, adjoint) = (old.output_adjoint.map(v, b, Read), old.adjoint.map(v, b, Write));
                Self::RoutineAdjoint(Box::new(RoutineAdjoint { inputs, output, output_adjoint, adjoint, ..**old }))
            }
            Self::Solve(old) => Self::Solve(Box::new(Solve {
                argument: b(old.argument, Write),
                argument_length: v(old.argument_length),
                result: b(old.result, Read),
                states: v(old.states),
                times: v(old.times),
                delays: v(old.delays),
                relative_tolerance: v(old.relative_tolerance),
                absolute_tolerance: v(old.absolute_tolerance),
                most_steps: v(old.most_steps),
                inputs: b(old.inputs, Read),
                input_length: v(old.input_length),
                outputs: b(old.outputs, Write),
                output_length: v(old.output_length),
                sensitivity: old.sensitivity.map(|old| Sensitivity {
                    system: old.system,
                    system_jacobian: b(old.system_jacobian, Read),
                    jacobian: old.jacobian.map(|jacobian| b(jacobian, Write)),
                }),
                ..**old
            })),
            &Self::Map { function, input, output, length } => {
                Self::Map { function, input: b(input, Read), output: b(output, Write), length: v(length) }
            }
            &Self::Random { result, draw, arguments } => Self::Random { result, draw, arguments: arguments.map(v) },
            Self::Write { channel, fragment } => {
                let fragment = match fragment {
                    Fragment::Number(number) => Fragment::Number(v(*number)),
                    text => text.clone(),
                };
                Self::Write { channel: *channel, fragment }
            }
        }
    }
}

impl Program {
    /// `main`, then each function.
    pub fn bodies(&self) -> impl Iterator<Item = &Block> {
        [&self.main].into_iter().chain(&self.functions)
    }

    pub fn walk<'a>(&'a self, mut visit: impl FnMut(&'a Statement)) {
        self.bodies().for_each(|body| walk(body, &mut visit));
    }

    /// The input's buffer and length.
    pub fn input(&self) -> Option<(Buffer, usize)> {
        (0..).map(Buffer).zip(&self.buffers).find_map(|(buffer, info)| match info.storage {
            Storage::Input(length) => Some((buffer, length)),
            _ => None,
        })
    }

    /// Whether any statement of any function passes `test`.
    pub fn any(&self, mut test: impl FnMut(&Statement) -> bool) -> bool {
        let mut found = false;
        self.walk(|statement| found = found || test(statement));
        found
    }

    pub fn has_output(&self) -> bool {
        self.buffers.iter().any(|info| matches!(info.storage, Storage::Output(_)))
    }

    pub fn is_local(&self, buffer: Buffer) -> bool {
        matches!(self.buffer(buffer).storage, Storage::Local)
    }

    pub fn is_shared(&self, buffer: Buffer) -> bool {
        matches!(self.buffer(buffer).storage, Storage::Shared)
    }

    pub fn is_read_only(&self, buffer: Buffer) -> bool {
        matches!(self.buffer(buffer).storage, Storage::Constant(_) | Storage::Input(_))
    }

    /// The buffers from outside `block` that it may read or write, each once. A call may touch any shared buffer.
    pub fn outer_buffers(&self, block: &[Statement], wanted: Access) -> Vec<Buffer> {
        let (mut touched, mut own, mut calls) = (Vec::new(), Vec::new(), false);
        walk(block, &mut |statement| {
            match statement {
                Statement::Allocate { buffer, .. } if self.is_local(*buffer) => own.push(*buffer),
                _ => calls |= statement.functions().next().is_some(),
            }
            statement.touches(self, |buffer, access| touched.extend((access == wanted).then_some(buffer)));
        });
        if calls {
            touched.extend((0..self.buffers.len() as u32).map(Buffer).filter(|&buffer| self.is_shared(buffer)));
        }
        touched.sort_unstable();
        touched.dedup();
        own.sort_unstable();
        touched.retain(|buffer| own.binary_search(buffer).is_err());
        touched
    }

    /// How often a loop runs, if that is a constant.
    pub fn trip_count(&self, start: Value, end: Value) -> Option<i64> {
        let ((from, m), (to, n)) = (self.split_offset(start), self.split_offset(end));
        let count = match (self.as_int(start), self.as_int(end)) {
            (Some(start), Some(end)) => end.checked_sub(start)?,
            _ if from == to => n.checked_sub(m)?,
            _ => return None,
        };
        Some(count.max(0))
    }
}

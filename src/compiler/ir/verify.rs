//! The rules of the IR. A program that breaks one shows a bug in the compiler.

use super::*;

/// Checks that values and buffers are defined once, used only where visible, and of the right type.
pub fn verify(program: &Program) -> Result<(), String> {
    let mut verifier = Verifier {
        program,
        values: vec![State::Unseen; program.values.len()],
        buffers: vec![State::Unseen; program.buffers.len()],
    };
    program.bodies().try_for_each(|body| verifier.block(body))
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unseen,
    Visible,
    Ended,
}

struct Verifier<'a> {
    program: &'a Program,
    values: Vec<State>,
    buffers: Vec<State>,
}

fn begin(state: &mut State) -> bool {
    std::mem::replace(state, State::Visible) == State::Unseen
}

impl Verifier<'_> {
    fn block(&mut self, block: &Block) -> Result<(), String> {
        for statement in block {
            self.head(statement).map_err(|rule| {
                let head: String = format!("{statement:?}").chars().take(200).collect();
                format!("{rule}: {head}")
            })?;
            statement.blocks().try_for_each(|inner| self.block(inner))?;
            if let Statement::For { index, .. } = statement {
                self.values[index.index()] = State::Ended;
            }
        }
        for statement in block {
            if let Some(value) = statement.defines() {
                self.values[value.index()] = State::Ended;
            }
            if let Statement::Allocate { buffer, .. } = statement {
                self.buffers[buffer.index()] = State::Ended;
            }
        }
        Ok(())
    }

    fn head(&mut self, statement: &Statement) -> Result<(), &'static str> {
        let program = self.program;
        let mut broken = None;
        statement.uses(program, |value| {
            if program.as_number(value).is_none() && self.values[value.index()] != State::Visible {
                broken = Some("a value is used where it is not visible");
            }
        });
        if statement.defines().is_some_and(|value| !begin(&mut self.values[value.index()])) {
            broken = Some("a value is defined twice");
        }
        if let Statement::Allocate { buffer, .. } = *statement
            && program.is_local(buffer)
            && !begin(&mut self.buffers[buffer.index()])
        {
            broken = Some("a local buffer is allocated twice");
        }
        statement.touches(program, |buffer, access| {
            if program.is_local(buffer) && self.buffers[buffer.index()] != State::Visible {
                broken = Some("a local buffer is used where it is not visible");
            } else if access == Access::Write && program.is_read_only(buffer) {
                broken = Some("a read-only buffer is written");
            }
        });
        broken.or((!self.is_well_typed(statement)).then_some("an operand has the wrong type")).map_or(Ok(()), Err)
    }

    fn is_well_typed(&self, statement: &Statement) -> bool {
        let program = self.program;
        let is_int = |value| program.ty(value) == Type::Int;
        let fits = |buffer, value| program.buffer(buffer).ty == program.ty(value);
        match *statement {
            Statement::Let(value) => match program.op(value) {
                Op::Constant(..) | Op::Opaque => false,
                Op::Load(_, index) => is_int(index),
                Op::Unary(Unary::Negate | Unary::Abs, _) => true,
                Op::Unary(op, a) => is_int(a) == matches!(op, Unary::Not | Unary::ToReal),
                Op::Binary(_, a, b) => is_int(a) == is_int(b),
                Op::Select(condition, a, b) => is_int(condition) && is_int(a) == is_int(b),
                op @ (Op::Special(..) | Op::Derive { .. }) => !op.operands().any(is_int),
            },
            Statement::Allocate { buffer, length, fill } => {
                is_int(length) && fill.is_none_or(|fill| fits(buffer, fill))
            }
            Statement::Store { buffer, index, value } | Statement::Accumulate { buffer, index, value } => {
                is_int(index) && fits(buffer, value)
            }
            Statement::Target(value) => !is_int(value),
            Statement::Check { condition, .. } | Statement::If { condition, .. } => is_int(condition),
            Statement::For { start, end, .. } => is_int(start) && is_int(end),
            Statement::While { condition, .. } => program.buffer(condition).ty == Type::Int,
            Statement::Random { arguments, .. } => !arguments.into_iter().any(is_int),
            _ => true,
        }
    }
}

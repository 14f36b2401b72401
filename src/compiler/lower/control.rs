//! Lowers statements. The IR has no jumps, so `return`, `break` and `continue` become branches around what follows.

use super::terms::Term;
use super::{Lowering, Result};
use crate::compiler::check::typed::{Exits, Expression, Kind, Statement, StatementKind, VariableId};
use crate::compiler::check::{Type, walk};
use crate::compiler::ir::{Binary, Buffer, Value};

/// What ends when the current statement does, so that a jump to there needs no record.
#[derive(Clone, Copy, Default)]
pub struct Tail {
    of_function: bool,
    of_pass: bool,
}

/// Whether lowered code has jumped.
#[derive(Clone, Copy, PartialEq)]
pub enum Jumped {
    No,
    Maybe,
    Yes,
}

/// What an exit cell holds after each kind of jump. Before one it holds 0.
const CONTINUED: i64 = 1;
const BROKE: i64 = 2;
const RETURNED: i64 = 3;

impl Tail {
    pub const FUNCTION: Self = Self { of_function: true, of_pass: false };
    const PASS: Self = Self { of_function: false, of_pass: true };
}

impl Lowering<'_> {
    pub(super) fn exit_cell(&mut self) -> Buffer {
        let zero = self.int(0);
        self.ir.cell("exit", zero)
    }

    pub(super) fn statements(&mut self, statements: &[Statement], tail: Tail) -> Result<Jumped> {
        self.sequence(statements, &[], tail)
    }

    /// `first`, and then each of `later`.
    fn sequence(&mut self, first: &[Statement], later: &[&[Statement]], tail: Tail) -> Result<Jumped> {
        for (position, statement) in first.iter().enumerate() {
            if self.skips_statement(statement) {
                continue;
            }
            let rest = &first[position + 1..];
            let leaves = |branch: &[Statement]| Exits::of(branch).always && Exits::of(branch).jumps();
            // When one branch always jumps, what follows belongs in the other.
            if let StatementKind::If { condition, then, otherwise } = &statement.kind
                && (leaves(then) || leaves(otherwise))
            {
                let following = [&[rest], later].concat();
                let sides = [then, otherwise].map(|side| (&side[..], if leaves(side) { &[] } else { &following[..] }));
                return self.at(statement.span, |this| this.branch(condition, sides, tail));
            }
            let is_last = rest.is_empty() && later.iter().all(|more| more.is_empty());
            match self
                .at(statement.span, |this| this.statement(statement, if is_last { tail } else { Tail::default() }))?
            {
                Jumped::No => {}
                Jumped::Maybe if !is_last => {
                    let exit = self.frame.exit.expect("code that jumps has a cell");
                    let (jump, none) = (self.ir.get(exit), self.int(0));
                    let goes_on = self.ir.binary(Binary::Equal, jump, none);
                    self.ir.begin_if(goes_on);
                    let jumped = self.at(statement.span, |this| this.sequence(rest, later, tail))?;
                    self.ir.end();
                    return Ok(if jumped == Jumped::Yes { jumped } else { Jumped::Maybe });
                }
                jumped => return Ok(jumped),
            }
        }
        later.split_first().map_or(Ok(Jumped::No), |(next, later)| self.sequence(next, later, tail))
    }

    fn branch(
        &mut self,
        condition: &Expression,
        [then, otherwise]: [(&[Statement], &[&[Statement]]); 2],
        tail: Tail,
    ) -> Result<Jumped> {
        let condition = self.condition(condition)?;
        if let Some(truth) = self.ir.as_int(condition) {
            let (first, later) = if truth == 1 { then } else { otherwise };
            return self.sequence(first, later, tail);
        }
        self.ir.begin_if(condition);
        let first = self.sequence(then.0, then.1, tail)?;
        self.ir.otherwise();
        let second = self.sequence(otherwise.0, otherwise.1, tail)?;
        self.ir.end();
        Ok(if first == second { first } else { Jumped::Maybe })
    }

    fn statement(&mut self, statement: &Statement, tail: Tail) -> Result<Jumped> {
        match &statement.kind {
            StatementKind::Block(statements) => return self.statements(statements, tail),
            StatementKind::Declare(declaration) => self.declare(declaration)?,
            StatementKind::Assign(assignment) => self.assign(assignment)?,
            StatementKind::Target(value) => self.add_to_target(value)?,
            StatementKind::Jacobian(value) => self.add_to_jacobian(value)?,
            StatementKind::Sample(sample) => self.sample(sample)?,
            StatementKind::Evaluate(call) => drop(self.expression(call)?),
            StatementKind::If { condition, then, otherwise } => {
                return self.branch(condition, [(then, &[]), (otherwise, &[])], tail);
            }
            StatementKind::For { variable, first, last: Some(last), body } => {
                return self.for_range(*variable, first, last, body);
            }
            StatementKind::For { variable, first, last: None, body } => return self.for_each(*variable, first, body),
            StatementKind::While { condition, body } => return self.while_loop(condition, body),
            StatementKind::Break => return Ok(self.jump(BROKE, false)),
            StatementKind::Continue => return Ok(self.jump(CONTINUED, tail.of_pass)),
            StatementKind::Return(value) => {
                let value = value.as_ref().map(|value| self.expression(value)).transpose()?;
                if self.ir.depth() == self.frame.depth {
                    self.frame.result = value;
                    return Ok(Jumped::Yes);
                }
                if let Some((mut slot, value)) = self.frame.slot.take().zip(value) {
                    self.fill(&mut slot, &value)?;
                    self.frame.slot = Some(slot);
                }
                return Ok(self.jump(RETURNED, tail.of_function));
            }
        }
        Ok(Jumped::No)
    }

    fn jump(&mut self, kind: i64, is_in_tail: bool) -> Jumped {
        if let Some(exit) = self.frame.exit.filter(|_| !is_in_tail) {
            let kind = self.ir.int(kind);
            self.ir.set(exit, kind);
        }
        Jumped::Yes
    }

    fn for_range(
        &mut self,
        variable: VariableId,
        first: &Expression,
        limit: &Expression,
        body: &[Statement],
    ) -> Result<Jumped> {
        let (first, last) = (self.expression(first)?, self.expression(limit)?);
        let end = self.ir.add_int(last.value(), 1);
        let moving = self.is_changed_by(limit, body).then_some(limit);
        self.for_loop(variable, [first.value(), end], moving, body, |this, index| {
            if first.taint.varies || last.taint.varies {
                this.count_pass();
            }
            Ok(this.scalar(index))
        })
    }

    fn is_changed_by(&self, expression: &Expression, statements: &[Statement]) -> bool {
        let (mut read, mut is_changed) = (expression.variables(), false);
        read.retain(|&variable| self.frame.locals.variables[variable].is_mutable);
        if !read.is_empty() {
            walk(statements, |statement, _| {
                is_changed |= matches!(&statement.kind, StatementKind::Assign(one) if read.contains(&one.variable));
            });
        }
        is_changed
    }

    /// As in Stan, a matrix is taken row by row, and each pass sees what earlier ones did to a container that is a variable.
    fn for_each(&mut self, variable: VariableId, container: &Expression, body: &[Statement]) -> Result<Jumped> {
        let is_changed = matches!(container.kind, Kind::Variable(_)) && self.is_changed_by(container, body);
        let mut items = self.expression(container)?;
        let (zero, is_matrix) = (self.int(0), items.ty == Type::MATRIX);
        let count = if is_matrix { self.length(&items.shape) } else { items.shape[0] };
        if !is_changed {
            items = self.stable(items, 1)?;
        }
        self.for_loop(variable, [zero, count], None, body, |this, position| {
            let at = match is_matrix {
                true => {
                    [Binary::Divide, Binary::Remainder].map(|op| this.ir.binary(op, position, items.shape[1])).into()
                }
                false => vec![position],
            };
            this.item(&items, &at).and_then(|item| this.stable(item, 2))
        })
    }

    /// As in Stan, a `moving` limit, which the body changes, is evaluated again after each pass.
    fn for_loop(
        &mut self,
        variable: VariableId,
        [start, end]: [Value; 2],
        moving: Option<&Expression>,
        body: &[Statement],
        item: impl FnOnce(&mut Self, Value) -> Result<Term>,
    ) -> Result<Jumped> {
        let is_entered = self.ir.binary(Binary::Less, start, end);
        if self.ir.is_zero(is_entered) {
            return Ok(Jumped::No);
        }
        let exits = Exits::of(body);
        if !exits.breaks && !exits.returns && moving.is_none() {
            let index = self.ir.begin_for(start, end);
            self.frame.bindings[variable] = Some(item(self, index)?);
            self.pass(body, None)?;
            self.ir.end();
            return Ok(Jumped::No);
        }
        let (counter, goes_on) = (self.ir.cell("counter", start), self.ir.cell("goes_on", is_entered));
        self.ir.begin_while(goes_on);
        let index = self.ir.get(counter);
        let next = self.ir.add_int(index, 1);
        let has_next = if moving.is_some() { self.int(1) } else { self.ir.binary(Binary::Less, next, end) };
        self.ir.set(counter, next);
        self.ir.set(goes_on, has_next);
        self.frame.bindings[variable] = Some(item(self, index)?);
        let jumped = self.pass(body, Some(goes_on))?;
        if let Some(limit) = moving {
            self.count_pass();
            let (last, stays) = (self.number(limit)?, self.ir.get(goes_on));
            let has_next = self.ir.binary(Binary::LessEqual, next, last);
            let has_next = self.ir.binary(Binary::And, stays, has_next);
            self.ir.set(goes_on, has_next);
        }
        self.ir.end();
        Ok(jumped)
    }

    fn while_loop(&mut self, condition: &Expression, body: &[Statement]) -> Result<Jumped> {
        let once = self.int(1);
        let goes_on = self.ir.cell("goes_on", once);
        self.ir.begin_while(goes_on);
        self.count_pass();
        let condition = self.condition(condition)?;
        self.ir.set(goes_on, condition);
        let jumped = match self.ir.as_int(condition) {
            Some(0) => Jumped::No,
            Some(_) => self.pass(body, Some(goes_on))?,
            None => {
                self.ir.begin_if(condition);
                let jumped = self.pass(body, Some(goes_on))?;
                self.ir.end();
                jumped
            }
        };
        self.ir.end();
        Ok(jumped)
    }

    /// One pass of a loop. `break` and `return` clear `goes_on`. The result is whether the function has returned.
    fn pass(&mut self, body: &[Statement], goes_on: Option<Buffer>) -> Result<Jumped> {
        let (exits, outer) = (Exits::of(body), self.frame.exit);
        let exit = exits.jumps().then(|| self.exit_cell());
        self.frame.exit = exit;
        let jumped = self.observing_pass(|this| this.statements(body, Tail::PASS))?;
        self.frame.exit = outer;
        let Some((exit, goes_on)) = exit.zip(goes_on).filter(|_| jumped != Jumped::No) else { return Ok(Jumped::No) };
        let (jump, had_next) = (self.ir.get(exit), self.ir.get(goes_on));
        let [none, broke, returned] = [0, BROKE, RETURNED].map(|kind| self.ir.int(kind));
        let stays = self.ir.binary(Binary::Less, jump, broke);
        let has_next = self.ir.select(stays, had_next, none);
        self.ir.set(goes_on, has_next);
        let Some(outer) = outer.filter(|_| exits.returns) else { return Ok(Jumped::No) };
        let has_returned = self.ir.binary(Binary::Equal, jump, returned);
        let passed_on = self.ir.select(has_returned, returned, none);
        self.ir.set(outer, passed_on);
        Ok(Jumped::Maybe)
    }
}

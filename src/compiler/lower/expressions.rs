//! Lowers expressions.

use std::sync::Arc;

use super::terms::{Label, Term, number_type};
use super::{Lowering, Result};
use crate::compiler::check::Type;
use crate::compiler::check::typed::{Builtin, Expression, Kind};
use crate::compiler::ir::{Binary, Numbers, Unary, Value};
use crate::compiler::syntax::tree::{Operator, UnaryOperator};

impl Lowering<'_> {
    pub(super) fn expression(&mut self, expression: &Expression) -> Result<Term> {
        let outer = std::mem::take(&mut self.taint);
        let mut term = self.at(expression.span, |this| this.evaluate(expression))?;
        term.taint = self.taint;
        self.taint |= outer;
        if !expression.span.is_in_library() {
            self.note_switch(expression, &term)?;
        }
        let is_literal = matches!(expression.kind, Kind::Int(_) | Kind::Real(_));
        if !expression.span.is_in_library() && !is_literal && term.label.as_ref().is_none_or(|label| label.is_part) {
            term.label = Label::of(expression.span);
        }
        Ok(term)
    }

    pub(super) fn expressions(&mut self, expressions: &[Expression]) -> Result<Vec<Term>> {
        expressions.iter().map(|expression| self.expression(expression)).collect()
    }

    pub(super) fn number(&mut self, expression: &Expression) -> Result<Value> {
        Ok(self.expression(expression)?.value())
    }

    pub(super) fn real(&mut self, expression: &Expression) -> Result<Value> {
        self.number(expression).map(|value| self.promote(value))
    }

    /// 0 or 1.
    pub(super) fn condition(&mut self, expression: &Expression) -> Result<Value> {
        let value = self.number(expression)?;
        let zero = if expression.ty.is_integer() { self.int(0) } else { self.ir.real(0.0) };
        let truth = self.ir.binary(Binary::NotEqual, value, zero);
        Ok(self.ir.refined(truth))
    }

    fn evaluate(&mut self, expression: &Expression) -> Result<Term> {
        let ty = expression.ty;
        let value = match &expression.kind {
            Kind::Int(n) => self.ir.int(*n),
            Kind::Real(x) => self.ir.real(*x),
            Kind::Text(_) => self.int(0),
            Kind::Variable(variable) => return self.variable(*variable),
            Kind::Call(callee, arguments) => {
                let arguments = self.call_arguments(expression.span, arguments)?;
                return self.call(*callee, arguments);
            }
            Kind::Builtin(builtin, arguments) => return self.builtin(*builtin, arguments, ty),
            Kind::Special(special, arguments) => {
                let arguments: Vec<_> = arguments.iter().map(|argument| self.real(argument)).collect::<Result<_>>()?;
                self.ir.special(*special, &arguments)
            }
            Kind::Draw(draw, arguments) => {
                let mut values = [self.ir.real(0.0); 2];
                for (value, argument) in values.iter_mut().zip(arguments) {
                    *value = self.real(argument)?;
                }
                self.ir.random(*draw, values)
            }
            Kind::Routine(routine, arguments) => {
                let mut inputs = self.expressions(arguments)?;
                let shape = inputs.drain(..2).map(|size| size.value()).collect();
                let inputs = inputs.into_iter().map(|input| self.matrix(input)).collect::<Result<_>>()?;
                return self.routine(*routine, inputs, shape);
            }
            Kind::Solve(solve) => return self.solve(solve, ty),
            Kind::MapRect(function, arguments) => return self.map_rect(*function, arguments),
            Kind::Unary(UnaryOperator::Not, operand) => {
                let truth = self.condition(operand)?;
                self.ir.unary(Unary::Not, truth)
            }
            Kind::Unary(operator, operand) => {
                let operand = self.expression(operand)?;
                return match operator {
                    UnaryOperator::Transpose => self.transposed(operand),
                    UnaryOperator::Negate => {
                        self.zip(ty, vec![operand], |this, x| Ok(this.signed(Unary::Negate, x[0].value())))
                    }
                    _ => Ok(operand),
                };
            }
            Kind::Binary(operator @ (Operator::And | Operator::Or), operands) => self.logic(*operator, operands)?,
            Kind::Binary(operator, operands) => {
                let operands = [self.expression(&operands[0])?, self.expression(&operands[1])?];
                return self.binary(*operator, operands, ty);
            }
            Kind::Choice(parts) => return self.choice(parts, ty),
            Kind::Index(container, indices) => {
                let container = self.expression(container)?;
                let picks = self.picks(&container, indices)?;
                return self.select(container, picks);
            }
            Kind::List(items) => return self.list(items, ty),
        };
        Ok(self.scalar(value))
    }

    /// Whether it is cheap and cannot fail, so that it may be evaluated when it is not needed.
    fn is_harmless(&self, expression: &Expression, budget: u32) -> bool {
        let all = |parts: &[Expression]| budget > 0 && parts.iter().all(|part| self.is_harmless(part, budget - 1));
        match &expression.kind {
            Kind::Int(_) | Kind::Real(_) | Kind::Variable(_) => true,
            _ if !expression.ty.is_scalar() => false,
            Kind::Unary(_, operand) => all(std::slice::from_ref(operand)),
            Kind::Binary(operator, operands) => {
                let is_checked = match operator {
                    Operator::Add | Operator::Subtract => {
                        expression.ty.is_integer() && !expression.span.is_in_library()
                    }
                    Operator::And | Operator::Or => false,
                    Operator::Power | Operator::PowerElements => true,
                    _ => expression.ty.is_integer() && !operator.is_comparison(),
                };
                !is_checked && operands[0].ty.is_scalar() && all(&operands[..])
            }
            Kind::Builtin(builtin, arguments) => {
                use Builtin::*;
                (builtin.measures() || matches!(builtin, Abs | Floor | Ceil | Min | Max | Select | Times | IsData))
                    && all(arguments)
            }
            Kind::Call(callee, arguments) => {
                let function = self.functions.instance(callee.function);
                let is_constant = arguments.is_empty() && !function.name().ends_with("_rng");
                function.is_in_library()
                    && (is_constant || matches!(function.name(), "is_nan" | "is_inf"))
                    && all(arguments)
            }
            _ => false,
        }
    }

    fn logic(&mut self, operator: Operator, [first, second]: &[Expression; 2]) -> Result<Value> {
        let first = self.condition(first)?;
        let goes_on = if operator == Operator::And { first } else { self.ir.unary(Unary::Not, first) };
        match self.ir.as_int(goes_on) {
            Some(0) => Ok(first),
            Some(_) => self.condition(second),
            None if self.is_harmless(second, 8) => {
                let second = self.condition(second)?;
                Ok(self.ir.binary(if operator == Operator::And { Binary::And } else { Binary::Or }, first, second))
            }
            None => {
                let cell = self.ir.cell("truth", first);
                self.ir.begin_if(goes_on);
                let second = self.condition(second)?;
                self.ir.set(cell, second);
                self.ir.end();
                let (truth, zero) = (self.ir.get(cell), self.int(0));
                Ok(self.ir.binary(Binary::NotEqual, truth, zero))
            }
        }
    }

    fn choice(&mut self, [condition, then, otherwise]: &[Expression; 3], ty: Type) -> Result<Term> {
        let side = |this: &mut Self, side: &Expression| this.expression(side).and_then(|term| this.coerced(term, ty));
        let condition = self.condition(condition)?;
        if self.ir.as_int(condition).is_none()
            && ty.is_scalar()
            && self.is_harmless(then, 1)
            && self.is_harmless(otherwise, 1)
        {
            let (then, otherwise) = (side(self, then)?.value(), side(self, otherwise)?.value());
            let value = self.ir.select(condition, then, otherwise);
            return Ok(self.scalar(value));
        }
        self.either(condition, ty, |this| side(this, then), |this| side(this, otherwise))
    }

    /// Runs only the side that the condition chooses.
    pub(super) fn either(
        &mut self,
        condition: Value,
        ty: Type,
        then: impl FnOnce(&mut Self) -> Result<Term>,
        otherwise: impl FnOnce(&mut Self) -> Result<Term>,
    ) -> Result<Term> {
        if let Some(truth) = self.ir.as_int(condition) {
            return if truth == 1 { then(self) } else { otherwise(self) };
        }
        let mut slot = self.slot(ty);
        self.ir.begin_if(condition);
        then(self).and_then(|term| self.fill(&mut slot, &term))?;
        self.ir.otherwise();
        otherwise(self).and_then(|term| self.fill(&mut slot, &term))?;
        self.ir.end();
        self.take(&slot)
    }

    fn list(&mut self, items: &[Expression], ty: Type) -> Result<Term> {
        let item_type = ty.indexed([false]);
        let items = self.expressions(items)?;
        let items: Vec<_> = items.into_iter().map(|item| self.coerced(item, item_type)).collect::<Result<_>>()?;
        let mut shape = vec![self.int(items.len())];
        shape.extend(items.iter().take(1).flat_map(|first| &first.shape));
        let bits = |item: &Term| Some(self.ir.as_number(item.is_scalar().then(|| item.value())?)?.bits());
        if let Some(bits) = items.iter().map(bits).collect() {
            let buffer = self.ir.constant("list", Arc::new(Numbers::new(number_type(ty), bits)));
            return Ok(self.whole(ty, shape, buffer));
        }
        let list = self.allocate("list", ty, shape, None);
        for (position, item) in items.iter().enumerate() {
            self.require_same_shape(&items[0], item);
            let position = self.int(position);
            self.store_item(&list, &[position], item)?;
        }
        Ok(list)
    }

    /// Stores to a position on the leading axes of a view.
    pub(super) fn store_item(&mut self, container: &Term, at: &[Value], item: &Term) -> Result<()> {
        if !item.is_scalar() {
            let place = self.item(container, at)?;
            self.require_same_shape(&place, item);
            return self.copy(&place, item);
        }
        let address = self.address(container.view(), at);
        self.ir.store(container.view().buffer, address, item.value());
        Ok(())
    }
}

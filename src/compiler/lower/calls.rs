//! Lowers calls: spreading over containers, inlining and recursion.

use super::control::Tail;
use super::slots::Slot;
use super::terms::{Label, Source, Term};
use super::{Frame, Lowering, Result};
use crate::compiler::check::typed::{Callee, Exits, FunctionId, Spread, StatementKind, argument_bit};
use crate::compiler::check::{Type, has_effects, is_density};
use crate::compiler::ir::{Buffer, Function, Statement, Value};

/// A function that calls itself, compiled for one kind of call.
pub struct Recursion {
    key: RecursionKey,
    function: Function,
    /// None for a container of data, which the function reads in place.
    arguments: Vec<Option<Slot>>,
    result: Option<Slot>,
}

#[derive(PartialEq)]
struct RecursionKey {
    function: FunctionId,
    varying: u64,
    data: Vec<Option<(Buffer, Vec<usize>)>>,
}

fn varying(arguments: &[Term]) -> u64 {
    let bits = arguments.iter().enumerate().filter(|(_, argument)| argument.taint.varies);
    bits.fold(0, |mask, (position, _)| mask | argument_bit(position))
}

impl Lowering<'_> {
    /// Resolves a call that the model does not spell out.
    pub(super) fn resolve(&mut self, name: &str, arguments: &[Term], for_user: bool) -> Result<Callee> {
        let types: Vec<_> = arguments.iter().map(|argument| argument.ty).collect();
        self.functions
            .resolve(name, &types, for_user)
            .map_err(|mismatch| mismatch.explain(name, &types, self.blame.span))
    }

    pub(super) fn call_library(&mut self, name: &str, arguments: Vec<Term>) -> Result<Term> {
        let callee = self.resolve(name, &arguments, false)?;
        self.call(callee, arguments)
    }

    /// Runs `inside` as part of a call of `function`, which failures then name.
    pub(super) fn calling<T>(
        &mut self,
        function: FunctionId,
        inside: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let (outer, instance) = (self.blame.function.clone(), self.functions.instance(function));
        let is_internal = instance.name().ends_with('_') || instance.name().ends_with("constrain");
        if outer.is_none() && instance.is_in_library() && !is_internal && !self.is_in_library() {
            self.blame.function = Some(instance);
        }
        let result = inside(self);
        self.blame.function = outer;
        result
    }

    pub(super) fn is_in_library(&self) -> bool {
        self.inlining.last().is_some_and(|&function| self.functions.instance(function).is_in_library())
    }

    /// Whether the call is a term of the likelihood. A cdf at a literal is taken to normalise a prior.
    pub(super) fn observes(&self, function: FunctionId, arguments: &[Term]) -> bool {
        let instance = self.functions.instance(function);
        let Some((variate, rest)) = arguments.split_first() else { return false };
        let is_censoring = || variate.label.is_some() && varying(rest) != 0;
        instance.has_variate()
            && !variate.taint.varies
            && (is_density(instance.name()) || is_censoring())
            && !self.is_in_library()
    }

    pub(super) fn call(&mut self, callee: Callee, arguments: Vec<Term>) -> Result<Term> {
        self.taint.is_likelihood |= self.observes(callee.function, &arguments);
        let keeps_jacobian = self.keeps_jacobian;
        self.keeps_jacobian &= !callee.drops_jacobian;
        let result = self.calling(callee.function, |this| this.spread(callee, arguments));
        self.keeps_jacobian = keeps_jacobian;
        result
    }

    fn spread(&mut self, callee: Callee, arguments: Vec<Term>) -> Result<Term> {
        let function = callee.function;
        match callee.spread {
            Spread::None => self.apply(function, arguments),
            Spread::Elements => {
                let term = self
                    .zip(callee.returns, arguments, move |this, scalars| Ok(this.apply(function, scalars)?.value()))?;
                // Side effects happen once and now, however the result is read.
                if has_effects(self.functions.instance(function).name()) { self.copied(&term) } else { Ok(term) }
            }
            Spread::Sum => self.sum(|this, add| {
                this.rows(function, arguments, |this, row, _| {
                    this.apply(function, row).map(|term| add(this, term.value()))
                })
            }),
            Spread::Product => self.product_of_rows(function, arguments),
            Spread::Items => self.transform_items(callee, &arguments),
            Spread::Draws => self.draw_rows(callee, arguments),
        }
    }

    fn product_of_rows(&mut self, function: FunctionId, arguments: Vec<Term>) -> Result<Term> {
        let one = self.ir.real(1.0);
        let product = self.ir.cell("product", one);
        self.rows(function, arguments, |this, row, _| {
            let (factor, so_far) = (this.apply(function, row)?.value(), this.ir.get(product));
            let next = this.ir.multiply(so_far, factor);
            this.ir.set(product, next);
            Ok(())
        })?;
        let value = self.ir.get(product);
        Ok(self.scalar(value))
    }

    fn transform_items(&mut self, Callee { function, returns, .. }: Callee, arguments: &[Term]) -> Result<Term> {
        let (array, joined) = (&arguments[0], self.joined());
        let mut sizes = Some(vec![0; returns.element.rank()]);
        self.each_element(array, |this, item, _| {
            let result = this.apply(function, [&[item], &arguments[1..]].concat())?;
            sizes = this.known(&result.shape);
            this.append(&joined, &result)
        })?;
        let Some(sizes) = sizes else {
            return self.refuse("a transform of an array needs sizes that the data fix");
        };
        let shape = [&array.shape[..array.ty.dimensions], &self.ints(&sizes)].concat();
        let all = self.whole(returns, shape, joined.buffer);
        self.copied(&all)
    }

    fn draw_rows(&mut self, Callee { function, returns, .. }: Callee, arguments: Vec<Term>) -> Result<Term> {
        // A draw that is a container has the size of the distribution's vector.
        let spread = self.spread_arguments(function, &arguments);
        let mut shape: Vec<_> = self.row_count(&spread, &arguments).into_iter().collect();
        let instance = self.functions.instance(function);
        let vector = instance.parameters.iter().zip(&arguments).find(|(ty, _)| ty.is_vector());
        let size = vector.and_then(|(_, argument)| argument.shape.last().copied());
        shape.resize(returns.rank(), size.unwrap_or(shape[0]));
        let draws = self.allocate("draws", returns, shape, None);
        self.rows(function, arguments, |this, row, position| {
            this.apply(function, row).and_then(|draw| this.store_item(&draws, &[position], &draw))
        })?;
        Ok(draws)
    }

    /// Which arguments a vectorised function is spread over.
    fn spread_arguments(&self, function: FunctionId, arguments: &[Term]) -> Vec<bool> {
        let instance = self.functions.instance(function);
        arguments.iter().zip(&instance.parameters).map(|(term, ty)| term.ty.rank() > ty.rank()).collect()
    }

    /// The common size of the `spread` arguments, if there are any.
    fn row_count(&mut self, spread: &[bool], arguments: &[Term]) -> Option<Value> {
        let mut spread = arguments.iter().zip(spread).filter(|(_, is_spread)| **is_spread).map(|(term, _)| term);
        let first = spread.next()?;
        spread.for_each(|other| self.require_match(first, other, (first.shape[0], other.shape[0])));
        Some(first.shape[0])
    }

    /// Gives `body` the arguments for each row of a vectorised call, and the row's position. Other calls have one row.
    pub(super) fn rows(
        &mut self,
        function: FunctionId,
        arguments: Vec<Term>,
        body: impl FnOnce(&mut Self, Vec<Term>, Value) -> Result<()>,
    ) -> Result<()> {
        self.spread_rows(&self.spread_arguments(function, &arguments), arguments, body)
    }

    pub(super) fn spread_rows(
        &mut self,
        spread: &[bool],
        arguments: Vec<Term>,
        body: impl FnOnce(&mut Self, Vec<Term>, Value) -> Result<()>,
    ) -> Result<()> {
        let Some(count) = self.row_count(spread, &arguments) else {
            let only = self.int(0);
            return body(self, arguments, only);
        };
        let prepare = |(term, &is_spread): (Term, &bool)| if is_spread { Ok(term) } else { self.rereadable(term) };
        let arguments: Vec<_> = arguments.into_iter().zip(spread).map(prepare).collect::<Result<_>>()?;
        self.repeat(count, |this, position| {
            let item = |(term, &is_spread)| this.item(term, &[position][..usize::from(is_spread)]);
            let row = arguments.iter().zip(spread).map(item).collect::<Result<_>>()?;
            body(this, row, position)
        })
    }

    /// Calls a function with arguments that fit its own parameters.
    pub(super) fn apply(&mut self, function: FunctionId, arguments: Vec<Term>) -> Result<Term> {
        let function = self.substitute(function)?;
        let instance = self.functions.instance(function);
        if let ([base, exponent], "pow", true) = (&arguments[..], instance.name(), instance.is_in_library())
            && exponent.is_scalar()
            && base.is_scalar()
            && let Some(power) = self.small_power(base.value(), exponent.value())
        {
            return Ok(self.scalar(power));
        }
        let pairs = arguments.into_iter().zip(&instance.parameters);
        let arguments = pairs.map(|(argument, &ty)| self.coerced(argument, ty)).collect::<Result<Vec<_>>>()?;
        if self.inlining.contains(&function) {
            self.recurse(function, arguments)
        } else {
            self.inline(function, arguments)
        }
    }

    fn inline(&mut self, function: FunctionId, arguments: Vec<Term>) -> Result<Term> {
        let body = self.functions.body(function)?;
        let mut frame = Frame::new(&body.locals, varying(&arguments), self.ir.depth());
        for (position, mut argument) in arguments.into_iter().enumerate() {
            let span = body.locals.variables[position].span;
            if argument.label.is_none() && !span.is_in_library() {
                argument.label = Label::of(span);
            }
            frame.bindings[position] =
                Some(if body.locals.reads[position] > 1 { self.rereadable(argument)? } else { argument });
        }
        let before_return = match body.statements.split_last() {
            Some((last, rest)) if matches!(last.kind, StatementKind::Return(_)) => rest,
            _ => &body.statements,
        };
        if Exits::of(before_return).returns {
            frame.exit = Some(self.exit_cell());
            frame.slot = (body.returns != Type::VOID).then(|| self.slot(body.returns));
        }
        let (caller, mut taint) = (std::mem::replace(&mut self.frame, frame), self.taint);
        self.inlining.push(function);
        self.statements(&body.statements, Tail::FUNCTION)?;
        self.inlining.pop();
        // Whatever the body read, the result depends on the parameters only through the arguments or `target()`.
        taint.is_likelihood |= self.taint.is_likelihood;
        taint.varies |= self.taint.varies && self.context.program.reads_target;
        self.taint = taint;
        let Frame { result, slot, .. } = std::mem::replace(&mut self.frame, caller);
        let result = match (result, slot) {
            (Some(result), _) => self.coerced(result, body.returns)?,
            (None, Some(slot)) => self.take(&slot)?,
            (None, None) => self.unreached(body.returns)?,
        };
        Ok(Term { label: None, ..result })
    }

    /// The buffer and shape of a container that is all of some data.
    pub(super) fn whole_constant(&mut self, term: &Term) -> Option<(Buffer, Vec<usize>)> {
        let Source::View(view) = &term.source else { return None };
        let (length, shape) = (self.ir.contents(view.buffer)?.bits.len(), self.known(&term.shape)?);
        let is_whole = self.ir.is_zero(view.offset) && shape.iter().product::<usize>() == length;
        (is_whole && self.is_contiguous(term)).then_some((view.buffer, shape))
    }

    /// Arguments and results pass through shared buffers, which each side copies before it can call again.
    fn recurse(&mut self, function: FunctionId, arguments: Vec<Term>) -> Result<Term> {
        let data = arguments.iter().map(|argument| self.whole_constant(argument)).collect();
        let key = RecursionKey { function, varying: varying(&arguments), data };
        let known = self.recursions.iter().position(|recursion| recursion.key == key);
        let position = known.map_or_else(|| self.compile_recursion(key, &arguments), Ok)?;
        let Recursion { function, arguments: slots, result, .. } = &self.recursions[position];
        let (function, slots, result) = (*function, slots.clone(), result.clone());
        for (mut slot, argument) in slots.into_iter().zip(&arguments).filter_map(|(slot, term)| Some((slot?, term))) {
            self.fill(&mut slot, argument)?;
        }
        self.ir.push(Statement::Call(function));
        match result {
            Some(slot) => self.take(&slot),
            None => self.unreached(Type::VOID),
        }
    }

    fn compile_recursion(&mut self, key: RecursionKey, arguments: &[Term]) -> Result<usize> {
        let (id, data, position) = (key.function, key.data.clone(), self.recursions.len());
        let returns = self.functions.body(id)?.returns;
        let slots: Vec<_> =
            data.iter().zip(arguments).map(|(data, term)| data.is_none().then(|| self.shared_slot(term.ty))).collect();
        let (function, result) =
            (self.ir.declare_function(), (returns != Type::VOID).then(|| self.shared_slot(returns)));
        self.recursions.push(Recursion { key, function, arguments: slots.clone(), result: result.clone() });

        self.ir.begin_function(function);
        let mut received = Vec::new();
        for ((slot, data), original) in slots.iter().zip(data).zip(arguments) {
            let term = match data {
                Some((buffer, shape)) => self.constant_view(original.ty, buffer, &shape),
                None => self.take(slot.as_ref().expect("what is not data has a slot"))?,
            };
            received.push(Term { taint: original.taint, ..term });
        }
        let value = self.inline(id, received)?;
        if let Some(mut slot) = result {
            self.fill(&mut slot, &value)?;
        }
        self.ir.end();
        Ok(position)
    }
}

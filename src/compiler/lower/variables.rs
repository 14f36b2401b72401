//! Declarations, reads and assignments.
//!
//! A mutable variable has a buffer. Any other only names a term, which stays lazy if it is read once.

use super::indexing::Pick;
use super::terms::{Label, MOVED, Term};
use super::{Goal, Lowering, Result};
use crate::compiler::check::typed::{
    Assignment, Builtin, Callee, Declaration, Expression, Kind, Spread, VariableId, Version,
};
use crate::compiler::ir::{Buffer, Unary, Value};
use crate::compiler::syntax::tree::{Form, Operator};

impl Lowering<'_> {
    pub(super) fn variable(&mut self, variable: VariableId) -> Result<Term> {
        let term = self.binding(variable);
        let varies = self.frame.locals.variables[variable].depends & self.frame.varying != 0;
        self.taint |= super::Taint { varies, ..term.taint };
        if term.is_scalar() { self.copied(&term) } else { Ok(term) }
    }

    /// Data are brought into the program when they are first used.
    pub(super) fn binding(&mut self, variable: VariableId) -> Term {
        if self.frame.bindings[variable].is_none() {
            let (context, locals) = (self.context, self.frame.locals.clone());
            let declared = &locals.variables[variable];
            let term = self.import(&declared.name, declared.ty, &context.constants[&variable]);
            self.bind(variable, term);
        }
        self.frame.bindings[variable].clone().expect("it has just been bound")
    }

    /// A library's variable keeps its value's name, since its own means nothing to the user.
    pub(super) fn bind(&mut self, variable: VariableId, mut term: Term) {
        let span = self.frame.locals.variables[variable].span;
        if !span.is_in_library() {
            term.label = Label::of(span);
        }
        self.frame.bindings[variable] = Some(term);
    }

    /// In a form that later assignments leave alone, and that suits being read this many times.
    pub(super) fn stable(&mut self, term: Term, reads: u8) -> Result<Term> {
        match () {
            () if term.reads().iter().any(|buffer| self.frame.mutable.binary_search(buffer).is_ok()) => {
                self.copied(&term)
            }
            () if reads > 1 => self.rereadable(term),
            () => Ok(term),
        }
    }

    fn name_value(&mut self, variable: VariableId, version: Version, term: Term) -> Result<()> {
        let term = self.stable(term, self.frame.locals.reads[version])?;
        self.bind(variable, term);
        Ok(())
    }

    /// A lazy value that nothing reads must still reject where a function in it is outside its domain.
    fn check_unread(&mut self, version: Version, value: &Expression, term: &Term) -> Result<()> {
        let mut has_calls = false;
        if self.frame.locals.reads[version] == 0 && matches!(self.goal, Goal::Density(_)) && !value.span.is_in_library()
        {
            value.visit(&mut |part| {
                has_calls |= matches!(
                    part.kind,
                    Kind::Call(Callee { spread: Spread::Elements, .. }, _) | Kind::Builtin(Builtin::Log1p, _)
                );
                !has_calls
            });
        }
        if has_calls { self.each(term, |this, at| this.element(term, at).map(drop)) } else { Ok(()) }
    }

    pub(super) fn declared_shape(&mut self, declaration: &Declaration) -> Result<Vec<Value>> {
        let context = self.context;
        if let Some(shape) = context.shapes.get(&declaration.variable).filter(|_| self.inlining.is_empty()) {
            return Ok(self.ints(shape));
        }
        let shape: Vec<_> = declaration.sizes.iter().map(|size| self.number(size)).collect::<Result<_>>()?;
        let locals = self.frame.locals.clone();
        let declared = &locals.variables[declaration.variable];
        self.require_valid_shape(&shape, if declared.span.is_in_library() { "the result" } else { &declared.name });
        Ok(shape)
    }

    pub(super) fn declare(&mut self, declaration: &Declaration) -> Result<()> {
        let (locals, variable) = (self.frame.locals.clone(), declaration.variable);
        let declared = &locals.variables[variable];
        let (ty, shape) = (declared.ty, self.declared_shape(declaration)?);
        let (unset, first_new) = (self.unset(ty), self.ir.buffers.len());
        let value = declaration.value.as_ref().filter(|_| !self.is_undrawn(variable));
        let mut term = match value {
            Some(value) => self.expression(value)?,
            None if declared.is_mutable && !shape.is_empty() => {
                self.allocate(&declared.name, ty, shape.clone(), Some(unset))
            }
            None => self.filled(ty, shape.clone(), unset)?,
        };
        if declaration.form != Form::Auto {
            let place = Term {
                ty,
                shape,
                label: Label::of(declared.span).filter(|_| !declared.span.is_in_library()),
                ..term.clone()
            };
            term = self.conformed(term, &place)?;
        }
        if !declared.is_mutable {
            value.map_or(Ok(()), |value| self.check_unread(declaration.version, value, &term))?;
            return self.name_value(variable, declaration.version, term);
        }
        // A buffer that was made for the value can be the variable's own.
        let is_new = |buffer: &Buffer| buffer.index() >= first_new && self.ir.is_local(*buffer);
        if !(term.reads().iter().all(is_new) && self.is_contiguous(&term)) {
            term = self.stored_as(&declared.name, &term)?;
        }
        self.frame.mutable.push(term.view().buffer);
        self.bind(variable, Term { label: None, ..term });
        Ok(())
    }

    /// With the type and shape of the place that it is assigned to. A declared size is more often a constant.
    fn conformed(&mut self, value: Term, place: &Term) -> Result<Term> {
        self.require_same_shape(place, &value);
        let sizes = place.shape.iter().zip(&value.shape);
        let shape = sizes
            .map(|(&declared, &found)| if self.ir.as_int(declared).is_some() { declared } else { found })
            .collect();
        self.coerced(Term { shape, ..value }, place.ty)
    }

    pub(super) fn assign(&mut self, assignment: &Assignment) -> Result<()> {
        let Assignment { variable, version, operator, .. } = *assignment;
        let value = self.expression(&assignment.value)?;
        let whole = self.binding(variable);
        let is_likelihood = value.taint.is_likelihood;
        if self.frame.locals.variables[variable].is_mutable {
            self.store(&whole, assignment, value)?;
        } else {
            self.check_unread(version, &assignment.value, &value)?;
            let value = match operator {
                Some(operator) => self.binary(operator, [whole.clone(), value], whole.ty)?,
                None => self.conformed(value, &whole)?,
            };
            self.name_value(variable, version, Term { label: None, taint: whole.taint, ..value })?;
        }
        self.frame.bindings[variable].iter_mut().for_each(|term| term.taint.is_likelihood |= is_likelihood);
        Ok(())
    }

    fn store(&mut self, whole: &Term, assignment: &Assignment, mut value: Term) -> Result<()> {
        let (view, mut operator) = (whole.view().clone(), assignment.operator);
        let buffer = view.buffer;
        // Indexing a container of the variable's addresses gives the addresses to store to.
        let addresses = self
            .lazy(whole.ty, whole.shape.clone(), MOVED, Vec::new(), move |this, _, at| Ok(this.address(&view, at)))?;
        let mut addresses = Term { label: whole.label.clone(), ..addresses };
        let mut may_repeat = false;
        for indices in &assignment.indices {
            let mut picks = self.picks(&addresses, indices)?;
            for pick in &mut picks {
                let Pick::List(list) = pick else { continue };
                may_repeat = true;
                if list.reads().contains(&buffer) {
                    *list = self.copied(list)?;
                }
            }
            addresses = self.select(addresses, picks)?;
        }
        // An element that is named twice is updated from its old value both times.
        if may_repeat && let Some(operator) = operator.take() {
            let old = self
                .zip(addresses.ty, vec![addresses.clone()], move |this, at| Ok(this.ir.load(buffer, at[0].value())))?;
            let new = self.binary(operator, [old, value], addresses.ty)?;
            value = self.copied(&new)?;
        }
        if value.reads().contains(&buffer) {
            value = self.copied(&value)?;
        }
        self.require_same_shape(&addresses, &value);
        let is_real = !whole.ty.is_integer();
        self.each(&addresses, |this, at| {
            let (number, address) = (this.element(&value, at)?, this.element(&addresses, at)?);
            let number = if is_real { this.promote(number) } else { number };
            match operator {
                None => this.ir.store(buffer, address, number),
                Some(Operator::Add) if is_real => this.ir.accumulate(buffer, address, number),
                Some(Operator::Subtract) if is_real => {
                    let negated = this.signed(Unary::Negate, number);
                    this.ir.accumulate(buffer, address, negated);
                }
                Some(operator) => {
                    let old = this.ir.load(buffer, address);
                    let new = this.arithmetic(operator, old, number);
                    this.ir.store(buffer, address, new);
                }
            }
            Ok(())
        })
    }
}

//! Values that are known before any parameter is: bringing them into a program, and getting them out of one.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::terms::Term;
use super::{Lowering, Result};
use crate::compiler::check::Type;
use crate::compiler::check::typed::{Expression, VariableId};
use crate::compiler::ir::{Buffer, Numbers, Program, Statement};
use crate::interface::source::Span;

#[derive(Clone, Debug)]
pub struct Constant {
    pub shape: Vec<usize>,
    /// In the order of a buffer.
    pub numbers: Arc<Numbers>,
}

/// What a model with new data keeps of a fit.
#[derive(Default)]
pub struct Fitted {
    /// The calls that read `constants` in place of the new data.
    pub calls: Vec<Span>,
    pub constants: FxHashMap<VariableId, Constant>,
}

/// A program that computes some constants.
pub struct Evaluation {
    pub program: Program,
    /// The buffers whose final contents `constants` needs.
    pub keep: Vec<Buffer>,
    /// For each constant, its sizes and then its numbers, where they are known without running.
    parts: Vec<Vec<Option<Arc<Numbers>>>>,
}

impl Evaluation {
    /// `run` is called only if folding has left something to compute, check or print.
    pub fn constants<E>(
        self,
        run: impl FnOnce(Program, &[Buffer]) -> std::result::Result<Vec<Numbers>, E>,
    ) -> std::result::Result<Vec<Constant>, E> {
        let mut has_work = !self.keep.is_empty();
        self.program.walk(|statement| {
            has_work |= matches!(statement, Statement::Check { .. } | Statement::Write { .. } | Statement::Solve(_));
        });
        let mut results = if has_work { run(self.program, &self.keep)? } else { Vec::new() }.into_iter().map(Arc::new);
        let constant = |parts: Vec<Option<Arc<Numbers>>>| {
            let mut parts: Vec<_> = parts.into_iter().filter_map(|known| known.or_else(|| results.next())).collect();
            let numbers = parts.pop().expect("every constant has numbers");
            Constant { shape: parts.iter().map(|size| size.bits[0] as usize).collect(), numbers }
        };
        Ok(self.parts.into_iter().map(constant).collect())
    }
}

impl Lowering<'_> {
    pub(super) fn constant_view(&mut self, ty: Type, buffer: Buffer, shape: &[usize]) -> Term {
        let shape = self.ints(shape);
        self.whole(ty, shape, buffer)
    }

    pub(super) fn import(&mut self, name: &str, ty: Type, constant: &Constant) -> Term {
        if let Some(number) = constant.numbers.get(0).filter(|_| constant.shape.is_empty()) {
            let value = self.ir.number(number);
            return self.scalar(value);
        }
        let buffer = self.ir.constant(name, constant.numbers.clone());
        self.constant_view(ty, buffer, &constant.shape)
    }

    /// The arguments of the call at `span`.
    pub(super) fn call_arguments(&mut self, span: Span, arguments: &[Expression]) -> Result<Vec<Term>> {
        let (fitted, locals) = (&self.context.fitted, &self.context.program.locals);
        if !fitted.calls.contains(&span) {
            return self.expressions(arguments);
        }
        let current = self.frame.bindings.clone();
        for (id, variable) in locals.variables.iter().enumerate() {
            if let Some(constant) = fitted.constants.get(&id) {
                let term = self.import(&variable.name, variable.ty, constant);
                self.bind(id, term);
            }
        }
        let terms = self.expressions(arguments);
        self.frame.bindings = current;
        terms
    }

    pub(super) fn export(mut self, terms: &[Term]) -> Result<Evaluation> {
        let (mut keep, mut parts) = (Vec::new(), Vec::new());
        for term in terms {
            let pieces: Vec<_> = term.shape.iter().map(|&size| self.scalar(size)).chain([term.clone()]).collect();
            parts.push(pieces.iter().map(|piece| self.export_numbers(piece, &mut keep)).collect::<Result<_>>()?);
        }
        Ok(Evaluation { program: self.finish(), keep, parts })
    }

    fn export_numbers(&mut self, term: &Term, keep: &mut Vec<Buffer>) -> Result<Option<Arc<Numbers>>> {
        if let Some(number) = term.is_scalar().then(|| self.ir.as_number(term.value())).flatten() {
            return Ok(Some(Arc::new(Numbers::new(number.ty(), vec![number.bits()]))));
        }
        if let Some((buffer, _)) = self.whole_constant(term) {
            return Ok(self.ir.contents(buffer).cloned());
        }
        let length = self.length(&term.shape);
        let buffer = self.shared("kept", term.ty, length);
        let place = self.whole(term.ty, term.shape.clone(), buffer);
        self.copy(&place, term)?;
        keep.push(buffer);
        Ok(None)
    }
}

impl Constant {
    /// Of an integer that has been checked as a size.
    pub fn as_size(&self) -> usize {
        self.numbers.bits[0] as usize
    }
}

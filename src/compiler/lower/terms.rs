//! Scalars and containers during lowering.
//!
//! In a buffer, an array's last index is its fastest, and a matrix is column-major.

use std::rc::Rc;

use super::{Blame, Lowering, Result, Taint};
use crate::compiler::check::{Element, Type};
use crate::compiler::ir::{self, Buffer, Matrix, Unary, Value};
use crate::compiler::syntax::with_stack;
use crate::interface::source::Span;

#[derive(Clone)]
pub struct Term {
    pub ty: Type,
    pub shape: Vec<Value>,
    pub source: Source,
    pub label: Option<Rc<Label>>,
    pub(super) taint: Taint,
}

#[derive(Clone)]
pub enum Source {
    Scalar(Value),
    View(View),
    Lazy(Rc<Lazy>),
}

#[derive(Clone)]
pub struct View {
    pub buffer: Buffer,
    pub offset: Value,
    pub strides: Vec<Value>,
}

type ElementFunction = dyn Fn(&mut Lowering, &[Value]) -> Result<Value>;

pub struct Lazy {
    element: Box<ElementFunction>,
    blame: Blame,
    /// Roughly the work for one element.
    weight: u32,
    reads: Vec<Buffer>,
}

/// What to call a value in a message: the user's text, then indices from 0.
#[derive(Clone)]
pub struct Label {
    pub span: Span,
    pub indices: Vec<Value>,
    /// It is only some slice of what the rest names.
    pub is_part: bool,
}

/// The weight of moving an element, which is not worth a buffer to avoid.
pub const MOVED: u32 = 1;
/// The weight of computing one.
pub const COMPUTED: u32 = 8;
/// Longer chains are cut, to bound the code that one read of an element emits.
const HEAVIEST: u32 = 1000;

pub fn number_type(ty: Type) -> ir::Type {
    if ty.is_integer() { ir::Type::Int } else { ir::Type::Real }
}

/// The axes from the slowest in a buffer to the fastest.
pub fn layout(ty: Type) -> Vec<usize> {
    let mut axes: Vec<_> = (0..ty.rank()).collect();
    if ty.element == Element::Matrix {
        axes.swap(ty.dimensions, ty.dimensions + 1);
    }
    axes
}

impl Label {
    pub fn of(span: Span) -> Option<Rc<Self>> {
        Some(Rc::new(Self { span, indices: Vec::new(), is_part: false }))
    }
}

impl Term {
    /// It is taken to depend on the parameters until it is known not to.
    pub fn new(ty: Type, shape: Vec<Value>, source: Source) -> Self {
        Self { ty, shape, source, label: None, taint: Taint { varies: true, is_likelihood: false } }
    }

    /// Of a scalar.
    pub fn value(&self) -> Value {
        match self.source {
            Source::Scalar(value) => value,
            _ => unreachable!("the checker lets only scalars stand here"),
        }
    }

    /// Of a term that is stored.
    pub fn view(&self) -> &View {
        match &self.source {
            Source::View(view) => view,
            _ => unreachable!("this term has been given a buffer"),
        }
    }

    pub fn is_scalar(&self) -> bool {
        self.shape.is_empty()
    }

    pub fn reads(&self) -> &[Buffer] {
        match &self.source {
            Source::Scalar(_) => &[],
            Source::View(view) => std::slice::from_ref(&view.buffer),
            Source::Lazy(lazy) => &lazy.reads,
        }
    }

    fn weight(&self) -> u32 {
        if let Source::Lazy(lazy) = &self.source { lazy.weight } else { 0 }
    }

    /// The same numbers as another type of the same rank.
    pub fn retyped(self, ty: Type) -> Self {
        Self { ty, ..self }
    }

    /// With the label and taint of `original`.
    pub fn standing_for(self, original: &Self) -> Self {
        Self { label: original.label.clone(), taint: original.taint, ..self }
    }
}

impl Lowering<'_> {
    pub(super) fn scalar(&self, value: Value) -> Term {
        let ty = if self.ir.ty(value) == ir::Type::Int { Type::INT } else { Type::REAL };
        let taint = Taint { varies: self.ir.as_number(value).is_none(), is_likelihood: false };
        Term { taint, ..Term::new(ty, Vec::new(), Source::Scalar(value)) }
    }

    pub(super) fn int(&mut self, n: usize) -> Value {
        self.ir.int(n as i64)
    }

    pub(super) fn ints(&mut self, numbers: &[usize]) -> Vec<Value> {
        numbers.iter().map(|&n| self.int(n)).collect()
    }

    pub(super) fn promote(&mut self, value: Value) -> Value {
        if self.ir.ty(value) == ir::Type::Int { self.ir.unary(Unary::ToReal, value) } else { value }
    }

    /// What an element holds before it is assigned, as in Stan.
    pub(super) fn unset(&mut self, ty: Type) -> Value {
        if ty.is_integer() { self.ir.int(i32::MIN.into()) } else { self.ir.real(f64::NAN) }
    }

    pub(super) fn is_same(&self, a: Value, b: Value) -> bool {
        a == b || self.ir.as_int(a).is_some_and(|n| self.ir.as_int(b) == Some(n))
    }

    pub(super) fn known(&self, values: &[Value]) -> Option<Vec<usize>> {
        values.iter().map(|&value| usize::try_from(self.ir.as_int(value)?).ok()).collect()
    }

    /// A term whose elements are computed from those of `inputs` where they are read. A scalar is computed now.
    pub(super) fn lazy(
        &mut self,
        ty: Type,
        shape: Vec<Value>,
        weight: u32,
        inputs: Vec<Term>,
        element: impl Fn(&mut Lowering, &[Term], &[Value]) -> Result<Value> + 'static,
    ) -> Result<Term> {
        let mut taint = Taint::default();
        inputs.iter().for_each(|input| taint |= input.taint);
        if shape.is_empty() {
            let value = element(self, &inputs, &[])?;
            return Ok(Term { taint, ..self.scalar(value) });
        }
        let weight = weight + inputs.iter().map(Term::weight).sum::<u32>();
        let reads = inputs.iter().flat_map(Term::reads).copied().collect();
        let element = Box::new(move |this: &mut Lowering, at: &[Value]| element(this, &inputs, at));
        let lazy = Lazy { element, blame: self.blame.clone(), weight, reads };
        let term = Term { taint, ..Term::new(ty, shape, Source::Lazy(Rc::new(lazy))) };
        if weight > HEAVIEST { self.copied(&term) } else { Ok(term) }
    }

    pub(super) fn filled(&mut self, ty: Type, shape: Vec<Value>, value: Value) -> Result<Term> {
        self.lazy(ty, shape, MOVED, Vec::new(), move |_, _, _| Ok(value))
    }

    /// `at` counts from 0 and is in range. A scalar is the same at any position.
    pub(super) fn element(&mut self, term: &Term, at: &[Value]) -> Result<Value> {
        match &term.source {
            Source::Scalar(value) => Ok(*value),
            Source::View(view) => {
                let address = self.address(view, at);
                Ok(self.ir.load(view.buffer, address))
            }
            Source::Lazy(lazy) => {
                let outer = std::mem::replace(&mut self.blame, lazy.blame.clone());
                let value = with_stack(|| (lazy.element)(self, at));
                self.blame = outer;
                value
            }
        }
    }

    pub(super) fn address(&mut self, view: &View, at: &[Value]) -> Value {
        // The outermost loop's term comes first, so that the partial sums are hoisted.
        let mut steps: Vec<_> = view.strides.iter().zip(at).map(|(&stride, &i)| self.ir.multiply(i, stride)).collect();
        steps.sort_by_key(|&step| self.ir.depth_of(step));
        steps.into_iter().fold(view.offset, |address, step| self.ir.add(address, step))
    }

    /// A loop from 0 up to `count`.
    pub(super) fn repeat(&mut self, count: Value, body: impl FnOnce(&mut Self, Value) -> Result<()>) -> Result<()> {
        match self.ir.as_int(count) {
            Some(..=0) => Ok(()),
            Some(1) => {
                let only = self.int(0);
                body(self, only)
            }
            _ => {
                let index = self.ir.begin_count(count);
                body(self, index)?;
                self.ir.end();
                Ok(())
            }
        }
    }

    /// Visits each position of a term, in the order of a buffer.
    pub(super) fn each(&mut self, term: &Term, mut body: impl FnMut(&mut Self, &[Value]) -> Result<()>) -> Result<()> {
        self.nest(&term.shape, &layout(term.ty), &mut term.shape.clone(), &mut body)
    }

    pub(super) fn nest(
        &mut self,
        shape: &[Value],
        axes: &[usize],
        at: &mut [Value],
        body: &mut dyn FnMut(&mut Self, &[Value]) -> Result<()>,
    ) -> Result<()> {
        let Some((&axis, inner)) = axes.split_first() else { return body(self, at) };
        self.repeat(shape[axis], |this, index| {
            at[axis] = index;
            this.nest(shape, inner, at, body)
        })
    }

    pub(super) fn length(&mut self, shape: &[Value]) -> Value {
        let one = self.int(1);
        shape.iter().fold(one, |length, &size| self.ir.multiply(length, size))
    }

    /// Strides for axes that are ordered from the slowest to the fastest.
    pub(super) fn strides(&mut self, shape: &[Value], axes: &[usize]) -> Vec<Value> {
        let mut strides = shape.to_vec();
        let mut stride = self.int(1);
        for (position, &axis) in axes.iter().enumerate().rev() {
            strides[axis] = stride;
            if position > 0 {
                stride = self.ir.multiply(stride, shape[axis]);
            }
        }
        strides
    }

    /// A term that lies in one piece from `offset` on.
    pub(super) fn laid_out(&mut self, ty: Type, shape: Vec<Value>, buffer: Buffer, offset: Value) -> Term {
        let strides = self.strides(&shape, &layout(ty));
        Term::new(ty, shape, Source::View(View { buffer, offset, strides }))
    }

    pub(super) fn whole(&mut self, ty: Type, shape: Vec<Value>, buffer: Buffer) -> Term {
        let start = self.int(0);
        self.laid_out(ty, shape, buffer, start)
    }

    pub(super) fn allocate(&mut self, name: &str, ty: Type, shape: Vec<Value>, fill: Option<Value>) -> Term {
        let length = self.length(&shape);
        let buffer = self.ir.local(name, number_type(ty), length, fill);
        self.whole(ty, shape, buffer)
    }

    /// Stores into a view of the same shape, which `from` does not read.
    pub(super) fn copy(&mut self, into: &Term, from: &Term) -> Result<()> {
        let view = into.view();
        self.each(into, |this, at| {
            let value = this.element(from, at)?;
            let value = if into.ty.is_integer() { value } else { this.promote(value) };
            let address = this.address(view, at);
            this.ir.store(view.buffer, address, value);
            Ok(())
        })
    }

    /// In a new buffer.
    pub(super) fn stored_as(&mut self, name: &str, term: &Term) -> Result<Term> {
        if term.is_scalar() {
            let value = self.element(term, &[])?;
            let cell = self.ir.cell(name, value);
            return Ok(self.whole(term.ty, Vec::new(), cell).standing_for(term));
        }
        let stored = self.allocate(name, term.ty, term.shape.clone(), None);
        self.copy(&stored, term)?;
        Ok(stored.standing_for(term))
    }

    /// Its present value, whatever is assigned later.
    pub(super) fn copied(&mut self, term: &Term) -> Result<Term> {
        if term.is_scalar() {
            let value = self.element(term, &[])?;
            return Ok(self.scalar(value).standing_for(term));
        }
        self.stored_as("temporary", term)
    }

    /// In a form that is cheap to read many times.
    pub(super) fn rereadable(&mut self, term: Term) -> Result<Term> {
        if term.weight() >= COMPUTED { self.copied(&term) } else { Ok(term) }
    }

    pub(super) fn is_contiguous(&mut self, term: &Term) -> bool {
        let Source::View(view) = &term.source else { return false };
        let wanted = self.strides(&term.shape, &layout(term.ty));
        (0..wanted.len())
            .all(|axis| self.is_same(view.strides[axis], wanted[axis]) || self.ir.as_int(term.shape[axis]) == Some(1))
    }

    pub(super) fn contiguous(&mut self, term: Term) -> Result<Term> {
        if self.is_contiguous(&term) { Ok(term) } else { self.stored_as("temporary", &term) }
    }

    /// As a routine takes it. A vector of either kind is one column.
    pub(super) fn matrix(&mut self, term: Term) -> Result<Matrix> {
        let term = self.contiguous(term)?;
        let columns = term.shape.get(1).copied().unwrap_or_else(|| self.int(1));
        Ok(Matrix { buffer: term.view().buffer, offset: term.view().offset, rows: term.shape[0], columns })
    }

    /// As a type that the checker has found it to fit.
    pub(super) fn coerced(&mut self, term: Term, ty: Type) -> Result<Term> {
        if !term.ty.is_integer() || ty.is_integer() {
            return Ok(term.retyped(ty));
        }
        let label = term.label.clone();
        let promoted = self.lazy(ty, term.shape.clone(), MOVED, vec![term], |this, inputs, at| {
            let value = this.element(&inputs[0], at)?;
            Ok(this.promote(value))
        })?;
        Ok(Term { label, ..promoted })
    }

    /// Applies a function to the scalars at each position of terms that have one shape, or none.
    pub(super) fn zip(
        &mut self,
        ty: Type,
        inputs: Vec<Term>,
        function: impl Fn(&mut Lowering, Vec<Term>) -> Result<Value> + 'static,
    ) -> Result<Term> {
        let mut containers = inputs.iter().filter(|input| !input.is_scalar());
        let Some(first) = containers.next() else {
            let value = function(self, inputs)?;
            return Ok(self.scalar(value));
        };
        containers.for_each(|other| self.require_same_shape(first, other));
        self.lazy(ty, first.shape.clone(), COMPUTED, inputs, move |this, inputs, at| {
            let scalars =
                inputs.iter().map(|input| this.item(input, &at[..input.shape.len()])).collect::<Result<_>>()?;
            let value = function(this, scalars)?;
            Ok(if ty.is_integer() { value } else { this.promote(value) })
        })
    }
}

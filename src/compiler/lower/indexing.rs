//! Indexing and the other rearrangements, none of which moves a number.

use std::rc::Rc;

use super::terms::{Label, MOVED, Source, Term, View};
use super::{Lowering, Result};
use crate::compiler::check::Type;
use crate::compiler::check::typed::Index;
use crate::compiler::ir::{Binary, Failure, Value};

/// What is taken from one axis. Positions count from 0 and have been checked, except in a list.
#[derive(Clone)]
pub enum Pick {
    At(Value),
    Range { start: Value, count: Value },
    List(Term),
}

impl Lowering<'_> {
    /// Evaluates and checks the indices in one pair of brackets.
    pub(super) fn picks(&mut self, container: &Term, indices: &[Index]) -> Result<Vec<Pick>> {
        indices.iter().enumerate().map(|(axis, index)| self.pick(container, axis, index)).collect()
    }

    fn pick(&mut self, container: &Term, axis: usize, index: &Index) -> Result<Pick> {
        match index {
            Index::At(position) => {
                let position = self.expression(position)?;
                if !position.is_scalar() {
                    return Ok(Pick::List(position));
                }
                let origin =
                    Some(&position).filter(|term| term.label.as_ref().is_some_and(|label| !label.indices.is_empty()));
                self.require_index(container, axis, position.value(), origin);
                Ok(Pick::At(self.ir.add_int(position.value(), -1)))
            }
            Index::Range(first, last) => {
                let (zero, one, size) = (self.int(0), self.int(1), container.shape[axis]);
                let first = first.as_ref().map_or(Ok(one), |first| self.number(first))?;
                let last = last.as_ref().map_or(Ok(size), |last| self.number(last))?;
                if (first, last) == (one, size) {
                    return Ok(Pick::Range { start: zero, count: size });
                }
                let is_empty = self.ir.binary(Binary::Less, last, first);
                let ends =
                    [self.ir.binary(Binary::LessEqual, one, first), self.ir.binary(Binary::LessEqual, last, size)];
                let is_inside = self.all(ends);
                let is_valid = self.ir.binary(Binary::Or, is_empty, is_inside);
                self.require(is_valid, Failure::Fatal, |this| {
                    let (first, last) = (this.show(first), this.show(last));
                    format!("the range {first}:{last} is out of range: {}", this.size_of(container, "the container"))
                });
                let start = self.ir.add_int(first, -1);
                let count = self.ir.subtract(last, start);
                // An empty range may lie anywhere, but a view must start inside its buffer.
                let is_empty = self.ir.as_int(count).map_or(is_empty, |count| if count > 0 { zero } else { one });
                Ok(Pick::Range {
                    start: self.ir.select(is_empty, zero, start),
                    count: self.ir.select(is_empty, zero, count),
                })
            }
        }
    }

    /// What single positions on the leading axes select.
    pub(super) fn item(&mut self, container: &Term, at: &[Value]) -> Result<Term> {
        if at.is_empty() {
            return Ok(container.clone());
        }
        self.select(container.clone(), at.iter().copied().map(Pick::At).collect())
    }

    pub(super) fn select(&mut self, mut container: Term, mut picks: Vec<Pick>) -> Result<Term> {
        let ty = container.ty.indexed(picks.iter().map(|pick| !matches!(pick, Pick::At(_))));
        let (label, taint) = (container.label.as_deref().map(|label| narrowed(label, &picks)), container.taint);
        let start = self.int(0);
        picks.extend(container.shape[picks.len()..].iter().map(|&count| Pick::Range { start, count }));
        let (mut shape, mut lists) = (Vec::new(), Vec::new());
        for pick in &picks {
            match pick {
                Pick::At(_) => {}
                Pick::Range { count, .. } => shape.push(*count),
                Pick::List(list) => {
                    shape.push(list.shape[0]);
                    lists.push(list.clone());
                }
            }
        }
        let part = if let (Source::View(view), [], 1..) = (&container.source, &lists[..], shape.len()) {
            let (mut corner, mut strides) = (Vec::new(), Vec::new());
            for (pick, &stride) in picks.iter().zip(&view.strides) {
                let (Pick::At(start) | Pick::Range { start, .. }) = *pick else { continue };
                corner.push(start);
                strides.extend(matches!(pick, Pick::Range { .. }).then_some(stride));
            }
            Term::new(
                ty,
                shape,
                Source::View(View { buffer: view.buffer, offset: self.address(view, &corner), strides }),
            )
        } else {
            if !lists.is_empty() {
                container = self.rereadable(container)?;
            }
            lists.insert(0, container);
            self.lazy(ty, shape, MOVED, lists, move |this, inputs, at| {
                let at = this.original_position(&inputs[0], &picks, at)?;
                this.element(&inputs[0], &at)
            })?
        };
        Ok(Term { label, taint, ..part })
    }

    fn original_position(&mut self, container: &Term, picks: &[Pick], at: &[Value]) -> Result<Vec<Value>> {
        let mut kept = at.iter().copied();
        let mut next = || kept.next().expect("each kept axis has a position");
        let position = |(axis, pick): (usize, &Pick)| match pick {
            Pick::At(position) => Ok(*position),
            Pick::Range { start, .. } => Ok(self.ir.add(*start, next())),
            Pick::List(list) => {
                let index = self.item(list, &[next()])?;
                self.require_index(container, axis, index.value(), Some(&index));
                Ok(self.ir.add_int(index.value(), -1))
            }
        };
        picks.iter().enumerate().map(position).collect()
    }

    pub(super) fn transposed(&mut self, mut term: Term) -> Result<Term> {
        if term.ty != Type::MATRIX {
            let ty = term.ty.transposed();
            return Ok(term.retyped(ty));
        }
        let shape = vec![term.shape[1], term.shape[0]];
        if let Source::View(view) = &mut term.source {
            view.strides.reverse();
            return Ok(Term { shape, label: None, ..term });
        }
        self.lazy(Type::MATRIX, shape, MOVED, vec![term], |this, inputs, at| this.element(&inputs[0], &[at[1], at[0]]))
    }

    /// An array of `count` copies.
    pub(super) fn repeated(&mut self, term: Term, count: Value) -> Result<Term> {
        let (ty, shape) = (term.ty.array(), [&[count], &term.shape[..]].concat());
        self.require_valid_shape(&shape, "the result");
        let term = self.rereadable(term)?;
        self.lazy(ty, shape, MOVED, vec![term], |this, inputs, at| this.element(&inputs[0], &at[1..]))
    }

    /// The same numbers, in the order of a buffer, in another shape.
    pub(super) fn reshaped(&mut self, term: Term, ty: Type, shape: Vec<Value>) -> Result<Term> {
        if term.shape.len() == 1 && shape.len() == 1 {
            return self.coerced(term, ty);
        }
        let promoted = if ty.is_integer() { term.ty } else { term.ty.promoted() };
        let term = self.coerced(term, promoted)?;
        let term = self.contiguous(term)?;
        Ok(self.laid_out(ty, shape, term.view().buffer, term.view().offset))
    }

    /// Joins two terms along their first axis.
    pub(super) fn concatenated(&mut self, ty: Type, parts: [&Term; 2]) -> Result<Term> {
        let [a, b] = parts;
        let (zero, mut shape) = (self.int(0), a.shape.clone());
        shape[0] = self.ir.add(a.shape[0], b.shape[0]);
        // An empty array says nothing of its elements' sizes.
        let is_empty =
            parts.map(|part| if ty.dimensions > 0 { self.ir.binary(Binary::Equal, part.shape[0], zero) } else { zero });
        for (axis, size) in shape.iter_mut().enumerate().skip(1) {
            let other = self.ir.select(is_empty[1], *size, b.shape[axis]);
            *size = self.ir.select(is_empty[0], other, *size);
            self.require_match(a, b, (*size, other));
        }
        let joined = self.allocate("joined", ty, shape, None);
        for (part, start) in [(a, zero), (b, a.shape[0])] {
            let place = self.select(joined.clone(), vec![Pick::Range { start, count: part.shape[0] }])?;
            self.copy(&place, part)?;
        }
        Ok(joined)
    }
}

fn narrowed(label: &Label, picks: &[Pick]) -> Rc<Label> {
    let mut label = label.clone();
    for pick in picks {
        match pick {
            Pick::At(position) if !label.is_part => label.indices.push(*position),
            _ => label.is_part = true,
        }
    }
    Rc::new(label)
}

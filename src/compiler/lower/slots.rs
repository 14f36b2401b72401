//! Carries a value out of a branch, or into and out of a function that is not inlined.

use rustc_hash::FxHashMap;

use super::terms::{Term, number_type};
use super::{Lowering, Result};
use crate::compiler::check::Type;
use crate::compiler::ir::{self, Block, Buffer, Program, Statement, Storage, Value};

#[derive(Clone)]
pub struct Slot {
    ty: Type,
    buffer: Buffer,
    /// A cell for each size.
    sizes: Vec<Buffer>,
    /// For a branch's result, how many blocks are open around the branch.
    depth: Option<usize>,
    /// Once it is filled, each size that is the same in every filling and that the reader can see.
    agreed: Option<Vec<Option<Value>>>,
}

/// Reals that are gathered piece by piece.
pub struct Joined {
    pub buffer: Buffer,
    /// A cell for how many there are so far.
    pub length: Buffer,
}

impl Lowering<'_> {
    pub(super) fn joined(&mut self) -> Joined {
        let zero = self.int(0);
        Joined { buffer: self.shared("joined", Type::REAL, zero), length: self.ir.cell("length", zero) }
    }

    pub(super) fn append(&mut self, joined: &Joined, piece: &Term) -> Result<()> {
        let mut length = self.ir.get(joined.length);
        let place = self.next_part(piece.ty, piece.shape.clone(), joined.buffer, &mut length);
        self.ir.push(Statement::Allocate { buffer: joined.buffer, length, fill: None });
        self.ir.set(joined.length, length);
        self.copy(&place, piece)
    }

    /// For the result of branches that start here.
    pub(super) fn slot(&mut self, ty: Type) -> Slot {
        let (zero, unset) = (self.int(0), self.unset(ty));
        let buffer = if ty.rank() == 0 {
            self.ir.cell("result", unset)
        } else {
            // Marks where `localize` may allocate it.
            let buffer = self.ir.declare("result", number_type(ty), Storage::Shared);
            self.ir.push(Statement::Allocate { buffer, length: zero, fill: None });
            self.settled_slots.insert(buffer, None);
            buffer
        };
        let sizes = (0..ty.rank()).map(|_| self.ir.cell("size", zero)).collect();
        Slot { ty, buffer, sizes, depth: Some(self.ir.depth()), agreed: None }
    }

    /// A buffer of zeros that every function sees.
    pub(super) fn shared(&mut self, name: &str, ty: Type, length: Value) -> Buffer {
        let buffer = self.ir.declare(name, number_type(ty), Storage::Shared);
        let fill = Some(if ty.is_integer() { self.int(0) } else { self.ir.real(0.0) });
        self.ir.push(Statement::Allocate { buffer, length, fill });
        buffer
    }

    pub(super) fn shared_zeros(&mut self, name: &str, ty: Type, length: usize) -> Buffer {
        let length = self.int(length);
        self.shared(name, ty, length)
    }

    /// One that every function sees.
    pub(super) fn shared_slot(&mut self, ty: Type) -> Slot {
        let buffer = self.ir.declare("passed", number_type(ty), Storage::Shared);
        let sizes = (0..ty.rank()).map(|_| self.ir.declare("size", ir::Type::Int, Storage::Shared)).collect();
        Slot { ty, buffer, sizes, depth: None, agreed: None }
    }

    pub(super) fn fill(&mut self, slot: &mut Slot, term: &Term) -> Result<()> {
        let one = self.int(1);
        for (&cell, &size) in slot.sizes.iter().zip(&term.shape) {
            if slot.depth.is_none() {
                self.ir.push(Statement::Allocate { buffer: cell, length: one, fill: None });
            }
            self.ir.set(cell, size);
        }
        let is_visible = |&size: &Value| self.ir.as_int(size).is_some() || Some(self.ir.depth_of(size)) <= slot.depth;
        let agreed = slot.agreed.get_or_insert_with(|| term.shape.iter().map(|&size| Some(size)).collect());
        for (agreed, &size) in agreed.iter_mut().zip(&term.shape) {
            *agreed = agreed.filter(|&other| is_visible(&size) && self.is_same(size, other));
        }
        if !self.ir.is_local(slot.buffer) {
            let length = self.length(&term.shape);
            self.ir.push(Statement::Allocate { buffer: slot.buffer, length, fill: None });
        }
        let place = self.whole(slot.ty, term.shape.clone(), slot.buffer);
        self.copy(&place, term)
    }

    /// The contents, valid until the slot is filled again.
    pub(super) fn peek(&mut self, slot: &Slot) -> Result<Term> {
        let agreed = |axis: usize| slot.agreed.as_ref().and_then(|agreed| agreed[axis]);
        let shape =
            (0..slot.sizes.len()).map(|axis| agreed(axis).unwrap_or_else(|| self.ir.get(slot.sizes[axis]))).collect();
        let term = self.whole(slot.ty, shape, slot.buffer);
        if term.is_scalar() { self.copied(&term) } else { Ok(term) }
    }

    pub(super) fn take(&mut self, slot: &Slot) -> Result<Term> {
        if slot.depth.is_some() && slot.agreed.is_none() {
            return self.unreached(slot.ty);
        }
        let term = self.peek(slot)?;
        if slot.depth.is_some() && !term.is_scalar() && self.known(&term.shape).is_some() {
            let length = self.length(&term.shape);
            self.settled_slots.insert(slot.buffer, Some(length));
            return Ok(term);
        }
        self.settled_slots.remove(&slot.buffer);
        self.copied(&term)
    }

    /// Stands for the result of code that always fails.
    pub(super) fn unreached(&mut self, ty: Type) -> Result<Term> {
        let (shape, unset) = (vec![self.int(0); ty.rank()], self.unset(ty));
        self.filled(ty, shape, unset)
    }
}

/// Makes local each slot whose length proved constant, allocating it once before the branch, and drops unused ones.
pub fn localize(program: &mut Program, mut lengths: FxHashMap<Buffer, Option<Value>>) {
    fn rewrite(block: &mut Block, lengths: &mut FxHashMap<Buffer, Option<Value>>) {
        block.retain_mut(|statement| {
            statement.blocks_mut().for_each(|inner| rewrite(inner, lengths));
            let Statement::Allocate { buffer, length, .. } = statement else { return true };
            lengths.get_mut(buffer).is_none_or(|first| first.take().map(|known| *length = known).is_some())
        });
    }
    if lengths.is_empty() {
        return;
    }
    lengths.keys().for_each(|buffer| program.buffers[buffer.index()].storage = Storage::Local);
    program.functions.iter_mut().chain([&mut program.main]).for_each(|body| rewrite(body, &mut lengths));
}

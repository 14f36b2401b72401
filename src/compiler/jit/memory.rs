//! Allocating, reading and writing buffers.

use std::mem::offset_of;

use cranelift::codegen::ir::StackSlot;
use cranelift::prelude::types::{F64, F64X2, I64};
use cranelift::prelude::{
    self as clif, FunctionBuilder, InstBuilder, IntCC, MemFlagsData, StackSlotData, StackSlotKind,
};

use super::control::{Form, Translator};
use super::layout::Home;
use super::machine::{self, HeapSlot, Machine};
use crate::compiler::ir::*;

pub const ALIGNED: MemFlagsData = MemFlagsData::trusted();
/// A pair of elements need not start at a multiple of 16 bytes.
const UNALIGNED: MemFlagsData = MemFlagsData::new().with_notrap();
/// The longest buffer that is filled without a call.
const MOST_FILLED_INLINE: i64 = 32;

/// What stands for a local buffer since its `Allocate`.
#[derive(Clone)]
pub enum Local {
    Registers(Vec<clif::Variable>),
    Stack(StackSlot),
    Heap(clif::Value),
}

/// What a variable holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Int,
    Real,
    /// A paired loop's sum.
    Sum,
}

impl Translator<'_> {
    pub(super) fn variable(&mut self, role: Role, number: usize) -> clif::Variable {
        let declare = || self.code.declare_var(if role == Role::Int { I64 } else { F64X2 });
        *self.variables.entry((role, number)).or_insert_with(declare)
    }

    pub(super) fn stack_slot(code: &mut FunctionBuilder, elements: usize) -> StackSlot {
        code.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 8 * elements.max(1) as u32, 4))
    }

    fn field(&mut self, of: clif::Value, offset: usize) -> clif::Value {
        self.code.ins().load(I64, ALIGNED, of, offset as i32)
    }

    /// A table of slots, and the offset in it of a buffer's.
    fn slot(&mut self, buffer: Buffer) -> (clif::Value, usize) {
        match self.layout.homes[buffer.index()] {
            Home::Global(at) => {
                (self.field(self.machine, offset_of!(Machine, global_slots)), at * size_of::<HeapSlot>())
            }
            Home::Frame(at) => (self.frame, at * size_of::<HeapSlot>()),
            _ => unreachable!("the buffer has no slot"),
        }
    }

    /// The address of a buffer that is in memory.
    pub(super) fn start(&mut self, buffer: Buffer) -> clif::Value {
        match (&self.program.buffer(buffer).storage, self.locals.get(&buffer)) {
            (Storage::Constant(numbers), _) => self.pointer(numbers.bits.as_ptr()),
            (Storage::Input(_), _) => self.input,
            (Storage::Output(_), _) => self.output,
            (_, Some(&Local::Stack(slot))) => self.code.ins().stack_addr(I64, slot, 0),
            (_, Some(&Local::Heap(start))) => start,
            _ => {
                let (table, offset) = self.slot(buffer);
                self.field(table, offset + offset_of!(HeapSlot, start))
            }
        }
    }

    /// The address of one lane's element, as a base and a displacement.
    pub(super) fn address(&mut self, buffer: Buffer, index: Value, lane: u8) -> (clif::Value, i32) {
        let start = self.start(buffer);
        let displacement = |elements: i64| i32::try_from(elements.checked_mul(8)?).ok();
        if let Some(displacement) = self.program.as_int(index).and_then(displacement) {
            return (start, displacement);
        }
        let (base, offset) = self.program.split_offset(index);
        let (index, displacement) = displacement(offset).map_or((index, 0), |displacement| (base, displacement));
        let index = self.ints(index)[usize::from(lane)];
        let bytes = self.code.ins().ishl_imm_u(index, 3);
        (self.code.ins().iadd(start, bytes), displacement)
    }

    pub(super) fn allocate(&mut self, buffer: Buffer, length: Value, fill: Option<Value>) {
        let is_real = self.program.buffer(buffer).ty == Type::Real;
        match self.layout.homes[buffer.index()] {
            Home::Registers { first, count } => {
                let initial = match fill {
                    Some(fill) => self.whole(fill),
                    None if is_real => self.real_constant(0.0),
                    None => self.constant(0),
                };
                let variables: Vec<_> = (first..first + count)
                    .map(|number| self.variable(if is_real { Role::Real } else { Role::Int }, number))
                    .collect();
                variables.iter().for_each(|&variable| self.code.def_var(variable, initial));
                self.locals.insert(buffer, Local::Registers(variables));
                return;
            }
            Home::Stack(count) => {
                drop(self.locals.insert(buffer, Local::Stack(Self::stack_slot(&mut self.code, count))))
            }
            Home::Global(_) if self.program.is_shared(buffer) => return self.grow(buffer, length, fill),
            Home::Global(_) | Home::Frame(_) => {
                self.grow(buffer, length, None);
                self.locals.remove(&buffer);
                let start = self.start(buffer);
                self.locals.insert(buffer, Local::Heap(start));
            }
            Home::Unused => {}
        }
        if let Some(fill) = fill {
            self.fill(buffer, length, fill);
        }
    }

    fn bits(&mut self, value: Value) -> clif::Value {
        let scalar = self.lane(value, 0);
        if self.program.ty(value) == Type::Real {
            self.code.ins().bitcast(I64, MemFlagsData::new(), scalar)
        } else {
            scalar
        }
    }

    fn grow(&mut self, buffer: Buffer, length: Value, fill: Option<Value>) {
        let ((table, offset), length) = (self.slot(buffer), self.int(length));
        let done = self.code.create_block();
        if fill.is_none() {
            let (held, short) = (self.field(table, offset + offset_of!(HeapSlot, length)), self.code.create_block());
            let is_short = self.code.ins().icmp(IntCC::UnsignedLessThan, held, length);
            self.code.ins().brif(is_short, short, &[], done, &[]);
            self.code.set_cold_block(short);
            self.enter(short);
        }
        let (slot, refills) = (self.code.ins().iadd_imm_s(table, offset as i64), self.constant(fill.is_some().into()));
        let bits = fill.map_or(refills, |fill| self.bits(fill));
        let status = self.call(machine::allocate as *const (), &[self.machine, slot, length, refills, bits]);
        self.code.ins().brif(status, self.failure, &[status.into()], done, &[]);
        self.enter(done);
    }

    fn fill(&mut self, buffer: Buffer, length: Value, fill: Value) {
        let start = self.start(buffer);
        let Some(length @ 0..=MOST_FILLED_INLINE) = self.program.as_int(length) else {
            let arguments = [start, self.int(length), self.bits(fill)];
            self.call(machine::fill as *const (), &arguments);
            return;
        };
        let (single, pair) = (self.lane(fill, 0), (self.program.ty(fill) == Type::Real).then(|| self.real(fill)));
        let paired = if pair.is_some() { length as i32 & !1 } else { 0 };
        for at in (0..paired).step_by(2).chain(paired..length as i32) {
            self.code.ins().store(UNALIGNED, pair.filter(|_| at < paired).unwrap_or(single), start, 8 * at);
        }
    }

    fn register(&self, buffer: Buffer, index: Value) -> Option<clif::Variable> {
        match self.locals.get(&buffer)? {
            Local::Registers(variables) => Some(variables[self.program.as_int(index)? as usize]),
            _ => None,
        }
    }

    /// The condition of a `while`.
    pub(super) fn first_int(&mut self, buffer: Buffer) -> clif::Value {
        if let Some(Local::Registers(variables)) = self.locals.get(&buffer) {
            return self.code.use_var(variables[0]);
        }
        let start = self.start(buffer);
        self.field(start, 0)
    }

    fn is_contiguous(&self, buffer: Buffer, index: Value) -> bool {
        self.program.buffer(buffer).ty == Type::Real
            && self.rows.as_ref().is_some_and(|rows| rows.strides.stride(index) == Some(1))
    }

    fn load_lane(&mut self, buffer: Buffer, index: Value, lane: u8) -> clif::Value {
        let (base, displacement) = self.address(buffer, index, lane);
        let ty = if self.program.buffer(buffer).ty == Type::Real { F64 } else { I64 };
        self.code.ins().load(ty, ALIGNED, base, displacement)
    }

    pub(super) fn load(&mut self, buffer: Buffer, index: Value) -> Form {
        let is_real = self.program.buffer(buffer).ty == Type::Real;
        if let Some(variable) = self.register(buffer, index) {
            let element = self.code.use_var(variable);
            return if is_real { Form::Real(element) } else { Form::Int([element; 2]) };
        }
        if self.is_contiguous(buffer, index) {
            let (base, displacement) = self.address(buffer, index, 0);
            return Form::Real(self.code.ins().load(F64X2, UNALIGNED, base, displacement));
        }
        let lanes = self.each_lane(&[index], |this, lane| this.load_lane(buffer, index, lane));
        if is_real { Form::Real(self.join(lanes)) } else { Form::Int(lanes) }
    }

    pub(super) fn store(&mut self, buffer: Buffer, index: Value, value: Value) {
        let whole = self.whole(value);
        if self.store_whole(buffer, index, whole) {
            return;
        }
        for lane in 0..self.lane_count() {
            let (element, (base, displacement)) = (self.lane(value, lane), self.address(buffer, index, lane));
            self.code.ins().store(ALIGNED, element, base, displacement);
        }
    }

    /// Stores to a register or to a pair of elements, if the index is such.
    fn store_whole(&mut self, buffer: Buffer, index: Value, whole: clif::Value) -> bool {
        if let Some(variable) = self.register(buffer, index) {
            self.code.def_var(variable, whole);
        } else if self.is_contiguous(buffer, index) {
            let (base, displacement) = self.address(buffer, index, 0);
            self.code.ins().store(UNALIGNED, whole, base, displacement);
        } else {
            return false;
        }
        true
    }

    pub(super) fn accumulate(&mut self, buffer: Buffer, index: Value, value: Value) {
        if self.program.ty(value) == Type::Real && self.is_contiguous(buffer, index) {
            let Form::Real(old) = self.load(buffer, index) else { return };
            let sum = self.add_to(old, value);
            self.store_whole(buffer, index, sum);
            return;
        }
        // One lane after the other, since both may name the same element.
        for lane in 0..self.lane_count() {
            let amount = self.lane(value, lane);
            self.add_scalar(buffer, index, lane, amount);
        }
    }

    pub(super) fn add_scalar(&mut self, buffer: Buffer, index: Value, lane: u8, amount: clif::Value) {
        let is_real = self.program.buffer(buffer).ty == Type::Real;
        let add = |this: &mut Self, a, b| if is_real { this.code.ins().fadd(a, b) } else { this.code.ins().iadd(a, b) };
        if let Some(variable) = self.register(buffer, index) {
            let (old, amount) = (self.code.use_var(variable), if is_real { self.join([amount; 2]) } else { amount });
            let sum = add(self, old, amount);
            self.code.def_var(variable, sum);
        } else {
            let (base, displacement) = self.address(buffer, index, lane);
            let old = self.code.ins().load(if is_real { F64 } else { I64 }, ALIGNED, base, displacement);
            let sum = add(self, amount, old);
            self.code.ins().store(ALIGNED, sum, base, displacement);
        }
    }

    /// The register of a real element, outside a paired loop.
    pub(super) fn real_register(&self, buffer: Buffer, index: Value) -> Option<clif::Variable> {
        self.register(buffer, index).filter(|_| self.rows.is_none() && self.program.buffer(buffer).ty == Type::Real)
    }
}

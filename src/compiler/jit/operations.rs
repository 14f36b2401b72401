//! The pure operations, and the conversions between the forms of a value.

use cranelift::prelude::types::{F64, F64X2, I32, I64, I64X2};
use cranelift::prelude::{self as clif, FloatCC, InstBuilder, IntCC, MemFlagsData};

use super::control::{Form, Translator};
use crate::compiler::ir::*;

/// Forms.
impl Translator<'_> {
    pub(super) fn constant(&mut self, n: i64) -> clif::Value {
        self.code.ins().iconst(I64, n)
    }

    pub(super) fn pointer<T>(&mut self, pointer: *const T) -> clif::Value {
        self.constant(if self.hides_addresses { 0 } else { pointer.expose_provenance() as i64 })
    }

    /// Made afresh at each use: a load from beside the code is cheaper than a register kept for long.
    pub(super) fn real_constant(&mut self, x: f64) -> clif::Value {
        let pair = self.code.func.dfg.constants.insert([x.to_le_bytes(); 2].as_flattened().into());
        self.code.ins().vconst(F64X2, pair)
    }

    fn form(&mut self, value: Value) -> Form {
        match self.program.as_number(value) {
            Some(Number::Int(n)) => Form::Int([self.constant(n); 2]),
            Some(Number::Real(x)) => Form::Real(self.real_constant(x)),
            None => self.forms[value.index()].expect("a value is defined before it is used"),
        }
    }

    pub(super) fn real(&mut self, value: Value) -> clif::Value {
        let Form::Real(real) = self.form(value) else { unreachable!("the verifier checks types") };
        real
    }

    pub(super) fn ints(&mut self, value: Value) -> [clif::Value; 2] {
        match self.form(value) {
            Form::Int(lanes) => lanes,
            Form::Mask(mask) | Form::Real(mask) => {
                let bits = self.code.ins().vhigh_bits(I32, mask);
                let bits = self.code.ins().uextend(I64, bits);
                self.each_lane(&[value], |this, lane| match lane {
                    0 => this.code.ins().band_imm_u(bits, 1),
                    _ => this.code.ins().ushr_imm_u(bits, 1),
                })
            }
        }
    }

    pub(super) fn int(&mut self, value: Value) -> clif::Value {
        self.ints(value)[0]
    }

    /// A real with both its lanes, or the first lane of an integer.
    pub(super) fn whole(&mut self, value: Value) -> clif::Value {
        if self.program.ty(value) == Type::Real { self.real(value) } else { self.int(value) }
    }

    pub(super) fn lane(&mut self, value: Value, lane: u8) -> clif::Value {
        if self.program.ty(value) == Type::Int {
            return self.ints(value)[usize::from(lane)];
        }
        let real = self.real(value);
        let lane = if self.varies(value) { lane } else { 0 };
        self.code.ins().extractlane(real, lane)
    }

    pub(super) fn as_mask(&self, value: Value) -> Option<clif::Value> {
        if let Some(Form::Mask(mask)) = self.forms[value.index()] { Some(mask) } else { None }
    }

    fn mask(&mut self, value: Value) -> clif::Value {
        self.as_mask(value).unwrap_or_else(|| {
            let truths = self.ints(value);
            let lanes = self.each_lane(&[value], |this, lane| this.code.ins().ineg(truths[usize::from(lane)]));
            let mask = self.join(lanes);
            self.cast(F64X2, mask)
        })
    }

    fn cast(&mut self, ty: clif::Type, vector: clif::Value) -> clif::Value {
        self.code.ins().bitcast(ty, MemFlagsData::new(), vector)
    }

    pub(super) fn join(&mut self, [first, second]: [clif::Value; 2]) -> clif::Value {
        let ty = if self.code.func.dfg.value_type(first) == F64 { F64X2 } else { I64X2 };
        let both = self.code.ins().splat(ty, first);
        if first == second { both } else { self.code.ins().insertlane(both, second, 1) }
    }

    fn varies(&self, value: Value) -> bool {
        self.rows.as_ref().is_some_and(|rows| rows.strides.varies(value))
    }

    pub(super) fn lane_count(&self) -> u8 {
        if self.rows.is_some() { 2 } else { 1 }
    }

    /// Computes the second lane only if some operand differs between the lanes.
    pub(super) fn each_lane(
        &mut self,
        operands: &[Value],
        mut compute: impl FnMut(&mut Self, u8) -> clif::Value,
    ) -> [clif::Value; 2] {
        let first = compute(self, 0);
        [first, if operands.iter().any(|&operand| self.varies(operand)) { compute(self, 1) } else { first }]
    }
}

/// Operations.
impl Translator<'_> {
    pub(super) fn operation(&mut self, op: Op) -> Form {
        let is_real = |value| self.program.ty(value) == Type::Real;
        match op {
            Op::Load(buffer, index) => self.load(buffer, index),
            Op::Derive { value, .. } | Op::Unary(Unary::Detach, value) => self.form(value),
            Op::Special(function, arguments) => {
                let arguments = &arguments[..function.arity()];
                let lanes = self.each_lane(arguments, |this, lane| this.special(function, arguments, lane));
                Form::Real(self.join(lanes))
            }
            Op::Unary(Unary::ToReal, a) => Form::Real(match self.as_mask(a) {
                Some(mask) => {
                    let one = self.real_constant(1.0);
                    self.code.ins().band(mask, one)
                }
                None => {
                    let ints = self.ints(a);
                    let lanes =
                        self.each_lane(&[a], |this, lane| this.code.ins().fcvt_from_sint(F64, ints[usize::from(lane)]));
                    self.join(lanes)
                }
            }),
            Op::Unary(Unary::Not, a) if let Some(mask) = self.as_mask(a) => Form::Mask(self.code.ins().bnot(mask)),
            Op::Unary(Unary::Negate, a)
                if is_real(a)
                    && let Op::Unary(Unary::Abs, x) = self.program.op(a) =>
            {
                let (x, sign) = (self.real(x), self.real_constant(-0.0));
                Form::Real(self.code.ins().bor(x, sign))
            }
            Op::Unary(op, a) if is_real(a) && op != Unary::ToInt => {
                let x = self.real(a);
                Form::Real(match op {
                    Unary::Negate => self.negate(x),
                    Unary::Abs => {
                        let magnitude = self.real_constant(f64::from_bits(u64::MAX >> 1));
                        self.code.ins().band(x, magnitude)
                    }
                    Unary::Sqrt => self.code.ins().sqrt(x),
                    Unary::Floor => self.code.ins().floor(x),
                    _ => self.code.ins().ceil(x),
                })
            }
            Op::Unary(op, a) => Form::Int(self.each_lane(&[a], |this, lane| {
                let x = this.lane(a, lane);
                match op {
                    Unary::Negate => this.code.ins().ineg(x),
                    Unary::Abs => this.code.ins().iabs(x),
                    Unary::Not => this.code.ins().bxor_imm_u(x, 1),
                    _ => this.code.ins().fcvt_to_sint_sat(I64, x),
                }
            })),
            Op::Binary(op @ (Binary::And | Binary::Or), a, b) if self.as_mask(a).or(self.as_mask(b)).is_some() => {
                let (a, b) = (self.mask(a), self.mask(b));
                Form::Mask(if op == Binary::And { self.code.ins().band(a, b) } else { self.code.ins().bor(a, b) })
            }
            Op::Binary(op, a, b) if is_real(a) => self.on_reals(op, a, b),
            Op::Binary(op, a, b) => Form::Int(self.each_lane(&[a, b], |this, lane| this.on_ints(op, a, b, lane))),
            Op::Select(condition, a, b) if is_real(a) => {
                let mask = self.mask(condition);
                Form::Real(
                    match (self.program.as_real(a).map(f64::to_bits), self.program.as_real(b).map(f64::to_bits)) {
                        (_, Some(0)) => {
                            let a = self.real(a);
                            self.code.ins().band(mask, a)
                        }
                        _ => {
                            let (a, b) = (self.real(a), self.real(b));
                            self.code.ins().bitselect(mask, a, b)
                        }
                    },
                )
            }
            Op::Select(condition, a, b) => Form::Int(self.each_lane(&[condition, a, b], |this, lane| {
                let [condition, a, b] = [condition, a, b].map(|operand| this.lane(operand, lane));
                this.code.ins().select(condition, a, b)
            })),
            Op::Constant(..) | Op::Opaque => unreachable!("these have no `Let`"),
        }
    }

    /// Cranelift's `fneg` builds its mask anew each time, in three instructions.
    fn negate(&mut self, x: clif::Value) -> clif::Value {
        let sign = self.real_constant(-0.0);
        self.code.ins().bxor(x, sign)
    }

    fn compare(&mut self, condition: FloatCC, a: clif::Value, b: clif::Value) -> clif::Value {
        let mask = self.code.ins().fcmp(condition, a, b);
        self.cast(F64X2, mask)
    }

    /// The factors of a product that is used only here, and so can be part of a fused multiply-add.
    fn factors(&mut self, value: Value) -> Option<[clif::Value; 2]> {
        let Op::Binary(op @ (Binary::Multiply | Binary::StrongMultiply), a, b) = self.program.op(value) else {
            return None;
        };
        let is_plain = (op == Binary::Multiply || !self.careful) && self.layout.may_fuse[value.index()];
        let is_here = self.layout.uses[value.index()] == 1 && self.depths[value.index()] == self.depth;
        (is_plain && is_here && self.isa.has_native_fma()).then(|| [self.real(a), self.real(b)])
    }

    pub(super) fn add_to(&mut self, sum: clif::Value, value: Value) -> clif::Value {
        if let Op::Unary(Unary::Negate, positive) = self.program.op(value) {
            return self.subtract_from(sum, positive);
        }
        match self.factors(value) {
            Some([a, b]) => self.code.ins().fma(a, b, sum),
            None => {
                let value = self.real(value);
                self.code.ins().fadd(sum, value)
            }
        }
    }

    fn subtract_from(&mut self, sum: clif::Value, value: Value) -> clif::Value {
        match self.factors(value) {
            Some([a, b]) => {
                let negated = self.code.ins().fneg(a);
                self.code.ins().fma(negated, b, sum)
            }
            None => {
                let value = self.real(value);
                self.code.ins().fsub(sum, value)
            }
        }
    }

    fn on_reals(&mut self, op: Binary, a: Value, b: Value) -> Form {
        let (x, y) = (self.real(a), self.real(b));
        Form::Real(match op {
            Binary::Add if self.factors(b).is_some() => self.add_to(x, b),
            Binary::Add => self.add_to(y, a),
            Binary::Subtract if let Some([p, q]) = self.factors(a) => {
                let negated = self.code.ins().fneg(y);
                self.code.ins().fma(p, q, negated)
            }
            Binary::Subtract => self.subtract_from(x, b),
            Binary::Times | Binary::StrongMultiply if op == Binary::Times || self.careful => {
                let (zero, product) = (self.real_constant(0.0), self.code.ins().fmul(x, y));
                let [first, second] = [x, y].map(|factor| self.compare(FloatCC::NotEqual, factor, zero));
                let neither_is_zero = self.code.ins().band(first, second);
                self.code.ins().band(product, neither_is_zero)
            }
            Binary::Multiply | Binary::Times | Binary::StrongMultiply => self.code.ins().fmul(x, y),
            Binary::Divide => self.code.ins().fdiv(x, y),
            Binary::Min | Binary::Max => {
                // Cranelift makes one instruction of exactly this shape.
                let (low, high) = if op == Binary::Min { (x, y) } else { (y, x) };
                let takes_first = self.compare(FloatCC::LessThan, low, high);
                self.code.ins().bitselect(takes_first, x, y)
            }
            Binary::Less => return Form::Mask(self.compare(FloatCC::LessThan, x, y)),
            Binary::LessEqual => return Form::Mask(self.compare(FloatCC::LessThanOrEqual, x, y)),
            Binary::Equal => return Form::Mask(self.compare(FloatCC::Equal, x, y)),
            Binary::NotEqual => return Form::Mask(self.compare(FloatCC::NotEqual, x, y)),
            _ => self.real_constant(f64::NAN),
        })
    }

    fn on_ints(&mut self, op: Binary, a: Value, b: Value, lane: u8) -> clif::Value {
        let (x, y) = (self.lane(a, lane), self.lane(b, lane));
        let shift = self.program.as_int(b).filter(|&n| n > 0 && n & (n - 1) == 0).map(|n| i64::from(n.ilog2()));
        let ins = self.code.ins();
        let truth = match op {
            Binary::Add => return ins.iadd(x, y),
            Binary::Subtract => return ins.isub(x, y),
            Binary::Multiply if let Some(shift) = shift => return ins.ishl_imm_u(x, shift),
            Binary::Multiply | Binary::Times | Binary::StrongMultiply => return ins.imul(x, y),
            Binary::Divide | Binary::Remainder => return self.divide(op, x, y),
            Binary::Min => return ins.smin(x, y),
            Binary::Max => return ins.smax(x, y),
            Binary::And => return ins.band(x, y),
            Binary::Or => return ins.bor(x, y),
            Binary::Less => ins.icmp(IntCC::SignedLessThan, x, y),
            Binary::LessEqual => ins.icmp(IntCC::SignedLessThanOrEqual, x, y),
            Binary::Equal => ins.icmp(IntCC::Equal, x, y),
            Binary::NotEqual => ins.icmp(IntCC::NotEqual, x, y),
            Binary::AddFits | Binary::SubtractFits | Binary::MultiplyFits => {
                let (_, overflows) = match op {
                    Binary::AddFits => ins.sadd_overflow(x, y),
                    Binary::SubtractFits => ins.ssub_overflow(x, y),
                    _ => ins.smul_overflow(x, y),
                };
                self.code.ins().icmp_imm_u(IntCC::Equal, overflows, 0)
            }
        };
        self.code.ins().uextend(I64, truth)
    }

    /// The machine traps where the quotient does not exist, so those cases divide 0 by 1.
    fn divide(&mut self, op: Binary, x: clif::Value, y: clif::Value) -> clif::Value {
        let (zero, one, least) = (self.constant(0), self.constant(1), self.constant(i64::MIN));
        let by_zero = self.code.ins().icmp(IntCC::Equal, y, zero);
        let by_minus_one = self.code.ins().icmp_imm_s(IntCC::Equal, y, -1);
        let of_least = self.code.ins().icmp(IntCC::Equal, x, least);
        let overflows = self.code.ins().band(by_minus_one, of_least);
        let is_undefined = self.code.ins().bor(by_zero, overflows);
        let (x, y) = (self.code.ins().select(is_undefined, zero, x), self.code.ins().select(is_undefined, one, y));
        if op == Binary::Divide { self.code.ins().sdiv(x, y) } else { self.code.ins().srem(x, y) }
    }
}

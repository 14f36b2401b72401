//! Constant folding and algebra on one operation at a time.

use super::*;

impl Program {
    pub fn is_zero(&self, value: Value) -> bool {
        self.is_constant(value, 0.0)
    }

    pub fn is_constant(&self, value: Value, x: f64) -> bool {
        self.as_number(value).is_some_and(|number| number.to_real() == x)
    }

    /// Whether a load from a buffer that never changes may be made before the checks that guard it.
    pub fn is_safe_load(&self, buffer: Buffer, index: Value) -> bool {
        match &self.buffer(buffer).storage {
            Storage::Constant(numbers) => self.range(index).is_within(0.0, numbers.bits.len() as f64 - 1.0),
            Storage::Input(length) => self.range(index).is_within(0.0, *length as f64 - 1.0),
            _ => false,
        }
    }

    /// Whether an integer's form shows it to be a multiple of `factor`, looking `depth` operations deep.
    pub fn is_multiple(&self, value: Value, factor: i64, depth: usize) -> bool {
        let is = |operand| depth > 0 && self.is_multiple(operand, factor, depth - 1);
        match self.op(value) {
            Op::Constant(_, bits) => bits.cast_signed().checked_rem(factor) == Some(0),
            Op::Binary(Binary::Multiply, a, b) => is(b) || is(a),
            Op::Binary(Binary::Add | Binary::Subtract | Binary::Min, a, b) => is(a) && is(b),
            _ => false,
        }
    }

    /// An integer as a value plus a constant.
    pub fn split_offset(&self, value: Value) -> (Value, i64) {
        match self.op(value) {
            Op::Binary(Binary::Add, a, b) => self.as_int(b).map_or((value, 0), |offset| (a, offset)),
            _ => (value, 0),
        }
    }
}

impl Builder {
    /// A simpler value that equals `op`, if there is one.
    pub(super) fn fold(&mut self, op: Op) -> Option<Value> {
        if let Some(number) = op.evaluate(|operand| self.as_number(operand)) {
            return Some(self.number(number));
        } else if let Op::Derive { value, input, .. } = op
            && self.as_number(input).is_some()
        {
            return Some(value);
        }
        match op {
            Op::Load(buffer, index) if self.is_literal => {
                let number = self.contents(buffer)?.get(usize::try_from(self.as_int(index)?).ok()?)?;
                Some(self.number(number))
            }
            Op::Select(condition, a, b) => self.fold_select(condition, a, b),
            // Lowering needs the algebra of integers to know sizes, and it is exact.
            _ if self.is_literal && op.operands().any(|operand| self.ty(operand) == Type::Real) => None,
            Op::Load(buffer, index) => {
                let numbers = self.contents(buffer)?;
                let at = if numbers.is_uniform { 0 } else { self.as_int(index)?.cast_unsigned() };
                Some(self.emit(Op::Constant(numbers.ty, numbers.bits_or_any(at))))
            }
            Op::Unary(op, a) => self.fold_unary(op, a),
            Op::Binary(op, a, b) => self.fold_binary(op, a, b),
            Op::Special(Special::Log, [x, ..]) if let Op::Special(Special::Exp, [exponent, ..]) = self.op(x) => {
                Some(exponent)
            }
            Op::Derive { value, input, partial } => {
                let is_fixed = matches!(self.op(input), Op::Unary(Unary::ToReal | Unary::Detach, _))
                    || matches!(self.op(input), Op::Load(buffer, _) if self.contents(buffer).is_some());
                (is_fixed || self.is_zero(partial)).then_some(value)
            }
            Op::Constant(..) | Op::Opaque | Op::Special(..) => None,
        }
    }

    fn fold_unary(&mut self, op: Unary, a: Value) -> Option<Value> {
        match (op, self.op(a)) {
            (Unary::Negate, Op::Unary(Unary::Negate, inner)) | (Unary::Not, Op::Unary(Unary::Not, inner)) => {
                Some(inner)
            }
            (Unary::Negate, Op::Binary(Binary::Multiply, x, factor)) if let Some(factor) = self.as_real(factor) => {
                let negated = self.real(-factor);
                Some(self.multiply(x, negated))
            }
            (Unary::Abs, Op::Unary(Unary::Negate, inner)) => Some(self.unary(op, inner)),
            (Unary::Detach, Op::Unary(Unary::Detach | Unary::ToReal, _)) => Some(a),
            (Unary::Detach, Op::Load(buffer, _)) if self.contents(buffer).is_some() => Some(a),
            (Unary::Detach, Op::Derive { value, .. }) => Some(self.unary(op, value)),
            (Unary::Abs, _) if self.range(a).low > 0.0 => Some(a),
            _ => None,
        }
    }

    fn fold_select(&mut self, condition: Value, a: Value, b: Value) -> Option<Value> {
        let condition = self.refined(condition);
        match (self.op(condition), self.as_int(a), self.as_int(b)) {
            (Op::Constant(_, truth), ..) => Some(if truth == 1 { a } else { b }),
            _ if self.is_literal && self.ty(a) == Type::Real => None,
            _ if a == b => Some(a),
            (Op::Unary(Unary::Not, opposite), ..) => Some(self.select(opposite, b, a)),
            _ if let Op::Select(inner, then, _) = self.op(a)
                && inner == condition =>
            {
                Some(self.select(condition, then, b))
            }
            _ if let Op::Select(inner, _, otherwise) = self.op(b)
                && inner == condition =>
            {
                Some(self.select(condition, a, otherwise))
            }
            (_, Some(0), Some(1)) => Some(self.unary(Unary::Not, condition)),
            (_, Some(1), _) if self.is_truth(b) => Some(self.binary(Binary::Or, condition, b)),
            (_, _, Some(0)) if self.is_truth(a) => Some(self.binary(Binary::And, condition, a)),
            _ => None,
        }
    }

    fn is_truth(&self, value: Value) -> bool {
        self.ty(value) == Type::Int && self.range(value).is_within(0.0, 1.0)
    }

    fn fold_binary(&mut self, op: Binary, a: Value, b: Value) -> Option<Value> {
        use Binary::*;
        let ty = self.ty(a);
        debug_assert_eq!(ty, self.ty(b), "{op:?}");
        let (left, right) = (self.as_number(a), self.as_number(b));
        // One order of operands lets equal operations be shared, with any constant on the right.
        let commutes = matches!(op, Add | Multiply | Times | StrongMultiply | Equal | NotEqual | And | Or);
        if commutes && (left.is_some() || right.is_none() && a > b) {
            return Some(self.binary(op, b, a));
        }
        let is_number = !self.range(a).may_be_nan;
        match (op, right.map(Number::to_real)) {
            (Add | Subtract | Or, Some(0.0)) | (Multiply | Times | StrongMultiply | Divide | And, Some(1.0)) => Some(a),
            (Times | StrongMultiply, Some(0.0)) => Some(b),
            (Multiply, Some(0.0)) if ty == Type::Int || self.range(a).is_finite() => Some(b),
            (Multiply | Times | StrongMultiply, Some(-1.0)) => Some(self.unary(Unary::Negate, a)),
            (Times | StrongMultiply, Some(x)) if x.is_finite() => Some(self.multiply(a, b)),
            (Times, _) if self.range(a).is_finite() && self.range(b).is_finite() => Some(self.multiply(a, b)),
            (Subtract, _) if ty == Type::Int && self.is_zero(a) => Some(self.unary(Unary::Negate, b)),
            (And | Or | Min | Max, _) if a == b => Some(a),
            (Equal | LessEqual, _) if a == b && is_number => Some(self.int(1)),
            (NotEqual | Less, _) if a == b && is_number => Some(self.int(0)),
            (NotEqual, Some(0.0)) | (Equal, Some(1.0)) if self.is_truth(a) => Some(a),
            (Equal, Some(0.0)) | (NotEqual, Some(1.0)) if self.is_truth(a) => Some(self.unary(Unary::Not, a)),
            _ if ty == Type::Int => self.fold_ints(op, a, b),
            _ => self.fold_reals(op, a, b),
        }
    }

    /// Moves constant offsets outward, so that 1-based and 0-based indices cancel.
    fn fold_ints(&mut self, op: Binary, a: Value, b: Value) -> Option<Value> {
        let ((x, m), (y, n)) = (self.split_offset(a), self.split_offset(b));
        let (base, offset) = match (op, self.as_int(b)) {
            (Binary::Add, Some(n)) if m != 0 => (x, m.wrapping_add(n)),
            (Binary::Subtract, Some(n)) => (a, n.wrapping_neg()),
            (Binary::Multiply, Some(n)) if m != 0 => (self.multiply(x, b), m.wrapping_mul(n)),
            (Binary::Subtract, None) if x == y => return Some(self.int(m.wrapping_sub(n))),
            (Binary::Add, None) if m != 0 || n != 0 => (self.add(x, y), m.wrapping_add(n)),
            (Binary::Subtract, None) if m != 0 || n != 0 => (self.subtract(x, y), m.wrapping_sub(n)),
            (Binary::Subtract, None) => {
                return match self.op(a) {
                    Op::Binary(Binary::Add, p, q) if p == b => Some(q),
                    Op::Binary(Binary::Add, p, q) if q == b => Some(p),
                    _ => None,
                };
            }
            (Binary::Min, _) if self.range(a).high <= self.range(b).low => return Some(a),
            (Binary::Max, _) if self.range(a).low >= self.range(b).high => return Some(a),
            (Binary::Min, _) if self.range(b).high <= self.range(a).low => return Some(b),
            (Binary::Max, _) if self.range(b).low >= self.range(a).high => return Some(b),
            _ => return None,
        };
        Some(self.add_int(base, offset))
    }

    fn fold_reals(&mut self, op: Binary, a: Value, b: Value) -> Option<Value> {
        let negated = |value| match self.op(value) {
            Op::Unary(Unary::Negate, inner) => Some(inner),
            _ => None,
        };
        match (op, negated(a), negated(b)) {
            (Binary::Add, _, Some(y)) => Some(self.subtract(a, y)),
            (Binary::Add, Some(x), _) => Some(self.subtract(b, x)),
            (Binary::Subtract, _, Some(y)) => Some(self.add(a, y)),
            (Binary::Subtract, Some(x), _) if !self.is_steadier(a, b) => {
                let sum = self.add(x, b);
                Some(self.unary(Unary::Negate, sum))
            }
            (Binary::Multiply | Binary::Times | Binary::StrongMultiply | Binary::Divide, Some(x), Some(y)) => {
                Some(self.binary(op, x, y))
            }
            (Binary::Multiply | Binary::Times | Binary::StrongMultiply | Binary::Divide, x, y) if x.or(y).is_some() => {
                // A sign is free on a constant or an invariant, and usually free on the result, which a sum absorbs.
                let (signed, other) = if x.is_some() { (a, b) } else { (b, a) };
                let (mut a, mut b) = (x.unwrap_or(a), y.unwrap_or(b));
                if self.is_steadier(signed, other) {
                    None
                } else if self.is_steadier(other, signed) {
                    *if x.is_some() { &mut b } else { &mut a } = self.unary(Unary::Negate, other);
                    Some(self.binary(op, a, b))
                } else {
                    let result = self.binary(op, a, b);
                    Some(self.unary(Unary::Negate, result))
                }
            }
            (Binary::Add, ..) if a == b => {
                let two = self.real(2.0);
                Some(self.multiply(a, two))
            }
            // Scaling by a power of two is exact, so it can go to whichever factor is cheapest.
            (Binary::Multiply, ..) if self.as_real(b).is_some_and(is_modest_power_of_two) => {
                let Op::Binary(inner @ (Binary::Multiply | Binary::Times | Binary::StrongMultiply), x, y) = self.op(a)
                else {
                    return None;
                };
                let (steady, other) = if self.is_steadier(x, y) { (x, y) } else { (y, x) };
                self.is_steadier(steady, other).then(|| {
                    let scaled = self.multiply(steady, b);
                    self.binary(inner, scaled, other)
                })
            }
            _ => None,
        }
    }

    /// Whether work on `a` is done at compile time, or outside a loop, while work on `b` is not.
    fn is_steadier(&self, a: Value, b: Value) -> bool {
        self.as_number(a).is_some() || self.is_invariant(a) && !self.is_invariant(b)
    }
}

fn is_modest_power_of_two(x: f64) -> bool {
    [0.25, 0.5, 2.0, 4.0].contains(&x.abs())
}

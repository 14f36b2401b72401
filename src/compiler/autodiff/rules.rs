//! The derivative of each operation.

use super::Differentiator;
use crate::compiler::ir::*;

impl Differentiator<'_> {
    /// Adds to the adjoint of an old value.
    pub(super) fn contribute(&mut self, to: Value, amount: Value) {
        if !self.active.value(to) {
            return;
        }
        let new = &mut self.copier.new;
        match self.adjoints.cells.get(&to) {
            Some(&cell) => {
                let first = new.int(0);
                new.accumulate(cell, first, amount);
            }
            None => {
                let sum = self.adjoints.pending.get(&to).map_or(amount, |&sum| new.add(sum, amount));
                self.adjoints.pending.insert(to, sum);
            }
        }
    }

    /// Passes a value's adjoint, which is now complete, on to its operands.
    pub(super) fn propagate(&mut self, old: Value) {
        let gathered = self.adjoints.cells.get(&old).map(|&cell| self.copier.new.get(cell));
        let Some(adjoint) = gathered.or(self.adjoints.pending.remove(&old)) else { return };
        let (result, op) = (self.copier.value(old), self.copier.op(old));
        if let Op::Load(buffer, index) = self.old.op(old) {
            let (adjoints, index) = (self.adjoint_buffer(buffer), self.copier.value(index));
            return self.copier.new.accumulate(adjoints, index, adjoint);
        }
        if let (Op::Binary(Binary::Multiply, base, same), Op::Binary(_, x, _)) = (self.old.op(old), op)
            && base == same
        {
            let twice = self.copier.new.add(adjoint, adjoint);
            let share = self.copier.new.binary(Binary::StrongMultiply, twice, x);
            return self.contribute(base, share);
        }
        for (which, operand) in self.old.op(old).operands().enumerate() {
            if self.active.value(operand)
                && let Some(share) = share(&mut self.copier.new, op, result, which, adjoint)
            {
                self.contribute(operand, share);
            }
        }
    }
}

/// What operand `which` receives of `adjoint`. A zero adjoint passes on zero, even through an infinite partial.
fn share(new: &mut Builder, op: Op, result: Value, which: usize, adjoint: Value) -> Option<Value> {
    let (zero, one) = (new.real(0.0), new.real(1.0));
    let times = |new: &mut Builder, adjoint, partial| new.binary(Binary::StrongMultiply, adjoint, partial);
    let over = |new: &mut Builder, divisor| {
        let reciprocal = new.divide(one, divisor);
        times(new, adjoint, reciprocal)
    };
    let if_chosen = |new: &mut Builder, takes_first, is_first| {
        if is_first { new.select(takes_first, adjoint, zero) } else { new.select(takes_first, zero, adjoint) }
    };
    Some(match (op, which) {
        (Op::Binary(Binary::Add, ..), _) | (Op::Binary(Binary::Subtract, ..) | Op::Derive { .. }, 0) => adjoint,
        (Op::Unary(Unary::Negate, _) | Op::Binary(Binary::Subtract, ..), _) => new.unary(Unary::Negate, adjoint),
        (Op::Binary(Binary::Multiply | Binary::Times | Binary::StrongMultiply, a, b), _) => {
            times(new, adjoint, [b, a][which])
        }
        (Op::Binary(Binary::Divide, _, divisor), 0) => over(new, divisor),
        (Op::Binary(Binary::Divide, _, divisor), _) => {
            let scaled = over(new, divisor);
            let product = times(new, scaled, result);
            new.unary(Unary::Negate, product)
        }
        (Op::Binary(op @ (Binary::Min | Binary::Max), a, b), _) => {
            let takes_first =
                if op == Binary::Min { new.binary(Binary::Less, a, b) } else { new.binary(Binary::Less, b, a) };
            if_chosen(new, takes_first, which == 0)
        }
        (Op::Select(condition, ..), _) => if_chosen(new, condition, which == 1),
        (Op::Unary(Unary::Abs, x), _) => {
            let (is_negative, is_positive) = (new.binary(Binary::Less, x, zero), new.binary(Binary::Less, zero, x));
            let (negated, rising) = (new.unary(Unary::Negate, adjoint), if_chosen(new, is_positive, true));
            new.select(is_negative, negated, rising)
        }
        (Op::Unary(Unary::Sqrt, _), _) => {
            let twice = new.add(result, result);
            over(new, twice)
        }
        (Op::Special(function, [x, ..]), _) => match Slope::of(function)? {
            Slope::Itself => times(new, adjoint, result),
            Slope::Reciprocal(0.0) => over(new, x),
            Slope::Reciprocal(shift) => {
                let shift = new.real(shift);
                let sum = new.add(x, shift);
                over(new, sum)
            }
        },
        (Op::Derive { partial, .. }, 1) => times(new, adjoint, partial),
        _ => return None,
    })
}

//! Keeps the digits of a parameter's distance from its bounds, which the parameter itself has rounded away.
//!
//! For `real<lower=0, upper=1> p`, the coordinate 40 gives a `p` of exactly 1. So `1 - p`, `log1m(p)` and `log(p)` are
//! worked out from the coordinate, beside `p`, and lowering looks them up. Those that go unused are pruned.

use rustc_hash::FxHashMap;

use super::terms::Term;
use super::{Lowering, Result};
use crate::compiler::ir::{Buffer, Op, Unary, Value};

/// A scalar, or the elements of a buffer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Scalar(Value),
    Buffer(Buffer),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Side {
    Lower,
    Upper,
}

/// A buffer's distances and logs are buffers that are laid out like it.
#[derive(Default)]
pub struct Gaps {
    /// A bound, and the distance from it.
    distances: FxHashMap<(Holder, Side), (Value, Holder)>,
    logs: FxHashMap<Holder, Holder>,
}

impl Lowering<'_> {
    /// For a `parameter` that has just been made of the coordinates `free`. Bounds that are containers are left out.
    pub(super) fn record_gaps(&mut self, parameter: &Term, free: &Term, bounds: [Option<Term>; 2]) -> Result<()> {
        if bounds.iter().flatten().any(|bound| !bound.is_scalar()) {
            return Ok(());
        }
        let [lower, upper] = bounds.map(|bound| bound.map(|bound| self.promote(bound.value())));
        let ends =
            [(lower, f64::NEG_INFINITY), (upper, f64::INFINITY)].map(|(end, none)| end.unwrap_or(self.ir.real(none)));
        for (side, bound) in [(Side::Lower, lower), (Side::Upper, upper)] {
            let Some(bound) = bound else { continue };
            let is_upper = self.int(usize::from(side == Side::Upper));
            let arguments =
                [vec![free.clone()], [ends[0], ends[1], is_upper].map(|one| self.scalar(one)).into()].concat();
            let log = self.held("log_gap_", arguments.clone())?;
            let distance = match side == Side::Lower && self.ir.is_zero(bound) {
                true => holder(parameter),
                false => self.held("gap_", arguments)?,
            };
            self.gaps.distances.insert((holder(parameter), side), (bound, distance));
            self.gaps.logs.insert(distance, log);
            if side == Side::Upper && lower.is_some_and(|lower| self.ir.is_zero(lower)) {
                // The complement of the complement.
                self.gaps.distances.insert((distance, side), (bound, holder(parameter)));
            }
        }
        Ok(())
    }

    /// `a - b`, if one is a parameter and the other its bound on that side.
    pub(super) fn exact_difference(&mut self, a: Value, b: Value) -> Option<Value> {
        self.gap(a, Side::Lower, b).or_else(|| self.gap(b, Side::Upper, a))
    }

    /// `a + b`, if `a` is a parameter and `b` the opposite of its lower bound, or the reverse.
    pub(super) fn exact_sum(&mut self, a: Value, b: Value) -> Option<Value> {
        let (x, constant) = if self.ir.as_real(b).is_some() { (a, b) } else { (b, a) };
        let opposite = self.ir.as_real(constant).filter(|_| !self.gaps.distances.is_empty())?;
        if let Op::Unary(Unary::Negate, x) = self.ir.op(x) {
            return self.gap(x, Side::Upper, constant);
        }
        let opposite = self.ir.real(-opposite);
        self.gap(x, Side::Lower, opposite)
    }

    /// `log(x)`, if `x` is the distance of a parameter from its bound.
    pub(super) fn exact_log(&mut self, x: Value) -> Option<Value> {
        let x = if let Op::Unary(Unary::Abs, x) = self.ir.op(x) { x } else { x };
        let log = *self.gaps.logs.get(&self.holder_of(x))?;
        Some(self.beside(x, log))
    }

    fn gap(&mut self, x: Value, side: Side, from: Value) -> Option<Value> {
        let &(bound, distance) = self.gaps.distances.get(&(self.holder_of(x), side))?;
        let is_bound = bound == from || self.ir.as_real(bound).is_some_and(|bound| self.ir.is_constant(from, bound));
        is_bound.then(|| self.beside(x, distance))
    }

    fn holder_of(&self, x: Value) -> Holder {
        match self.ir.op(x) {
            Op::Load(buffer, _) => Holder::Buffer(buffer),
            _ => Holder::Scalar(x),
        }
    }

    /// What `holder` has in the place of `x`.
    fn beside(&mut self, x: Value, holder: Holder) -> Value {
        match (holder, self.ir.op(x)) {
            (Holder::Scalar(value), _) => value,
            (Holder::Buffer(buffer), Op::Load(_, address)) => self.ir.load(buffer, address),
            _ => unreachable!("a buffer is recorded only beside a buffer"),
        }
    }

    fn held(&mut self, function: &str, arguments: Vec<Term>) -> Result<Holder> {
        let term = self.call_library(function, arguments)?;
        Ok(holder(&self.copied(&term)?))
    }
}

/// Of a scalar, or of a term that has a buffer to itself.
fn holder(term: &Term) -> Holder {
    if term.is_scalar() { Holder::Scalar(term.value()) } else { Holder::Buffer(term.view().buffer) }
}

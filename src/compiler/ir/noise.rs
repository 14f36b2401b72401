//! Arithmetic that is rounded wrongly on purpose, to show how much a result owes to rounding.

use rand::Rng as _;

use super::{Binary, Op, Unary, Value};
use crate::interface::density::Rng;

/// Whole numbers up to this are taken to be exact, so that counts and flags stay what they are.
const LARGEST_EXACT: f64 = 1e6;

pub struct Noise {
    rng: Rng,
    /// Decides which way each operation of the program leans.
    salt: u64,
    /// Some result has overflowed or underflowed.
    pub has_left_range: bool,
}

impl Noise {
    pub fn new(mut rng: Rng) -> Self {
        Self { salt: rng.next_u64() | 1, rng, has_left_range: false }
    }

    /// Disturbs the real result of `op`, if it is one that rounds. `operand` gives the operands' values.
    pub fn round(&mut self, value: Value, op: Op, result: f64, operand: impl Fn(Value) -> f64) -> f64 {
        match op {
            Op::Binary(Binary::Min | Binary::Max, ..) => return result,
            Op::Binary(..) | Op::Special(..) | Op::Unary(Unary::Sqrt, _) => {}
            _ => return result,
        }
        if !result.is_normal() && !result.is_nan() && op.operands().all(|one| operand(one).is_normal()) {
            // A difference of equal numbers is no underflow, and nor is the log of 1.
            let is_exact = result == 0.0
                && (matches!(op, Op::Binary(Binary::Add | Binary::Subtract, ..))
                    || matches!(op, Op::Special(_, [x, ..]) if operand(x).abs() <= 2.0));
            self.has_left_range |= !is_exact;
        }
        self.disturb(value, result)
    }

    /// Moves a number by up to two units in the last place. One is the same each time for the same `source`, since
    /// code that does the work of many rows at once makes one error for them all.
    pub fn disturb(&mut self, source: Value, x: f64) -> f64 {
        if !x.is_finite() || x.abs() <= LARGEST_EXACT && x == x.trunc() {
            return x;
        }
        let mixed = (u64::from(source.0) + 1).wrapping_mul(self.salt);
        let leans = (mixed ^ mixed >> 29).wrapping_mul(self.salt) >> 63;
        let steps = 2 * leans as i64 - 1 + (self.rng.next_u32() % 3) as i64 - 1;
        f64::from_bits(x.abs().to_bits().saturating_add_signed(steps)).min(f64::MAX).copysign(x)
    }
}

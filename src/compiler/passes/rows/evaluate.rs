//! Evaluates data-only terms for many rows at once.

use super::terms::{Term, Terms};
use crate::compiler::ir::*;

/// Rows that are evaluated together, few enough to stay in the cache.
const CHUNK: usize = 512;

impl Terms {
    /// Hands `visit` the values of data-only terms, a chunk of `rows` at a time, for as long as it returns true.
    pub fn evaluate(
        &mut self,
        roots: &[Term],
        mut rows: impl Iterator<Item = u32>,
        mut visit: impl FnMut(&[&[u64]]) -> bool,
    ) {
        let steps = self.reach(roots, |_, _| true);
        let at = |term: Term| steps.binary_search(&term).expect("operands are reached");
        let mut values = vec![Vec::new(); steps.len()];
        let mut chunk = Vec::new();
        loop {
            chunk.clear();
            chunk.extend(rows.by_ref().take(CHUNK).map(u64::from));
            if chunk.is_empty() {
                return;
            }
            for (step, &term) in steps.iter().enumerate() {
                let (earlier, rest) = values.split_at_mut(step);
                rest[0].clear();
                self.apply(term, &chunk, |operand| &earlier[at(operand)], &mut rest[0]);
            }
            if !visit(&roots.iter().map(|&root| &values[at(root)][..]).collect::<Vec<_>>()) {
                return;
            }
        }
    }

    /// The values of each data-only term in `rows`.
    pub fn values_at(&mut self, roots: &[Term], rows: impl ExactSizeIterator<Item = u32>) -> Vec<Vec<u64>> {
        let mut values: Vec<_> = roots.iter().map(|_| Vec::with_capacity(rows.len())).collect();
        self.evaluate(roots, rows, |chunk| {
            values.iter_mut().zip(chunk).for_each(|(values, more)| values.extend_from_slice(more));
            true
        });
        values
    }

    /// The values of a data-only term in the first `count` rows.
    pub fn values(&mut self, term: Term, count: usize) -> Vec<u64> {
        self.values_at(&[term], 0..count as u32).remove(0)
    }

    fn apply<'v>(&self, term: Term, rows: &[u64], of: impl Fn(Term) -> &'v [u64], out: &mut Vec<u64>) {
        match self.op(term) {
            Op::Constant(_, bits) => out.resize(rows.len(), bits),
            Op::Opaque => out.extend_from_slice(rows),
            Op::Load(array, index) => {
                let numbers = self.contents(array).expect("the term is data");
                out.extend(of(index).iter().map(|&at| numbers.bits_or_any(at)));
            }
            Op::Unary(op, a) => {
                let ty = self.ty(a);
                out.extend(of(a).iter().map(|&bits| op.apply(Number::from_bits(ty, bits)).bits()));
            }
            Op::Binary(op, a, b) => {
                let (ty, pairs) = (self.ty(a), of(a).iter().zip(of(b)));
                // The common operations are spelled out, so that each gets a vectorised loop.
                match op {
                    Binary::Add => out.extend(pairs.map(|(&x, &y)| Binary::Add.apply(ty, x, y))),
                    Binary::Subtract => out.extend(pairs.map(|(&x, &y)| Binary::Subtract.apply(ty, x, y))),
                    Binary::Multiply => out.extend(pairs.map(|(&x, &y)| Binary::Multiply.apply(ty, x, y))),
                    _ => out.extend(pairs.map(|(&x, &y)| op.apply(ty, x, y))),
                }
            }
            Op::Select(condition, a, b) => {
                let sides = of(a).iter().zip(of(b));
                out.extend(of(condition).iter().zip(sides).map(|(&truth, (&x, &y))| if truth != 0 { x } else { y }));
            }
            Op::Special(function, arguments) => {
                let arguments = arguments.map(of);
                out.extend((0..rows.len()).map(|row| {
                    let [a, b, c, d] = arguments.map(|argument| f64::from_bits(argument[row]));
                    function.scalar()(a, b, c, d).to_bits()
                }));
            }
            Op::Derive { value, .. } => out.extend_from_slice(of(value)),
        }
    }
}

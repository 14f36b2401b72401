//! Drops checks that a real is finite, positive or a number, where the log density would otherwise show the fault.
//!
//! A log density that is not finite rejects the point too. Without these checks a sum over rows can collapse.

use rustc_hash::FxHashMap;

use crate::compiler::ir::*;
use crate::math::special::Special;

pub fn drop_implied_checks(program: &Program) -> Option<Program> {
    // A loop might never end on a NaN that a check would have stopped.
    (!program.any(|statement| matches!(statement, Statement::While { .. } | Statement::Call(_)))).then(|| {
        let mut unchecked = program.clone();
        drop_in(program, &mut unchecked.main);
        unchecked
    })
}

/// For a value, a bit for each check whose failure makes it so. Of the first three, each includes the one before.
#[derive(Clone, Copy, Default)]
struct Spoiled {
    nan: u64,
    nan_or_plus_infinity: u64,
    not_finite: u64,
    not_positive: u64,
}

impl Spoiled {
    fn or(self, other: Self) -> Self {
        Self {
            nan: self.nan | other.nan,
            nan_or_plus_infinity: self.nan_or_plus_infinity | other.nan_or_plus_infinity,
            not_finite: self.not_finite | other.not_finite,
            not_positive: self.not_positive | other.not_positive,
        }
    }
}

/// The value that a check guards, and what is wrong with it if the check fails.
fn guarded(program: &Program, statement: &Statement, bit: u64) -> Option<(Value, Spoiled)> {
    let &Statement::Check { condition, site, .. } = statement else { return None };
    let spoiled = Spoiled { nan: bit, nan_or_plus_infinity: bit, not_finite: bit, not_positive: 0 };
    let found = match program.op(condition) {
        Op::Binary(Binary::Equal, x, same) if x == same => (x, spoiled),
        Op::Binary(Binary::Less, x, limit) if program.as_real(limit) == Some(f64::INFINITY) => match program.op(x) {
            Op::Unary(Unary::Abs, x) => (x, Spoiled { not_finite: bit, ..Spoiled::default() }),
            _ => (x, Spoiled { nan: 0, ..spoiled }),
        },
        Op::Binary(Binary::Less, zero, x) if program.as_real(zero) == Some(0.0) => {
            (x, Spoiled { not_positive: bit, ..Spoiled::default() })
        }
        _ => return None,
    };
    (program.sites[site.index()].kind == Failure::Reject).then_some(found)
}

fn spread(op: Op, of: impl Fn(Value) -> Spoiled) -> Spoiled {
    let of_either_sign = |x: Spoiled| Spoiled { nan_or_plus_infinity: x.nan, not_positive: 0, ..x };
    let only = |nan, infinite| Spoiled { nan, nan_or_plus_infinity: infinite, not_finite: infinite, not_positive: 0 };
    match op {
        Op::Derive { value, .. } | Op::Unary(Unary::Detach, value) => of(value),
        Op::Binary(Binary::Add, a, b) => Spoiled { not_positive: 0, ..of(a).or(of(b)) },
        Op::Special(Special::Log, [a, ..]) => {
            Spoiled { not_finite: of(a).not_finite | of(a).not_positive, ..of_either_sign(of(a)) }
        }
        Op::Binary(Binary::Subtract | Binary::Multiply, a, b) => of_either_sign(of(a).or(of(b))),
        Op::Unary(Unary::Negate | Unary::Sqrt, a)
        | Op::Binary(Binary::Divide, a, _)
        | Op::Special(Special::Log1p, [a, ..]) => of_either_sign(of(a)),
        Op::Unary(Unary::Abs, a) => only(of(a).nan, of(a).not_finite),
        Op::Special(Special::Exp, [a, ..]) => only(of(a).nan, of(a).nan_or_plus_infinity),
        Op::Binary(Binary::Min | Binary::Max, _, b) => only(of(b).nan, of(b).nan),
        _ => Spoiled::default(),
    }
}

fn drop_in(program: &Program, block: &mut Block) {
    block.iter_mut().flat_map(Statement::blocks_mut).for_each(|inner| drop_in(program, inner));
    let checks: Vec<_> = (0..block.len()).filter(|&at| guarded(program, &block[at], 1).is_some()).collect();
    let mut is_implied = vec![false; block.len()];
    for checks in checks.chunks(64) {
        let mut spoiled: FxHashMap<Value, Spoiled> = FxHashMap::default();
        for (value, by) in checks.iter().enumerate().filter_map(|(bit, &at)| guarded(program, &block[at], 1 << bit)) {
            let entry = spoiled.entry(value).or_default();
            *entry = entry.or(by);
        }
        let mut shown = 0;
        for statement in block.iter() {
            let of = |value| spoiled.get(&value).copied().unwrap_or_default();
            match *statement {
                Statement::Let(value) => {
                    let by = spread(program.op(value), of).or(of(value));
                    spoiled.extend((by.not_finite | by.not_positive != 0).then_some((value, by)));
                }
                Statement::Target(value) => shown |= of(value).not_finite,
                _ => {}
            }
        }
        checks.iter().enumerate().for_each(|(bit, &at)| is_implied[at] = shown >> bit & 1 == 1);
    }
    let mut is_implied = is_implied.into_iter();
    block.retain(|_| is_implied.next() == Some(false));
}

//! Finds the reals that must be rounded as written, because a branch, an index or a whole number is made of them.
//!
//! A fused multiply-add would let `floor(0.3 * 10 - 3)` be -1. It would also let the reverse pass, which computes
//! such values again, take another path than the forward pass did.

use crate::compiler::ir::*;

/// For each value, whether something discrete depends on it. Checks do not count: they only reject.
pub fn decisive_values(program: &Program) -> Vec<bool> {
    let (mut waiting, mut written) = (Vec::new(), vec![Vec::new(); program.buffers.len()]);
    program.walk(|statement| {
        match *statement {
            Statement::Check { .. } => return,
            Statement::Let(value) => match program.op(value) {
                Op::Unary(Unary::Not, _) | Op::Binary(Binary::And | Binary::Or, ..) => return,
                Op::Unary(Unary::Floor | Unary::Ceil, x) => waiting.push(x),
                _ => {}
            },
            Statement::Store { buffer, value, .. }
            | Statement::Accumulate { buffer, value, .. }
            | Statement::Allocate { buffer, fill: Some(value), .. } => written[buffer.index()].push(value),
            _ => {}
        }
        statement.uses(program, |value| waiting.extend((program.ty(value) == Type::Int).then_some(value)));
    });
    let mut is_decisive = vec![false; program.values.len()];
    while let Some(value) = waiting.pop() {
        if !std::mem::replace(&mut is_decisive[value.index()], true) {
            waiting.extend(program.op(value).operands());
            if let Op::Load(buffer, _) = program.op(value) {
                waiting.append(&mut written[buffer.index()]);
            }
        }
    }
    is_decisive
}

//! Finds loops whose passes are independent, so that they can run side by side or in another order.

use rustc_hash::FxHashMap;

use super::*;

/// For the values of a loop's body that are computed from its index, how they change from pass to pass.
pub struct Strides(FxHashMap<Value, Option<i64>>);

impl Strides {
    pub fn of(program: &Program, index: Value, body: &Block) -> Self {
        let mut this = Self(FxHashMap::from_iter([(index, Some(1))]));
        for value in body.iter().filter_map(Statement::defines) {
            let op = program.op(value);
            if op.operands().any(|operand| this.varies(operand)) {
                this.0.insert(value, this.stride_of(program, op));
            }
        }
        this
    }

    pub fn varies(&self, value: Value) -> bool {
        self.0.contains_key(&value)
    }

    /// How much an integer grows from one pass to the next, if that is a constant.
    pub fn stride(&self, value: Value) -> Option<i64> {
        self.0.get(&value).copied().unwrap_or(Some(0))
    }

    fn stride_of(&self, program: &Program, op: Op) -> Option<i64> {
        match op {
            Op::Binary(Binary::Add, a, b) => self.stride(a)?.checked_add(self.stride(b)?),
            Op::Binary(Binary::Subtract, a, b) => self.stride(a)?.checked_sub(self.stride(b)?),
            Op::Binary(Binary::Multiply, a, b) => self.stride(a)?.checked_mul(program.as_int(b)?),
            Op::Unary(Unary::Negate, a) => self.stride(a)?.checked_neg(),
            _ => None,
        }
    }
}

/// A loop with a straight body in which no pass reads or overwrites what another writes.
pub struct ParallelLoop {
    pub strides: Strides,
    /// The buffers that the loop stores to, or adds to and reads, so that order within a pass matters.
    ordered: Vec<Buffer>,
}

struct Touch {
    buffer: Buffer,
    index: Value,
    kind: MemoryOp,
}

#[derive(Clone, Copy, PartialEq)]
enum MemoryOp {
    Load,
    Store,
    Accumulate,
}

impl ParallelLoop {
    pub fn of(program: &Program, statement: &Statement) -> Option<Self> {
        let &Statement::For { index, start, end, ref body } = statement else { return None };
        let mut touches = Vec::new();
        for statement in body {
            match *statement {
                Statement::Let(value) => {
                    if let Op::Load(buffer, index) = program.op(value)
                        && !program.is_read_only(buffer)
                    {
                        touches.push(Touch { buffer, index, kind: MemoryOp::Load });
                    }
                }
                Statement::Store { buffer, index, .. } => touches.push(Touch { buffer, index, kind: MemoryOp::Store }),
                Statement::Accumulate { buffer, index, .. } => {
                    touches.push(Touch { buffer, index, kind: MemoryOp::Accumulate })
                }
                Statement::Target(_) | Statement::Check { .. } => {}
                _ => return None,
            }
        }
        let mut this = Self { strides: Strides::of(program, index, body), ordered: Vec::new() };
        touches.sort_by_key(|touch| touch.buffer);
        for touches in touches.chunk_by(|a, b| a.buffer == b.buffer) {
            if touches.iter().any(|touch| touch.kind != touches[0].kind || touch.kind == MemoryOp::Store) {
                this.ordered.push(touches[0].buffer);
                if !this.are_private(program, touches, program.trip_count(start, end)) {
                    return None;
                }
            }
        }
        Some(this)
    }

    pub fn is_ordered(&self, buffer: Buffer) -> bool {
        self.ordered.contains(&buffer)
    }

    /// Whether an index is the loop's own plus a multiple of its trip count, looking `depth` operations deep.
    fn is_interleaved(&self, program: &Program, index: Value, passes: i64, depth: usize) -> bool {
        let is = |value| self.is_interleaved(program, value, passes, depth - 1);
        let is_multiple = |value| program.is_multiple(value, passes, depth);
        match program.op(index) {
            Op::Opaque => self.strides.varies(index),
            Op::Binary(Binary::Add, a, b) if depth > 0 => is_multiple(b) && is(a) || is_multiple(a) && is(b),
            _ => false,
        }
    }

    /// Whether no two passes touch the same element.
    fn are_private(&self, program: &Program, touches: &[Touch], passes: Option<i64>) -> bool {
        if passes.is_some_and(|passes| touches.iter().all(|touch| self.is_interleaved(program, touch.index, passes, 6)))
        {
            return true;
        }
        let base = program.split_offset(touches[0].index).0;
        let Some(stride) = self.strides.stride(base).filter(|&stride| stride != 0) else { return false };
        let mut offsets = Vec::new();
        for touch in touches {
            let (from, offset) = program.split_offset(touch.index);
            if from != base {
                return false;
            }
            offsets.push(i128::from(offset));
        }
        let stride = i128::from(stride);
        let never_meet = |gap: i128| {
            gap == 0 || gap % stride != 0 || passes.is_some_and(|passes| (gap / stride).abs() >= passes.into())
        };
        offsets.iter().all(|a| offsets.iter().all(|b| never_meet(a - b)))
    }
}

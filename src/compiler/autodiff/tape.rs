//! Where the forward pass leaves what the reverse pass needs.

use super::Differentiator;
use crate::compiler::ir::*;

/// The most passes of a nest of loops whose tape is an array. Longer ones use a stack, which grows only if read.
const LONGEST_ARRAY: i64 = 1 << 26;

#[derive(Clone, Default)]
pub struct Tape {
    /// The height, if the tape is a stack.
    pub top: Option<Buffer>,
    /// For a block, a buffer for each saved value.
    pub values: Vec<(Value, Buffer)>,
    /// For a statement, a buffer for each operand that had to be saved.
    pub operands: Vec<Option<Buffer>>,
}

/// Which run of a taped block this is.
#[derive(Clone, Copy)]
pub enum TapePosition {
    Array { index: Value, length: i64 },
    Stack,
}

pub fn block_key(block: &Block) -> (usize, bool) {
    (std::ptr::from_ref(block).addr(), true)
}

pub fn statement_key(statement: &Statement) -> (usize, bool) {
    (std::ptr::from_ref(statement).addr(), false)
}

impl TapePosition {
    pub fn first(new: &mut Builder) -> Self {
        Self::Array { index: new.int(0), length: 1 }
    }

    /// The position of the body of a loop that runs here.
    pub fn inside(self, new: &mut Builder, passes: Option<i64>, index: Value, start: Value) -> Self {
        match (self, passes) {
            (Self::Array { index: outer, length }, Some(passes)) if length.saturating_mul(passes) <= LONGEST_ARRAY => {
                let (stride, pass) = (new.int(passes), new.subtract(index, start));
                let skipped = new.multiply(outer, stride);
                Self::Array { index: new.add(skipped, pass), length: length * passes }
            }
            _ => Self::Stack,
        }
    }
}

impl Differentiator<'_> {
    pub(super) fn new_stack(&mut self) -> Buffer {
        let top = self.copier.new.declare("height", Type::Int, Storage::Shared);
        self.resets.push((top, 1));
        top
    }

    /// Raises a stack by `amount`, and returns its height before and after.
    pub(super) fn raise(&mut self, top: Buffer, amount: Value) -> [Value; 2] {
        let new = &mut self.copier.new;
        let before = new.get(top);
        let after = new.add(before, amount);
        new.set(top, after);
        [before, after]
    }

    /// Lowers a stack by `amount`, and returns its new height.
    pub(super) fn lower(&mut self, top: Buffer, amount: Value) -> Value {
        let amount = self.copier.new.unary(Unary::Negate, amount);
        self.raise(top, amount)[1]
    }

    /// A new buffer of a stack, which has grown to `height`.
    pub(super) fn stack_buffer(&mut self, ty: Type, height: Value) -> Buffer {
        let buffer = self.copier.new.declare("stack", ty, Storage::Shared);
        self.copier.new.push(Statement::Allocate { buffer, length: height, fill: None });
        buffer
    }

    /// Ends a taped block. Saving last keeps a stack in order when the block calls its own function.
    pub(super) fn save(&mut self, block: &Block, values: Vec<Value>, tape_position: TapePosition, fused_depth: usize) {
        let mut tape = Tape::default();
        let [index, length] = match tape_position {
            TapePosition::Array { index, length } => [index, self.copier.new.int(length)],
            TapePosition::Stack => {
                let (top, one) = (self.new_stack(), self.copier.new.int(1));
                tape.top = Some(top);
                self.raise(top, one)
            }
        };
        for old in values {
            let (ty, value) = (self.old.ty(old), self.copier.value(old));
            let buffer = if tape.top.is_some() {
                self.stack_buffer(ty, length)
            } else {
                let buffer = self.copier.new.declare("tape", ty, Storage::Local);
                self.copier.new.push_at(fused_depth, Statement::Allocate { buffer, length, fill: None });
                buffer
            };
            self.copier.new.store(buffer, index, value);
            tape.values.push((old, buffer));
        }
        self.adjoints.tapes.insert(block_key(block), tape);
    }

    /// Pushes copies of the matrices that will not last until the reverse pass.
    pub(super) fn save_matrices(&mut self, statement: &Statement, matrices: &[(Matrix, bool)]) {
        let top = self.new_stack();
        let mut operands = Vec::new();
        for &(matrix, must_save) in matrices {
            operands.push(must_save.then(|| {
                let size = self.copier.new.multiply(matrix.rows, matrix.columns);
                let [bottom, height] = self.raise(top, size);
                let buffer = self.stack_buffer(Type::Real, height);
                let new = &mut self.copier.new;
                let at = new.begin_count(size);
                let (from, to) = (new.add(matrix.offset, at), new.add(bottom, at));
                let element = new.load(matrix.buffer, from);
                new.store(buffer, to, element);
                new.end();
                buffer
            }));
        }
        self.adjoints.tapes.insert(statement_key(statement), Tape { top: Some(top), operands, ..Tape::default() });
    }

    /// Points each matrix that `save_matrices` saved at its copy.
    pub(super) fn restore_matrices(&mut self, statement: &Statement, matrices: &mut [Matrix]) {
        let tape = self.adjoints.tapes[&statement_key(statement)].clone();
        for (matrix, saved) in matrices.iter_mut().zip(tape.operands).rev() {
            if let Some((buffer, top)) = saved.zip(tape.top) {
                let size = self.copier.new.multiply(matrix.rows, matrix.columns);
                *matrix = Matrix { buffer, offset: self.lower(top, size), ..*matrix };
            }
        }
    }
}

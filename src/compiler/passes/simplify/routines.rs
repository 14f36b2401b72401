//! Takes matrix routines out of loops, and writes small products out as scalar code that fuses with its neighbours.

use super::Simplifier;
use crate::compiler::ir::*;
use crate::math::routines::Routine;

/// The most multiplications in a product that is written out in full.
const MOST_TERMS: i64 = 64;
/// The most columns of a tall matrix whose product with a vector becomes a loop over its rows.
const MOST_COLUMNS: i64 = 6;
/// From this many rows on, memory sets the pace and one pass beats three.
const LONG_MATRIX: i64 = 50_000;
const MOST_COLUMNS_IF_LONG: i64 = 24;

impl Simplifier<'_> {
    /// Builds a routine outside the loops in which its inputs do not change, and says whether there were such.
    pub(super) fn hoist_routine(&mut self, old: &Statement, renamed: &Statement) -> Option<()> {
        let (Statement::Routine { output: old_output, .. }, Statement::Routine { routine, inputs, output }) =
            (old, renamed)
        else {
            return None;
        };
        let mut depth = 0;
        for input in inputs {
            let size = self.copier.new.as_int(input.rows)?.checked_mul(self.copier.new.as_int(input.columns)?)?;
            let last = self.copier.new.as_int(input.offset)?.checked_add(size - 1)?;
            let last = self.copier.new.int(last);
            let is_fixed = self.copier.new.is_safe_load(input.buffer, last);
            depth =
                depth.max(if is_fixed { self.loops.first()?.0 - 1 } else { self.earliest_load(input.buffer, last)? });
        }
        // Its allocation and this routine must be all that ever write the output, and the shapes must be checked.
        let (writes, &(length, _)) = (self.writes[old_output.buffer.index()], self.locals.get(&output.buffer)?);
        let new = &self.copier.new;
        let is_whole = new.is_zero(output.offset)
            && new.as_int(output.rows)?.checked_mul(new.as_int(output.columns)?) == new.as_int(length);
        let is_inner = self.loops.last().is_some_and(|&(body, _)| self.locals[&output.buffer].1 >= body);
        (writes == 2 && is_whole && is_inner && !self.has_certain_failure).then(|| {
            let new = &mut self.copier.new;
            let buffer = new.declare(routine.name(), Type::Real, Storage::Local);
            new.push_at(depth, Statement::Allocate { buffer, length, fill: None });
            new.push_at(
                depth,
                Statement::Routine { routine: *routine, inputs: inputs.clone(), output: Matrix { buffer, ..*output } },
            );
            self.locals.insert(buffer, (length, depth));
            self.copier.bind_buffer(old_output.buffer, buffer);
        })
    }

    /// Builds a product that is small enough, and says whether `statement` was one.
    pub(super) fn expand_product(&mut self, statement: &Statement) -> bool {
        let Statement::Routine { routine: Routine::Multiply, inputs, output } = statement else { return false };
        let (left, right) = (inputs[0], inputs[1]);
        let sizes = [left.rows, left.columns, right.columns].map(|size| self.copier.new.as_int(size));
        let [Some(rows), Some(inner), Some(columns)] = sizes else { return false };
        if rows.saturating_mul(inner.max(1)).saturating_mul(columns) <= MOST_TERMS {
            for cell in 0..rows * columns {
                let row = self.copier.new.int(cell % rows);
                self.product_cell([left, right, *output], inner, row, cell / rows);
            }
        } else if columns == 1 && inner <= if rows < LONG_MATRIX { MOST_COLUMNS } else { MOST_COLUMNS_IF_LONG } {
            let row = self.copier.new.begin_count(left.rows);
            self.loop_body(vec![output.buffer], |this| this.product_cell([left, right, *output], inner, row, 0));
        } else {
            return false;
        }
        true
    }

    fn product_cell(&mut self, [left, right, output]: [Matrix; 3], inner: i64, row: Value, column: i64) {
        let mut sum = self.copier.new.real(0.0);
        for k in 0..inner {
            let down = self.copier.new.int(k);
            let (a, b) = (self.position(left, row, k), self.position(right, down, column));
            let (a, b) = (self.load(left.buffer, a), self.load(right.buffer, b));
            let product = self.copier.new.multiply(a, b);
            sum = self.copier.new.add(sum, product);
        }
        let at = self.position(output, row, column);
        self.store(output.buffer, at, sum);
    }

    fn position(&mut self, matrix: Matrix, row: Value, column: i64) -> Value {
        let new = &mut self.copier.new;
        let column = new.int(column);
        let skipped = new.multiply(matrix.rows, column);
        let top = new.add(matrix.offset, skipped);
        new.add(top, row)
    }
}

//! Runs a program on a symbolic point, to see each term of its log density as an expression.

use super::pool::{Pool, UNKNOWN};
use crate::compiler::ir::*;
use crate::compiler::passes;
use crate::math::routines::Routine;

/// The largest matrix whose factor or solution is written out.
const MOST_ROWS: usize = 8;

pub struct Traced {
    pub terms: Vec<Value>,
    /// It did not run out of steps.
    pub is_whole: bool,
}

struct Tracer<'a> {
    program: &'a Program,
    pool: &'a mut Pool,
    values: Vec<Value>,
    /// An element past the end is unknown.
    buffers: Vec<Vec<Value>>,
    terms: Vec<Value>,
    steps_left: usize,
    is_whole: bool,
}

/// The terms that could be traced, in at most `steps` for each statement and `total` for all.
pub fn run(lowered: Program, pool: &mut Pool, steps: usize, mut total: usize) -> Traced {
    let mut program = lowered.folded();
    drop_checks(&mut program.main);
    let program = &passes::prune(program, &[]);
    let constant = |value| program.as_number(Value(value)).map_or(UNKNOWN, |number| pool.number(number));
    let values = (0..program.values.len() as u32).map(constant).collect();
    let buffers = vec![Vec::new(); program.buffers.len()];
    let mut tracer = Tracer { program, pool, values, buffers, terms: Vec::new(), steps_left: 0, is_whole: true };
    for statement in &program.main {
        let allowed = steps.min(total);
        tracer.steps_left = allowed;
        tracer.statement(statement);
        total -= allowed - tracer.steps_left;
    }
    Traced { terms: tracer.terms, is_whole: tracer.is_whole }
}

fn drop_checks(block: &mut Block) {
    block.retain(|statement| !matches!(statement, Statement::Check { .. } | Statement::Write { .. }));
    block.iter_mut().flat_map(Statement::blocks_mut).for_each(drop_checks);
}

impl Tracer<'_> {
    fn value(&self, value: Value) -> Value {
        self.values[value.index()]
    }

    fn int(&self, value: Value) -> Option<i64> {
        self.pool.as_int(self.value(value))
    }

    fn size(&self, value: Value) -> Option<usize> {
        usize::try_from(self.int(value)?).ok()
    }

    fn spend(&mut self, steps: usize) -> Option<()> {
        self.is_whole &= steps <= self.steps_left;
        self.steps_left = self.steps_left.checked_sub(steps)?;
        Some(())
    }

    fn load(&mut self, buffer: Buffer, index: usize) -> Value {
        match &self.program.buffer(buffer).storage {
            Storage::Constant(numbers) => numbers.get(index).map_or(UNKNOWN, |number| self.pool.number(number)),
            &Storage::Input(length) if index < length => self.pool.coordinate(index),
            _ => self.buffers[buffer.index()].get(index).copied().unwrap_or(UNKNOWN),
        }
    }

    fn store(&mut self, buffer: Buffer, index: usize, value: Value) {
        if let Some(element) = self.buffers[buffer.index()].get_mut(index) {
            *element = value;
        }
    }

    fn block(&mut self, block: &Block) -> Option<()> {
        self.spend(1 + block.len())?;
        block.iter().for_each(|statement| self.statement(statement));
        Some(())
    }

    fn statement(&mut self, statement: &Statement) {
        if self.follow(statement).is_none() {
            for buffer in self.program.outer_buffers(std::slice::from_ref(statement), Access::Write) {
                self.steps_left = self.steps_left.saturating_sub(self.buffers[buffer.index()].len());
                self.buffers[buffer.index()].fill(UNKNOWN);
            }
        }
    }

    /// `None` if what the statement does depends on the point, or takes too long to find out.
    fn follow(&mut self, statement: &Statement) -> Option<()> {
        match *statement {
            Statement::Let(value) => {
                self.values[value.index()] = match self.program.op(value) {
                    Op::Load(buffer, index) => self.size(index).map_or(UNKNOWN, |index| self.load(buffer, index)),
                    op => self.pool.apply(op.map(|operand| self.value(operand))),
                }
            }
            Statement::Allocate { buffer, length, fill } => {
                let length = self.size(length)?;
                self.spend(length)?;
                let (fill, elements) = (fill.map(|fill| self.value(fill)), &mut self.buffers[buffer.index()]);
                if fill.is_some() || !self.program.is_shared(buffer) {
                    elements.clear();
                }
                elements.resize(length.max(elements.len()), fill.unwrap_or(UNKNOWN));
            }
            Statement::Store { buffer, index, value } => self.store(buffer, self.size(index)?, self.value(value)),
            Statement::Accumulate { buffer, index, value } => {
                let index = self.size(index)?;
                let old = self.load(buffer, index);
                let sum = self.pool.binary(Binary::Add, old, self.value(value));
                self.store(buffer, index, sum);
            }
            Statement::Target(term) => self.terms.push(self.value(term)),
            Statement::For { index, start, end, ref body } => {
                for at in self.int(start)?..self.int(end)? {
                    self.values[index.index()] = self.pool.number(Number::Int(at));
                    self.block(body)?;
                }
            }
            Statement::While { condition, ref body } => {
                while self.pool.as_int(*self.buffers[condition.index()].first()?)? != 0 {
                    self.block(body)?;
                }
            }
            Statement::If { condition, ref then, ref otherwise } => {
                self.block(if self.int(condition)? != 0 { then } else { otherwise })?;
            }
            Statement::Routine { routine, ref inputs, output } => self.routine(routine, inputs, output)?,
            _ => return None,
        }
        Some(())
    }

    fn elements(&mut self, matrix: Matrix) -> Option<Vec<Value>> {
        let (offset, count) =
            (self.size(matrix.offset)?, self.size(matrix.rows)?.checked_mul(self.size(matrix.columns)?)?);
        self.spend(count)?;
        Some((offset..offset + count).map(|index| self.load(matrix.buffer, index)).collect())
    }

    /// `start` with the product of each pair added or subtracted.
    fn chain(&mut self, start: Value, op: Binary, pairs: impl Iterator<Item = [Value; 2]>) -> Value {
        pairs.fold(start, |sum, [a, b]| {
            let product = self.pool.binary(Binary::Multiply, a, b);
            self.pool.binary(op, sum, product)
        })
    }

    fn routine(&mut self, routine: Routine, inputs: &[Matrix], output: Matrix) -> Option<()> {
        let (rows, inner) = (self.size(output.rows)?, self.size(inputs[0].columns)?);
        let is_small_triangle = matches!(routine, Routine::Cholesky | Routine::SolveLower) && rows <= MOST_ROWS;
        (routine == Routine::Multiply || is_small_triangle).then_some(())?;
        let (count, zero) = (rows.checked_mul(self.size(output.columns)?)?, self.pool.real(0.0));
        self.spend(count.checked_mul(inner + 1)?)?;
        let (left, right) = (self.elements(inputs[0])?, self.elements(*inputs.last()?)?);
        let mut result: Vec<Value> = Vec::with_capacity(count);
        for cell in 0..count {
            let (row, column) = (cell % rows, cell / rows);
            let element = if routine == Routine::Multiply {
                self.chain(zero, Binary::Add, (0..inner).map(|k| [left[row + k * rows], right[k + column * inner]]))
            } else if routine == Routine::SolveLower {
                let pairs = (0..row).map(|k| [left[row + k * rows], result[k + column * rows]]);
                let rest = self.chain(right[cell], Binary::Subtract, pairs);
                self.pool.binary(Binary::Divide, rest, left[row + row * rows])
            } else if row < column {
                zero
            } else {
                let pairs = (0..column).map(|k| [result[row + k * rows], result[column + k * rows]]);
                let rest = self.chain(left[cell], Binary::Subtract, pairs);
                match result.get(column + column * rows) {
                    Some(&pivot) => self.pool.binary(Binary::Divide, rest, pivot),
                    None => self.pool.apply(Op::Unary(Unary::Sqrt, rest)),
                }
            };
            result.push(element);
        }
        let offset = self.size(output.offset)?;
        result.into_iter().enumerate().for_each(|(cell, element)| self.store(output.buffer, offset + cell, element));
        Some(())
    }
}

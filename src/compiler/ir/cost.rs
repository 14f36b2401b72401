//! Rough running times from counted operations, for choices that must not depend on the clock.

use super::*;

/// What a loop or a size is taken to be when it is not known.
const UNKNOWN_SIZE: f64 = 30.0;
/// How often a solver is taken to call its system.
const SYSTEM_CALLS: f64 = 300.0;

/// How many times slower than compiled code the interpreter is.
pub const INTERPRETER_SLOWDOWN: f64 = 25.0;
/// Nanoseconds that compiling takes for any program, and for each of its values.
const COMPILE_START: f64 = 200_000.0;
const COMPILE_PER_VALUE: f64 = 4_000.0;
/// How often a fit is taken to run a program, against which work that is done once is weighed.
pub const TYPICAL_RUNS: f64 = 20_000.0;

impl Program {
    /// Nanoseconds for one run of the compiled program.
    pub fn cost(&self) -> f64 {
        self.block_cost(&self.main, 0)
    }

    /// Whether compiling the program and running it this often is likely to be faster than interpreting it.
    pub fn repays_compiling(&self, runs: f64) -> bool {
        let compiling = COMPILE_START + COMPILE_PER_VALUE * self.values.len() as f64;
        !self.has_known_cost() || runs * INTERPRETER_SLOWDOWN * self.cost() > compiling
    }

    /// Whether the program's loops are all bounded, so that `cost` is more than a guess.
    fn has_known_cost(&self) -> bool {
        !self.any(|statement| match *statement {
            Statement::For { start, end, .. } => !(self.range(start).is_finite() && self.range(end).is_finite()),
            _ => matches!(statement, Statement::While { .. } | Statement::Call(_) | Statement::Solve(_)),
        })
    }

    fn typical(&self, value: Value) -> Option<f64> {
        let range = self.range(value);
        range.is_finite().then_some((range.low + range.high) / 2.0)
    }

    fn size(&self, value: Value) -> f64 {
        self.typical(value).unwrap_or(UNKNOWN_SIZE).max(0.0)
    }

    fn passes(&self, start: Value, end: Value) -> f64 {
        if let Some(count) = self.trip_count(start, end) {
            return count as f64;
        }
        // A loop over one of several consecutive groups.
        if let (Op::Load(bounds, _), Op::Load(same, _)) = (self.op(start), self.op(end))
            && let Some(numbers) = self.contents(bounds).filter(|_| bounds == same)
        {
            return (numbers.range.high - numbers.range.low) / (numbers.bits.len() as f64 - 1.0).max(1.0);
        }
        self.typical(start).zip(self.typical(end)).map_or(UNKNOWN_SIZE, |(start, end)| (end - start).max(1.0))
    }

    fn routine_cost(&self, routine: Routine, inputs: &[Matrix]) -> f64 {
        let shape = |matrix: &Matrix| (self.size(matrix.rows) as usize, self.size(matrix.columns) as usize);
        routine.cost(&inputs.iter().map(shape).collect::<Vec<_>>())
    }

    fn block_cost(&self, block: &Block, calls: usize) -> f64 {
        block.iter().map(|statement| self.statement_cost(statement, calls)).sum()
    }

    /// `calls` is how many calls enclose the statement.
    pub fn statement_cost(&self, statement: &Statement, calls: usize) -> f64 {
        let call = |function: Function| match calls {
            0 | 1 => 10.0 + self.block_cost(&self.functions[function.index()], calls + 1),
            _ => 100.0,
        };
        match *statement {
            Statement::Let(value) => match self.op(value) {
                Op::Special(function, _) => function.cost(),
                Op::Binary(Binary::Divide, ..) | Op::Unary(Unary::Sqrt, _) => 1.0,
                _ => 0.08,
            },
            Statement::Allocate { length, fill: Some(_), .. } => 0.05 * self.size(length),
            Statement::For { start, end, .. } => {
                1.0 + self.passes(start, end) * statement.blocks().map(|body| self.block_cost(body, calls)).sum::<f64>()
            }
            Statement::While { ref body, .. } => UNKNOWN_SIZE * self.block_cost(body, calls),
            Statement::If { ref then, ref otherwise, .. } => {
                (self.block_cost(then, calls) + self.block_cost(otherwise, calls)) / 2.0
            }
            Statement::Call(function) => call(function),
            Statement::Routine { routine, ref inputs, .. } => self.routine_cost(routine, inputs),
            Statement::RoutineAdjoint(ref adjoint) => self.routine_cost(adjoint.routine, &adjoint.inputs),
            Statement::Solve(ref solve) => match solve.sensitivity.filter(|sensitivity| sensitivity.jacobian.is_some())
            {
                Some(sensitivity) => SYSTEM_CALLS * (call(sensitivity.system) + 2.0 * self.size(solve.argument_length)),
                None => SYSTEM_CALLS * call(solve.system),
            },
            Statement::Map { function, length, .. } => 5.0 + self.size(length) * function.cost() / 8.0,
            Statement::Random { draw, .. } => draw.cost(),
            _ => 0.15,
        }
    }
}

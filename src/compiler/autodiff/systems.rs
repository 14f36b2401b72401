//! The Jacobians of solvers' systems, built a row at a time by the reverse pass.

use super::{Adjoints, Differentiator};
use crate::compiler::ir::*;
use crate::math::solvers::Solver;

/// The most results of a system whose rows are written out, so that they share the forward pass and skip zeros.
const MOST_UNROLLED: i64 = 16;

#[derive(Default)]
pub struct Systems {
    wanted: Vec<Wanted>,
}

#[derive(Clone, Copy)]
struct Wanted {
    system: Function,
    argument: Buffer,
    result: Buffer,
    /// The lengths of the argument and of the result, where they are constants.
    lengths: [Option<i64>; 2],
    /// Passes those lengths where they are not.
    passed_lengths: Buffer,
    sensitivity: Sensitivity,
}

/// The partials of each output, as `Solver::jacobian_width` counts them, and how many times the states are output.
fn jacobian_shape(new: &mut Builder, solver: Solver, inputs: Value, times: Value) -> (Value, Value) {
    let times = if matches!(solver, Solver::Integral | Solver::Root) { new.int(1) } else { times };
    let others = new.subtract(inputs, times);
    (new.add_int(others, 1), times)
}

impl Differentiator<'_> {
    /// Copies a solve, and returns its Jacobian, with a column for each output, if that is wanted.
    pub(super) fn solve(&mut self, statement: &Statement, wants_jacobian: bool) -> Option<Matrix> {
        let Statement::Solve(mut solve) = self.copier.renamed(statement) else { return None };
        let mut matrix = None;
        if wants_jacobian || matches!(solve.solver, Solver::Stiff | Solver::Root) {
            let mut sensitivity = self.prepare_system(&solve);
            let new = &mut self.copier.new;
            if wants_jacobian {
                let (rows, columns) =
                    (jacobian_shape(new, solve.solver, solve.input_length, solve.times).0, solve.output_length);
                let size = new.multiply(rows, columns);
                let buffer = new.local("jacobian", Type::Real, size, None);
                sensitivity.jacobian = Some(buffer);
                matrix = Some(Matrix { buffer, offset: new.int(0), rows, columns });
            }
            solve.sensitivity = Some(sensitivity);
        }
        self.copier.new.push(Statement::Solve(solve));
        matrix
    }

    /// Adds each output's adjoint, times its partials, to the inputs' adjoints.
    pub(super) fn reverse_solve(&mut self, statement: &Statement, solve: &Solve) {
        let [inputs, outputs, states, times] =
            [solve.input_length, solve.output_length, solve.states, solve.times].map(|size| self.copier.value(size));
        let (width, times) = jacobian_shape(&mut self.copier.new, solve.solver, inputs, times);
        let zero = self.copier.new.int(0);
        let mut jacobian = [Matrix { buffer: solve.inputs, offset: zero, rows: width, columns: outputs }];
        self.restore_matrices(statement, &mut jacobian);
        if self.active.buffer(solve.inputs) {
            let [sums, weights] = [solve.inputs, solve.outputs].map(|buffer| self.adjoint_buffer(buffer));
            let new = &mut self.copier.new;
            let (own_time, other_times) = (new.add_int(states, 1), new.add_int(times, -1));
            let (time, state) = (new.begin_count(times), new.begin_count(states));
            let earlier = new.multiply(time, states);
            let output = new.add(earlier, state);
            let (weight, row) = (new.load(weights, output), new.multiply(output, width));
            let column = new.begin_count(width);
            let (is_before, is_after) =
                (new.binary(Binary::Less, column, own_time), new.binary(Binary::Less, own_time, column));
            let skipped = new.select(is_after, other_times, time);
            let skipped = new.select(is_before, zero, skipped);
            let (input, cell) = (new.add(column, skipped), new.add(row, column));
            let cell = new.add(jacobian[0].offset, cell);
            let partial = new.load(jacobian[0].buffer, cell);
            let term = new.multiply(weight, partial);
            new.accumulate(sums, input, term);
            (0..3).for_each(|_| new.end());
        }
        self.drain(solve.outputs, zero, outputs);
    }

    fn prepare_system(&mut self, solve: &Solve) -> Sensitivity {
        let new = &mut self.copier.new;
        let sizes = [solve.argument_length, if solve.solver == Solver::Integral { new.int(1) } else { solve.states }];
        let lengths = sizes.map(|size| new.as_int(size));
        let known =
            self.systems.wanted.iter().find(|wanted| wanted.system == solve.system && wanted.lengths == lengths);
        let wanted = known.copied().unwrap_or_else(|| {
            let system_jacobian = new.declare("system_jacobian", Type::Real, Storage::Shared);
            let sensitivity = Sensitivity { system: new.declare_function(), system_jacobian, jacobian: None };
            let passed_lengths = new.declare("lengths", Type::Int, Storage::Shared);
            let Solve { system, argument, result, .. } = *solve;
            let wanted = Wanted { system, argument, result, lengths, passed_lengths, sensitivity };
            self.systems.wanted.push(wanted);
            wanted
        });
        let (length, two) = (new.multiply(sizes[0], sizes[1]), new.int(2));
        new.push(Statement::Allocate { buffer: wanted.sensitivity.system_jacobian, length, fill: None });
        new.push(Statement::Allocate { buffer: wanted.passed_lengths, length: two, fill: None });
        for (at, size) in (0..).zip(sizes) {
            let at = new.int(at);
            new.store(wanted.passed_lengths, at, size);
        }
        wanted.sensitivity
    }

    /// A system may itself hold a solve, which adds to the list.
    pub(super) fn build_system_jacobians(&mut self) {
        let mut built = 0;
        while let Some(&wanted) = self.systems.wanted.get(built) {
            built += 1;
            self.adjoints = Adjoints::default();
            let new = &mut self.copier.new;
            new.begin_function(wanted.sensitivity.system);
            let lengths = [0, 1].map(|at| match wanted.lengths[at] {
                Some(length) => new.int(length),
                None => {
                    let at = new.int(at as i64);
                    new.load(wanted.passed_lengths, at)
                }
            });
            if let Some(rows) = wanted.lengths[1].filter(|&rows| rows <= MOST_UNROLLED) {
                for row in 0..rows {
                    let row = self.copier.new.int(row);
                    self.jacobian_row(wanted, lengths, row);
                }
            } else {
                let row = new.begin_count(lengths[1]);
                self.jacobian_row(wanted, lengths, row);
                self.copier.new.end();
            }
            self.copier.new.end();
        }
    }

    fn jacobian_row(&mut self, wanted: Wanted, [columns, rows]: [Value; 2], row: Value) {
        self.allocate_adjoint(wanted.argument, columns);
        self.allocate_adjoint(wanted.result, rows);
        let [partials, seeds] = [wanted.argument, wanted.result].map(|buffer| self.adjoint_buffer(buffer));
        self.fused(&self.old.functions[wanted.system.index()], |this| {
            let one = this.copier.new.real(1.0);
            this.copier.new.store(seeds, row, one);
        });
        let new = &mut self.copier.new;
        let first = new.multiply(row, columns);
        let copy = |new: &mut Builder, column| {
            let (at, partial) = (new.add(first, column), new.load(partials, column));
            new.store(wanted.sensitivity.system_jacobian, at, partial);
        };
        match new.as_int(columns).filter(|&columns| columns <= 4 * MOST_UNROLLED) {
            Some(columns) => (0..columns).for_each(|column| {
                let column = new.int(column);
                copy(new, column);
            }),
            None => {
                let column = new.begin_count(columns);
                copy(new, column);
                new.end();
            }
        }
    }
}

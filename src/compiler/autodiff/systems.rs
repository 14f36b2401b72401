//! The Jacobians of solvers' systems, built a row at a time by the reverse pass.

use super::{Differentiator, Sweep};
use crate::compiler::ir::*;
use crate::shared::math::solvers::Solver;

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

impl Differentiator<'_> {
    /// Copies a solve, and returns its Jacobian, with a column for each output, if that is wanted.
    pub(super) fn solve(&mut self, statement: &Statement, wants_jacobian: bool) -> Option<Matrix> {
        let Statement::Solve(mut solve) = self.copier.renamed(statement) else { return None };
        let mut matrix = None;
        if wants_jacobian || matches!(solve.solver, Solver::Stiff | Solver::Root) {
            let mut sensitivity = self.prepare_system(&solve);
            let new = &mut self.copier.new;
            if wants_jacobian {
                let (rows, columns) = (solve.input_length, solve.output_length);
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
            self.sweep = Sweep::default();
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

//! Reverse-mode differentiation from IR to IR.
//!
//! A block is *fused* when its reverse can follow it at once. Then its values are still at hand and nothing is saved.
//! `main` is such a block, and so is the body of a loop or branch in one that affects nothing but the log density.
//! Any other block is *taped*: it saves the values that are dear or impossible to compute again, in arrays where its
//! trip counts are constants and on stacks where they are not. It saves them all, and pruning drops those not read.

mod forward;
mod reverse;
mod rules;
mod systems;
mod tape;

use rustc_hash::{FxHashMap, FxHashSet};

use self::systems::Systems;
use self::tape::Tape;
use super::ir::dependence::Dependence;
use super::ir::*;

/// A program that also fills its output with the gradient of the log density.
pub fn with_gradient(program: &Program) -> Program {
    Differentiator::new(program).finish(|this| {
        if let Some((input, length)) = program.input() {
            let new = &mut this.copier.new;
            let buffer = new.declare("gradient", Type::Real, Storage::Output(length));
            let (length, fill) = (new.int(length as i64), Some(new.real(0.0)));
            new.push(Statement::Allocate { buffer, length, fill });
            this.adjoints.adjoint_buffers.insert(input, buffer);
        }
        this.fused(&program.main, |_| {});
    })
}

/// The program without what only serves derivatives, but with the Jacobians that implicit solvers always need.
pub fn without_gradient(program: &Program) -> Program {
    Differentiator::new(program).finish(|this| this.plain(&program.main))
}

struct Differentiator<'a> {
    old: &'a Program,
    copier: Copier<'a>,
    active: Dependence,
    /// The values that are used in a block inside their own, so that their adjoints need a cell.
    escaping: FxHashSet<Value>,
    systems: Systems,
    /// Shared buffers that a failed run may leave in use, each with the length to start afresh with.
    resets: Vec<(Buffer, i64)>,
    adjoints: Adjoints,
}

/// The state of differentiating one result: the log density, or a solver's system.
#[derive(Default)]
struct Adjoints {
    /// The sum so far of each value's adjoint, unless it has a cell.
    pending: FxHashMap<Value, Value>,
    cells: FxHashMap<Value, Buffer>,
    adjoint_buffers: FxHashMap<Buffer, Buffer>,
    /// By the address of the block or statement that saves to it.
    tapes: FxHashMap<(usize, bool), Tape>,
    /// The taping and the reverse form of each function.
    functions: FxHashMap<Function, [Function; 2]>,
}

impl<'a> Differentiator<'a> {
    fn new(old: &'a Program) -> Self {
        let active = Dependence::active(old);
        let mut escaping = FxHashSet::default();
        let mut depths = vec![0; old.values.len()];
        old.bodies().for_each(|body| find_escaping(old, body, 0, &mut depths, &mut escaping));
        escaping.retain(|&value| active.value(value));
        let copier = Copier::new(old);
        Self {
            old,
            copier,
            active,
            escaping,
            systems: Systems::default(),
            resets: Vec::new(),
            adjoints: Adjoints::default(),
        }
    }

    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn finish(mut self, main: impl FnOnce(&mut Self)) -> Program {
        for (number, body) in self.old.functions.iter().enumerate() {
            self.copier.new.begin_function(Function(number as u32));
            self.plain(body);
            self.copier.new.end();
        }
        main(&mut self);
        self.build_system_jacobians();
        let new = &mut self.copier.new;
        let reset = |&(buffer, length): &(Buffer, i64)| {
            let zero = Number::from_bits(new.buffer(buffer).ty, 0);
            Statement::Allocate { buffer, length: new.int(length), fill: Some(new.number(zero)) }
        };
        let resets: Block = self.resets.iter().map(reset).collect();
        let mut program = self.copier.new.finish();
        program.main.splice(0..0, resets);
        program
    }

    /// Whether a statement has anything to reverse.
    fn is_active(&self, statement: &Statement) -> bool {
        let mut is_active = false;
        statement.walk(&mut |inner| match *inner {
            Statement::Let(value) | Statement::Target(value) => is_active |= self.active.value(value),
            Statement::Call(_) => is_active = true,
            Statement::Solve(ref solve) => is_active |= self.active.buffer(solve.outputs),
            _ => inner
                .touches(self.old, |buffer, access| is_active |= access == Access::Write && self.active.buffer(buffer)),
        });
        is_active
    }

    /// Shared buffers get theirs on first use, and locals where they are allocated.
    fn adjoint_buffer(&mut self, buffer: Buffer) -> Buffer {
        *self.adjoints.adjoint_buffers.entry(buffer).or_insert_with(|| {
            let name = format!("{}'", self.old.buffer(buffer).name);
            let adjoint = self.copier.new.declare(&name, Type::Real, Storage::Shared);
            self.resets.push((adjoint, 0));
            adjoint
        })
    }

    fn allocate_adjoint(&mut self, buffer: Buffer, length: Value) {
        let (name, zero) = (format!("{}'", self.old.buffer(buffer).name), self.copier.new.real(0.0));
        let adjoint = self.copier.new.local(&name, Type::Real, length, Some(zero));
        self.adjoints.adjoint_buffers.insert(buffer, adjoint);
    }

    /// Gives what a statement defines somewhere to gather its adjoint.
    fn open_adjoint(&mut self, statement: &Statement) {
        match *statement {
            Statement::Let(value) if self.escaping.contains(&value) => {
                let zero = self.copier.new.real(0.0);
                self.adjoints.cells.insert(value, self.copier.new.cell("adjoint", zero));
            }
            Statement::Allocate { buffer, length, .. } if self.old.is_local(buffer) && self.active.buffer(buffer) => {
                let length = self.copier.value(length);
                self.allocate_adjoint(buffer, length);
            }
            _ => {}
        }
    }
}

fn find_escaping(program: &Program, block: &Block, depth: u32, depths: &mut [u32], escaping: &mut FxHashSet<Value>) {
    for statement in block {
        statement.uses(program, |value| escaping.extend((depths[value.index()] != depth).then_some(value)));
        if let Some(value) = statement.defines() {
            depths[value.index()] = depth;
        }
        statement.blocks().for_each(|inner| find_escaping(program, inner, depth + 1, depths, escaping));
    }
}

//! Does the work that depends on the data alone now, once, and leaves its results in constant buffers.
//!
//! The data-only statements are copied into a program of their own, which is run. A buffer that they have finished
//! with becomes a constant. A dear value in a loop, or one read from a buffer that changes later, is recorded in a
//! table with an element for each pass.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Evaluate;
use super::prune::prune;
use crate::compiler::ir::dependence::Dependence;
use crate::compiler::ir::*;

/// The most elements of a table for loops with constant trip counts.
const LONGEST_FULL_TABLE: f64 = 16_777_216.0;
/// The same for other loops, which may leave it mostly empty.
const LONGEST_RAGGED_TABLE: f64 = 262_144.0;

/// The checks that the data alone decide, with what they need and without any loop that might not end.
pub fn data_checks(program: &Program) -> Program {
    let plan =
        DataSlice { keeps_messages: true, ..DataSlice::unmarked(program, Dependence::varying_or_unbounded(program)) };
    let mut slicer =
        Rewriter { plan: &plan, copier: Copier::new(program), loops: Vec::new(), tables: FxHashMap::default() };
    slicer.slice(&program.main);
    prune(slicer.copier.new.finish(), &[])
}

/// Returns nothing if there is no such work. Work that fails is left to fail when it runs, where it is explained.
pub fn precompute(program: &Program, evaluate: Evaluate) -> Option<Program> {
    let plan = DataSlice::of(program);
    if plan.recorded.is_empty() && plan.finished.is_empty() && !plan.has_checks {
        return None;
    }
    let mut slicer =
        Rewriter { plan: &plan, copier: Copier::new(program), loops: Vec::new(), tables: FxHashMap::default() };
    slicer.slice(&program.main);
    let (recorded, mut keep): (Vec<_>, Vec<_>) = slicer.tables.into_iter().unzip();
    let mut slice = slicer.copier.new.finish();
    for &buffer in &plan.finished {
        slice.buffers[buffer.index()].storage = Storage::Shared;
        keep.push(buffer);
    }
    let mut results = evaluate(&prune(slice, &keep), &keep)?.into_iter().map(Arc::new);

    let mut copier = Copier::new(program);
    let tables = recorded
        .into_iter()
        .zip(&mut results)
        .map(|(value, numbers)| (value, copier.new.constant("table", numbers)))
        .collect();
    let constants: FxHashMap<_, _> = plan.finished.iter().copied().zip(results).collect();
    copier.functions();
    let mut rewriter = Rewriter { plan: &plan, copier, loops: Vec::new(), tables };
    for (position, statement) in program.main.iter().enumerate() {
        rewriter.residual(statement);
        for buffer in plan.last_written.get(&position).into_iter().flatten() {
            if let Some(numbers) = constants.get(buffer) {
                let constant = rewriter.copier.new.constant(&program.buffer(*buffer).name, numbers.clone());
                rewriter.copier.bind_buffer(*buffer, constant);
            }
        }
    }
    Some(rewriter.copier.new.finish())
}

struct DataSlice<'a> {
    program: &'a Program,
    varying: Dependence,
    /// For each top-level data-only buffer, the position in `main` of the last statement that writes it.
    last_writes: FxHashMap<Buffer, usize>,
    /// The same, by position.
    last_written: FxHashMap<usize, Vec<Buffer>>,
    /// Data-only values that the rest of the program needs.
    needed: FxHashSet<Value>,
    recorded: FxHashSet<Value>,
    /// The buffers that become constants.
    finished: Vec<Buffer>,
    has_checks: bool,
    /// Whether the text of a `reject` counts as data-only work.
    keeps_messages: bool,
}

/// The most elements that a table needs in a block, and the most that it may have.
#[derive(Clone, Copy)]
struct Extent {
    needed: f64,
    allowed: f64,
}

impl<'a> DataSlice<'a> {
    fn unmarked(program: &'a Program, varying: Dependence) -> Self {
        let (last_writes, last_written, needed, recorded, finished) = Default::default();
        Self {
            program,
            varying,
            last_writes,
            last_written,
            needed,
            recorded,
            finished,
            has_checks: false,
            keeps_messages: false,
        }
    }

    fn of(program: &'a Program) -> Self {
        let varying = Dependence::varying_or_shared(program);
        let mut last_writes = FxHashMap::default();
        for (position, statement) in program.main.iter().enumerate() {
            match *statement {
                Statement::Allocate { buffer, .. } if !varying.buffer(buffer) => {
                    _ = last_writes.insert(buffer, position)
                }
                _ => statement.walk(&mut |inner| {
                    inner.touches(program, |buffer, access| {
                        last_writes
                            .get_mut(&buffer)
                            .into_iter()
                            .filter(|_| access == Access::Write)
                            .for_each(|last| *last = position);
                    });
                }),
            }
        }
        let mut last_written: FxHashMap<_, Vec<_>> = FxHashMap::default();
        last_writes.iter().for_each(|(&buffer, &position)| last_written.entry(position).or_default().push(buffer));
        last_written.values_mut().for_each(|buffers| buffers.sort_unstable());
        let mut this = Self { last_writes, last_written, ..Self::unmarked(program, varying) };
        for (position, statement) in program.main.iter().enumerate().rev() {
            this.mark(statement, position, Some(Extent { needed: 1.0, allowed: LONGEST_FULL_TABLE }));
        }
        this.finished.sort_unstable();
        this.finished.dedup();
        this
    }

    /// Whether a statement itself, apart from its blocks, is data-only work.
    fn is_data(&self, statement: &Statement) -> bool {
        let is_pure = match statement {
            Statement::Write { channel, .. } => self.keeps_messages && *channel == Channel::Failure,
            Statement::Target(_) | Statement::Call(_) | Statement::Solve(_) | Statement::Random { .. } => false,
            _ => true,
        };
        let mut is_data = is_pure && !self.varying.reads(self.program, statement);
        statement.touches(self.program, |buffer, _| is_data &= !self.varying.buffer(buffer));
        is_data
    }

    /// Works backwards. There is no `extent` under a condition that depends on the parameters.
    fn mark(&mut self, statement: &Statement, position: usize, extent: Option<Extent>) {
        let program = self.program;
        let extent = extent.filter(|_| self.is_data(statement));
        let inner_extent = extent.map(|Extent { needed, allowed }| match *statement {
            Statement::For { index, start, end, .. } => Extent {
                needed: needed * (program.range(index).high - program.range(index).low + 1.0),
                allowed: if program.as_int(start).and(program.as_int(end)).is_some() {
                    allowed
                } else {
                    LONGEST_RAGGED_TABLE
                },
            },
            Statement::While { .. } => Extent { needed: f64::INFINITY, allowed },
            _ => Extent { needed, allowed },
        });
        let before = (self.needed.len(), self.recorded.len());
        let mut stays = false;
        for inner in statement.blocks().flat_map(|block| block.iter().rev()) {
            self.mark(inner, position, inner_extent);
            inner.walk(&mut |inner| stays = stays || !self.is_data(inner));
        }
        let is_finished = |buffer| self.last_writes.get(&buffer).is_some_and(|&last| last < position);
        match (statement, extent) {
            (_, None) => {}
            (&Statement::Let(value), Some(extent)) if self.needed.contains(&value) => {
                let is_dear = match program.op(value) {
                    Op::Load(buffer, _) => !program.is_read_only(buffer) && !is_finished(buffer),
                    op => matches!(op, Op::Special(..)),
                };
                if is_dear && extent.needed <= extent.allowed {
                    self.recorded.insert(value);
                    return;
                }
            }
            _ if stays || before != (self.needed.len(), self.recorded.len()) => {}
            _ => return self.has_checks |= matches!(statement, Statement::Check { .. }),
        }
        statement.uses(program, |value| self.needed.extend((!self.varying.value(value)).then_some(value)));
        statement.touches(program, |buffer, _| self.finished.extend(is_finished(buffer).then_some(buffer)));
    }
}

struct Rewriter<'p, 'a> {
    plan: &'p DataSlice<'a>,
    copier: Copier<'a>,
    /// The indices of the open loops.
    loops: Vec<Value>,
    tables: FxHashMap<Value, Buffer>,
}

impl<'a> Rewriter<'_, 'a> {
    fn nest(&mut self, statement: &'a Statement, inner: impl FnMut(&mut Self, &'a Block)) {
        let depth = self.loops.len();
        if let Statement::For { index, .. } = *statement {
            self.loops.push(index);
        }
        Copier::nest(self, |this| &mut this.copier, statement, inner);
        self.loops.truncate(depth);
    }

    /// The element of a table that belongs to the current pass of each open loop, and the table's length.
    fn place(&mut self) -> (Value, i64) {
        let (mut place, mut length) = (self.copier.new.int(0), 1);
        for &index in &self.loops {
            let (Range { low, high, .. }, index) = (self.copier.old.range(index), self.copier.value(index));
            let (new, passes) = (&mut self.copier.new, (high - low) as i64 + 1);
            let (stride, pass) = (new.int(passes), new.add_int(index, -low as i64));
            let skipped = new.multiply(place, stride);
            (place, length) = (new.add(skipped, pass), length * passes);
        }
        (place, length)
    }

    fn slice(&mut self, block: &'a Block) {
        for statement in block.iter().filter(|statement| self.plan.is_data(statement)) {
            self.nest(statement, Self::slice);
            if let Some(old) = statement.defines().filter(|value| self.plan.recorded.contains(value)) {
                let ((place, length), value) = (self.place(), self.copier.value(old));
                let (new, ty) = (&mut self.copier.new, self.copier.old.ty(old));
                let (buffer, length) = (new.declare("table", ty, Storage::Shared), new.int(length));
                new.push_at(0, Statement::Allocate { buffer, length, fill: None });
                new.store(buffer, place, value);
                self.tables.insert(old, buffer);
            }
        }
    }

    /// Keeps the data-only work too, in case something still needs it. Pruning removes the rest.
    fn residual(&mut self, statement: &'a Statement) {
        match *statement {
            Statement::Let(old) if let Some(&table) = self.tables.get(&old) => {
                let (place, _) = self.place();
                let value = self.copier.new.load(table, place);
                self.copier.bind(old, value);
            }
            _ if !self.plan.is_data(statement) => self.copier.statement(statement),
            Statement::Check { .. } => {}
            _ => self.nest(statement, |this, block| block.iter().for_each(|inner| this.residual(inner))),
        }
    }
}

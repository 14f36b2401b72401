//! Rewrites a log density to take many points at once, with a point in each SIMD lane.
//!
//! A recurrence cannot run its passes side by side, but it can run for several points. Each straight run of
//! statements that depend on the parameters becomes a loop over the points, which vectorises like any other.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::compiler::ir::dependence::Dependence;
use crate::compiler::ir::parallel::ParallelLoop;
use crate::compiler::ir::*;

/// The points in a batch.
pub const BATCH: usize = 32;
/// The most elements of a buffer for one point.
const LONGEST_BUFFER: i64 = 1 << 14;
/// The least estimated nanoseconds in recurrences, and their least share of the whole, that repay compiling again.
const LEAST_GAIN: f64 = 100.0;
const LEAST_SHARE: f64 = 0.2;

/// A program that reads `BATCH` points laid end to end and outputs their log densities, NaN where one is rejected.
/// Returns nothing where that would not be faster, or where points may take different paths.
pub fn batch(program: &Program) -> Option<Program> {
    let gain: f64 = program
        .main
        .iter()
        .filter(|statement| has_recurrence(program, statement))
        .map(|statement| program.statement_cost(statement, 0))
        .sum();
    if gain < LEAST_GAIN.max(LEAST_SHARE * program.cost()) {
        return None;
    }
    let varying = Dependence::varying(program);
    let runs_alike = !program.any(|statement| !is_alike_at_all_points(program, &varying, statement));
    let (input, dimension) = program.input().filter(|_| runs_alike)?;

    let mut longer = program.clone();
    longer.buffers[input.index()].storage = Storage::Input(dimension * BATCH);
    let mut copier = Copier::new(&longer);
    let output = copier.new.declare("densities", Type::Real, Storage::Output(BATCH));
    let [dimension, size] = [dimension, BATCH].map(|count| copier.new.int(count as i64));
    let fill = Some(copier.new.real(0.0));
    copier.new.push(Statement::Allocate { buffer: output, length: size, fill });
    let mut batcher =
        Batcher { copier, varying, input, output, dimension, size, run: None, kept: FxHashMap::default() };
    batcher.block(&longer.main);
    Some(batcher.copier.new.finish())
}

fn has_recurrence(program: &Program, statement: &Statement) -> bool {
    let mut found = false;
    statement.walk(&mut |inner| {
        if let Statement::For { body, .. } = inner {
            found |= body.iter().all(|inner| !matches!(inner, Statement::For { .. }))
                && ParallelLoop::of(program, inner).is_none();
        }
    });
    found
}

fn is_alike_at_all_points(program: &Program, varying: &Dependence, statement: &Statement) -> bool {
    match *statement {
        Statement::Let(value) => !matches!(program.op(value), Op::Load(_, index) if varying.value(index)),
        Statement::Allocate { buffer, length, fill } => {
            let most = if fill.is_some_and(|fill| varying.value(fill)) { 1 } else { LONGEST_BUFFER };
            program.is_local(buffer) && program.as_int(length).is_some_and(|length| length <= most)
        }
        Statement::Store { index, .. } | Statement::Accumulate { index, .. } => !varying.value(index),
        Statement::Check { condition, site, .. } => {
            !varying.value(condition) || program.sites[site.index()].kind == Failure::Reject
        }
        Statement::For { .. } | Statement::If { .. } => !varying.reads(program, statement),
        Statement::Target(_) => true,
        _ => false,
    }
}

struct Batcher<'a> {
    copier: Copier<'a>,
    varying: Dependence,
    input: Buffer,
    output: Buffer,
    dimension: Value,
    size: Value,
    run: Option<PointLoop>,
    /// For each value, a buffer that holds it for later runs. Pruning drops those that none reads.
    kept: FxHashMap<Value, Buffer>,
}

/// An open loop over the points.
struct PointLoop {
    point: Value,
    /// The values that it has computed or fetched.
    at_hand: FxHashSet<Value>,
    /// What it has added to the log density so far.
    total: Value,
}

impl<'a> Batcher<'a> {
    fn block(&mut self, block: &'a Block) {
        for statement in block {
            let mut varies =
                self.varying.reads(self.copier.old, statement) || matches!(statement, Statement::Target(_));
            statement.touches(self.copier.old, |buffer, _| varies |= self.varying.buffer(buffer));
            match *statement {
                _ if varies => self.for_each_point(statement),
                Statement::Let(_) => self.copier.statement(statement),
                _ => {
                    self.end_run();
                    Copier::nest(self, |this| &mut this.copier, statement, Self::block);
                }
            }
            // A value that is the same at all points must be computed outside their loop.
            if let (false, Some(_), &Statement::Let(old)) = (varies, &self.run, statement) {
                let new = self.copier.value(old);
                if self.copier.new.depth_of(new) == self.copier.new.depth() {
                    self.end_run();
                    self.copier.statement(statement);
                }
            }
        }
        self.end_run();
    }

    fn end_run(&mut self) {
        if let Some(PointLoop { point, total, .. }) = self.run.take() {
            self.copier.new.accumulate(self.output, point, total);
            self.copier.new.end();
        }
    }

    /// Opens a run if there is none, and brings the statement's operands into it.
    fn prepare(&mut self, statement: &Statement) -> Value {
        let new = &mut self.copier.new;
        let run = self.run.get_or_insert_with(|| PointLoop {
            point: new.begin_count(self.size),
            at_hand: FxHashSet::default(),
            total: new.real(0.0),
        });
        statement.uses(self.copier.old, |value| {
            if let Some(&buffer) = self.kept.get(&value).filter(|_| run.at_hand.insert(value)) {
                let fetched = self.copier.new.load(buffer, run.point);
                self.copier.bind(value, fetched);
            }
        });
        run.at_hand.extend(statement.defines());
        run.point
    }

    /// Allocates before the open run.
    fn allocate(&mut self, buffer: Buffer, length: Value, fill: Option<Value>) {
        let new = &mut self.copier.new;
        let length = new.multiply(length, self.size);
        new.push_at(new.depth() - 1, Statement::Allocate { buffer, length, fill });
    }

    fn element(&mut self, buffer: Buffer, index: Value, point: Value) -> Value {
        let new = &mut self.copier.new;
        let (major, minor) = if buffer == self.input {
            (new.multiply(point, self.dimension), index)
        } else {
            (new.multiply(index, self.size), point)
        };
        new.add(major, minor)
    }

    fn for_each_point(&mut self, statement: &Statement) {
        let point = self.prepare(statement);
        if let Statement::Let(old) = *statement {
            let op = match self.copier.op(old) {
                Op::Load(buffer, index) => Op::Load(buffer, self.element(buffer, index, point)),
                op => op,
            };
            let (value, one) = (self.copier.new.emit(op), self.copier.new.int(1));
            let buffer = self.copier.new.declare("points", self.copier.old.ty(old), Storage::Local);
            self.allocate(buffer, one, None);
            self.copier.new.store(buffer, point, value);
            self.kept.insert(old, buffer);
            return self.copier.bind(old, value);
        }
        let fill_varies =
            matches!(*statement, Statement::Allocate { fill: Some(fill), .. } if self.varying.value(fill));
        match self.copier.renamed(statement) {
            Statement::Allocate { buffer, length, fill } => {
                self.allocate(buffer, length, fill.filter(|_| !fill_varies));
                if let Some(fill) = fill.filter(|_| fill_varies && !self.copier.new.is_zero(length)) {
                    self.copier.new.store(buffer, point, fill);
                }
            }
            Statement::Store { buffer, index, value } => {
                let index = self.element(buffer, index, point);
                self.copier.new.store(buffer, index, value);
            }
            Statement::Accumulate { buffer, index, value } => {
                let index = self.element(buffer, index, point);
                self.copier.new.accumulate(buffer, index, value);
            }
            Statement::Check { condition, .. } => {
                let [passed, failed] = [0.0, f64::NAN].map(|penalty| self.copier.new.real(penalty));
                let penalty = self.copier.new.select(condition, passed, failed);
                self.add(penalty);
            }
            Statement::Target(term) => self.add(term),
            _ => unreachable!("`is_alike_at_all_points` admits no other"),
        }
    }

    fn add(&mut self, term: Value) {
        if let Some(run) = &mut self.run {
            run.total = self.copier.new.add(run.total, term);
        }
    }
}

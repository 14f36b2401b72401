//! Writes sweeps back as loops, with each data-only part of their terms read from a column.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::groups::Groups;
use super::terms::{Product, Term, Terms, constant_step};
use super::{Effect, Item, Sink, Sweep, merge, tables};
use crate::compiler::ir::*;
use crate::shared::math::routines::Routine;

/// The fewest rows that groups must have, on average, to get an inner loop: for plain arithmetic, and with kernels.
const SHORTEST_GROUPS: (usize, usize) = (8, 24);

pub struct Emitter<'c, 'a> {
    copier: &'c mut Copier<'a>,
    terms: Terms,
    /// The new program's buffer for each that only the pool has.
    buffers: FxHashMap<Buffer, Buffer>,
}

/// Where the loop that is being written stands.
#[derive(Clone, Copy)]
struct Place<'b> {
    row: Value,
    /// With a loop a group: its number, and the first row of each group and the end of the last.
    group: Option<(Value, &'b [usize])>,
}

impl<'c, 'a> Emitter<'c, 'a> {
    pub fn new(copier: &'c mut Copier<'a>, terms: Terms) -> Self {
        Self { copier, terms, buffers: FxHashMap::default() }
    }

    pub fn items(&mut self, items: Vec<Item<'a>>) {
        for item in items {
            match item {
                Item::Kept(statement) => self.copier.statement(statement),
                Item::Branch(statement, [then, otherwise]) => {
                    self.copier.begin(statement);
                    self.items(then);
                    self.copier.new.otherwise();
                    self.items(otherwise);
                    self.copier.new.end();
                }
                Item::Traced(sweeps) => sweeps.into_iter().for_each(|sweep| self.shrink(sweep)),
            }
        }
    }

    fn shrink(&mut self, sweep: Sweep) {
        let is_store = |effect: &Effect| matches!(effect.sink, Sink::Store(..));
        let (stores, sums): (Vec<_>, Vec<_>) = sweep.effects.iter().copied().partition(is_store);
        let sweeps = if stores.iter().any(|store| self.terms.kind(store.value).is_dear) {
            vec![sweep]
        } else {
            let mut sweeps = merge::merge(&mut self.terms, Sweep { effects: sums, ..sweep });
            sweeps.push(Sweep { effects: stores, ..sweep });
            sweeps
        };
        std::mem::take(&mut self.terms.unwritten).into_iter().for_each(|product| self.product(product));
        for sweep in sweeps {
            let (fillers, sweep) = tables::share(&mut self.terms, sweep);
            for filler in fillers {
                filler
                    .effects
                    .iter()
                    .filter_map(|effect| effect.sink.element())
                    .for_each(|(table, _)| _ = self.allocate(table, filler.count));
                self.sweep(filler);
            }
            self.sweep(sweep);
        }
    }

    /// Gives a table of the pool a column of its own.
    fn allocate(&mut self, table: Buffer, rows: usize) -> Matrix {
        let new = &mut self.copier.new;
        let [offset, rows, columns] = [0, rows as i64, 1].map(|size| new.int(size));
        let buffer = new.local("table", Type::Real, rows, None);
        self.buffers.insert(table, buffer);
        Matrix { buffer, offset, rows, columns }
    }

    fn product(&mut self, Product { matrix, vector, result }: Product) {
        let table = self.terms.table();
        let (right, output) =
            (self.allocate(table, vector.len()), self.allocate(result, matrix.bits.len() / vector.len()));
        let store = |(at, value)| Effect { sink: Sink::Store(table, self.terms.pool.int(at)), value };
        let effects = (0..).zip(vector).map(store).collect();
        self.sweep(Sweep { count: 1, effects });
        let left =
            Matrix { buffer: self.copier.new.constant("triangle", Arc::new(matrix)), columns: right.rows, ..output };
        self.copier.new.push(Statement::Routine { routine: Routine::Multiply, inputs: vec![left, right], output });
    }

    fn sweep(&mut self, sweep: Sweep) {
        if sweep.count == 0 || sweep.effects.is_empty() {
            return;
        }
        let Some((sweep, bounds)) = self.grouped(&sweep) else {
            let count = self.copier.new.int(sweep.count as i64);
            let row = self.copier.new.begin_count(count);
            self.body(&sweep, Place { row, group: None });
            return self.copier.new.end();
        };
        let groups = self.copier.new.int(bounds.len() as i64 - 1);
        let group = self.copier.new.begin_count(groups);
        let bits: Vec<_> = bounds.iter().map(|&bound| bound as u64).collect();
        let row = if let Some(length) = constant_step(Type::Int, &bits) {
            let new = &mut self.copier.new;
            let length = new.int(length);
            let (first, pass) = (new.multiply(group, length), new.begin_count(length));
            new.add(first, pass)
        } else {
            let new = &mut self.copier.new;
            let (bounds, next) =
                (new.constant("bounds", Arc::new(Numbers::new(Type::Int, bits))), new.add_int(group, 1));
            let (start, end) = (new.load(bounds, group), new.load(bounds, next));
            new.begin_for(start, end)
        };
        self.body(&sweep, Place { row, group: Some((group, &bounds)) });
        self.copier.new.end();
        self.copier.new.end();
    }

    /// The indices that are not evenly spaced, whose elements must be fetched and updated one by one.
    fn scattered_indices(&mut self, sweep: &Sweep) -> Vec<Term> {
        let reached = self.terms.reach(&sweep.roots(), |terms, term| terms.kind(term).by_row && !terms.is_data(term));
        let gathers = reached.into_iter().filter_map(|term| match self.terms.pool.op(term) {
            Op::Load(buffer, index) if self.terms.pool.contents(buffer).is_none() => Some(index),
            _ => None,
        });
        let mut indices: Vec<_> =
            gathers.chain(sweep.effects.iter().filter_map(|effect| Some(effect.sink.element()?.1))).collect();
        indices.sort_unstable();
        indices.dedup();
        indices.retain(|&index| self.terms.is_data(index) && self.step(index).is_none());
        indices
    }

    /// The sweep with its rows in groups within which some index stays put or counts up, if such groups are long.
    fn grouped(&mut self, sweep: &Sweep) -> Option<(Sweep, Vec<usize>)> {
        let is_dear = sweep.roots().into_iter().any(|root| self.terms.kind(root).is_dear);
        let most = sweep.count / if is_dear { SHORTEST_GROUPS.1 } else { SHORTEST_GROUPS.0 };
        let indices = self.scattered_indices(sweep);
        let runs = |index| {
            let values = self.terms.values(index, sweep.count);
            let breaks = |step| {
                (1..values.len())
                    .filter(|&row| values[row] != values[row - 1].wrapping_add(step))
                    .take(most)
                    .collect::<Vec<_>>()
            };
            [breaks(0), breaks(1)]
        };
        if let Some(breaks) = indices
            .iter()
            .copied()
            .flat_map(runs)
            .filter(|breaks| (1..most).contains(&breaks.len()))
            .min_by_key(Vec::len)
        {
            return Some((sweep.clone(), [0].into_iter().chain(breaks).chain([sweep.count]).collect()));
        }
        if sweep.effects.iter().any(|effect| matches!(effect.sink, Sink::Store(..))) {
            return None;
        }
        let groupings =
            indices.into_iter().filter_map(|index| Groups::by(&mut self.terms, &[index], sweep.count, most));
        let (rows, bounds) = groupings.filter(|groups| groups.count() > 1).min_by_key(Groups::count)?.sorted();
        let picking = self.terms.picking(&rows);
        Some((sweep.substituted(&mut self.terms, picking), bounds))
    }

    /// How much an integer grows from row to row, if its form shows that to be a constant.
    fn step(&mut self, term: Term) -> Option<i64> {
        match self.terms.pool.op(term) {
            _ if !self.terms.kind(term).by_row => Some(0),
            Op::Opaque => Some(1),
            Op::Binary(Binary::Add, a, b) if self.terms.pool.ty(a) == Type::Int => {
                self.step(a)?.checked_add(self.step(b)?)
            }
            Op::Binary(Binary::Multiply, a, b) => self.step(a)?.checked_mul(self.terms.pool.as_int(b)?),
            _ => None,
        }
    }

    /// Whether a column can be read as it stands, with no copy.
    fn is_ready(&mut self, column: Term, count: usize) -> bool {
        let Op::Load(buffer, index) = self.terms.pool.op(column) else { return self.step(column).is_some() };
        let (base, offset) = self.terms.pool.split_offset(index);
        let length = self.terms.pool.contents(buffer).map_or(0, |numbers| numbers.bits.len());
        let fits = usize::try_from(offset).is_ok_and(|offset| offset + count <= length);
        self.terms.pool.ty(column) == Type::Real && base == self.terms.row && fits
    }

    fn body(&mut self, sweep: &Sweep, place: Place) {
        let roots = sweep.roots();
        let mut values = FxHashMap::from_iter([(self.terms.row, place.row)]);
        let indices = self.scattered_indices(sweep);
        for column in self.terms.columns(&roots) {
            if !self.is_ready(column, sweep.count) {
                let is_condition = self.terms.pool.range(column) == Range::TRUTH && !indices.contains(&column);
                let (ty, bits) = (self.terms.pool.ty(column), self.terms.values(column, sweep.count));
                let value = if ty == Type::Int && is_condition {
                    self.condition(bits, place)
                } else {
                    self.column(ty, bits, place)
                };
                values.insert(column, value);
            }
        }
        for term in self.terms.reach(&roots, |_, term| !values.contains_key(&term)) {
            if !values.contains_key(&term) {
                let value = match self.terms.pool.op(term).map(|operand| values[&operand]) {
                    Op::Opaque => self.copier.value(self.terms.outer[&term]),
                    Op::Load(buffer, index) => {
                        let buffer = self.buffer(buffer);
                        self.copier.new.load(buffer, index)
                    }
                    op => self.copier.new.emit(op),
                };
                values.insert(term, value);
            }
        }
        for effect in &sweep.effects {
            let element = effect.sink.element().map(|(buffer, index)| (self.buffer(buffer), values[&index]));
            let (new, value) = (&mut self.copier.new, values[&effect.value]);
            match (effect.sink, element) {
                (Sink::Check(site), _) => new.check(value, site, Vec::new()),
                (Sink::Store(..), Some((buffer, index))) => new.store(buffer, index, value),
                (_, Some((buffer, index))) => new.accumulate(buffer, index, value),
                (_, None) => new.target(value),
            }
        }
    }

    fn buffer(&mut self, buffer: Buffer) -> Buffer {
        let buffer = self.terms.real_buffer(buffer);
        if buffer.index() < self.copier.old.buffers.len() {
            return self.copier.buffer(buffer);
        }
        let info = self.terms.pool.buffer(buffer);
        *self
            .buffers
            .entry(buffer)
            .or_insert_with(|| self.copier.new.declare(&info.name, info.ty, info.storage.clone()))
    }

    /// Kept as reals, since comparing those gives a SIMD mask at once.
    fn condition(&mut self, truths: Vec<u64>, place: Place) -> Value {
        let reals = self.column(Type::Real, truths.into_iter().map(|truth| (truth as f64).to_bits()).collect(), place);
        let zero = self.copier.new.real(0.0);
        self.copier.new.binary(Binary::NotEqual, reals, zero)
    }

    fn column(&mut self, ty: Type, bits: Vec<u64>, place: Place) -> Value {
        if let Some(step) = constant_step(ty, &bits) {
            let first = self.copier.new.emit(Op::Constant(ty, bits[0]));
            return self.climb(first, step, place.row);
        }
        if let Some((group, bounds)) = place.group {
            let groups = || bounds.windows(2).map(|bounds| &bits[bounds[0]..bounds[1]]);
            let step = groups().find(|rows| rows.len() > 1).and_then(|rows| constant_step(ty, rows));
            if let Some(step) =
                step.filter(|&step| groups().all(|rows| rows.len() == 1 || constant_step(ty, rows) == Some(step)))
            {
                let at_row_zero =
                    |&first: &usize| bits[first].wrapping_sub((first as u64).wrapping_mul(step.cast_unsigned()));
                let firsts = bounds[..bounds.len() - 1].iter().map(at_row_zero).collect();
                let first = self.column(ty, firsts, Place { row: group, group: None });
                return self.climb(first, step, place.row);
            }
        }
        let column = self.copier.new.constant("column", Arc::new(Numbers::new(ty, bits)));
        self.copier.new.load(column, place.row)
    }

    /// `first`, plus `step` for each row.
    fn climb(&mut self, first: Value, step: i64, row: Value) -> Value {
        if step == 0 {
            return first;
        }
        let new = &mut self.copier.new;
        let step = new.int(step);
        let climbed = new.multiply(row, step);
        new.add(first, climbed)
    }
}

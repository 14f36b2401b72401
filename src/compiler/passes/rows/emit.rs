//! Writes flat loops back as IR, with each data-only part of their terms read from a column.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::groups::Groups;
use super::terms::{Array, Product, Term, Terms, constant_step};
use super::{Effect, FlatLoop, Item, Sink, merge, tables};
use crate::compiler::ir::*;
use crate::math::routines::Routine;

/// The fewest rows that groups must have, on average, to get an inner loop.
const SHORTEST_GROUPS: usize = 8;
/// The same for a loop that calls kernels.
const SHORTEST_DEAR_GROUPS: usize = 24;

pub struct Emitter<'c, 'a> {
    copier: &'c mut Copier<'a>,
    terms: Terms,
    /// The new program's buffer for each array that has been given one in the current block.
    buffers: FxHashMap<Array, Buffer>,
}

/// Where the loop that is being written stands.
#[derive(Clone, Copy)]
struct Cursor<'b> {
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
                    self.buffers.clear();
                    self.copier.new.otherwise();
                    self.items(otherwise);
                    self.buffers.clear();
                    self.copier.new.end();
                }
                Item::Traced(loops) => loops.into_iter().for_each(|flat| self.shrink(flat)),
            }
        }
    }

    fn shrink(&mut self, flat: FlatLoop) {
        let is_store = |effect: &Effect| matches!(effect.sink, Sink::Store(..));
        let (stores, sums): (Vec<_>, Vec<_>) = flat.effects.iter().copied().partition(is_store);
        let loops = if stores.iter().any(|store| self.terms.variation(store.value).is_dear) {
            vec![flat]
        } else {
            let mut loops = merge::merge(&mut self.terms, FlatLoop { effects: sums, ..flat });
            loops.push(FlatLoop { effects: stores, ..flat });
            loops
        };
        for flat in loops {
            let (fillers, flat) = tables::share(&mut self.terms, flat);
            for filler in fillers {
                filler
                    .effects
                    .iter()
                    .filter_map(|effect| effect.sink.element())
                    .for_each(|(table, _)| _ = self.allocate(table, filler.count));
                self.write_loop(filler);
            }
            self.write_loop(flat);
        }
    }

    /// Gives an array that the program lacks a column of its own.
    fn allocate(&mut self, array: Array, rows: usize) -> Matrix {
        let new = &mut self.copier.new;
        let [offset, rows, columns] = [0, rows as i64, 1].map(|size| new.int(size));
        let buffer = new.local("table", Type::Real, rows, None);
        self.buffers.insert(array, buffer);
        Matrix { buffer, offset, rows, columns }
    }

    /// Makes sure that a buffer holds the product, if `array` is one.
    fn provide(&mut self, array: Array) {
        let (Array::Alias(alias), false) = (array, self.buffers.contains_key(&array)) else { return };
        let Product { count, columns, factors, held_in } = self.terms.product(alias).clone();
        if let Some(buffer) = held_in {
            self.buffers.insert(array, self.copier.buffer(buffer));
            return;
        }
        let table = self.terms.table();
        let (right, output) = (self.allocate(table, factors.len()), self.allocate(array, count));
        let store = |(at, value)| Effect { sink: Sink::Store(table, self.terms.int(at)), value };
        let effects = (0..).zip(factors).map(store).collect();
        self.write_loop(FlatLoop { count: 1, effects });
        let matrix = Numbers::new(Type::Real, self.terms.values_at(&columns, 0..count as u32).concat());
        let left =
            Matrix { buffer: self.copier.new.constant("matrix", Arc::new(matrix)), columns: right.rows, ..output };
        self.copier.new.push(Statement::Routine { routine: Routine::Multiply, inputs: vec![left, right], output });
    }

    fn write_loop(&mut self, flat: FlatLoop) {
        if flat.count == 0 || flat.effects.is_empty() {
            return;
        }
        self.terms.varying_loads(&flat.roots()).into_iter().for_each(|(array, _)| self.provide(array));
        let Some((flat, bounds)) = self.grouped(&flat) else {
            let count = self.copier.new.int(flat.count as i64);
            let row = self.copier.new.begin_count(count);
            self.body(&flat, Cursor { row, group: None });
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
        self.body(&flat, Cursor { row, group: Some((group, &bounds)) });
        self.copier.new.end();
        self.copier.new.end();
    }

    /// The indices that are not evenly spaced, whose elements must be fetched and updated one by one.
    fn scattered_indices(&mut self, flat: &FlatLoop) -> Vec<Term> {
        let gathers = self.terms.varying_loads(&flat.roots()).into_iter().map(|(_, index)| index);
        let mut indices: Vec<_> =
            gathers.chain(flat.effects.iter().filter_map(|effect| Some(effect.sink.element()?.1))).collect();
        indices.sort_unstable();
        indices.dedup();
        indices.retain(|&index| self.terms.is_data(index) && self.step(index).is_none());
        indices
    }

    /// The loop with its rows in groups within which some index stays put or counts up, if such groups are long.
    fn grouped(&mut self, flat: &FlatLoop) -> Option<(FlatLoop, Vec<usize>)> {
        let is_dear = flat.roots().into_iter().any(|root| self.terms.variation(root).is_dear);
        let most = flat.count / if is_dear { SHORTEST_DEAR_GROUPS } else { SHORTEST_GROUPS };
        let indices = self.scattered_indices(flat);
        let runs = |index| {
            let values = self.terms.values(index, flat.count);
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
            return Some((flat.clone(), [0].into_iter().chain(breaks).chain([flat.count]).collect()));
        }
        if flat.effects.iter().any(|effect| matches!(effect.sink, Sink::Store(..))) {
            return None;
        }
        let groupings = indices.into_iter().filter_map(|index| Groups::by(&mut self.terms, &[index], flat.count, most));
        let (rows, bounds) = groupings.filter(|groups| groups.count() > 1).min_by_key(Groups::count)?.sorted();
        let picking = self.terms.picking(&rows);
        Some((flat.substituted(&mut self.terms, picking), bounds))
    }

    /// How much an integer grows from row to row, if its form shows that to be a constant.
    fn step(&mut self, term: Term) -> Option<i64> {
        match self.terms.op(term) {
            _ if !self.terms.variation(term).by_row => Some(0),
            Op::Opaque => Some(1),
            Op::Binary(Binary::Add, a, b) if self.terms.ty(a) == Type::Int => self.step(a)?.checked_add(self.step(b)?),
            Op::Binary(Binary::Multiply, a, b) => self.step(a)?.checked_mul(self.terms.as_int(b)?),
            _ => None,
        }
    }

    /// Whether a column can be read as it stands, with no copy.
    fn is_ready(&mut self, column: Term, count: usize) -> bool {
        let Op::Load(array, index) = self.terms.op(column) else { return self.step(column).is_some() };
        let offset = self.terms.offset_from_row(index).and_then(|offset| usize::try_from(offset).ok());
        let length = self.terms.contents(array).map_or(0, |numbers| numbers.bits.len());
        self.terms.ty(column) == Type::Real && offset.is_some_and(|offset| offset + count <= length)
    }

    fn body(&mut self, flat: &FlatLoop, cursor: Cursor) {
        let roots = flat.roots();
        let mut values = FxHashMap::from_iter([(self.terms.row, cursor.row)]);
        let indices = self.scattered_indices(flat);
        for column in self.terms.columns(&roots) {
            if !self.is_ready(column, flat.count) {
                let is_condition = self.terms.range(column) == Range::TRUTH && !indices.contains(&column);
                let (ty, bits) = (self.terms.ty(column), self.terms.values(column, flat.count));
                let value = if ty == Type::Int && is_condition {
                    self.condition(bits, cursor)
                } else {
                    self.column(ty, bits, cursor)
                };
                values.insert(column, value);
            }
        }
        for term in self.terms.reach(&roots, |_, term| !values.contains_key(&term)) {
            if !values.contains_key(&term) {
                let value = match self.terms.op(term).convert(|operand| values[&operand], |array| self.buffer(array)) {
                    Op::Opaque => self.copier.value(self.terms.outer(term)),
                    op => self.copier.new.emit(op),
                };
                values.insert(term, value);
            }
        }
        for effect in &flat.effects {
            let element = effect.sink.element().map(|(array, index)| (self.buffer(array), values[&index]));
            let (new, value) = (&mut self.copier.new, values[&effect.value]);
            match (effect.sink, element) {
                (Sink::Check(site), _) => new.check(value, site, Vec::new()),
                (Sink::Store(..), Some((buffer, index))) => new.store(buffer, index, value),
                (_, Some((buffer, index))) => new.accumulate(buffer, index, value),
                (_, None) => new.target(value),
            }
        }
    }

    fn buffer(&mut self, array: Array) -> Buffer {
        match (array, self.terms.contents(array)) {
            (Array::Buffer(buffer), _) => self.copier.buffer(buffer),
            (_, Some(numbers)) => {
                *self.buffers.entry(array).or_insert_with(|| self.copier.new.constant("column", numbers.clone()))
            }
            _ => self.buffers[&array],
        }
    }

    /// Kept as reals, since comparing those gives a SIMD mask at once.
    fn condition(&mut self, truths: Vec<u64>, cursor: Cursor) -> Value {
        let reals = self.column(Type::Real, truths.into_iter().map(|truth| (truth as f64).to_bits()).collect(), cursor);
        let zero = self.copier.new.real(0.0);
        self.copier.new.binary(Binary::NotEqual, reals, zero)
    }

    fn column(&mut self, ty: Type, bits: Vec<u64>, cursor: Cursor) -> Value {
        if let Some(step) = constant_step(ty, &bits) {
            let first = self.copier.new.emit(Op::Constant(ty, bits[0]));
            return self.climb(first, step, cursor.row);
        }
        if let Some((group, bounds)) = cursor.group {
            let groups = || bounds.windows(2).map(|bounds| &bits[bounds[0]..bounds[1]]);
            let step = groups().find(|rows| rows.len() > 1).and_then(|rows| constant_step(ty, rows));
            if let Some(step) =
                step.filter(|&step| groups().all(|rows| rows.len() == 1 || constant_step(ty, rows) == Some(step)))
            {
                let at_row_zero =
                    |&first: &usize| bits[first].wrapping_sub((first as u64).wrapping_mul(step.cast_unsigned()));
                let firsts = bounds[..bounds.len() - 1].iter().map(at_row_zero).collect();
                let first = self.column(ty, firsts, Cursor { row: group, group: None });
                return self.climb(first, step, cursor.row);
            }
        }
        let column = self.copier.new.constant("column", Arc::new(Numbers::new(ty, bits)));
        self.copier.new.load(column, cursor.row)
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

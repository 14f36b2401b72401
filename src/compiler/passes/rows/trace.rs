//! Walks a nest of loops for all its rows at once, and turns it into flat loops.

use rustc_hash::{FxHashMap, FxHashSet};

use super::addends::Addend;
use super::groups::Groups;
use super::terms::{Array, Product, Substitution, Term, Terms, constant_step};
use super::writers::{Origin, Writers};
use super::{Effect, FlatLoop, Item, MOST_WRITTEN_OUT, Sink};
use crate::compiler::ir::*;

/// The most rows of an outermost loop, and the most elements of a matrix that is made from a loop inside it.
const MOST_ROWS: usize = 1 << 26;
/// The most rows of the loops inside it once they are flattened.
const MOST_FLATTENED_ROWS: usize = 1 << 21;
/// The most passes of an inner loop that is unrolled.
const MOST_UNROLLED: u64 = 16;
/// The fewest rows that repay the code which gathers the factors of a matrix product.
const FEWEST_PRODUCT_ROWS: usize = 32;
/// The most statements that tracing one nest may visit.
const MOST_VISITED: usize = 20_000;
/// The most flat loops that one nest may give.
const MOST_LOOPS: usize = 48;
/// The most stores of a row that a load chooses among by splitting the rows. Beyond that it selects.
const MOST_SPLIT_STORES: usize = 5;

enum Obstacle {
    /// Walk the body again for each set of rows that agree on this term.
    Split(Term),
    /// The nest stays as it is.
    Refuse,
}

/// Some rows of the walk, and what is known in them.
#[derive(Default)]
struct RowSet {
    count: usize,
    /// Tells these rows from others of the nest.
    id: usize,
    /// Turns a term of the enclosing rows into one of these.
    import: Option<Substitution>,
    values: FxHashMap<Value, Term>,
    /// The buffers that each row allocates, with their fill.
    locals: FxHashMap<Buffer, Term>,
    /// What each row has stored, in order, as buffer, index and value.
    stored: Vec<(Buffer, Term, Term)>,
    effects: Vec<Effect>,
    /// The condition, which depends on the parameters, under which the current statement runs.
    guard: Option<Term>,
}

/// A read or write of a buffer from outside the nest.
struct OuterAccess {
    buffer: Buffer,
    index: Term,
    rows: usize,
    count: usize,
}

pub struct Tracer<'a> {
    program: &'a Program,
    pub terms: Terms,
    writers: Writers,
    /// The open sets of rows, outermost first.
    open: Vec<RowSet>,
    loops: Vec<FlatLoop>,
    /// The buffers from outside that the nest writes, and its loads of those.
    written: Vec<Buffer>,
    loads: Vec<OuterAccess>,
    stores: Vec<(OuterAccess, Term)>,
    visited: usize,
}

impl<'a> Tracer<'a> {
    pub fn new(program: &'a Program) -> Self {
        let (terms, writers) = (Terms::new(program), Writers::new(program));
        let (open, loops, written, loads, stores) = Default::default();
        Self { program, terms, writers, open, loops, written, loads, stores, visited: 0 }
    }

    /// Traces the nests of a block that is in no loop.
    pub fn sequence(&mut self, block: &'a Block) -> Vec<Item<'a>> {
        let item = |statement: &'a Statement| match statement {
            Statement::For { .. } if let Some(loops) = self.nest(statement) => Item::Traced(loops),
            Statement::If { then, otherwise, .. } => {
                let sides = [then, otherwise].map(|side| {
                    let items = self.sequence(side);
                    self.writers.keep(self.program, &mut self.terms, statement);
                    items
                });
                Item::Branch(statement, sides)
            }
            _ => {
                self.writers.keep(self.program, &mut self.terms, statement);
                Item::Kept(statement)
            }
        };
        block.iter().map(item).collect()
    }

    fn nest(&mut self, statement: &'a Statement) -> Option<Vec<FlatLoop>> {
        let &Statement::For { index, start, end, ref body } = statement else { return None };
        let count = self.program.trip_count(start, end).filter(|&count| count <= MOST_ROWS as i64)?;
        let first = self.terms.add_int(self.terms.row, self.program.as_int(start)?);
        self.written = self.program.outer_buffers(std::slice::from_ref(statement), Access::Write);
        (self.loops, self.loads, self.stores, self.visited) = Default::default();
        self.open =
            vec![RowSet { count: count as usize, values: FxHashMap::from_iter([(index, first)]), ..RowSet::default() }];
        self.each_row(body, self.terms.row, count as usize).ok()?;
        self.commit()?;
        Some(std::mem::take(&mut self.loops))
    }

    /// Checks that no row depends on another, and notes what the nest stores.
    fn commit(&mut self) -> Option<()> {
        let summed: FxHashSet<_> = (self.loops.iter().flat_map(|flat| &flat.effects))
            .filter_map(
                |effect| if let Sink::Accumulate(Array::Buffer(buffer), _) = effect.sink { Some(buffer) } else { None },
            )
            .collect();
        if self
            .loads
            .iter()
            .chain(self.stores.iter().map(|(store, _)| store))
            .any(|touch| summed.contains(&touch.buffer))
        {
            return None;
        }
        let mut is_stored: FxHashMap<Buffer, Vec<bool>> = FxHashMap::default();
        let mut records = Vec::new();
        for &(OuterAccess { buffer, index, count, .. }, value) in &self.stores {
            let indices = self.terms.values(index, count);
            let is_stored = is_stored.entry(buffer).or_insert_with(|| vec![false; self.writers.lengths[&buffer]]);
            if indices.iter().any(|&at| std::mem::replace(&mut is_stored[at as usize], true)) {
                return None;
            }
            records.push((buffer, indices, value));
        }
        for load in &self.loads {
            let is_own = |(store, _): &(OuterAccess, Term)| {
                (store.buffer, store.index, store.rows) == (load.buffer, load.index, load.rows)
            };
            if let Some(is_stored) = is_stored.get(&load.buffer).filter(|_| !self.stores.iter().any(is_own))
                && self.terms.values(load.index, load.count).into_iter().any(|at| is_stored[at as usize])
            {
                return None;
            }
        }
        records
            .into_iter()
            .for_each(|(buffer, indices, value)| self.writers.record(&mut self.terms, buffer, &indices, value));
        self.written.iter().for_each(|&buffer| self.writers.touch(buffer));
        summed.into_iter().for_each(|buffer| self.writers.forget(buffer));
        Some(())
    }

    fn rows(&mut self) -> &mut RowSet {
        self.open.last_mut().expect("a nest is being traced")
    }

    /// Opens `count` rows, of which row `k` is row `parent` at `k` of the current ones.
    fn open(&mut self, parent: Term, count: usize) {
        let mut import = self.terms.replacing([(self.terms.row, parent)]);
        let guard = self.rows().guard.map(|guard| self.terms.substitute(guard, &mut import));
        self.visited += 1;
        self.open.push(RowSet { count, id: self.visited, import: Some(import), guard, ..RowSet::default() });
    }

    /// Walks `body` in new rows, splitting them as often as it takes.
    fn each_row(&mut self, body: &'a Block, parent: Term, count: usize) -> Result<(), Obstacle> {
        if count == 0 {
            return Ok(());
        }
        let marks = (self.loops.len(), self.loads.len(), self.stores.len(), self.open.len());
        self.open(parent, count);
        let walked = self.block(body);
        self.open.truncate(marks.3 + 1);
        let mut rows = self.open.pop().expect("they were opened above");
        match walked {
            Ok(()) => {
                for (buffer, index, value) in
                    rows.stored.into_iter().filter(|(buffer, ..)| !rows.locals.contains_key(buffer))
                {
                    rows.effects.push(Effect { sink: Sink::Store(Array::Buffer(buffer), index), value });
                    self.stores.push((OuterAccess { buffer, index, rows: rows.id, count }, value));
                }
                self.loops.extend((!rows.effects.is_empty()).then_some(FlatLoop { count, effects: rows.effects }));
                if self.loops.len() > MOST_LOOPS { Err(Obstacle::Refuse) } else { Ok(()) }
            }
            Err(Obstacle::Split(key)) => {
                self.loops.truncate(marks.0);
                self.loads.truncate(marks.1);
                self.stores.truncate(marks.2);
                let groups = Groups::by(&mut self.terms, &[key], count, MOST_LOOPS).filter(|groups| groups.count() > 1);
                let (members, bounds) = groups.ok_or(Obstacle::Refuse)?.sorted();
                bounds.windows(2).try_for_each(|bounds| {
                    let mut picking = self.terms.picking(&members[bounds[0]..bounds[1]]);
                    let parent = self.terms.substitute(parent, &mut picking);
                    self.each_row(body, parent, bounds[1] - bounds[0])
                })
            }
            Err(Obstacle::Refuse) => Err(Obstacle::Refuse),
        }
    }

    /// Brings a term of the rows at `level` into the current ones.
    fn imported(&mut self, level: usize, term: Term) -> Term {
        let imports = self.open[level + 1..].iter_mut().filter_map(|rows| rows.import.as_mut());
        imports.fold(term, |term, import| self.terms.substitute(term, import))
    }

    fn term(&mut self, value: Value) -> Term {
        match self.open.iter().enumerate().rev().find_map(|(level, rows)| Some((level, *rows.values.get(&value)?))) {
            Some((level, term)) => self.imported(level, term),
            None => self.terms.of_outer(self.program, value),
        }
    }

    /// The values of a term in the current rows, if it is data.
    fn data(&mut self, term: Term) -> Result<Vec<u64>, Obstacle> {
        let count = self.rows().count;
        if self.terms.is_data(term) { Ok(self.terms.values(term, count)) } else { Err(Obstacle::Refuse) }
    }

    /// The one value that a data-only term has, after splitting the rows if need be.
    fn uniform(&mut self, term: Term) -> Result<u64, Obstacle> {
        if let Some(number) = self.terms.as_number(term) {
            return Ok(number.bits());
        }
        let values = self.data(term)?;
        if values.iter().all(|&value| value == values[0]) { Ok(values[0]) } else { Err(Obstacle::Split(term)) }
    }

    fn block(&mut self, block: &'a Block) -> Result<(), Obstacle> {
        self.visited += block.len();
        if self.visited > MOST_VISITED {
            return Err(Obstacle::Refuse);
        }
        block.iter().try_for_each(|statement| self.statement(statement))
    }

    fn statement(&mut self, statement: &'a Statement) -> Result<(), Obstacle> {
        match *statement {
            Statement::Let(value) => {
                let op = self.program.op(value).convert(|operand| self.term(operand), Array::Buffer);
                let term = self.operation(op)?;
                self.rows().values.insert(value, term);
            }
            Statement::Allocate { buffer, fill, .. } if self.program.is_local(buffer) => {
                let unset = Op::Constant(self.program.buffer(buffer).ty, 0);
                let fill = fill.map(|fill| self.term(fill)).unwrap_or_else(|| self.terms.emit(unset));
                self.rows().locals.insert(buffer, fill);
                self.rows().stored.retain(|&(other, ..)| other != buffer);
            }
            Statement::Store { buffer, index, value } => {
                let (index, value) = (self.term(index), self.term(value));
                self.store(buffer, index, value)?;
            }
            Statement::Accumulate { buffer, index, value } => {
                let value = self.term(value);
                self.accumulate(buffer, index, value)?;
            }
            Statement::Target(value) => {
                let value = self.term(value);
                self.effect(Sink::Target, value);
            }
            Statement::Check { condition, site, .. } => {
                let condition = self.term(condition);
                self.effect(Sink::Check(site), condition);
            }
            Statement::If { condition, ref then, ref otherwise } => {
                return self.branch(statement, condition, [otherwise, then]);
            }
            Statement::For { .. } => return self.inner_loop(statement),
            _ => return Err(Obstacle::Refuse),
        }
        Ok(())
    }

    fn accumulate(&mut self, buffer: Buffer, index: Value, value: Term) -> Result<(), Obstacle> {
        let (is_fixed, index) = (self.program.as_int(index).is_some(), self.term(index));
        if self.owner(buffer).is_some() || !is_fixed && self.is_elementwise(buffer, index)? {
            let before = self.load(buffer, index)?;
            let after = self.terms.add(before, value);
            return self.store(buffer, index, after);
        }
        self.indices(buffer, index)?;
        self.effect(Sink::Accumulate(Array::Buffer(buffer), index), value);
        Ok(())
    }

    fn operation(&mut self, op: Op<Term, Array>) -> Result<Term, Obstacle> {
        match op {
            Op::Load(Array::Buffer(buffer), index) => self.load(buffer, index),
            Op::Select(condition, a, b)
                if self.terms.is_data(condition)
                    && (self.terms.variation(a).is_dear != self.terms.variation(b).is_dear) =>
            {
                Ok(if self.uniform(condition)? != 0 { a } else { b })
            }
            // Both sides of a guard are computed, which is a loss for a function that has no kernel.
            Op::Special(function, _) if self.rows().guard.is_some() && function.kernel().is_none() => {
                Err(Obstacle::Refuse)
            }
            _ => Ok(self.terms.emit(op)),
        }
    }

    fn effect(&mut self, sink: Sink, value: Term) {
        let value = self.rows().guard.map_or(value, |guard| {
            let harmless = self.terms.emit(Op::Constant(self.terms.ty(value), matches!(sink, Sink::Check(_)).into()));
            self.terms.emit(Op::Select(guard, value, harmless))
        });
        self.rows().effects.push(Effect { sink, value });
    }

    /// The level of the rows that allocated a buffer.
    fn owner(&self, buffer: Buffer) -> Option<usize> {
        self.open.iter().rposition(|rows| rows.locals.contains_key(&buffer))
    }

    /// The elements of an outer buffer that the rows touch, which must all exist.
    fn indices(&mut self, buffer: Buffer, index: Term) -> Result<Vec<u64>, Obstacle> {
        let (length, indices) = (*self.writers.lengths.get(&buffer).ok_or(Obstacle::Refuse)?, self.data(index)?);
        if indices.iter().all(|&at| at < length as u64) { Ok(indices) } else { Err(Obstacle::Refuse) }
    }

    /// Whether each row adds to an element of its own.
    fn is_elementwise(&mut self, buffer: Buffer, index: Term) -> Result<bool, Obstacle> {
        let indices = self.indices(buffer, index)?;
        Ok(constant_step(Type::Int, &indices).is_some_and(|step| step != 0))
    }

    fn load(&mut self, buffer: Buffer, index: Term) -> Result<Term, Obstacle> {
        if let Some(numbers) = self.program.contents(buffer) {
            let is_safe = self.terms.range(index).is_within(0.0, numbers.bits.len() as f64 - 1.0);
            // Data are loaded now, and safely. Any other load would run ahead of the checks that guard it.
            let may_load = is_safe || self.terms.is_data(index);
            return if may_load { Ok(self.terms.load(Array::Buffer(buffer), index)) } else { Err(Obstacle::Refuse) };
        }
        let levels = self.open.iter().enumerate();
        let stores = levels.flat_map(|(level, rows)| {
            rows.stored.iter().filter(|store| store.0 == buffer).map(move |store| (level, store.1, store.2))
        });
        let stores: Vec<_> = stores.collect();
        let (mut found, mut choices) = (None, Vec::new());
        for &(level, at, value) in stores.iter().rev() {
            let at = self.imported(level, at);
            let gap = self.terms.binary(Binary::Subtract, index, at);
            let zero = self.terms.int(0);
            let is_same = self.terms.binary(Binary::Equal, gap, zero);
            match self.uniform(is_same) {
                Ok(0) => {}
                Ok(_) => {
                    found = Some(self.imported(level, value));
                    break;
                }
                Err(Obstacle::Split(key)) if stores.len() <= MOST_SPLIT_STORES || self.owner(buffer).is_none() => {
                    return Err(Obstacle::Split(key));
                }
                Err(_) => choices.push((is_same, self.imported(level, value))),
            }
        }
        let earlier = match (found, self.owner(buffer)) {
            (Some(found), _) => found,
            (None, Some(level)) => self.imported(level, self.open[level].locals[&buffer]),
            (None, None) => self.load_outer(buffer, index)?,
        };
        Ok(choices
            .into_iter()
            .rev()
            .fold(earlier, |earlier, (is_same, value)| self.terms.emit(Op::Select(is_same, value, earlier))))
    }

    fn load_outer(&mut self, buffer: Buffer, index: Term) -> Result<Term, Obstacle> {
        let indices = self.indices(buffer, index)?;
        if self.written.contains(&buffer) {
            let rows = self.rows().id;
            self.loads.push(OuterAccess { buffer, index, rows, count: indices.len() });
        }
        match self.writers.origin(&mut self.terms, buffer, &indices) {
            Origin::Term(term) if self.outlasts_nest(term) => return Ok(term),
            Origin::Mixed(key) => return Err(Obstacle::Split(key)),
            _ => {}
        }
        let index =
            if constant_step(Type::Int, &indices).is_some() { self.terms.column(Type::Int, indices) } else { index };
        let aliased = self.writers.alias(buffer).map(|alias| self.terms.load(alias, index));
        let aliased = aliased.filter(|&term| self.outlasts_nest(term));
        Ok(aliased.unwrap_or_else(|| self.terms.load(Array::Buffer(buffer), index)))
    }

    /// Whether a term has the same value wherever in the nest it is computed.
    fn outlasts_nest(&mut self, term: Term) -> bool {
        self.terms.buffers_read(&[term]).iter().all(|buffer| !self.written.contains(buffer))
    }

    fn store(&mut self, buffer: Buffer, index: Term, value: Term) -> Result<(), Obstacle> {
        match self.owner(buffer) {
            Some(level) if level + 1 < self.open.len() => return Err(Obstacle::Refuse),
            Some(_) => {}
            None => _ = self.indices(buffer, index)?,
        }
        let value = match self.rows().guard {
            Some(guard) => {
                let before = self.load(buffer, index)?;
                self.terms.emit(Op::Select(guard, value, before))
            }
            None => value,
        };
        self.rows().stored.retain(|store| (store.0, store.1) != (buffer, index));
        self.rows().stored.push((buffer, index, value));
        Ok(())
    }

    /// Whether a statement only adds up, so that it can have rows of its own.
    fn only_adds(&self, statement: &Statement) -> bool {
        let written = self.program.outer_buffers(std::slice::from_ref(statement), Access::Write);
        let mut only_adds = written.iter().all(|&buffer| self.owner(buffer).is_none());
        statement.walk(&mut |inner| {
            only_adds &= !matches!(inner, Statement::Store { buffer, .. } if written.contains(buffer))
        });
        only_adds
    }

    fn branch(&mut self, statement: &Statement, condition: Value, sides: [&'a Block; 2]) -> Result<(), Obstacle> {
        let condition = self.term(condition);
        if !self.terms.is_data(condition) {
            let outer = self.rows().guard;
            for (side, guard) in [(sides[1], condition), (sides[0], self.terms.unary(Unary::Not, condition))] {
                self.rows().guard = Some(outer.map_or(guard, |outer| self.terms.binary(Binary::And, outer, guard)));
                self.block(side)?;
            }
            self.rows().guard = outer;
            return Ok(());
        }
        match self.uniform(condition) {
            Err(Obstacle::Split(_)) if self.only_adds(statement) => {
                let truths = self.data(condition)?;
                (0..).zip(sides).filter(|(_, side)| !side.is_empty()).try_for_each(|(truth, side)| {
                    let members: Vec<_> =
                        (0..).zip(&truths).filter_map(|(row, &own)| (own == truth).then_some(row)).collect();
                    let count = members.len();
                    let parent = self.terms.column(Type::Int, members);
                    self.each_row(side, parent, count)
                })
            }
            truth => self.block(sides[usize::from(truth? != 0)]),
        }
    }

    fn inner_loop(&mut self, statement: &'a Statement) -> Result<(), Obstacle> {
        let &Statement::For { index, start, end, ref body } = statement else { return Err(Obstacle::Refuse) };
        let (start, end, zero) = (self.term(start), self.term(end), self.terms.int(0));
        let passes = self.terms.binary(Binary::Subtract, end, start);
        let passes = self.terms.binary(Binary::Max, passes, zero);
        let counts = self.data(passes)?;
        if let [ref lets @ .., Statement::Accumulate { buffer, index: element, value }] = body[..]
            && element != index
            && lets.iter().all(|inner| matches!(*inner, Statement::Let(own) if own != element))
            && !self.program.outer_buffers(lets, Access::Read).contains(&buffer)
            && let Some(product) = self.dot_product(index, start, &counts, lets, value)
        {
            return self.accumulate(buffer, element, product);
        }
        let writes_locals =
            self.program.outer_buffers(body, Access::Write).into_iter().any(|buffer| self.owner(buffer).is_some());
        let has_loops = || body.iter().any(|inner| matches!(inner, Statement::For { .. }));
        if counts.iter().all(|&count| count <= MOST_UNROLLED)
            && !self.only_adds(statement)
            && (writes_locals || !has_loops())
        {
            for pass in 0..self.uniform(passes)? {
                let at = self.terms.add_int(start, pass as i64);
                self.rows().values.insert(index, at);
                self.block(body)?;
            }
            return Ok(());
        }
        let total = counts.iter().fold(0, |total: usize, &count| total.saturating_add(count as usize));
        if writes_locals || total > MOST_FLATTENED_ROWS {
            return Err(Obstacle::Refuse);
        }
        let (mut parents, mut indices) = (Vec::with_capacity(total), Vec::with_capacity(total));
        for ((row, count), first) in (0..).zip(counts).zip(self.data(start)?) {
            parents.extend(std::iter::repeat_n(row, count as usize));
            indices.extend((0..count).map(|pass| first.wrapping_add(pass)));
        }
        let (parent, at) = (self.terms.column(Type::Int, parents), self.terms.column(Type::Int, indices));
        self.open(parent, total);
        self.rows().values.insert(index, at);
        self.each_row(body, self.terms.row, total)?;
        self.open.pop();
        Ok(())
    }

    /// The sum of `value` over a long inner loop, if each pass multiplies a column by what is the same in every row.
    fn dot_product(
        &mut self,
        index: Value,
        start: Term,
        counts: &[u64],
        lets: &'a [Statement],
        value: Value,
    ) -> Option<Term> {
        let (count, passes) =
            (counts.len(), constant_step(Type::Int, counts).filter(|&step| step == 0).and(counts.first())?);
        let fits = *passes > MOST_WRITTEN_OUT as u64 && *passes <= (MOST_ROWS / count) as u64;
        (fits && count >= FEWEST_PRODUCT_ROWS && self.program.ty(value) == Type::Real).then_some(())?;
        let mut product = Product { count, columns: Vec::new(), factors: Vec::new(), held_in: None };
        for pass in 0..passes.cast_signed() {
            let at = self.terms.add_int(start, pass);
            self.rows().values.insert(index, at);
            lets.iter().try_for_each(|statement| self.statement(statement)).ok()?;
            let term = self.term(value);
            let Addend { fixed, weight, core, is_strong } =
                Addend::whole(&mut self.terms, term).factored(&mut self.terms);
            (self.terms.as_number(core).is_some() && !is_strong && self.outlasts_nest(fixed)).then_some(())?;
            product.columns.push(weight);
            product.factors.push(fixed);
        }
        let alias = self.terms.alias(product);
        Some(self.terms.load(alias, self.terms.row))
    }
}

//! Expressions in the number of a row, each stored once.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::compiler::ir::*;

/// An expression. No statement defines it, so it belongs to no place in the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term(Value);

/// What a term loads from. `Terms::buffers_read` alone says which of the program's buffers that involves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Array {
    /// One of the program's.
    Buffer(Buffer),
    /// Data that this pass has worked out.
    Column(Column),
    /// Reals that a loop of this pass will fill.
    Table(Table),
    /// The result of a matrix product, under a name that keeps its factors known.
    Alias(Alias),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Column(Buffer);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Table(Buffer);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Alias(Buffer);

/// For each of `count` rows, the sum of each data column times a factor that is the same in every row.
#[derive(Clone)]
pub struct Product {
    pub count: usize,
    pub columns: Vec<Term>,
    pub factors: Vec<Term>,
    /// Where the program itself leaves the result, if it does.
    pub held_in: Option<Buffer>,
}

/// What a term differs by.
#[derive(Clone, Copy, Default)]
pub struct Variation {
    pub by_row: bool,
    pub by_parameters: bool,
    /// Holds a function call that depends on both.
    pub is_dear: bool,
}

pub struct Terms {
    /// Starts with the program's buffers, all made read-only so that equal loads are one term.
    pool: Builder,
    pub row: Term,
    /// The value, from outside any loop, that each unknown stands for.
    outer: FxHashMap<Term, Value>,
    unknowns: FxHashMap<Value, Term>,
    /// The pool's buffers that are not the program's.
    arrays: FxHashMap<Buffer, Array>,
    products: FxHashMap<Alias, Product>,
    variations: Vec<Variation>,
}

/// Replaces the row by another term, and remembers what it has done.
pub struct Substitution(FxHashMap<Term, Term>);

impl Array {
    fn in_pool(self) -> Buffer {
        let (Self::Buffer(buffer)
        | Self::Column(Column(buffer))
        | Self::Table(Table(buffer))
        | Self::Alias(Alias(buffer))) = self;
        buffer
    }
}

/// Making terms.
impl Terms {
    pub fn new(program: &Program) -> Self {
        let read_only = |info: &BufferInfo| match info.storage {
            Storage::Constant(_) => info.clone(),
            _ => BufferInfo { storage: Storage::Input(0), ..info.clone() },
        };
        let mut pool = Builder::with_tables(program.buffers.iter().map(read_only).collect(), Vec::new());
        let row = Term(pool.unknown(Type::Int, Range::between(0.0, f64::from(u32::MAX))));
        let (outer, unknowns, arrays, products, variations) = Default::default();
        Self { pool, row, outer, unknowns, arrays, products, variations }
    }

    pub fn emit(&mut self, op: Op<Term, Array>) -> Term {
        Term(self.pool.emit(op.convert(|term| term.0, Array::in_pool)))
    }

    pub fn int(&mut self, n: i64) -> Term {
        Term(self.pool.int(n))
    }

    pub fn real(&mut self, x: f64) -> Term {
        Term(self.pool.real(x))
    }

    pub fn unary(&mut self, op: Unary, a: Term) -> Term {
        self.emit(Op::Unary(op, a))
    }

    pub fn binary(&mut self, op: Binary, a: Term, b: Term) -> Term {
        self.emit(Op::Binary(op, a, b))
    }

    pub fn add(&mut self, a: Term, b: Term) -> Term {
        self.binary(Binary::Add, a, b)
    }

    pub fn add_int(&mut self, a: Term, n: i64) -> Term {
        Term(self.pool.add_int(a.0, n))
    }

    pub fn multiply(&mut self, a: Term, b: Term) -> Term {
        self.binary(Binary::Multiply, a, b)
    }

    pub fn load(&mut self, array: Array, index: Term) -> Term {
        self.emit(Op::Load(array, index))
    }

    /// The term for a value that is defined outside the loop.
    pub fn of_outer(&mut self, program: &Program, value: Value) -> Term {
        if let Some(number) = program.as_number(value) {
            return Term(self.pool.number(number));
        }
        *self.unknowns.entry(value).or_insert_with(|| {
            let term = Term(self.pool.unknown(program.ty(value), program.range(value)));
            self.outer.insert(term, value);
            term
        })
    }

    /// A term with these values in rows 0, 1 and so on.
    pub fn column(&mut self, ty: Type, bits: Vec<u64>) -> Term {
        if let Some(step) = constant_step(ty, &bits) {
            let (first, step) = (self.emit(Op::Constant(ty, bits[0])), self.int(step));
            let climbed = self.multiply(self.row, step);
            return if ty == Type::Int { self.add(climbed, first) } else { first };
        }
        let buffer = self.pool.constant("column", Arc::new(Numbers::new(ty, bits)));
        self.arrays.insert(buffer, Array::Column(Column(buffer)));
        self.load(Array::Column(Column(buffer)), self.row)
    }

    pub fn real_column(&mut self, values: Vec<f64>) -> Term {
        self.column(Type::Real, values.into_iter().map(f64::to_bits).collect())
    }

    pub fn table(&mut self) -> Array {
        let buffer = self.pool.declare("table", Type::Real, Storage::Input(0));
        *self.arrays.entry(buffer).or_insert(Array::Table(Table(buffer)))
    }

    pub fn alias(&mut self, product: Product) -> Array {
        let buffer = self.pool.declare("product", Type::Real, Storage::Input(0));
        self.products.insert(Alias(buffer), product);
        *self.arrays.entry(buffer).or_insert(Array::Alias(Alias(buffer)))
    }

    /// Makes row `k` stand for what was row `rows[k]`.
    pub fn picking(&mut self, rows: &[u32]) -> Substitution {
        let picked = self.column(Type::Int, rows.iter().copied().map(u64::from).collect());
        self.replacing([(self.row, picked)])
    }

    pub fn replacing(&self, pairs: impl IntoIterator<Item = (Term, Term)>) -> Substitution {
        Substitution(pairs.into_iter().collect())
    }

    pub fn substitute(&mut self, term: Term, substitution: &mut Substitution) -> Term {
        let done = &mut substitution.0;
        for next in self.reach(&[term], |this, term| this.variation(term).by_row && !done.contains_key(&term)) {
            if self.variation(next).by_row && next != self.row && !done.contains_key(&next) {
                let op = self.op(next).map(|operand| done.get(&operand).copied().unwrap_or(operand));
                done.insert(next, self.emit(op));
            }
        }
        done.get(&term).copied().unwrap_or(term)
    }
}

/// Reading terms.
impl Terms {
    pub fn op(&self, term: Term) -> Op<Term, Array> {
        self.pool.op(term.0).convert(Term, |buffer| self.arrays.get(&buffer).copied().unwrap_or(Array::Buffer(buffer)))
    }

    pub fn ty(&self, term: Term) -> Type {
        self.pool.ty(term.0)
    }

    pub fn range(&self, term: Term) -> Range {
        self.pool.range(term.0)
    }

    pub fn as_number(&self, term: Term) -> Option<Number> {
        self.pool.as_number(term.0)
    }

    pub fn as_int(&self, term: Term) -> Option<i64> {
        self.pool.as_int(term.0)
    }

    /// How far an integer is ahead of the row, if it is the row plus a constant.
    pub fn offset_from_row(&self, term: Term) -> Option<i64> {
        let (base, offset) = self.pool.split_offset(term.0);
        (base == self.row.0).then_some(offset)
    }

    /// The program's value that an unknown other than the row stands for.
    pub fn outer(&self, unknown: Term) -> Value {
        self.outer[&unknown]
    }

    /// Of an array of data.
    pub fn contents(&self, array: Array) -> Option<&Arc<Numbers>> {
        self.pool.contents(array.in_pool())
    }

    pub fn product(&self, alias: Alias) -> &Product {
        &self.products[&alias]
    }

    pub fn variation(&mut self, term: Term) -> Variation {
        for next in (self.variations.len() as u32..=term.0.0).map(Value) {
            let (op, mut variation) = (self.pool.op(next), Variation::default());
            match op {
                Op::Opaque => (variation.by_row, variation.by_parameters) = (next == self.row.0, next != self.row.0),
                Op::Load(buffer, _) => variation.by_parameters = self.pool.contents(buffer).is_none(),
                _ => {}
            }
            for operand in op.operands().map(|operand| self.variations[operand.index()]) {
                variation.by_row |= operand.by_row;
                variation.by_parameters |= operand.by_parameters;
                variation.is_dear |= operand.is_dear;
            }
            variation.is_dear |= variation.by_row && variation.by_parameters && matches!(op, Op::Special(..));
            self.variations.push(variation);
        }
        self.variations[term.0.index()]
    }

    pub fn is_data(&mut self, term: Term) -> bool {
        !self.variation(term).by_parameters
    }

    /// Whether a term is data that differ between rows.
    pub fn is_column(&mut self, term: Term) -> bool {
        self.variation(term).by_row && self.is_data(term)
    }

    /// The terms reached from `roots`, operands first, without looking inside those that are not `opened`.
    pub fn reach(&mut self, roots: &[Term], mut opened: impl FnMut(&mut Self, Term) -> bool) -> Vec<Term> {
        let (mut seen, mut waiting) = (FxHashSet::default(), roots.to_vec());
        while let Some(term) = waiting.pop() {
            if seen.insert(term) && opened(self, term) {
                waiting.extend(self.pool.op(term.0).operands().map(Term));
            }
        }
        let mut reached: Vec<_> = seen.into_iter().collect();
        reached.sort_unstable();
        reached
    }

    /// The largest data-only parts of `roots` that differ between rows. Rows that agree on these give equal values.
    pub fn columns(&mut self, roots: &[Term]) -> Vec<Term> {
        let mut reached = self.reach(roots, |this, term| this.variation(term).by_row && !this.is_data(term));
        reached.retain(|&term| self.is_column(term));
        reached
    }

    /// The loads in `roots` from arrays that are not data.
    pub fn varying_loads(&mut self, roots: &[Term]) -> Vec<(Array, Term)> {
        let reached = self.reach(roots, |this, term| !this.is_data(term));
        let load = |term| match self.op(term) {
            Op::Load(array, index) if self.contents(array).is_none() => Some((array, index)),
            _ => None,
        };
        reached.into_iter().filter_map(load).collect()
    }

    /// The program's buffers that must stay as they are for `roots` to keep their values. An alias may be read from
    /// where it is held or worked out from its factors, so both count.
    pub fn buffers_read(&mut self, roots: &[Term]) -> Vec<Buffer> {
        let mut buffers = Vec::new();
        for (array, _) in self.varying_loads(roots) {
            match array {
                Array::Buffer(buffer) => buffers.push(buffer),
                Array::Alias(alias) => {
                    let Product { held_in, factors, .. } = self.product(alias).clone();
                    buffers.extend(self.buffers_read(&factors).into_iter().chain(held_in));
                }
                Array::Column(_) | Array::Table(_) => {}
            }
        }
        buffers.sort_unstable();
        buffers.dedup();
        buffers
    }
}

/// By how much integers climb, if evenly. For reals, 0 if they are all the same.
pub fn constant_step(ty: Type, bits: &[u64]) -> Option<i64> {
    let step = if ty == Type::Int { bits.get(1).unwrap_or(bits.first()?).wrapping_sub(*bits.first()?) } else { 0 };
    (!bits.is_empty() && bits.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) == step))
        .then_some(step.cast_signed())
}

//! Expressions in the number of a row, which can be evaluated on the data for many rows at once.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::compiler::ir::*;

/// Rows that are evaluated together, few enough to stay in the cache.
const CHUNK: usize = 512;

/// A value of the pool, as opposed to one of a program.
pub type Term = Value;

#[derive(Clone, Copy, Default)]
pub struct Kind {
    pub by_row: bool,
    pub by_parameters: bool,
    /// Holds a function call that depends on both.
    pub is_dear: bool,
}

pub struct Terms {
    /// Starts with the program's buffers, all made read-only so that equal loads are one term.
    pub pool: Builder,
    pub row: Term,
    /// The value, from outside any loop, that each unknown stands for.
    pub outer: FxHashMap<Term, Value>,
    unknowns: FxHashMap<Value, Term>,
    /// Other names for a buffer that holds a matrix product, each with the buffer and with its element at `row`.
    pub products: FxHashMap<Buffer, (Buffer, Term)>,
    /// Products that must be computed before any term that reads them.
    pub unwritten: Vec<Product>,
    kinds: Vec<Kind>,
}

/// A column-major data matrix times a vector of terms that are the same in every row.
pub struct Product {
    pub matrix: Numbers,
    pub vector: Vec<Term>,
    pub result: Buffer,
}

/// Replaces the row by another term, and remembers what it has done.
pub struct Substitution(FxHashMap<Term, Term>);

impl Terms {
    pub fn new(program: &Program) -> Self {
        let read_only = |info: &BufferInfo| match info.storage {
            Storage::Constant(_) => info.clone(),
            _ => BufferInfo { storage: Storage::Input(0), ..info.clone() },
        };
        let mut pool = Builder::with_tables(program.buffers.iter().map(read_only).collect(), Vec::new());
        let row = pool.unknown(Type::Int, Range::between(0.0, f64::from(u32::MAX)));
        Self {
            pool,
            row,
            outer: FxHashMap::default(),
            unknowns: FxHashMap::default(),
            products: FxHashMap::default(),
            unwritten: Vec::new(),
            kinds: Vec::new(),
        }
    }

    /// The term for a value that is defined outside the loop.
    pub fn of_outer(&mut self, program: &Program, value: Value) -> Term {
        if let Some(number) = program.as_number(value) {
            return self.pool.number(number);
        }
        *self.unknowns.entry(value).or_insert_with(|| {
            let term = self.pool.unknown(program.ty(value), program.range(value));
            self.outer.insert(term, value);
            term
        })
    }

    /// The program's buffer for one of the pool's.
    pub fn real_buffer(&self, buffer: Buffer) -> Buffer {
        self.products.get(&buffer).map_or(buffer, |&(real, _)| real)
    }

    pub fn kind(&mut self, term: Term) -> Kind {
        for next in (self.kinds.len() as u32..=term.0).map(Value) {
            let op = self.pool.op(next);
            let mut kind = match op {
                Op::Opaque => Kind { by_row: next == self.row, by_parameters: next != self.row, is_dear: false },
                Op::Load(buffer, _) => Kind { by_parameters: self.pool.contents(buffer).is_none(), ..Kind::default() },
                _ => Kind::default(),
            };
            for operand in op.operands().map(|operand| self.kinds[operand.index()]) {
                kind.by_row |= operand.by_row;
                kind.by_parameters |= operand.by_parameters;
                kind.is_dear |= operand.is_dear;
            }
            kind.is_dear |= kind.by_row && kind.by_parameters && matches!(op, Op::Special(..));
            self.kinds.push(kind);
        }
        self.kinds[term.index()]
    }

    pub fn is_data(&mut self, term: Term) -> bool {
        !self.kind(term).by_parameters
    }

    /// The terms reached from `roots`, operands first, without looking inside those that are not `opened`.
    pub fn reach(&mut self, roots: &[Term], mut opened: impl FnMut(&mut Self, Term) -> bool) -> Vec<Term> {
        let (mut seen, mut waiting) = (FxHashSet::default(), roots.to_vec());
        while let Some(term) = waiting.pop() {
            if seen.insert(term) && opened(self, term) {
                waiting.extend(self.pool.op(term).operands());
            }
        }
        let mut reached: Vec<_> = seen.into_iter().collect();
        reached.sort_unstable();
        reached
    }

    /// The largest data-only parts of `roots` that differ between rows. Rows that agree on these give equal values.
    pub fn columns(&mut self, roots: &[Term]) -> Vec<Term> {
        let mut reached = self.reach(roots, |this, term| this.kind(term).by_row && !this.is_data(term));
        reached.retain(|&term| self.kind(term).by_row && self.is_data(term));
        reached
    }

    /// The buffers that depend on the parameters which `roots` read.
    pub fn sources(&mut self, roots: &[Term]) -> Vec<Buffer> {
        let reached = self.reach(roots, |this, term| !this.is_data(term));
        let source = |term| match self.pool.op(term) {
            Op::Load(buffer, _) if self.pool.contents(buffer).is_none() => Some(buffer),
            _ => None,
        };
        reached.into_iter().filter_map(source).collect()
    }

    /// A term with these values in rows 0, 1 and so on.
    pub fn column(&mut self, ty: Type, bits: Vec<u64>) -> Term {
        if let Some(step) = constant_step(ty, &bits) {
            let (first, step) = (self.pool.emit(Op::Constant(ty, bits[0])), self.pool.int(step));
            let climbed = self.pool.multiply(self.row, step);
            return if ty == Type::Int { self.pool.add(climbed, first) } else { first };
        }
        let buffer = self.pool.constant("column", Arc::new(Numbers::new(ty, bits)));
        self.pool.load(buffer, self.row)
    }

    pub fn real_column(&mut self, values: Vec<f64>) -> Term {
        self.column(Type::Real, values.into_iter().map(f64::to_bits).collect())
    }

    /// A term for the element at `row` of a product.
    pub fn tabulated_product(&mut self, matrix: Vec<f64>, vector: Vec<Term>) -> Term {
        let result = self.table();
        self.unwritten.push(Product { matrix: Numbers::reals(matrix), vector, result });
        self.pool.load(result, self.row)
    }

    /// A new buffer of reals that depend on the parameters.
    pub fn table(&mut self) -> Buffer {
        self.pool.declare("table", Type::Real, Storage::Input(0))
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
        for next in self.reach(&[term], |this, term| this.kind(term).by_row && !done.contains_key(&term)) {
            if self.kind(next).by_row && next != self.row && !done.contains_key(&next) {
                let op = self.pool.op(next).map(|operand| done.get(&operand).copied().unwrap_or(operand));
                done.insert(next, self.pool.emit(op));
            }
        }
        done.get(&term).copied().unwrap_or(term)
    }

    /// Hands `visit` the values of data-only terms, a chunk of `rows` at a time, for as long as it returns true.
    pub fn evaluate(
        &mut self,
        roots: &[Term],
        mut rows: impl Iterator<Item = u32>,
        mut visit: impl FnMut(&[&[u64]]) -> bool,
    ) {
        let steps = self.reach(roots, |_, _| true);
        let at = |term: Term| steps.binary_search(&term).expect("operands are reached");
        let mut values = vec![Vec::new(); steps.len()];
        let mut chunk = Vec::new();
        loop {
            chunk.clear();
            chunk.extend(rows.by_ref().take(CHUNK).map(u64::from));
            if chunk.is_empty() {
                return;
            }
            for (step, &term) in steps.iter().enumerate() {
                let (earlier, rest) = values.split_at_mut(step);
                rest[0].clear();
                apply(&self.pool, term, &chunk, |operand| &earlier[at(operand)], &mut rest[0]);
            }
            if !visit(&roots.iter().map(|&root| &values[at(root)][..]).collect::<Vec<_>>()) {
                return;
            }
        }
    }

    /// The values of a data-only term in the first `count` rows.
    pub fn values(&mut self, term: Term, count: usize) -> Vec<u64> {
        let mut values = Vec::with_capacity(count);
        self.evaluate(&[term], 0..count as u32, |chunk| {
            values.extend_from_slice(chunk[0]);
            true
        });
        values
    }
}

/// By how much integers climb, if evenly. For reals, 0 if they are all the same.
pub fn constant_step(ty: Type, bits: &[u64]) -> Option<i64> {
    let step = if ty == Type::Int { bits.get(1).unwrap_or(bits.first()?).wrapping_sub(*bits.first()?) } else { 0 };
    (!bits.is_empty() && bits.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) == step))
        .then_some(step.cast_signed())
}

/// A load out of range gives 0: only a row that a check stops, or that is never run, can make one.
fn apply<'v>(pool: &Program, term: Term, rows: &[u64], of: impl Fn(Term) -> &'v [u64], out: &mut Vec<u64>) {
    match pool.op(term) {
        Op::Constant(_, bits) => out.resize(rows.len(), bits),
        Op::Opaque => out.extend_from_slice(rows),
        Op::Load(buffer, index) => {
            let bits = pool.contents(buffer).map_or(&[][..], |numbers| &numbers.bits);
            out.extend(of(index).iter().map(|&at| bits.get(at as usize).copied().unwrap_or(0)));
        }
        Op::Unary(op, a) => {
            let ty = pool.ty(a);
            out.extend(of(a).iter().map(|&bits| op.apply(Number::from_bits(ty, bits)).bits()));
        }
        Op::Binary(op, a, b) => {
            let (ty, pairs) = (pool.ty(a), of(a).iter().zip(of(b)));
            // The common operations are spelled out, so that each gets a vectorised loop.
            match op {
                Binary::Add => out.extend(pairs.map(|(&x, &y)| Binary::Add.apply(ty, x, y))),
                Binary::Subtract => out.extend(pairs.map(|(&x, &y)| Binary::Subtract.apply(ty, x, y))),
                Binary::Multiply => out.extend(pairs.map(|(&x, &y)| Binary::Multiply.apply(ty, x, y))),
                _ => out.extend(pairs.map(|(&x, &y)| op.apply(ty, x, y))),
            }
        }
        Op::Select(condition, a, b) => {
            out.extend(
                of(condition)
                    .iter()
                    .zip(of(a).iter().zip(of(b)))
                    .map(|(&truth, (&x, &y))| if truth != 0 { x } else { y }),
            );
        }
        Op::Special(function, arguments) => {
            let arguments = arguments.map(of);
            out.extend((0..rows.len()).map(|row| {
                let [a, b, c, d] = arguments.map(|argument| f64::from_bits(argument[row]));
                function.scalar()(a, b, c, d).to_bits()
            }));
        }
        Op::Derive { value, .. } => out.extend_from_slice(of(value)),
    }
}

//! Which sweep last stored each element of a buffer, so that a later load can be replaced by what was stored.

use rustc_hash::FxHashMap;

use super::terms::{Term, Terms};
use crate::compiler::ir::*;
use crate::shared::math::routines::Routine;

/// The most columns of a data matrix whose product with a vector can be seen through.
const MOST_COLUMNS: i64 = 64;
/// The most stores among which the rows of a load are split.
const MOST_ORIGINS: usize = 4;
/// The largest term that replaces a load. Without a limit, a chain of loops could double it at each link.
const MOST_OPERATIONS: usize = 300;
/// Stands for a store that is not known.
const UNKNOWN: u32 = u32::MAX;

#[derive(Default)]
pub struct Writers {
    pub lengths: FxHashMap<Buffer, usize>,
    /// For each element, a position in `stores` and the row that stored it.
    elements: FxHashMap<Buffer, Vec<[u32; 2]>>,
    stores: Vec<Stored>,
    /// How often each buffer has been written.
    versions: FxHashMap<Buffer, u32>,
    /// The other name of each buffer that holds a product.
    products: FxHashMap<Buffer, (Buffer, Vec<(Buffer, u32)>)>,
    /// How many statements of the program read each buffer.
    readers: FxHashMap<Buffer, u32>,
}

struct Stored {
    value: Term,
    count: usize,
    /// The buffers that `value` reads, with their versions then.
    sources: Vec<(Buffer, u32)>,
}

pub enum Origin {
    Unknown,
    Term(Term),
    /// Several stores; the term says which, in each row.
    Mixed(Term),
}

impl Writers {
    pub fn new(program: &Program) -> Self {
        let mut this = Self::default();
        program.walk(|statement| {
            statement.touches(program, |buffer, access| {
                *this.readers.entry(buffer).or_default() += u32::from(access == Access::Read)
            });
            if let Statement::Allocate { buffer, length, .. } = *statement {
                let length = program.as_int(length).and_then(|length| usize::try_from(length).ok());
                this.lengths.extend(length.filter(|_| program.is_local(buffer)).map(|length| (buffer, length)));
            }
        });
        this.lengths.extend(program.input());
        this
    }

    fn version(&self, buffer: Buffer) -> u32 {
        self.versions.get(&buffer).copied().unwrap_or(0)
    }

    fn sources(&self, terms: &mut Terms, value: Term) -> Vec<(Buffer, u32)> {
        let mut sources = terms.sources(&[value]);
        let elements: Vec<_> = sources.iter().filter_map(|buffer| Some(terms.products.get(buffer)?.1)).collect();
        sources.extend(terms.sources(&elements));
        sources
            .into_iter()
            .map(|buffer| terms.real_buffer(buffer))
            .map(|buffer| (buffer, self.version(buffer)))
            .collect()
    }

    fn are_current(&self, sources: &[(Buffer, u32)]) -> bool {
        sources.iter().all(|&(buffer, version)| self.version(buffer) == version)
    }

    /// Notes a write, after which what was computed from the buffer cannot be computed again.
    pub fn touch(&mut self, buffer: Buffer) {
        *self.versions.entry(buffer).or_default() += 1;
        self.products.remove(&buffer);
    }

    pub fn forget(&mut self, buffer: Buffer) {
        self.touch(buffer);
        self.elements.remove(&buffer);
    }

    /// Notes a statement that stays as it is.
    pub fn keep(&mut self, program: &Program, terms: &mut Terms, statement: &Statement) {
        for buffer in program.outer_buffers(std::slice::from_ref(statement), Access::Write) {
            self.forget(buffer);
        }
        let Statement::Routine { routine: Routine::Multiply, inputs, output } = statement else { return };
        let (data, vector) = (inputs[0], inputs[1]);
        let sizes = [data.offset, data.rows, data.columns, vector.offset, vector.columns, output.offset]
            .map(|size| program.as_int(size));
        let [Some(first), Some(rows), Some(columns @ 1..=MOST_COLUMNS), Some(top), Some(1), Some(shift)] = sizes else {
            return;
        };
        if program.contents(data.buffer).is_none()
            || self.lengths.get(&output.buffer) != Some(&(rows as usize))
            || shift != 0
        {
            return;
        }
        let pool = &mut terms.pool;
        let element = (0..columns).fold(pool.real(0.0), |sum, column| {
            let (across, down) = (pool.add_int(terms.row, first + column * rows), pool.int(top + column));
            let (a, b) = (pool.load(data.buffer, across), pool.load(vector.buffer, down));
            let product = pool.multiply(a, b);
            pool.add(sum, product)
        });
        let alias = pool.declare("product", Type::Real, Storage::Input(0));
        terms.products.insert(alias, (output.buffer, element));
        self.products.insert(output.buffer, (alias, self.sources(terms, element)));
    }

    /// Notes that row `k` stored `value` at `indices[k]`. The caller then touches the buffer.
    pub fn record(&mut self, terms: &mut Terms, buffer: Buffer, indices: &[u64], value: Term) {
        let (store, sources) = (self.stores.len() as u32, self.sources(terms, value));
        self.stores.push(Stored { value, count: indices.len(), sources });
        let elements = self.elements.entry(buffer).or_insert_with(|| vec![[UNKNOWN; 2]; self.lengths[&buffer]]);
        (0..).zip(indices).for_each(|(row, &at)| elements[at as usize] = [store, row]);
    }

    /// The name under which to load from a buffer.
    pub fn name(&self, buffer: Buffer) -> Buffer {
        self.products.get(&buffer).filter(|(_, sources)| self.are_current(sources)).map_or(buffer, |&(alias, _)| alias)
    }

    /// What the elements at `indices` hold, where computing it again is no dearer than loading it.
    pub fn origin(&self, terms: &mut Terms, buffer: Buffer, indices: &[u64]) -> Origin {
        let Some(elements) = self.elements.get(&buffer) else { return Origin::Unknown };
        let (stores, rows): (Vec<_>, Vec<_>) =
            indices.iter().map(|&at| elements[at as usize].into()).unzip::<u32, u32, _, _>();
        let mut distinct = Vec::new();
        for &store in &stores {
            if !distinct.contains(&store) {
                let stored = self.stores.get(store as usize).filter(|stored| self.are_current(&stored.sources));
                if distinct.len() == MOST_ORIGINS
                    || !stored.is_some_and(|stored| self.pays(terms, buffer, stored, indices.len()))
                {
                    return Origin::Unknown;
                }
                distinct.push(store);
            }
        }
        let [store] = distinct[..] else {
            return Origin::Mixed(terms.column(Type::Int, stores.into_iter().map(u64::from).collect()));
        };
        let mut picking = terms.picking(&rows);
        Origin::Term(terms.substitute(self.stores[store as usize].value, &mut picking))
    }

    fn pays(&self, terms: &mut Terms, buffer: Buffer, stored: &Stored, loads: usize) -> bool {
        let kind = terms.kind(stored.value);
        let is_free = !kind.by_row || !kind.by_parameters || matches!(terms.pool.op(stored.value), Op::Load(..));
        let is_small = |terms: &mut Terms| terms.reach(&[stored.value], |_, _| true).len() <= MOST_OPERATIONS;
        is_free || is_small(terms) && 2 * loads <= 3 * stored.count && (!kind.is_dear || self.readers[&buffer] == 1)
    }
}

//! Which loop last stored each element of a buffer, so that a later load can be replaced by what was stored.

use rustc_hash::FxHashMap;

use super::squares;
use super::terms::{Array, Product, Term, Terms};
use crate::compiler::ir::*;
use crate::math::routines::Routine;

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
    /// The alias of each buffer that holds a product, and the buffers that it reads with their versions then.
    aliases: FxHashMap<Buffer, (Array, Vec<(Buffer, u32)>)>,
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
        terms.buffers_read(&[value]).into_iter().map(|buffer| (buffer, self.version(buffer))).collect()
    }

    fn are_current(&self, sources: &[(Buffer, u32)]) -> bool {
        sources.iter().all(|&(buffer, version)| self.version(buffer) == version)
    }

    /// Notes a write, after which what was computed from the buffer cannot be computed again.
    pub fn touch(&mut self, buffer: Buffer) {
        *self.versions.entry(buffer).or_default() += 1;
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
        let [Some(first), Some(rows), Some(width), Some(top), Some(1), Some(0)] = sizes else { return };
        let count = rows as usize;
        // Only a sum of squares looks inside a product.
        if program.contents(data.buffer).is_none()
            || self.lengths.get(&output.buffer) != Some(&count)
            || !squares::pays(count, width as usize)
        {
            return;
        }
        let pair = |column| {
            let (across, down) = (terms.add_int(terms.row, first + column * rows), terms.int(top + column));
            (terms.load(Array::Buffer(data.buffer), across), terms.load(Array::Buffer(vector.buffer), down))
        };
        let (columns, factors) = (0..width).map(pair).unzip();
        let alias = terms.alias(Product { count, columns, factors, held_in: Some(output.buffer) });
        let element = terms.load(alias, terms.row);
        self.aliases.insert(output.buffer, (alias, self.sources(terms, element)));
    }

    /// Notes that row `k` stored `value` at `indices[k]`. The caller then touches the buffer.
    pub fn record(&mut self, terms: &mut Terms, buffer: Buffer, indices: &[u64], value: Term) {
        let (store, sources) = (self.stores.len() as u32, self.sources(terms, value));
        self.stores.push(Stored { value, count: indices.len(), sources });
        let elements = self.elements.entry(buffer).or_insert_with(|| vec![[UNKNOWN; 2]; self.lengths[&buffer]]);
        (0..).zip(indices).for_each(|(row, &at)| elements[at as usize] = [store, row]);
    }

    /// The alias of a buffer that still holds a product of factors that have not changed.
    pub fn alias(&self, buffer: Buffer) -> Option<Array> {
        self.aliases.get(&buffer).filter(|(_, sources)| self.are_current(sources)).map(|&(alias, _)| alias)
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
        let variation = terms.variation(stored.value);
        let is_free = !variation.by_row || !variation.by_parameters || matches!(terms.op(stored.value), Op::Load(..));
        let is_small = |terms: &mut Terms| terms.reach(&[stored.value], |_, _| true).len() <= MOST_OPERATIONS;
        is_free
            || is_small(terms) && 2 * loads <= 3 * stored.count && (!variation.is_dear || self.readers[&buffer] == 1)
    }
}

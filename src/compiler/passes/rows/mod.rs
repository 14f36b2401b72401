//! Uses the data to rearrange the loops over it.
//!
//! A nest of loops whose control depends on the data alone, and whose passes are independent, is traced into
//! *sweeps*: flat loops with straight bodies. Tracing flattens inner loops, splits rows on branches, and puts what an
//! earlier loop stored in the place of loads. Sweeps that only add up are then shrunk, by merging equal rows and by
//! compressing sums of squares, and all are written back as loops over columns of the data.

mod emit;
mod groups;
mod merge;
mod squares;
mod tables;
mod terms;
mod trace;
mod writers;

use rustc_hash::FxHashSet;

use self::terms::{Substitution, Term, Terms};
use self::trace::Tracer;
use crate::compiler::ir::*;

/// Effects for each of `count` rows, in any order.
#[derive(Clone)]
struct Sweep {
    count: usize,
    effects: Vec<Effect>,
}

#[derive(Clone, Copy)]
struct Effect {
    sink: Sink,
    value: Term,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Sink {
    Target,
    Accumulate(Buffer, Term),
    Store(Buffer, Term),
    Check(Site),
}

enum Item<'a> {
    Kept(&'a Statement),
    Branch(&'a Statement, [Vec<Item<'a>>; 2]),
    Traced(Vec<Sweep>),
}

impl Sink {
    fn element(self) -> Option<(Buffer, Term)> {
        match self {
            Self::Accumulate(buffer, index) | Self::Store(buffer, index) => Some((buffer, index)),
            Self::Target | Self::Check(_) => None,
        }
    }
}

impl Effect {
    fn roots(self) -> impl Iterator<Item = Term> {
        [self.value].into_iter().chain(self.sink.element().map(|(_, index)| index))
    }

    fn substituted(self, terms: &mut Terms, substitution: &mut Substitution) -> Self {
        let sink = match self.sink {
            Sink::Accumulate(buffer, index) => Sink::Accumulate(buffer, terms.substitute(index, substitution)),
            Sink::Store(buffer, index) => Sink::Store(buffer, terms.substitute(index, substitution)),
            sink => sink,
        };
        Self { sink, value: terms.substitute(self.value, substitution) }
    }
}

impl Sweep {
    fn roots(&self) -> Vec<Term> {
        self.effects.iter().flat_map(|effect| effect.roots()).collect()
    }

    fn substituted(&self, terms: &mut Terms, mut substitution: Substitution) -> Self {
        Self {
            count: self.count,
            effects: self.effects.iter().map(|effect| effect.substituted(terms, &mut substitution)).collect(),
        }
    }
}

/// Returns nothing for a program that has no such loops, or that is not a log density.
pub fn regroup_rows(program: &Program) -> Option<Program> {
    if program.has_output() {
        return None;
    }
    let mut tracer = Tracer::new(program);
    let mut items = tracer.sequence(&program.main);
    let mut terms = tracer.terms;
    if !drop_unread(program, &mut terms, &mut items, &mut FxHashSet::default()) {
        return None;
    }
    let mut copier = Copier::new(program);
    copier.functions();
    emit::Emitter::new(&mut copier, terms).items(items);
    Some(copier.new.finish())
}

/// Drops the stores whose every load was replaced, which would only stand in the way of merging rows. Returns
/// whether anything was traced.
fn drop_unread(program: &Program, terms: &mut Terms, items: &mut [Item], read: &mut FxHashSet<Buffer>) -> bool {
    let mut any_traced = false;
    for item in items.iter_mut().rev() {
        match item {
            Item::Kept(statement) => read.extend(program.outer_buffers(std::slice::from_ref(statement), Access::Read)),
            Item::Branch(_, sides) => {
                sides.iter_mut().for_each(|side| any_traced |= drop_unread(program, terms, side, read))
            }
            Item::Traced(sweeps) => {
                any_traced = true;
                let is_read = |buffer| !program.is_local(buffer) || read.contains(&buffer);
                for sweep in sweeps.iter_mut() {
                    sweep.effects.retain(|effect| effect.sink.element().is_none_or(|(buffer, _)| is_read(buffer)));
                }
                let sources = terms.sources(&sweeps.iter().flat_map(Sweep::roots).collect::<Vec<_>>());
                for buffer in sources {
                    let factors = terms.products.get(&buffer).map(|&(_, element)| element);
                    read.extend(factors.map(|element| terms.sources(&[element])).unwrap_or_default());
                    read.insert(terms.real_buffer(buffer));
                }
            }
        }
    }
    any_traced
}

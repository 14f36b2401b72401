//! Uses the data to rearrange the loops over it.
//!
//! Take a model with 1,000 rows, in which `g` names one of 3 groups and `seen` is 1 in 600 rows:
//!
//! ```stan
//! for (n in 1:N) eta[n] = a + u[g[n]];
//! for (n in 1:N)
//!   if (seen[n]) count[n] ~ poisson_log(eta[n]);
//!   else y[n] ~ normal(eta[n] + b * x[n], s);
//! ```
//!
//! 1. `trace` turns each nest whose control depends on the data alone, and whose passes are independent, into *flat
//!    loops*: a count of rows, and effects whose values are `terms` in the number of the row. The branch splits the
//!    second nest into one loop of 600 rows and one of 400. `writers` puts `a + u[g[row]]` in the place of the loads
//!    of `eta`, so that nothing reads the first loop, and it is dropped.
//! 2. `merge` splits the first sum into `addends`: `count * eta`, `-exp(eta)` and data. Rows of one group differ only in
//!    the data that multiply those, so the 600 rows become 3, with the totals of `count` and of 1 as weights.
//! 3. `squares` finds that the second sum squares a linear form. Its 400 rows become the mean row of each group, and
//!    one more for the deviations of `x` and `y` from those means.
//! 4. `tables` would compute a dear function once for each distinct argument, had the rows not merged.
//! 5. `emit` writes each flat loop back as a loop of the IR, with every data-only part of it read from a column.

mod addends;
mod emit;
mod evaluate;
mod groups;
mod merge;
mod squares;
mod tables;
mod terms;
#[cfg(test)]
mod tests;
mod trace;
mod writers;

use rustc_hash::FxHashSet;

use self::terms::{Array, Substitution, Term, Terms};
use self::trace::Tracer;
use crate::compiler::ir::*;

/// The most products of a column and a factor that are added up one by one. More are a matrix product.
const MOST_WRITTEN_OUT: usize = 12;

/// Effects for each of `count` rows, in any order.
#[derive(Clone)]
struct FlatLoop {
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
    Accumulate(Array, Term),
    Store(Array, Term),
    Check(Site),
}

enum Item<'a> {
    Kept(&'a Statement),
    Branch(&'a Statement, [Vec<Item<'a>>; 2]),
    Traced(Vec<FlatLoop>),
}

impl Sink {
    fn element(self) -> Option<(Array, Term)> {
        match self {
            Self::Accumulate(array, index) | Self::Store(array, index) => Some((array, index)),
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
            Sink::Accumulate(array, index) => Sink::Accumulate(array, terms.substitute(index, substitution)),
            Sink::Store(array, index) => Sink::Store(array, terms.substitute(index, substitution)),
            sink => sink,
        };
        Self { sink, value: terms.substitute(self.value, substitution) }
    }
}

impl FlatLoop {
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
            Item::Traced(loops) => {
                any_traced = true;
                for flat in loops.iter_mut() {
                    flat.effects.retain(|effect| match effect.sink.element() {
                        Some((Array::Buffer(buffer), _)) => !program.is_local(buffer) || read.contains(&buffer),
                        _ => true,
                    });
                }
                read.extend(terms.buffers_read(&loops.iter().flat_map(FlatLoop::roots).collect::<Vec<_>>()));
            }
        }
    }
    any_traced
}

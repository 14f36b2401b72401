//! Computes a dear term that takes few distinct values once for each of them, in a table that the rows look up.

use rustc_hash::{FxHashMap, FxHashSet};

use super::groups::Groups;
use super::terms::{Term, Terms};
use super::{Effect, FlatLoop, Sink};
use crate::compiler::ir::*;

/// The fewest rows for which a table pays.
const FEWEST_ROWS: usize = 24;

/// The loops that fill tables, and the loop that reads them.
pub fn share(terms: &mut Terms, flat: FlatLoop) -> (Vec<FlatLoop>, FlatLoop) {
    if flat.count < FEWEST_ROWS {
        return (Vec::new(), flat);
    }
    let mut groupings: FxHashMap<Vec<Term>, usize> = FxHashMap::default();
    let mut tables: Vec<(Option<Groups>, Vec<Term>)> = Vec::new();
    let (mut waiting, mut seen) = (flat.roots(), FxHashSet::default());
    while let Some(term) = waiting.pop() {
        if !terms.variation(term).is_dear || !seen.insert(term) {
            continue;
        }
        let columns = terms.columns(&[term]);
        let at = *groupings.entry(columns).or_insert_with_key(|columns| {
            tables.push((Groups::by(terms, columns, flat.count, flat.count / 2), Vec::new()));
            tables.len() - 1
        });
        match &mut tables[at] {
            (Some(_), shared) if terms.ty(term) == Type::Real => shared.push(term),
            _ => waiting.extend(terms.op(term).operands()),
        }
    }
    let (mut fillers, mut lookups) = (Vec::new(), Vec::new());
    for (groups, shared) in tables.into_iter().filter_map(|(groups, shared)| Some((groups?, shared))) {
        let mut picking = terms.picking(&groups.first_rows);
        let group = terms.column(Type::Int, groups.of_row.iter().copied().map(u64::from).collect());
        let fill = |term| {
            let table = terms.table();
            lookups.push((term, terms.load(table, group)));
            Effect { sink: Sink::Store(table, terms.row), value: terms.substitute(term, &mut picking) }
        };
        fillers.push(FlatLoop { count: groups.count(), effects: shared.into_iter().map(fill).collect() });
    }
    (fillers, flat.substituted(terms, terms.replacing(lookups)))
}

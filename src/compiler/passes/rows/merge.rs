//! Shrinks a loop that only adds up and checks, by merging the rows that each addend of its sums cannot tell apart.
//!
//! An addend that is data times a term of the parameters needs only the total of those data over each set of merged
//! rows. That gives the sufficient statistics of every exponential family, and weights for repeated rows.

use rustc_hash::FxHashMap;

use super::addends::{Addend, Split, addends};
use super::groups::Groups;
use super::terms::{Term, Terms};
use super::{Effect, FlatLoop, Sink, squares};
use crate::compiler::ir::*;

/// An addend of the effect at some position. A check is one addend.
struct Contribution {
    effect: usize,
    sink: Sink,
    addend: Addend,
    /// Data that the core adds or subtracts, with their sign. Rows that differ only in these can still be merged.
    offset: Option<(Term, f64)>,
}

/// The smaller loops, and then what is left of the given one.
pub fn merge(terms: &mut Terms, flat: FlatLoop) -> Vec<FlatLoop> {
    let count = flat.count;
    let mut smaller = Vec::new();
    let mut by_columns: Vec<(Vec<Term>, Vec<Contribution>)> = Vec::new();
    // Whether each effect has lost an addend that was worth taking out, and the addends that it has kept.
    let mut left: Vec<(bool, Vec<Addend>)> = vec![(false, Vec::new()); flat.effects.len()];
    for (effect, &Effect { sink, value }) in flat.effects.iter().enumerate() {
        let addends = match (terms.ty(value), sink) {
            (Type::Real, _) => addends(terms, value, Split::Totals),
            (Type::Int, Sink::Check(_)) => vec![Addend::whole(terms, value)],
            (Type::Int, _) => continue,
        };
        for addend in addends {
            let index = sink.element().map(|(_, index)| index).filter(|&index| terms.variation(index).by_row);
            if let Some(compressed) = index.is_none().then(|| squares::compress(terms, count, sink, addend)).flatten() {
                smaller.extend(compressed);
                left[effect].0 = true;
                continue;
            }
            let (offset, rest) = split_offset(terms, addend.core);
            let columns = terms.columns(&Vec::from_iter(index.into_iter().chain([rest])));
            let contribution = Contribution { effect, sink, addend, offset };
            match by_columns.iter_mut().find(|(known, _)| *known == columns) {
                Some((_, contributions)) => contributions.push(contribution),
                None => by_columns.push((columns, vec![contribution])),
            }
        }
    }
    // The widest first: a narrower addend joins a loop that tells enough rows apart, unless it needs no loop at all.
    by_columns.sort_by_key(|(columns, _)| std::cmp::Reverse(columns.len()));
    let mut merged: Vec<(Vec<Term>, Option<Groups>, Vec<Contribution>)> = Vec::new();
    for (columns, contributions) in by_columns {
        let is_dear = contributions.iter().any(|one| terms.variation(one.addend.core).is_dear);
        let covers =
            |wider: &[Term]| !columns.is_empty() && !is_dear && columns.iter().all(|column| wider.contains(column));
        match merged.iter_mut().find(|(wider, ..)| covers(wider)) {
            Some((_, Some(_), joined)) => joined.extend(contributions),
            unmerged => {
                // A loop of its own must save more, where the addend would be cheap in one that runs anyway.
                let most = if unmerged.is_some() { count / 6 } else { (count * 3 / 4).max(1) };
                let groups = Groups::by(terms, &columns, count, most);
                merged.push((columns, groups, contributions));
            }
        }
    }
    for (_, groups, contributions) in merged {
        match groups {
            Some(groups) => {
                contributions.iter().for_each(|one| left[one.effect].0 = true);
                smaller.push(weighted(terms, &groups, &contributions));
            }
            None => contributions.iter().for_each(|one| left[one.effect].1.push(one.addend)),
        }
    }
    let remaining = flat.effects.iter().zip(left).filter_map(|(&effect, (has_changed, addends))| {
        if !has_changed {
            return Some(effect);
        }
        let products: Vec<_> = addends.into_iter().map(|one| one.times(terms, one.weight, one.core)).collect();
        Some(Effect { value: products.into_iter().reduce(|a, b| terms.add(a, b))?, ..effect })
    });
    let effects = remaining.collect();
    smaller.push(FlatLoop { count, effects });
    smaller
}

/// The finite data that a core adds or subtracts, with their sign, and the rest of it.
fn split_offset(terms: &mut Terms, core: Term) -> (Option<(Term, f64)>, Term) {
    let Op::Binary(op @ (Binary::Add | Binary::Subtract), a, b) = terms.op(core) else { return (None, core) };
    [(a, 1.0, b), (b, if op == Binary::Add { 1.0 } else { -1.0 }, a)]
        .into_iter()
        .find(|&(data, ..)| terms.is_column(data) && terms.range(data).is_finite())
        .map_or((None, core), |(data, sign, rest)| (Some((data, sign)), rest))
}

/// A loop with a row for each group.
fn weighted(terms: &mut Terms, groups: &Groups, contributions: &[Contribution]) -> FlatLoop {
    let (mut picking, one) = (terms.picking(&groups.first_rows), terms.real(1.0));
    let mut totals = FxHashMap::default();
    let mut effects: Vec<Effect> = Vec::new();
    for &Contribution { sink, addend, offset, .. } in contributions {
        let effect = Effect { sink, value: addend.core }.substituted(terms, &mut picking);
        if matches!(sink, Sink::Check(_)) {
            effects.push(effect);
            continue;
        }
        let total = *totals.entry(addend.weight).or_insert_with(|| {
            let sums = groups.sums(terms, addend.weight);
            terms.real_column(sums)
        });
        let value = match offset {
            None => addend.times(terms, total, effect.value),
            // The core at a typical row, and then what the others' offsets add to that.
            Some((data, sign)) => {
                let centred = groups.centred(terms, addend.weight, &[data]).remove(0);
                let centre = terms.real_column(centred.centres);
                let core = terms
                    .op(addend.core)
                    .map(|operand| if operand == data { centre } else { terms.substitute(operand, &mut picking) });
                let (core, rest) =
                    (terms.emit(core), terms.real_column(centred.totals.iter().map(|total| sign * total).collect()));
                let [at_centre, rest] = [addend.times(terms, total, core), addend.times(terms, rest, one)];
                terms.add(at_centre, rest)
            }
        };
        match effects.iter_mut().find(|earlier| earlier.sink == effect.sink) {
            Some(earlier) => earlier.value = terms.add(earlier.value, value),
            None => effects.push(Effect { value, ..effect }),
        }
    }
    FlatLoop { count: groups.count(), effects }
}

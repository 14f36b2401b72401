//! Shrinks a sweep that only adds up and checks, by merging the rows that each part of its sums cannot tell apart.
//!
//! A part that is a data factor times a term of the parameters needs only the factor's total over each set of merged
//! rows. That gives the sufficient statistics of every exponential family, and weights for repeated rows.

use super::groups::Groups;
use super::terms::{Term, Terms};
use super::{Effect, Sink, Sweep, squares};
use crate::compiler::ir::*;
use crate::shared::math::special::Special;

/// The most pieces that one sum is split into.
const MOST_PIECES: usize = 256;

/// One addend of a sum, as a product of three terms.
#[derive(Clone, Copy)]
pub struct Piece {
    /// The same in every row.
    pub fixed: Term,
    /// Data alone.
    pub weight: Term,
    /// The rest, which is 1 if there is none.
    pub core: Term,
    /// Some factor makes the product 0 even if another is infinite.
    pub is_strong: bool,
}

impl Piece {
    fn multiply(self, pool: &mut Builder, a: Term, b: Term) -> Term {
        pool.binary(if self.is_strong { Binary::Times } else { Binary::Multiply }, a, b)
    }

    pub fn times(self, pool: &mut Builder, weight: Term, core: Term) -> Term {
        let weighted = self.multiply(pool, weight, core);
        self.multiply(pool, self.fixed, weighted)
    }
}

/// Splits a real term into addends, distributing the factors that are fixed or data. Matrix products are opened
/// only if asked.
pub fn pieces(terms: &mut Terms, term: Term, opens_products: bool) -> Vec<Piece> {
    let one = terms.pool.real(1.0);
    let mut waiting = vec![Piece { fixed: one, weight: one, core: term, is_strong: false }];
    let mut pieces = Vec::new();
    while let Some(piece) = waiting.pop() {
        let piece = factored(terms, piece);
        let has_room = pieces.len() + waiting.len() < MOST_PIECES;
        match terms.pool.op(piece.core) {
            Op::Binary(op @ (Binary::Add | Binary::Subtract), a, b) if has_room => {
                let fixed = if op == Binary::Add { piece.fixed } else { terms.pool.unary(Unary::Negate, piece.fixed) };
                waiting.extend([Piece { core: b, fixed, ..piece }, Piece { core: a, ..piece }]);
            }
            Op::Load(buffer, index) if opens_products && let Some(&(_, element)) = terms.products.get(&buffer) => {
                let core = terms.substitute(element, &mut terms.replacing([(terms.row, index)]));
                waiting.push(Piece { core, ..piece });
            }
            Op::Special(Special::Log, [product, ..]) if let Some(logs) = split_log(terms, product) => {
                waiting.extend(logs.map(|core| Piece { core, ..piece }));
            }
            _ => pieces.push(piece),
        }
    }
    pieces
}

/// The logs of the two factors of a product, if one is positive data.
fn split_log(terms: &mut Terms, product: Term) -> Option<[Term; 2]> {
    let Op::Binary(Binary::Multiply, a, b) = terms.pool.op(product) else { return None };
    let mut is_positive_data =
        |factor| terms.is_data(factor) && terms.pool.range(factor).is_within(f64::MIN_POSITIVE, f64::MAX);
    (is_positive_data(a) || is_positive_data(b))
        .then(|| [a, b].map(|factor| terms.pool.special(Special::Log, &[factor])))
}

/// Moves the factors of the core that are fixed or data out of it.
fn factored(terms: &mut Terms, mut piece: Piece) -> Piece {
    let one = terms.pool.real(1.0);
    let (mut waiting, mut cores) = (vec![piece.core], Vec::new());
    while let Some(factor) = waiting.pop() {
        let (kind, has_room) = (terms.kind(factor), cores.len() + waiting.len() < 8);
        match terms.pool.op(factor) {
            _ if !kind.by_row => piece.fixed = piece.multiply(&mut terms.pool, piece.fixed, factor),
            _ if !kind.by_parameters => piece.weight = piece.multiply(&mut terms.pool, piece.weight, factor),
            Op::Unary(Unary::Negate, a) => waiting.extend([a, terms.pool.real(-1.0)]),
            Op::Binary(op @ (Binary::Multiply | Binary::Times), a, b) if has_room => {
                piece.is_strong |= op == Binary::Times;
                waiting.extend([a, b]);
            }
            Op::Binary(Binary::Divide, a, b) if a != one && has_room => waiting.extend([a, terms.pool.divide(one, b)]),
            Op::Binary(Binary::Divide, _, product)
                if has_room && let Op::Binary(Binary::Multiply, a, b) = terms.pool.op(product) =>
            {
                waiting.extend([a, b].map(|factor| terms.pool.divide(one, factor)));
            }
            _ => cores.push(factor),
        }
    }
    Piece { core: cores.into_iter().fold(one, |product, core| piece.multiply(&mut terms.pool, product, core)), ..piece }
}

/// A piece of the effect at some position. A check is one piece.
struct Part {
    effect: usize,
    sink: Sink,
    piece: Piece,
}

/// The smaller sweeps, and then what is left of the given one.
pub fn merge(terms: &mut Terms, sweep: Sweep) -> Vec<Sweep> {
    let (count, one) = (sweep.count, terms.pool.real(1.0));
    let mut smaller = Vec::new();
    let mut by_columns: Vec<(Vec<Term>, Vec<Part>)> = Vec::new();
    // Whether each effect has lost a piece that was worth taking out, and the pieces that it has kept.
    let mut left: Vec<(bool, Vec<Piece>)> = vec![(false, Vec::new()); sweep.effects.len()];
    for (effect, &Effect { sink, value }) in sweep.effects.iter().enumerate() {
        let is_sum = terms.pool.ty(value) == Type::Real;
        if !is_sum && !matches!(sink, Sink::Check(_)) {
            continue;
        }
        let pieces = if is_sum {
            pieces(terms, value, false)
        } else {
            vec![Piece { fixed: one, weight: one, core: value, is_strong: false }]
        };
        for piece in pieces {
            let is_scattered = sink.element().is_some_and(|(_, index)| terms.kind(index).by_row);
            if let Some(compressed) = (!is_scattered).then(|| squares::compress(terms, count, sink, piece)).flatten() {
                smaller.extend(compressed);
                left[effect].0 = true;
                continue;
            }
            let columns = terms.columns(&Effect { sink, value: piece.core }.roots().collect::<Vec<_>>());
            match by_columns.iter_mut().find(|(known, _)| *known == columns) {
                Some((_, parts)) => parts.push(Part { effect, sink, piece }),
                None => by_columns.push((columns, vec![Part { effect, sink, piece }])),
            }
        }
    }
    // The widest first: a narrower part joins a sweep that tells enough rows apart, unless it needs no loop at all.
    by_columns.sort_by_key(|(columns, _)| std::cmp::Reverse(columns.len()));
    let mut merged: Vec<(Vec<Term>, Option<Groups>, Vec<Part>)> = Vec::new();
    for (columns, parts) in by_columns {
        let is_dear = parts.iter().any(|part| terms.kind(part.piece.core).is_dear);
        let covers =
            |wider: &[Term]| !columns.is_empty() && !is_dear && columns.iter().all(|column| wider.contains(column));
        match merged.iter_mut().find(|(wider, ..)| covers(wider)) {
            Some((_, Some(_), joined)) => joined.extend(parts),
            unmerged => {
                // A loop of its own must save more, where the part would be cheap in one that runs anyway.
                let most = if unmerged.is_some() { count / 6 } else { (count * 3 / 4).max(1) };
                let groups = Groups::by(terms, &columns, count, most);
                merged.push((columns, groups, parts));
            }
        }
    }
    for (_, groups, parts) in merged {
        match groups {
            Some(groups) => {
                parts.iter().for_each(|part| left[part.effect].0 = true);
                smaller.push(weighted(terms, &groups, &parts));
            }
            None => parts.iter().for_each(|part| left[part.effect].1.push(part.piece)),
        }
    }
    let remaining = sweep.effects.iter().zip(left).filter_map(|(&effect, (has_changed, pieces))| {
        if !has_changed {
            return Some(effect);
        }
        let addends: Vec<_> =
            pieces.into_iter().map(|piece| piece.times(&mut terms.pool, piece.weight, piece.core)).collect();
        Some(Effect { value: addends.into_iter().reduce(|a, b| terms.pool.add(a, b))?, ..effect })
    });
    let effects = remaining.collect();
    smaller.push(Sweep { count, effects });
    smaller
}

/// A sweep with a row for each group.
fn weighted(terms: &mut Terms, groups: &Groups, parts: &[Part]) -> Sweep {
    let mut picking = terms.picking(&groups.first_rows);
    let mut totals = rustc_hash::FxHashMap::default();
    let mut effects: Vec<Effect> = Vec::new();
    for &Part { sink, piece, .. } in parts {
        let effect = Effect { sink, value: piece.core }.substituted(terms, &mut picking);
        if matches!(sink, Sink::Check(_)) {
            effects.push(effect);
            continue;
        }
        let total = *totals.entry(piece.weight).or_insert_with(|| {
            let sums = groups.sums(terms, piece.weight);
            terms.real_column(sums)
        });
        let value = piece.times(&mut terms.pool, total, effect.value);
        match effects.iter_mut().find(|earlier| earlier.sink == effect.sink) {
            Some(earlier) => earlier.value = terms.pool.add(earlier.value, value),
            None => effects.push(Effect { value, ..effect }),
        }
    }
    Sweep { count: groups.count(), effects }
}

//! Splits a term into a sum of products, in which the data and the parameters stand apart.

use super::terms::{Array, Product, Term, Terms};
use crate::compiler::ir::*;
use crate::math::special::Special;

/// The most addends for each operation of a term. Shared parts could otherwise double their number at every level.
const MOST_PER_OPERATION: usize = 4;
/// The most factors that a product is taken apart into, for the same reason.
const MOST_FACTORS: usize = 8;

/// A product of three terms.
#[derive(Clone, Copy)]
pub struct Addend {
    /// The same in every row.
    pub fixed: Term,
    /// Data alone.
    pub weight: Term,
    /// The rest, which is 1 if there is none.
    pub core: Term,
    /// Some factor makes the product 0 even if another is infinite.
    pub is_strong: bool,
}

/// How far to split.
#[derive(Clone, Copy, PartialEq)]
pub enum Split {
    /// For addends that are summed apart. A sum of two plain numbers stays whole: it is exact when they nearly cancel,
    /// as a time and its origin do, and their separate totals would not be.
    Totals,
    /// All the way, into the columns of matrix products too.
    Fully,
}

impl Addend {
    pub fn whole(terms: &mut Terms, core: Term) -> Self {
        let one = terms.real(1.0);
        Self { fixed: one, weight: one, core, is_strong: false }
    }

    fn multiply(self, terms: &mut Terms, a: Term, b: Term) -> Term {
        terms.binary(if self.is_strong { Binary::Times } else { Binary::Multiply }, a, b)
    }

    /// The product, with another weight and core.
    pub fn times(self, terms: &mut Terms, weight: Term, core: Term) -> Term {
        let weighted = self.multiply(terms, weight, core);
        self.multiply(terms, self.fixed, weighted)
    }

    /// Moves the factors of the core that are fixed or data out of it.
    pub fn factored(mut self, terms: &mut Terms) -> Self {
        let one = terms.real(1.0);
        let (mut waiting, mut cores) = (vec![self.core], Vec::new());
        while let Some(factor) = waiting.pop() {
            let (variation, has_room) = (terms.variation(factor), cores.len() + waiting.len() < MOST_FACTORS);
            match terms.op(factor) {
                _ if !variation.by_row => self.fixed = self.multiply(terms, self.fixed, factor),
                _ if !variation.by_parameters => self.weight = self.multiply(terms, self.weight, factor),
                Op::Unary(Unary::Negate, a) => waiting.extend([a, terms.real(-1.0)]),
                Op::Binary(op @ (Binary::Multiply | Binary::Times), a, b) if has_room => {
                    self.is_strong |= op == Binary::Times;
                    waiting.extend([a, b]);
                }
                Op::Binary(Binary::Divide, a, b) if a != one && has_room => {
                    waiting.extend([a, terms.binary(Binary::Divide, one, b)])
                }
                Op::Binary(Binary::Divide, _, product)
                    if has_room && let Op::Binary(Binary::Multiply, a, b) = terms.op(product) =>
                {
                    waiting.extend([a, b].map(|factor| terms.binary(Binary::Divide, one, factor)));
                }
                _ => cores.push(factor),
            }
        }
        Self { core: cores.into_iter().fold(one, |product, core| self.multiply(terms, product, core)), ..self }
    }
}

/// Splits a real term, distributing the factors that are fixed or data.
pub fn addends(terms: &mut Terms, term: Term, split: Split) -> Vec<Addend> {
    let mut room = MOST_PER_OPERATION * terms.reach(&[term], |_, _| true).len();
    let (mut waiting, mut addends) = (vec![Addend::whole(terms, term)], Vec::new());
    while let Some(addend) = waiting.pop() {
        let addend = addend.factored(terms);
        match terms.op(addend.core) {
            Op::Binary(op @ (Binary::Add | Binary::Subtract), a, b)
                if room > 0 && (split == Split::Fully || !is_plain(terms, a) || !is_plain(terms, b)) =>
            {
                room -= 1;
                let fixed = if op == Binary::Add { addend.fixed } else { terms.unary(Unary::Negate, addend.fixed) };
                waiting.extend([Addend { core: b, fixed, ..addend }, Addend { core: a, ..addend }]);
            }
            Op::Load(Array::Alias(alias), index) if split == Split::Fully => {
                let Product { columns, factors, .. } = terms.product(alias).clone();
                let mut at_index = terms.replacing([(terms.row, index)]);
                for (column, factor) in columns.into_iter().zip(factors).rev() {
                    let column = terms.substitute(column, &mut at_index);
                    waiting.push(Addend { core: terms.multiply(column, factor), ..addend });
                }
            }
            Op::Special(Special::Log, [product, ..]) if let Some(logs) = split_log(terms, product) => {
                waiting.extend(logs.map(|core| Addend { core, ..addend }));
            }
            _ => addends.push(addend),
        }
    }
    addends
}

/// Whether a term is data, or a number that a row only fetches.
fn is_plain(terms: &mut Terms, term: Term) -> bool {
    terms.is_data(term) || !terms.variation(term).by_row || matches!(terms.op(term), Op::Load(..))
}

/// The logs of the two factors of a product, if one is positive data.
fn split_log(terms: &mut Terms, product: Term) -> Option<[Term; 2]> {
    let Op::Binary(Binary::Multiply, a, b) = terms.op(product) else { return None };
    let mut is_positive_data =
        |factor| terms.is_data(factor) && terms.range(factor).is_within(f64::MIN_POSITIVE, f64::MAX);
    (is_positive_data(a) || is_positive_data(b))
        .then(|| [a, b].map(|factor| terms.emit(Op::Special(Special::Log, [factor; 4]))))
}

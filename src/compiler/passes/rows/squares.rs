//! Replaces a sum over rows of a squared linear form by one over far fewer rows.
//!
//! Rows whose form has the same atoms make a group. Their sum is that of the group's mean row plus that of the
//! deviations from it, and the deviations are replaced by the triangle of their QR factorisation. Nothing large is
//! squared and then subtracted, so data with a large mean and a small spread keep their digits.

use rustc_hash::FxHashMap;

use super::addends::{Addend, Split, addends};
use super::groups::Groups;
use super::terms::{Product, Term, Terms};
use super::{Effect, FlatLoop, MOST_WRITTEN_OUT, Sink};
use crate::compiler::ir::cost::TYPICAL_RUNS;
use crate::compiler::ir::*;
use crate::math::routines::Routine;
use crate::math::simd::{axpy, dot};

/// A column counts as a combination of earlier ones when no more than this share of its length is left.
const RANK_TOLERANCE: f64 = 1e-13;
/// Rough nanoseconds to factorise, for each row and each pair of columns.
const FACTORISATION_COST: f64 = 0.3;

/// The sum of each data coefficient times its atom. The last atom is 1.
struct LinearForm {
    atoms: Vec<Term>,
    coefficients: Vec<Term>,
}

/// Each group's total weight, and its mean row as one of its rows plus a shift.
struct Means {
    weights: Vec<f64>,
    centres: Vec<Vec<f64>>,
    shifts: Vec<Vec<f64>>,
    /// Whether each coefficient differs within some group.
    deviates: Vec<bool>,
}

/// Returns nothing unless the addend is such a square and the rows become markedly fewer.
pub fn compress(terms: &mut Terms, count: usize, sink: Sink, addend: Addend) -> Option<Vec<FlatLoop>> {
    let Op::Binary(Binary::Multiply, base, same) = terms.op(addend.core) else { return None };
    let form = (base == same).then(|| LinearForm::of(terms, base)).filter(|form| pays(count, form.atoms.len()))?;
    let columns = terms.columns(&form.atoms);
    let groups = Groups::by(terms, &columns, count, count / 3)?;
    let means = Means::of(terms, &form, addend.weight, &groups)?;

    let last = form.atoms.len() - 1;
    let kept: Vec<_> = (0..=last).filter(|&at| means.deviates[at] || at == last).collect();
    let atoms: Vec<_> = kept.iter().map(|&at| form.atoms[at]).collect();
    let columns = terms.columns(&atoms);
    let wider = Groups::by(terms, &columns, count, count)?;
    let triangles = Triangles::of(terms, &form, addend.weight, &kept, (&groups, &means), &wider);
    if 4 * (groups.count() + triangles.owners.len()) > 3 * count {
        return None;
    }

    let mean_columns = (0..=last).map(|at| match at == last {
        true => means.centres[at].clone(),
        false => means.centres[at].iter().zip(&means.shifts[at]).map(|(centre, shift)| centre + shift).collect(),
    });
    let mean = linear(terms, &form.atoms, &groups.first_rows, mean_columns);
    let (shift, weight) = (terms.real_column(means.shifts[last].clone()), terms.real_column(means.weights));
    let mean = terms.add(mean, shift);
    let deviation = linear(terms, &atoms, &triangles.owners, triangles.columns.into_iter());
    let (one, residual) = (terms.real(1.0), terms.real(triangles.residual));
    let parts = [(groups.count(), weight, mean), (triangles.owners.len(), one, deviation), (1, residual, one)];
    let flat = |(count, weight, base): (usize, Term, Term)| {
        let square = terms.multiply(base, base);
        FlatLoop { count, effects: vec![Effect { sink, value: addend.times(terms, weight, square) }] }
    };
    Some(parts.map(flat).into())
}

/// Whether factorising `count` rows takes less time than a fit would spend on the rows that it removes.
pub fn pays(count: usize, atoms: usize) -> bool {
    let saved = Routine::Multiply.cost(&[(count.saturating_sub(atoms), atoms), (atoms, 1)]);
    2 * atoms <= count && FACTORISATION_COST * count as f64 * (atoms as f64).powi(2) < 2.0 * saved * TYPICAL_RUNS
}

/// The form with these coefficients, whose row `k` has the atoms of what was row `rows[k]`.
fn linear(terms: &mut Terms, atoms: &[Term], rows: &[u32], columns: impl Iterator<Item = Vec<f64>>) -> Term {
    let mut picking = terms.picking(rows);
    let pair = |(&atom, column)| (terms.real_column(column), terms.substitute(atom, &mut picking));
    let mut pairs: Vec<_> = atoms.iter().zip(columns).map(pair).collect();
    let (dense, others): (Vec<_>, Vec<_>) =
        pairs.iter().partition(|&&(column, atom)| terms.is_column(column) && !terms.variation(atom).by_row);
    let mut sum = terms.real(0.0);
    if dense.len() > MOST_WRITTEN_OUT {
        let (columns, factors) = dense.into_iter().unzip();
        let product = terms.alias(Product { count: rows.len(), columns, factors, held_in: None });
        (sum, pairs) = (terms.load(product, terms.row), others);
    }
    pairs.into_iter().fold(sum, |sum, (coefficient, atom)| {
        // A triangle's zeros then fold away if the loop is unrolled.
        let product = terms.binary(Binary::StrongMultiply, coefficient, atom);
        terms.add(sum, product)
    })
}

impl LinearForm {
    fn of(terms: &mut Terms, term: Term) -> Self {
        let one = terms.real(1.0);
        let mut this = Self { atoms: vec![one], coefficients: vec![terms.real(0.0)] };
        let mut positions = FxHashMap::from_iter([(one, 0)]);
        for Addend { mut fixed, mut weight, core, .. } in addends(terms, term, Split::Fully) {
            if let Op::Unary(Unary::Negate, positive) = terms.op(fixed) {
                (fixed, weight) = (positive, terms.unary(Unary::Negate, weight));
            } else if terms.is_data(fixed) {
                (fixed, weight) = (one, terms.multiply(fixed, weight));
            }
            let at = *positions.entry(terms.multiply(fixed, core)).or_insert_with_key(|&atom| {
                this.atoms.push(atom);
                this.coefficients.push(terms.real(0.0));
                this.atoms.len() - 1
            });
            this.coefficients[at] = terms.add(this.coefficients[at], weight);
        }
        this.atoms.rotate_left(1);
        this.coefficients.rotate_left(1);
        this
    }
}

impl Means {
    /// Returns nothing if a weight is negative or any number is not finite.
    fn of(terms: &mut Terms, form: &LinearForm, weight: Term, groups: &Groups) -> Option<Self> {
        let mut is_sound = true;
        terms.evaluate(&[weight], 0..groups.of_row.len() as u32, |chunk| {
            is_sound = chunk[0].iter().all(|&bits| (0.0..f64::INFINITY).contains(&f64::from_bits(bits)));
            is_sound
        });
        let weights = is_sound.then(|| groups.sums(terms, weight))?;
        let mut this = Self { weights, centres: Vec::new(), shifts: Vec::new(), deviates: Vec::new() };
        for centred in groups.centred(terms, weight, &form.coefficients) {
            let mean = |(&total, &weight): (&f64, &f64)| if weight > 0.0 { total / weight } else { total };
            this.shifts.push(centred.totals.iter().zip(&this.weights).map(mean).collect());
            this.centres.push(centred.centres);
            this.deviates.push(centred.deviates);
        }
        this.shifts.iter().flatten().all(|shift| shift.abs() < 1e150).then_some(this)
    }
}

/// The rows of the triangles of all groups, one column for each atom.
struct Triangles {
    columns: Vec<Vec<f64>>,
    /// For each row, an original row of its group.
    owners: Vec<u32>,
    /// The sum of squares that no atom but the last has a part in.
    residual: f64,
}

impl Triangles {
    fn of(
        terms: &mut Terms,
        form: &LinearForm,
        weight: Term,
        kept: &[usize],
        (groups, means): (&Groups, &Means),
        wider: &Groups,
    ) -> Self {
        let mut this = Self { columns: vec![Vec::new(); kept.len()], owners: Vec::new(), residual: 0.0 };
        let (rows, _) = wider.sorted();
        let roots: Vec<_> = [weight].into_iter().chain(kept.iter().map(|&at| form.coefficients[at])).collect();
        // The triangle so far of the current group, with its next rows below it.
        let (mut block, mut done) = (vec![Vec::new(); kept.len()], 0);
        let group_of = |row: u32| wider.of_row[row as usize];
        terms.evaluate(&roots, rows.iter().copied(), |chunk| {
            let (scales, mut start): (Vec<_>, _) =
                (chunk[0].iter().map(|&bits| f64::from_bits(bits).sqrt()).collect(), 0);
            for run in rows[done..][..scales.len()].chunk_by(|&a, &b| group_of(a) == group_of(b)) {
                for ((column, values), &at) in block.iter_mut().zip(&chunk[1..]).zip(kept) {
                    let (centres, shifts) = (&means.centres[at], &means.shifts[at]);
                    column.extend(run.iter().zip(values[start..].iter().zip(&scales[start..])).map(
                        |(&row, (&bits, scale))| {
                            let group = groups.of_row[row as usize] as usize;
                            scale * (f64::from_bits(bits) - centres[group] - shifts[group])
                        },
                    ));
                }
                (start, done) = (start + run.len(), done + run.len());
                let is_complete = rows.get(done).is_none_or(|&next| group_of(next) != group_of(run[0]));
                // Each factorisation goes over the triangle so far again, so it waits for as many new rows.
                if is_complete || block[0].len() >= 2 * kept.len() {
                    this.residual += triangulate(&mut block);
                }
                if is_complete {
                    this.owners.extend(std::iter::repeat_n(run[0], block[0].len()));
                    this.columns.iter_mut().zip(&mut block).for_each(|(column, triangle)| column.append(triangle));
                }
            }
            true
        });
        this
    }
}

/// Replaces columns by their triangle, by modified Gram-Schmidt, and returns what is left of the last one, squared.
fn triangulate(columns: &mut [Vec<f64>]) -> f64 {
    let width = columns.len();
    let lengths: Vec<_> = columns.iter().map(|column| dot(column, column).sqrt()).collect();
    let mut rows = Vec::new();
    for at in 0..width - 1 {
        let (pivot, later) = columns[at..].split_first_mut().expect("the range is not empty");
        let length = dot(pivot, pivot).sqrt();
        if length > RANK_TOLERANCE * lengths[at] {
            rows.extend(std::iter::repeat_n(0.0, at).chain([length]));
            for column in later {
                let share = dot(pivot, column) / length;
                axpy(-share / length, pivot, column);
                rows.push(share);
            }
        }
    }
    let residual = dot(&columns[width - 1], &columns[width - 1]);
    for (at, column) in columns.iter_mut().enumerate() {
        column.clear();
        column.extend(rows.iter().skip(at).step_by(width));
    }
    residual
}

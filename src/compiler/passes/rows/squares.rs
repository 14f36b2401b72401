//! Replaces a sum over rows of a squared linear form by one over far fewer rows.
//!
//! Rows whose form has the same atoms make a group. Their sum is that of the group's mean row plus that of the
//! deviations from it, and the deviations are replaced by the triangle of their QR factorisation. Nothing large is
//! squared and then subtracted, so data with a large mean and a small spread keep their digits.

use super::groups::Groups;
use super::merge::{Piece, pieces};
use super::terms::{Term, Terms};
use super::{Effect, Sink, Sweep};
use crate::compiler::ir::*;
use crate::shared::math::simd::{axpy, dot};

/// A column counts as a combination of earlier ones when no more than this share of its length is left.
const RANK_TOLERANCE: f64 = 1e-13;

/// The most atoms whose triangle is written out as arithmetic. A larger one is a matrix product.
const MOST_WRITTEN_OUT: usize = 12;

/// The sum of each data coefficient times its atom. The last atom is 1.
struct Form {
    atoms: Vec<Term>,
    coefficients: Vec<Term>,
}

/// Each group's total weight, and its mean row as its first row plus a shift.
struct Means {
    weights: Vec<f64>,
    firsts: Vec<Vec<f64>>,
    shifts: Vec<Vec<f64>>,
    /// Whether each coefficient differs within some group.
    deviates: Vec<bool>,
}

/// Returns nothing unless the piece is such a square and the rows become markedly fewer.
pub fn compress(terms: &mut Terms, count: usize, sink: Sink, piece: Piece) -> Option<Vec<Sweep>> {
    let Op::Binary(Binary::Multiply, base, same) = terms.pool.op(piece.core) else { return None };
    let form = (base == same).then(|| Form::of(terms, base))?;
    let columns = terms.columns(&form.atoms);
    let groups = Groups::by(terms, &columns, count, count / 3).filter(|_| count >= 2 * form.atoms.len())?;
    let means = Means::of(terms, &form, piece.weight, &groups)?;

    let last = form.atoms.len() - 1;
    let kept: Vec<_> = (0..=last).filter(|&at| means.deviates[at] || at == last).collect();
    let atoms: Vec<_> = kept.iter().map(|&at| form.atoms[at]).collect();
    let columns = terms.columns(&atoms);
    let wider = Groups::by(terms, &columns, count, count)?;
    let triangles = Triangles::of(terms, &form, piece.weight, &kept, (&groups, &means), &wider);
    if 4 * (groups.count() + triangles.owners.len()) > 3 * count {
        return None;
    }

    let mean_columns = (0..=last).map(|at| match at == last {
        true => means.firsts[at].clone(),
        false => means.firsts[at].iter().zip(&means.shifts[at]).map(|(first, shift)| first + shift).collect(),
    });
    let mean = linear(terms, &form.atoms, &groups.first_rows, mean_columns);
    let (shift, weight) = (terms.real_column(means.shifts[last].clone()), terms.real_column(means.weights));
    let mean = terms.pool.add(mean, shift);
    let deviation = match columns.is_empty() && atoms.len() > MOST_WRITTEN_OUT {
        true => terms.tabulated_product(triangles.columns.concat(), atoms),
        false => linear(terms, &atoms, &triangles.owners, triangles.columns.into_iter()),
    };
    let (one, residual) = (terms.pool.real(1.0), terms.pool.real(triangles.residual));
    let parts = [(groups.count(), weight, mean), (triangles.owners.len(), one, deviation), (1, residual, one)];
    let sweep = |(count, weight, base): (usize, Term, Term)| {
        let square = terms.pool.multiply(base, base);
        Sweep { count, effects: vec![Effect { sink, value: piece.times(&mut terms.pool, weight, square) }] }
    };
    Some(parts.map(sweep).into())
}

/// The form with these coefficients, whose row `k` has the atoms of what was row `rows[k]`.
fn linear(terms: &mut Terms, atoms: &[Term], rows: &[u32], columns: impl Iterator<Item = Vec<f64>>) -> Term {
    let mut picking = terms.picking(rows);
    atoms.iter().zip(columns).fold(terms.pool.real(0.0), |sum, (&atom, column)| {
        let (atom, coefficient) = (terms.substitute(atom, &mut picking), terms.real_column(column));
        // A triangle's zeros then fold away if the loop is unrolled.
        let product = terms.pool.binary(Binary::StrongMultiply, coefficient, atom);
        terms.pool.add(sum, product)
    })
}

impl Form {
    fn of(terms: &mut Terms, term: Term) -> Self {
        let mut this = Self { atoms: vec![terms.pool.real(1.0)], coefficients: vec![terms.pool.real(0.0)] };
        for Piece { mut fixed, mut weight, core, .. } in pieces(terms, term, true) {
            if let Op::Unary(Unary::Negate, positive) = terms.pool.op(fixed) {
                (fixed, weight) = (positive, terms.pool.unary(Unary::Negate, weight));
            } else if terms.is_data(fixed) {
                (fixed, weight) = (this.atoms[0], terms.pool.multiply(fixed, weight));
            }
            let atom = terms.pool.multiply(fixed, core);
            match this.atoms.iter().position(|&known| known == atom) {
                Some(at) => this.coefficients[at] = terms.pool.add(this.coefficients[at], weight),
                None => {
                    this.atoms.push(atom);
                    this.coefficients.push(weight);
                }
            }
        }
        this.atoms.rotate_left(1);
        this.coefficients.rotate_left(1);
        this
    }
}

impl Means {
    /// Returns nothing if a weight is negative or any number is not finite.
    fn of(terms: &mut Terms, form: &Form, weight: Term, groups: &Groups) -> Option<Self> {
        let (width, count) = (form.atoms.len(), groups.of_row.len() as u32);
        let mut firsts = vec![Vec::new(); width];
        terms.evaluate(&form.coefficients, groups.first_rows.iter().copied(), |chunk| {
            firsts
                .iter_mut()
                .zip(chunk)
                .for_each(|(first, column)| first.extend_from_slice(bytemuck::cast_slice(column)));
            true
        });
        let weights = groups.sums(terms, weight);
        let mut this =
            Self { weights, firsts, shifts: vec![vec![0.0; groups.count()]; width], deviates: vec![false; width] };
        let (mut done, mut is_sound) = (0, true);
        terms.evaluate(&[&[weight], &form.coefficients[..]].concat(), 0..count, |chunk| {
            let weights: &[f64] = bytemuck::cast_slice(chunk[0]);
            let owners = &groups.of_row[done..][..weights.len()];
            done += weights.len();
            is_sound &= weights.iter().all(|weight| (0.0..f64::INFINITY).contains(weight));
            for (at, column) in chunk[1..].iter().enumerate() {
                let (firsts, shifts, mut start) = (&this.firsts[at], &mut this.shifts[at], 0);
                for run in owners.chunk_by(|a, b| a == b) {
                    let (first, rows) = (firsts[run[0] as usize], start..start + run.len());
                    let gaps: Vec<_> = column[rows.clone()].iter().map(|&bits| f64::from_bits(bits) - first).collect();
                    this.deviates[at] |= gaps.iter().any(|&gap| gap != 0.0);
                    shifts[run[0] as usize] += dot(&gaps, &weights[rows]);
                    start += run.len();
                }
            }
            is_sound
        });
        for shifts in &mut this.shifts {
            shifts
                .iter_mut()
                .zip(&this.weights)
                .filter(|(_, weight)| **weight > 0.0)
                .for_each(|(shift, weight)| *shift /= weight);
        }
        (is_sound && this.shifts.iter().flatten().all(|shift| shift.abs() < 1e150)).then_some(this)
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
        form: &Form,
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
                    let (firsts, shifts) = (&means.firsts[at], &means.shifts[at]);
                    column.extend(run.iter().zip(values[start..].iter().zip(&scales[start..])).map(
                        |(&row, (&bits, scale))| {
                            let group = groups.of_row[row as usize] as usize;
                            scale * (f64::from_bits(bits) - firsts[group] - shifts[group])
                        },
                    ));
                }
                this.residual += triangulate(&mut block);
                (start, done) = (start + run.len(), done + run.len());
                if rows.get(done).is_none_or(|&next| group_of(next) != group_of(run[0])) {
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

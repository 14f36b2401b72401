//! Sorts rows into groups that agree on some columns.

use std::hash::Hasher;

use rand::SeedableRng;
use rustc_hash::{FxHashMap, FxHasher};

use super::terms::{Term, Terms};
use crate::interface::density::Rng;
use crate::math::simd::dot;

/// More groups than this would take more memory to find than the data themselves, unless they are large.
const MOST_SMALL_GROUPS: usize = 100_000;

pub struct Groups {
    /// Each row's group. Groups are numbered in order of their first rows.
    pub of_row: Vec<u32>,
    pub first_rows: Vec<u32>,
}

/// A column of data, measured from a value that it takes in each group.
pub struct Centred {
    pub centres: Vec<f64>,
    /// The weighted sum of each group's differences from its centre.
    pub totals: Vec<f64>,
    /// Whether the column differs within some group.
    pub deviates: bool,
}

impl Groups {
    /// Gives up, as early as it can, if there are more than `most` groups.
    pub fn by(terms: &mut Terms, columns: &[Term], count: usize, most: usize) -> Option<Self> {
        let most = most.min(MOST_SMALL_GROUPS.max(count / 8));
        let is_row = |&column: &Term| terms.offset_from_row(column).is_some();
        if most == 0 || columns.iter().any(is_row) && count > most {
            return None;
        } else if columns.is_empty() {
            return Some(Self { of_row: vec![0; count], first_rows: vec![0] });
        } else if most < count && !sample_has_repeats(terms, columns, count, most) {
            return None;
        }
        let mut groups = Self { of_row: Vec::with_capacity(count), first_rows: Vec::new() };
        let (mut by_hash, mut keys) = (FxHashMap::<u64, u32>::default(), Vec::new());
        terms.evaluate(columns, 0..count as u32, |chunk| {
            for row in 0..chunk[0].len() {
                let key = || chunk.iter().map(|column| column[row]);
                let mut hash = hash_of(key());
                let group = loop {
                    let fresh = groups.first_rows.len() as u32;
                    let group = *by_hash.entry(hash).or_insert(fresh);
                    if group == fresh {
                        groups.first_rows.push(groups.of_row.len() as u32);
                        keys.extend(key());
                    }
                    if keys[group as usize * chunk.len()..].iter().zip(key()).all(|(&a, b)| a == b) {
                        break group;
                    }
                    hash = hash.wrapping_add(1);
                };
                groups.of_row.push(group);
            }
            groups.first_rows.len() <= most
        });
        (groups.first_rows.len() <= most).then_some(groups)
    }

    pub fn count(&self) -> usize {
        self.first_rows.len()
    }

    /// All rows, one group after another, and where each group starts and the last one ends.
    pub fn sorted(&self) -> (Vec<u32>, Vec<usize>) {
        let mut bounds = vec![0; self.count() + 1];
        self.of_row.iter().for_each(|&group| bounds[group as usize + 1] += 1);
        (1..bounds.len()).for_each(|group| bounds[group] += bounds[group - 1]);
        let (mut rows, mut next) = (vec![0; self.of_row.len()], bounds.clone());
        for (row, &group) in (0..).zip(&self.of_row) {
            rows[next[group as usize]] = row;
            next[group as usize] += 1;
        }
        (rows, bounds)
    }

    /// Hands `visit` the group of each row and the row's value of a real data-only term.
    fn each_row(&self, terms: &mut Terms, term: Term, mut visit: impl FnMut(usize, f64)) {
        let mut groups = self.of_row.iter();
        terms.evaluate(&[term], 0..self.of_row.len() as u32, |chunk| {
            chunk[0].iter().zip(&mut groups).for_each(|(&bits, &group)| visit(group as usize, f64::from_bits(bits)));
            true
        });
    }

    /// The sum of a real data-only term over each group. The sums are compensated, since the model may subtract them.
    pub fn sums(&self, terms: &mut Terms, term: Term) -> Vec<f64> {
        let mut sums = vec![(0.0, 0.0); self.count()];
        self.each_row(terms, term, |group, x| {
            let (sum, lost) = sums[group];
            let next = sum + x;
            let added = next - sum;
            sums[group] = (next, lost + ((sum - (next - added)) + (x - added)));
        });
        sums.into_iter().map(|(sum, lost): (f64, f64)| if sum.is_finite() { sum + lost } else { sum }).collect()
    }

    /// Centres each group on its heaviest row. A lighter one may hold a fill value that its weight masks.
    pub fn centred(&self, terms: &mut Terms, weight: Term, columns: &[Term]) -> Vec<Centred> {
        let (mut heaviest, mut most, mut row) = (self.first_rows.clone(), vec![0.0; self.count()], 0);
        self.each_row(terms, weight, |group, weight| {
            if weight.abs() > most[group] {
                (heaviest[group], most[group]) = (row, weight.abs());
            }
            row += 1;
        });
        let start = |centres: Vec<u64>| Centred {
            centres: centres.into_iter().map(f64::from_bits).collect(),
            totals: vec![0.0; self.count()],
            deviates: false,
        };
        let mut centred: Vec<_> = terms.values_at(columns, heaviest.into_iter()).into_iter().map(start).collect();
        let (mut done, mut gaps) = (0, Vec::new());
        terms.evaluate(&[&[weight], columns].concat(), 0..self.of_row.len() as u32, |chunk| {
            let (weights, mut start): (&[f64], _) = (bytemuck::cast_slice(chunk[0]), 0);
            for run in self.of_row[done..][..weights.len()].chunk_by(|a, b| a == b) {
                let (group, rows) = (run[0] as usize, start..start + run.len());
                for (centred, column) in centred.iter_mut().zip(&chunk[1..]) {
                    let centre = centred.centres[group];
                    gaps.clear();
                    gaps.extend(column[rows.clone()].iter().map(|&bits| f64::from_bits(bits) - centre));
                    centred.deviates |= gaps.iter().any(|&gap| gap != 0.0);
                    centred.totals[group] += dot(&gaps, &weights[rows.clone()]);
                }
                start = rows.end;
            }
            done += weights.len();
            true
        });
        centred
    }
}

fn hash_of(key: impl Iterator<Item = u64>) -> u64 {
    let mut hasher = FxHasher::default();
    // Round reals differ only in their top bits, which multiplying alone would not spread.
    key.for_each(|bits| hasher.write_u64(bits ^ bits >> 32));
    hasher.finish()
}

/// Whether a sample holds half as many repeats as it should if there were no more than `most` groups.
fn sample_has_repeats(terms: &mut Terms, columns: &[Term], count: usize, most: usize) -> bool {
    let size = 16 * count.isqrt();
    if 4 * size > count {
        return true;
    }
    let pairs = (size * size / 2) as f64;
    let expected = pairs * (count as f64 / most as f64 - 1.0) / count as f64;
    let rows = rand::seq::index::sample(&mut Rng::seed_from_u64(0), count, size).into_iter().map(|row| row as u32);
    let (mut seen, mut repeats) = (FxHashMap::<u64, usize>::default(), 0);
    terms.evaluate(columns, rows, |chunk| {
        for row in 0..chunk[0].len() {
            let earlier = seen.entry(hash_of(chunk.iter().map(|column| column[row]))).or_default();
            repeats += std::mem::replace(earlier, *earlier + 1);
        }
        (repeats as f64) < expected / 2.0
    });
    repeats as f64 >= expected / 2.0
}

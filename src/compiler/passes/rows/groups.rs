//! Sorts rows into groups that agree on some columns.

use std::hash::Hasher;

use rand::SeedableRng;
use rustc_hash::{FxHashMap, FxHasher};

use super::terms::{Term, Terms};
use crate::shared::density::Rng;

/// More groups than this would take more memory to find than the data themselves, unless they are large.
const MOST_SMALL_GROUPS: usize = 100_000;

pub struct Groups {
    /// Each row's group. Groups are numbered in order of their first rows.
    pub of_row: Vec<u32>,
    pub first_rows: Vec<u32>,
}

impl Groups {
    /// Gives up, as early as it can, if there are more than `most` groups.
    pub fn by(terms: &mut Terms, columns: &[Term], count: usize, most: usize) -> Option<Self> {
        let most = most.min(MOST_SMALL_GROUPS.max(count / 8));
        let is_row = |&column: &Term| terms.pool.split_offset(column).0 == terms.row;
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

    /// The sum of a real data-only term over each group.
    pub fn sums(&self, terms: &mut Terms, term: Term) -> Vec<f64> {
        let (mut sums, mut groups) = (vec![0.0; self.count()], self.of_row.iter());
        terms.evaluate(&[term], 0..self.of_row.len() as u32, |chunk| {
            chunk[0].iter().zip(&mut groups).for_each(|(&bits, &group)| sums[group as usize] += f64::from_bits(bits));
            true
        });
        sums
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

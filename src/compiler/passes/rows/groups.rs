//! Sorts rows into groups that agree on some columns.

use std::hash::Hasher;

use rustc_hash::{FxHashMap, FxHasher};

use super::terms::{Term, Terms};

pub struct Groups {
    /// Each row's group. Groups are numbered in order of their first rows.
    pub of_row: Vec<u32>,
    pub first_rows: Vec<u32>,
}

impl Groups {
    /// Gives up, as early as it can, if there are more than `most` groups.
    pub fn by(terms: &mut Terms, columns: &[Term], count: usize, most: usize) -> Option<Self> {
        let is_row = |&column: &Term| terms.pool.split_offset(column).0 == terms.row;
        if most == 0 || columns.iter().any(is_row) && count > most {
            return None;
        } else if columns.is_empty() {
            return Some(Self { of_row: vec![0; count], first_rows: vec![0] });
        } else if most < count && !sample_has_repeats(terms, columns, count) {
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

/// If even a quarter of the rows are repeats, a sample of this size almost surely holds one.
fn sample_has_repeats(terms: &mut Terms, columns: &[Term], count: usize) -> bool {
    let size = 8 * count.isqrt();
    if 4 * size > count {
        return true;
    }
    let mut random = <crate::shared::density::Rng as rand::SeedableRng>::seed_from_u64(0);
    let rows = rand::seq::index::sample(&mut random, count, size).into_iter().map(|row| row as u32);
    let mut seen = rustc_hash::FxHashSet::default();
    terms.evaluate(columns, rows, |chunk| {
        (0..chunk[0].len()).all(|row| seen.insert(hash_of(chunk.iter().map(|column| column[row]))))
    });
    seen.len() < size
}

//! Sorting a column of draws, and replacing each by the normal score of its rank.

use std::hint::select_unpredictable;

use crate::math::special::normal_quantile;

const DIGIT_BITS: u32 = 10;
const BUCKETS: usize = 1 << DIGIT_BITS;

/// A draw and its place in the column.
#[derive(Clone, Copy, Debug, Default)]
pub struct IndexedDraw {
    pub value: f64,
    pub index: u32,
    key: u32,
}

/// Reusable space for sorting.
#[derive(Default)]
pub struct Sorter {
    entries: Vec<IndexedDraw>,
    spare: Vec<IndexedDraw>,
}

impl Sorter {
    /// Radix-sorts on each value's position within `low..=high`, then orders the few that share a position.
    pub fn sort(&mut self, values: &[f64], low: f64, high: f64) -> &[IndexedDraw] {
        self.entries.resize(values.len(), IndexedDraw::default());
        self.spare.resize(values.len(), IndexedDraw::default());
        let scale = (BUCKETS * BUCKETS - 1) as f64 / (high - low);
        let digit = |key: u32, place: u32| (key >> (place * DIGIT_BITS)) as usize % BUCKETS;
        let mut starts = [[0u32; BUCKETS]; 2];
        for ((entry, &value), index) in self.entries.iter_mut().zip(values).zip(0..) {
            *entry = IndexedDraw { value, index, key: ((value - low) * scale) as u32 };
            starts[0][digit(entry.key, 0)] += 1;
            starts[1][digit(entry.key, 1)] += 1;
        }
        for (starts, place) in starts.iter_mut().zip(0..) {
            starts.iter_mut().fold(0, |before, start| before + std::mem::replace(start, before));
            for entry in &self.entries {
                let start = &mut starts[digit(entry.key, place)];
                self.spare[*start as usize] = *entry;
                *start += 1;
            }
            std::mem::swap(&mut self.entries, &mut self.spare);
        }
        let mut position = 1;
        while let Some(offset) = self.entries[position - 1..].windows(2).position(|pair| pair[0].value > pair[1].value)
        {
            let key = self.entries[position + offset].key;
            let first = self.entries.partition_point(|entry| entry.key < key);
            position = self.entries.partition_point(|entry| entry.key <= key);
            self.entries[first..position].sort_unstable_by(|a, b| a.value.total_cmp(&b.value));
        }
        &self.entries
    }

    /// Turns an even number of sorted values into their sorted distances from their median.
    pub fn fold(&mut self) -> &[IndexedDraw] {
        let (entries, middle) = (&self.entries[..], self.entries.len() / 2);
        let median = entries[middle - 1].value.midpoint(entries[middle].value);
        let folded = |index: usize| IndexedDraw { value: (entries[index].value - median).abs(), ..entries[index] };
        let is_further = |left: usize, right: usize| median - entries[left].value > entries[right].value - median;
        // Merging outwards from the middle and inwards from the ends at once hides each step's wait for the last.
        let (mut inner, mut outer) = ([middle - 1, middle], [0, entries.len() - 1]);
        let (near, far) = self.spare.split_at_mut(middle);
        for (near, far) in near.iter_mut().zip(far.iter_mut().rev()) {
            let (takes_right, takes_left) = (is_further(inner[0], inner[1]), is_further(outer[0], outer[1]));
            *near = folded(select_unpredictable(takes_right, inner[1], inner[0]));
            *far = folded(select_unpredictable(takes_left, outer[0], outer[1]));
            inner = [inner[0].wrapping_sub(usize::from(!takes_right)), inner[1] + usize::from(takes_right)];
            outer = [outer[0] + usize::from(takes_left), outer[1] - usize::from(!takes_left)];
        }
        &self.spare
    }
}

/// The quantile of sorted values, interpolated as in R and NumPy.
pub fn quantile(sorted: &[IndexedDraw], level: f64) -> f64 {
    let position = level * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[position as usize].value, sorted[position.ceil() as usize].value);
    if below == above { below } else { below + position.fract() * (above - below) }
}

/// The normal score of every whole and half rank, shared by all columns.
pub struct NormalScores(Vec<f64>);

impl NormalScores {
    pub fn new(count: usize) -> Self {
        let score = |doubled: usize| normal_quantile((doubled as f64 / 2.0 + 0.625) / (count as f64 + 0.25));
        let mut table: Vec<f64> = (0..count).map(score).collect();
        table.extend_from_within(..count.saturating_sub(1));
        table[count..].reverse();
        table[count..].iter_mut().for_each(|score| *score = -*score);
        Self(table)
    }

    /// Writes each entry's score at its place. Ties share their average rank.
    pub fn assign(&self, sorted: &[IndexedDraw], scores: &mut [f64]) {
        let mut rank = 0;
        for ties in sorted.chunk_by(|a, b| a.value == b.value) {
            let score = self.0[2 * rank + ties.len() - 1];
            ties.iter().for_each(|entry| scores[entry.index as usize] = score);
            rank += ties.len();
        }
    }
}

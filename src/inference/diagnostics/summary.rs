//! The moments, quantiles and convergence diagnostics of each column of draws.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::autocorrelation::Centred;
use super::ranks::{NormalScores, Sorter, quantile};
use crate::math::simd;

const LEVELS: [f64; 3] = [0.05, 0.5, 0.95];
/// A column that varies by less than this share of its size holds only rounding error.
const CONSTANT_SPREAD: f64 = 1e-14;

/// One column of draws. The diagnostics of a constant or non-finite column, or of too few draws, are NaN.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub mean: f64,
    /// The Monte Carlo standard error of the mean.
    pub mcse: f64,
    pub sd: f64,
    /// At 5%, 50% and 95%.
    pub quantiles: [f64; 3],
    pub ess_bulk: f64,
    pub ess_tail: f64,
    pub rhat: f64,
}

const UNKNOWN: Summary = Summary {
    mean: f64::NAN,
    mcse: f64::NAN,
    sd: f64::NAN,
    quantiles: [f64::NAN; 3],
    ess_bulk: f64::NAN,
    ess_tail: f64::NAN,
    rhat: f64::NAN,
};

/// Summarises every column on all threads. Each chain holds equally many rows of `width` numbers.
pub fn summarize(chains: &[&[f64]], width: usize) -> Vec<Summary> {
    let mut summaries = vec![UNKNOWN; width];
    let length = chains.first().map_or(0, |chain| chain.len() / width.max(1));
    if length == 0 {
        return summaries;
    }
    let count = length * chains.len();
    let scores = NormalScores::new(length / 2 * 2 * chains.len());
    // Wide rows are read several cache lines at a time.
    let group = (width / 8).clamp(1, 24);
    let groups = summaries.par_chunks_mut(group).enumerate();
    groups.for_each_init(<(Scratch, Vec<f64>)>::default, |(scratch, columns), (index, summaries)| {
        columns.resize(group * count, 0.0);
        for (chain, rows) in chains.iter().enumerate() {
            for (row, values) in rows.chunks_exact(width).enumerate() {
                for (column, &value) in values[index * group..][..summaries.len()].iter().enumerate() {
                    columns[column * count + chain * length + row] = value;
                }
            }
        }
        for (summary, column) in summaries.iter_mut().zip(columns.chunks_exact(count)) {
            *summary = scratch.summarize(column, length, &scores);
        }
    });
    summaries
}

#[derive(Default)]
struct Scratch {
    sorter: Sorter,
    /// The column without the middle draw of chains of odd length.
    halves: Vec<f64>,
    series: Vec<f64>,
}

impl Scratch {
    fn summarize(&mut self, column: &[f64], length: usize, scores: &NormalScores) -> Summary {
        let Self { sorter, halves, series } = self;
        let (low, high) = range(column);
        let mut summary = moments(column, series);
        if summary.mean.is_nan() {
            return summary;
        }
        if low == high {
            return Summary { quantiles: [low; 3], ..summary };
        }
        let mut sorted = sorter.sort(column, low, high);
        summary.quantiles = LEVELS.map(|level| quantile(sorted, level));
        if length < 4 || !(high - low).is_finite() || high - low <= CONSTANT_SPREAD * high.abs() {
            return summary;
        }
        let (half, mut split) = (length / 2, column);
        if length % 2 == 1 {
            halves.clear();
            halves.extend(column.chunks_exact(length).flat_map(|chain| chain[..half].iter().chain(&chain[half + 1..])));
            (split, sorted) = (&halves[..], sorter.sort(halves, low, high));
        }
        series.truncate(split.len());

        series.iter_mut().zip(split).for_each(|(centred, value)| *centred = value - summary.mean);
        summary.mcse = summary.sd / Centred::new(series, half).ess().sqrt();

        let mut tail_ess = |cut: f64| {
            series.iter_mut().zip(split).for_each(|(below, &value)| *below = f64::from(value <= cut));
            Centred::new(series, half).ess()
        };
        summary.ess_tail = tail_ess(summary.quantiles[0]).min(tail_ess(summary.quantiles[2]));

        scores.assign(sorted, series);
        let bulk = Centred::new(series, half);
        (summary.ess_bulk, summary.rhat) = (bulk.ess(), bulk.rhat());

        scores.assign(sorter.fold(), series);
        summary.rhat = summary.rhat.max(Centred::new(series, half).rhat());
        summary
    }
}

/// The least and greatest value, found in lanes so that the compiler can vectorise it.
fn range(values: &[f64]) -> (f64, f64) {
    let (mut lows, mut highs) = ([values[0]; 8], [values[0]; 8]);
    let mut widen = |chunk: &[f64]| {
        for ((low, high), &value) in lows.iter_mut().zip(&mut highs).zip(chunk) {
            (*low, *high) = (if value < *low { value } else { *low }, if value > *high { value } else { *high });
        }
    };
    let (chunks, rest) = values.as_chunks::<8>();
    chunks.iter().for_each(|chunk| widen(chunk));
    widen(rest);
    (lows.into_iter().fold(values[0], f64::min), highs.into_iter().fold(values[0], f64::max))
}

/// Works on offsets from one value, so that a large value with a small spread keeps its digits.
fn moments(column: &[f64], offsets: &mut Vec<f64>) -> Summary {
    let count = column.len() as f64;
    let origin = if column[0].is_finite() { column[0] } else { 0.0 };
    offsets.clear();
    offsets.extend(column.iter().map(|value| value - origin));
    let offset = simd::sum(offsets) / count;
    offsets.iter_mut().for_each(|value| *value -= offset);
    Summary { mean: origin + offset, sd: (simd::dot(offsets, offsets) / (count - 1.0)).sqrt(), ..UNKNOWN }
}

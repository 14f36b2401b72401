//! The report's plots. Each takes columns as chain after chain, and has a size that does not grow with them.

use super::canvas::{Axis, Canvas, sorted_finite};
use crate::app::workflow::predict::Replicates;

const TRACE_POINTS: usize = 300;
const PAIR_POINTS: usize = 800;
/// With more chains, only the first have a trace and a rank plot.
const MOST_CHAINS: usize = 8;
/// The share of the draws at each end that may fall off a plot, so that a heavy tail does not squash it.
const TRIMMED: f64 = 0.002;

fn colour(chain: usize) -> String {
    format!("chain{}", chain % 4)
}

fn counts(shares: impl Iterator<Item = f64>, bins: usize) -> Vec<f64> {
    let mut counts = vec![0.0; bins];
    shares
        .filter(|share| (0.0..=1.0).contains(share))
        .for_each(|share| counts[((share * bins as f64) as usize).min(bins - 1)] += 1.0);
    counts
}

pub fn trace(column: &[f64], draws: usize) -> String {
    let y = Axis::over(column.iter().copied(), 0.0);
    let mut canvas = Canvas::new([420.0, 110.0], Axis::over([0.0, draws as f64], 0.0), y, ["draw", ""]);
    for (chain, values) in column.chunks(draws).take(MOST_CHAINS).enumerate() {
        let points = values.iter().enumerate().step_by(draws.div_ceil(TRACE_POINTS));
        canvas.line(&(colour(chain) + " line"), points.map(|(draw, &value)| (draw as f64, value)));
    }
    canvas.finish()
}

/// Each chain's ranks among all draws, which are uniform if the chains agree.
pub fn ranks(column: &[f64], draws: usize) -> String {
    const BINS: usize = 20;
    let sorted = sorted_finite(column.iter().copied());
    let chains = (column.len() / draws).min(MOST_CHAINS);
    let mut canvas =
        Canvas::new([280.0, 110.0], Axis::hidden(0.0, 1.0), Axis::hidden(0.0, chains as f64), ["rank by chain", ""]);
    for (chain, values) in column.chunks(draws).take(chains).enumerate() {
        let share = |(draw, value): (usize, &f64)| {
            // Ties are spread evenly over the ranks that they share.
            let (below, through) = (sorted.partition_point(|x| x < value), sorted.partition_point(|x| x <= value));
            (below as f64 + (through - below) as f64 * (draw as f64 * 0.618_034).fract()) / sorted.len() as f64
        };
        let counts = counts(values.iter().enumerate().map(share), BINS);
        let full = counts.iter().fold(1.6 * draws as f64 / BINS as f64, |most, &count| most.max(count));
        canvas.bars(
            &colour(chain),
            (chains - 1 - chain) as f64,
            &counts.iter().map(|count| count / full).collect::<Vec<_>>(),
        );
    }
    canvas.finish()
}

pub fn histogram(column: &[f64]) -> String {
    let x = Axis::over(column.iter().copied(), TRIMMED);
    let counts = counts(column.iter().map(|&value| x.share(value)), 40);
    let tallest = counts.iter().copied().fold(1.0, f64::max);
    let mut canvas = Canvas::new([280.0, 110.0], x, Axis::hidden(0.0, 1.05 * tallest), ["", ""]);
    canvas.bars(&colour(0), 0.0, &counts);
    canvas.finish()
}

/// `divergent` holds the rows to mark.
pub fn pair(names: [&str; 2], [x, y]: [&[f64]; 2], divergent: &[usize]) -> String {
    let [x_axis, y_axis] = [x, y].map(|column| Axis::over(column.iter().copied(), TRIMMED / 4.0));
    let mut canvas = Canvas::new([240.0, 200.0], x_axis, y_axis, names);
    let point = |row: usize| (x[row], y[row]);
    canvas.dots("chain0 dots", (0..x.len()).step_by(x.len().div_ceil(PAIR_POINTS)).map(point));
    canvas
        .dots("divergent", divergent.iter().copied().step_by(divergent.len().div_ceil(PAIR_POINTS).max(1)).map(point));
    canvas.finish()
}

/// The distribution function of the data, over those of the predictions.
pub fn predictive_check(Replicates { name, observed, predicted }: &Replicates) -> String {
    let steps = |values: &Vec<f64>| {
        let sorted = sorted_finite(values.iter().copied());
        let count = sorted.len().min(150);
        let step = move |step: usize| {
            [0, 1]
                .map(|rise| (sorted[(2 * step + 1) * sorted.len() / (2 * count)], (step + rise) as f64 / count as f64))
        };
        (0..count).flat_map(step)
    };
    let (seen, likely) = (
        Axis::over(observed.iter().copied(), 0.0),
        Axis::over(predicted.iter().flat_map(steps).map(|(x, _)| x), 0.005),
    );
    let x = Axis::over([seen.low, seen.high, likely.low, likely.high], 0.0);
    let mut canvas = Canvas::new([490.0, 220.0], x, Axis::over([0.0, 1.0], 0.0), [name, "share at or below"]);
    predicted.iter().for_each(|values| canvas.line("chain0 line", steps(values)));
    canvas.line("observed", steps(observed));
    canvas.finish()
}

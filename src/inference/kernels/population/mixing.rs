//! How well populations mix, judged from their snapshots.

use super::Population;
use crate::math::simd::dot;

/// A coordinate of every member, or else, for the column after the last, their log densities.
fn column_of(population: &Population, column: usize) -> impl Iterator<Item = f64> {
    let dimension = population.dimension();
    let (values, stride) =
        if column < dimension { (&population.points[column..], dimension) } else { (&population.log_densities[..], 1) };
    values.iter().step_by(stride).copied()
}

/// How much members remember of where they were: the largest correlation, over the coordinates and the log density,
/// between earlier and later snapshots of populations.
pub fn correlation(pairs: &[[&Population; 2]]) -> f64 {
    let dimension = pairs[0][0].dimension();
    let correlation = |column: usize| {
        let origin = column_of(pairs[0][0], column).next().unwrap_or(0.0);
        let [mut count, mut sum, mut squares, mut jumps] = [0.0; 4];
        for [earlier, later] in pairs {
            for (a, b) in column_of(earlier, column).zip(column_of(later, column)) {
                let (a, b) = (a - origin, b - origin);
                (count, sum, squares, jumps) =
                    (count + 2.0, sum + a + b, squares + a * a + b * b, jumps + (a - b) * (a - b));
            }
        }
        // A log density that is flat has nothing to remember, but a coordinate that never varies is stuck.
        let spread = squares - sum * sum / count;
        if column == dimension && spread < 1e-6 * count { 0.0 } else { (1.0 - jumps / spread).min(1.0) }
    };
    (0..=dimension).map(correlation).fold(0.0, f64::max)
}

/// The largest change of the log density's or any coordinate's mean or spread, from the first snapshots to the last,
/// in standard errors.
pub fn drift(snapshots: &[Vec<Population>]) -> f64 {
    let (length, dimension) = (snapshots[0].len(), snapshots[0][0].dimension());
    let span = (length / 4).max(1);
    let column = |first: usize, column: usize| -> Vec<f64> {
        let populations = snapshots.iter().flat_map(|own| &own[first..first + span]);
        populations.flat_map(|population| column_of(population, column)).collect()
    };
    let score = |changes: Vec<f64>| changes.iter().sum::<f64>().abs() / dot(&changes, &changes).sqrt();
    let drift = |index| {
        let (early, late) = (column(0, index), column(length - span, index));
        let centre = late.iter().sum::<f64>() / late.len() as f64;
        let changes = |measure: fn(f64) -> f64| {
            early.iter().zip(&late).map(|(a, b)| measure(a - centre) - measure(b - centre)).collect()
        };
        score(changes(|offset| offset)).max(score(changes(f64::abs)))
    };
    (0..=dimension).map(drift).fold(0.0, f64::max)
}

//! A kernel density estimate, held as an increasing map from a value to its normal score.
//!
//! The map is a rational-quadratic spline (Gregory and Delbourgo 1982), whose slope and inverse have closed forms,
//! so the density, the cdf and the quantile describe one distribution. Beyond the knots the tails are exponential.

use serde::{Deserialize, Serialize};

use crate::math::special::{normal_cdf, normal_quantile};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Knot {
    value: f64,
    score: f64,
    slope: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spline {
    knots: Vec<Knot>,
}

impl Spline {
    /// `None` if the values are too tied to spread on both sides of their median.
    pub(super) fn fit(values: &[f64]) -> Option<Self> {
        let mut sorted = values.to_vec();
        sorted.sort_unstable_by(f64::total_cmp);
        let count = sorted.len() as f64;
        let quantile = |probability: f64| sorted[(probability * count) as usize];
        let bandwidth = 0.9 * (quantile(0.75) - quantile(0.25)) * count.powf(-0.25);
        // The outermost knots keep several points beyond them, which set the tails.
        let reach = -normal_quantile((6.0 / count).min(0.2));
        let steps = (count.powf(0.25).round() as i32).clamp(2, 10);
        let mut knots: Vec<Knot> = (-steps..=steps)
            .map(|step| {
                let value = quantile(normal_cdf(reach * f64::from(step) / f64::from(steps)));
                let epanechnikov = |point: &f64| {
                    let t = ((value - point) / bandwidth).clamp(-1.0, 1.0);
                    0.5 + t * (0.75 - 0.25 * t * t)
                };
                Knot { value, score: normal_quantile(sorted.iter().map(epanechnikov).sum::<f64>() / count), slope: 0.0 }
            })
            .collect();
        knots.dedup_by(|next, kept| next.score < kept.score + 0.05);
        let secants: Vec<f64> = knots.windows(2).map(|pair| secant(pair[0], pair[1])).collect();
        if !(knots.first()?.score < 0.0 && knots.last()?.score > 0.0 && secants.iter().all(|slope| slope.is_finite())) {
            return None;
        }
        for (index, knot) in knots.iter_mut().enumerate() {
            knot.slope = (secants[index.max(1) - 1] * secants[index.min(secants.len() - 1)]).sqrt();
        }
        Some(Self { knots })
    }

    /// The knots around the first for which `is_below` fails, or else the nearest end.
    fn locate(&self, is_below: impl Fn(&Knot) -> bool) -> Result<[Knot; 2], Knot> {
        match self.knots.iter().filter(|knot| is_below(knot)).count() {
            0 => Err(self.knots[0]),
            index if index == self.knots.len() => Err(self.knots[index - 1]),
            index => Ok([self.knots[index - 1], self.knots[index]]),
        }
    }

    /// The score, and its derivative.
    pub(super) fn score(&self, value: f64) -> (f64, f64) {
        match self.locate(|knot| knot.value < value) {
            Err(end) => {
                let score =
                    (end.score * (end.score + 2.0 * end.slope * (value - end.value))).sqrt().copysign(end.score);
                (score, end.slope * end.score / score)
            }
            Ok([left, right]) => {
                let (t, mean) = ((value - left.value) / (right.value - left.value), secant(left, right));
                let (rest, bend) = (1.0 - t, left.slope + right.slope - 2.0 * mean);
                let scale = (mean + bend * t * rest).recip();
                let slope = right.slope * t * t + 2.0 * mean * t * rest + left.slope * rest * rest;
                let share = t * (mean * t + left.slope * rest) * scale;
                (left.score + (right.score - left.score) * share, slope * (mean * scale).powi(2))
            }
        }
    }

    pub(super) fn value(&self, score: f64) -> f64 {
        match self.locate(|knot| knot.score < score) {
            Err(end) => end.value + (score * score - end.score * end.score) / (2.0 * end.slope * end.score),
            Ok([left, right]) => {
                let (share, mean) = ((score - left.score) / (right.score - left.score), secant(left, right));
                let linear = left.slope - share * (left.slope + right.slope - 2.0 * mean);
                let root = (linear * linear + 4.0 * (mean - linear) * mean * share).sqrt();
                left.value + (right.value - left.value) * 2.0 * mean * share / (linear + root)
            }
        }
    }
}

fn secant(left: Knot, right: Knot) -> f64 {
    (right.score - left.score) / (right.value - left.value)
}

//! One coordinate's sinh-arcsinh distribution (Jones and Pewsey 2009), whose location and scale may follow
//! coordinates that are drawn before it. Everything works on whole columns, so that SIMD kernels do the work.

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use crate::inference::proposals::columns::{column, kernel, solve_weighted, times};
use crate::math::simd::{self, axpy, dot};

/// Past this many standard deviations, a coordinate has no further effect on another's scale or bend.
const REACH: f64 = 5.0;
/// A term is added when its score is this many standard errors from zero.
const SIGNIFICANCE: f64 = 2.3;
/// Added to the fitted log scale and log tail weight: too light a tail costs far more than too heavy a one.
const CAUTION: [f64; 2] = [-0.03, -0.04];
const FIT_STEPS: usize = 6;
/// The location, log scale, skew and log tail weight come before the terms' coefficients.
const SHAPE: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Effect {
    Shift,
    Bend,
    Stretch,
}

/// The effect of an earlier coordinate.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Term {
    source: usize,
    effect: Effect,
}

impl Term {
    fn feature(self, columns: &DMatrix<f64>) -> Vec<f64> {
        let values = column(columns, self.source).iter();
        match self.effect {
            Effect::Shift => values.copied().collect(),
            Effect::Bend => values.map(|value| (value * value).min(REACH * REACH) - 1.0).collect(),
            Effect::Stretch => values.map(|value| value.clamp(-REACH, REACH)).collect(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Margin {
    pub coordinate: usize,
    terms: Vec<Term>,
    parameters: Vec<f64>,
}

/// A column on its way to normal scores.
pub struct Scored {
    pub normal: Vec<f64>,
    /// The log of the derivative of `normal`.
    pub log_slopes: Vec<f64>,
    inverse_scales: Vec<f64>,
    /// Less the location, over the scale.
    standard: Vec<f64>,
    arcsinh: Vec<f64>,
}

fn cosh_of_arcsinh(value: f64) -> f64 {
    (1.0 + value * value).sqrt()
}

/// `sinh(rate * arcsinh(value) + shift)`, the log of its derivative, and the arcsinh on the way.
fn sinh_arcsinh(values: &[f64], rate: f64, shift: f64) -> [Vec<f64>; 3] {
    let mut slopes: Vec<f64> = values.iter().map(|&value| cosh_of_arcsinh(value)).collect();
    let mut arcsinh = kernel(simd::log, values.iter().zip(&slopes).map(|(value, cosh)| value.abs() + cosh));
    arcsinh.iter_mut().zip(values).for_each(|(angle, value)| *angle = angle.copysign(*value));
    let mut results = kernel(simd::exp, arcsinh.iter().map(|angle| rate * angle + shift));
    for (result, slope) in results.iter_mut().zip(&mut slopes) {
        let (half, inverse_half) = (0.5 * *result, 0.5 / *result);
        (*result, *slope) = (half - inverse_half, rate * (half + inverse_half) / *slope);
    }
    [results, kernel(simd::log, slopes.into_iter()), arcsinh]
}

impl Margin {
    pub fn normal(coordinate: usize) -> Self {
        Self { coordinate, terms: Vec::new(), parameters: vec![0.0; SHAPE] }
    }

    pub fn term_count(&self) -> usize {
        self.terms.len()
    }

    /// Replaces the coordinate's normal scores by values, and updates each row's log density to match.
    pub fn shape(&self, columns: &mut DMatrix<f64>, log_densities: &mut [f64]) {
        let (locations, log_scales) = self.placement(columns);
        let rate = (-self.parameters[3]).exp();
        let [standard, log_slopes, _] = sinh_arcsinh(column(columns, self.coordinate), rate, rate * self.parameters[2]);
        axpy(-1.0, &log_slopes, log_densities);
        axpy(-1.0, &log_scales, log_densities);
        let scales = kernel(simd::exp, log_scales.into_iter());
        let values = &mut columns.as_mut_slice()[self.coordinate * standard.len()..];
        for (((value, location), scale), standard) in values.iter_mut().zip(locations).zip(scales).zip(standard) {
            *value = location + scale * standard;
        }
    }

    /// The inverse of `shape`.
    pub fn score(&self, columns: &DMatrix<f64>) -> Scored {
        let (mut standard, log_scales) = self.placement(columns);
        let inverse_scales = kernel(simd::exp, log_scales.iter().map(|log_scale| -log_scale));
        for ((place, value), inverse) in standard.iter_mut().zip(column(columns, self.coordinate)).zip(&inverse_scales)
        {
            *place = (value - *place) * inverse;
        }
        let [normal, mut log_slopes, arcsinh] = sinh_arcsinh(&standard, self.parameters[3].exp(), -self.parameters[2]);
        axpy(-1.0, &log_scales, &mut log_slopes);
        Scored { normal, log_slopes, inverse_scales, standard, arcsinh }
    }

    /// Each row's location and log scale.
    fn placement(&self, columns: &DMatrix<f64>) -> (Vec<f64>, Vec<f64>) {
        let constant = |index: usize| vec![self.parameters[index]; columns.nrows()];
        let (mut locations, mut log_scales) = (constant(0), constant(1));
        for (term, &coefficient) in self.terms.iter().zip(&self.parameters[SHAPE..]) {
            let sums = if term.effect == Effect::Stretch { &mut log_scales } else { &mut locations };
            axpy(coefficient, &term.feature(columns), sums);
        }
        (locations, log_scales)
    }

    /// Improves the fit by weighted maximum likelihood, adding the `earlier` coordinates' effects that stand out.
    pub fn refit(&self, columns: &DMatrix<f64>, weights: &[f64], earlier: &[usize]) -> Self {
        let (mut best, mut best_fit, mut trial) = (self.clone(), f64::NEG_INFINITY, self.clone());
        // Smaller gains than this are lost in the sample's noise.
        let noise = 0.3 * dot(weights, weights);
        for step in 0..FIT_STEPS {
            let scored = trial.score(columns);
            let log_densities = scored.normal.iter().zip(&scored.log_slopes).map(|(z, slope)| slope - 0.5 * z * z);
            let fit = dot(&log_densities.collect::<Vec<_>>(), weights);
            if fit.is_nan() || fit < best_fit {
                best.parameters.resize(trial.parameters.len(), 0.0);
                best.terms.clone_from(&trial.terms);
                trial
                    .parameters
                    .iter_mut()
                    .zip(&best.parameters)
                    .for_each(|(new, old)| *new = old + 0.3 * (*new - old));
                continue;
            }
            (best, best_fit) = (trial.clone(), fit);
            let scores = trial.shape_scores(&scored);
            if step < 2 {
                trial.add_terms(columns, weights, earlier, &scores);
            }
            if trial.climb(columns, weights, scores).is_none_or(|gain| gain < noise) {
                break;
            }
        }
        best.parameters[1] += CAUTION[0];
        best.parameters[3] += CAUTION[1];
        best
    }

    /// For each row, the derivative of its log density by each of the shape's parameters.
    fn shape_scores(&self, scored: &Scored) -> Vec<Vec<f64>> {
        let rate = self.parameters[3].exp();
        let by_skew: Vec<f64> = scored.normal.iter().map(|&z| z * z * z / cosh_of_arcsinh(z)).collect();
        let by_standard = |(&standard, by_skew): (&f64, &f64)| {
            let inverse = cosh_of_arcsinh(standard).recip();
            (standard * inverse + by_skew * rate) * inverse
        };
        let falls: Vec<f64> = scored.standard.iter().zip(&by_skew).map(by_standard).collect();
        vec![
            falls.iter().zip(&scored.inverse_scales).map(|(fall, inverse)| fall * inverse).collect(),
            falls.iter().zip(&scored.standard).map(|(fall, standard)| fall * standard - 1.0).collect(),
            by_skew.clone(),
            by_skew.iter().zip(&scored.arcsinh).map(|(by_skew, angle)| 1.0 - by_skew * rate * angle).collect(),
        ]
    }

    fn add_terms(&mut self, columns: &DMatrix<f64>, weights: &[f64], earlier: &[usize], scores: &[Vec<f64>]) {
        // Centred, so that a term gets no credit for what the constant will do.
        let weighted = [0, 1].map(|index| {
            let mean = dot(&scores[index], weights);
            scores[index].iter().zip(weights).map(|(score, weight)| (score - mean) * weight).collect::<Vec<f64>>()
        });
        for &source in earlier {
            for effect in [Effect::Shift, Effect::Bend, Effect::Stretch] {
                let term = Term { source, effect };
                let shares = times(term.feature(columns), &weighted[usize::from(effect == Effect::Stretch)]);
                if simd::sum(&shares).powi(2) > SIGNIFICANCE.powi(2) * dot(&shares, &shares)
                    && !self.terms.contains(&term)
                {
                    self.terms.push(term);
                    self.parameters.push(0.0);
                }
            }
        }
    }

    /// One step of Fisher scoring, with the scores' own covariance as the information. Returns the expected gain.
    fn climb(&mut self, columns: &DMatrix<f64>, weights: &[f64], mut scores: Vec<Vec<f64>>) -> Option<f64> {
        for term in &self.terms {
            scores.push(times(term.feature(columns), &scores[usize::from(term.effect == Effect::Stretch)]));
        }
        let step = solve_weighted(&scores, weights, weights)?;
        axpy(1.0, step.as_slice(), &mut self.parameters);
        // Tails much lighter than a normal's would leave the heavy component too little to work with.
        self.parameters[3] = self.parameters[3].clamp(-1.2, 0.7);
        Some(step.iter().zip(&scores).map(|(step, score)| 0.5 * step * dot(score, weights)).sum())
    }
}

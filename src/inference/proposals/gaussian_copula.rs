//! A Gaussian copula: for each mode, normal scores that pass through margins and then the Laplace fit.

use nalgebra::DMatrix;
use rand::RngExt;
use rand_distr::Exp1;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::columns::{column, times};
use super::gaussian::{Gaussian, fill_normal};
use super::margin::Margin;
use crate::inference::drivers::Description;
use crate::interface::density::Rng;
use crate::math::log_sums::log_add_exp;
use crate::math::simd::{self, Strided, Update, axpy, dot};
use crate::math::special::LOG_SQRT_TWO_PI;

/// The share of the normal scores that are Student-t instead, with 4 degrees of freedom, to bound the weights. It rises
/// with fitted margins and again after a failed gate, since each is a sign of tails that the fit may miss.
const HEAVY_SHARES: [f64; 3] = [0.15, 0.2, 0.35];
/// The scale of the Student-t scores.
const HEAVY_SCALE: f64 = 1.5;
/// Each mode gets at least about this share of the proposals, in case its mass was underestimated.
const LEAST_SHARE: f64 = 0.02;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GaussianCopula {
    components: Vec<Component>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Component {
    share: f64,
    heavy_share: f64,
    gaussian: Gaussian,
    /// In the order of drawing. Empty while all are standard normal.
    margins: Vec<Margin>,
}

impl GaussianCopula {
    /// From each mode's Laplace fit and its share of the mass.
    pub fn laplace<'m>(modes: impl Iterator<Item = (&'m Gaussian, f64)>) -> Self {
        let component = |(gaussian, share): (&Gaussian, f64)| Component {
            share,
            heavy_share: HEAVY_SHARES[0],
            gaussian: gaussian.clone(),
            margins: Vec::new(),
        };
        Self::normalised(modes.map(component).collect())
    }

    fn normalised(mut components: Vec<Component>) -> Self {
        let total = |components: &[Component]| components.iter().map(|component| component.share).sum::<f64>();
        let least = LEAST_SHARE * total(&components);
        components.iter_mut().for_each(|component| component.share = component.share.max(least));
        let total = total(&components);
        components.iter_mut().for_each(|component| component.share /= total);
        Self { components }
    }

    /// Fits the margins and the modes' shares to points, laid end to end, whose weights sum to one.
    pub fn refit(&self, points: &[f64], weights: &[f64]) -> Self {
        let mut mixture = vec![0.0; weights.len()];
        if self.components.len() > 1 {
            self.log_densities(points, &mut mixture);
        }
        let refit = |component: &Component| {
            let mut weights = weights.to_vec();
            if self.components.len() > 1 {
                let own = component.log_densities(points);
                weights = times(own.iter().zip(&mixture).map(|(own, all)| (own - all).exp()).collect(), &weights);
            }
            let share = simd::sum(&weights);
            weights.iter_mut().for_each(|weight| *weight /= share);
            let has_enough = dot(&weights, &weights) < 0.1;
            let margins = if has_enough { component.refit(points, &weights) } else { component.margins.clone() };
            Component { share, heavy_share: HEAVY_SHARES[1], gaussian: component.gaussian.clone(), margins }
        };
        Self::normalised(self.components.iter().map(refit).collect())
    }

    /// The log density at points laid end to end.
    pub fn log_densities(&self, points: &[f64], log_densities: &mut [f64]) {
        log_densities.fill(f64::NEG_INFINITY);
        for component in &self.components {
            for (sum, own) in log_densities.iter_mut().zip(component.log_densities(points)) {
                *sum = if own.is_finite() { log_add_exp(*sum, own) } else { *sum };
            }
        }
    }

    fn dimension(&self) -> usize {
        self.components[0].gaussian.dimension()
    }

    pub fn draw(&self, rng: &mut Rng, points: &mut [f64], log_densities: &mut [f64]) {
        self.components[0].draw(rng, points, log_densities);
        if self.components.len() == 1 {
            return;
        }
        // Each further component takes over its share of the points so far.
        let (mut others, mut total) = (points.to_vec(), self.components[0].share);
        for component in &self.components[1..] {
            component.draw(rng, &mut others, log_densities);
            total += component.share;
            for (point, other) in points.chunks_mut(self.dimension()).zip(others.chunks(self.dimension())) {
                if rng.random::<f64>() * total < component.share {
                    point.copy_from_slice(other);
                }
            }
        }
        self.log_densities(points, log_densities);
    }

    pub fn cost(&self) -> f64 {
        let dimension = self.dimension() as f64;
        let cost = |component: &Component| 4.0 * component.margins.len() as f64 + dimension * (3.0 + 0.05 * dimension);
        let total: f64 = self.components.iter().map(cost).sum();
        20.0 + if self.components.len() > 1 { 3.0 * total + 30.0 * self.components.len() as f64 } else { total }
    }

    /// With the most weight in its tails.
    pub fn widened(mut self) -> Self {
        self.components.iter_mut().for_each(|component| component.heavy_share = HEAVY_SHARES[2]);
        self
    }

    pub fn describe(&self) -> Description {
        let margins = || self.components.iter().flat_map(|component| &component.margins);
        Description::default()
            .setting("margins", if margins().next().is_some() { "sinh-arcsinh" } else { "normal" })
            .setting("heavy_share", self.components[0].heavy_share)
            .finding("margin_terms", margins().map(Margin::term_count).sum::<usize>())
            .finding("mode_shares", self.components.iter().map(|component| component.share).collect::<Vec<_>>())
    }
}

impl Component {
    fn draw(&self, rng: &mut Rng, points: &mut [f64], log_densities: &mut [f64]) {
        let (count, dimension) = (log_densities.len(), self.gaussian.dimension());
        let mut columns = DMatrix::zeros(count, dimension);
        fill_normal(rng, columns.as_mut_slice());
        for mut row in columns.row_iter_mut() {
            if rng.random::<f64>() < self.heavy_share {
                row *= HEAVY_SCALE * (2.0 / (rng.sample::<f64, _>(Exp1) + rng.sample::<f64, _>(Exp1))).sqrt();
            }
        }
        log_densities.copy_from_slice(&self.score_log_densities(&columns));
        self.margins.iter().for_each(|margin| margin.shape(&mut columns, log_densities));
        let mut coloured = vec![0.0; points.len()];
        let factor = Strided::dense(self.gaussian.factor.as_slice(), dimension).transposed();
        simd::product(columns.as_slice(), factor, &mut coloured, [count, dimension, dimension], Update::Replace);
        for (index, (offsets, mean)) in coloured.chunks_exact(count).zip(&self.gaussian.mean).enumerate() {
            points.chunks_exact_mut(dimension).zip(offsets).for_each(|(point, offset)| point[index] = mean + offset);
        }
    }

    /// Includes the component's share.
    fn log_densities(&self, points: &[f64]) -> Vec<f64> {
        let columns = self.whitened(points);
        let (mut scores, mut log_slopes) = (columns.clone(), vec![self.share.ln(); columns.nrows()]);
        for margin in &self.margins {
            let scored = margin.score(&columns);
            scores.column_mut(margin.coordinate).copy_from_slice(&scored.normal);
            axpy(1.0, &scored.log_slopes, &mut log_slopes);
        }
        axpy(1.0, &self.score_log_densities(&scores), &mut log_slopes);
        log_slopes
    }

    /// Under the mixture of normal and Student-t, and including the Laplace fit's volume.
    fn score_log_densities(&self, scores: &DMatrix<f64>) -> Vec<f64> {
        let (count, dimension) = (scores.nrows(), scores.ncols() as f64);
        let mut squares = vec![0.0; count];
        for values in scores.as_slice().chunks_exact(count) {
            squares.iter_mut().zip(values).for_each(|(sum, value)| *sum += value * value);
        }
        let constant = -dimension * LOG_SQRT_TWO_PI - self.gaussian.log_volume();
        let (power, spread) = (2.0 + 0.5 * dimension, 4.0 * HEAVY_SCALE * HEAVY_SCALE);
        let heavy_constant = self.heavy_share.ln() + libm::lgamma(power) - 0.5 * dimension * (0.5 * spread).ln();
        let mut work: Vec<f64> = squares.iter().map(|square| 1.0 + square / spread).collect();
        let (mut heavy, mut ratios) = (vec![0.0; count], vec![0.0; count]);
        simd::log(&work, &mut heavy);
        let normal_constant = (1.0 - self.heavy_share).ln();
        for ((heavy, log_ratio), square) in heavy.iter_mut().zip(&mut work).zip(&squares) {
            *heavy = heavy_constant - power * *heavy;
            *log_ratio = normal_constant - 0.5 * square - *heavy;
        }
        simd::exp(&work, &mut ratios);
        simd::log1p(&ratios, &mut work);
        heavy.iter_mut().zip(work).for_each(|(heavy, more)| *heavy += constant + more);
        heavy
    }

    /// One row for each point.
    fn whitened(&self, points: &[f64]) -> DMatrix<f64> {
        let Gaussian { mean, factor } = &self.gaussian;
        let (count, dimension) = (points.len() / mean.len(), mean.len());
        let mut columns =
            DMatrix::from_fn(count, dimension, |row, index| points[row * dimension + index] - mean[index]);
        let factor = Strided::dense(factor.as_slice(), dimension).transposed();
        simd::solve_from_right(columns.as_mut_slice(), count, factor, dimension, true);
        columns
    }

    fn refit(&self, points: &[f64], weights: &[f64]) -> Vec<Margin> {
        let columns = self.whitened(points);
        let mut margins = self.margins.clone();
        if margins.is_empty() {
            margins = drawing_order(&columns, weights).into_iter().map(Margin::normal).collect();
        }
        let order: Vec<usize> = margins.iter().map(|margin| margin.coordinate).collect();
        margins.par_iter().enumerate().map(|(place, margin)| margin.refit(&columns, weights, &order[..place])).collect()
    }
}

/// Coordinates that govern the spread of others, as a regression's noise does its slopes', come first.
fn drawing_order(columns: &DMatrix<f64>, weights: &[f64]) -> Vec<usize> {
    let dimension = columns.ncols();
    let standardise = |mut values: Vec<f64>| {
        let mean = dot(&values, weights);
        values.iter_mut().for_each(|value| *value -= mean);
        let scale = dot(&times(values.clone(), weights), &values).sqrt().recip();
        values.into_iter().map(|value| value * scale).collect::<Vec<f64>>()
    };
    let standard: Vec<Vec<f64>> = (0..dimension).map(|index| standardise(column(columns, index).to_vec())).collect();
    let size = |values: &Vec<f64>| times(values.iter().map(|value| value.abs()).collect(), weights);
    let sizes: Vec<Vec<f64>> = standard.iter().map(size).collect();
    let influence = |source: usize| -> f64 {
        (0..dimension).filter(|&other| other != source).map(|other| dot(&standard[source], &sizes[other]).powi(2)).sum()
    };
    let mut order: Vec<(f64, usize)> = (0..dimension).map(|source| (influence(source), source)).collect();
    order.sort_by(|a, b| b.0.total_cmp(&a.0));
    order.into_iter().map(|(_, coordinate)| coordinate).collect()
}

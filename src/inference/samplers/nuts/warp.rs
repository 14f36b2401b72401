//! A change of coordinates that straightens funnels: a few hub coordinates shift and stretch all the others.
//!
//! It is partial non-centring (Gorinova, Moore and Hoffman 2020) without reference to the model's text, so it also
//! centres a hierarchy that is written non-centred but has strong data.

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use super::metric::products_cost;
use crate::math::simd::{self, matrix_vector, transposed_matrix_vector};

/// The most hubs of each kind.
pub const MOST_HUBS: usize = 4;
/// Standard deviations of a scale hub past which the warp changes no more: beyond the draws that it was fitted to, it
/// could make a worse funnel than it removes.
const REACH: f64 = 2.5;
/// A constant, every hub, and the products of pairs of scale hubs.
const MOST_FEATURES: usize = 1 + 2 * MOST_HUBS + MOST_HUBS * (MOST_HUBS + 1) / 2;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Hub {
    pub coordinate: usize,
    pub mean: f64,
    pub deviation: f64,
}

/// The functions of the hubs that the other coordinates follow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Features {
    /// Those that stretch come first, and the rest only shift.
    pub hubs: Vec<Hub>,
    pub stretching: usize,
    /// Pairs of hubs whose product is a feature.
    pub products: Vec<[usize; 2]>,
}

impl Features {
    pub fn len(&self) -> usize {
        1 + self.hubs.len() + self.products.len()
    }

    /// One, then the standardised hubs, then their products. Scale hubs level off at `REACH`.
    pub fn at(&self, point: &[f64]) -> [f64; MOST_FEATURES] {
        let mut values = [1.0; MOST_FEATURES];
        for (value, hub) in values[1..].iter_mut().zip(&self.hubs) {
            *value = (point[hub.coordinate] - hub.mean) / hub.deviation;
        }
        for value in &mut values[1..=self.stretching] {
            *value /= (1.0 + (*value / REACH).powi(4)).sqrt().sqrt();
        }
        for (index, [a, b]) in self.products.iter().enumerate() {
            values[1 + self.hubs.len() + index] = values[1 + a] * values[1 + b];
        }
        values
    }
}

/// As written, a point is `shifts * features + exp(stretches * scale hubs) * warped`. A hub's own rows are zero.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Warp {
    pub features: Features,
    shifts: DMatrix<f64>,
    stretches: DMatrix<f64>,
    /// The sum of each column of `stretches`.
    volumes: Vec<f64>,
}

/// A warp's values at one point.
pub struct Placed {
    /// The point as written.
    pub point: Vec<f64>,
    pub log_jacobian: f64,
    features: [f64; MOST_FEATURES],
    factors: Vec<f64>,
    scratch: Vec<f64>,
}

impl Placed {
    pub fn new(dimension: usize) -> Self {
        let zeros = vec![0.0; dimension];
        Self { point: zeros.clone(), log_jacobian: 0.0, features: [0.0; _], factors: zeros.clone(), scratch: zeros }
    }
}

impl Warp {
    pub fn new(features: Features, shifts: DMatrix<f64>, stretches: DMatrix<f64>) -> Self {
        let volumes = stretches.column_iter().map(|column| column.sum()).collect();
        Self { features, shifts, stretches, volumes }
    }

    /// Rough nanoseconds that it adds to a gradient.
    pub fn cost(&self) -> f64 {
        20.0 + products_cost(2, self.shifts.len()) + products_cost(2, self.stretches.len()) + self.shifts.nrows() as f64
    }

    /// Finds the point as written.
    pub fn place(&self, warped: &[f64], placed: &mut Placed) {
        self.follow_hubs(warped, placed);
        placed.point.iter_mut().zip(&placed.factors).zip(warped).for_each(|((x, factor), z)| *x += factor * z);
    }

    /// The inverse of `place`, in place.
    pub fn unplace(&self, point: &mut [f64], placed: &mut Placed) {
        self.follow_hubs(point, placed);
        point
            .iter_mut()
            .zip(&placed.point)
            .zip(&placed.factors)
            .for_each(|((x, shift), factor)| *x = (*x - shift) / factor);
    }

    /// Turns the gradient as written into that of the warped density, after `place` or `unplace`.
    pub fn pull_back(&self, warped: &[f64], placed: &mut Placed, gradient: &mut [f64]) {
        let Features { hubs, stretching, products } = &self.features;
        let (mut slopes, mut by_stretch) = ([0.0; MOST_FEATURES], [0.0; MOST_HUBS]);
        let varying_shifts = &self.shifts.as_slice()[gradient.len()..];
        transposed_matrix_vector(varying_shifts, gradient, &mut slopes[..self.features.len() - 1]);
        for (((slope, moment), factor), z) in
            gradient.iter_mut().zip(&mut placed.scratch).zip(&placed.factors).zip(warped)
        {
            *slope *= factor;
            *moment = *slope * z;
        }
        transposed_matrix_vector(self.stretches.as_slice(), &placed.scratch, &mut by_stretch[..*stretching]);
        for (index, volume) in self.volumes.iter().enumerate() {
            slopes[index] += by_stretch[index] + volume;
        }
        for (index, &[a, b]) in products.iter().enumerate() {
            slopes[a] += slopes[hubs.len() + index] * placed.features[1 + b];
            slopes[b] += slopes[hubs.len() + index] * placed.features[1 + a];
        }
        for (slope, levelled) in slopes.iter_mut().zip(&placed.features[1..=*stretching]) {
            let room = (1.0 - (levelled / REACH).powi(4)).max(0.0);
            *slope *= room * room.sqrt().sqrt();
        }
        hubs.iter().zip(slopes).for_each(|(hub, slope)| gradient[hub.coordinate] += slope / hub.deviation);
    }

    /// The hubs are the same as written and warped, so `point` may be either.
    fn follow_hubs(&self, point: &[f64], placed: &mut Placed) {
        placed.features = self.features.at(point);
        let scale_hubs = &placed.features[1..=self.features.stretching];
        matrix_vector(self.shifts.as_slice(), &placed.features[..self.features.len()], &mut placed.point);
        matrix_vector(self.stretches.as_slice(), scale_hubs, &mut placed.scratch);
        simd::exp(&placed.scratch, &mut placed.factors);
        placed.log_jacobian = scale_hubs.iter().zip(&self.volumes).map(|(hub, volume)| hub * volume).sum();
    }

    /// The same warp without its stretches and products, which a linear metric could do as well.
    pub fn linear_part(&self) -> Self {
        let mut shifts = self.shifts.clone();
        shifts.columns_range_mut(1 + self.features.hubs.len()..).fill(0.0);
        Self::new(self.features.clone(), shifts, 0.0 * &self.stretches)
    }

    /// Converts points and their gradients, laid end to end, from the coordinates as written.
    pub fn convert(&self, points: &mut [f64], gradients: &mut [f64]) {
        let dimension = self.shifts.nrows();
        let mut placed = Placed::new(dimension);
        for (point, gradient) in points.chunks_exact_mut(dimension).zip(gradients.chunks_exact_mut(dimension)) {
            self.unplace(point, &mut placed);
            self.pull_back(point, &mut placed, gradient);
        }
    }
}

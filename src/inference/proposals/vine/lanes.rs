//! A short run of numbers with arithmetic, so that a formula is written once and runs as SIMD code.

use std::array::from_fn;
use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::math::simd;
use crate::math::special::normal_quantile;

pub const WIDTH: usize = 16;

#[derive(Clone, Copy, Debug, Default)]
pub struct Lanes(pub [f64; WIDTH]);

macro_rules! arithmetic {
    ($($operator:ident $method:ident),+) => {$(
        impl $operator for Lanes {
            type Output = Lanes;
            #[inline(always)]
            fn $method(self, other: Lanes) -> Lanes {
                self.zip(other, $operator::$method)
            }
        }

        impl $operator<f64> for Lanes {
            type Output = Lanes;
            #[inline(always)]
            fn $method(self, other: f64) -> Lanes {
                self.map(|x| x.$method(other))
            }
        }
    )+};
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Lanes {
    type Output = Lanes;
    #[inline(always)]
    fn neg(self) -> Lanes {
        self.map(f64::neg)
    }
}

impl Lanes {
    /// Up to `WIDTH` values; the last is repeated to fill the rest.
    pub fn load(values: &[f64]) -> Self {
        Self(from_fn(|lane| values[lane.min(values.len() - 1)]))
    }

    #[inline(always)]
    pub fn map(self, function: impl Fn(f64) -> f64) -> Self {
        Self(from_fn(|lane| function(self.0[lane])))
    }

    #[inline(always)]
    pub fn zip(self, other: Self, function: impl Fn(f64, f64) -> f64) -> Self {
        Self(from_fn(|lane| function(self.0[lane], other.0[lane])))
    }

    /// `negative` where this is below zero, else `otherwise`.
    #[inline(always)]
    pub fn pick(self, negative: Self, otherwise: Self) -> Self {
        Self(from_fn(|lane| if self.0[lane] < 0.0 { negative.0[lane] } else { otherwise.0[lane] }))
    }

    #[inline(always)]
    fn apply(self, kernel: impl Fn(&[f64], &mut [f64])) -> Self {
        let mut result = Self::default();
        kernel(&self.0, &mut result.0);
        result
    }

    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        self.zip(other, |a, b| if a < b { a } else { b })
    }

    pub fn exp(self) -> Self {
        self.apply(simd::exp)
    }

    pub fn exp_m1(self) -> Self {
        self.apply(simd::expm1)
    }

    pub fn ln(self) -> Self {
        self.apply(simd::log)
    }

    pub fn ln_1p(self) -> Self {
        self.apply(simd::log1p)
    }

    /// `ln(1 + exp(x))`.
    pub fn softplus(self) -> Self {
        self.pick(Self::default(), self) + self.map(|x| -x.abs()).exp().ln_1p()
    }

    /// `ln(exp(x) - 1)`, the inverse of `softplus`.
    pub fn ln_exp_m1(self) -> Self {
        self + (-(-self).exp_m1()).ln()
    }

    /// `Φ(-|z|)`.
    pub fn smaller_tail(self) -> Self {
        self.map(|z| z.abs() * FRAC_1_SQRT_2).apply(simd::erfc) * 0.5
    }

    /// `Φ(z)` and `1 - Φ(z)`, each to full relative accuracy.
    pub fn tails(self) -> [Self; 2] {
        let small = self.smaller_tail();
        let large = -small + 1.0;
        [self.pick(small, large), self.pick(large, small)]
    }

    /// The inverse of `tails`.
    pub fn from_tails([lower, upper]: [Self; 2]) -> Self {
        let score = lower.min(upper).map(normal_quantile);
        (lower - upper).pick(score, -score)
    }

    /// `-ln Φ(z)`, which is exponential when `z` is normal.
    pub fn surprise(self) -> Self {
        let [lower, upper] = self.tails();
        (upper / lower).ln_1p()
    }

    /// The inverse of `surprise`.
    pub fn from_surprise(surprise: Self) -> Self {
        let odds_against = surprise.exp_m1();
        let lower = (odds_against + 1.0).map(f64::recip);
        Self::from_tails([lower, odds_against * lower])
    }
}

/// One variable's scores at every point of a sample.
#[derive(Clone, Debug)]
pub struct Column {
    pub chunks: Vec<Lanes>,
    pub count: usize,
}

impl Column {
    pub fn new(values: &[f64]) -> Self {
        Self { chunks: values.chunks(WIDTH).map(Lanes::load).collect(), count: values.len() }
    }

    pub fn values(&self) -> impl Iterator<Item = f64> {
        (0..self.count).map(|index| self.chunks[index / WIDTH].0[index % WIDTH])
    }

    pub fn map(&self, function: impl Fn(Lanes) -> Lanes) -> Self {
        Self { chunks: self.chunks.iter().map(|&chunk| function(chunk)).collect(), count: self.count }
    }

    pub fn sum(&self, term: impl Fn(Lanes) -> Lanes) -> f64 {
        sum_lanes(self.count, self.chunks.iter().map(|&chunk| term(chunk)))
    }

    /// The sum of `term` over the points of this column and `other`.
    pub fn sum_with(&self, other: &Self, term: impl Fn(Lanes, Lanes) -> Lanes) -> f64 {
        sum_lanes(self.count, self.chunks.iter().zip(&other.chunks).map(|(&a, &b)| term(a, b)))
    }
}

/// The sum of the first `count` values, which leaves out the padding.
pub fn sum_lanes(count: usize, mut chunks: impl Iterator<Item = Lanes>) -> f64 {
    let whole = chunks.by_ref().take(count / WIDTH).fold(Lanes::default(), Add::add);
    let rest = chunks.next().map_or(0.0, |chunk| chunk.0[..count % WIDTH].iter().sum());
    whole.0.iter().sum::<f64>() + rest
}

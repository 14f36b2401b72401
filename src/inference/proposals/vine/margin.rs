//! Margins, each an increasing map from a value to its normal score.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::lanes::{Column, Lanes};
use super::maximize::maximize;
use super::spline::Spline;
use super::student::{self, StudentMap};
use crate::math::special::LOG_SQRT_TWO_PI;

/// How close to its maximum a log likelihood is taken.
const TOLERANCE: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MarginFamily {
    Normal,
    Student,
    SinhArcsinh,
    Kernel,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Margin {
    location: f64,
    scale: f64,
    form: Form,
}

/// The distribution of `(value - location) / scale`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Form {
    Normal,
    Student(Box<StudentMap>),
    /// The score is `sinh(tail asinh(x) - skew)` (Jones and Pewsey 2009).
    SinhArcsinh {
        skew: f64,
        tail: f64,
    },
    Kernel(Spline),
}

pub(super) fn normal_log_density(score: Lanes) -> Lanes {
    score * score * -0.5 - LOG_SQRT_TWO_PI
}

impl Margin {
    pub fn normal(location: f64, scale: f64) -> Self {
        Self { location, scale, form: Form::Normal }
    }

    /// The best of `families` by BIC, or `None` if the values do not vary.
    pub fn fit(values: &[f64], families: &[MarginFamily]) -> Option<Self> {
        let (column, count) = (Column::new(values), values.len() as f64);
        let mean = column.sum(|x| x) / count;
        let deviation = (column.sum(|x| (x - mean) * (x - mean)) / count).sqrt();
        if !deviation.is_normal() {
            return None;
        }
        let normal = Self::normal(mean, deviation);
        let candidate = |family: &MarginFamily| {
            let (margin, parameters) = match family {
                MarginFamily::Normal => (normal.clone(), 2.0),
                MarginFamily::Student => (normal.fit_student(&column), 3.0),
                MarginFamily::SinhArcsinh => (normal.fit_sinh_arcsinh(&column), 4.0),
                // Smoothing leaves a kernel estimate with less freedom than it has knots.
                MarginFamily::Kernel => {
                    (Self { form: Form::Kernel(Spline::fit(values)?), ..Self::normal(0.0, 1.0) }, 7.0)
                }
            };
            let merit = column.sum(|x| margin.evaluate(x).1) - 0.5 * parameters * count.ln();
            merit.is_finite().then_some((merit, margin))
        };
        Some(families.iter().filter_map(candidate).max_by(|a, b| a.0.total_cmp(&b.0)).map_or(normal, |best| best.1))
    }

    /// Profiles the degrees of freedom, with a few steps of EM for the location and scale.
    fn fit_student(&self, column: &Column) -> Self {
        let (mut location, mut scale) = (self.location, self.scale);
        let mut profile = |reciprocal: f64| {
            let nu = 1.0 / reciprocal;
            for _ in 0..4 {
                let weight = |x: Lanes| ((x - location) / scale).map(|t| (nu + t * t).recip());
                let total = column.sum(weight);
                let shift = column.sum(|x| weight(x) * (x - location)) / total;
                let spread = column.sum(|x| weight(x) * (x - location) * (x - location)) / total;
                (location, scale) = (location + shift, (spread - shift * shift).sqrt());
            }
            column.sum(|x| student::log_density((x - location) / scale, nu)) - column.count as f64 * scale.ln()
        };
        let (reciprocal, _) = maximize(&mut profile, 0.1, 0.1, [0.01, 1.0], TOLERANCE);
        profile(reciprocal);
        Self { location, scale, form: Form::Student(Box::new(StudentMap::new(1.0 / reciprocal))) }
    }

    /// Climbs the likelihood one parameter at a time. The location and scale follow the skew and the tail so as to
    /// keep the median and the spread around it, which makes the four directions nearly independent.
    fn fit_sinh_arcsinh(&self, column: &Column) -> Self {
        let margin = |[median, log_spread, skew, log_tail]: [f64; 4]| {
            let tail = log_tail.exp();
            let quantile = |score: f64| ((score.asinh() + skew * tail) / tail).sinh();
            let scale = self.scale * log_spread.exp() * 2.5 / (quantile(1.25) - quantile(-1.25));
            let location = self.location + self.scale * median - scale * quantile(0.0);
            Self { location, scale, form: Form::SinhArcsinh { skew: skew * tail, tail } }
        };
        let (mut parameters, mut best) = ([0.0; 4], f64::MIN);
        for _ in 0..6 {
            let before = best;
            for (index, bounds) in [(2, [-3.0, 3.0]), (3, [-1.5, 1.0]), (1, [-12.0, 2.0]), (0, [-2.0, 2.0])] {
                let log_likelihood = |value: f64| {
                    let mut trial = parameters;
                    trial[index] = value;
                    let margin = margin(trial);
                    column.sum(|x| margin.evaluate(x).1)
                };
                (parameters[index], best) = maximize(log_likelihood, parameters[index], 0.05, bounds, TOLERANCE);
            }
            if best < before + 1.0 {
                break;
            }
        }
        margin(parameters)
    }

    /// The scores of some values, and their log densities.
    pub(super) fn evaluate(&self, value: Lanes) -> (Lanes, Lanes) {
        let x = (value - self.location) * self.scale.recip();
        let with_slope = |score: Lanes, slope: Lanes| (score, normal_log_density(score) + slope.ln());
        let (score, log_density) = match &self.form {
            Form::Normal => (x, normal_log_density(x)),
            Form::Student(map) => (map.score(x), student::log_density(x, map.nu)),
            Form::SinhArcsinh { skew, tail } => {
                let score = sinh(asinh(x) * *tail - *skew);
                with_slope(score, ((score * score + 1.0) / (x * x + 1.0)).map(f64::sqrt) * *tail)
            }
            Form::Kernel(spline) => {
                let pairs = x.0.map(|x| spline.score(x));
                with_slope(Lanes(pairs.map(|pair| pair.0)), Lanes(pairs.map(|pair| pair.1)))
            }
        };
        (score, log_density - self.scale.ln())
    }

    /// The values that have these scores.
    pub(super) fn value(&self, score: Lanes) -> Lanes {
        let x = match &self.form {
            Form::Normal => score,
            Form::Student(map) => map.value(score),
            Form::SinhArcsinh { skew, tail } => sinh((asinh(score) + *skew) / *tail),
            Form::Kernel(spline) => score.map(|score| spline.value(score)),
        };
        x * self.scale + self.location
    }

    /// Rough nanoseconds to draw a value and evaluate it.
    pub fn cost(&self) -> f64 {
        if self.form == Form::Normal { 5.0 } else { 25.0 }
    }
}

fn sinh(x: Lanes) -> Lanes {
    x.exp().map(|growth| 0.5 * (growth - growth.recip()))
}

fn asinh(x: Lanes) -> Lanes {
    x.map(|x| x.abs() + (x * x + 1.0).sqrt()).ln().zip(x, f64::copysign)
}

impl fmt::Display for Margin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.form {
            Form::Normal => write!(formatter, "normal"),
            Form::Student(map) => write!(formatter, "Student({:.1})", map.nu),
            Form::SinhArcsinh { skew, tail } => write!(formatter, "sinh-arcsinh({skew:.2}, {tail:.2})"),
            Form::Kernel(_) => write!(formatter, "kernel density"),
        }
    }
}

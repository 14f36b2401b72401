//! Numbers that carry one derivative, for series and continued fractions whose derivatives have no closed form.

use std::f64::consts::LN_2;
use std::ops::{Add, Div, Mul, Neg, Sub};

/// A series or continued fraction that needs more terms than this gives NaN.
pub const MOST_TERMS: u32 = 1_000_000;

/// Unless `SLOPED`, the slope stays 0 and costs nothing, so one function serves for a value and for a derivative.
#[derive(Clone, Copy, Debug)]
pub struct Dual<const SLOPED: bool = true> {
    pub value: f64,
    pub slope: f64,
}

pub type Plain = Dual<false>;

/// The value of `function` if `part` is 0, and else its derivative in that argument, counting from 1.
pub fn part_of<const N: usize>(part: f64, arguments: [f64; N], function: impl FnOnce([Dual; N]) -> Dual) -> f64 {
    let seeded = |k: usize| Dual { value: arguments[k], slope: f64::from(part == (k + 1) as f64) };
    let result = function(std::array::from_fn(seeded));
    if part == 0.0 { result.value } else { result.slope }
}

/// The slope of the log of a tail: its density over its probability. Far out, where their logs are too large to
/// subtract, and at the ends of the support, `exact` gives it.
pub fn tail_slope(log_density: f64, log_tail: f64, divisor: f64, exact: impl FnOnce() -> f64) -> f64 {
    let slope = (log_density - log_tail).exp() / divisor;
    if log_tail.abs() < 200.0 && log_density > -500.0 && slope.is_finite() { slope } else { exact() }
}

impl<const S: bool> Dual<S> {
    pub const NAN: Self = Self { value: f64::NAN, slope: f64::NAN };

    /// A function of `self`, from its value and derivative there.
    pub fn chain(self, value: f64, derivative: impl FnOnce(f64) -> f64) -> Self {
        Self { value, slope: if !S || self.slope == 0.0 { 0.0 } else { self.slope * derivative(self.value) } }
    }

    pub fn ln(self) -> Self {
        self.chain(self.value.ln(), f64::recip)
    }

    pub fn ln_1p(self) -> Self {
        self.chain(self.value.ln_1p(), |x| 1.0 / (1.0 + x))
    }

    pub fn exp(self) -> Self {
        let value = self.value.exp();
        self.chain(value, |_| value)
    }

    /// From the log of a probability to the log of its complement.
    pub fn log_complement(self) -> Self {
        let x = self.value;
        let value = if x > -LN_2 { (-x.exp_m1()).ln() } else { (-x.exp()).ln_1p() };
        self.chain(value, |x| -1.0 / (-x).exp_m1())
    }

    /// Whether a series may stop at this term. The slope can still be converging when the value has.
    pub fn is_negligible_in(self, sum: Self) -> bool {
        let matters = |term: f64, sum: f64| term.abs() > 1e-17 * sum.abs();
        !(matters(self.value, sum.value) || S && matters(self.slope, sum.slope))
    }
}

/// `r(1) + r(1) r(2) + ...`, where `r` is the ratio of a term to the one before.
pub fn sum_by_ratios<const S: bool>(ratio: impl Fn(f64) -> Dual<S>) -> Dual<S> {
    let [mut term, mut sum] = [1.0, 0.0].map(Dual::<S>::from);
    for n in 1..MOST_TERMS {
        term = term * ratio(n.into());
        sum = sum + term;
        if term.is_negligible_in(sum) {
            return sum;
        }
    }
    Dual::NAN
}

/// `first + a(1) / (b(1) + a(2) / (b(2) + ...))`, by Steed's method. `terms` gives `(a, b)`.
pub fn continued_fraction<const S: bool>(first: Dual<S>, terms: impl Fn(f64) -> (Dual<S>, Dual<S>)) -> Dual<S> {
    let (a, b) = terms(1.0);
    let mut ratio = 1.0 / b;
    let mut step = a * ratio;
    let mut sum = first + step;
    for n in 2..MOST_TERMS {
        if step.is_negligible_in(sum) {
            return sum;
        }
        let (a, b) = terms(n.into());
        let carried = a * ratio;
        ratio = 1.0 / (b + carried);
        step = -step * carried * ratio;
        sum = sum + step;
    }
    Dual::NAN
}

impl<const S: bool> From<f64> for Dual<S> {
    fn from(value: f64) -> Self {
        Self { value, slope: 0.0 }
    }
}

impl<const S: bool> Neg for Dual<S> {
    type Output = Self;

    fn neg(self) -> Self {
        Self { value: -self.value, slope: -self.slope }
    }
}

macro_rules! operator {
    ($trait:ident $method:ident ($a:ident, $b:ident) => $slope:expr) => {
        impl<const S: bool, T: Into<Dual<S>>> $trait<T> for Dual<S> {
            type Output = Self;

            #[allow(clippy::suspicious_arithmetic_impl)]
            fn $method(self, other: T) -> Self {
                let ($a, $b) = (self, other.into());
                Self { value: $a.value.$method($b.value), slope: if S { $slope } else { 0.0 } }
            }
        }

        impl<const S: bool> $trait<Dual<S>> for f64 {
            type Output = Dual<S>;

            fn $method(self, other: Dual<S>) -> Dual<S> {
                Dual::<S>::from(self).$method(other)
            }
        }
    };
}

operator!(Add add (a, b) => a.slope + b.slope);
operator!(Sub sub (a, b) => a.slope - b.slope);
operator!(Mul mul (a, b) => a.slope * b.value + a.value * b.slope);
operator!(Div div (a, b) => (a.slope - a.value / b.value * b.slope) / b.value);

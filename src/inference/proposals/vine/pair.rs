//! Pair copulas: the families, their rotations, and the three things a vine asks of them.

use std::f64::consts::{FRAC_2_PI, PI};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::archimedean::{Archimedean, Clayton, Frank, Gumbel, Joe};
use super::grid::Grid;
use super::lanes::{Lanes, WIDTH};
use super::student::StudentPair;
use crate::math::special::normal_cdf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    Independence,
    Gaussian,
    Student,
    Clayton,
    Gumbel,
    Frank,
    Joe,
    Nonparametric,
}

impl Family {
    pub const PARAMETRIC: [Self; 6] =
        [Self::Gaussian, Self::Student, Self::Clayton, Self::Gumbel, Self::Frank, Self::Joe];
}

/// A joint distribution of two uniform variables. `reflected` turns either `u` into `1 - u`, which gives the rotations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PairCopula {
    Independence,
    Gaussian { rho: f64 },
    Student(Box<StudentPair>),
    Clayton { theta: f64, reflected: [bool; 2] },
    Gumbel { theta: f64, reflected: [bool; 2] },
    Frank { theta: f64, reflected: [bool; 2] },
    Joe { theta: f64, reflected: [bool; 2] },
    Nonparametric(Box<Grid>),
}

/// The log density, and the conditional scores that were asked for.
pub(super) type Evaluation = (Lanes, [Lanes; 2]);

impl PairCopula {
    pub fn student(rho: f64, nu: f64) -> Self {
        Self::Student(Box::new(StudentPair::new(rho, nu)))
    }

    pub(super) fn evaluate(&self, [a, b]: [Lanes; 2], wanted: [bool; 2]) -> Evaluation {
        match *self {
            Self::Independence => (Lanes::default(), [a, b]),
            Self::Gaussian { rho } => {
                let precision = (1.0 - rho * rho).sqrt().recip();
                let (first, second) = ((a - b * rho) * precision, (b - a * rho) * precision);
                ((a - first) * (a + first) * 0.5 + precision.ln(), [first, second])
            }
            Self::Student(ref pair) => pair.evaluate([a, b], wanted),
            Self::Clayton { theta, reflected } => evaluate_rotated(Clayton(theta), reflected, [a, b], wanted),
            Self::Gumbel { theta, reflected } => evaluate_rotated(Gumbel(theta), reflected, [a, b], wanted),
            Self::Frank { theta, reflected } => evaluate_rotated(Frank(theta), reflected, [a, b], wanted),
            Self::Joe { theta, reflected } => evaluate_rotated(Joe(theta), reflected, [a, b], wanted),
            Self::Nonparametric(ref grid) => grid.evaluate([a, b], wanted),
        }
    }

    /// The score of variable `side` whose score given `other` is `conditional`.
    pub(super) fn invert(&self, side: usize, conditional: Lanes, other: Lanes) -> Lanes {
        match *self {
            Self::Independence => conditional,
            Self::Gaussian { rho } => conditional * (1.0 - rho * rho).sqrt() + other * rho,
            Self::Student(ref pair) => pair.invert(conditional, other),
            Self::Clayton { theta, reflected } => invert_rotated(Clayton(theta), reflected, side, conditional, other),
            Self::Gumbel { theta, reflected } => invert_rotated(Gumbel(theta), reflected, side, conditional, other),
            Self::Frank { theta, reflected } => invert_rotated(Frank(theta), reflected, side, conditional, other),
            Self::Joe { theta, reflected } => invert_rotated(Joe(theta), reflected, side, conditional, other),
            Self::Nonparametric(ref grid) => grid.invert(side, conditional, other),
        }
    }

    pub fn family(&self) -> Family {
        match self {
            Self::Independence => Family::Independence,
            Self::Gaussian { .. } => Family::Gaussian,
            Self::Student(_) => Family::Student,
            Self::Clayton { .. } => Family::Clayton,
            Self::Gumbel { .. } => Family::Gumbel,
            Self::Frank { .. } => Family::Frank,
            Self::Joe { .. } => Family::Joe,
            Self::Nonparametric(_) => Family::Nonparametric,
        }
    }

    /// Kendall's tau: exact for the elliptical families, and by quadrature for the others.
    pub fn tau(&self) -> f64 {
        match self {
            Self::Independence => 0.0,
            Self::Gaussian { rho } => FRAC_2_PI * rho.asin(),
            Self::Student(pair) => FRAC_2_PI * pair.rho.asin(),
            _ => self.tau_by_quadrature(),
        }
    }

    fn tau_by_quadrature(&self) -> f64 {
        // Tau is 1 - 4 ∫∫ h(u|v) h(v|u) du dv; the midpoint rule is applied to the scores.
        let (cells, width) = (128, 1.0 / 16.0);
        let scores: Vec<f64> = (0..cells).map(|cell| (f64::from(cell) + 0.5) * width - 4.0).collect();
        let mut integral = 0.0;
        for a in scores.chunks(WIDTH).map(Lanes::load) {
            for b in scores.iter().map(|&score| Lanes([score; WIDTH])) {
                let (_, [first, second]) = self.evaluate([a, b], [true; 2]);
                let terms = first.map(normal_cdf) * second.map(normal_cdf) * ((a * a + b * b) * -0.5).exp();
                integral += terms.0.iter().filter(|term| term.is_finite()).sum::<f64>();
            }
        }
        1.0 - 4.0 * integral * width * width / (2.0 * PI)
    }

    /// Rough nanoseconds to evaluate one point.
    pub fn cost(&self) -> f64 {
        match self.family() {
            Family::Independence => 0.0,
            Family::Gaussian => 1.5,
            _ => 70.0,
        }
    }
}

impl fmt::Display for PairCopula {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Independence => write!(formatter, "independence"),
            Self::Nonparametric(_) => write!(formatter, "nonparametric"),
            Self::Gaussian { rho } => write!(formatter, "Gaussian({rho:.2})"),
            Self::Student(ref pair) => write!(formatter, "Student({:.2}, {:.1})", pair.rho, pair.margin.nu),
            Self::Clayton { theta, reflected }
            | Self::Gumbel { theta, reflected }
            | Self::Frank { theta, reflected }
            | Self::Joe { theta, reflected } => {
                let rotation = [["", " 270°"], [" 90°", " 180°"]][usize::from(reflected[0])][usize::from(reflected[1])];
                write!(formatter, "{:?}({theta:.2}){rotation}", self.family())
            }
        }
    }
}

pub(super) fn if_wanted(wanted: [bool; 2], compute: impl Fn(usize) -> Lanes) -> [Lanes; 2] {
    [0, 1].map(|side| if wanted[side] { compute(side) } else { Lanes::default() })
}

pub(super) fn reflect(score: Lanes, reflected: bool) -> Lanes {
    if reflected { -score } else { score }
}

fn evaluate_rotated<F: Archimedean>(
    family: F,
    reflected: [bool; 2],
    scores: [Lanes; 2],
    wanted: [bool; 2],
) -> Evaluation {
    let inputs = [0, 1].map(|side| F::prepare(reflect(scores[side], reflected[side])));
    let conditionals =
        if_wanted(wanted, |side| reflect(family.condition(inputs[side], inputs[1 - side]), reflected[side]));
    (family.log_density(inputs[0], inputs[1]), conditionals)
}

fn invert_rotated<F: Archimedean>(
    family: F,
    reflected: [bool; 2],
    side: usize,
    conditional: Lanes,
    other: Lanes,
) -> Lanes {
    let other = F::prepare(reflect(other, reflected[1 - side]));
    reflect(family.invert(reflect(conditional, reflected[side]), other), reflected[side])
}

//! The nonparametric pair copula: a density that is bilinear between knots, with exactly uniform margins.
//!
//! The heights come from local log-quadratic likelihood on the normal scores (Geenens, Charpentier and Paindaveine
//! 2017), which follows a curved ridge such as a banana's.

use std::array::from_fn;
use std::sync::LazyLock;

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::lanes::{Column, Lanes, WIDTH};
use super::pair::{Evaluation, if_wanted};
use crate::math::special::normal_cdf;

/// Knots on each axis: 0, 1, and between them probabilities whose scores are `SPACING` apart.
const KNOTS: usize = 47;
const SPACING: f64 = 0.16;
/// The share of the independence copula, which keeps every height positive.
const FLOOR: f64 = 1e-3;
const BANDWIDTHS: [f64; 3] = [0.25, 0.45, 0.8];
/// Points' worth of independence added to the sample, which steadies the fit where data are sparse.
const PSEUDO_POINTS: f64 = 2.0;

fn knot_score(knot: usize) -> f64 {
    (knot as f64 - (KNOTS / 2) as f64) * SPACING
}

static EDGES: LazyLock<[f64; KNOTS]> = LazyLock::new(|| {
    let mut edges = from_fn(|knot| normal_cdf(knot_score(knot)));
    (edges[0], edges[KNOTS - 1]) = (0.0, 1.0);
    edges
});

/// Where a score falls, counted from the nearer end so that the tail keeps its accuracy.
#[derive(Clone, Copy)]
struct Position {
    from_top: bool,
    cell: usize,
    fraction: f64,
}

impl Position {
    fn of(scores: Lanes) -> [Self; WIDTH] {
        let tails = scores.smaller_tail();
        from_fn(|lane| {
            let cell = (((KNOTS / 2) as f64 - scores.0[lane].abs() / SPACING) as usize).min(KNOTS / 2 - 1);
            Self { from_top: scores.0[lane] > 0.0, cell, fraction: (tails.0[lane] - EDGES[cell]) / width(cell) }
        })
    }

    fn knots(self) -> [usize; 2] {
        [self.cell, self.cell + 1].map(|step| counted(self.from_top, step))
    }

    fn blend(self, value: impl Fn(usize) -> f64) -> f64 {
        let [outer, inner] = self.knots().map(value);
        outer + self.fraction * (inner - outer)
    }
}

fn counted(from_top: bool, step: usize) -> usize {
    if from_top { KNOTS - 1 - step } else { step }
}

fn width(cell: usize) -> f64 {
    EDGES[cell + 1] - EDGES[cell]
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    /// For each variable, a column for each knot of the other. The second is the first's transpose.
    heights: [DMatrix<f64>; 2],
    /// The integrals of those columns up to each knot.
    masses: [DMatrix<f64>; 2],
}

impl Grid {
    /// The fit, with the log likelihood that it can expect on fresh data.
    pub(super) fn fit(a: &Column, b: &Column) -> (Self, f64) {
        let points: Vec<[f64; 2]> = a.values().zip(b.values()).map(Into::into).collect();
        // Halves rather than alternate points, because draws from a chain resemble their neighbours.
        let halves: [&[[f64; 2]]; 2] = points.split_at(points.len() / 2).into();
        let counts = halves.map(bin);
        let [rows, columns] = [a, b].map(|column| column.chunks.iter().copied().flat_map(Position::of));
        let positions: Vec<[Position; 2]> = rows.zip(columns).take(points.len()).map(Into::into).collect();
        let positions: [&[[Position; 2]]; 2] = positions.split_at(points.len() / 2).into();
        let (mut bandwidth, mut best) = (BANDWIDTHS[0], f64::NEG_INFINITY);
        for candidate in BANDWIDTHS {
            let held_out = |half: usize| {
                let heights = smooth(&counts[1 - half], candidate);
                positions[half].iter().map(|&[a, b]| height_at(&heights, a, b).ln()).sum::<f64>()
            };
            let score = held_out(0) + held_out(1);
            if score < best {
                break;
            }
            (bandwidth, best) = (candidate, score);
        }
        let heights = smooth(&(&counts[0] + &counts[1]), 0.93 * bandwidth);
        let heights = [heights.clone(), heights.transpose()];
        (Self { masses: heights.each_ref().map(integrate), heights }, best)
    }

    pub(super) fn evaluate(&self, scores: [Lanes; 2], wanted: [bool; 2]) -> Evaluation {
        let positions = scores.map(Position::of);
        let conditionals = if_wanted(wanted, |side| {
            let near = Lanes(from_fn(|lane| self.tail_mass(side, positions[side][lane], positions[1 - side][lane])));
            let score = Lanes::from_tails([near, -near + 1.0]);
            (-scores[side]).pick(-score, score)
        });
        (Lanes(from_fn(|lane| height_at(&self.heights[0], positions[0][lane], positions[1][lane]))).ln(), conditionals)
    }

    /// The conditional mass between an end and the knot `steps` from it.
    fn mass(&self, side: usize, from_top: bool, steps: usize, other: Position) -> f64 {
        let masses = &self.masses[side];
        match from_top {
            true => other.blend(|column| masses[(KNOTS - 1, column)] - masses[(KNOTS - 1 - steps, column)]),
            false => other.blend(|column| masses[(steps, column)]),
        }
    }

    /// The conditional density at the outer and the inner end of a cell.
    fn cell_heights(&self, side: usize, from_top: bool, cell: usize, other: Position) -> [f64; 2] {
        [cell, cell + 1].map(|step| other.blend(|column| self.heights[side][(counted(from_top, step), column)]))
    }

    fn tail_mass(&self, side: usize, Position { from_top, cell, fraction }: Position, other: Position) -> f64 {
        let [outer, inner] = self.cell_heights(side, from_top, cell, other);
        self.mass(side, from_top, cell, other) + width(cell) * fraction * (outer + 0.5 * fraction * (inner - outer))
    }

    pub(super) fn invert(&self, side: usize, conditional: Lanes, other: Lanes) -> Lanes {
        let (goals, others) = (conditional.smaller_tail(), Position::of(other));
        let near = Lanes(from_fn(|lane| {
            let (from_top, goal, other) = (conditional.0[lane] > 0.0, goals.0[lane], others[lane]);
            let (mut cell, mut span) = (0, KNOTS - 1);
            while span > 1 {
                let half = span / 2;
                cell += if self.mass(side, from_top, cell + half, other) <= goal { half } else { 0 };
                span -= half;
            }
            let [outer, inner] = self.cell_heights(side, from_top, cell, other);
            let left = (goal - self.mass(side, from_top, cell, other)) / width(cell);
            EDGES[cell] + width(cell) * 2.0 * left / (outer + (outer * outer + 2.0 * left * (inner - outer)).sqrt())
        }));
        let score = Lanes::from_tails([near, -near + 1.0]);
        (-conditional).pick(-score, score)
    }
}

fn height_at(heights: &DMatrix<f64>, a: Position, b: Position) -> f64 {
    a.blend(|row| b.blend(|column| heights[(row, column)]))
}

/// Shares each point between the four knots around it.
fn bin(points: &[[f64; 2]]) -> DMatrix<f64> {
    let mut counts = DMatrix::zeros(KNOTS, KNOTS);
    for point in points {
        let [row, column] = point.map(|score| (score / SPACING + (KNOTS / 2) as f64).clamp(0.0, KNOTS as f64 - 1.001));
        let shares = |place: f64| [(place as usize, 1.0 - place % 1.0), (place as usize + 1, place % 1.0)];
        for (row, row_share) in shares(row) {
            for (column, column_share) in shares(column) {
                counts[(row, column)] += row_share * column_share;
            }
        }
    }
    counts
}

/// The copula's heights. With a Gaussian window, the local fit has a closed form in the window's moments.
fn smooth(counts: &DMatrix<f64>, bandwidth: f64) -> DMatrix<f64> {
    let normal = DVector::from_fn(KNOTS, |knot, _| (-0.5 * knot_score(knot).powi(2)).exp());
    let counts = counts + &normal * normal.transpose() * (PSEUDO_POINTS / normal.sum().powi(2));
    let window: [f64; KNOTS] = from_fn(|gap| (-0.5 * (gap as f64 * SPACING / bandwidth).powi(2)).exp() + 1e-100);
    let kernels = [0, 1, 2].map(|power| {
        DMatrix::from_fn(KNOTS, KNOTS, |from, to| {
            window[from.abs_diff(to)] * (knot_score(from) - knot_score(to)).powi(power)
        })
    });
    let halfway = kernels.each_ref().map(|kernel| kernel.transpose() * &counts);
    let [mass, a, b, aa, ab, bb] =
        [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)].map(|(i, j)| &halfway[i] * &kernels[j]);
    let heights = DMatrix::from_fn(KNOTS, KNOTS, |row, column| {
        let cell = (row, column);
        let mass = mass[cell];
        let [a, b, aa, ab, bb] = [&a, &b, &aa, &ab, &bb].map(|moment| moment[cell] / mass);
        // A window with few points in it has too small a spread, so it borrows some.
        let borrowed = bandwidth * bandwidth * 0.3 / (1.0 + mass);
        let (aa, ab, bb) = (aa - a * a + borrowed, ab - a * b, bb - b * b + borrowed);
        let determinant = aa * bb - ab * ab;
        let distance = (bb * a * a - 2.0 * ab * a * b + aa * b * b) / determinant;
        mass * ((-0.5 * distance).exp() + 1e-30) / (determinant.sqrt() * normal[row] * normal[column])
    });
    with_uniform_margins(heights)
}

/// Scales rows and columns towards uniform margins, then makes them exact by adding what each still lacks.
fn with_uniform_margins(mut heights: DMatrix<f64>) -> DMatrix<f64> {
    let weights = DVector::from_fn(KNOTS, |knot, _| 0.5 * (EDGES[(knot + 1).min(KNOTS - 1)] - EDGES[knot.max(1) - 1]));
    let (mut rows, mut columns) = (weights.clone(), weights.clone());
    for _ in 0..30 {
        rows = weights.component_div(&(&heights * &columns));
        columns = weights.component_div(&heights.tr_mul(&rows));
    }
    // The columns are now exact, and no row may be left with too much.
    let excess = (&heights * &columns).component_mul(&rows).component_div(&weights).map(|sum| sum.max(1.0));
    let rows = rows.component_div(&weights).component_div(&excess) * (1.0 - FLOOR);
    heights.component_mul_assign(&(rows * columns.component_div(&weights).transpose()));
    let [row_lack, column_lack] = [&heights * &weights, heights.tr_mul(&weights)].map(|sums| sums.map(|sum| 1.0 - sum));
    heights + &row_lack * column_lack.transpose() / row_lack.dot(&weights)
}

fn integrate(heights: &DMatrix<f64>) -> DMatrix<f64> {
    let mut masses = DMatrix::zeros(KNOTS, KNOTS);
    for column in 0..KNOTS {
        for cell in 0..KNOTS - 1 {
            let mean = 0.5 * (heights[(cell, column)] + heights[(cell + 1, column)]);
            masses[(cell + 1, column)] = masses[(cell, column)] + width(cell) * mean;
        }
    }
    masses
}

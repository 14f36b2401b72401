//! A whole distribution: optional whitening, then margins, then a vine.

use nalgebra::DMatrix;
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::VineError;
use super::lanes::{Column, Lanes, WIDTH};
use super::margin::{Margin, MarginFamily};
use super::pair::PairCopula;
use super::select::VineOptions;
use super::structure::Vine;

const LEAST_POINTS: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FitOptions {
    pub whiten: bool,
    /// Each margin takes the best of these.
    pub margins: Vec<MarginFamily>,
    pub vine: VineOptions,
}

impl Default for FitOptions {
    fn default() -> Self {
        let margins =
            vec![MarginFamily::Normal, MarginFamily::Student, MarginFamily::SinhArcsinh, MarginFamily::Kernel];
        Self { whiten: false, margins, vine: VineOptions::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VineDistribution {
    whitening: Option<Whitening>,
    margins: Vec<Margin>,
    vine: Vine,
}

/// A linear map to uncorrelated coordinates that stay as close as they can to the standardised originals, so that
/// each keeps its own skew.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Whitening {
    mean: Vec<f64>,
    forward: DMatrix<f64>,
    backward: DMatrix<f64>,
    log_determinant: f64,
}

impl Whitening {
    /// `points` has a column for each point, and is whitened in place.
    fn fit(points: &mut DMatrix<f64>) -> Result<Self, VineError> {
        let mean = points.column_mean();
        points.column_iter_mut().for_each(|mut point| point -= &mean);
        let covariance = &*points * points.transpose() / points.ncols() as f64;
        let deviations = covariance.diagonal().map(f64::sqrt);
        if let Some(coordinate) = deviations.iter().position(|deviation| !deviation.is_normal()) {
            return Err(VineError::Degenerate(coordinate));
        }
        let eigen = covariance.component_div(&(&deviations * deviations.transpose())).symmetric_eigen();
        let roots = eigen.eigenvalues.map(|value| value.max(1e-14).sqrt());
        let with_diagonal =
            |diagonal| &eigen.eigenvectors * DMatrix::from_diagonal(&diagonal) * eigen.eigenvectors.transpose();
        let forward = with_diagonal(roots.map(f64::recip)) * DMatrix::from_diagonal(&deviations.map(f64::recip));
        let log_determinant = -roots.iter().chain(&deviations).map(|factor| factor.ln()).sum::<f64>();
        let backward = DMatrix::from_diagonal(&deviations) * with_diagonal(roots);
        *points = &forward * &*points;
        Ok(Self { mean: mean.data.into(), forward, backward, log_determinant })
    }
}

fn multiply(matrix: &DMatrix<f64>, input: &[Lanes], output: &mut [Lanes]) {
    for (row, result) in matrix.row_iter().zip(output) {
        *result = row.iter().zip(input).fold(Lanes::default(), |sum, (&entry, &lanes)| sum + lanes * entry);
    }
}

impl VineDistribution {
    #[cfg(feature = "internal")]
    pub fn new(margins: Vec<Margin>, vine: Vine) -> Self {
        assert_eq!(margins.len(), vine.dimension(), "one margin for each variable");
        Self { whitening: None, margins, vine }
    }

    /// Fits to points laid end to end, which may repeat.
    pub fn fit(points: &[f64], dimension: usize, options: &FitOptions) -> Result<Self, VineError> {
        let (found, needed) = (points.len() / dimension.max(1), LEAST_POINTS + dimension * usize::from(options.whiten));
        if found < needed {
            return Err(VineError::TooFewPoints { needed, found });
        }
        let mut points = DMatrix::from_column_slice(dimension, found, points);
        let whitening = options.whiten.then(|| Whitening::fit(&mut points)).transpose()?;
        let (mut margins, mut scores) = (Vec::new(), Vec::new());
        for (coordinate, row) in points.row_iter().enumerate() {
            let values: Vec<f64> = row.iter().copied().collect();
            let margin = Margin::fit(&values, &options.margins).ok_or(VineError::Degenerate(coordinate))?;
            scores.push(Column::new(&values).map(|x| margin.evaluate(x).0).values().collect());
            margins.push(margin);
        }
        Ok(Self { whitening, margins, vine: Vine::fit(&scores, &options.vine)? })
    }

    pub fn dimension(&self) -> usize {
        self.margins.len()
    }

    /// Fills `points`, laid end to end, and the log density of each.
    pub fn draw(&self, rng: &mut impl Rng, points: &mut [f64], log_densities: &mut [f64]) {
        let dimension = self.dimension();
        let (mut slots, mut values) = (self.vine.workspace(), vec![Lanes::default(); dimension]);
        for (points, log_densities) in points.chunks_mut(WIDTH * dimension).zip(log_densities.chunks_mut(WIDTH)) {
            for slot in &mut slots[..dimension] {
                slot.0[..log_densities.len()].fill_with(|| rng.sample(StandardNormal));
            }
            let mut log_density = self.vine.correlate(&mut slots);
            for ((margin, &score), value) in self.margins.iter().zip(&slots).zip(&mut values) {
                *value = margin.value(score);
                log_density = log_density + margin.evaluate(*value).1;
            }
            if let Some(whitening) = &self.whitening {
                multiply(&whitening.backward, &values, &mut slots);
                (0..dimension).for_each(|index| values[index] = slots[index] + whitening.mean[index]);
            }
            for (lane, point) in points.chunks_exact_mut(dimension).enumerate() {
                point.iter_mut().zip(&values).for_each(|(x, value)| *x = value.0[lane]);
            }
            self.store(log_density, log_densities);
        }
    }

    /// The log densities at points laid end to end.
    pub fn log_densities(&self, points: &[f64], log_densities: &mut [f64]) {
        let dimension = self.dimension();
        let (mut slots, mut values) = (self.vine.workspace(), vec![Lanes::default(); dimension]);
        for (points, log_densities) in points.chunks(WIDTH * dimension).zip(log_densities.chunks_mut(WIDTH)) {
            for (index, value) in values.iter_mut().enumerate() {
                value.0 = std::array::from_fn(|lane| points[lane.min(log_densities.len() - 1) * dimension + index]);
            }
            if let Some(whitening) = &self.whitening {
                (0..dimension).for_each(|index| slots[index] = values[index] - whitening.mean[index]);
                multiply(&whitening.forward, &slots, &mut values);
            }
            let mut log_density = Lanes::default();
            for ((margin, &value), slot) in self.margins.iter().zip(&values).zip(&mut slots) {
                let (score, term) = margin.evaluate(value);
                (*slot, log_density) = (score, log_density + term);
            }
            self.store(log_density + self.vine.log_density(&mut slots), log_densities);
        }
    }

    fn store(&self, log_density: Lanes, log_densities: &mut [f64]) {
        let log_determinant = self.whitening.as_ref().map_or(0.0, |whitening| whitening.log_determinant);
        // Formulas overflow only where a conditional probability underflows, and no draw lands there.
        for (result, value) in log_densities.iter_mut().zip(log_density.0) {
            *result = if value.is_finite() { value + log_determinant } else { f64::NEG_INFINITY };
        }
    }

    /// Rough nanoseconds to draw a point with its density.
    pub fn cost(&self) -> f64 {
        let whitening = self.whitening.as_ref().map_or(0.0, |whitening| 0.2 * whitening.forward.len() as f64);
        whitening + self.margins.iter().map(Margin::cost).sum::<f64>() + 2.0 * self.vine.cost()
    }

    pub fn outline(&self) -> Outline {
        let edges = self.vine.trees().iter().flatten().filter(|edge| edge.copula != PairCopula::Independence);
        let edges = edges.map(|edge| EdgeOutline {
            tree: edge.given.len() + 1,
            variables: edge.variables,
            given: edge.given.clone(),
            label: edge.copula.to_string(),
            tau: edge.copula.tau(),
        });
        Outline {
            whitened: self.whitening.is_some(),
            margins: self.margins.iter().map(Margin::to_string).collect(),
            edges: edges.collect(),
        }
    }
}

/// A fitted vine as a report shows it.
pub struct Outline {
    pub whitened: bool,
    pub margins: Vec<String>,
    /// The edges that are not independent.
    pub edges: Vec<EdgeOutline>,
}

pub struct EdgeOutline {
    /// From 1.
    pub tree: usize,
    /// Coordinates, from 0.
    pub variables: [usize; 2],
    pub given: Vec<usize>,
    /// The family with its parameters and rotation.
    pub label: String,
    pub tau: f64,
}

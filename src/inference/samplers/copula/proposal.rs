//! A vine with a heavy-tailed part, for all coordinates or for one block of them.

use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::settings::Recipe;
use crate::inference::gaussian::Gaussian;
use crate::inference::samplers::parts::independence::Proposal;
use crate::inference::samplers::parts::student_mixture::{Scratch, StudentMixture};
use crate::inference::samplers::sampler::Description;
use crate::inference::vine::{FitOptions, Outline, VineDistribution};
use crate::interface::density::Rng;
use crate::interface::facts::Facts;
use crate::math::log_sums::log_add_exp;

/// Unless the user says otherwise, more coordinates than this are split into blocks of half as many.
const LARGEST_BLOCK: usize = 50;
/// In more dimensions than this a vine is not tried without whitening, as it would need too many trees.
const UNWHITENED_DIMENSIONS: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
pub struct VineProposal {
    vine: VineDistribution,
    heavy: StudentMixture,
    heavy_share: f64,
}

impl VineProposal {
    /// `None` if the points do not span their space.
    fn fit(points: &[f64], dimension: usize, recipe: &Recipe) -> Option<Self> {
        let mut cover = Gaussian::fit(points, dimension)?;
        cover.factor *= 1.0 + 0.5 / (dimension as f64).sqrt();
        let candidate = |whiten: bool| {
            let vine = VineDistribution::fit(points, dimension, &FitOptions { whiten, ..recipe.fit.clone() }).ok()?;
            let mut log_densities = vec![0.0; points.len() / dimension];
            vine.log_densities(points, &mut log_densities);
            Some((log_densities.iter().map(|value| value.max(-1e3)).sum::<f64>(), vine))
        };
        let is_tried = |&whiten: &bool| {
            recipe.whiten.map_or(whiten || dimension <= UNWHITENED_DIMENSIONS, |given| given == whiten)
        };
        let (_, vine) =
            [true, false].into_iter().filter(is_tried).filter_map(candidate).max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(Self { vine, heavy: StudentMixture::around(cover, 4), heavy_share: recipe.heavy_share })
    }

    pub fn log_density(&self, point: &[f64], scratch: &mut Scratch) -> f64 {
        let mut copula = [0.0];
        self.vine.log_densities(point, &mut copula);
        self.mix(copula[0], point, scratch)
    }

    fn mix(&self, copula: f64, point: &[f64], scratch: &mut Scratch) -> f64 {
        log_add_exp(
            copula + (1.0 - self.heavy_share).ln(),
            self.heavy.log_density(point, scratch) + self.heavy_share.ln(),
        )
    }
}

impl Proposal for VineProposal {
    fn draw(&self, rng: &mut Rng, points: &mut [f64], log_densities: &mut [f64]) {
        let (dimension, mut scratch) = (self.vine.dimension(), Scratch::default());
        self.vine.draw(rng, points, log_densities);
        let replaced: Vec<usize> = (0..log_densities.len()).filter(|_| rng.random_bool(self.heavy_share)).collect();
        let (mut heavy_points, mut copula) = (vec![0.0; replaced.len() * dimension], vec![0.0; replaced.len()]);
        self.heavy.fill(rng, &mut heavy_points);
        self.vine.log_densities(&heavy_points, &mut copula);
        for ((index, point), copula) in replaced.into_iter().zip(heavy_points.chunks_exact(dimension)).zip(copula) {
            points[index * dimension..][..dimension].copy_from_slice(point);
            log_densities[index] = copula;
        }
        for (point, log_density) in points.chunks_exact(dimension).zip(log_densities) {
            *log_density = self.mix(*log_density, point, &mut scratch);
        }
    }

    fn cost(&self) -> f64 {
        self.vine.cost() + self.heavy.cost() + 30.0
    }

    fn describe(&self) -> Description {
        let coordinates: Vec<usize> = (0..self.vine.dimension()).collect();
        describe_vines([(self, &coordinates[..])].into_iter()).setting("r1", 1.0 - self.heavy_share).setting("r2", 0.0)
    }
}

/// The margins and dependent edges of each block's vine, with the coordinates numbered from 1.
pub fn describe_vines<'a>(vines: impl Iterator<Item = (&'a VineProposal, &'a [usize])>) -> Description {
    let (mut margins, mut edges) = (Vec::new(), Vec::new());
    for (block, (proposal, coordinates)) in vines.enumerate() {
        let Outline { whitened, margins: families, edges: pairs } = proposal.vine.outline();
        let numbered =
            |variables: &[usize]| variables.iter().map(|&variable| coordinates[variable] + 1).collect::<Vec<_>>();
        margins.extend(coordinates.iter().zip(families).map(|(coordinate, family)| {
            json!({ "coordinate": coordinate + 1, "block": block + 1, "whitened": whitened, "family": family })
        }));
        edges.extend(pairs.iter().map(|edge| {
            let (pair, given) = (numbered(&edge.variables), numbered(&edge.given));
            json!({ "tree": edge.tree, "pair": pair, "given": given, "family": edge.label, "tau": edge.tau })
        }));
    }
    Description::default().finding("margins", margins).finding("vine", edges)
}

/// Coordinates that are proposed together. The vine describes what is left of them after a linear regression on all
/// the others, so that a block follows the rest of the state.
#[derive(Clone, Serialize, Deserialize)]
pub struct Block {
    pub coordinates: Vec<usize>,
    /// From a point to the block's residuals. `None` for a block that holds every coordinate.
    to_residuals: Option<DMatrix<f64>>,
    pub proposal: VineProposal,
}

impl Block {
    /// The model's `@block`s and then the other coordinates, each split if it is too large.
    pub fn layout(facts: &Facts, recipe: &Recipe) -> Vec<Vec<usize>> {
        let mut rest: Vec<usize> = (0..facts.dimension).collect();
        if !recipe.uses_blocks {
            return vec![rest];
        }
        let mut groups: Vec<Vec<usize>> = facts.blocks.iter().map(|block| block.coordinates.clone()).collect();
        rest.retain(|coordinate| !groups.iter().any(|group| group.contains(coordinate)));
        groups.push(rest);
        let size = |group: &[usize]| {
            recipe.block_size.unwrap_or(if group.len() > LARGEST_BLOCK { LARGEST_BLOCK / 2 } else { LARGEST_BLOCK })
        };
        groups.iter().flat_map(|group| group.chunks(size(group)).map(<[usize]>::to_vec)).collect()
    }

    /// `None` if the points do not span their space.
    pub fn fit_all(points: &[f64], layout: &[Vec<usize>], recipe: &Recipe) -> Option<Vec<Self>> {
        let dimension = layout.iter().map(Vec::len).sum();
        if layout.len() == 1 {
            let proposal = VineProposal::fit(points, dimension, recipe)?;
            return Some(vec![Self { coordinates: (0..dimension).collect(), to_residuals: None, proposal }]);
        }
        let inverse = Gaussian::fit(points, dimension)?
            .factor
            .solve_lower_triangular(&DMatrix::identity(dimension, dimension))?;
        let (precision, points) =
            (inverse.tr_mul(&inverse), DMatrix::from_column_slice(dimension, points.len() / dimension, points));
        let fit = |coordinates: &Vec<usize>| {
            let rows = precision.select_rows(coordinates);
            let to_residuals = rows.select_columns(coordinates).cholesky()?.solve(&rows);
            let proposal = VineProposal::fit((&to_residuals * &points).as_slice(), coordinates.len(), recipe)?;
            Some(Self { coordinates: coordinates.clone(), to_residuals: Some(to_residuals), proposal })
        };
        layout.par_iter().map(fit).collect()
    }

    pub fn is_whole(&self) -> bool {
        self.to_residuals.is_none()
    }

    pub fn residuals(&self, point: &[f64]) -> Vec<f64> {
        self.to_residuals
            .as_ref()
            .map_or_else(|| point.to_vec(), |map| (map * DVector::from_column_slice(point)).data.into())
    }

    /// `point`, whose residuals are `from`, with the block moved so that they are `to`.
    pub fn moved(&self, point: &[f64], from: &[f64], to: &[f64]) -> Vec<f64> {
        let mut point = point.to_vec();
        self.coordinates.iter().zip(from.iter().zip(to)).for_each(|(&index, (from, to))| point[index] += to - from);
        point
    }
}

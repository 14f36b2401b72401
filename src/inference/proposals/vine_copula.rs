//! A vine with a heavy-tailed part.

use rand::RngExt;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::gaussian::Gaussian;
use super::student::{Scratch, StudentMixture};
use super::vine::{FitOptions, Outline, VineDistribution};
use crate::inference::drivers::Description;
use crate::interface::density::Rng;
use crate::math::log_sums::log_add_exp;

/// In more dimensions than this a vine is not tried without whitening, as it would need too many trees.
const UNWHITENED_DIMENSIONS: usize = 8;

/// How a vine is fitted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VineRecipe {
    pub fit: FitOptions,
    /// Unless given, whichever fits better.
    pub whiten: Option<bool>,
    /// The share of the heavy-tailed part.
    pub heavy_share: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct VineCopula {
    vine: VineDistribution,
    heavy: StudentMixture,
    pub heavy_share: f64,
}

impl VineCopula {
    /// `None` if the points do not span their space.
    pub fn fit(points: &[f64], dimension: usize, recipe: &VineRecipe) -> Option<Self> {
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

    pub fn log_density(&self, point: &[f64]) -> f64 {
        let mut copula = [0.0];
        self.vine.log_densities(point, &mut copula);
        self.mix(copula[0], point, &mut Scratch::default())
    }

    fn mix(&self, copula: f64, point: &[f64], scratch: &mut Scratch) -> f64 {
        log_add_exp(
            copula + (1.0 - self.heavy_share).ln(),
            self.heavy.log_density(point, scratch) + self.heavy_share.ln(),
        )
    }

    pub fn draw(&self, rng: &mut Rng, points: &mut [f64], log_densities: &mut [f64]) {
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

    pub fn cost(&self) -> f64 {
        self.vine.cost() + self.heavy.cost() + 30.0
    }
}

/// The margins and dependent edges of each block's vine, with the coordinates numbered from 1.
pub fn describe_vines<'a>(vines: impl Iterator<Item = (&'a VineCopula, &'a [usize])>) -> Description {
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

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use serde::Deserialize;

use super::lanes::{Column, Lanes, WIDTH};
use super::margin::normal_log_density;
use super::pair::PairCopula;
use super::pair_fit::fit_pair;
use super::structure::Edge;
use super::*;
use crate::interface::density::Rng;
use crate::math::special::{normal_cdf, normal_quantile};

/// pyvinecopulib's values, from scripts/vine_reference.py.
#[derive(Deserialize)]
struct Reference {
    pairs: Vec<PairCase>,
    vine: VineCase,
}

#[derive(Deserialize)]
struct PairCase {
    family: Family,
    rotation: u32,
    parameters: Vec<f64>,
    tau: f64,
    /// u, v, the density, h(u | v) and h(v | u).
    rows: Vec<[f64; 5]>,
}

type EdgeCase = (usize, usize, Vec<usize>, usize);

#[derive(Deserialize)]
struct VineCase {
    trees: Vec<Vec<EdgeCase>>,
    points: Vec<Vec<f64>>,
    densities: Vec<f64>,
}

fn reference() -> Reference {
    serde_json::from_str(include_str!("reference.json")).unwrap()
}

impl PairCase {
    fn copula(&self) -> PairCopula {
        let (theta, reflected) = (self.parameters[0], [matches!(self.rotation, 90 | 180), self.rotation >= 180]);
        match self.family {
            Family::Gaussian => PairCopula::Gaussian { rho: theta },
            Family::Student => PairCopula::student(theta, self.parameters[1]),
            Family::Clayton => PairCopula::Clayton { theta, reflected },
            Family::Gumbel => PairCopula::Gumbel { theta, reflected },
            Family::Joe => PairCopula::Joe { theta, reflected },
            _ => PairCopula::Frank { theta: theta.abs(), reflected: [theta < 0.0, false] },
        }
    }
}

fn with_normal_margins(dimension: usize, trees: Vec<Vec<Edge>>) -> VineDistribution {
    VineDistribution::new(vec![Margin::normal(0.0, 1.0); dimension], Vine::new(dimension, trees).unwrap())
}

fn reference_vine() -> VineDistribution {
    let Reference { pairs, vine } = reference();
    let edge = |(a, b, given, pair): EdgeCase| Edge { variables: [a, b], given, copula: pairs[pair].copula() };
    with_normal_margins(6, vine.trees.into_iter().map(|tree| tree.into_iter().map(edge).collect()).collect())
}

fn draw(distribution: &VineDistribution, count: usize, seed: u64) -> (Vec<f64>, Vec<f64>) {
    let (mut points, mut log_densities) = (vec![0.0; count * distribution.dimension()], vec![0.0; count]);
    distribution.draw(&mut Rng::seed_from_u64(seed), &mut points, &mut log_densities);
    (points, log_densities)
}

fn evaluate(distribution: &VineDistribution, points: &[f64]) -> Vec<f64> {
    let mut log_densities = vec![0.0; points.len() / distribution.dimension()];
    distribution.log_densities(points, &mut log_densities);
    log_densities
}

fn columns(points: &[f64]) -> [Column; 2] {
    [0, 1].map(|side| Column::new(&points.iter().skip(side).step_by(2).copied().collect::<Vec<_>>()))
}

/// Points whose first coordinate follows the square of the second, with their exact log densities.
fn banana(count: usize, seed: u64) -> (Vec<f64>, Vec<f64>) {
    let mut rng = Rng::seed_from_u64(seed);
    let noise: Vec<[f64; 2]> = (0..count).map(|_| [(); 2].map(|()| rng.sample(StandardNormal))).collect();
    let log_density = |[a, b]: &[f64; 2]| -0.5 * (a * a + b * b) - (0.4 * std::f64::consts::TAU).ln();
    (noise.iter().flat_map(|[a, b]| [0.4 * a - b * b, *b]).collect(), noise.iter().map(log_density).collect())
}

fn every_pair() -> Vec<PairCopula> {
    let [a, b] = columns(&banana(1000, 1).0);
    let grid = fit_pair(&a.map(|a| a * 0.7 + 0.7), &b, &[Family::Nonparametric], 1.0).copula;
    assert_eq!(grid.family(), Family::Nonparametric);
    reference().pairs.iter().map(PairCase::copula).chain([grid]).collect()
}

fn mean_gap(exact: &[f64], fitted: &[f64]) -> f64 {
    exact.iter().zip(fitted).map(|(exact, fitted)| exact - fitted).sum::<f64>() / exact.len() as f64
}

#[track_caller]
fn assert_close(found: f64, expected: f64, tolerance: f64, what: impl std::fmt::Display) {
    assert!((found - expected).abs() <= tolerance, "{what}: {found} against {expected}");
}

#[test]
fn pairs_match_pyvinecopulib() {
    for case in reference().pairs {
        let copula = case.copula();
        assert_close(copula.tau(), case.tau, 1e-3, &copula);
        for [u, v, density, first, second] in case.rows {
            let scores = [u, v].map(|u| Lanes([normal_quantile(u); WIDTH]));
            let (log_density, conditionals) = copula.evaluate(scores, [true; 2]);
            assert_close(log_density.0[0], density.ln(), 1e-9, &copula);
            assert_close(normal_cdf(conditionals[0].0[0]), first, 1e-9, &copula);
            assert_close(normal_cdf(conditionals[1].0[0]), second, 1e-9, &copula);
        }
    }
}

#[test]
fn a_regular_vine_matches_pyvinecopulib() {
    let (case, vine) = (reference().vine, reference_vine());
    for (point, density) in case.points.iter().zip(case.densities) {
        let scores: Vec<f64> = point.iter().copied().map(normal_quantile).collect();
        let margins: f64 = normal_log_density(Lanes::load(&scores)).0[..6].iter().sum();
        assert_close(evaluate(&vine, &scores)[0] - margins, density.ln(), 1e-8, "log density");
    }
}

/// The density must be the slope of the map that draws use, and that map the h-function's inverse.
#[test]
fn pairs_draw_from_their_density_far_into_the_tails() {
    let scores = [-9.0, -6.5, -3.1, -0.4, 0.05, 1.3, 4.2, 6.5, 9.0];
    let goal = Lanes::load(&scores);
    for copula in every_pair() {
        for (side, other) in [0, 1].into_iter().flat_map(|side| scores.map(|other| (side, Lanes([other; WIDTH])))) {
            let drawn = copula.invert(side, goal, other);
            let pair = if side == 0 { [drawn, other] } else { [other, drawn] };
            let (log_density, conditionals) = copula.evaluate(pair, [true; 2]);
            let slope = (copula.invert(side, goal + 1e-4, other) - copula.invert(side, goal - 1e-4, other)) / 2e-4;
            let implied = normal_log_density(goal) - normal_log_density(drawn) - slope.ln();
            for lane in 0..scores.len() {
                assert_close(conditionals[side].0[lane], goal.0[lane], 1e-7, &copula);
                assert_close(log_density.0[lane], implied.0[lane], 1e-4, &copula);
            }
        }
    }
}

#[test]
fn margins_draw_from_their_density_far_into_the_tails() {
    let values: Vec<f64> = columns(&banana(1000, 2).0)[0].values().collect();
    let goal = Lanes::load(&[-9.0, -5.0, -2.0, -0.3, 0.7, 2.2, 5.0, 9.0]);
    for family in FitOptions::default().margins {
        let margin = Margin::fit(&values, &[family]).unwrap();
        let (score, log_density) = margin.evaluate(margin.value(goal));
        let slope = (margin.value(goal + 1e-4) - margin.value(goal - 1e-4)) / 2e-4;
        for lane in 0..WIDTH {
            assert_close(score.0[lane], goal.0[lane], 1e-8, &margin);
            assert_close(log_density.0[lane], (normal_log_density(goal) - slope.ln()).0[lane], 1e-5, &margin);
        }
    }
}

#[test]
fn margins_take_the_family_that_made_the_data() {
    let normal: Vec<f64> = columns(&banana(2000, 3).0)[1].values().collect();
    let student = student::StudentMap::new(3.0);
    let cases: [(&str, &dyn Fn(f64) -> f64); 4] = [
        ("normal", &|z| 5.0 + 0.1 * z),
        ("Student", &|z| student.value(Lanes([z; WIDTH])).0[0]),
        ("sinh-arcsinh", &|z| ((z.asinh() + 0.6) / 0.8).sinh()),
        ("kernel", &|z| z + 2.0 * (4.0 * z).tanh()),
    ];
    for (name, transform) in cases {
        let values: Vec<f64> = normal.iter().copied().map(transform).collect();
        let margin = Margin::fit(&values, &FitOptions::default().margins).unwrap();
        assert!(margin.to_string().starts_with(name), "{margin} for {name}");
    }
}

#[test]
fn fitting_recovers_each_family_and_rotation() {
    for copula in reference().pairs.iter().map(PairCase::copula) {
        let edge = Edge { variables: [0, 1], given: Vec::new(), copula: copula.clone() };
        let [a, b] = columns(&draw(&with_normal_margins(2, vec![vec![edge]]), 5000, 4).0);
        // Clayton's copula turned half round is too like Joe's to tell apart.
        let twin = if copula.family() == Family::Joe { Family::Clayton } else { Family::Joe };
        let families: Vec<Family> =
            VineOptions::default().families.into_iter().filter(|&other| other != twin).collect();
        let fit = fit_pair(&a, &b, &families, 4.0);
        let truth = a.sum_with(&b, |a, b| copula.evaluate([a, b], [false; 2]).0);
        assert_eq!(fit.copula.family(), copula.family());
        assert!((truth - 0.05..truth + 6.0).contains(&fit.log_likelihood), "{} for {copula}", fit.copula);
        let sample_tau = dependence::Ranks::of(&a).tau(&dependence::Ranks::of(&b));
        assert_close(sample_tau, copula.tau(), 0.03, &copula);
    }
}

#[test]
fn a_fitted_vine_evaluates_what_it_draws() {
    let points = draw(&reference_vine(), 500, 5).0;
    for (whiten, shape) in [(false, Shape::Regular), (true, Shape::Regular), (false, Shape::Drawable)] {
        let vine = VineOptions { shape, ..VineOptions::default() };
        let fitted = VineDistribution::fit(&points, 6, &FitOptions { whiten, vine, ..FitOptions::default() }).unwrap();
        let restored = serde_json::from_str(&serde_json::to_string(&fitted).unwrap()).unwrap();
        let (drawn, log_densities) = draw(&fitted, 203, 6);
        for (again, first) in evaluate(&restored, &drawn).into_iter().zip(log_densities) {
            assert_close(again, first, 1e-6, "log density");
        }
    }
}

#[test]
fn the_nonparametric_pair_follows_a_banana_that_the_others_miss() {
    let (fresh, exact) = banana(4000, 8);
    let divergence = |options: FitOptions| {
        mean_gap(&exact, &evaluate(&VineDistribution::fit(&banana(2000, 7).0, 2, &options).unwrap(), &fresh))
    };
    let vine = VineOptions { families: Family::PARAMETRIC.to_vec(), ..VineOptions::default() };
    assert!(divergence(FitOptions { vine, ..FitOptions::default() }) > 0.5);
    assert_close(divergence(FitOptions { whiten: true, ..FitOptions::default() }), 0.05, 0.05, "divergence");
}

#[test]
fn selection_finds_a_markov_chain_and_stops_after_one_tree() {
    let order = [3, 0, 5, 1, 4, 2, 7, 6];
    let link = |pair: &[usize]| Edge {
        variables: [pair[0], pair[1]],
        given: Vec::new(),
        copula: PairCopula::Gaussian { rho: 0.7 },
    };
    let chain = with_normal_margins(8, vec![order.windows(2).map(link).collect()]);
    let (fresh, exact) = draw(&chain, 2000, 10);
    for weight in [TreeWeight::Kendall, TreeWeight::Information] {
        let options = FitOptions { vine: VineOptions { weight, ..VineOptions::default() }, ..FitOptions::default() };
        let fitted = VineDistribution::fit(&draw(&chain, 2000, 9).0, 8, &options).unwrap();
        assert_eq!(fitted.outline().edges.len(), 7);
        assert_close(mean_gap(&exact, &evaluate(&fitted, &fresh)), 0.0, 0.02, "divergence");
    }
}

#[test]
fn bad_input_is_refused() {
    let options = FitOptions::default();
    assert_eq!(VineDistribution::fit(&[0.0; 10], 2, &options), Err(VineError::TooFewPoints { needed: 20, found: 5 }));
    let flat: Vec<f64> = (0..50).flat_map(|index| [f64::from(index), 1.0]).collect();
    assert_eq!(VineDistribution::fit(&flat, 2, &options), Err(VineError::Degenerate(1)));
    let edge = Edge { variables: [0, 1], given: Vec::new(), copula: PairCopula::Independence };
    assert_eq!(Vine::new(3, vec![vec![edge.clone(), edge]]), Err(VineError::Irregular));
}

//! A population of walkers or particles, and the moves by which half of it learns from the other half.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::kernels::Surface;
use super::metropolis::{Hastings, Ratio};
use super::student_mixture::{Scratch, StudentMixture};
use crate::inference::diagnostics::Problem;
use crate::inference::gaussian::Gaussian;
use crate::shared::density::{Fault, Rng};
use crate::shared::math::simd::dot;

/// How a candidate is made from a member and a pool of other points.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    /// Along the line to another point, by a factor up to this (Goodman and Weare 2010).
    Stretch(f64),
    /// By this multiple of the difference of two points, or at times by all of it, which hops between modes
    /// (ter Braak 2006).
    Differential(f64),
    /// Along the line to another point, by a projected difference (ter Braak and Vrugt 2008).
    Snooker,
    /// Anywhere, from a Student distribution with the pool's mean and covariance.
    Fitted,
}

/// Points laid end to end, which stay still while others move.
#[derive(Clone, Copy)]
struct Pool<'a> {
    points: &'a [f64],
    dimension: usize,
    count: usize,
}

impl<'a> Pool<'a> {
    /// Different points, if there are enough.
    #[inline]
    fn choose<const N: usize>(self, rng: &mut Rng) -> [&'a [f64]; N] {
        loop {
            let chosen: [usize; N] = std::array::from_fn(|_| rng.random_range(0..self.count as u32) as usize);
            if self.count < N || (1..N).all(|place| !chosen[..place].contains(&chosen[place])) {
                return chosen.map(|index| &self.points[index * self.dimension..][..self.dimension]);
            }
        }
    }
}

/// `candidate = current + factor (to - from)`.
#[inline]
fn shift(current: &[f64], factor: f64, to: &[f64], from: &[f64], candidate: &mut [f64]) {
    for (((candidate, current), to), from) in candidate.iter_mut().zip(current).zip(to).zip(from) {
        *candidate = current + factor * (to - from);
    }
}

impl Move {
    /// The best multiple of a difference for a normal target.
    pub fn differential_factor(dimension: usize) -> f64 {
        2.38 / (2.0 * dimension as f64).sqrt()
    }

    /// Fills `candidates`, one for each of `members`.
    fn propose(
        self,
        members: &[f64],
        pool: Pool,
        rng: &mut Rng,
        candidates: &mut [f64],
        corrections: &mut Vec<Hastings>,
    ) {
        let pairs = members.chunks_exact(pool.dimension).zip(candidates.chunks_exact_mut(pool.dimension));
        let others = pool.dimension as f64 - 1.0;

        match self {
            Self::Stretch(most) => corrections.extend(pairs.map(|(current, candidate)| {
                let ([anchor], factor) = (pool.choose(rng), ((most - 1.0) * rng.random::<f64>() + 1.0).powi(2) / most);
                shift(current, factor - 1.0, current, anchor, candidate);
                Hastings::log_ratio(others * factor.ln())
            })),
            Self::Differential(factor) => corrections.extend(pairs.map(|(current, candidate)| {
                let ([to, from], luck) = (pool.choose(rng), rng.random::<f64>());
                // Some steps are short, for narrow places. The rest vary a little, so that no lattice forms.
                let factor = if luck < 0.05 { 1.0 } else { factor * (8.0 * (luck - 0.05)).min(0.8 + 0.4 * luck) };
                shift(current, factor, to, from, candidate);
                Hastings::SYMMETRIC
            })),
            Self::Snooker => corrections.extend(pairs.map(|(current, candidate)| {
                let [anchor, to, from] = pool.choose(rng);
                let (mut along, mut length) = (0.0, 0.0);
                for index in 0..pool.dimension {
                    let line = current[index] - anchor[index];
                    (along, length) = (along + line * (to[index] - from[index]), length + line * line);
                }
                let growth = rng.random_range(1.2..2.2) * along / length;
                shift(current, growth, current, anchor, candidate);
                Hastings::log_ratio(others * (1.0 + growth).abs().ln())
            })),
            Self::Fitted => {
                let Some(gaussian) = Gaussian::fit(pool.points, pool.dimension) else {
                    return Self::Stretch(2.0).propose(members, pool, rng, candidates, corrections);
                };
                let cover = StudentMixture::around(gaussian, cover_freedom(pool.dimension));
                propose_from(&cover, members, pool, rng, candidates, corrections);
            }
        }
    }
}

/// Degrees of freedom that keep a Student cover close to a normal target in any dimension.
pub fn cover_freedom(dimension: usize) -> usize {
    6 + 2 * dimension
}

fn propose_from(
    cover: &StudentMixture,
    members: &[f64],
    pool: Pool,
    rng: &mut Rng,
    candidates: &mut [f64],
    corrections: &mut Vec<Hastings>,
) {
    let mut scratch = Scratch::default();
    for (current, candidate) in members.chunks_exact(pool.dimension).zip(candidates.chunks_exact_mut(pool.dimension)) {
        cover.draw(rng, candidate, &mut scratch);
        let [forward, backward] = [&*candidate, current].map(|point| cover.log_density(point, &mut scratch));
        corrections.push(Hastings::densities(forward, backward));
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Population {
    /// End to end.
    pub points: Vec<f64>,
    pub log_densities: Vec<f64>,
    #[serde(skip)]
    candidates: Vec<f64>,
    #[serde(skip)]
    values: Vec<f64>,
    #[serde(skip)]
    corrections: Vec<Hastings>,
}

impl Population {
    pub fn new(points: Vec<f64>, dimension: usize, surface: &mut impl Surface) -> Result<Self, Fault> {
        let mut log_densities = vec![0.0; points.len() / dimension];
        surface.values(&points, &mut log_densities)?;
        Ok(Self { points, log_densities, ..Self::default() })
    }

    pub fn size(&self) -> usize {
        self.log_densities.len()
    }

    pub fn dimension(&self) -> usize {
        self.points.len() / self.size()
    }

    pub fn point(&self, member: usize) -> &[f64] {
        &self.points[member * self.dimension()..][..self.dimension()]
    }

    pub fn snapshot(&self) -> Self {
        Self { points: self.points.clone(), log_densities: self.log_densities.clone(), ..Self::default() }
    }

    /// Replaces the members by copies of these.
    pub fn keep(&mut self, members: &[usize]) {
        let points = members.iter().flat_map(|&member| self.point(member)).copied().collect();
        (self.points, self.log_densities) =
            (points, members.iter().map(|&member| self.log_densities[member]).collect());
    }

    /// Offers every member one move, and returns the share that took it. The pool is `archive` if there is one,
    /// and otherwise the half of the population that is standing still.
    pub fn sweep(
        &mut self,
        kind: Move,
        archive: Option<&[f64]>,
        surface: &mut impl Surface,
        rng: &mut Rng,
    ) -> Result<f64, Fault> {
        self.sweep_with(archive, surface, rng, |members, pool, rng, candidates, corrections| {
            kind.propose(members, pool, rng, candidates, corrections)
        })
    }

    /// Offers every member a draw from `cover`, and returns the share that took it.
    pub fn sweep_from(
        &mut self,
        cover: &StudentMixture,
        surface: &mut impl Surface,
        rng: &mut Rng,
    ) -> Result<f64, Fault> {
        self.sweep_with(None, surface, rng, |members, pool, rng, candidates, corrections| {
            propose_from(cover, members, pool, rng, candidates, corrections)
        })
    }

    fn sweep_with(
        &mut self,
        archive: Option<&[f64]>,
        surface: &mut impl Surface,
        rng: &mut Rng,
        propose: impl Fn(&[f64], Pool, &mut Rng, &mut [f64], &mut Vec<Hastings>),
    ) -> Result<f64, Fault> {
        let (size, dimension, mut accepted) = (self.size(), self.dimension(), 0);
        for is_second in [false, true] {
            let (first, second) = self.points.split_at_mut(size / 2 * dimension);
            let (members, still) = if is_second { (second, first) } else { (first, second) };
            let log_densities =
                &mut self.log_densities[usize::from(is_second) * (size / 2)..][..members.len() / dimension];
            self.candidates.resize(members.len(), 0.0);
            self.values.resize(log_densities.len(), 0.0);
            let points = archive.unwrap_or(still);
            let pool = Pool { points, dimension, count: points.len() / dimension };
            self.corrections.clear();
            propose(members, pool, rng, &mut self.candidates, &mut self.corrections);
            surface.values(&self.candidates, &mut self.values)?;
            for (index, log_density) in log_densities.iter_mut().enumerate() {
                if Ratio::new(*log_density, self.values[index], self.corrections[index]).accept(rng) {
                    let place = index * dimension..(index + 1) * dimension;
                    members[place.clone()].copy_from_slice(&self.candidates[place]);
                    *log_density = self.values[index];
                    accepted += 1;
                }
            }
        }
        Ok(f64::from(accepted) / size as f64)
    }
}

/// How much members remember of where they were: the largest correlation, over the coordinates and the log density,
/// between earlier and later snapshots of populations.
pub fn memory(pairs: &[[&Population; 2]]) -> f64 {
    let dimension = pairs[0][0].dimension();
    let read = |population: &Population, member: usize, column: usize| match column < dimension {
        true => population.points[member * dimension + column],
        false => population.log_densities[member],
    };
    let correlation = |column: usize| {
        let origin = read(pairs[0][0], 0, column);
        let [mut count, mut sum, mut squares, mut jumps] = [0.0; 4];
        for [earlier, later] in pairs {
            for member in 0..earlier.size() {
                let [a, b] = [earlier, later].map(|population| read(population, member, column) - origin);
                (count, sum, squares, jumps) =
                    (count + 2.0, sum + a + b, squares + a * a + b * b, jumps + (a - b) * (a - b));
            }
        }
        // A log density that is flat has nothing to remember, but a coordinate that never varies is stuck.
        let spread = squares - sum * sum / count;
        if column == dimension && spread < 1e-6 * count { 0.0 } else { (1.0 - jumps / spread).min(1.0) }
    };
    (0..=dimension).map(correlation).fold(0.0, f64::max)
}

/// The largest change of the log density's or any coordinate's mean or spread, from the first snapshots to the last,
/// in standard errors.
pub fn drift(snapshots: &[Vec<Population>]) -> f64 {
    let (length, dimension) = (snapshots[0].len(), snapshots[0][0].dimension());
    let span = (length / 4).max(1);
    let column = |first: usize, column: usize| -> Vec<f64> {
        let populations = snapshots.iter().flat_map(|own| &own[first..first + span]);
        let read = |population: &Population, member| {
            *population.point(member).get(column).unwrap_or(&population.log_densities[member])
        };
        populations.flat_map(|population| (0..population.size()).map(move |member| read(population, member))).collect()
    };
    let score = |changes: Vec<f64>| changes.iter().sum::<f64>().abs() / dot(&changes, &changes).sqrt();
    let drift = |index| {
        let (early, late) = (column(0, index), column(length - span, index));
        let centre = late.iter().sum::<f64>() / late.len() as f64;
        let changes = |measure: fn(f64) -> f64| {
            early.iter().zip(&late).map(|(a, b)| measure(a - centre) - measure(b - centre)).collect()
        };
        score(changes(|offset| offset)).max(score(changes(f64::abs)))
    };
    (0..=dimension).map(drift).fold(0.0, f64::max)
}

/// What is wrong, if populations that should have settled show this much `drift`.
pub fn drift_problem(drift: f64) -> Option<Problem> {
    (drift > 6.0).then(|| Problem {
        finding: format!("the population was still drifting, by {drift:.0} standard errors"),
        parameters: Vec::new(),
        cause: "The posterior is improper, or the population had too little time to settle.".into(),
        advice: "Check that every parameter has a proper prior, and raise --warmup or `moves` if you set them.".into(),
    })
}

//! The ways of making a candidate for a member of a population.

use rand::RngExt;

use crate::inference::kernels::metropolis::Hastings;
use crate::inference::proposals::gaussian::Gaussian;
use crate::inference::proposals::student::{Scratch, StudentMixture};
use crate::interface::density::Rng;

/// How a candidate is made from a member and a pool of other points.
#[derive(Clone, Copy)]
pub enum Move<'a> {
    /// Along the line to another point, by a factor up to this (Goodman and Weare 2010).
    Stretch(f64),
    /// By this multiple of the difference of two points, or at times by all of it, which hops between modes
    /// (ter Braak 2006).
    Differential(f64),
    /// Along the line to another point, by a projected difference (ter Braak and Vrugt 2008).
    Snooker,
    /// Anywhere, from this distribution.
    Cover(&'a StudentMixture),
    /// Anywhere, from a Student distribution with the pool's mean and covariance.
    Fitted,
}

/// Points laid end to end, which stay still while others move.
#[derive(Clone, Copy)]
pub(super) struct Pool<'a> {
    points: &'a [f64],
    dimension: usize,
    count: usize,
}

impl<'a> Pool<'a> {
    pub fn new(points: &'a [f64], dimension: usize) -> Self {
        Self { points, dimension, count: points.len() / dimension }
    }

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

impl Move<'_> {
    /// The best multiple of a difference for a normal target.
    pub fn differential_factor(dimension: usize) -> f64 {
        2.38 / (2.0 * dimension as f64).sqrt()
    }

    /// Fills `candidates`, one for each of `members`.
    pub(super) fn propose(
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
            Self::Cover(cover) => {
                let mut scratch = Scratch::default();
                corrections
                    .extend(pairs.map(|(current, candidate)| cover.propose(current, candidate, rng, &mut scratch)));
            }
            Self::Fitted => {
                let Some(gaussian) = Gaussian::fit(pool.points, pool.dimension) else {
                    return Self::Stretch(2.0).propose(members, pool, rng, candidates, corrections);
                };
                let cover = StudentMixture::around(gaussian, cover_freedom(pool.dimension));
                Move::Cover(&cover).propose(members, pool, rng, candidates, corrections);
            }
        }
    }
}

/// Degrees of freedom that keep a Student cover close to a normal target in any dimension.
pub fn cover_freedom(dimension: usize) -> usize {
    6 + 2 * dimension
}

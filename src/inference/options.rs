//! What the user asks of a run, and the random streams that follow from its seed.

use std::hash::Hasher;

use rand::SeedableRng;
use serde::{Deserialize, Serialize};

use crate::interface::density::Rng;
use crate::interface::facts::SamplerRequest;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Options {
    pub sampler: Option<SamplerRequest>,
    pub seed: u64,
    pub chains: usize,
    /// Keep exactly this many draws a chain, rather than going on until converged.
    pub draws: Option<usize>,
    /// Warm up for exactly this many steps a chain, rather than until settled.
    pub warmup: Option<usize>,
    /// Unconstrained starting points, dealt to the chains in turn. NaN marks a coordinate that was not given.
    pub initial: Vec<Vec<f64>>,
}

impl Options {
    pub fn new(seed: u64) -> Self {
        Self { sampler: None, seed, chains: 4, draws: None, warmup: None, initial: Vec::new() }
    }

    /// The random stream with this purpose and number.
    pub fn rng(&self, purpose: &str, index: usize) -> Rng {
        let mut hasher = rustc_hash::FxHasher::default();
        hasher.write(purpose.as_bytes());
        stream(stream_seed(self.seed, hasher.finish()), index as u64)
    }
}

/// One of the unrelated streams that a seed has.
pub fn stream(seed: u64, index: u64) -> Rng {
    Rng::seed_from_u64(stream_seed(seed, index))
}

fn stream_seed(seed: u64, index: u64) -> u64 {
    let scramble = |word| rand::Rng::next_u64(&mut rand_xoshiro::SplitMix64::seed_from_u64(word));
    scramble(scramble(seed) ^ index)
}

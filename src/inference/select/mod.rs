//! Chooses the sampler.

//! Refuses work that would not fit in memory, or would never end.

use crate::inference::target::Target;
use crate::interface::density::Fault;

const MOST_DENSE_DIMENSIONS: usize = 600;
/// Particles times dimensions.
const MOST_PARTICLE_NUMBERS: usize = 20_000_000;

/// For a method that learns full matrices.
pub fn check_dense(target: &Target, method: &str) -> Result<(), Fault> {
    let dimension = target.dimension();
    if dimension <= MOST_DENSE_DIMENSIONS {
        return Ok(());
    }
    let advice = if target.facts().intractable.is_none() { "; use nuts" } else { "" };
    Err(Fault::Model(format!(
        "{method} serves at most {MOST_DENSE_DIMENSIONS} dimensions, but the model has {dimension}{advice}"
    )))
}

/// For a method whose populations have so many particles each, and learn full matrices.
pub fn check_particles(target: &Target, method: &str, particles: usize) -> Result<(), Fault> {
    check_dense(target, method)?;
    let most = MOST_PARTICLE_NUMBERS / target.dimension();
    if particles > most {
        return Err(Fault::Model(format!("{method}: use at most {most} particles for a model of this size")));
    }
    Ok(())
}

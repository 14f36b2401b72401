//! Makes the integral of the density into the evidence of a normalised prior, by dividing by the prior's own.

use rand::SeedableRng;

use crate::inference::drivers::{Description, Draws};
use crate::inference::findings::{Finding, Findings};
use crate::inference::options::Options;
use crate::inference::proposals::gaussian::Gaussian;
use crate::inference::proposals::student::{Scratch, StudentMixture};
use crate::inference::samplers::nuts;
use crate::inference::target::{Coordinates, Target};
use crate::interface::density::{Fault, Part, Rng};
use crate::math::log_sums::log_mean_exp;

const KEYS: [&str; 2] = ["log_evidence", "log_evidence_error"];

/// Corrects the evidence, if the sampler has given one, or withholds it. A density with no likelihood keeps its integral.
pub fn normalise(
    description: &mut Description,
    written: &Target,
    options: &Options,
    findings: &mut Findings,
) -> Result<(), Fault> {
    let found = KEYS.map(|key| description.findings.get(key).and_then(|value| value.as_f64()));
    let ([Some(integral), Some(error)], facts) = (found, written.facts()) else { return Ok(()) };
    // The lengths of angles and directions have an integral of their own, which only the prior's cancels.
    if !facts.has_likelihood && facts.spheres.is_empty() {
        let caveat = "no likelihood was recognised, so the evidence is the integral of the density as written";
        description.warnings.push(caveat.into());
        return Ok(());
    }
    let options = Options { initial: Vec::new(), ..options.clone() };
    let integrate = |prior: &Target| {
        let coordinates = Coordinates::choose(prior, &options, &mut Findings::default())?;
        coordinates.lend(prior, |prior| nuts::draws(prior, &options)?.map_or(Ok(None), |chains| bridge(&chains, prior)))
    };
    let is_plain = facts.has_likelihood && written.density().has_plain_prior();
    match is_plain.then(|| written.within(Part::Prior, integrate)).transpose()?.flatten() {
        Some((prior, prior_error)) => {
            let values = [integral - prior, error.hypot(prior_error)];
            description.findings.extend(KEYS.into_iter().zip(values).map(|(key, value)| (key.into(), value.into())));
        }
        None => {
            description.findings.retain(|key, _| !KEYS.contains(&key.as_str()));
            description
                .warnings
                .push("there is no evidence, because the prior is improper or could not be normalised".into());
            findings.add(Finding::UnknownPriorMass);
        }
    }
    Ok(())
}

/// The log of a density's integral and its standard error, by bridge sampling (Meng and Wong 1996).
fn bridge(chains: &[Draws], target: &Target) -> Result<Option<(f64, f64)>, Fault> {
    let (dimension, (fitted, rest)) = (target.dimension(), chains.split_at(1));
    let Some(gaussian) = Gaussian::fit(&fitted[0].points, dimension) else { return Ok(None) };
    let (fit, mut scratch) = (StudentMixture::around(gaussian, 6 + dimension / 2 * 2), Scratch::default());
    let mut log_ratios = |points: &[f64], values: &[f64]| -> Vec<f64> {
        points
            .chunks_exact(dimension)
            .zip(values)
            .map(|(point, value)| value - fit.log_density(point, &mut scratch))
            .collect()
    };
    let own: Vec<f64> = rest.iter().flat_map(|draws| log_ratios(&draws.points, &draws.log_densities)).collect();
    let (mut points, mut values) = (vec![0.0; own.len() * dimension], own.clone());
    fit.fill(&mut Rng::seed_from_u64(own[0].to_bits()), &mut points);
    target.probe().values(&points, &mut values)?;
    let proposed = log_ratios(&points, &values);
    let (mut log_integral, mut variance) = (log_mean_exp(&proposed), 0.0);
    for _ in 0..50 {
        // The mean and the relative variance of the chance that a point belongs to the other distribution.
        let moments = |ratios: &[f64], sign: f64| {
            let chances = || ratios.iter().map(|ratio| 1.0 / (1.0 + (sign * (ratio - log_integral)).exp()));
            let mean = chances().sum::<f64>() / ratios.len() as f64;
            (mean, chances().map(|chance| (chance / mean - 1.0).powi(2)).sum::<f64>() / (ratios.len() as f64).powi(2))
        };
        let (from_fit, from_own) = (moments(&proposed, -1.0), moments(&own, 1.0));
        // Draws of a chain count for about a third of independent ones.
        (log_integral, variance) = (log_integral + (from_fit.0 / from_own.0).ln(), from_fit.1 + 3.0 * from_own.1);
    }
    Ok((log_integral + variance).is_finite().then_some((log_integral, variance.sqrt())))
}

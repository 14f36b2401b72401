//! The two samplers that walk a path to the posterior, and the reference distribution that it starts from.

pub mod smc;
pub mod tempering;

use serde::{Deserialize, Serialize};

use super::settings::Settings;
use crate::inference::drivers::Context;
use crate::inference::explore::Landscape;
use crate::inference::proposals::Scale;
use crate::inference::proposals::student::{Scratch, StudentMixture};
use crate::inference::target::{Ends, Probe, Tempered};
use crate::interface::density::{Fault, Part, Rng};

const FREEDOM: usize = 10;
const PILOT: usize = 100;
/// Halvings of a reference that the model rejects, after which it is fitted to the modes.
const MOST_NARROWINGS: usize = 40;
/// Where the prior sets no limit, the reference spans at least this far from zero.
const OPEN_REACH: f64 = 10.0;

#[derive(Clone, Serialize, Deserialize)]
pub struct Reference {
    pub distribution: StudentMixture,
    /// Each coordinate's scale, if it is as wide as the prior rather than fitted to the modes.
    widths: Option<Vec<f64>>,
    /// The interquartile range of the energy under the reference.
    energy_spread: f64,
}

/// Whether the user asks for a reference that is fitted to the modes.
fn read_reference(settings: &mut Settings) -> Result<bool, String> {
    Ok(settings.choice("reference", &[("prior", false), ("modes", true)])?.unwrap_or(false))
}

/// A proposal that hops between the regions, if more than one is known.
fn several_modes(landscape: &Landscape) -> Option<StudentMixture> {
    (landscape.regions.len() > 1).then(|| landscape.cover(6))
}

impl Reference {
    fn new(is_fitted: bool, context: &Context) -> Result<Self, Fault> {
        let Context { target, options, landscape, .. } = *context;
        let (mut probe, mut rng) = (target.probe(), options.rng("reference", 0));
        let mut span = if is_fitted { None } else { Some(prior_span(landscape, &mut probe)?) };
        let mut narrowings = 0;
        loop {
            let distribution = match &span {
                Some((centre, widths)) => {
                    StudentMixture::new(vec![(centre.clone(), Scale::Diagonal(widths.clone()))], FREEDOM)
                }
                None => landscape.cover(FREEDOM),
            };
            let energies = pilot_energies(&distribution, &mut probe, &mut rng)?;
            // Bounds that the model does not declare can reject nearly all of a wide reference.
            let Some((centre, widths)) = span.as_mut().filter(|_| energies.len() < PILOT / 10) else {
                let quartile = |which: usize| energies.get(which * energies.len() / 4).copied().unwrap_or(0.0);
                let (widths, energy_spread) = (span.map(|(_, widths)| widths), quartile(3) - quartile(1));
                return Ok(Self { distribution, widths, energy_spread });
            };
            centre
                .iter_mut()
                .zip(landscape.main().centre())
                .for_each(|(centre, best)| *centre = 0.5 * (*centre + best));
            widths.iter_mut().for_each(|width| *width *= 0.5);
            span = span.filter(|_| narrowings < MOST_NARROWINGS);
            narrowings += 1;
        }
    }

    fn name(&self) -> &'static str {
        if self.widths.is_some() { "prior" } else { "modes" }
    }
}

/// The energies, in increasing order, of those of some draws that the model does not reject.
fn pilot_energies(reference: &StudentMixture, probe: &mut Probe, rng: &mut Rng) -> Result<Vec<f64>, Fault> {
    let (dimension, mut scratch) = (probe.facts().dimension, Scratch::default());
    let mut points = vec![0.0; PILOT * dimension];
    reference.fill(rng, &mut points);
    let mut surface = Tempered::new(probe, reference, 0.0, &mut scratch);
    let energies = points.chunks_exact(dimension).map(|point| surface.ends(point).map(Ends::energy));
    let mut energies = energies.collect::<Result<Vec<f64>, Fault>>()?;
    energies.retain(|energy| energy.is_finite());
    energies.sort_unstable_by(f64::total_cmp);
    Ok(energies)
}

/// For each coordinate, the centre and scale of a range that holds the prior's bulk and every known mode.
fn prior_span(landscape: &Landscape, probe: &mut Probe) -> Result<(Vec<f64>, Vec<f64>), Fault> {
    let (mut point, deviations) = (landscape.main().centre().to_vec(), landscape.main().deviations().to_vec());
    let span = |(index, deviation): (usize, f64)| {
        let centres = landscape.regions.iter().map(|region| region.centre()[index]);
        let (low, high) = centres.fold((f64::MAX, f64::MIN), |(low, high), x| (low.min(x), high.max(x)));
        let ends = match probe.facts().has_likelihood {
            true => [prior_end(&mut point, index, -deviation, probe)?, prior_end(&mut point, index, deviation, probe)?],
            false => [None; 2],
        };
        let [low, high] = match ends {
            [Some(below), Some(above)] => [below.min(low - 2.0 * deviation), above.max(high + 2.0 * deviation)],
            _ => [(low - 6.0 * deviation).min(-OPEN_REACH), (high + 6.0 * deviation).max(OPEN_REACH)],
        };
        Ok((0.5 * (low + high), 0.25 * (high - low)))
    };
    deviations.into_iter().enumerate().map(span).collect()
}

/// Walks along one coordinate in growing steps to where the log prior is 2 below its best. `None` if it never falls.
fn prior_end(point: &mut [f64], index: usize, step: f64, probe: &mut Probe) -> Result<Option<f64>, Fault> {
    let (origin, mut best, mut end) = (point[index], probe.value_of(Part::Prior, point)?, None);
    for power in 0..50 {
        point[index] = origin + step * 1.5f64.powi(power);
        let value = probe.value_of(Part::Prior, point)?;
        if value < best - 2.0 {
            // A prior that was still rising when it overflowed, as a flat one does on the log scale, has no end.
            end = (value.is_finite() || point[index].abs() < 700.0).then_some(point[index]);
            break;
        }
        best = best.max(value);
    }
    point[index] = origin;
    Ok(end)
}

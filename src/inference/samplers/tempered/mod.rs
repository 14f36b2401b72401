//! The path from a reference distribution to the posterior, and the two back ends that walk it.
//!
//! At inverse temperature `β` the density is `reference^(1 - β) posterior^β`. The reference is always normalised and
//! can be drawn from exactly, so the path exists and the evidence is right even if the prior is improper or absent.

pub mod parallel;
pub mod smc;

use serde::{Deserialize, Serialize};

use super::parts::kernels::{Scale, Surface};
use super::parts::student_mixture::{Scratch, StudentMixture};
use super::settings::Settings;
use crate::inference::optimize::Start;
use crate::inference::options::Options;
use crate::inference::target::{Probe, Target};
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

/// A proposal that hops between the heavy modes, if more than one is known.
fn several_modes(start: &Start) -> Option<StudentMixture> {
    (start.heavy_modes().len() > 1).then(|| StudentMixture::at_modes(start, 6))
}

impl Reference {
    fn new(is_fitted: bool, start: &Start, target: &Target, options: &Options) -> Result<Self, Fault> {
        let (mut probe, mut rng) = (target.probe(), options.rng("reference", 0));
        let mut span = if is_fitted { None } else { Some(prior_span(start, &mut probe)?) };
        let mut narrowings = 0;
        loop {
            let distribution = match &span {
                Some((centre, widths)) => {
                    StudentMixture::new(vec![(centre.clone(), Scale::Diagonal(widths.clone()))], FREEDOM)
                }
                None => StudentMixture::at_modes(start, FREEDOM),
            };
            let energies = pilot_energies(&distribution, &mut probe, &mut rng)?;
            // Bounds that the model does not declare can reject nearly all of a wide reference.
            let Some((centre, widths)) = span.as_mut().filter(|_| energies.len() < PILOT / 10) else {
                let quartile = |which: usize| energies.get(which * energies.len() / 4).copied().unwrap_or(0.0);
                let (widths, energy_spread) = (span.map(|(_, widths)| widths), quartile(3) - quartile(1));
                return Ok(Self { distribution, widths, energy_spread });
            };
            centre.iter_mut().zip(start.centre()).for_each(|(centre, best)| *centre = 0.5 * (*centre + best));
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
fn prior_span(start: &Start, probe: &mut Probe) -> Result<(Vec<f64>, Vec<f64>), Fault> {
    let (mut point, deviations) = (start.centre().to_vec(), start.deviations());
    let span = |(index, deviation): (usize, f64)| {
        let centres = start.modes.iter().map(|mode| mode.laplace.mean[index]).chain([point[index]]);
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

/// A point's log density at both ends of the path.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Ends {
    reference: f64,
    posterior: f64,
}

impl Ends {
    /// What `β` multiplies. It plays the part of the log likelihood.
    fn energy(self) -> f64 {
        self.posterior - self.reference
    }

    fn at(self, beta: f64) -> f64 {
        if beta == 0.0 { self.reference } else { (1.0 - beta) * self.reference + beta * self.posterior }
    }
}

struct Tempered<'a, S> {
    posterior: &'a mut S,
    reference: &'a StudentMixture,
    beta: f64,
    scratch: &'a mut Scratch,
}

impl<'a, S: Surface> Tempered<'a, S> {
    fn new(posterior: &'a mut S, reference: &'a StudentMixture, beta: f64, scratch: &'a mut Scratch) -> Self {
        Self { posterior, reference, beta, scratch }
    }

    fn ends(&mut self, point: &[f64]) -> Result<Ends, Fault> {
        Ok(Ends { reference: self.reference.log_density(point, self.scratch), posterior: self.posterior.value(point)? })
    }
}

impl<S: Surface> Surface for Tempered<'_, S> {
    fn value(&mut self, point: &[f64]) -> Result<f64, Fault> {
        Ok(self.ends(point)?.at(self.beta))
    }

    fn gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        let posterior = self.posterior.gradient(point, gradient)?;
        gradient.iter_mut().for_each(|slope| *slope *= self.beta);
        let reference = self.reference.add_gradient(point, 1.0 - self.beta, gradient, self.scratch);
        Ok(Ends { reference, posterior }.at(self.beta))
    }

    fn values(&mut self, points: &[f64], values: &mut [f64]) -> Result<(), Fault> {
        self.posterior.values(points, values)?;
        for (point, value) in points.chunks_exact(points.len() / values.len()).zip(values) {
            *value =
                Ends { reference: self.reference.log_density(point, self.scratch), posterior: *value }.at(self.beta);
        }
        Ok(())
    }
}

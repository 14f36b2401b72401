//! Where samplers begin: the posterior's modes with a normal fit at each, or else points near its mass.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::search::Landscape;
use super::{Climber, Mode, given_point, usable_start};
use crate::inference::gaussian::{Gaussian, fill_normal};
use crate::inference::options::Options;
use crate::inference::target::{Probe, Target};
use crate::interface::density::{Fault, Rng};

/// Modes are sought in at most this many dimensions, as a Laplace fit costs their cube.
const SEARCHED_DIMENSIONS: usize = 60;
/// Chains start in every mode that has this share of the heaviest one's mass.
const STARTING_SHARE: f64 = 0.005;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    /// The smooth peaks of real mass, heaviest first. Empty in many dimensions.
    pub modes: Vec<Mode>,
    /// There may well be more modes than these.
    pub may_hide_modes: bool,
    /// The density also rises above the modes somewhere else, as in the neck of a funnel.
    pub is_irregular: bool,
    /// Points on the way up: one for each chain if there are no modes, and one if the density is irregular.
    footholds: Vec<Foothold>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Foothold {
    point: Vec<f64>,
    log_density: f64,
    deviations: Vec<f64>,
}

impl Start {
    pub fn find(target: &Target, options: &Options) -> Result<Self, Fault> {
        let landscape =
            if Self::seeks_modes(target) { Landscape::survey(target, options)? } else { Landscape::default() };
        let may_hide_modes = landscape.may_hide_modes();
        let modes: Vec<Mode> = landscape.modes.into_iter().map(|(mode, _)| mode).collect();
        let stray = landscape.stray.filter(|stray| modes.iter().all(|mode| mode.log_density < stray.0));
        let is_irregular = stray.is_some();
        let count = if modes.is_empty() { options.chains } else { usize::from(is_irregular) };
        let foothold = |index| {
            // Whatever lies above the modes may hold the mass, so some chain has to set out towards it.
            let towards_stray = stray.as_ref().map(|stray| &stray.1).filter(|_| index == 0);
            let mut rng = options.rng("foothold", index);
            Foothold::reach(&mut target.probe(), given_point(options, index).or(towards_stray), &mut rng)
        };
        let footholds = (0..count).into_par_iter().map(foothold).collect::<Result<_, _>>()?;
        Ok(Self { modes, may_hide_modes, is_irregular, footholds })
    }

    pub fn seeks_modes(target: &Target) -> bool {
        target.dimension() <= SEARCHED_DIMENSIONS
    }

    /// The Laplace fit at the heaviest mode, or failing that a rough guess at each coordinate's scale.
    pub fn gaussian(&self) -> Gaussian {
        match self.modes.first() {
            Some(mode) => mode.laplace.clone(),
            None => Gaussian::diagonal(self.highest_foothold().point.clone(), &self.deviations()),
        }
    }

    /// The highest mode, or failing that the highest point reached.
    pub fn summit(&self) -> &[f64] {
        let highest = self.modes.iter().max_by(|a, b| a.log_density.total_cmp(&b.log_density));
        highest.map_or_else(|| &self.highest_foothold().point, |mode| &mode.laplace.mean)
    }

    /// The heaviest mode, or failing that the highest point reached.
    pub fn centre(&self) -> &[f64] {
        self.modes.first().map_or_else(|| &self.highest_foothold().point, |mode| &mode.laplace.mean)
    }

    /// Roughly, each coordinate's standard deviation.
    pub fn deviations(&self) -> Vec<f64> {
        self.modes.first().map_or_else(|| self.highest_foothold().deviations.clone(), |mode| mode.laplace.deviations())
    }

    /// The modes that are too heavy to leave without a chain.
    pub fn heavy_modes(&self) -> &[Mode] {
        let is_heavy = |mode: &Mode| mode.log_mass() > self.modes[0].log_mass() + STARTING_SHARE.ln();
        &self.modes[..self.modes.partition_point(is_heavy)]
    }

    /// Lone chains may be joined later, so those with consecutive seeds take the heavy modes in turn too.
    fn starting_mode(&self, options: &Options, index: usize) -> &Mode {
        let mut modes: Vec<&Mode> = self.heavy_modes().iter().collect();
        if options.chains == 1 {
            // Modes of equal mass come in an order that depends on the seed, but their places do not.
            let place =
                |mode: &Mode| mode.laplace.mean.iter().zip(1..).map(|(x, k)| x * f64::from(k).sqrt()).sum::<f64>();
            modes.sort_by(|one, other| place(one).total_cmp(&place(other)));
            modes.rotate_left(options.seed as usize % self.heavy_modes().len());
        }
        modes[index % modes.len()]
    }

    /// The user's own points, then distinct dispersed ones that take the heavy modes in turn. None is rejected.
    pub fn points(&self, target: &Target, options: &Options, count: usize) -> Result<Vec<Vec<f64>>, Fault> {
        let mut probe = target.probe();
        let point = |index: usize| {
            let mut rng = options.rng("start", index);
            let given = given_point(options, index).filter(|_| index < options.chains);
            if given.is_some() {
                return Ok(usable_start(&mut probe, given, &mut rng)?.point);
            }
            let mut offset = vec![0.0; target.dimension()];
            fill_normal(&mut rng, &mut offset);
            let (centre, log_density) = if self.modes.is_empty() || (self.is_irregular && index % 4 == 3) {
                let foothold = &self.footholds[index % self.footholds.len()];
                offset.iter_mut().zip(&foothold.deviations).for_each(|(offset, deviation)| *offset *= deviation);
                (&foothold.point, foothold.log_density)
            } else {
                let mode = self.starting_mode(options, index);
                offset = (&mode.laplace.factor * nalgebra::DVector::from_vec(offset) * 1.5).data.into();
                (&mode.laplace.mean, mode.log_density)
            };
            for halvings in 0..40 {
                let point: Vec<f64> =
                    centre.iter().zip(&offset).map(|(x, by)| x + by * 0.5f64.powi(halvings)).collect();
                if probe.value(&point)? > log_density - 5.0 - 1.5 * point.len() as f64 {
                    return Ok(point);
                }
            }
            Ok(centre.clone())
        };
        (0..count).map(point).collect()
    }

    fn highest_foothold(&self) -> &Foothold {
        let highest = self.footholds.iter().max_by(|a, b| a.log_density.total_cmp(&b.log_density));
        highest.expect("a start has modes or footholds")
    }
}

impl Foothold {
    /// Climbs only while the gains are large: the top of a hierarchical model is far from its mass.
    fn reach(probe: &mut Probe, given: Option<&Vec<f64>>, rng: &mut Rng) -> Result<Self, Fault> {
        let start = usable_start(probe, given, rng)?;
        let dimension = start.point.len() as f64;
        let mut climber = Climber::new(start);
        let mut objective = |point: &[f64], gradient: &mut [f64]| probe.gradient(point, gradient);
        'climb: for _ in 0..100 {
            let before = climber.position.value;
            for _ in 0..3 {
                if !climber.advance(&mut objective)? {
                    break 'climb;
                }
            }
            if climber.position.value - before < dimension {
                break;
            }
        }
        let deviations = climber.variances.iter().map(|variance| variance.sqrt()).collect();
        Ok(Self { point: climber.position.point, log_density: climber.position.value, deviations })
    }
}

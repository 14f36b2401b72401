//! Surveys a density before any sampler starts: its peaks, their masses, and points for chains to start from.

mod laplace;
mod lbfgs;
mod maximum;
mod pilots;
mod region;
mod search;
mod starts;
pub mod tails;
mod weigh;

use rand::RngExt;
use serde::{Deserialize, Serialize};

pub(super) use self::lbfgs::{Climber, Position};
pub use self::maximum::{FITTED_DIMENSIONS, maximize};
pub use self::pilots::Pilot;
pub use self::region::{Region, share_a_hill};
use self::search::{Effort, Search, is_out_of_reach};
pub use self::starts::{Starts, given_point, random_point};
pub use self::weigh::{Basin, regroup, weigh};
use crate::inference::findings::{Finding, Findings, Problem};
use crate::inference::options::Options;
use crate::inference::policy::thresholds::STUCK_DEPTH;
use crate::inference::proposals::gaussian::fill_normal;
use crate::inference::proposals::student::StudentMixture;
use crate::inference::proposals::{GaussianCopula, Scale};
use crate::inference::target::Target;
use crate::interface::density::Fault;

/// Chains start this many times as widely spread as the posterior seems to be, so that R-hat can tell.
const DISPERSION: f64 = 2.0;
/// Past this many dimensions a full matrix costs a local kernel more to apply and to learn than it gains.
const DENSE_DIMENSIONS: usize = 150;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Landscape {
    /// All that have not been shown to be negligible: smooth peaks, heaviest first, and then the others, highest first.
    pub regions: Vec<Region>,
    /// What the survey alone holds against any draws.
    pub problem: Option<Problem>,
}

impl Landscape {
    pub fn survey(target: &Target, options: &Options, findings: &mut Findings) -> Result<Self, Fault> {
        let (starts, facts) = (Starts::new(target, options)?, target.facts());
        let search =
            Search::run(target, options, &starts, if facts.multimodal { Effort::Thorough } else { Effort::Usual })?;
        let Search { mut regions, climbs, peaks, is_cut_short, .. } = search;
        let is_unfinished = is_cut_short && regions[0].climbs == 1 && regions[0].laplace.is_some();
        let top_peak = regions.iter().find(|region| region.laplace.is_some()).cloned();
        let best = top_peak.as_ref().unwrap_or(&regions[0]).clone();
        let depth = 50.0 + STUCK_DEPTH * target.dimension() as f64;
        for Region { footholds, .. } in &mut regions {
            let floor = footholds[0].state.log_density - depth;
            footholds.retain(|foothold| foothold.state.log_density >= floor);
        }
        let floor = best.footholds[0].state.log_density - depth;
        regions.retain(|region| match region.laplace {
            Some(_) => !is_out_of_reach(region.summit.log_density, &best),
            None => region.summit.log_density >= floor,
        });
        // A climb that passed every peak, or that had none to pass, may have stopped anywhere. Chains must weigh it.
        let mut unweighed: Vec<Region> = regions
            .extract_if(.., |region| top_peak.is_none() || region.summit.log_density > best.summit.log_density)
            .collect();
        unweighed.truncate(options.chains.max(4));
        if regions.len() > 1 {
            let basins: Vec<Basin> = regions.iter().map(Region::basin).collect();
            let masses = weigh(&basins, target, options.rng("weigh", 0).random())?;
            regions.iter_mut().zip(masses).for_each(|(region, mass)| region.mass = mass);
            regions.sort_by(|a, b| b.mass.low.total_cmp(&a.mass.low));
            let heaviest = regions[0].mass;
            regions.retain(|region| !region.mass.is_negligible_beside(heaviest));
            regions.sort_by_key(|region| region.laplace.is_none());
        }
        regions.append(&mut unweighed);
        findings.add(Finding::Searched { climbs, peaks, kept: regions.len() });
        let columns = if top_peak.is_none() {
            tails::endless_parameters(regions[0].centre(), target, options)?
        } else {
            Vec::new()
        };
        let problem = (!columns.is_empty()).then_some(Problem::Improper { columns });
        Ok(Self { regions, problem: problem.or(is_unfinished.then_some(Problem::UnfinishedSearch { climbs, peaks })) })
    }

    pub fn main(&self) -> &Region {
        &self.regions[0]
    }

    /// The smooth peaks.
    pub fn modes(&self) -> &[Region] {
        &self.regions[..self.regions.partition_point(|region| region.laplace.is_some())]
    }

    pub fn is_smooth(&self) -> bool {
        self.modes().len() == self.regions.len()
    }

    /// Whether the highest point lies against points that the model rejects, as with bounds that it does not declare.
    pub fn is_walled_in(&self, target: &Target) -> Result<bool, Fault> {
        let (Region { summit, laplace, .. }, mut probe) = (self.main(), target.probe());
        for (coordinate, deviation) in self.main().deviations().iter().enumerate().filter(|_| laplace.is_none()) {
            for step in [-0.1, 0.1] {
                let mut point = summit.point.clone();
                point[coordinate] += step * deviation;
                if probe.value(&point)? == f64::NEG_INFINITY {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub fn is_improper(&self) -> bool {
        matches!(self.problem, Some(Problem::Improper { .. }))
    }

    /// A first shape for a local kernel. Unless the user has said, it is full where that is affordable.
    pub fn scale(&self, is_full: Option<bool>) -> Scale {
        match is_full.unwrap_or(self.main().centre().len() <= DENSE_DIMENSIONS) {
            true => Scale::Full(self.main().scale().to_matrix()),
            false => Scale::Diagonal(self.main().deviations().to_vec()),
        }
    }

    /// With a component in each region.
    pub fn cover(&self, freedom: usize) -> StudentMixture {
        StudentMixture::new(
            self.regions.iter().map(|region| (region.centre().to_vec(), region.scale())).collect(),
            freedom,
        )
    }

    /// Unless some region has no smooth peak.
    fn laplace_copula(&self) -> Option<GaussianCopula> {
        let share = |region: &Region| {
            if self.regions.len() == 1 { 1.0 } else { (region.mass.low - self.main().mass.low).exp() }
        };
        let modes = self.regions.iter().filter_map(|region| Some((region.laplace.as_ref()?, share(region))));
        self.is_smooth().then(|| GaussianCopula::laplace(modes))
    }

    /// Whether some chain starts in the region with this index.
    pub fn is_started_in(&self, region: usize, options: &Options) -> bool {
        options.initial.is_empty() && (0..options.chains).any(|chain| self.starting_region(options, chain) == region)
    }

    /// Lone chains may be joined later, so those with consecutive seeds take the regions in turn too.
    fn starting_region(&self, options: &Options, index: usize) -> usize {
        let mut order = Vec::from_iter(0..self.regions.len());
        if options.chains == 1 && self.is_smooth() {
            // Modes of equal mass come in an order that depends on the seed, but their places do not.
            let place = |&region: &usize| {
                self.regions[region].centre().iter().zip(1..).map(|(x, k)| x * f64::from(k).sqrt()).sum::<f64>()
            };
            order.sort_by(|one, other| place(one).total_cmp(&place(other)));
            order.rotate_left(options.seed as usize % self.regions.len());
        }
        order[index % order.len()]
    }

    /// The user's own points for the chains, then dispersed ones that take the regions in turn. None is rejected.
    pub fn starts(&self, target: &Target, options: &Options, count: usize) -> Result<Vec<Vec<f64>>, Fault> {
        let (mut probe, given) =
            (target.probe(), (!options.initial.is_empty()).then(|| Starts::new(target, options)).transpose()?);
        let point = |index: usize| {
            if let Some(starts) = given.as_ref().filter(|_| index < options.chains) {
                return starts.given(index, target, options);
            }
            let region = &self.regions[self.starting_region(options, index)];
            let foothold = &region.footholds[index / self.regions.len() % region.footholds.len()];
            let (scale, size) = match region.laplace {
                Some(_) => (region.scale(), DISPERSION),
                None => (Scale::Diagonal(foothold.deviations.clone()), 1.0),
            };
            let [mut noise, mut point] = [(); 2].map(|()| vec![0.0; target.dimension()]);
            fill_normal(&mut options.rng("start", index), &mut noise);
            for halvings in 0..40 {
                scale.displace(&foothold.state.point, size * 0.5f64.powi(halvings), &noise, &mut point);
                if probe.value(&point)?
                    > foothold.state.log_density - 5.0 - 0.7 * size * size * point.len() as f64 - point.len() as f64
                {
                    return Ok(point);
                }
            }
            Ok(foothold.state.point.clone())
        };
        (0..count).map(point).collect()
    }
}

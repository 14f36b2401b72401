//! One chain's walkers, with their archive and their snapshots.

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use crate::inference::adapt::StepSize;
use crate::inference::drivers::{Context, Description};
use crate::inference::explore::{Basin, weigh};
use crate::inference::kernels::population::{Move, Population, cover_freedom};
use crate::inference::proposals::gaussian::Gaussian;
use crate::inference::proposals::student::StudentMixture;
use crate::inference::samplers::settings::name_of;
use crate::inference::target::Probe;
use crate::interface::density::{Fault, Rng};

/// The share of stretch moves in the default mixture. They spread a tight ensemble quickly, but mix more slowly.
const STRETCH_SHARE: f64 = 0.1;
/// The default mixture also proposes from a Student cover, and often if this share of those proposals is accepted.
/// A looser fit would mix the bulk quickly and so hide how slowly the tails move.
const CLOSE_COVER: f64 = 0.6;
/// Below this share the cover is refitted to the walkers.
const POOR_COVER: f64 = 0.15;
/// Generations between additions to the archive.
const ARCHIVE_INTERVAL: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Style {
    Mixed,
    Stretch,
    Differential,
    /// DE-MCz: differences come from past states.
    Archive,
}

impl Style {
    pub const NAMES: [(&str, Self); 4] =
        [("mixed", Self::Mixed), ("stretch", Self::Stretch), ("de", Self::Differential), ("dez", Self::Archive)];
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Moves {
    pub style: Style,
    pub stretch: f64,
    /// The share of snooker moves.
    pub snooker: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Swarm {
    pub walkers: Population,
    /// Since the snapshots were last taken away.
    pub generations: usize,
    moves: Moves,
    factor: StepSize,
    /// It grows during warm-up only, so the kept draws come from a fixed kernel.
    archive: Option<Vec<f64>>,
    cover: Option<StudentMixture>,
    /// A running average.
    cover_acceptance: f64,
    snapshots: Vec<Population>,
    accepted: f64,
    rng: Rng,
}

impl Swarm {
    /// One for each chain: spread over the regions, or in a small ball around the user's point.
    pub fn disperse(moves: Moves, walkers: usize, context: &Context) -> Result<Vec<Self>, Fault> {
        let Context { target, options, landscape, .. } = *context;
        let dimension = target.dimension();
        let archived = if moves.style == Style::Archive { 10 * dimension } else { 0 };
        let points = landscape.starts(target, options, options.chains * (1 + walkers + archived))?;
        let (centres, points) = points.split_at(options.chains);
        let swarm = |(chain, points): (usize, &[Vec<f64>])| {
            let (mut rng, mut probe) = (options.rng("ensemble", chain), target.probe());
            let mut members = points[..walkers].concat();
            if !options.initial.is_empty() {
                for member in members.chunks_exact_mut(dimension) {
                    scatter(&centres[chain], member, &mut probe, &mut rng)?;
                }
            }
            Ok(Self {
                walkers: Population::new(members, dimension, &mut probe)?,
                generations: 0,
                moves,
                factor: StepSize::new(Move::differential_factor(dimension), 0.27 + 0.17 / dimension as f64),
                archive: (archived > 0).then(|| points[walkers..].concat()),
                cover: (moves.style == Style::Mixed).then(|| landscape.cover(cover_freedom(dimension))),
                cover_acceptance: CLOSE_COVER,
                snapshots: Vec::new(),
                accepted: 0.0,
                rng,
            })
        };
        points.chunks_exact(walkers + archived).enumerate().map(swarm).collect()
    }

    /// The spacing of snapshots that warm-up begins with. It only grows.
    pub fn least_thin(&self) -> usize {
        if self.cover.is_some() { 8 + self.walkers.dimension() / 2 } else { 2 + 2 * self.walkers.dimension() }
    }

    /// Offers every walker one move, and returns the share that took it.
    fn generation(&mut self, probe: &mut Probe, adapting: bool) -> Result<f64, Fault> {
        let cover_share = if self.cover_acceptance < CLOSE_COVER { 0.03 } else { 0.4 };
        if let Some(cover) = self.cover.as_ref().filter(|_| self.rng.random_bool(cover_share)) {
            let acceptance = self.walkers.sweep(Move::Cover(cover), None, probe, &mut self.rng)?;
            if adapting {
                self.cover_acceptance += 0.3 * (acceptance - self.cover_acceptance);
            }
            return Ok(acceptance);
        }
        let kind = match self.moves.style {
            _ if self.rng.random_bool(self.moves.snooker) => Move::Snooker,
            Style::Stretch => Move::Stretch(self.moves.stretch),
            Style::Mixed if self.rng.random_bool(STRETCH_SHARE) => Move::Stretch(self.moves.stretch),
            _ => Move::Differential(self.factor.value),
        };
        let acceptance = self.walkers.sweep(kind, self.archive.as_deref(), probe, &mut self.rng)?;
        if adapting && matches!(kind, Move::Differential(_)) {
            self.factor.update(acceptance);
        }
        Ok(acceptance)
    }

    /// Takes a snapshot every `thin` generations.
    pub fn advance(&mut self, probe: &mut Probe, generations: usize, thin: usize, adapting: bool) -> Result<(), Fault> {
        if self.generations == 0 {
            self.accepted = 0.0;
        }
        for _ in 0..generations {
            self.accepted += self.generation(probe, adapting)?;
            self.generations += 1;
            if let Some(archive) = &mut self.archive
                && adapting
                && self.generations.is_multiple_of(ARCHIVE_INTERVAL.max(thin / 16))
            {
                archive.extend_from_slice(&self.walkers.points);
            }
            if self.generations.is_multiple_of(thin) {
                self.snapshots.push(self.walkers.snapshot());
            }
        }
        Ok(())
    }

    pub fn take_snapshots(&mut self) -> Vec<Population> {
        self.accepted /= self.generations.max(1) as f64;
        self.generations = 0;
        std::mem::take(&mut self.snapshots)
    }

    /// Over the generations whose snapshots were last taken away.
    pub fn acceptance(&self) -> f64 {
        self.accepted
    }

    /// Refits a poor cover, forgets the oldest of the archive, and moves walkers that are stranded in a region
    /// of no mass onto others. Returns how many have yet to settle.
    pub fn end_round(&mut self, snapshots: &[Population], context: &Context) -> Result<usize, Fault> {
        if self.cover.is_some() && self.cover_acceptance < POOR_COVER {
            let points: Vec<f64> = snapshots.iter().flat_map(|snapshot| &snapshot.points).copied().collect();
            if let Some(gaussian) = Gaussian::fit(&points, self.walkers.dimension()) {
                self.cover = Some(StudentMixture::around(gaussian, cover_freedom(self.walkers.dimension())));
            }
        }
        let (dimension, heights) = (self.walkers.dimension(), &self.walkers.log_densities);
        if let Some(archive) = &mut self.archive {
            let count = archive.len() / dimension;
            archive.drain(..(count / 2).min(count - 10 * dimension) * dimension);
        }
        let top = (0..heights.len()).max_by(|&a, &b| heights[a].total_cmp(&heights[b])).unwrap_or(0);
        let lowest_peak =
            context.landscape.modes().iter().map(|mode| mode.summit.log_density).fold(heights[top], f64::min);
        let (mut members, low): (Vec<_>, Vec<_>) =
            (0..heights.len()).partition(|&walker| heights[walker] >= lowest_peak - 30.0 - 3.0 * dimension as f64);
        let sound = members.len();
        // Copying just a few would collapse the ensemble onto them. Most are then still on their way in.
        if low.is_empty() || self.archive.is_none() && 2 * sound <= heights.len() {
            return Ok(low.len());
        }
        let basin = |&walker: &usize| Basin {
            centre: self.walkers.point(walker).to_vec(),
            scale: context.landscape.main().scale(),
            inhabitant: None,
        };
        let masses = weigh(&Vec::from_iter([top].iter().chain(&low).map(basin)), context.target, self.rng.random())?;
        let mut moved = 0;
        for (&walker, mass) in low.iter().zip(&masses[1..]) {
            let is_moved = mass.is_negligible_beside(masses[0]);
            members.push(if is_moved { members[self.rng.random_range(0..sound)] } else { walker });
            moved += usize::from(is_moved);
        }
        self.walkers.keep(&members);
        Ok(moved)
    }

    pub fn describe(&self) -> Description {
        Description::default()
            .setting("move", name_of(&Style::NAMES, self.moves.style))
            .setting("walkers", self.walkers.size())
            .setting("a", self.moves.stretch)
            .setting("snooker", self.moves.snooker)
    }
}

/// A point close to `centre` that is not rejected.
fn scatter(centre: &[f64], point: &mut [f64], probe: &mut Probe, rng: &mut Rng) -> Result<(), Fault> {
    for attempt in 0..100 {
        let radius = 0.01 * 0.8f64.powi(attempt);
        point
            .iter_mut()
            .zip(centre)
            .for_each(|(x, centre)| *x = centre + radius * rng.sample::<f64, _>(StandardNormal));
        if probe.value(point)?.is_finite() {
            return Ok(());
        }
    }
    point.copy_from_slice(centre);
    Ok(())
}

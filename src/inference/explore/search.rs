//! Climbs from widely spread starts, in waves, for as long as they keep finding new peaks.

use rand::RngExt;
use rayon::prelude::*;

use super::region::{Foothold, Region, share_a_hill};
use super::starts::{Source, Starts};
use super::{Climber, Position, laplace};
use crate::inference::options::Options;
use crate::inference::policy::thresholds::{
    CLIMBS_A_PEAK, LAPLACE_DIMENSIONS, LEAST_SEARCH, RUGGED_PEAKS, SEARCH_BUDGET, SEARCH_GRADIENTS, SPARE_GRADIENTS,
};
use crate::inference::proposals::gaussian::fill_normal;
use crate::inference::target::{Probe, State, Target};
use crate::interface::density::{Fault, Rng};

/// Taken in turn. Where there is none, a climb starts from the best peak so far.
const SOURCES: [Option<Source>; 8] = {
    use Source::*;
    [Some(Median), Some(Box(2.0)), Some(Prior), None, Some(Data), Some(Box(10.0)), Some(Prior), None]
};
const ORIGIN_TURN: usize = 9;
/// The most climbs in one wave, and the most regions that are remembered.
const MOST_AT_ONCE: usize = 256;
/// A climb that has found no smooth peak is compared with this many of the highest regions.
const COMPARED: usize = 12;
/// How many times further a thorough search goes.
const THOROUGHNESS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    Usual,
    /// Rough hills count for as much as smooth peaks, as the highest point is wanted.
    Summit,
    /// The model says that it has several modes.
    Thorough,
}

pub struct Search<'s, 'a> {
    target: &'s Target<'a>,
    options: &'s Options,
    starts: &'s Starts,
    effort: Effort,
    /// Highest first.
    pub regions: Vec<Region>,
    pub climbs: usize,
    /// Those that have been forgotten included.
    pub peaks: usize,
    /// It has run out of work while it was still finding peaks.
    pub is_cut_short: bool,
    work: f64,
}

impl<'s, 'a> Search<'s, 'a> {
    pub fn run(
        target: &'s Target<'a>,
        options: &'s Options,
        starts: &'s Starts,
        effort: Effort,
    ) -> Result<Self, Fault> {
        let (regions, climbs, peaks, is_cut_short, work) = Default::default();
        let mut search = Self { target, options, starts, effort, regions, climbs, peaks, is_cut_short, work };
        let times = if effort == Effort::Thorough { THOROUGHNESS as f64 } else { 1.0 };
        let budget = times * (SEARCH_GRADIENTS * step_cost(target)).clamp(SEARCH_BUDGET, 4.0 * SEARCH_BUDGET);
        while search.climbs < search.wanted() {
            if search.work > budget && search.climbs >= CLIMBS_A_PEAK {
                search.is_cut_short = true;
                break;
            }
            // The first wave is small, because later climbs are quicker for knowing a peak.
            let affordable = ((budget - search.work) / search.work * search.climbs as f64) as usize + 2;
            let count = if search.climbs == 0 {
                2
            } else {
                (search.wanted() - search.climbs).min(affordable).min(3 * search.climbs)
            };
            search.wave(count.min(MOST_AT_ONCE))?;
        }
        Ok(search)
    }

    fn wanted(&self) -> usize {
        let least = CLIMBS_A_PEAK.max(self.options.initial.len() + 2);
        let Some(best) = self.regions.first() else { return least };
        // Climbs that get stuck far out say nothing of what lies near the top.
        let floor = best.summit.log_density - 100.0 - 2.0 * self.target.dimension() as f64;
        let (smooth, rough): (Vec<_>, Vec<_>) = self
            .regions
            .iter()
            .take_while(|region| region.summit.log_density > floor)
            .partition(|region| region.laplace.is_some());
        let forgotten = if smooth.len() + rough.len() == MOST_AT_ONCE { self.peaks - MOST_AT_ONCE } else { 0 };
        // Each climb into the neck of a funnel ends on a hill of its own.
        let hills = smooth.len() + forgotten + rough.len().min(if self.effort == Effort::Usual { 2 } else { 32 });
        // A posterior with no smooth peak goes to NUTS, beside whose work more climbs count for little.
        let spare = if smooth.is_empty() { SPARE_GRADIENTS * step_cost(self.target) } else { LEAST_SEARCH };
        let is_cheap = 2.0 * self.work < spare && self.climbs < MOST_AT_ONCE;
        let ruggedness = (hills / RUGGED_PEAKS).max(1);
        let wanted = least.max(CLIMBS_A_PEAK * hills * ruggedness).max(if is_cheap { 2 * self.climbs } else { 0 });
        if self.effort == Effort::Thorough {
            wanted.max(MOST_AT_ONCE).max(THOROUGHNESS * CLIMBS_A_PEAK * hills)
        } else {
            wanted
        }
    }

    fn wave(&mut self, count: usize) -> Result<(), Fault> {
        let climbs = (self.climbs..self.climbs + count).into_par_iter().map(|index| self.climb(index));
        let (ends, gradients): (Vec<_>, Vec<usize>) = climbs.collect::<Result<Vec<_>, _>>()?.into_iter().unzip();
        self.climbs += count;
        self.work += gradients.iter().sum::<usize>() as f64 * step_cost(self.target);
        let (mut probe, mut ends) = (self.target.probe(), Vec::from_iter(ends.into_iter().flatten()));
        ends.sort_by(|a, b| b.summit.log_density.total_cmp(&a.summit.log_density));
        for end in ends {
            match self.host(&end, &mut probe)? {
                Some(host) => self.regions[host].absorb(end, self.options.chains),
                None => {
                    self.peaks += 1;
                    self.regions.push(end);
                }
            }
            self.regions.sort_by(|a, b| b.summit.log_density.total_cmp(&a.summit.log_density));
            self.regions.truncate(MOST_AT_ONCE);
        }
        Ok(())
    }

    /// The known region that a climb has ended in.
    fn host(&self, end: &Region, probe: &mut Probe) -> Result<Option<usize>, Fault> {
        let State { point, log_density } = &end.summit;
        let holder = self.regions.iter().position(|region| region.holds(point, *log_density));
        if holder.is_some() {
            return Ok(holder);
        }
        for (index, region) in self.regions.iter().enumerate().take(COMPARED) {
            // What rises above a smooth peak is no part of it.
            let rise = log_density - region.summit.log_density;
            let may_hold = match (&region.laplace, &end.laplace) {
                (None, end) => end.is_none(),
                (Some(_), None) => rise < 0.5,
                // Along a flat and curved ridge, climbs stop in different places.
                (Some(_), Some(_)) => rise.abs() < 0.1,
            };
            if may_hold && share_a_hill(&region.summit, &end.summit, probe)? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// Where a climb ends, unless it finds no start, and the number of gradients that it takes.
    fn climb(&self, index: usize) -> Result<(Option<Region>, usize), Fault> {
        let (mut probe, dimension) = (self.target.probe(), self.target.dimension());
        // The first starts are the tame ones, and a mode that is slow to evaluate must still be found from them.
        probe.is_hurried = index >= self.options.initial.len().max(2);
        let Some(mut climber) = self.start(index, &mut probe)? else { return Ok((None, 100)) };
        let gradients = std::cell::Cell::new(1);
        let mut objective = |point: &[f64], gradient: &mut [f64]| {
            gradients.set(gradients.get() + 1);
            probe.gradient(point, gradient)
        };
        let state = |position: &Position| State { point: position.point.clone(), log_density: position.value };
        let rest = |climber: &Climber| Foothold {
            state: state(&climber.position),
            deviations: climber.variances.iter().map(|x| x.sqrt()).collect(),
        };
        let (mut foothold, mut heights, mut is_at_top) = (None, vec![climber.position.value], false);
        let is_large = dimension > LAPLACE_DIMENSIONS;
        while !is_at_top && gradients.get() < 100 + 10 * dimension.min(LAPLACE_DIMENSIONS) {
            is_at_top = !climber.advance(&mut objective)?;
            let Position { point, value, .. } = &climber.position;
            if self.regions.iter().take(4).any(|region| region.holds(point, *value)) {
                return Ok((Some(Region::rough(state(&climber.position), rest(&climber))), gradients.get()));
            }
            heights.push(*value);
            if foothold.is_none() && heights.len() > 3 && value - heights[heights.len() - 4] < dimension as f64 {
                foothold = Some(rest(&climber));
            }
            // Beyond its foothold, a large model is climbed only far enough to tell its hill from others.
            if is_large
                && foothold.is_some()
                && heights.len() > 10
                && value - heights[heights.len() - 11] < 0.1 * dimension as f64
            {
                break;
            }
        }
        let foothold = foothold.unwrap_or_else(|| rest(&climber));
        // After climbs that led nowhere, more of their kind are not worth finishing.
        let failures: usize =
            self.regions.iter().filter(|region| region.laplace.is_none()).map(|region| region.climbs).sum();
        let Climber { mut position, variances, .. } = climber;
        let is_known = self.regions.iter().any(|region| region.holds(&position.point, position.value));
        let is_hopeless = self.regions.first().is_some_and(|best| is_out_of_reach(position.value, best) && is_at_top);
        let is_fitted = !is_large && !is_known && !is_hopeless && (is_at_top || failures < 2);
        let end =
            match is_fitted.then(|| laplace::fit(&mut position, &variances, &mut objective)).transpose()?.flatten() {
                Some(laplace) => Region::peak(position.value, laplace),
                None => Region::rough(state(&position), foothold),
            };
        Ok((Some(end), gradients.get()))
    }

    fn start(&self, index: usize, probe: &mut Probe) -> Result<Option<Climber>, Fault> {
        let (mut rng, given) = (self.options.rng("search", index), &self.options.initial);
        let Some(turn) = index.checked_sub(given.len()) else {
            return self.starts.usable(Source::Box(2.0), given.get(index), probe, &mut rng).map(Some);
        };
        let best = self.regions.iter().find(|region| region.laplace.is_some()).or(self.regions.first());
        let source = match (SOURCES[turn % SOURCES.len()], best) {
            // Shrinkage priors put their spikes at the origin.
            (Some(Source::Box(_)), _) if turn == ORIGIN_TURN => Source::Box(1e-9),
            (Some(Source::Median), _) if turn > 0 => Source::Box(4.0),
            (Some(source), _) => source,
            (None, Some(best)) if best.laplace.is_some() || turn > SOURCES.len() => {
                let near =
                    self.starts.draw(Source::Prior, Some(&self.away_from(best, turn, &mut rng)), probe, &mut rng)?;
                let variances = best.deviations().iter().map(|deviation| deviation * deviation).collect();
                if let Some(mut climber) = near {
                    climber.variances = variances;
                    return Ok(Some(climber));
                }
                Source::Box(4.0)
            }
            (None, _) => Source::Box(4.0),
        };
        match index {
            0 => self.starts.usable(source, None, probe, &mut rng).map(Some),
            _ => self.starts.draw(source, None, probe, &mut rng),
        }
    }

    /// The best peak's mirror image, or a point many of its deviations away, or the peak with a few coordinates at zero
    /// or left to be drawn afresh.
    fn away_from(&self, best: &Region, turn: usize, rng: &mut Rng) -> Vec<f64> {
        let mut point: Vec<f64> = best.summit.point.iter().map(|x| -x).collect();
        if turn % (2 * SOURCES.len()) > SOURCES.len() {
            let fresh = rng.random_range(0..point.len());
            let keeps = |at: usize, rng: &mut Rng| at != fresh && rng.random_bool(0.8);
            let afresh = if rng.random_bool(0.3) { 0.0 } else { f64::NAN };
            point =
                best.summit.point.iter().enumerate().map(|(at, &x)| if keeps(at, rng) { x } else { afresh }).collect();
        } else if turn > SOURCES.len() / 2 {
            let furthest = if self.effort == Effort::Thorough {
                4.0
            } else if self.target.facts().has_open_loop {
                1.5
            } else {
                2.5
            };
            let mut noise = point.clone();
            fill_normal(rng, &mut noise);
            best.scale().displace(best.centre(), 10f64.powf(rng.random_range(0.5..furthest)), &noise, &mut point);
        }
        point
    }
}

/// Whether a point is so far below a region that no width within the range of floating point could make up for it.
pub fn is_out_of_reach(log_density: f64, region: &Region) -> bool {
    log_density < region.summit.log_density - 100.0 - 60.0 * region.summit.point.len() as f64
}

/// Rough nanoseconds for a gradient and the climber's own work.
fn step_cost(target: &Target) -> f64 {
    target.facts().gradient_cost + 300.0 + 10.0 * target.dimension() as f64
}

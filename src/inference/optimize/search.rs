//! Climbs from widely spread starts, to find every mode that matters.

use rand::RngExt;
use rayon::prelude::*;

use super::guess::random_start;
use super::laplace::{self, Mode};
use super::lbfgs::{Climber, Position};
use crate::inference::gaussian::fill_normal;
use crate::inference::options::Options;
use crate::inference::target::{Probe, Target};
use crate::interface::density::{Fault, Rng};

const LEAST_STARTS: usize = 8;
const MOST_STARTS: usize = 256;
/// Rough nanoseconds that are spent on further starts, however cheap the model.
const SEARCH_COST: f64 = 4e5;
/// Half the width of the box that each start is drawn from, in turn.
const RADII: [f64; 8] = [2.0, 2.0, 10.0, 4.0, 10.0, 4.0, 10.0, 6.0];
/// A mode with less of the mass than this is ignored.
const NEGLIGIBLE_SHARE: f64 = 1e-4;

/// What the search found.
#[derive(Default)]
pub struct Landscape {
    /// Heaviest first, each with the number of climbs that ended there.
    pub modes: Vec<(Mode, usize)>,
    /// The highest log density that a climb reached without finding a smooth peak, and where that climb started.
    pub stray: Option<(f64, Vec<f64>)>,
    strays: usize,
    work: f64,
}

/// Where a climb ended.
enum End {
    Rejected,
    Known(usize),
    New {
        climber: Climber,
        start: Vec<f64>,
        /// It did not stop for lack of work.
        is_at_top: bool,
    },
}

impl Landscape {
    pub fn survey(target: &Target, options: &Options) -> Result<Self, Fault> {
        let mut landscape = Self::default();
        let mut starts = 0;
        while landscape.wants_more(starts) {
            // The first wave is small, because later climbs are quicker for knowing a mode.
            let next = if starts == 0 { 2 } else { (2 * starts).max(LEAST_STARTS) };
            let climb = |index| landscape.climb(&mut target.probe(), options, index);
            let mut ends: Vec<_> = (starts..next).into_par_iter().map(climb).collect::<Result<_, _>>()?;
            let height =
                |end: &End| if let End::New { climber, .. } = end { climber.position.value } else { f64::INFINITY };
            ends.sort_by(|a, b| height(&b.0).total_cmp(&height(&a.0)));
            let mut probe = target.probe();
            for (end, gradients) in ends {
                landscape.work += gradients as f64 * step_cost(&probe);
                landscape.record(end, &mut probe)?;
            }
            landscape.modes.sort_by(|a, b| b.0.log_mass().total_cmp(&a.0.log_mass()));
            starts = next;
        }
        let real = landscape.real_modes().count();
        landscape.modes.truncate(real);
        Ok(landscape)
    }

    fn real_modes(&self) -> impl Iterator<Item = &(Mode, usize)> {
        self.modes.iter().filter(|(mode, _)| mode.log_mass() > self.modes[0].0.log_mass() + NEGLIGIBLE_SHARE.ln())
    }

    /// Of several modes, one that was found just once suggests that there are others still.
    pub fn may_hide_modes(&self) -> bool {
        self.real_modes().count() > 1 && self.real_modes().any(|&(_, climbs)| climbs == 1)
    }

    fn wants_more(&self, starts: usize) -> bool {
        let is_multimodal = self.real_modes().count() > 1;
        // A density that rises without end goes to NUTS whatever else is found.
        let is_unbounded = self.modes.is_empty() && self.strays >= 2;
        (starts < LEAST_STARTS && !is_unbounded)
            || (starts < 4 * LEAST_STARTS && is_multimodal)
            || (starts < MOST_STARTS && self.may_hide_modes() && self.work < 1000.0 * SEARCH_COST)
            || (starts < MOST_STARTS && !self.modes.is_empty() && 2.0 * self.work < SEARCH_COST)
    }

    /// Also returns the number of gradients that it took.
    fn climb(&self, probe: &mut Probe, options: &Options, index: usize) -> Result<(End, usize), Fault> {
        // The first starts are the tame ones, and a mode that is slow to evaluate must still be found from them.
        probe.is_hurried = index >= options.initial.len().max(2);
        let Some(start) = self.start(probe, options, index)? else { return Ok((End::Rejected, 1)) };
        let dimension = start.point.len();
        let (mut scratch, start, mut climber) = (start.point.clone(), start.point.clone(), Climber::new(start));
        if let Some((mode, _)) = self.modes.first() {
            climber.variances = mode.laplace.deviations().iter().map(|deviation| deviation * deviation).collect();
        }
        let mut gradients = 1;
        let allowed = 100 + 10 * dimension;
        while gradients < allowed {
            let mut objective = |point: &[f64], gradient: &mut [f64]| {
                gradients += 1;
                probe.gradient(point, gradient)
            };
            let goes_on = climber.advance(&mut objective)?;
            if let Some(known) = self.holder(&climber.position, &mut scratch) {
                return Ok((End::Known(known), gradients));
            }
            if !goes_on {
                return Ok((End::New { climber, start, is_at_top: true }, gradients));
            }
        }
        Ok((End::New { climber, start, is_at_top: false }, gradients))
    }

    fn start(&self, probe: &mut Probe, options: &Options, index: usize) -> Result<Option<Position>, Fault> {
        let mut rng = options.rng("search", index);
        if let Some((mode, _)) = self.modes.first()
            && index >= options.initial.len()
            && index % 4 == 3
        {
            let point = away_from(mode, index == 3, &mut rng);
            if let Some(start) = Position::at(point, &mut |x: &[f64], slope: &mut [f64]| probe.gradient(x, slope))? {
                return Ok(Some(start));
            }
        }
        random_start(probe, options.initial.get(index), RADII[index % RADII.len()], &mut rng)
    }

    fn holder(&self, position: &Position, scratch: &mut [f64]) -> Option<usize> {
        self.modes.iter().position(|(mode, _)| mode.holds(&position.point, position.value, scratch))
    }

    fn record(&mut self, end: End, probe: &mut Probe) -> Result<(), Fault> {
        let (Climber { mut position, variances, .. }, start) = match end {
            End::Rejected => return Ok(()),
            End::Known(known) => {
                self.modes[known].1 += 1;
                return Ok(());
            }
            // After one climb that led nowhere, more of its kind are not worth finishing.
            End::New { climber, start, is_at_top: false } if self.strays > 0 => {
                self.record_stray(climber.position.value, start);
                return Ok(());
            }
            End::New { climber, start, .. } => (climber, start),
        };
        let mut scratch = position.point.clone();
        if let Some(known) = self.holder(&position, &mut scratch) {
            return self.record(End::Known(known), probe);
        }
        // A lower peak can only make up for its height by its width.
        let highest = self.modes.iter().map(|(mode, _)| mode.log_density).fold(f64::NEG_INFINITY, f64::max);
        if position.value < highest - 15.0 - 2.0 * scratch.len() as f64 {
            return Ok(());
        }
        let step_cost = step_cost(probe);
        let mut objective = |point: &[f64], gradient: &mut [f64]| {
            self.work += step_cost;
            probe.gradient(point, gradient)
        };
        match (laplace::fit(&mut position, &variances, &mut objective)?, self.holder(&position, &mut scratch)) {
            (_, Some(known)) => self.modes[known].1 += 1,
            (Some(mode), None) => self.modes.push((mode, 1)),
            (None, None) => self.record_stray(position.value, start),
        }
        Ok(())
    }

    fn record_stray(&mut self, log_density: f64, start: Vec<f64>) {
        self.strays += 1;
        if self.stray.as_ref().is_none_or(|stray| stray.0 < log_density) {
            self.stray = Some((log_density, start));
        }
    }
}

/// Rough nanoseconds for a gradient and the climber's own work.
fn step_cost(probe: &Probe) -> f64 {
    probe.facts().gradient_cost + 150.0 + 10.0 * probe.facts().dimension as f64
}

/// The mode's mirror image, or a point many of its standard deviations away, for modes that the boxes do not reach.
fn away_from(mode: &Mode, mirror: bool, rng: &mut Rng) -> Vec<f64> {
    let mut point: Vec<f64> = mode.laplace.mean.iter().map(|x| -x).collect();
    if !mirror {
        let distance = 10f64.powf(rng.random_range(0.5..1.5));
        fill_normal(rng, &mut point);
        point.iter_mut().for_each(|white| *white *= distance);
        mode.laplace.colour(&mut point);
    }
    point
}

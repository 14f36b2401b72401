//! Learns what the rest of the model says about each member, by turns with a climb to the standardised mode.
//!
//! The mode as written may be at the bottom of the funnel. Once the members are standardised it is near the scales'
//! marginal mode, which is a good place to measure.

use rand::RngExt;

use super::tilts::{MOST_TILTS, Peak};
use super::view::{Evidence, Mapper, Placed, View};
use crate::inference::explore::{Climber, Position};
use crate::inference::options::Options;
use crate::inference::target::Target;
use crate::interface::density::{Fault, Rng};
use crate::interface::hierarchy::Hierarchy;

const MOST_ROUNDS: usize = 20;
const STEPS_A_ROUND: usize = 15;
/// How far a log scale may move in a round. Deep in a neck, the next measurement would be all rounding.
const SCALE_REACH: f64 = 5.0;
/// A round that raises the log density by less than this is the last.
const SMALL_GAIN: f64 = 0.3;
/// Pairs of opposite points that a measurement takes on the way, and at the end.
const INTERIM_PAIRS: usize = 2;
const FINAL_PAIRS: usize = 12;
/// A group stays centred if the data put its neck this far below its mode, in log density,
const DEEP_NECK: f64 = 10.0;
/// and if its scale's variance with the members free is at most this many times that with them held still.
const MILD_FUNNEL: f64 = 2.0;

pub struct Fit<'a, 'd> {
    target: &'a Target<'d>,
    hierarchy: &'a dyn Hierarchy,
    rng: Rng,
    pub evidence: Evidence,
    point: Vec<f64>,
    /// The members at that point.
    placed: Vec<Placed>,
}

/// The sums of a quantity's differences from its first value, and of their squares.
#[derive(Clone, Copy, Default)]
struct Moments {
    first: Option<f64>,
    sum: f64,
    squares: f64,
}

impl Moments {
    fn add(&mut self, value: f64) {
        let difference = value - *self.first.get_or_insert(value);
        self.sum += difference;
        self.squares += difference * difference;
    }

    fn mean_and_variance(&self, count: f64) -> (f64, f64) {
        let offset = self.sum / count;
        (self.first.unwrap_or(f64::NAN) + offset, (self.squares / count - offset * offset).max(0.0))
    }
}

impl<'a, 'd> Fit<'a, 'd> {
    /// `start` is a point as written.
    pub fn new(
        target: &'a Target<'d>,
        hierarchy: &'a dyn Hierarchy,
        start: &[f64],
        options: &Options,
    ) -> Result<Self, Fault> {
        let (count, rng) = (hierarchy.members().len(), options.rng("noncentring", 0));
        let mut evidence = Evidence { information: vec![1.0; count], pulls: vec![0.0; count], tilts: Vec::new() };
        let mut mapper = Mapper::new(hierarchy, target.dimension(), &evidence);
        mapper.standardize(start)?;
        // In large units, a first measurement over a distance of one would be lost in rounding.
        let guess = |Placed { value, precision, .. }| (precision.min(1.0), precision.min(1.0) * value);
        let guesses = (0..count).map(|index| guess(mapper.member(index))).unzip();
        drop(mapper);
        (evidence.information, evidence.pulls) = guesses;
        let point = Mapper::new(hierarchy, target.dimension(), &evidence).standardize(start)?;
        let mut fit = Self { target, hierarchy, rng, evidence, point, placed: Vec::new() };
        for _ in 0..MOST_ROUNDS {
            fit.measure(0.1, INTERIM_PAIRS)?;
            let gain = fit.climb()?;
            if gain < SMALL_GAIN {
                break;
            }
        }
        fit.measure(0.5, INTERIM_PAIRS)?;
        fit.measure(1.0, FINAL_PAIRS)?;
        Ok(fit)
    }

    /// How many members are in groups that the data leave in a funnel.
    pub fn weakly_informed(&self) -> usize {
        let Evidence { information, pulls, .. } = &self.evidence;
        let mut groups = vec![(0, 0.0, 0.0); self.placed.len()];
        for (index, (member, placed)) in self.hierarchy.members().iter().zip(&self.placed).enumerate() {
            let (size, informed, depth) = &mut groups[member.group];
            let total = placed.precision + information[index];
            let surprise = (pulls[index] - information[index] * placed.location).powi(2) / total;
            *size += 1;
            *informed += (information[index] / total).powi(2);
            *depth += 0.5 * (surprise + (placed.precision / total).ln());
        }
        let is_strong =
            |&(size, informed, depth): &(usize, f64, f64)| depth > DEEP_NECK && MILD_FUNNEL * informed > size as f64;
        groups.iter().filter(|group| !is_strong(group)).map(|group| group.0).sum()
    }

    /// Comes last, since the measurements take the pulls to be constants.
    pub fn add_tilts(&mut self) -> Result<(), Fault> {
        let candidates = self.hierarchy.bystanders();
        if candidates.len() > MOST_TILTS {
            return Ok(());
        }
        let stiffness = |(placed, information): (&Placed, &f64)| (placed.precision + information).sqrt();
        let stiffnesses: Vec<f64> = self.placed.iter().zip(&self.evidence.information).map(stiffness).collect();
        self.evidence.tilts = View::lend(self.target, self.hierarchy, &self.evidence, |view| {
            let (mut probe, mut gradient) = (view.probe(), self.point.clone());
            probe.gradient(&self.point, &mut gradient)?;
            let members = self.hierarchy.members();
            let peak = Peak { point: &self.point, gradient: &gradient, members, stiffnesses: &stiffnesses };
            let tilts = candidates.iter().filter_map(|&coordinate| peak.tilt(coordinate, &mut probe).transpose());
            tilts.collect::<Result<_, _>>()
        })?;
        Ok(())
    }

    /// A first guess at each coordinate's variance. Without it, a location in large units would never move.
    fn variances(&self) -> Result<Vec<f64>, Fault> {
        let mut mapper = Mapper::new(self.hierarchy, self.target.dimension(), &self.evidence);
        let mut variances = vec![1.0; self.point.len()];
        // Placed afresh, so that a coordinate which moves no location gives exactly zero, and not a rounding error.
        let before = mapper.members_at(&self.point)?;
        for &coordinate in self.hierarchy.bystanders().iter().take(MOST_TILTS) {
            let mut moved = self.point.clone();
            let step = (1e-6 * moved[coordinate].abs()).max(1.0);
            moved[coordinate] += step;
            mapper.place(&moved)?;
            let share = |(index, placed): (usize, &Placed)| {
                placed.precision * ((mapper.member(index).location - placed.location) / step).powi(2)
            };
            let precision: f64 = before.iter().enumerate().map(share).sum();
            if precision.is_normal() && precision < 1.0 {
                variances[coordinate] = precision.recip();
            }
        }
        Ok(variances)
    }

    /// Returns the rise in the log density.
    fn climb(&mut self) -> Result<f64, Fault> {
        let variances = self.variances()?;
        View::lend(self.target, self.hierarchy, &self.evidence, |view| {
            let mut probe = view.probe();
            let (origin, scales) = (self.point.clone(), &view.facts().funnel_scales);
            let mut objective = |point: &[f64], gradient: &mut [f64]| {
                let is_near = |&at: &usize| (point[at] - origin[at]).abs() < SCALE_REACH + 0.1 * origin[at].abs();
                if scales.iter().all(is_near) { probe.gradient(point, gradient) } else { Ok(f64::NEG_INFINITY) }
            };
            let Some(start) = Position::at(self.point.clone(), &mut objective)? else { return Ok(0.0) };
            let (before, mut climber) = (start.value, Climber::new(start));
            climber.variances = variances;
            for _ in 0..STEPS_A_ROUND {
                if !climber.advance(&mut objective)? {
                    break;
                }
            }
            self.point = climber.position.point;
            Ok(climber.position.value - before)
        })
    }

    /// Moves every member by `reach` each way, and fits a line to the part of its slope that is not its own
    /// distribution's. The point as written stays where it is.
    fn measure(&mut self, mut reach: f64, pairs: usize) -> Result<(), Fault> {
        let members = self.hierarchy.members();
        let mut mapper = Mapper::new(self.hierarchy, self.target.dimension(), &self.evidence);
        let (mut moments, mut count) = (vec![[Moments::default(); 2]; members.len()], 0);
        View::lend(self.target, self.hierarchy, &self.evidence, |view| {
            let mut probe = view.probe();
            let mut objective = |point: &[f64], gradient: &mut [f64]| probe.gradient(point, gradient);
            while count < pairs && reach > 1e-4 {
                let (mut ahead, mut behind) = (self.point.clone(), self.point.clone());
                for member in members {
                    let step = if self.rng.random() { reach } else { -reach };
                    ahead[member.coordinate] += step;
                    behind[member.coordinate] -= step;
                }
                let Some(pair) = Position::at(ahead, &mut objective)?.zip(Position::at(behind, &mut objective)?) else {
                    reach *= 0.5;
                    continue;
                };
                for position in [pair.0, pair.1] {
                    mapper.place(&position.point)?;
                    for (index, (member, [values, slopes])) in members.iter().zip(&mut moments).enumerate() {
                        let placed = mapper.member(index);
                        let stiffness = (placed.precision + self.evidence.information[index]).sqrt();
                        values.add(placed.value);
                        slopes.add(position.gradient[member.coordinate] * stiffness - placed.slope);
                    }
                }
                count += 1;
            }
            Ok(())
        })?;
        self.placed = mapper.members_at(&self.point)?;
        drop(mapper);
        for (index, moments) in moments.iter().enumerate() {
            let [(value, spread), (slope, change)] = moments.map(|one| one.mean_and_variance(2.0 * count as f64));
            // Unlike a regression's slope, this ratio is never negative.
            let information = (change / spread).sqrt();
            let pull = slope + information * value;
            let standardized = self.placed[index].standardized(information, pull);
            if standardized.is_finite() && information.is_finite() {
                (self.evidence.information[index], self.evidence.pulls[index]) = (information, pull);
                self.point[members[index].coordinate] = standardized;
            }
        }
        Ok(())
    }
}

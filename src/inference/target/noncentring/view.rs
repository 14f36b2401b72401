//! The standardised density, and the map to the model's coordinates, for given evidence.

use serde::{Deserialize, Serialize};

use super::tilts::Tilt;
use crate::inference::target::Target;
use crate::interface::density::{Density, Evaluator, Fault, Part, Rng};
use crate::interface::facts::Facts;
use crate::interface::hierarchy::{Hierarchy, Member, Placer};
use crate::math::simd::{axpy, dot};

/// Information that no precision can rival.
const CERTAINTY: f64 = 1e200;

/// What the rest of the model says about each member.
#[derive(Clone, Serialize, Deserialize)]
pub struct Evidence {
    pub information: Vec<f64>,
    pub pulls: Vec<f64>,
    pub tilts: Vec<Tilt>,
}

pub struct Mapper<'a> {
    evidence: &'a Evidence,
    members: &'a [Member],
    placer: Placer<'a>,
    dimension: usize,
    input: Vec<f64>,
    placed: Vec<f64>,
}

/// A member at the point that was placed last.
pub struct Placed {
    pub value: f64,
    pub location: f64,
    pub precision: f64,
    /// Of its own distribution's log density.
    pub slope: f64,
}

impl Placed {
    pub fn standardized(&self, information: f64, pull: f64) -> f64 {
        let excess = self.precision * (self.value - self.location) + (information * self.value - pull);
        excess / (self.precision + information).sqrt()
    }
}

impl<'a> Mapper<'a> {
    pub fn new(hierarchy: &'a dyn Hierarchy, dimension: usize, evidence: &'a Evidence) -> Self {
        let members = hierarchy.members();
        let input = [&vec![0.0; dimension][..], &evidence.information, &evidence.pulls].concat();
        let placed = vec![0.0; dimension + 3 * members.len()];
        Self { evidence, members, placer: hierarchy.placer(), dimension, input, placed }
    }

    fn input(&mut self, point: &[f64]) -> &[f64] {
        self.input[..self.dimension].copy_from_slice(point);
        if !self.evidence.tilts.is_empty() {
            let pulls = &mut self.input[self.dimension + self.members.len()..];
            pulls.copy_from_slice(&self.evidence.pulls);
            self.evidence.tilts.iter().for_each(|tilt| axpy(point[tilt.coordinate] - tilt.centre, &tilt.pulls, pulls));
        }
        &self.input
    }

    /// Returns the log Jacobian.
    pub fn place(&mut self, point: &[f64]) -> Result<f64, Fault> {
        self.input(point);
        (self.placer)(&self.input, &mut self.placed)
    }

    pub fn written(&self) -> &[f64] {
        &self.placed[..self.dimension]
    }

    pub fn member(&self, index: usize) -> Placed {
        let [location, precision, slope] =
            [0, 1, 2].map(|section| self.placed[self.dimension + section * self.members.len() + index]);
        Placed { value: self.placed[self.members[index].coordinate], location, precision, slope }
    }

    pub fn members_at(&mut self, point: &[f64]) -> Result<Vec<Placed>, Fault> {
        self.place(point)?;
        Ok((0..self.members.len()).map(|index| self.member(index)).collect())
    }

    /// The inverse of `place`.
    pub fn standardize(&mut self, written: &[f64]) -> Result<Vec<f64>, Fault> {
        self.input(written);
        // Certain evidence pins each member where it is, which shows its location and precision there.
        let pulls = self.members.iter().map(|member| CERTAINTY * written[member.coordinate]);
        let pinned = written.iter().copied().chain(self.members.iter().map(|_| CERTAINTY)).chain(pulls);
        (self.placer)(&pinned.collect::<Vec<_>>(), &mut self.placed)?;
        let (mut point, (information, pulls)) =
            (written.to_vec(), self.input[self.dimension..].split_at(self.members.len()));
        for (index, member) in self.members.iter().enumerate() {
            point[member.coordinate] = self.member(index).standardized(information[index], pulls[index]);
        }
        Ok(point)
    }
}

pub struct View<'a> {
    written: &'a dyn Density,
    hierarchy: &'a dyn Hierarchy,
    evidence: &'a Evidence,
    facts: Facts,
}

impl View<'_> {
    /// Does some work on the standardised target, whose evaluations count as the written one's.
    pub fn lend<T>(
        written: &Target,
        hierarchy: &dyn Hierarchy,
        evidence: &Evidence,
        work: impl FnOnce(&Target) -> T,
    ) -> T {
        let [value_cost, gradient_cost] = hierarchy.costs();
        let mut is_scale = vec![true; written.dimension()];
        let members = hierarchy.members().iter().map(|member| &member.coordinate);
        members.chain(hierarchy.bystanders()).for_each(|&coordinate| is_scale[coordinate] = false);
        let funnel_scales = (0..is_scale.len()).filter(|&coordinate| is_scale[coordinate]).collect();
        let facts = Facts { value_cost, gradient_cost, funnel_scales, ..written.facts().clone() };
        written.through(&View { written: written.density(), hierarchy, evidence, facts }, work)
    }
}

impl Density for View<'_> {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn evaluator(&self, part: Part) -> Result<Box<dyn Evaluator + '_>, Fault> {
        let mapper = Mapper::new(self.hierarchy, self.facts.dimension, self.evidence);
        Ok(Box::new(ViewEvaluator { inner: self.hierarchy.evaluator(part)?, gradient: mapper.input.clone(), mapper }))
    }

    fn prior_draw(&self, rng: &mut Rng, point: &mut [f64]) -> Result<bool, Fault> {
        let is_drawn = self.written.prior_draw(rng, point)?;
        if is_drawn {
            let standardized = Mapper::new(self.hierarchy, self.facts.dimension, self.evidence).standardize(point)?;
            point.copy_from_slice(&standardized);
        }
        Ok(is_drawn)
    }
}

struct ViewEvaluator<'a> {
    inner: Box<dyn Evaluator + 'a>,
    mapper: Mapper<'a>,
    /// With respect to the whole input.
    gradient: Vec<f64>,
}

impl ViewEvaluator<'_> {
    /// From the input's gradient to the point's.
    fn pull_back(&self, gradient: &mut [f64]) {
        gradient.copy_from_slice(&self.gradient[..gradient.len()]);
        let by_pulls = &self.gradient[gradient.len() + self.mapper.members.len()..];
        self.mapper.evidence.tilts.iter().for_each(|tilt| gradient[tilt.coordinate] += dot(&tilt.pulls, by_pulls));
    }
}

impl Evaluator for ViewEvaluator<'_> {
    fn value(&mut self, point: &[f64]) -> Result<f64, Fault> {
        self.inner.value(self.mapper.input(point))
    }

    fn gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        let value = self.inner.gradient(self.mapper.input(point), &mut self.gradient)?;
        self.pull_back(gradient);
        Ok(value)
    }

    fn hurried_gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        let value = self.inner.hurried_gradient(self.mapper.input(point), &mut self.gradient)?;
        self.pull_back(gradient);
        Ok(value)
    }

    fn rejection(&mut self, point: &[f64]) -> Option<String> {
        self.inner.rejection(self.mapper.input(point))
    }

    fn constrain(&mut self, point: &[f64], parameters: &mut [f64]) -> Result<(), Fault> {
        self.mapper.place(point)?;
        self.inner.constrain(self.mapper.written(), parameters)
    }
}

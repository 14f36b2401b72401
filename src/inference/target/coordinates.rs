//! The coordinates that a run works in, and the way back to the model's own.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::noncentring::{Evidence, Fit, Mapper, View};
use super::{Rings, Target};
use crate::inference::drivers::Draws;
use crate::inference::explore::Starts;
use crate::inference::findings::{Finding, Findings};
use crate::inference::options::Options;
use crate::interface::density::Fault;
use crate::interface::hierarchy::Hierarchy;

type Noncentred<'a, 'e> = (Box<dyn Hierarchy + 'a>, &'e Evidence);

#[derive(Clone, Serialize, Deserialize)]
pub struct Coordinates {
    /// Unless no hierarchy is non-centred.
    evidence: Option<Evidence>,
    /// The user's starting points in these coordinates.
    pub initial: Vec<Vec<f64>>,
}

impl Coordinates {
    pub fn written(options: &Options) -> Self {
        Self { evidence: None, initial: options.initial.clone() }
    }

    /// Non-centres the hierarchies that the data leave in a funnel.
    pub fn choose(written: &Target, options: &Options, findings: &mut Findings) -> Result<Self, Fault> {
        let Some(hierarchy) = written.density().hierarchy() else { return Ok(Self::written(options)) };
        let starts = Starts::new(written, options)?;
        let given = (0..options.initial.len()).map(|index| starts.given(index, written, options));
        let given: Vec<Vec<f64>> = given.collect::<Result<_, _>>()?;
        let start = given.first().cloned().map_or_else(|| starts.likeliest(written, options), Ok)?;
        let mut fit = Fit::new(written, &*hierarchy, &start, options)?;
        let (members, weak) = (hierarchy.members().len(), fit.weakly_informed());
        findings.add(Finding::Hierarchy { members, weak });
        if weak == 0 {
            return Ok(Self::written(options));
        }
        fit.add_tilts()?;
        let mut mapper = Mapper::new(&*hierarchy, written.dimension(), &fit.evidence);
        let initial = given.iter().map(|point| mapper.standardize(point)).collect::<Result<_, _>>()?;
        Ok(Self { evidence: Some(fit.evidence.clone()), initial })
    }

    /// Does some work on the target in these coordinates.
    pub fn lend<T>(&self, written: &Target, work: impl FnOnce(&Target) -> Result<T, Fault>) -> Result<T, Fault> {
        match self.hierarchy(written)? {
            Some((hierarchy, evidence)) => View::lend(written, &*hierarchy, evidence, |view| Rings::lend(view, work)),
            None => Rings::lend(written, work),
        }
    }

    pub fn write_back(&self, written: &Target, chains: &mut [Draws]) -> Result<(), Fault> {
        let (hierarchy, dimension, spheres) = (self.hierarchy(written)?, written.dimension(), &written.facts().spheres);
        if hierarchy.is_none() && spheres.is_empty() {
            return Ok(());
        }
        chains.par_iter_mut().try_for_each(|draws| {
            let mut mapper =
                hierarchy.as_ref().map(|(hierarchy, evidence)| Mapper::new(&**hierarchy, dimension, evidence));
            for (point, value) in draws.points.chunks_exact_mut(dimension).zip(&mut draws.log_densities) {
                *value -= Rings::term(spheres, point);
                if let Some(mapper) = &mut mapper {
                    *value -= mapper.place(point)?;
                    point.copy_from_slice(mapper.written());
                }
            }
            Ok(())
        })
    }

    fn hierarchy<'a>(&self, written: &Target<'a>) -> Result<Option<Noncentred<'a, '_>>, Fault> {
        let Some(evidence) = &self.evidence else { return Ok(None) };
        let hierarchy = written.density().hierarchy().filter(|found| found.members().len() == evidence.pulls.len());
        let hierarchy = hierarchy.ok_or_else(|| Fault::Model("error: the saved run is of another model".into()))?;
        Ok(Some((hierarchy, evidence)))
    }
}

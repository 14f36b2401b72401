//! Samples weakly informed hierarchies partly non-centred, in the coordinates that `interface::hierarchy` describes.

mod fit;
mod tilts;
mod view;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::fit::Fit;
use self::view::{Evidence, Mapper, View};
use crate::inference::optimize::{given_point, usable_start};
use crate::inference::options::Options;
use crate::inference::samplers::sampler::{Draws, Story};
use crate::inference::target::Target;
use crate::interface::density::Fault;

#[derive(Serialize, Deserialize)]
pub struct Noncentring {
    evidence: Evidence,
    /// The user's starting points, standardised.
    pub initial: Vec<Vec<f64>>,
}

impl Noncentring {
    /// `None` if the model is best sampled as it is written.
    pub fn choose(target: &Target, options: &Options, story: &mut Story) -> Result<Option<Self>, Fault> {
        let Some(hierarchy) = target.density().hierarchy() else { return Ok(None) };
        let complete = |chain: usize| {
            let start =
                usable_start(&mut target.probe(), given_point(options, chain), &mut options.rng("start", chain));
            Ok(start?.point)
        };
        let given = if options.initial.is_empty() { 0 } else { options.chains };
        let written: Vec<Vec<f64>> = (0..given).map(complete).collect::<Result<_, Fault>>()?;
        let mut fit = Fit::new(target, &*hierarchy, written.first(), options)?;
        let (count, weak) = (hierarchy.members().len(), fit.weakly_informed());
        if weak == 0 {
            story.push(format!("Kept {count} hierarchical parameters centred: the data inform them strongly."));
            return Ok(None);
        }
        story.push(format!(
            "Partly non-centred {count} hierarchical parameters, because the data leave {weak} of them in a funnel."
        ));
        fit.add_tilts()?;
        let mut mapper = Mapper::new(&*hierarchy, target.dimension(), &fit.evidence);
        let initial = written.iter().map(|point| mapper.standardize(point)).collect::<Result<_, _>>()?;
        Ok(Some(Self { evidence: fit.evidence.clone(), initial }))
    }

    /// Does some work on the target in standardised coordinates, and maps the draws that it makes back.
    pub fn apply<T>(
        &self,
        target: &Target,
        work: impl FnOnce(&Target) -> Result<T, Fault>,
        draws: impl FnOnce(&mut T) -> &mut [Draws],
    ) -> Result<T, Fault> {
        let dimension = target.dimension();
        let hierarchy = target.density().hierarchy();
        let hierarchy = hierarchy.filter(|hierarchy| hierarchy.members().len() == self.evidence.pulls.len());
        let hierarchy = hierarchy.ok_or_else(|| Fault::Model("error: the saved run is of another model".into()))?;
        let mut result = View::lend(target, &*hierarchy, &self.evidence, work)?;
        draws(&mut result).par_iter_mut().try_for_each(|draws| {
            let mut mapper = Mapper::new(&*hierarchy, dimension, &self.evidence);
            draws.points.chunks_exact_mut(dimension).zip(&mut draws.log_densities).try_for_each(|(point, value)| {
                *value -= mapper.place(point)?;
                point.copy_from_slice(mapper.written());
                Ok(())
            })
        })?;
        Ok(result)
    }
}

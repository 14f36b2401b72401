//! The posterior's mode, with standard errors from the curvature there.

use super::audit::audit_start;
use super::output::{Layout, draw_rng, names_in};
use crate::app::error::Result;
use crate::compiler::model::{Model, Section};
use crate::inference::explore::{FITTED_DIMENSIONS, maximize};
use crate::inference::options::Options;
use crate::inference::target::{Rings, Target};
use crate::interface::density::{Density, Part};

/// In standard deviations, for the slopes of the outputs.
const STEP: f64 = 1e-3;

pub struct Mode {
    pub log_density: f64,
    /// How many climbs reached it, and how many there were.
    pub climbs: [usize; 2],
    /// Parameters and transformed parameters.
    pub columns: Vec<String>,
    pub values: Vec<f64>,
    /// Or why there are none, in which case the mode is in doubt too.
    pub standard_errors: std::result::Result<Vec<f64>, String>,
}

/// With the `jacobian`, the mode is that of the unconstrained coordinates.
pub fn optimize(model: &Model, options: &Options, jacobian: bool) -> Result<Mode> {
    let part = if jacobian { Part::Posterior } else { Part::WithoutJacobian };
    let search =
        || Rings::lend(&Target::new(model), |ringed| ringed.within(part, |objective| maximize(objective, options)));
    audit_start(model, part, options)?;
    let (was_optimized, mut maximum) = (model.miscompilation().is_none(), search()?);
    let claimed = model.evaluator(part)?.value(&maximum.point)?;
    model.audit(part, &maximum.point, Some(claimed))?;
    if was_optimized && model.miscompilation().is_some() {
        maximum = search()?;
    }
    let estimated = names_in(model, &[Section::Parameters, Section::TransformedParameters]);
    let layout = Layout::of(model.outputs(Some(&estimated))?);
    let mut rows = layout.rows();
    let mut values_at = |point: &[f64]| {
        let mut row = vec![0.0; layout.columns.len()];
        rows.fill(point, &mut draw_rng(0, 0, 0), &mut row).map(|_| row)
    };
    let values = values_at(&maximum.point)?;
    let mut variances = vec![0.0; values.len()];
    for direction in maximum.laplace.iter().flat_map(|laplace| laplace.factor.column_iter()) {
        let moved = |step: f64| maximum.point.iter().zip(&direction).map(|(x, dx)| x + step * dx).collect::<Vec<_>>();
        let (above, below) = (values_at(&moved(STEP))?, values_at(&moved(-STEP))?);
        for ((variance, above), below) in variances.iter_mut().zip(above).zip(below) {
            *variance += ((above - below) / (2.0 * STEP)).powi(2);
        }
    }
    let standard_errors = match maximum.laplace {
        Some(_) => Ok(variances.into_iter().map(f64::sqrt).collect()),
        None if maximum.point.len() > FITTED_DIMENSIONS => Err(format!(
            "the curvature is not computed for more than {FITTED_DIMENSIONS} parameters, \
             so there are no standard errors and the mode is not confirmed."
        )),
        None => Err("the density does not curve down in every direction here, so this may not be a mode. \
                     A parameter may be unidentified or at a bound, or the density may be unbounded, \
                     as a hierarchical model's is. Sample it instead."
            .into()),
    };
    let log_density = model.evaluator(part)?.value(&maximum.point)?;
    Ok(Mode { log_density, climbs: maximum.climbs, columns: layout.columns.clone(), values, standard_errors })
}

//! Turns parameter values, from a JSON file or a run's draws, into unconstrained points.

use std::path::{Path, PathBuf};

use super::fit::Fit;
use crate::app::data::json;
use crate::app::error::{Result, fail};
use crate::app::files;
use crate::app::folder::record::SavedVariable;
use crate::app::table::{self, Table};
use crate::compiler::model::{Model, Section, Variable as Declared};
use crate::inference::drivers::Draws;
use crate::interface::data::{Data, Values, Variable};
use crate::interface::density::Density;

/// An unconstrained point, with gaps where a parameter was not given.
pub type PartialPoint = Vec<Option<f64>>;

/// The point in each JSON file, and the last draw of each chain of each run folder.
pub fn read(model: &Model, paths: &[PathBuf]) -> Result<Vec<PartialPoint>> {
    Ok(paths.iter().map(|path| read_one(model, path)).collect::<Result<Vec<_>>>()?.concat())
}

fn read_one(model: &Model, path: &Path) -> Result<Vec<PartialPoint>> {
    let origin = path.display().to_string();
    if !path.is_dir() {
        return Ok(vec![from_values(model, &json::read_object(&files::read_text(path)?, &origin)?, &origin)?]);
    }
    let draws = ParameterDraws::read(&Fit::open(path)?)?;
    let last = |chain| from_values(model, &draws.values(chain, draws.table.draws().saturating_sub(1)), &origin);
    (0..draws.table.chains.len()).map(last).collect()
}

pub fn from_values(model: &Model, values: &Data, origin: &str) -> Result<PartialPoint> {
    let mut point = vec![0.0; model.facts().dimension];
    let given = model.unconstrain(values, &mut point)?;
    if !point.is_empty() && !given.contains(&true) {
        fail!("{origin} gives no initial value for any of the model's parameters");
    }
    if point.iter().any(|coordinate| !coordinate.is_finite()) {
        fail!("{origin}: initial values must be finite, and strictly inside their bounds");
    }
    Ok(point.into_iter().zip(given).map(|(coordinate, given)| given.then_some(coordinate)).collect())
}

/// The parameters that a fit saved, after `lp__`.
pub struct ParameterDraws {
    pub table: Table,
    variables: Vec<SavedVariable>,
}

impl ParameterDraws {
    pub fn read(fit: &Fit) -> Result<Self> {
        let variables: Vec<_> = fit.record.request.parameters().cloned().collect();
        let names: Vec<String> =
            ["lp__"].into_iter().chain(variables.iter().map(|saved| &*saved.name)).map(From::from).collect();
        let table = fit.read(&fit.columns_of(Some(&names))?)?;
        if table.width() != 1 + variables.iter().map(SavedVariable::size).sum::<usize>() {
            fail!("the run's chain files do not have the columns that its record lists");
        }
        Ok(ParameterDraws { table, variables })
    }

    /// The same, if they are all of the model's parameters.
    pub fn read_all(fit: &Fit, model: &Model) -> Result<Self> {
        fit.require_posterior()?;
        let draws = Self::read(fit)?;
        for Declared { name, shape, .. } in
            model.variables().iter().filter(|variable| variable.section == Section::Parameters)
        {
            match draws.variables.iter().find(|saved| saved.name == *name) {
                None => fail!("{} did not save the parameter {name}; run it again with {name} in --save", fit.name()),
                Some(saved) if saved.shape != *shape => fail!(
                    "the parameter {name} has the shape {:?} in {}, but {shape:?} with these data, so its draws do not apply",
                    saved.shape,
                    fit.name()
                ),
                Some(_) => {}
            }
        }
        Ok(draws)
    }

    /// Some draws of one chain, on the unconstrained scale.
    pub fn points(&self, model: &Model, chain: usize, range: impl Iterator<Item = usize>) -> Result<Draws> {
        let (mut draws, mut point) = (Draws::default(), vec![0.0; model.facts().dimension]);
        for draw in range {
            model.unconstrain(&self.values(chain, draw), &mut point)?;
            draws.push(&point, self.table.row(chain, draw)[0], &[]);
        }
        Ok(draws)
    }

    fn values(&self, chain: usize, draw: usize) -> Data {
        as_data(&self.variables, &self.table.row(chain, draw)[1..], "the run")
    }
}

/// Splits a row into its variables.
pub fn as_data(variables: &[SavedVariable], mut row: &[f64], origin: &str) -> Data {
    let take = |SavedVariable { name, shape, .. }: &SavedVariable| {
        let cells;
        (cells, row) = row.split_at(shape.iter().product());
        let values = Values::Reals(table::last_index_fastest(shape, cells));
        (name.clone(), Variable { shape: shape.clone(), values, origin: origin.to_owned() })
    };
    variables.iter().map(take).collect()
}

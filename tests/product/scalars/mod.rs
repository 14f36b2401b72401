//! The standard library's scalar functions and univariate distributions, through the whole compiler.

mod draws;
mod edges;
mod table;

use rand::SeedableRng;
use vinemc::app::data::json::read_object;
use vinemc::compiler::model::{Definition, Model};
use vinemc::interface::density::{Density, Part, Rng};

pub fn compile(text: &str, data: &str) -> Model {
    let data = read_object(data, "data.json").unwrap();
    Definition::new("model.vmc", text, &mut |_, _| Err(String::new()))
        .and_then(|definition| Model::new(definition, data, 1))
        .unwrap_or_else(|fault| panic!("{text}\n{fault}"))
}

/// The log density and its gradient.
pub fn evaluate(model: &Model, point: &[f64]) -> (f64, Vec<f64>) {
    let mut gradient = vec![0.0; point.len()];
    let value = model.evaluator(Part::Posterior).unwrap().gradient(point, &mut gradient).unwrap();
    (value, gradient)
}

/// The generated quantities, which follow the parameters in a row of output.
pub fn generate(model: &Model, point: &[f64]) -> Vec<f64> {
    let outputs = model.outputs(None).unwrap();
    let mut row = vec![0.0; outputs.columns().len()];
    let rejection = outputs.evaluator().row(point, &mut Rng::seed_from_u64(7), &mut row).unwrap();
    assert_eq!(rejection, None);
    row.split_off(point.len())
}

fn is_close(found: f64, exact: f64, floor: f64) -> bool {
    found == exact || (found - exact).abs() <= 1e-12 * exact.abs().max(floor) && exact.is_finite()
}

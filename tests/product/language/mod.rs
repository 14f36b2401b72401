//! The language, from text to numbers or to a message.

mod data;
mod errors;
mod library;
mod limits;
mod stages;
mod values;
mod workflow;

use rand::SeedableRng;
use vinemc::app::data::json::read_object;
use vinemc::compiler::model::{Definition, Model, Outputs};
use vinemc::interface::data::Data;
use vinemc::interface::density::{Density, Fault, Part, Rng};

fn define(text: &str) -> Result<Definition, Fault> {
    Definition::new("model.vmc", text, &mut |_, _| Err("there is no such file".into()))
}

fn json(text: &str) -> Data {
    read_object(text, "data.json").unwrap()
}

pub fn build(text: &str, data: &str) -> Result<Model, Fault> {
    Model::new(define(text)?, json(data), 1)
}

pub fn model(text: &str, data: &str) -> Model {
    build(text, data).unwrap_or_else(|error| panic!("{error}"))
}

/// The first error in compiling a model and evaluating it near the origin.
fn failure(text: &str, data: &str) -> String {
    let run = |model: Model| model.evaluator(Part::Posterior)?.value(&vec![0.5; model.facts().dimension]);
    build(text, data).and_then(run).expect_err(text).to_string()
}

/// Each source above its message.
pub fn transcript<'a>(cases: impl IntoIterator<Item = (&'a str, String)>) -> String {
    cases.into_iter().map(|(source, message)| format!("----- {}\n{message}\n\n", source.trim())).collect()
}

pub fn rows(outputs: &Outputs, point: &[f64], count: usize) -> Vec<Vec<f64>> {
    let (mut evaluator, mut rng) = (outputs.evaluator(), Rng::seed_from_u64(1));
    let mut row = vec![0.0; outputs.columns().len()];
    let mut next = || {
        assert_eq!(evaluator.row(point, &mut rng, &mut row), Ok(None));
        row.clone()
    };
    (0..count).map(|_| next()).collect()
}

fn density(model: &Model, part: Part, point: &[f64]) -> f64 {
    model.evaluator(part).unwrap().value(point).unwrap()
}

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64, what: &str) {
    let is_close =
        |(a, b): (&f64, &f64)| a == b || (a - b).abs() <= tolerance * (1.0 + b.abs()) || a.is_nan() && b.is_nan();
    let agrees = found.len() == expected.len() && found.iter().zip(expected).all(is_close);
    assert!(agrees, "{what}: found {found:?}, expected {expected:?}");
}

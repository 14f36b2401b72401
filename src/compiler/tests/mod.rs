//! Tests of the compiler from model text to machine code, with the verifiers on.

mod agreement;
mod generator;
mod shapes;
mod twins;

use rand::SeedableRng;

use super::ir::host::Halt;
use super::ir::interpreter::Interpreter;
use super::model::{Definition, Model, Pipeline};
use crate::interface::data::Data;
use crate::interface::density::{Density, Part, Rng};

pub(super) fn compile(text: &str, data: Data) -> Model {
    compile_with(text, data, &Pipeline::full())
}

pub(super) fn compile_with(text: &str, data: Data, pipeline: &Pipeline) -> Model {
    let model =
        Definition::new("model.vmc", text, &mut |_, _| Err("there are no files".into())).and_then(|mut model| {
            model.pipeline = pipeline.clone();
            Model::new(model, data, 1)
        });
    model.unwrap_or_else(|fault| panic!("{fault}\n{text}"))
}

/// The log density of the program as it was lowered.
fn interpret(model: &Model, point: &[f64]) -> f64 {
    let mut rng = Rng::seed_from_u64(0);
    Interpreter::new(model.posterior().lowered()).run(point, &mut [], &mut rng).unwrap_or(f64::NEG_INFINITY)
}

/// How far apart two numbers are, against the larger of them and 1.
fn gap(a: f64, b: f64) -> f64 {
    (a - b).abs() / a.abs().max(b.abs()).max(1.0)
}

/// Holds the compiled value and gradient to the interpreter, its finite differences and the audit.
pub(super) fn check_against_interpreter(model: &Model, point: &[f64], directions: &[Vec<f64>]) -> Result<(), String> {
    // Machine code trusts the passes to stay within their buffers, where the interpreter does not.
    let finished = model.posterior().finished_gradient();
    let mut input = point.to_vec();
    input.resize(finished.input().map_or(0, |(_, length)| length), 0.0);
    if Interpreter::new(finished).run(&input, &mut input.clone(), &mut Rng::seed_from_u64(0)) == Err(Halt::Bug) {
        return Err("optimised code reaches outside a buffer".into());
    }
    let (mut evaluator, mut gradient) = (model.evaluator(Part::Posterior).unwrap(), vec![0.0; point.len()]);
    let expected = interpret(model, point);
    let mut batch = [0.0; 20];
    let others = point.iter().map(|x| x / 2.0).cycle().take(19 * point.len());
    evaluator.values(&others.chain(point.iter().copied()).collect::<Vec<_>>(), &mut batch).unwrap();
    for value in [evaluator.value(point).unwrap(), batch[19], evaluator.gradient(point, &mut gradient).unwrap()] {
        if !(gap(value, expected) <= 1e-10 || !value.is_finite() && !expected.is_finite()) {
            return Err(format!("the value is {value}, but the interpreter's is {expected}"));
        }
    }
    if let Some(discrepancy) = model.posterior().audit(point, None).unwrap() {
        return Err(format!("the audit finds {discrepancy}"));
    }
    for direction in directions.iter().filter(|_| expected.is_finite()) {
        let slope: f64 = gradient.iter().zip(direction).map(|(partial, step)| partial * step).sum();
        let at =
            |step: f64| interpret(model, &point.iter().zip(direction).map(|(x, d)| x + step * d).collect::<Vec<_>>());
        // A step may cross a kink, but then a shorter one does not.
        let differences = [1e-5, 1e-6, 1e-7].into_iter().map(|step| (at(step) - at(-step)) / (2.0 * step));
        if !differences.clone().any(|difference| gap(slope, difference) < 1e-6 * (1.0 + expected.abs() / 100.0)) {
            return Err(format!("the slope is {slope}, but differences give {:?}", differences.collect::<Vec<_>>()));
        }
    }
    Ok(())
}

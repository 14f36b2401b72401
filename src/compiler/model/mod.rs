//! The compile driver: from model text and data to a density that can be sampled.

use crate::shared::data::Data;
use crate::shared::density::{Density, Evaluator, Fault, Part, Rng};
use crate::shared::facts::Facts;

/// Given the path after `#include` and the name of the file that holds it, gives the included file's name and text.
pub type Loader<'a> = &'a mut dyn FnMut(&str, &str) -> Result<(String, String), String>;

/// A model's text, parsed and checked.
pub struct Definition {}

#[derive(Clone, Debug, PartialEq)]
pub struct DataDeclaration {
    pub name: String,
    pub is_integer: bool,
    /// The number of indices, so 0 for a scalar and 2 for a matrix.
    pub rank: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Parameters,
    TransformedParameters,
    GeneratedQuantities,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub name: String,
    pub section: Section,
    pub shape: Vec<usize>,
    pub is_integer: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Ir,
    Gradient,
    Clif,
}

pub struct Model {
    facts: Facts,
}

pub struct Outputs {}

pub struct OutputEvaluator<'a>(&'a Outputs);

fn absent<T>() -> Result<T, Fault> {
    Err(Fault::Model("error: this build has no front end".into()))
}

impl Definition {
    pub fn new(_name: &str, _text: &str, _loader: Loader) -> Result<Self, Fault> {
        absent()
    }

    pub fn syntax_tree(&self) -> String {
        String::new()
    }

    pub fn data(&self) -> Vec<DataDeclaration> {
        Vec::new()
    }

    /// The text with its includes in place.
    pub fn text(&self) -> &str {
        ""
    }
}

impl Variable {
    /// Names such as `theta.1.2`, first index fastest.
    pub fn columns(&self) -> Vec<String> {
        Vec::new()
    }
}

impl Model {
    pub fn new(_definition: Definition, _data: Data, _seed: u64) -> Result<Self, Fault> {
        absent()
    }

    pub fn variables(&self) -> &[Variable] {
        &[]
    }

    pub fn outputs(&self, _names: Option<&[String]>) -> Result<Outputs, Fault> {
        absent()
    }

    pub fn unconstrain(&self, _values: &Data, _point: &mut [f64]) -> Result<Vec<bool>, Fault> {
        absent()
    }

    pub fn emit(&self, _stage: Stage) -> Result<String, Fault> {
        absent()
    }
}

impl Density for Model {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn evaluator(&self, _part: Part) -> Result<Box<dyn Evaluator + '_>, Fault> {
        absent()
    }
}

impl Outputs {
    pub fn variables(&self) -> &[Variable] {
        &[]
    }

    pub fn columns(&self) -> Vec<String> {
        Vec::new()
    }

    pub fn evaluator(&self) -> OutputEvaluator<'_> {
        OutputEvaluator(self)
    }
}

impl OutputEvaluator<'_> {
    pub fn row(&mut self, _point: &[f64], _rng: &mut Rng, _row: &mut [f64]) -> Result<Option<String>, Fault> {
        self.0.columns();
        absent()
    }
}

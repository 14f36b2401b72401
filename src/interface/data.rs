//! Named values from data files, before the model has said what it expects of them.

use std::collections::BTreeMap;

pub type Data = BTreeMap<String, Variable>;

#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    /// Empty for a scalar. Nesting ends at the first empty list, so `[]` is `[0]` whatever it stands for.
    pub shape: Vec<usize>,
    /// Last index fastest.
    pub values: Values,
    /// The file or option that gave it, for messages.
    pub origin: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    Ints(Vec<i64>),
    Reals(Vec<f64>),
    /// Text, as codes from 1 that index `labels`.
    Labelled {
        codes: Vec<i64>,
        labels: Vec<String>,
    },
    /// An error only if the model asks for this variable. Holds the message.
    Unusable(String),
}

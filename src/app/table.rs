//! Draws in memory, and the names of their columns.

use rustc_hash::FxHashMap;

use crate::app::error::{Error, Result};

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Table {
    pub columns: Vec<String>,
    /// Each chain's rows, end to end. The chains are equally long.
    pub chains: Vec<Vec<f64>>,
}

impl Table {
    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// Rows a chain.
    pub fn draws(&self) -> usize {
        self.chains.first().map_or(0, |chain| chain.len() / self.width().max(1))
    }

    pub fn row(&self, chain: usize, draw: usize) -> &[f64] {
        &self.chains[chain][draw * self.width()..][..self.width()]
    }

    /// One column, chain after chain.
    pub fn column(&self, index: usize) -> Vec<f64> {
        self.chains.iter().flat_map(|chain| chain.iter().skip(index).step_by(self.width())).copied().collect()
    }

    pub fn slices(&self) -> Vec<&[f64]> {
        self.chains.iter().map(Vec::as_slice).collect()
    }

    pub fn select(&self, names: &[String]) -> Result<Table> {
        let indices = positions(&self.columns, names)?;
        let pick = |chain: &Vec<f64>| {
            chain.chunks_exact(self.width().max(1)).flat_map(|row| indices.iter().map(|&index| row[index])).collect()
        };
        Ok(Table { columns: names.to_vec(), chains: self.chains.iter().map(pick).collect() })
    }
}

/// Where each of `names` is among `columns`.
pub fn positions(columns: &[String], names: &[String]) -> Result<Vec<usize>> {
    let index_of: FxHashMap<&String, usize> = columns.iter().zip(0..).collect();
    let absent = |name: &String| Error::Failed(format!("the run did not save {}", bracketed(name)));
    names.iter().map(|name| index_of.get(name).copied().ok_or_else(|| absent(name))).collect()
}

/// `theta` for `theta.1.2`.
pub fn variable_of(column: &str) -> &str {
    column.split_once('.').map_or(column, |(variable, _)| variable)
}

/// `theta[1,2]` for `theta.1.2`.
pub fn bracketed(column: &str) -> String {
    match column.split_once('.') {
        Some((variable, indices)) => format!("{variable}[{}]", indices.replace('.', ",")),
        None => column.to_owned(),
    }
}

/// Whether the column is the sampler's, such as `lp__`, and not the model's.
pub fn is_statistic(column: &str) -> bool {
    column.ends_with("__")
}

/// Reorders one variable's cells from a row's order, first index fastest, to last index fastest.
pub fn last_index_fastest(shape: &[usize], cells: &[f64]) -> Vec<f64> {
    let source = |mut rest: usize| {
        shape.iter().rev().fold(0, |offset, &length| {
            let index = rest % length;
            rest /= length;
            offset * length + index
        })
    };
    (0..cells.len()).map(|index| cells[source(index)]).collect()
}

//! A vine's trees, and the order of work that evaluating and drawing follow.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::VineError;
use super::lanes::Lanes;
use super::pair::PairCopula;

/// The copula of two variables given some others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    pub variables: [usize; 2],
    /// In increasing order.
    pub given: Vec<usize>,
    pub copula: PairCopula,
}

/// A joint distribution of standard normal scores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vine {
    trees: Vec<Vec<Edge>>,
    /// Each variable with its dependent edges, first tree first. These involve only the variables before it.
    plan: Vec<(usize, Vec<Step>)>,
    /// The number of conditional scores in the plan, after the variables' own.
    slots: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Step {
    tree: usize,
    edge: usize,
    /// Which of the edge's variables is being added.
    side: usize,
    inputs: [usize; 2],
    /// The first of two slots.
    output: usize,
    wanted: [bool; 2],
}

impl Vine {
    /// Trees after those given are independent.
    pub fn new(dimension: usize, trees: Vec<Vec<Edge>>) -> Result<Self, VineError> {
        let mut slot_of: FxHashMap<(usize, Vec<usize>), usize> =
            (0..dimension).map(|variable| ((variable, Vec::new()), variable)).collect();
        let (mut plan, mut is_read) = (Vec::new(), vec![false; dimension]);
        for (variable, chain) in peel(dimension, &trees)?.into_iter().rev() {
            let mut steps = Vec::new();
            for (tree, index) in chain.into_iter().enumerate() {
                let Edge { variables, given, copula } = &trees[tree][index];
                let find = |side: usize| slot_of.get(&(variables[side], given.clone())).ok_or(VineError::Irregular);
                let inputs = [*find(0)?, *find(1)?];
                // An independent edge passes its inputs on, so it costs nothing.
                let mut outputs = inputs;
                if *copula != PairCopula::Independence {
                    let (side, output) = (usize::from(variables[1] == variable), is_read.len());
                    inputs.iter().for_each(|&slot| is_read[slot] = true);
                    is_read.extend([false; 2]);
                    outputs = [output, output + 1];
                    steps.push(Step { tree, edge: index, side, inputs, output, wanted: [false; 2] });
                }
                for side in [0, 1] {
                    let mut given = given.clone();
                    given.insert(given.partition_point(|&other| other < variables[1 - side]), variables[1 - side]);
                    slot_of.insert((variables[side], given), outputs[side]);
                }
            }
            plan.push((variable, steps));
        }
        for step in plan.iter_mut().flat_map(|(_, steps)| steps) {
            step.wanted = [is_read[step.output], is_read[step.output + 1]];
        }
        Ok(Self { trees, plan, slots: is_read.len() - dimension })
    }

    /// The trees that were kept, for describing the vine.
    pub fn trees(&self) -> &[Vec<Edge>] {
        &self.trees
    }

    pub fn dimension(&self) -> usize {
        self.plan.len()
    }

    /// Rough nanoseconds to evaluate one point. A draw takes up to twice as long.
    pub fn cost(&self) -> f64 {
        self.trees.iter().flatten().map(|edge| edge.copula.cost()).sum()
    }

    /// Working space whose first slots are the variables' scores.
    pub(super) fn workspace(&self) -> Vec<Lanes> {
        vec![Lanes::default(); self.dimension() + self.slots]
    }

    /// The log copula density of the scores in `slots`.
    pub(super) fn log_density(&self, slots: &mut [Lanes]) -> Lanes {
        self.plan
            .iter()
            .flat_map(|(_, steps)| steps)
            .fold(Lanes::default(), |sum, step| sum + self.advance(step, slots))
    }

    /// Turns independent scores in `slots` into a draw, by the inverse Rosenblatt transform, and gives its
    /// log copula density.
    pub(super) fn correlate(&self, slots: &mut [Lanes]) -> Lanes {
        let mut log_density = Lanes::default();
        for (variable, steps) in &self.plan {
            slots[*variable] = steps.iter().rev().fold(slots[*variable], |conditional, step| {
                self.trees[step.tree][step.edge].copula.invert(
                    step.side,
                    conditional,
                    slots[step.inputs[1 - step.side]],
                )
            });
            log_density = steps.iter().fold(log_density, |sum, step| sum + self.advance(step, slots));
        }
        log_density
    }

    fn advance(&self, step: &Step, slots: &mut [Lanes]) -> Lanes {
        let copula = &self.trees[step.tree][step.edge].copula;
        let (log_density, conditionals) = copula.evaluate(step.inputs.map(|slot| slots[slot]), step.wanted);
        slots[step.output..][..2].copy_from_slice(&conditionals);
        log_density
    }
}

/// Removes the variables one by one, each with its one edge in every tree that is left.
fn peel(dimension: usize, trees: &[Vec<Edge>]) -> Result<Vec<(usize, Vec<usize>)>, VineError> {
    let mut joined: Vec<Vec<(usize, usize)>> = vec![Vec::new(); dimension];
    let mut times_given = vec![0usize; dimension];
    for (tree, edges) in trees.iter().enumerate() {
        for (index, edge) in edges.iter().enumerate() {
            let is_known = edge.variables.iter().chain(&edge.given).all(|&variable| variable < dimension);
            if !is_known || edge.given.len() != tree || edge.variables[0] == edge.variables[1] {
                return Err(VineError::Irregular);
            }
            edge.variables.iter().for_each(|&variable| joined[variable].push((tree, index)));
            edge.given.iter().for_each(|&variable| times_given[variable] += 1);
        }
    }
    let mut left: Vec<usize> = (0..dimension).collect();
    let mut order = Vec::new();
    while !left.is_empty() {
        let depth = trees.len().min(left.len() - 1);
        let is_leaf =
            |&variable: &usize| times_given[variable] == 0 && joined[variable].iter().map(|at| at.0).eq(0..depth);
        let variable = left.remove(left.iter().rposition(is_leaf).ok_or(VineError::Irregular)?);
        let chain = std::mem::take(&mut joined[variable]);
        for &(tree, index) in &chain {
            let edge = &trees[tree][index];
            edge.variables.iter().for_each(|&other| joined[other].retain(|&at| at != (tree, index)));
            edge.given.iter().for_each(|&other| times_given[other] -= 1);
        }
        order.push((variable, chain.into_iter().map(|(_, index)| index).collect()));
    }
    Ok(order)
}

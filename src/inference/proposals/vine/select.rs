//! Chooses a vine's trees one at a time (Dissmann and others 2013), and where to stop (Nagler and others 2019).

use serde::{Deserialize, Serialize};

use super::VineError;
use super::dependence::{Ranks, gaussian_fit, nonlinear_information};
use super::lanes::Column;
use super::pair::{Family, PairCopula};
use super::pair_fit::fit_pair;
use super::structure::{Edge, Vine};

/// The prior probability that an edge of the first tree is dependent. Tree `t` has its `t`-th power.
const PRIOR_DEPENDENCE: f64 = 0.9;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VineOptions {
    /// Independence is always a candidate too.
    pub families: Vec<Family>,
    pub shape: Shape,
    pub weight: TreeWeight,
    pub criterion: Criterion,
    pub truncation: Truncation,
}

impl Default for VineOptions {
    fn default() -> Self {
        Self {
            families: [&Family::PARAMETRIC[..], &[Family::Nonparametric]].concat(),
            shape: Shape::Regular,
            weight: TreeWeight::Information,
            criterion: Criterion::Bic,
            truncation: Truncation::Mbicv,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    /// An R-vine: each tree is a maximum spanning tree.
    Regular,
    /// A D-vine: each tree is a path.
    Drawable,
}

/// What a tree's edges are chosen to maximise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TreeWeight {
    /// The size of Kendall's tau.
    Kendall,
    /// An estimate of mutual information, which also sees dependence that is not monotone.
    Information,
}

/// How a pair's family is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Criterion {
    Aic,
    Bic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Truncation {
    /// Stop at the first tree that does not improve mBICV.
    Mbicv,
    /// Keep this many trees, or as many as there are.
    Trees(usize),
}

/// A variable in the first tree, and after that an edge of the tree before.
struct Node {
    /// The nodes that it joined in the tree before.
    ends: [usize; 2],
    variables: [usize; 2],
    given: Vec<usize>,
    /// Each variable's scores given the other and `given`. A lone variable has only the first.
    scores: Vec<Column>,
}

/// Two nodes that may be joined, each with the side that it would bring.
type Link = [(usize, usize); 2];

impl Vine {
    /// Fits to normal scores, with a column for each variable.
    pub fn fit(scores: &[Vec<f64>], options: &VineOptions) -> Result<Self, VineError> {
        let count = scores.first().map_or(0, Vec::len) as f64;
        let penalty = if options.criterion == Criterion::Aic { 1.0 } else { 0.5 * count.ln() };
        let lone = |(variable, column): (usize, &Vec<f64>)| Node {
            // All variables share a notional end, so any two may be joined.
            ends: [variable + 1, 0],
            variables: [variable; 2],
            given: Vec::new(),
            scores: vec![Column::new(column)],
        };
        let mut nodes: Vec<Node> = scores.iter().enumerate().map(lone).collect();
        let mut trees: Vec<Vec<Edge>> = Vec::new();
        while nodes.len() > 1 && options.truncation != Truncation::Trees(trees.len()) {
            let prior = PRIOR_DEPENDENCE.powi(trees.len() as i32 + 1);
            let (mut gain, mut edges, mut next) = (0.0, Vec::new(), Vec::new());
            for link in choose_links(&nodes, options) {
                let [a, b] = link.map(|(node, side)| &nodes[node].scores[side]);
                let fit = fit_pair(a, b, &options.families, penalty);
                if fit.copula != PairCopula::Independence {
                    gain += fit.log_likelihood - 0.5 * fit.parameters * count.ln() + (prior / (1.0 - prior)).ln();
                }
                let (first, side) = (&nodes[link[0].0], link[0].1);
                let mut given = first.given.clone();
                given.extend((!trees.is_empty()).then_some(first.variables[1 - side]));
                given.sort_unstable();
                let variables = link.map(|(node, side)| nodes[node].variables[side]);
                let scores = conditional_scores(&fit.copula, a, b);
                next.push(Node { ends: link.map(|(node, _)| node), variables, given: given.clone(), scores });
                edges.push(Edge { variables, given, copula: fit.copula });
            }
            if options.truncation == Truncation::Mbicv && gain <= 0.0 {
                break;
            }
            trees.push(edges);
            nodes = next;
        }
        Self::new(scores.len(), trees)
    }
}

fn conditional_scores(copula: &PairCopula, a: &Column, b: &Column) -> Vec<Column> {
    let mut columns = vec![a.clone(), b.clone()];
    for (index, (&a, &b)) in a.chunks.iter().zip(&b.chunks).enumerate() {
        for (column, scores) in columns.iter_mut().zip(copula.evaluate([a, b], [true; 2]).1) {
            // One outlier must not decide the later trees. This bound affects only the fit.
            column.chunks[index] = scores.map(|score| if score.is_nan() { 0.0 } else { score.clamp(-6.0, 6.0) });
        }
    }
    columns
}

/// Kruskal's algorithm over the nodes that share an end. For a path, no node may take a third edge.
fn choose_links(nodes: &[Node], options: &VineOptions) -> Vec<Link> {
    let mut links: Vec<Link> = Vec::new();
    for second in 0..nodes.len() {
        for first in 0..second {
            let shared = |&(i, j): &(usize, usize)| nodes[first].ends[i] == nodes[second].ends[j];
            if let Some((i, j)) = [(0, 0), (0, 1), (1, 0), (1, 1)].into_iter().find(shared) {
                links.push([(first, 1 - i), (second, 1 - j)]);
            }
        }
    }
    if links.len() < nodes.len() {
        return links;
    }
    let mut weighted: Vec<(f64, Link)> = weigh(nodes, &links, options.weight).into_iter().zip(links).collect();
    weighted.sort_by(|a, b| b.0.total_cmp(&a.0));
    let most_edges = if options.shape == Shape::Drawable { 2 } else { usize::MAX };
    let (mut groups, mut degrees): (Vec<usize>, _) = ((0..nodes.len()).collect(), vec![0; nodes.len()]);
    let joins = |&[(first, _), (second, _)]: &Link| {
        let (kept, merged) = (groups[first], groups[second]);
        let is_joined = kept != merged && degrees[first] < most_edges && degrees[second] < most_edges;
        if is_joined {
            groups.iter_mut().filter(|group| **group == merged).for_each(|group| *group = kept);
            degrees[first] += 1;
            degrees[second] += 1;
        }
        is_joined
    };
    weighted.into_iter().map(|(_, link)| link).filter(joins).collect()
}

fn weigh(nodes: &[Node], links: &[Link], weight: TreeWeight) -> Vec<f64> {
    let mut ranks: Vec<[Option<Ranks>; 2]> = nodes.iter().map(|_| [None, None]).collect();
    let weigh_one = |link: &Link| match weight {
        TreeWeight::Kendall => {
            for &(node, side) in link {
                ranks[node][side].get_or_insert_with(|| Ranks::of(&nodes[node].scores[side]));
            }
            let [a, b] = link.map(|(node, side)| ranks[node][side].as_ref());
            a.zip(b).map_or(0.0, |(a, b)| a.tau(b).abs())
        }
        TreeWeight::Information => {
            let [a, b] = link.map(|(node, side)| &nodes[node].scores[side]);
            let (rho, linear) = gaussian_fit(a, b);
            linear + nonlinear_information(a, b, rho)
        }
    };
    links.iter().map(weigh_one).collect()
}

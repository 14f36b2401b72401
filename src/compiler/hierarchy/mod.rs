//! Finds the parameters whose scale depends on other parameters, and builds the map that standardises them.
//!
//! The prior is run on symbols (`trace`), its terms are searched for `(x - m) / s` (`terms`), and the finds are put in an
//! order in which each needs only earlier ones (`order`) and rolled up into loops again (`map`). The search may guess:
//! the order alone makes the map a bijection, so a poor guess can only cost time.

mod bounds;
mod map;
mod order;
mod pool;
mod residual;
mod terms;
mod trace;

use rustc_hash::FxHashMap;

use self::pool::Pool;
use self::terms::Link;
use super::ir::Program;
use crate::shared::hierarchy::Member;

pub struct Structure {
    dimension: usize,
    pool: Pool,
    /// Each is one loop, over links of the same form.
    runs: Vec<Vec<Link>>,
    pub bystanders: Vec<usize>,
}

impl Structure {
    /// `None` if the prior has no such parameters.
    pub fn find(prior: Program, dimension: usize) -> Option<Self> {
        let (mut pool, terms) = trace::terms(prior, dimension);
        let links = terms::links(&mut pool, &terms, dimension);
        let runs = order::runs(&pool, &links, dimension);
        (!runs.is_empty()).then(|| Self {
            bystanders: order::bystanders(&pool, &runs, dimension),
            dimension,
            pool,
            runs,
        })
    }

    pub fn members(&self) -> Vec<Member> {
        let mut groups = FxHashMap::default();
        let member = |link: &Link| {
            let next = groups.len();
            Member { coordinate: link.coordinate, group: *groups.entry(link.scale).or_insert(next) }
        };
        self.runs.iter().flatten().map(member).collect()
    }
}

/// Bounds the work on a model, most of whose terms may be of no interest, by the number of its coordinates.
fn allowance(dimension: usize) -> usize {
    4000 + 300 * dimension
}

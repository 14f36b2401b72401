//! Finds the parameters whose scale depends on other parameters, and builds the map that standardises them.
//!
//! The model is run on symbols (`trace`), and its terms are searched for `(x - m) / s` (`terms`). The finds give each
//! coordinate a distribution (`links`). Those are put in an order in which each needs only earlier ones (`order`), and
//! rolled up into loops again (`map`). The search may guess: the order alone makes the map a bijection, so a poor guess
//! can only cost time.

mod bounds;
mod links;
mod map;
mod order;
mod pool;
mod residual;
mod terms;
mod trace;

use rustc_hash::FxHashMap;

use self::links::{Link, Links};
use self::pool::Pool;
use super::ir::Program;
use crate::interface::hierarchy::Member;

/// How many of the prior's statements may each use up a whole allowance.
const ALLOWANCES: usize = 4;
/// For each coordinate. A longer likelihood has too many measurements of each for them to form a funnel.
const LIKELIHOOD_STEPS: usize = 50;

pub struct Structure {
    dimension: usize,
    pool: Pool,
    /// Each is one loop, over links of the same form.
    runs: Vec<Vec<Link>>,
    pub bystanders: Vec<usize>,
}

impl Structure {
    /// `None` if the prior has no such parameters.
    pub fn find(prior: Program, likelihood: impl FnOnce() -> Option<Program>, dimension: usize) -> Option<Self> {
        let (mut pool, steps) = (Pool::new(), allowance(dimension));
        let traced = trace::run(prior, &mut pool, steps, ALLOWANCES * steps);
        let finds = terms::distributions(&mut pool, &traced.terms, dimension);
        let mut links = Links::new(&mut pool, finds);
        if links.is_empty() {
            return None;
        }
        let steps = LIKELIHOOD_STEPS * (dimension + 5);
        let traced = likelihood().map(|likelihood| trace::run(likelihood, &mut pool, steps, steps));
        if let Some(traced) = traced.filter(|traced| traced.is_whole) {
            let finds = terms::measurements(&mut pool, &traced.terms, dimension);
            links.add_measurements(&mut pool, finds);
        }
        let links = links.finish(&mut pool);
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

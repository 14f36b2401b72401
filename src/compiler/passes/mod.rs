//! Rewrites of the IR that keep its meaning and make it faster.

mod batch;
mod carry;
mod implied_checks;
mod precompute;
mod prune;
mod rows;
mod shard;
mod simplify;
mod strip_mine;
mod sums;

pub use self::batch::BATCH;
pub use self::precompute::data_checks;
pub use self::prune::prune;
pub use self::shard::shard_count;
use self::simplify::simplify;
use super::ir::{Buffer, Numbers, Program, verify};

/// Every pass, in the order in which they run. What one leaves unused is pruned before the next.
const PASSES: &[Pass] = &[
    Pass::new("fold", Phase::Density, |program, _| Some(program.folded())),
    Pass::new("simplify", Phase::Density, |program, _| Some(simplify(program))),
    Pass::new("precompute", Phase::Density, precompute::precompute),
    Pass::new("simplify_constants", Phase::Density, |program, _| Some(simplify(program))),
    Pass::new("sums", Phase::Density, |program, _| sums::send_sums_to_target(program)),
    Pass::new("implied_checks", Phase::Density, |program, _| implied_checks::drop_implied_checks(program)),
    Pass::new("rows", Phase::Density, |program, _| rows::regroup_rows(program)),
    Pass::new("simplify_rows", Phase::Density, |program, _| Some(simplify(program))),
    Pass::new("carry", Phase::Density, |program, _| carry::carry_elements(program)),
    Pass::new("shard", Phase::Shards, |program, _| shard::shard(program)),
    Pass::new("batch", Phase::Batch, |program, _| batch::batch(program)),
    Pass::new("simplify_gradient", Phase::Final, |program, _| Some(simplify(program))),
    Pass::new("strip_mine", Phase::Final, |program, _| Some(strip_mine::strip_mine(program))),
];

/// Runs a program that has no input, and returns what it leaves in some shared buffers, unless it fails.
pub type Evaluate<'a> = &'a dyn Fn(&Program, &[Buffer]) -> Option<Vec<Numbers>>;
/// Returns nothing if it has nothing to change.
type Rewrite = fn(&Program, Evaluate) -> Option<Program>;

#[derive(Clone, Copy)]
pub struct Pass {
    pub name: &'static str,
    phase: Phase,
    pub rewrite: Rewrite,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// On the program as lowered.
    Density,
    /// Gives a program whose input ends with the number of a shard.
    Shards,
    /// Gives a further program, for many points at once.
    Batch,
    /// After differentiation.
    Final,
}

/// Some of the passes. A program means the same with any of them left out.
#[derive(Clone)]
pub struct Pipeline(pub Vec<Pass>);

impl Pass {
    const fn new(name: &'static str, phase: Phase, rewrite: Rewrite) -> Self {
        Self { name, phase, rewrite }
    }
}

impl Pipeline {
    pub const NONE: Self = Self(Vec::new());

    pub fn full() -> Self {
        Self(PASSES.to_vec())
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|pass| pass.name)
    }

    /// The passes up to and including the named one, or none if there is no such pass.
    pub fn stopping_after(&self, name: &str) -> Self {
        Self(self.0[..self.names().position(|own| own == name).map_or(0, |at| at + 1)].to_vec())
    }

    /// Returns nothing if no pass of the phase changes anything. The shared buffers in `keep` count as results.
    pub fn run(&self, phase: Phase, program: &Program, keep: &[Buffer], evaluate: Evaluate) -> Option<Program> {
        let mut latest = None;
        for pass in self.0.iter().filter(|pass| pass.phase == phase) {
            let Some(rewritten) = (pass.rewrite)(latest.as_ref().unwrap_or(program), evaluate) else { continue };
            let pruned = latest.insert(prune(rewritten, keep));
            if cfg!(any(test, debug_assertions))
                && let Err(broken) = verify::verify(pruned)
            {
                panic!("after {}: {broken}\n{pruned}", pass.name);
            }
        }
        latest
    }
}

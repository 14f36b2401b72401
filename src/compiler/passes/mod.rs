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

pub use self::batch::{BATCH, batch};
use self::carry::carry_elements;
use self::implied_checks::drop_implied_checks;
use self::precompute::precompute;
pub use self::prune::prune;
use self::rows::regroup_rows;
pub use self::shard::shard;
use self::simplify::simplify;
use self::strip_mine::strip_mine;
use self::sums::send_sums_to_target;
use super::ir::{Buffer, Numbers, Program, verify};

/// Runs a program that has no input, and returns what it leaves in some shared buffers, unless it fails.
pub type Evaluate<'a> = &'a dyn Fn(&Program, &[Buffer]) -> Option<Vec<Numbers>>;

/// The passes that come before differentiation.
pub fn optimize(program: &Program, evaluate: Evaluate) -> Program {
    let program = tidy(program, &[]);
    // What fails on the data alone is left to fail when it runs, where it is explained.
    let Ok(precomputed) = precompute(&program, evaluate) else { return program };
    let mut program = tidy(precomputed.as_ref().unwrap_or(&program), &[]);
    // A sum may feed another.
    for _ in 0..3 {
        let Some(sent) = send_sums_to_target(&program) else { break };
        program = verified(prune(sent, &[]));
    }
    let program = verified(prune(drop_implied_checks(program), &[]));
    let program = regroup_rows(&program).map_or(program, |regrouped| tidy(&regrouped, &[]));
    carry_elements(&program).map_or(program, |carried| verified(prune(carried, &[])))
}

/// The passes that come after differentiation. The shared buffers in `keep` count as results.
pub fn finish(program: Program, keep: &[Buffer]) -> Program {
    verified(strip_mine(&tidy(&prune(program, keep), keep)))
}

fn tidy(program: &Program, keep: &[Buffer]) -> Program {
    verified(prune(simplify(verified(program)), keep))
}

fn verified<P: std::borrow::Borrow<Program>>(program: P) -> P {
    if cfg!(any(test, debug_assertions))
        && let Err(broken) = verify::verify(program.borrow())
    {
        panic!("{broken}\n{}", program.borrow());
    }
    program
}

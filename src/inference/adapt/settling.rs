//! Warm-up for chains that tune themselves step by step: windows that double until the chains agree.

use serde::{Deserialize, Serialize};

use super::thinning::{THINNING_BUDGET, ample_thin};
use super::{Adaptation, Next, Seen, Window};
use crate::inference::diagnostics;
use crate::inference::drivers::chains::Chain;
use crate::inference::drivers::{Context, Description, Review};
use crate::inference::policy::thresholds::{APART, SETTLED_EFFICIENCY, SETTLED_RHAT};
use crate::interface::density::Fault;

/// Points that each chain records in a window.
const RECORDED: usize = 200;
/// Steps a chain after which warm-up ends, however cheap they are.
const MOST_STEPS: usize = 1_000_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Settling {
    requested: Option<usize>,
    steps: usize,
    /// Of the window under way, and then of the kept draws.
    thin: usize,
    is_over: bool,
}

impl Settling {
    /// For exactly the `requested` steps a chain, if that is given.
    pub fn new(requested: Option<usize>) -> Self {
        Self { requested, steps: 0, thin: 1, is_over: requested == Some(0) }
    }

    fn window(&self) -> Next {
        let allowed = self.requested.map_or(usize::MAX, |steps| steps.saturating_sub(self.steps));
        Next::Window(Window {
            draws: RECORDED.min(allowed.div_ceil(self.thin)),
            thin: self.thin,
            shows_regions: self.steps > 0,
        })
    }

    /// Windows double. A warm-up of given length instead keeps them near the autocorrelation time, which a coarser
    /// window could not measure, and ends on a whole one.
    fn next_thin(&self, efficiency: f64) -> usize {
        let Some(requested) = self.requested else { return 2 * self.thin };
        let thin = match efficiency {
            0.7.. => self.thin.div_ceil(2),
            0.2.. => self.thin,
            _ => 2 * self.thin,
        };
        let longest = (requested - self.steps).div_ceil(RECORDED);
        if longest < 2 * thin { longest } else { thin }
    }
}

impl<C: Chain> Adaptation<C> for Settling {
    fn next(
        &mut self,
        chains: &mut [C],
        Seen { draws, has_moved }: Seen,
        context: &mut Context,
    ) -> Result<Next, Fault> {
        if draws.is_empty() {
            return Ok(if self.is_over { Next::Ready { thin: self.thin } } else { self.window() });
        }
        self.steps += draws[0].len() * self.thin;
        let (is_tuned, facts) = (C::tune(chains, &draws), context.target.facts());
        let points: Vec<&[f64]> = draws.iter().map(|own| &own.points[..]).collect();
        let summaries = diagnostics::summarize(&points, facts.dimension);
        let (ess, rhat) = (diagnostics::least_ess(&summaries), diagnostics::worst_rhat(&summaries));
        let (recorded, step_cost) = ((draws.len() * draws[0].len()) as f64, chains[0].step_cost(facts).max(1.0));
        let agree = rhat < SETTLED_RHAT && ess >= SETTLED_EFFICIENCY * recorded && self.steps >= 3 * RECORDED;
        // The next window would be as long as all so far.
        let is_overdue =
            context.is_overdue(2.0 * step_cost * (self.steps * chains.len()) as f64) || self.steps > MOST_STEPS;
        self.is_over = match self.requested {
            Some(requested) => self.steps + self.thin > requested,
            None => agree && is_tuned && !has_moved || is_overdue,
        };
        if !self.is_over {
            self.thin = self.next_thin(ess / recorded);
            return Ok(self.window());
        }
        // One autocorrelation time makes the kept draws nearly independent. A slow chain settles for less.
        let steps_per_effective_draw = self.thin as f64 * (recorded / ess).min(8.0);
        let ample = ample_thin(facts, steps_per_effective_draw, step_cost).max(steps_per_effective_draw / 4.0);
        self.thin = match rhat > APART && self.requested.is_none() {
            // Chains that a whole warm-up left far apart will not be joined by thinning, so the verdict should come soon.
            true => self.thin.div_ceil(16),
            false => (ample.min(THINNING_BUDGET / (1000.0 * step_cost)).round() as usize).max(1),
        };
        Ok(Next::Ready { thin: self.thin })
    }

    fn review(&mut self, chains: &mut [C], _: &mut Context) -> Result<Review, Fault> {
        Ok(C::review(chains))
    }

    fn describe(&self, chains: &[C]) -> Description {
        C::describe(chains)
    }
}

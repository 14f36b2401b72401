//! The population driver: hands over, a few rows at a time, the blocks of draws that populations give all at once.

use serde::{Deserialize, Serialize};

use super::{Context, Description, Draws, Review, Sampler};
use crate::inference::target::Target;
use crate::interface::density::Fault;
use crate::interface::facts::Facts;

/// One population for each chain. The methods are `Sampler`'s.
pub trait Evolution {
    const STATISTICS: &[&str] = &["accept_stat__"];

    fn warm_up(&mut self, context: &mut Context) -> Result<bool, Fault>;

    /// Equally many further draws of each. Those that are alike lie together, so that it shows as autocorrelation.
    fn next_block(&mut self, target: &Target) -> Result<Vec<Draws>, Fault>;

    fn draw_cost(&self, facts: &Facts) -> f64;

    fn thin_more(&mut self, _factor: usize) -> bool {
        false
    }

    fn review(&mut self, facts: &Facts) -> Review;

    fn describe(&self) -> Description;
}

#[derive(Serialize, Deserialize)]
pub struct Populations<E> {
    evolution: E,
    is_warm: bool,
    block: Vec<Draws>,
    /// Rows of the block that have been handed over or discarded.
    used: usize,
}

impl<E> Populations<E> {
    pub fn new(evolution: E, chains: usize) -> Self {
        Self { evolution, is_warm: false, block: vec![Draws::default(); chains], used: 0 }
    }
}

impl<E: Evolution> Sampler for Populations<E> {
    fn statistic_names(&self) -> &'static [&'static str] {
        E::STATISTICS
    }

    fn warm_up(&mut self, context: &mut Context) -> Result<bool, Fault> {
        if self.is_warm {
            // The draws so far have been discarded.
            self.used = self.block[0].len();
        } else {
            self.is_warm = self.evolution.warm_up(context)?;
        }
        Ok(self.is_warm)
    }

    fn draw(&mut self, target: &Target, count: usize) -> Result<Vec<Draws>, Fault> {
        let mut chains = vec![Draws::default(); self.block.len()];
        while chains[0].len() < count {
            if self.used == self.block[0].len() {
                (self.block, self.used) = (self.evolution.next_block(target)?, 0);
            }
            let rows = self.used..self.block[0].len().min(self.used + count - chains[0].len());
            chains.iter_mut().zip(&self.block).for_each(|(draws, block)| draws.append(block, rows.clone()));
            self.used = rows.end;
        }
        Ok(chains)
    }

    fn draw_cost(&self, facts: &Facts) -> f64 {
        self.evolution.draw_cost(facts)
    }

    fn thin_more(&mut self, factor: usize) -> bool {
        self.evolution.thin_more(factor)
    }

    fn review(&mut self, context: &mut Context) -> Result<Review, Fault> {
        Ok(self.evolution.review(context.target.facts()))
    }

    fn describe(&self) -> Description {
        self.evolution.describe()
    }
}

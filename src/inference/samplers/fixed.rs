//! For a model without parameters, which is run for its generated quantities.

use serde::{Deserialize, Serialize};

use super::Backend;
use crate::inference::drivers::populations::{Evolution, Populations};
use crate::inference::drivers::{Context, Description, Draws, Review};
use crate::inference::options::Options;
use crate::inference::target::Target;
use crate::interface::density::Fault;
use crate::interface::facts::Facts;

const BLOCK: usize = 1000;

#[derive(Serialize, Deserialize)]
pub struct Fixed {
    chains: usize,
}

pub fn build(options: &Options) -> Backend {
    Populations::new(Fixed { chains: options.chains }, options.chains).into()
}

impl Evolution for Fixed {
    fn warm_up(&mut self, _: &mut Context) -> Result<bool, Fault> {
        Ok(true)
    }

    fn next_block(&mut self, _: &Target) -> Result<Vec<Draws>, Fault> {
        Ok(vec![
            Draws { points: Vec::new(), log_densities: vec![0.0; BLOCK], statistics: vec![0.0; BLOCK] };
            self.chains
        ])
    }

    fn draw_cost(&self, _: &Facts) -> f64 {
        0.0
    }

    fn review(&mut self, _: &Facts) -> Review {
        Review::Pass
    }

    fn describe(&self) -> Description {
        Description::default()
    }
}

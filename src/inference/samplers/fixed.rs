//! The back end for a model without parameters, which is run for its generated quantities.

use serde::{Deserialize, Serialize};

use super::sampler::{Description, Draws, Sampler, Story};
use crate::inference::target::Target;
use crate::interface::density::Fault;

#[derive(Serialize, Deserialize)]
pub struct Fixed {
    pub chains: usize,
}

impl Sampler for Fixed {
    fn warm_up(&mut self, _: &Target, _: &mut Story) -> Result<bool, Fault> {
        Ok(true)
    }

    fn draw(&mut self, _: &Target, count: usize) -> Result<Vec<Draws>, Fault> {
        let draws = Draws { points: Vec::new(), log_densities: vec![0.0; count], statistics: vec![0.0; count] };
        Ok(vec![draws; self.chains])
    }

    fn draw_cost(&self, _: &Target) -> f64 {
        0.0
    }

    fn describe(&self) -> Description {
        Description::default()
    }
}

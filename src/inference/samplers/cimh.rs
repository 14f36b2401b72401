//! The copula-based independence sampler, when it is asked for by name.

use super::Builder;
use super::independence::Independence;
use super::ladder;
use super::settings::Settings;
use crate::inference::optimize::Start;
use crate::shared::density::Fault;

pub fn configure(_: &mut Settings) -> Result<Builder, String> {
    Ok(Box::new(|target, options, story| {
        let climb = ladder::climb(target, options, &Start::find(target, options)?, story)?;
        let climb = climb.ok_or_else(|| Fault::Model("cimh found no mode to fit a proposal to".into()))?;
        Ok(Independence::new(climb.proposal, &climb.pilot, target, options).into())
    }))
}

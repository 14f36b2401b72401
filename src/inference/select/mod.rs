//! Chooses the sampler: from what the user and the model say, and otherwise from the modes and a pilot.

mod unheld;

use serde::{Deserialize, Serialize};

use crate::inference::optimize::Start;
use crate::inference::options::Options;
use crate::inference::samplers::fixed::Fixed;
use crate::inference::samplers::intractable::{self, surrogate};
use crate::inference::samplers::ladder::{self, Climb};
use crate::inference::samplers::nuts::{Nuts, NutsSettings};
use crate::inference::samplers::parts::independence::Independence;
use crate::inference::samplers::sampler::Story;
use crate::inference::samplers::{self, Backend};
use crate::inference::target::Target;
use crate::interface::density::Fault;
use crate::interface::facts::{Facts, SamplerRequest};

/// A density with jumps goes to `am` in up to this many dimensions, and to `ensemble` in more.
const FEW_DIMENSIONS: usize = 10;

#[derive(Serialize, Deserialize)]
pub struct Choice {
    pub name: String,
    /// A clause.
    pub reason: String,
    pub backend: Backend,
    /// The samplers to try in turn if this one's draws cannot be trusted.
    pub fallbacks: Vec<String>,
    /// How many modes of real mass are known.
    pub modes: usize,
    /// Parameters that are known to have an improper posterior.
    pub unheld: Vec<String>,
}

impl Choice {
    fn new(name: &str, reason: impl Into<String>, backend: impl Into<Backend>) -> Self {
        Self {
            name: name.into(),
            reason: reason.into(),
            backend: backend.into(),
            fallbacks: Vec::new(),
            modes: 0,
            unheld: Vec::new(),
        }
    }

    fn build(plan: Plan, target: &Target, options: &Options, story: &mut Story) -> Result<Self, Fault> {
        let backend = samplers::configure(&plan.request).map_err(Fault::Model)?(target, options, story)?;
        Ok(Self { fallbacks: plan.fallbacks, ..Self::new(&plan.request.name, plan.reason, backend) })
    }

    /// The next sampler to try, now that this one has failed with `finding`.
    pub fn fall_back(
        &self,
        finding: &str,
        target: &Target,
        options: &Options,
        story: &mut Story,
    ) -> Result<Option<Self>, Fault> {
        let Some((next, rest)) = self.fallbacks.split_first() else { return Ok(None) };
        let reason = format!("{} was tried first, but {finding}", self.name);
        story.push(format!("Fell back on {next}: {reason}."));
        let plan = Plan { fallbacks: rest.to_vec(), ..Plan::named(next, reason) };
        Ok(Some(Self { modes: self.modes, ..Self::build(plan, target, options, story)? }))
    }
}

/// A choice that needs no look at the density.
pub struct Plan {
    pub request: SamplerRequest,
    reason: String,
    fallbacks: Vec<String>,
}

impl Plan {
    /// The first row of the selector's table that applies.
    pub fn stated(facts: &Facts, options: &Options) -> Option<Self> {
        let asked =
            |request: &SamplerRequest, reason: &str| Self { request: request.clone(), ..Self::named("", reason) };
        let without_gradients = if facts.dimension <= FEW_DIMENSIONS { "am" } else { "ensemble" };
        Some(if let Some(request) = &options.sampler {
            asked(request, "--sampler asks for it")
        } else if let Some(request) = &facts.sampler {
            asked(request, "the model's @sampler asks for it")
        } else if let Some(kind) = facts.intractable {
            Self::named(intractable::serving(kind)[0], format!("the likelihood {}", kind.text()))
        } else if facts.has_surrogate {
            Self::named("am", "the model has a @surrogate to screen proposals with")
        } else if facts.multimodal {
            Self::named("tempering", "the model is marked @multimodal")
        } else if facts.nonsmooth {
            Self::named(without_gradients, "the model is marked @nonsmooth")
        } else if let Some(place) = &facts.jump {
            Self::named(without_gradients, format!("the density may jump at {place}")).or_nuts()
        } else if facts.expensive {
            Self::named("acimh", "the model is marked @expensive").or_nuts()
        } else if facts.log_concave {
            Self::named("mala", "the model is marked @log_concave").or_nuts()
        } else {
            return None;
        })
    }

    fn named(name: &str, reason: impl Into<String>) -> Self {
        let request = SamplerRequest { name: name.into(), settings: Vec::new() };
        Self { request, reason: reason.into(), fallbacks: Vec::new() }
    }

    fn or_nuts(self) -> Self {
        Self { fallbacks: vec!["nuts".into()], ..self }
    }
}

pub fn choose(target: &Target, options: &Options, story: &mut Story) -> Result<Choice, Fault> {
    let choice = if target.dimension() == 0 {
        Choice::new("fixed_param", "the model has no parameters", Fixed { chains: options.chains })
    } else if let Some(plan) = Plan::stated(target.facts(), options) {
        Choice::build(plan, target, options, story)?
    } else {
        explore(target, options, story)?
    };
    if target.facts().has_surrogate && !surrogate::USERS.contains(&choice.name.as_str()) {
        story.push(format!("Left the @surrogate aside: {} has no use for one.", choice.name));
    }
    story.push(format!("Chose {}: {}.", choice.name, choice.reason));
    Ok(choice)
}

/// `cimh` where a pilot shows that it is safe, and `nuts` elsewhere.
fn explore(target: &Target, options: &Options, story: &mut Story) -> Result<Choice, Fault> {
    let start = Start::find(target, options)?;
    let unheld = unheld::find(target, options)?;
    if !unheld.is_empty() {
        let sampler = Nuts::new(NutsSettings::brief(), &start, target, options)?;
        return Ok(Choice { unheld, ..Choice::new("nuts", "the posterior is improper, so the run is brief", sampler) });
    }
    let modes = start.heavy_modes().len();
    if start.modes.len() > 1 {
        story.push(format!("Found {} modes, {modes} of them with real mass.", start.modes.len()));
    }
    // Chains that start in different modes agree only if they move between them. Nothing else would show if NUTS did.
    let nuts_can_tell = modes <= 1 || (options.chains > 1 && options.initial.is_empty());
    let choice = match fit_proposal(&start, target, options, story)? {
        Ok(climb) => {
            let fit = 100.0 * climb.quality.ess_fraction;
            let reason = format!("a Gaussian copula fits the posterior (a pilot's draws were {fit:.0}% effective)");
            Choice::new("cimh", reason, Independence::new(climb.proposal, &climb.pilot, target, options))
        }
        Err(obstacle) if nuts_can_tell => {
            Choice::new("nuts", obstacle, Nuts::new(NutsSettings::default(), &start, target, options)?)
        }
        Err(_) => {
            let reason = "the chains do not start in different modes, so each has to visit all";
            Choice::build(Plan::named("tempering", reason), target, options, story)?
        }
    };
    let suitable = [("nuts", nuts_can_tell), ("tempering", modes > 1)].into_iter();
    let fallbacks =
        suitable.filter(|&(name, suits)| suits && name != choice.name).map(|(name, _)| name.into()).collect();
    Ok(Choice { fallbacks, modes, ..choice })
}

/// An independence proposal that should pass the gate, or else why there is none, as a clause.
fn fit_proposal(
    start: &Start,
    target: &Target,
    options: &Options,
    story: &mut Story,
) -> Result<Result<Climb, String>, Fault> {
    Ok(if !Start::seeks_modes(target) {
        Err(format!("{} dimensions are too many for an independence proposal", target.dimension()))
    } else if start.is_irregular {
        Err("the density has no smooth highest peak to fit a proposal to".into())
    } else if start.may_hide_modes {
        Err("there may be more modes than were found".into())
    } else {
        let climb = ladder::climb(target, options, start, story)?;
        climb.filter(Climb::is_usable).ok_or_else(|| "no independence proposal fitted the posterior well enough".into())
    })
}

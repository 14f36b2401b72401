//! Chooses the sampler: from what the user and the model say, and otherwise from the landscape and a pilot.

use serde::{Deserialize, Serialize};

use super::thresholds::{FEW_DIMENSIONS, LAPLACE_DIMENSIONS};
use crate::inference::drivers::Context;
use crate::inference::explore::Pilot;
use crate::inference::findings::{Finding, Problem, Reason};
use crate::inference::likelihood_free::{self, surrogate};
use crate::inference::options::Options;
use crate::inference::samplers::{self, Backend, copula, fixed, nuts};
use crate::interface::density::Fault;
use crate::interface::facts::{Facts, SamplerRequest};

#[derive(Serialize, Deserialize)]
pub struct Choice {
    pub name: String,
    pub reason: Reason,
    pub backend: Backend,
    /// The samplers to try in turn if this one's draws cannot be trusted.
    pub fallbacks: Vec<String>,
}

impl Choice {
    fn new(name: &str, reason: Reason, backend: Backend, fallbacks: Vec<String>, context: &mut Context) -> Self {
        if context.target.facts().has_surrogate && !surrogate::USERS.contains(&name) {
            context.findings.add(Finding::SurrogateUnused { sampler: name.into() });
        }
        context.findings.add(Finding::Chose { sampler: name.into(), reason: reason.clone() });
        Self { name: name.into(), reason, backend, fallbacks }
    }

    fn build(Plan { request, reason, fallbacks }: Plan, context: &mut Context) -> Result<Self, Fault> {
        let backend = samplers::configure(&request).map_err(Fault::Model)?(context)?;
        Ok(Self::new(&request.name, reason, backend, fallbacks, context))
    }

    /// The next sampler to try, now that this one has failed. There must be one.
    pub fn fall_back(&self, problem: Problem, context: &mut Context) -> Result<Self, Fault> {
        let plan = Plan::named(&self.fallbacks[0], Reason::FellBack { from: self.name.clone(), problem });
        Self::build(Plan { fallbacks: self.fallbacks[1..].to_vec(), ..plan }, context)
    }
}

/// A choice that needs no look at the density.
pub struct Plan {
    pub request: SamplerRequest,
    reason: Reason,
    fallbacks: Vec<String>,
}

impl Plan {
    /// The first row of the selector's table that applies.
    pub fn stated(facts: &Facts, options: &Options) -> Option<Self> {
        let named = |name: &str, words: &str| Self::named(name, Reason::Stated(words.into()));
        let asked = |request: &SamplerRequest, words| Self { request: request.clone(), ..named("", words) };
        let without_gradients = if facts.dimension <= FEW_DIMENSIONS { "am" } else { "ensemble" };
        Some(if let Some(request) = &options.sampler {
            asked(request, "--sampler asks for it")
        } else if let Some(request) = &facts.sampler {
            asked(request, "the model's @sampler asks for it")
        } else if let Some(kind) = facts.intractable {
            named(likelihood_free::serving(kind)[0], &format!("the likelihood {}", kind.text()))
        } else if facts.has_surrogate {
            named("am", "the model has a @surrogate to screen proposals with")
        } else if facts.multimodal {
            named("tempering", "the model is marked @multimodal")
        } else if facts.nonsmooth {
            named(without_gradients, "the model is marked @nonsmooth")
        } else if let Some(place) = &facts.jump {
            named(without_gradients, &format!("the density may jump at {place}")).or_nuts()
        } else if facts.expensive {
            named("acimh", "the model is marked @expensive").or_nuts()
        } else if facts.log_concave {
            named("mala", "the model is marked @log_concave").or_nuts()
        } else {
            return None;
        })
    }

    fn named(name: &str, reason: Reason) -> Self {
        Self { request: SamplerRequest { name: name.into(), settings: Vec::new() }, reason, fallbacks: Vec::new() }
    }

    fn or_nuts(self) -> Self {
        Self { fallbacks: vec!["nuts".into()], ..self }
    }
}

pub fn choose(context: &mut Context) -> Result<Choice, Fault> {
    let Context { target, options, landscape, .. } = *context;
    if target.dimension() == 0 {
        let reason = Reason::Stated("the model has no parameters".into());
        return Ok(Choice::new("fixed_param", reason, fixed::build(options), Vec::new(), context));
    } else if let Some(plan) = Plan::stated(target.facts(), options) {
        return Choice::build(plan, context);
    } else if landscape.is_improper() {
        return Ok(Choice::new("nuts", Reason::Improper, nuts::brief(context)?, Vec::new(), context));
    } else if target.dimension() <= FEW_DIMENSIONS && landscape.regions.len() == 1 && landscape.is_walled_in(target)? {
        return Choice::build(Plan::named("am", Reason::Wall).or_nuts(), context);
    }
    // Chains that start in different modes agree only if they move between them. Nothing else would show if NUTS did.
    let modes = landscape.modes().len();
    let nuts_can_tell =
        modes <= 1 || options.chains > 1 && (0..modes).all(|mode| landscape.is_started_in(mode, options));
    let suited = [("nuts", nuts_can_tell), ("tempering", modes > 1)].into_iter().filter(|suited| suited.1);
    let mut fallbacks: Vec<String> = suited.map(|suited| suited.0.into()).collect();
    let reason = match Pilot::fit(context)? {
        Some(pilot) => {
            let reason = Reason::CopulaFits { form: pilot.form, ess_fraction: pilot.quality.ess_fraction };
            return Ok(Choice::new("cimh", reason, copula::from_pilot(pilot, context)?, fallbacks, context));
        }
        None if !nuts_can_tell => Reason::UnreachedModes,
        None if target.dimension() > LAPLACE_DIMENSIONS => Reason::ManyDimensions(target.dimension()),
        None if !landscape.is_smooth() => Reason::NoSmoothPeak,
        None => Reason::NoCopulaFits,
    };
    let plan = Plan::named(&fallbacks.remove(0), reason);
    Choice::build(Plan { fallbacks, ..plan }, context)
}

//! The samplers for likelihoods that cannot be evaluated, and for those that have a cheaper surrogate.
//!
//! The log density that they record is that of the terms that can be evaluated.

pub mod abc;
mod auxiliary;
mod chain;
mod estimator;
mod proposer;
mod rows;
mod search;
pub mod surrogate;

use self::auxiliary::{Auxiliary, Form};
use self::chain::Likelihood;
pub use self::chain::NoisyChain;
use self::estimator::{Estimator, Statistic};
use self::rows::Rows;
use self::surrogate::{Corrected, Role};
use crate::inference::drivers::chains::Chains;
use crate::inference::samplers::Builder;
use crate::inference::samplers::limits::check_dense;
use crate::inference::samplers::settings::Settings;
use crate::interface::density::Fault;
use crate::interface::facts::Facts;
use crate::interface::simulation::Intractable;

/// The samplers for each kind of likelihood, the default first.
pub fn serving(kind: Intractable) -> &'static [&'static str] {
    match kind {
        Intractable::Simulator => &["abc", "bsl"],
        Intractable::Estimate => &["pseudo_marginal"],
        Intractable::Unnormalized { is_approximate: false } => &["exchange", "mcmh"],
        Intractable::Unnormalized { is_approximate: true } => &["mcmh", "exchange"],
    }
}

/// Refuses a sampler that cannot serve the model's likelihood.
pub fn require_suited(name: &str, facts: &Facts) -> Result<(), String> {
    let needs = [
        (Intractable::Simulator, "`y ~ name(...)` where the model defines `name_rng` and no density"),
        (Intractable::Estimate, "a density that is marked `@estimate`"),
        (Intractable::Unnormalized { is_approximate: false }, "a density that is marked `@unnormalized`"),
    ];
    match (facts.intractable, needs.iter().find(|(kind, _)| serving(*kind).contains(&name))) {
        (Some(kind), _) if !serving(kind).contains(&name) => Err(format!(
            "{name} cannot serve this model, whose likelihood {}; use {}",
            kind.text(),
            serving(kind).join(" or ")
        )),
        (None, Some((_, need))) => Err(format!("{name} needs {need}, but this model's likelihood can be evaluated")),
        _ => Ok(()),
    }
}

pub fn configure_pseudo_marginal(settings: &mut Settings) -> Result<Builder, String> {
    let (estimates, role) = (settings.number("estimates", 1..=100_000)?, Role::read(settings)?);
    configure(settings, role, move |rows| Estimator::new(rows, Statistic::Mean, estimates).map(Likelihood::Estimated))
}

pub fn configure_bsl(settings: &mut Settings) -> Result<Builder, String> {
    let simulations = settings.number("simulations", 5..=1_000_000)?;
    let statistic =
        if settings.flag("unbiased")? == Some(true) { Statistic::UnbiasedNormal } else { Statistic::Normal };
    configure(settings, Some(Role::Ignore), move |rows| {
        Estimator::new(rows, statistic, simulations).map(Likelihood::Estimated)
    })
}

pub fn configure_exchange(settings: &mut Settings) -> Result<Builder, String> {
    let role = Role::read_screening(settings)?;
    configure(settings, role, |rows| Auxiliary::new(rows, Form::Exchange, 1).map(Likelihood::Unnormalized))
}

pub fn configure_mcmh(settings: &mut Settings) -> Result<Builder, String> {
    let is_adaptive = settings.choice("form", &[("plain", false), ("adaptive", true)])?.unwrap_or(true);
    let samples = settings.number("samples", 2..=100_000)?.unwrap_or(if is_adaptive { 20 } else { 100 });
    let form = match settings.number("radius", 0.01..=100.0)? {
        radius if is_adaptive => Form::Adaptive { radius: radius.unwrap_or(1.0) },
        Some(_) => return Err("mcmh: `radius` needs form=adaptive".into()),
        None => Form::Plain,
    };
    let role = Role::read_screening(settings)?;
    configure(settings, role, move |rows| Auxiliary::new(rows, form, samples).map(Likelihood::Unnormalized))
}

fn configure(
    settings: &mut Settings,
    role: Option<Role>,
    likelihood: impl FnOnce(Rows) -> Result<Likelihood, Fault> + 'static,
) -> Result<Builder, String> {
    let thin = settings.thin()?;
    Ok(Box::new(move |context| {
        let (target, options) = (context.target, context.options);
        check_dense(target, "a sampler that simulates")?;
        let role = Role::settle(role, target.facts())?;
        let mut chains = search::find_posterior(likelihood, context)?;
        if role == Role::Correct {
            let (walkers, estimator) = NoisyChain::into_walkers(chains);
            return Ok(Corrected::chains(walkers, estimator, thin, context)?.into());
        }
        if role == Role::Screen {
            chains.iter_mut().try_for_each(|chain| chain.start_screening(&mut target.probe()))?;
        }
        Ok(Chains::new(chains, thin, options).into())
    }))
}

/// The value that this share of the values do not exceed. There must be some.
fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    let rank = ((share * values.len() as f64).ceil() as usize).clamp(1, values.len());
    *values.select_nth_unstable_by(rank - 1, f64::total_cmp).1
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

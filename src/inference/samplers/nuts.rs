//! `nuts`: the No-U-Turn sampler, with a metric and a step size that all chains learn together.

use std::sync::Arc;

use super::settings::Settings;
use super::{Backend, Builder};
use crate::inference::adapt::{HamiltonianWarmup, NutsSettings};
use crate::inference::diagnostics::{least_ess, summarize, worst_rhat};
use crate::inference::drivers::chains::{Chains, Walker};
use crate::inference::drivers::{Context, Draws};
use crate::inference::explore::Landscape;
use crate::inference::findings::Findings;
use crate::inference::kernels::hamiltonian::{Hamiltonian, Limits, Metric};
use crate::inference::options::Options;
use crate::inference::policy::thresholds::{BUDGET, DEFAULT_DRAWS, EXTREME, LEAST_ESS, SETTLED_RHAT};
use crate::inference::target::Target;
use crate::interface::density::{Fault, Part};
use crate::interface::facts::SamplerRequest;

const DEFAULT: NutsSettings =
    NutsSettings { acceptance: 0.85, limits: Limits { stages: 2, depth: 9, halvings: 8 }, shortcuts: true };

pub fn configure(settings: &mut Settings) -> Result<Builder, String> {
    let acceptance = settings.number("acceptance", 0.3..=0.999)?.unwrap_or(DEFAULT.acceptance);
    let limits = Limits {
        depth: settings.number("max_depth", 1..=15)?.unwrap_or(DEFAULT.limits.depth),
        halvings: settings.number("halvings", 0..=12)?.unwrap_or(DEFAULT.limits.halvings),
        stages: settings.number("stages", 1..=2)?.unwrap_or(DEFAULT.limits.stages),
    };
    let (shortcuts, _, thin) =
        (settings.flag("shortcuts")?.unwrap_or(DEFAULT.shortcuts), settings.flag("warp")?, settings.thin()?);
    Ok(Box::new(move |context| build(NutsSettings { acceptance, limits, shortcuts }, thin, context)))
}

/// Whether the model is to be sampled in its own coordinates. That is settled before any sampler is built.
pub fn forbids_warp(request: &SamplerRequest) -> bool {
    Settings::new(request).flag("warp") == Ok(Some(false))
}

/// For a posterior that is known to be improper, on which a trajectory would never turn.
pub fn brief(context: &Context) -> Result<Backend, Fault> {
    build(NutsSettings { limits: Limits { depth: 3, ..DEFAULT.limits }, ..DEFAULT }, Some(1), context)
}

fn build(settings: NutsSettings, thin: Option<usize>, context: &Context) -> Result<Backend, Fault> {
    let main = context.landscape.main();
    let kernel = Hamiltonian::new(Arc::new(Metric::of(main.scale())), settings.limits, settings.acceptance);
    let warmup =
        HamiltonianWarmup::new(settings, main.deviations().to_vec(), context.landscape.is_smooth(), context.options);
    Ok(Chains::with_adaptation(Walker::start(&kernel, context)?, warmup, thin, context.options).into())
}

/// Four chains, for a method that needs draws of a prior. `None` if it is improper, or they have not roughly mixed.
pub fn draws(target: &Target, options: &Options) -> Result<Option<Vec<Draws>>, Fault> {
    let (options, mut findings) = (&Options { chains: 4, warmup: None, ..options.clone() }, Findings::default());
    let landscape = &Landscape::survey(target, options, &mut findings)?;
    if landscape.is_improper() {
        return Ok(None);
    }
    let mut context = Context { target, options, landscape, findings: &mut findings, allowance: 0.1 * BUDGET };
    let mut backend = build(DEFAULT, None, &context)?;
    while !backend.sampler_mut().warm_up(&mut context)? {}
    let chains = backend.sampler_mut().draw(target, DEFAULT_DRAWS)?;
    let summaries = summarize(&chains.iter().map(|draws| &draws.points[..]).collect::<Vec<_>>(), target.dimension());
    let mut parameters = vec![0.0; target.facts().parameter_names.len()];
    target.probe().evaluator(Part::Posterior)?.constrain(&chains[0].points[..target.dimension()], &mut parameters)?;
    let has_mixed = worst_rhat(&summaries) < SETTLED_RHAT && least_ess(&summaries) > 0.25 * LEAST_ESS;
    Ok((has_mixed && parameters.iter().all(|parameter| parameter.abs() < EXTREME)).then_some(chains))
}

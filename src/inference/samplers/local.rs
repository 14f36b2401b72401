//! The samplers that are one local kernel on the posterior: `rwmh`, `am` and `mala`.

use super::Builder;
use super::limits::check_dense;
use super::settings::Settings;
use crate::inference::drivers::chains::{Chains, Walker};
use crate::inference::kernels::{Langevin, Learning, Local, Manifold, Retry, Walk};
use crate::inference::likelihood_free::surrogate::{Corrected, Role, Screened};
use crate::inference::proposals::Scale;

pub fn configure_rwmh(settings: &mut Settings) -> Result<Builder, String> {
    configure_walk(settings, Learning::Size)
}

pub fn configure_am(settings: &mut Settings) -> Result<Builder, String> {
    let learning = settings.choice("form", &[("haario", Learning::Haario), ("robust", Learning::Robust)])?;
    configure_walk(settings, learning.unwrap_or(Learning::Haario))
}

fn configure_walk(settings: &mut Settings, learning: Learning) -> Result<Builder, String> {
    let retry = match (settings.flag("delayed")?.unwrap_or(false), settings.number("tries", 1..=1000)?.unwrap_or(1)) {
        (false, 1) => Retry::Never,
        (true, 1) => Retry::Delayed,
        (false, tries) => Retry::Tries(tries),
        (true, _) => return Err("`delayed` and `tries` cannot be used together".into()),
    };
    configure(settings, false, move |scale| Local::Walk(Walk::new(scale, learning, retry)))
}

pub fn configure_mala(settings: &mut Settings) -> Result<Builder, String> {
    #[derive(Clone, Copy, PartialEq)]
    enum Form {
        Fisher,
        Plain,
        Manifold,
    }
    let forms = [("fisher", Form::Fisher), ("plain", Form::Plain), ("manifold", Form::Manifold)];
    let form = settings.choice("form", &forms)?.unwrap_or(Form::Fisher);
    let softness = settings.number("softness", 1e-3..=1e6)?;
    if softness.is_some() && form != Form::Manifold {
        return Err("mala: `softness` needs form=manifold".into());
    }
    configure(settings, form == Form::Manifold, move |scale| match form {
        Form::Manifold => Local::Manifold(Manifold::new(&scale, softness.unwrap_or(Manifold::SOFTNESS))),
        _ => Local::Langevin(Langevin::new(scale, form == Form::Fisher)),
    })
}

/// Reads the settings that all three share.
fn configure(
    settings: &mut Settings,
    is_dense: bool,
    local: impl Fn(Scale) -> Local + 'static,
) -> Result<Builder, String> {
    let is_full = settings.choice("proposal", &[("full", true), ("diagonal", false)])?;
    let (step, acceptance) = (settings.number("step", 1e-9..=1e9)?, settings.number("acceptance", 0.01..=0.99)?);
    let (thin, role) = (settings.thin()?, Role::read(settings)?);
    Ok(Box::new(move |context| {
        let (target, options) = (context.target, context.options);
        if is_dense || is_full == Some(true) {
            check_dense(target, "a full proposal")?;
        }
        let mut local = local(context.landscape.scale(is_full));
        local.size_mut().set(step, acceptance);
        let chains = Walker::start(&local, context)?;
        Ok(match Role::settle(role, target.facts())? {
            Role::Ignore => Chains::new(chains, thin, options).into(),
            Role::Screen => Chains::new(Screened::all(chains, target)?, thin, options).into(),
            Role::Correct => Corrected::chains(chains, None, thin, context)?.into(),
        })
    }))
}

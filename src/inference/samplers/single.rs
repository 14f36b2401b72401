//! The back ends that are one local kernel on the posterior: `rwmh`, `am` and `mala`.

use serde::{Deserialize, Serialize};

use super::Builder;
use super::intractable::surrogate::{Corrected, Role, Screened};
use super::parts::chains::{Chains, Kernel, read_thin};
use super::parts::kernels::{Langevin, Learning, Local, Manifold, Retry, Scale, State, Walk};
use super::parts::limits::check_dense;
use super::sampler::Description;
use super::settings::Settings;
use crate::inference::optimize::Start;
use crate::inference::options::Options;
use crate::inference::target::{Probe, Target};
use crate::interface::density::{Fault, Rng};
use crate::interface::facts::Facts;

#[derive(Clone, Serialize, Deserialize)]
pub struct Single {
    pub local: Local,
    pub state: State,
}

impl Single {
    /// A copy of `local` for each chain, at dispersed points.
    pub fn dispersed(local: &Local, start: &Start, target: &Target, options: &Options) -> Result<Vec<Self>, Fault> {
        let chain = |point| Ok(Self { local: local.clone(), state: State::at(point, &mut target.probe())? });
        start.points(target, options, options.chains)?.into_iter().map(chain).collect()
    }
}

impl Kernel for Single {
    #[inline]
    fn step(&mut self, probe: &mut Probe, rng: &mut Rng, adapting: bool) -> Result<f64, Fault> {
        self.local.step(&mut self.state, probe, rng, adapting)
    }

    fn record(&mut self) -> (&[f64], f64) {
        (&self.state.point, self.state.log_density)
    }

    fn step_cost(&self, facts: &Facts) -> f64 {
        self.local.cost(facts)
    }

    fn describe(chains: &[Self]) -> Description {
        chains[0].local.describe()
    }
}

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
    let (thin, role) = (read_thin(settings)?, Role::read(settings)?);
    Ok(Box::new(move |target, options, _| {
        if is_dense || is_full == Some(true) {
            check_dense(target, "a full proposal")?;
        }
        let start = Start::find(target, options)?;
        let mut local = local(Scale::of(&start, is_full));
        local.size_mut().set(step, acceptance);
        let chains = Single::dispersed(&local, &start, target, options)?;
        Ok(match Role::settle(role, target.facts())? {
            Role::Ignore => Chains::new(chains, options).with_thin(thin).into(),
            Role::Screen => Chains::new(Screened::all(chains, target)?, options).with_thin(thin).into(),
            Role::Correct => Corrected::chains(chains, None, target, options)?.with_thin(thin).into(),
        })
    }))
}

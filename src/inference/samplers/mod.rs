//! The samplers by name. Each reads its settings, and puts kernels, an adaptation and a driver together.

pub mod copula;
mod ensemble;
pub mod fixed;
pub mod limits;
mod local;
pub mod nuts;
pub mod settings;
mod tempered;

use serde::{Deserialize, Serialize};

use self::settings::Settings;
use crate::inference::adapt::{Cimh, CopulaWarmup, HamiltonianWarmup};
use crate::inference::drivers::chains::{Chains, Walker};
use crate::inference::drivers::populations::Populations;
use crate::inference::drivers::{Context, Sampler};
use crate::inference::kernels::{Hamiltonian, Local};
use crate::inference::likelihood_free::{self, NoisyChain, abc, surrogate};
use crate::interface::density::Fault;
use crate::interface::facts::SamplerRequest;

/// Starts a sampler whose settings have been read.
pub type Builder = Box<dyn FnOnce(&mut Context) -> Result<Backend, Fault>>;
type Configure = fn(&mut Settings) -> Result<Builder, String>;

/// Every name that a user may ask for.
const SAMPLERS: &[(&str, Configure)] = &[
    ("abc", abc::configure),
    ("acimh", copula::configure_acimh),
    ("am", local::configure_am),
    ("bsl", likelihood_free::configure_bsl),
    ("cimh", copula::configure_cimh),
    ("ensemble", ensemble::configure),
    ("exchange", likelihood_free::configure_exchange),
    ("mala", local::configure_mala),
    ("mcmh", likelihood_free::configure_mcmh),
    ("nuts", nuts::configure),
    ("pseudo_marginal", likelihood_free::configure_pseudo_marginal),
    ("rwmh", local::configure_rwmh),
    ("smc", tempered::smc::configure),
    ("tempering", tempered::tempering::configure),
];

macro_rules! backends {
    ($($variant:ident($sampler:ty),)+) => {
        /// Any sampler, in a form that can be saved.
        #[derive(Serialize, Deserialize)]
        pub enum Backend {
            $($variant(Box<$sampler>)),+
        }

        impl Backend {
            pub fn sampler(&self) -> &dyn Sampler {
                match self {
                    $(Self::$variant(sampler) => &**sampler),+
                }
            }

            pub fn sampler_mut(&mut self) -> &mut dyn Sampler {
                match self {
                    $(Self::$variant(sampler) => &mut **sampler),+
                }
            }
        }

        $(impl From<$sampler> for Backend {
            fn from(sampler: $sampler) -> Self {
                Self::$variant(Box::new(sampler))
            }
        })+
    };
}

backends! {
    Fixed(Populations<fixed::Fixed>),
    Local(Chains<Walker<Local>>),
    Nuts(Chains<Walker<Hamiltonian>, HamiltonianWarmup>),
    Copula(Chains<Cimh, CopulaWarmup>),
    Tempering(Chains<tempered::tempering::Ladder>),
    Ensemble(Populations<ensemble::Ensemble>),
    Smc(Populations<tempered::smc::Smc>),
    Abc(Populations<abc::Abc>),
    AbcChains(Chains<abc::AbcChain>),
    Noisy(Chains<NoisyChain>),
    Screened(Chains<surrogate::Screened>),
    Corrected(Chains<surrogate::Corrected>),
}

/// Checks a request's name and settings.
pub fn configure(request: &SamplerRequest) -> Result<Builder, String> {
    let Some((_, configure)) = SAMPLERS.iter().find(|(name, _)| *name == request.name) else {
        let names: Vec<&str> = SAMPLERS.iter().map(|(name, _)| *name).collect();
        return Err(format!("there is no sampler `{}`; the samplers are {}", request.name, names.join(", ")));
    };
    let mut settings = Settings::new(request);
    let builder = configure(&mut settings)?;
    settings.finish()?;
    Ok(builder)
}

//! The back ends. Each implements `sampler::Sampler`, and is composed of `parts`.

pub mod copula;
pub mod ensemble;
pub mod fixed;
pub mod intractable;
pub mod ladder;
pub mod nuts;
pub mod parts;
pub mod sampler;
pub mod settings;
pub mod single;
pub mod tempered;

use serde::{Deserialize, Serialize};

use self::parts::chains::Chains;
use self::parts::independence::Independence;
use self::sampler::{Sampler, Story};
use self::settings::Settings;
use crate::inference::options::Options;
use crate::inference::target::Target;
use crate::interface::density::Fault;
use crate::interface::facts::SamplerRequest;

/// Starts a sampler whose settings have been read.
pub type Builder = Box<dyn FnOnce(&Target, &Options, &mut Story) -> Result<Backend, Fault>>;
type Configure = fn(&mut Settings) -> Result<Builder, String>;

/// Every name that a user may ask for.
const SAMPLERS: &[(&str, Configure)] = &[
    ("abc", intractable::abc::configure),
    ("acimh", copula::configure_acimh),
    ("am", single::configure_am),
    ("bsl", intractable::configure_bsl),
    ("cimh", copula::configure_cimh),
    ("ensemble", ensemble::configure),
    ("exchange", intractable::configure_exchange),
    ("mala", single::configure_mala),
    ("mcmh", intractable::configure_mcmh),
    ("nuts", nuts::configure),
    ("pseudo_marginal", intractable::configure_pseudo_marginal),
    ("rwmh", single::configure_rwmh),
    ("smc", tempered::smc::configure),
    ("tempering", tempered::parallel::configure),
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
    Fixed(fixed::Fixed),
    Ladder(Independence<ladder::Copula>),
    Nuts(nuts::Nuts),
    Single(Chains<single::Single>),
    Copula(copula::CopulaSampler),
    CopulaChains(Chains<copula::CopulaChain>),
    Vine(Independence<copula::VineProposal>),
    Ensemble(ensemble::Ensemble),
    Tempering(Chains<tempered::parallel::Ladder>),
    Smc(tempered::smc::Smc),
    Abc(intractable::abc::Abc),
    AbcChains(Chains<intractable::abc::AbcChain>),
    Noisy(Chains<intractable::NoisyChain>),
    Screened(Chains<intractable::surrogate::Screened>),
    Corrected(Chains<intractable::surrogate::Corrected>),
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

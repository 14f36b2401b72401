//! The back ends, and the pieces that they are composed of.

pub mod chains;
pub mod cimh;
pub mod fixed;
pub mod independence;
pub mod ladder;
pub mod metropolis;
pub mod nuts;
pub mod sampler;
pub mod settings;

use serde::{Deserialize, Serialize};

use self::sampler::{Sampler, Story};
use self::settings::Settings;
use crate::inference::options::Options;
use crate::inference::target::Target;
use crate::shared::density::Fault;
use crate::shared::facts::SamplerRequest;

/// Starts a sampler whose settings have been read.
pub type Builder = Box<dyn FnOnce(&Target, &Options, &mut Story) -> Result<Backend, Fault>>;
type Configure = fn(&mut Settings) -> Result<Builder, String>;

/// Every name that a user may ask for.
const SAMPLERS: &[(&str, Configure)] = &[("cimh", cimh::configure), ("nuts", nuts::configure)];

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
    Ladder(independence::Independence<ladder::Copula>),
    Nuts(nuts::Nuts),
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

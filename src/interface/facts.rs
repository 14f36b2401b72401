//! What the compiler knows about a model that helps to choose a sampler.

use std::ops::Range;

use crate::interface::simulation::Intractable;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    /// The number of unconstrained coordinates.
    pub dimension: usize,
    /// The constrained parameters' column names, such as `theta.1.2`.
    pub parameter_names: Vec<String>,
    /// The same for the transformed parameters that a run watches: all, unless there are very many.
    pub transformed_names: Vec<String>,
    /// The coordinates of each parameter variable.
    pub variables: Vec<Range<usize>>,
    /// Coordinates of which only the direction matters.
    pub spheres: Vec<Range<usize>>,
    /// For some of the real data, a few of their values in increasing order.
    pub data_samples: Vec<Vec<f64>>,
    /// A parameter may decide how long a loop runs, so that a far-off point could take for ever.
    pub has_open_loop: bool,
    /// How many transformed parameters and generated quantities a draw has.
    pub derived_count: usize,
    /// From `@sampler(...)`.
    pub sampler: Option<SamplerRequest>,
    pub multimodal: bool,
    pub nonsmooth: bool,
    pub expensive: bool,
    pub log_concave: bool,
    /// Where the compiler found that the density may jump, such as `model.vmc:12`.
    pub jump: Option<String>,
    /// From `@block(...)`.
    pub blocks: Vec<ParameterBlock>,
    /// Some term has a variate that is data, so that `Part::Likelihood` is not empty.
    pub has_likelihood: bool,
    /// The coordinates that scale a hierarchy that has been non-centred, which may leave part of its funnel.
    pub funnel_scales: Vec<usize>,
    /// Some terms cannot be evaluated. The costs are then those of the others.
    pub intractable: Option<Intractable>,
    /// The density calls a function that has a `@surrogate`.
    pub has_surrogate: bool,
    /// Rough nanoseconds for one value, from counted operations and never from the clock.
    pub value_cost: f64,
    /// The same for a value with its gradient.
    pub gradient_cost: f64,
}

impl Facts {
    /// The density may have jumps or kinks.
    pub fn is_rugged(&self) -> bool {
        self.nonsmooth || self.jump.is_some()
    }
}

/// A sampler's name with its settings, as typed.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct SamplerRequest {
    pub name: String,
    pub settings: Vec<(String, String)>,
}

/// Unconstrained coordinates that are updated together.
#[derive(Clone, Debug, PartialEq)]
pub struct ParameterBlock {
    pub name: String,
    pub coordinates: Vec<usize>,
}

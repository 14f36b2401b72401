//! The log density as inference sees it.

use crate::interface::facts::Facts;
use crate::interface::hierarchy::Hierarchy;
use crate::interface::simulation::{Simulator, Task};

/// The one random generator. Its state can be saved, so that a run can resume.
pub type Rng = rand_xoshiro::Xoshiro256PlusPlus;

/// Ends the run. A rejected proposal is not a fault: its log density is minus infinity.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    /// A complete message for the user.
    #[error("{0}")]
    Model(String),
    #[error("interrupted")]
    Interrupted,
}

/// Which terms of the log density to add up. `Prior` and `Likelihood` sum to `Posterior`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Posterior,
    /// The Jacobian, and the terms whose variate is not data.
    Prior,
    /// The terms whose variate is data.
    Likelihood,
    /// The posterior on the user's scale, whose mode does not depend on the transforms.
    WithoutJacobian,
    /// The posterior without the terms that cannot be evaluated. A model with those refuses the parts that hold them.
    Tractable,
    /// The same, with every density that has a `@surrogate` replaced by it.
    Surrogate,
}

/// A posterior on the unconstrained scale, shared between threads.
pub trait Density: Sync {
    fn facts(&self) -> &Facts;

    /// Scratch space for one thread. The first request for a part may compile it.
    fn evaluator(&self, part: Part) -> Result<Box<dyn Evaluator + '_>, Fault>;

    /// The same for a task of the terms that cannot be evaluated, whose row has this width.
    fn simulator(&self, _task: Task, _width: usize) -> Result<Box<dyn Simulator + '_>, Fault> {
        Err(Fault::Model("error: the model has nothing to simulate".into()))
    }

    /// Moves the parameters of `point` that have a prior to a rough draw from it, and says whether it could. Only for
    /// starts, which it need not give exactly.
    fn prior_draw(&self, _rng: &mut Rng, _point: &mut [f64]) -> Result<bool, Fault> {
        Ok(false)
    }

    /// Whether every term of `Part::Prior` is known to belong to the prior, and not to a likelihood written by hand.
    fn has_plain_prior(&self) -> bool {
        true
    }

    /// The same density in standardised coordinates, if some parameters have a scale that depends on others.
    fn hierarchy(&self) -> Option<Box<dyn Hierarchy + '_>> {
        None
    }
}

/// Evaluates a density without allocating. Results are never NaN or plus infinity: such points are rejected.
pub trait Evaluator: Send {
    fn value(&mut self, point: &[f64]) -> Result<f64, Fault>;

    /// The value, with its gradient written to `gradient`, which is unspecified at a rejected point.
    fn gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault>;

    /// As `gradient`, but may also reject a point at which a differential equation takes very many steps.
    /// That changes the density, so it is only for exploring far from the mass.
    fn hurried_gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        self.gradient(point, gradient)
    }

    /// The values at `values.len()` points laid end to end.
    fn values(&mut self, points: &[f64], values: &mut [f64]) -> Result<(), Fault> {
        let dimension = points.len() / values.len().max(1);
        for (index, value) in values.iter_mut().enumerate() {
            *value = self.value(&points[index * dimension..][..dimension])?;
        }
        Ok(())
    }

    /// Why `point` is rejected, for the user. Slow.
    fn rejection(&mut self, _point: &[f64]) -> Option<String> {
        None
    }

    /// The parameters on the user's scale, one for each of `Facts::parameter_names`. A longer row goes on with the
    /// `Facts::transformed_names`.
    fn constrain(&mut self, point: &[f64], parameters: &mut [f64]) -> Result<(), Fault> {
        parameters.copy_from_slice(point);
        Ok(())
    }
}

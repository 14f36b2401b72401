//! Climbing the density: to its modes, where samplers begin, and to its maximum.

mod guess;
mod laplace;
mod lbfgs;
mod maximum;
mod search;
mod start;

pub(super) use self::guess::{given_point, random_point, usable_start};
pub use self::laplace::Mode;
pub(super) use self::lbfgs::{Climber, Position};
pub use self::maximum::{FITTED_DIMENSIONS, maximize};
pub use self::start::Start;

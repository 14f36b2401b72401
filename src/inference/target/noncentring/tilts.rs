//! Lets the members' pulls follow intercepts and the like, which move the place that the data want a member to be.
//!
//! Without this, two sets of effects whose means are told apart only by their priors would lie along a bent ridge.

use serde::{Deserialize, Serialize};

use crate::inference::target::Probe;
use crate::interface::density::Fault;
use crate::interface::hierarchy::Member;
use crate::math::simd::{axpy, dot};

/// With more candidates than this, tilts would cost more than they save.
pub const MOST_TILTS: usize = 24;
/// The length of the steps whose differences give second derivatives.
const STEP: f64 = 1e-5;
const MOST_ITERATIONS: usize = 40;
/// A tilt is kept if its coordinate's standard deviation moves the members by this much in all, squared.
const LEAST_EFFECT: f64 = 0.02;

/// How the pulls change with a coordinate that is no member.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tilt {
    pub coordinate: usize,
    pub centre: f64,
    pub pulls: Vec<f64>,
}

/// The standardised density near its mode.
pub struct Peak<'p> {
    pub point: &'p [f64],
    pub gradient: &'p [f64],
    pub members: &'p [Member],
    /// One over each member's scale in the map.
    pub stiffnesses: &'p [f64],
}

impl Peak<'_> {
    /// The tilt that keeps the members' mode still when the coordinate moves, unless that matters little.
    pub fn tilt(&self, coordinate: usize, probe: &mut Probe) -> Result<Option<Tilt>, Fault> {
        let mut axis = vec![0.0; self.point.len()];
        axis[coordinate] = 1.0;
        let fall = self.fall(&axis, probe)?;
        let push: Vec<f64> = self.members.iter().map(|member| -fall[member.coordinate]).collect();
        let shifts = self.solve(&push, probe)?;
        let curvature = fall[coordinate] - dot(&shifts, &push);
        let pulls = shifts.iter().zip(self.stiffnesses).map(|(shift, stiffness)| shift * stiffness).collect();
        let matters = dot(&shifts, &shifts) > LEAST_EFFECT * curvature.abs();
        Ok(matters.then_some(Tilt { coordinate, centre: self.point[coordinate], pulls }))
    }

    /// Minus the Hessian times a direction. It is NaN if the model rejects a step that way.
    fn fall(&self, direction: &[f64], probe: &mut Probe) -> Result<Vec<f64>, Fault> {
        let step = STEP / dot(direction, direction).sqrt();
        let (mut moved, mut gradient) = (self.point.to_vec(), vec![0.0; self.point.len()]);
        axpy(step, direction, &mut moved);
        let step = if probe.gradient(&moved, &mut gradient)?.is_finite() { step } else { f64::NAN };
        Ok(self.gradient.iter().zip(gradient).map(|(before, after)| (before - after) / step).collect())
    }

    /// How far the members yield to a push, by conjugate gradients.
    fn solve(&self, push: &[f64], probe: &mut Probe) -> Result<Vec<f64>, Fault> {
        let (mut shifts, mut residual, mut direction) = (vec![0.0; push.len()], push.to_vec(), push.to_vec());
        let (mut squares, mut whole) = (dot(push, push), vec![0.0; self.point.len()]);
        for _ in 0..MOST_ITERATIONS {
            if squares.is_nan() || squares <= 1e-8 * dot(push, push) {
                break;
            }
            self.members.iter().zip(&direction).for_each(|(member, &part)| whole[member.coordinate] = part);
            let fall = self.fall(&whole, probe)?;
            let fall: Vec<f64> = self.members.iter().map(|member| fall[member.coordinate]).collect();
            let curvature = dot(&direction, &fall);
            if curvature.is_nan() || curvature <= 0.0 {
                break;
            }
            axpy(squares / curvature, &direction, &mut shifts);
            axpy(-squares / curvature, &fall, &mut residual);
            let before = std::mem::replace(&mut squares, dot(&residual, &residual));
            direction.iter_mut().zip(&residual).for_each(|(part, rest)| *part = rest + squares / before * *part);
        }
        Ok(shifts)
    }
}

//! Tunes a step size by stochastic approximation.

use serde::{Deserialize, Serialize};

/// A step size, and the acceptance rate that it is steered towards.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepSize {
    pub value: f64,
    pub goal: f64,
    pub is_fixed: bool,
    updates: f64,
}

impl StepSize {
    pub fn new(value: f64, goal: f64) -> Self {
        Self { value, goal, is_fixed: false, updates: 0.0 }
    }

    /// Takes the user's own value, which then stays, or goal.
    pub fn set(&mut self, value: Option<f64>, goal: Option<f64>) {
        (self.value, self.is_fixed) = (value.unwrap_or(self.value), self.is_fixed || value.is_some());
        self.goal = goal.unwrap_or(self.goal);
    }

    pub fn update(&mut self, acceptance: f64) {
        if !self.is_fixed {
            self.updates += 1.0;
            self.value =
                (self.value * ((acceptance - self.goal) / (self.updates + 3.0).sqrt()).exp()).clamp(1e-30, 1e30);
        }
    }

    /// For a goal near 1, where the error counts against the room that is left. Until the gain `is_decaying`, the
    /// size follows a surface that is still changing.
    pub fn update_near_one(&mut self, acceptance: f64, is_decaying: bool) {
        self.updates += 1.0;
        let gain = if is_decaying { 0.4 / (self.updates + 2.0).powf(0.7) } else { 0.3 };
        let error = (acceptance - self.goal) / (1.0 - self.goal);
        self.value = (self.value * (gain * error).max(-1.0).exp()).clamp(1e-100, 1e100);
    }

    /// Adapts as quickly again as it did after this many updates.
    pub fn refresh(&mut self, updates: f64) {
        self.updates = self.updates.min(updates);
    }
}

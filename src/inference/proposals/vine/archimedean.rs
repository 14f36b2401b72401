//! The one-parameter Archimedean copulas, unrotated, in forms that stay accurate in both tails.

use super::lanes::Lanes;

/// A family's formulas, on whatever transform of a normal score suits them.
pub trait Archimedean: Copy {
    type Input: Copy;

    fn prepare(score: Lanes) -> Self::Input;

    fn log_density(self, a: Self::Input, b: Self::Input) -> Lanes;

    /// The score of `a` given `b`. These families are exchangeable, so one direction serves for both.
    fn condition(self, a: Self::Input, b: Self::Input) -> Lanes;

    /// The score whose `condition` on `b` is `conditional`.
    fn invert(self, conditional: Lanes, b: Self::Input) -> Lanes;
}

/// Newton's method on an increasing convex function, which cannot overshoot from a start above the root.
fn descend(mut x: Lanes, step: impl Fn(Lanes) -> Lanes, scale: impl Fn(Lanes) -> Lanes) -> Lanes {
    for _ in 0..60 {
        let change = step(x);
        x = x - change;
        // Convergence is quadratic, so the error left is about the square of the last step.
        if !(change / scale(x)).0.iter().any(|relative| relative.abs() > 1e-7) {
            break;
        }
    }
    x
}

#[derive(Clone, Copy)]
pub struct Clayton(pub f64);

impl Clayton {
    /// `ln(1 + v^θ (u^-θ - 1))`.
    fn excess(self, x: Lanes, y: Lanes) -> Lanes {
        (((x - y) * self.0).exp() * -(x * -self.0).exp_m1()).ln_1p()
    }
}

impl Archimedean for Clayton {
    /// `-ln u`.
    type Input = Lanes;

    fn prepare(score: Lanes) -> Lanes {
        score.surprise()
    }

    fn log_density(self, x: Lanes, y: Lanes) -> Lanes {
        let theta = self.0;
        x * (1.0 + theta) - y * theta - self.excess(x, y) * (2.0 + 1.0 / theta) + theta.ln_1p()
    }

    fn condition(self, x: Lanes, y: Lanes) -> Lanes {
        Lanes::from_surprise(self.excess(x, y) * (1.0 + 1.0 / self.0))
    }

    fn invert(self, conditional: Lanes, y: Lanes) -> Lanes {
        let theta = self.0;
        let excess = conditional.surprise() * (theta / (1.0 + theta));
        Lanes::from_surprise((excess.ln_exp_m1() + y * theta).softplus() / theta)
    }
}

#[derive(Clone, Copy)]
pub struct Gumbel(pub f64);

impl Gumbel {
    /// `g` such that `(x^θ + y^θ)^(1/θ) = y exp(g)`.
    fn growth(self, ln_x: Lanes, ln_y: Lanes) -> Lanes {
        ((ln_x - ln_y) * self.0).softplus() / self.0
    }
}

impl Archimedean for Gumbel {
    /// `-ln u` and its logarithm.
    type Input = [Lanes; 2];

    fn prepare(score: Lanes) -> [Lanes; 2] {
        let x = score.surprise();
        [x, x.ln()]
    }

    fn log_density(self, [x, ln_x]: [Lanes; 2], [y, ln_y]: [Lanes; 2]) -> Lanes {
        let theta = self.0;
        let ln_norm = ln_y + self.growth(ln_x, ln_y);
        let norm = ln_norm.exp();
        x + y - norm + (ln_x + ln_y) * (theta - 1.0) + ln_norm * (1.0 - 2.0 * theta) + (norm + (theta - 1.0)).ln()
    }

    fn condition(self, [_, ln_x]: [Lanes; 2], [y, ln_y]: [Lanes; 2]) -> Lanes {
        let growth = self.growth(ln_x, ln_y);
        Lanes::from_surprise(y * growth.exp_m1() + growth * (self.0 - 1.0))
    }

    fn invert(self, conditional: Lanes, [y, _]: [Lanes; 2]) -> Lanes {
        let (theta, goal) = (self.0, conditional.surprise());
        let start = (goal / y).ln_1p().min(goal / (y + (theta - 1.0)));
        let step = |growth: Lanes| {
            let gain = y * growth.exp_m1();
            (gain + growth * (theta - 1.0) - goal) / (gain + y + (theta - 1.0))
        };
        let growth = descend(start, step, |growth| growth);
        Lanes::from_surprise(y * ((growth * theta).ln_exp_m1() / theta).exp())
    }
}

#[derive(Clone, Copy)]
pub struct Joe(pub f64);

impl Archimedean for Joe {
    /// `-ln(1 - u)`.
    type Input = Lanes;

    fn prepare(score: Lanes) -> Lanes {
        (-score).surprise()
    }

    fn log_density(self, x: Lanes, y: Lanes) -> Lanes {
        let theta = self.0;
        let (near, far) = (x.min(y), x + y - x.min(y));
        let ratio = ((near - far) * theta).exp() * -(near * -theta).exp_m1();
        let ln_sum = ratio.ln_1p() - near * theta;
        ln_sum * (1.0 / theta - 2.0) - (x + y) * (theta - 1.0) + (ln_sum.exp() + (theta - 1.0)).ln()
    }

    fn condition(self, x: Lanes, y: Lanes) -> Lanes {
        let (theta, share) = (self.0, 1.0 / self.0);
        let logit = -(x * theta).ln_exp_m1();
        Lanes::from_surprise((logit + y * theta).softplus() * (1.0 - share) + logit.softplus() * share)
    }

    fn invert(self, conditional: Lanes, y: Lanes) -> Lanes {
        let (theta, share, goal) = (self.0, 1.0 / self.0, conditional.surprise());
        let shift = y * theta;
        let start = goal.ln_exp_m1().min((goal / (1.0 - share)).ln_exp_m1() - shift);
        let step = |logit: Lanes| {
            let (shifted, plain) = ((logit + shift).softplus(), logit.softplus());
            let slope = (logit + shift - shifted).exp() * (1.0 - share) + (logit - plain).exp() * share;
            (shifted * (1.0 - share) + plain * share - goal) / slope
        };
        let logit = descend(start, step, |logit| logit.map(|_| 1.0));
        -Lanes::from_surprise((-logit).softplus() / theta)
    }
}

/// For positive dependence; a quarter turn gives the negative kind.
#[derive(Clone, Copy)]
pub struct Frank(pub f64);

impl Frank {
    /// Proportional to `h(u | v)` and to its complement.
    fn odds(self, [u, not_u]: [Lanes; 2], v: Lanes) -> [Lanes; 2] {
        let decay = -self.0;
        [(v * decay).exp() * -(u * decay).exp_m1(), (u * decay).exp() * -(not_u * decay).exp_m1()]
    }
}

impl Archimedean for Frank {
    /// `u` and `1 - u`.
    type Input = [Lanes; 2];

    fn prepare(score: Lanes) -> [Lanes; 2] {
        score.tails()
    }

    fn log_density(self, a: [Lanes; 2], [v, _]: [Lanes; 2]) -> Lanes {
        let theta = self.0;
        let [lower, upper] = self.odds(a, v);
        (a[0] + v) * -theta - (lower + upper).ln() * 2.0 + (-theta * (-theta).exp_m1()).ln()
    }

    fn condition(self, a: [Lanes; 2], [v, _]: [Lanes; 2]) -> Lanes {
        let [lower, upper] = self.odds(a, v);
        Lanes::from_tails([lower / (lower + upper), upper / (lower + upper)])
    }

    fn invert(self, conditional: Lanes, [v, not_v]: [Lanes; 2]) -> Lanes {
        let theta = self.0;
        let (floor, span) = ((-theta).exp(), -(-theta).exp_m1());
        let solve =
            |h: Lanes, not_h: Lanes, v: Lanes| (h * span / (not_h * (v * -theta).exp() + h * floor)).ln_1p() / theta;
        let [h, not_h] = conditional.tails();
        Lanes::from_tails([solve(h, not_h, v), solve(not_h, h, not_v)])
    }
}

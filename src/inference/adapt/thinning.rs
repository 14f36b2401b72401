//! How many steps to take for each kept draw.

use crate::inference::diagnostics::relative_weights;
use crate::interface::facts::Facts;

/// Rough nanoseconds a chain that thinning may spend on a thousand draws.
pub const THINNING_BUDGET: f64 = 1e10;

/// The thinning that is worth having while it is cheap.
pub fn ample_thin(facts: &Facts, steps_per_effective_draw: f64, step_cost: f64) -> f64 {
    // A density with jumps tends to have small far-off plateaus, which a chain reaches only in many more steps.
    let (times, budget) =
        if facts.is_rugged() { (30.0, THINNING_BUDGET / 200.0) } else { (1.0, THINNING_BUDGET / 1000.0) };
    (times * steps_per_effective_draw).min(budget / (1000.0 * step_cost))
}

/// The thinning that gives the most effective draws for the whole run's work, given the rough nanoseconds of a step
/// and of a chain's warm-up and, for each thinning, the number of kept draws for one effective draw.
pub fn best_thinning(facts: &Facts, step_cost: f64, warmup_cost: f64, repeats: impl Fn(usize) -> f64) -> usize {
    // A kept draw's share of compiling, warming up, diagnosing and writing.
    let keeping_cost =
        1500.0 + warmup_cost / 1000.0 + 70.0 * facts.dimension as f64 + 40.0 * facts.derived_count as f64;
    // Short of this, a thousand draws a chain would not converge.
    let is_enough = |thin: usize| repeats(thin) < 4.0;
    let cost = |thin: usize| repeats(thin) * (keeping_cost + thin as f64 * step_cost);
    let affordable = [1, 2, 3, 4, 6, 8, 12, 16].into_iter().filter(|&thin| thin as f64 * step_cost < 2e6);
    let best = affordable.clone().filter(|&thin| is_enough(thin)).min_by(|&a, &b| cost(a).total_cmp(&cost(b)));
    // A chain that slow may never converge, which a short first attempt shows as well as a long one.
    best.or(affordable.take(2).max()).unwrap_or(1)
}

/// Of every `thin`-th step of a chain whose autocorrelation falls by the factor `correlation` each step.
pub fn autocorrelation_time(correlation: f64, thin: usize) -> f64 {
    let correlation = correlation.powi(thin as i32);
    (1.0 + correlation) / (1.0 - correlation)
}

/// For each thinning of an independence chain, the expected number of kept draws for one effective draw.
pub fn independence_repeats(log_weights: &[f64]) -> impl Fn(usize) -> f64 + use<> {
    let mut weights = relative_weights(&log_weights[..log_weights.len().min(256)]);
    weights.sort_unstable_by(f64::total_cmp);
    let (count, total) = (weights.len() as f64, weights.iter().sum::<f64>());
    // A state of weight w is left with probability E[min(1, W / w)].
    let mut lighter = 0.0;
    let mut staying = Vec::with_capacity(weights.len());
    for (rank, &weight) in weights.iter().enumerate() {
        if weight > 0.0 {
            staying.push((weight / total, (rank as f64 - lighter / weight) / count));
        }
        lighter += weight;
    }
    move |thin| {
        let typical: f64 = staying.iter().map(|&(mass, stay)| mass * autocorrelation_time(stay, thin)).sum();
        // The worst parameter's tail is where the heavy weights are.
        2.0 * typical - 1.0
    }
}

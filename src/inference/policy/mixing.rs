//! Whether the chains have mixed, and if not, which quantities are at fault and why.

use super::thresholds::{APART, LEAST_ESS, RHAT_LIMIT};
use crate::inference::diagnostics::{self, Summary};
use crate::inference::findings::{Cause, Problem};

/// The quantities that a run watches.
pub struct Watched<'a> {
    pub names: &'a [String],
    /// Each chain's rows.
    pub chains: &'a [&'a [f64]],
    pub summaries: &'a [Summary],
    /// How many modes of real mass are known.
    pub modes: usize,
}

impl Watched<'_> {
    /// `None` if every quantity has converged.
    pub fn problem(&self) -> Option<Problem> {
        if self.summaries.iter().all(|summary| summary.rhat.is_nan()) {
            let cause = if self.chains[0].len() < 4 * self.summaries.len() { Cause::Short } else { Cause::Stuck };
            return Some(Problem::Unmixed { rhat: f64::NAN, ess: f64::NAN, cause, columns: Vec::new() });
        }
        let severity = |index: usize| {
            let Summary { rhat, ess_bulk, ess_tail, .. } = self.summaries[index];
            if rhat >= RHAT_LIMIT || ess_bulk.min(ess_tail) < LEAST_ESS {
                rhat + ess_bulk.min(ess_tail).recip()
            } else {
                0.0
            }
        };
        let mut at_fault: Vec<usize> = (0..self.summaries.len()).filter(|&index| severity(index) > 0.0).collect();
        // The log density follows whatever else is wrong, which says more.
        let rank = |index: usize| if self.names[index] == "lp__" { 0.0 } else { severity(index) };
        at_fault.sort_by(|&a, &b| rank(b).total_cmp(&rank(a)));
        let (rhat, ess) = (diagnostics::worst_rhat(self.summaries), diagnostics::least_ess(self.summaries));
        let (cause, columns) =
            (self.explain(*at_fault.first()?), at_fault.iter().map(|&index| self.names[index].clone()));
        Some(Problem::Unmixed { rhat, ess, cause, columns: columns.collect() })
    }

    fn explain(&self, worst: usize) -> Cause {
        let (summary, width) = (&self.summaries[worst], self.summaries.len());
        let total = (self.chains.len() * self.chains[0].len() / width) as f64;
        let alone = |rows: &&[f64]| {
            diagnostics::summarize(&[&Vec::from_iter(rows[worst..].iter().step_by(width).copied())], 1)[0]
        };
        let each_has_settled = self.chains.iter().map(alone).all(|chain| chain.rhat < 1.1);
        if total < 2.0 * LEAST_ESS && summary.rhat < APART {
            Cause::Short
        } else if self.modes > 1 || (each_has_settled && summary.rhat > 1.05) {
            Cause::Multimodal
        } else if self.governs_a_spread(worst) {
            Cause::Funnel
        } else {
            Cause::Slow
        }
    }

    /// Whether several other parameters are much more tightly spread at one end of this one's range.
    fn governs_a_spread(&self, governor: usize) -> bool {
        let width = self.summaries.len();
        let [low, _, high] = self.summaries[governor].quantiles;
        let spreads = |is_inside: &dyn Fn(f64) -> bool| {
            let rows = self.chains.iter().flat_map(|rows| rows.chunks_exact(width));
            let inside: Vec<f64> = rows.filter(|row| is_inside(row[governor])).flatten().copied().collect();
            diagnostics::summarize(&[&inside], width).into_iter().map(|summary| summary.sd)
        };
        let ratios = spreads(&|value| value <= low).zip(spreads(&|value| value >= high)).map(|(a, b)| a / b);
        ratios.enumerate().filter(|&(index, ratio)| index != governor && ratio.max(ratio.recip()) > 3.0).count() >= 2
    }
}

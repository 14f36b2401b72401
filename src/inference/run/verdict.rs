//! Whether the parameters' diagnostics pass, and if not, which parameters are at fault and why.

use crate::inference::diagnostics::{self, Problem, Summary};

pub const RHAT_LIMIT: f64 = 1.01;
pub const LEAST_ESS: f64 = 400.0;
/// A proper posterior does not reach numbers this large, or their reciprocals.
const ABSURD: f64 = 1e100;
/// Chains whose R-hat is above this are in different places, which is more than slow mixing.
pub const APART: f64 = 1.2;

/// A run's kept parameters.
pub struct Evidence<'a> {
    pub names: &'a [String],
    /// Each chain's rows.
    pub chains: &'a [&'a [f64]],
    pub summaries: &'a [Summary],
    /// How many modes of real mass are known.
    pub modes: usize,
}

impl Evidence<'_> {
    /// `None` if every parameter has converged.
    pub fn problem(&self) -> Option<Problem> {
        if self.summaries.is_empty() {
            return None;
        }
        let is_absurd = |value: &f64| value.abs() > ABSURD || (*value != 0.0 && value.abs() < ABSURD.powf(-1.3));
        let runaway =
            self.ranked(|summary| f64::from(!summary.mean.is_finite() || summary.quantiles.iter().any(is_absurd)));
        if !runaway.is_empty() {
            return Some(self.blame("the draws reach the limits of floating-point numbers".into(), &runaway, IMPROPER));
        }
        if self.summaries.iter().all(|summary| summary.rhat.is_nan()) {
            let too_few = self.chains[0].len() < 4 * self.summaries.len();
            return Some(self.blame(
                "R-hat and ESS cannot be computed".into(),
                &[],
                if too_few { SHORT } else { STUCK },
            ));
        }
        let at_fault = self.ranked(|summary| {
            let ess = summary.ess_bulk.min(summary.ess_tail);
            if summary.rhat >= RHAT_LIMIT || ess < LEAST_ESS { summary.rhat + ess.recip() } else { 0.0 }
        });
        let worst = *at_fault.first()?;
        let (rhat, ess) = (diagnostics::worst_rhat(self.summaries), diagnostics::least_ess(self.summaries));
        let finding = match (rhat >= RHAT_LIMIT, ess < LEAST_ESS) {
            (true, true) => {
                format!("R-hat reaches {rhat:.3} (limit {RHAT_LIMIT}) and ESS falls to {ess:.0} (limit {LEAST_ESS})")
            }
            (true, false) => format!("R-hat reaches {rhat:.3} (limit {RHAT_LIMIT})"),
            (false, _) => format!("ESS falls to {ess:.0} (limit {LEAST_ESS})"),
        };
        Some(self.blame(finding, &at_fault, self.explain(worst)))
    }

    fn explain(&self, worst: usize) -> Explanation {
        let (summary, width) = (&self.summaries[worst], self.summaries.len());
        let total = (self.chains.len() * self.chains[0].len() / width) as f64;
        let chains: Vec<Summary> =
            self.chains.iter().map(|rows| diagnostics::summarize(&[&column(rows, width, worst)], 1)[0]).collect();
        let each_has_settled = chains.iter().all(|chain| chain.rhat < 1.1);
        let spread = summary.quantiles[2] - summary.quantiles[0];
        if total < 2.0 * LEAST_ESS && summary.rhat < APART {
            SHORT
        } else if self.modes > 1 || (each_has_settled && summary.rhat > 1.05) {
            MULTIMODAL
        } else if spread > 1e8 || (summary.rhat > APART && spread > 1e3) {
            IMPROPER
        } else if self.governs_a_spread(worst) {
            FUNNEL
        } else {
            SLOW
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

    /// The parameters whose `severity` is positive, worst first.
    fn ranked(&self, severity: impl Fn(&Summary) -> f64) -> Vec<usize> {
        let severity = |index: usize| severity(&self.summaries[index]);
        let mut indices: Vec<usize> = (0..self.summaries.len()).filter(|&index| severity(index) > 0.0).collect();
        indices.sort_by(|&a, &b| severity(b).total_cmp(&severity(a)));
        indices
    }

    fn blame(&self, finding: String, at_fault: &[usize], [cause, advice]: Explanation) -> Problem {
        let parameters = at_fault.iter().map(|&index| self.names[index].clone()).collect();
        Problem { finding, parameters, cause: cause.into(), advice: advice.into() }
    }
}

pub fn unheld(parameters: Vec<String>) -> Problem {
    let finding = "the density does not fall, however far some parameters move".into();
    Problem { finding, parameters, cause: IMPROPER[0].into(), advice: IMPROPER[1].into() }
}

/// Whether a finding is about R-hat or ESS, which further chains would change.
pub fn is_about_mixing(finding: &str) -> bool {
    finding.starts_with("R-hat") || finding.starts_with("ESS")
}

pub fn is_too_short(problem: &Problem) -> bool {
    problem.cause == SHORT[0]
}

pub fn is_multimodal(problem: &Problem) -> bool {
    problem.cause == MULTIMODAL[0]
}

pub fn is_improper(problem: &Problem) -> bool {
    problem.cause == IMPROPER[0]
}

fn column(rows: &[f64], width: usize, index: usize) -> Vec<f64> {
    rows.chunks_exact(width).map(|row| row[index]).collect()
}

/// A cause, and advice.
type Explanation = [&'static str; 2];

const SHORT: Explanation = ["The run is too short.", "Ask for more --draws, or leave it out to run until converged."];
const STUCK: Explanation = [
    "The chains never moved from their start.",
    "Check that the model accepts points near the start, or try another --sampler.",
];
const IMPROPER: Explanation = [
    "The posterior is probably improper: neither the data nor a prior holds these parameters in place.",
    "Give each of them a proper prior, or remove those that the model does not use.",
];
const MULTIMODAL: Explanation = [
    "The posterior is probably multimodal: chains settled in different places, so the modes' weights are unknown.",
    "Rule out equivalent modes with a constraint such as `ordered`, or mark the model @multimodal.",
];
const FUNNEL: Explanation = [
    "The posterior is probably a funnel: the first of these parameters sets the spread of others.",
    "Give it a more informative prior, or write the others as standard normal variables that it scales.",
];
const SLOW: Explanation = [
    "The chains move slowly, probably because the data barely identify these parameters.",
    "Give them more informative priors, remove redundant parameters, or ask for more --draws.",
];

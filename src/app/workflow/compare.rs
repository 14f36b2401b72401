//! Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017).

use rayon::prelude::*;

use super::fit::Fit;
use super::initial::ParameterDraws;
use super::output::{Layout, draw_rng};
use crate::app::data;
use crate::app::error::{Result, fail};
use crate::app::table::bracketed;
use crate::inference::diagnostics::{smooth_weights, summarize};
use crate::interface::density::Density;
use crate::math::log_sums::log_sum_exp;

/// The most log-likelihoods held in memory at once.
const BATCH_CELLS: usize = 1 << 26;

#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    pub name: String,
    /// Its log predictive density, had it been left out.
    pub elpd: f64,
    /// Its share of the effective number of parameters.
    pub p_loo: f64,
    pub pareto_k: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Loo {
    pub observations: Vec<Observation>,
    /// An observation with a larger Pareto k has an unreliable score.
    pub largest_good_k: f64,
    /// The values of the observed variables, where they are data as given.
    pub observed: Option<Vec<f64>>,
}

/// One fit's place in a comparison.
pub struct Ranked {
    /// Among the fits as given.
    pub index: usize,
    pub elpd: Estimate,
    /// From the best fit.
    pub difference: Estimate,
    pub p_loo: f64,
}

#[derive(Clone, Copy)]
pub struct Estimate {
    pub value: f64,
    pub error: f64,
}

impl Estimate {
    /// A sum of independent terms.
    fn of(terms: impl ExactSizeIterator<Item = f64> + Clone) -> Self {
        let value: f64 = terms.clone().sum();
        let mean = value / terms.len() as f64;
        Estimate { value, error: terms.map(|term| (term - mean).powi(2)).sum::<f64>().sqrt() }
    }
}

impl Loo {
    pub fn new(fit: &Fit) -> Result<Self> {
        let (compiled, data) = fit.recompile()?;
        let model = &compiled.model;
        // Where the compiler cannot tell the observations apart, the model may, in Stan's customary variable.
        let own = |error| model.outputs(Some(&["log_lik".into()])).map_err(|_| error);
        let layout = Layout::of(model.log_likelihood().or_else(own)?);
        let draws = ParameterDraws::read_all(fit, model)?;
        let (chains, length, dimension) = (draws.table.chains.len(), draws.table.draws(), model.facts().dimension);
        let points = (0..chains).into_par_iter().map(|chain| Ok(draws.points(model, chain, 0..length)?.points));
        let points: Vec<Vec<f64>> = points.collect::<Result<_>>()?;
        let efficiency = relative_efficiency(&draws);
        let mut observations = Vec::new();
        for names in layout.columns.chunks((BATCH_CELLS / (chains * length)).max(1)) {
            // For each chain, each observation's draws in a row.
            let of_chain = |(chain, points): (usize, &Vec<f64>)| {
                let (mut rows, mut row) = (layout.rows(), vec![0.0; layout.columns.len()]);
                let mut cells = vec![0.0; names.len() * length];
                for draw in 0..length {
                    let point = &points[draw * dimension..][..dimension];
                    if let Some(why) = rows.fill(point, &mut draw_rng(0, chain, draw), &mut row)? {
                        fail!("cannot work out the log-likelihood at a draw of {}: {why}", fit.name());
                    }
                    let slots = cells[draw..].iter_mut().step_by(length);
                    slots.zip(&row[observations.len()..]).for_each(|(slot, value)| *slot = *value);
                }
                Ok(cells)
            };
            let cells: Vec<Vec<f64>> = points.par_iter().enumerate().map(of_chain).collect::<Result<_>>()?;
            observations.par_extend(names.par_iter().enumerate().map(|(index, name)| {
                let chains: Vec<&[f64]> = cells.iter().map(|chain| &chain[index * length..][..length]).collect();
                leave_out(name, &chains.concat(), efficiency)
            }));
        }
        let values = |name: &String| Some(data::numbers(&data.get(name)?.values));
        let observed: Option<Vec<_>> = compiled.definition.observations().iter().map(values).collect();
        let observed = observed.filter(|variables| !variables.is_empty()).map(|variables| variables.concat());
        Ok(Loo { observations, largest_good_k: (1.0 - 1.0 / ((chains * length) as f64).log10()).min(0.7), observed })
    }

    /// Why the score of the fit called `name` may mislead.
    pub fn warnings(&self, name: &str, is_compared: bool) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.observed.is_none() && is_compared {
            warnings.push(format!(
                "{name} does not model its data as given, so make sure that all fits have the same \
                 observations on the same scale: the scores of y and of log(y) are not comparable."
            ));
        }
        let unreliable: Vec<&str> = self
            .observations
            .iter()
            .filter(|point| point.pareto_k > self.largest_good_k)
            .map(|point| point.name.as_str())
            .collect();
        if !unreliable.is_empty() {
            warnings.push(format!(
                "{name} has a Pareto k above {:.2} at {} of {} observations, first at {}. \
                 They sway the fit so much that its score is unreliable; a model with heavier tails may help.",
                self.largest_good_k,
                unreliable.len(),
                self.observations.len(),
                unreliable[0],
            ));
        }
        warnings
    }
}

/// The parameters' average effective sample size for a mean, as a share of the draws.
fn relative_efficiency(draws: &ParameterDraws) -> f64 {
    let table = &draws.table;
    let summaries = summarize(&table.slices(), table.width());
    let sizes = summaries[1..].iter().map(|summary| (summary.sd / summary.mcse).powi(2));
    let sizes: Vec<f64> = sizes.filter(|size| size.is_finite()).collect();
    if sizes.is_empty() || table.chains.len() == 1 {
        return 1.0;
    }
    sizes.iter().sum::<f64>() / (sizes.len() * table.chains.len() * table.draws()) as f64
}

fn leave_out(name: &str, log_likelihoods: &[f64], efficiency: f64) -> Observation {
    let mut weights: Vec<f64> = log_likelihoods.iter().map(|value| -value).collect();
    // A likelihood that no parameter affects has no tail to fit.
    let is_constant = weights.iter().all(|weight| *weight == weights[0]);
    let pareto_k = if is_constant { 0.0 } else { smooth_weights(&mut weights, efficiency) };
    let total = log_sum_exp(&weights);
    weights.iter_mut().zip(log_likelihoods).for_each(|(weight, value)| *weight += value);
    let elpd = log_sum_exp(&weights) - total;
    let fitted = log_sum_exp(log_likelihoods) - (weights.len() as f64).ln();
    Observation { name: bracketed(name), elpd, p_loo: fitted - elpd, pareto_k }
}

/// The best first. `names` are for messages.
pub fn rank(scores: &[Loo], names: &[String]) -> Result<Vec<Ranked>> {
    let Some(first) = scores.first() else { return Ok(Vec::new()) };
    let bits =
        |loo: &Loo| loo.observed.as_ref().map(|values| values.iter().map(|value| value.to_bits()).collect::<Vec<_>>());
    for (loo, name) in scores.iter().zip(names) {
        let (count, expected) = (loo.observations.len(), first.observations.len());
        if count != expected {
            fail!("{name} has {count} observations and {} has {expected}, so they cannot be compared", names[0]);
        }
        if bits(loo).zip(bits(first)).is_some_and(|(ours, theirs)| ours != theirs) {
            fail!(
                "{name} and {} were fitted to different observations, or in another order, so they cannot be compared",
                names[0]
            );
        }
    }
    let total = |loo: &Loo| Estimate::of(loo.observations.iter().map(|observation| observation.elpd));
    let mut order: Vec<usize> = (0..scores.len()).collect();
    order.sort_by(|&one, &other| total(&scores[other]).value.total_cmp(&total(&scores[one]).value));
    let ranked = |&index: &usize| {
        let (ours, best) = (&scores[index].observations, &scores[order[0]].observations);
        Ranked {
            index,
            elpd: total(&scores[index]),
            difference: Estimate::of(ours.iter().zip(best).map(|(ours, best)| ours.elpd - best.elpd)),
            p_loo: ours.iter().map(|observation| observation.p_loo).sum(),
        }
    };
    Ok(order.iter().map(ranked).collect())
}

/// Columns for the log evidence and its standard error, if some fit has them. NaN for a fit that does not.
pub fn evidence(fits: &[&Fit]) -> Vec<(&'static str, Vec<f64>)> {
    let column = |key: &'static str| {
        let value = |fit: &&Fit| fit.record.outcome.findings.get(key).and_then(|value| value.as_f64());
        let values: Vec<f64> = fits.iter().map(|fit| value(fit).unwrap_or(f64::NAN)).collect();
        values.iter().any(|value| !value.is_nan()).then_some((key, values))
    };
    ["log_evidence", "log_evidence_error"].into_iter().filter_map(column).collect()
}

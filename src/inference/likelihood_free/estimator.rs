//! Estimates of a likelihood from many runs: the mean of unbiased estimates, or a normal density fitted to summaries.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

use super::rows::{MOST_NUMBERS, Rows, spread};
use super::{mean, quantile};
use crate::inference::drivers::Description;
use crate::inference::kernels::population::resampling::effective_size;
use crate::inference::proposals::gaussian::Gaussian;
use crate::inference::target::Probe;
use crate::interface::density::{Fault, Rng};
use crate::math::log_sums::log_mean_exp;
use crate::math::simd::dot;
use crate::math::special::LOG_SQRT_TWO_PI;
use crate::math::special::lgamma;

/// The variances of the log estimate that need no change of effort, and the one that a change aims for.
const GOOD_VARIANCES: std::ops::RangeInclusive<f64> = 0.4..=1.6;
const BEST_VARIANCE: f64 = 1.0;
/// Chains stick for long stretches past this variance.
const HIGH_VARIANCE: f64 = 4.0;
/// Estimates at each point where the variance is measured.
const REPEATS: usize = 40;
/// The most runs, and rough nanoseconds, that are chosen for one estimate.
const MOST_RUNS: usize = 5000;
const MOST_COST: f64 = 5e6;
const MOST_SUMMARIES: usize = 500;
/// Simulations that show whether the summaries are normal.
const INSPECTED: usize = 1000;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Statistic {
    /// Of each term's estimates (Andrieu and Roberts 2009).
    Mean,
    /// The synthetic likelihood (Wood 2010).
    Normal,
    /// The estimate of a normal density that is unbiased (Ghurye and Olkin 1969).
    UnbiasedNormal,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Estimator {
    pub rows: Rows,
    statistic: Statistic,
    /// Runs for one estimate.
    effort: usize,
    /// The least and the most that may be chosen.
    efforts: [usize; 2],
    /// Of the log estimate, where it was last measured.
    variance: f64,
    /// Far from the posterior the unbiased estimate is zero, and shows no way in.
    pub is_searching: bool,
    warnings: Vec<String>,
}

impl Estimator {
    pub fn new(rows: Rows, statistic: Statistic, effort: Option<usize>) -> Result<Self, Fault> {
        let width = rows.width();
        let least = match effort {
            _ if statistic == Statistic::Mean => 1,
            _ if width > MOST_SUMMARIES => {
                let advice = "name a function that reduces them with @summary";
                return Err(Fault::Model(format!(
                    "bsl serves at most {MOST_SUMMARIES} summaries, not {width}; {advice}"
                )));
            }
            Some(given) if given <= width + 3 => {
                return Err(Fault::Model(format!("bsl: {width} summaries need more than {} `simulations`", width + 3)));
            }
            _ => 40.max(4 * width),
        };
        let most = MOST_RUNS.min((MOST_COST / rows.cost) as usize).max(8 * least).min(MOST_NUMBERS / width);
        let efforts = effort.map_or([least, most.max(least)], |given| [given; 2]);
        rows.require_room(efforts[0])?;
        let (effort, variance) = (efforts[0], f64::NAN);
        Ok(Self { rows, statistic, effort, efforts, variance, is_searching: true, warnings: Vec::new() })
    }

    /// Rough nanoseconds an estimate.
    pub fn cost(&self) -> f64 {
        let fitting = if self.statistic == Statistic::Mean { 0.0 } else { 0.3 * self.rows.width().pow(2) as f64 };
        100.0 + self.effort as f64 * (self.rows.cost + fitting)
    }

    /// The runs that fail count as zeros, so that how many runs there are does not change the posterior.
    pub fn log_estimate(&self, point: &[f64], probe: &mut Probe, rng: &mut Rng) -> Result<f64, Fault> {
        let (rows, width) = (self.rows.simulate(point, self.effort, probe, rng)?, self.rows.width());
        let successes = (rows.len() / width) as f64;
        let given_success = match self.statistic {
            Statistic::Mean => {
                let column = |term: usize| rows.iter().skip(term).step_by(width).copied().collect::<Vec<f64>>();
                (0..width).map(|term| log_mean_exp(&column(term))).sum()
            }
            _ => self.log_normal(&rows).unwrap_or(f64::NEG_INFINITY),
        };
        let estimate = given_success + (successes / self.effort as f64).ln();
        Ok(if estimate.is_finite() { estimate } else { f64::NEG_INFINITY })
    }

    fn log_normal(&self, rows: &[f64]) -> Option<f64> {
        let (width, count) = (self.rows.width(), rows.len() / self.rows.width());
        let fit = Gaussian::fit((count > width + 3).then_some(rows)?, width)?;
        // A summary that never varies is left with the rounding error of its mean.
        (0..width).all(|index| fit.factor.row(index).amax() > 1e-12 * fit.mean[index].abs()).then_some(())?;
        let (k, n, squares) = (width as f64, count as f64, self.squared_distance(&fit));
        // The fit divides the scatter by n.
        if self.statistic == Statistic::Normal || self.is_searching {
            return Some(
                k * (0.5 * (-1.0 / n).ln_1p() - LOG_SQRT_TWO_PI) - fit.log_volume() - 0.5 * squares * (n - 1.0) / n,
            );
        }
        let constant = lgamma(0.5 * (n - 1.0)) - lgamma(0.5 * (n - k - 1.0)) - 0.5 * k * (PI * (n - 1.0)).ln();
        Some(constant - fit.log_volume() + 0.5 * (n - k - 3.0) * (-squares / (n - 1.0)).ln_1p())
    }

    /// Of the observed summaries, in the fit's standard deviations.
    fn squared_distance(&self, fit: &Gaussian) -> f64 {
        let mut white = self.rows.observed.clone();
        fit.whiten(&mut white);
        dot(&white, &white)
    }

    /// Takes the median over the points of the variance of the log estimate.
    pub fn measure(&mut self, points: &[&[f64]], probe: &mut Probe, rng: &mut Rng) -> Result<(), Fault> {
        let mut trials: Vec<(&[f64], f64)> = points.iter().flat_map(|&point| [(point, 0.0); REPEATS]).collect();
        spread(&mut trials, (1, self.cost()), probe, rng, |trials, probe, rng| {
            trials
                .iter_mut()
                .try_for_each(|(point, log)| self.log_estimate(point, probe, rng).map(|found| *log = found))
        })?;
        let logs: Vec<f64> = trials.iter().map(|trial| trial.1).collect();
        self.variance = quantile(logs.chunks(REPEATS).map(log_variance), 0.5);
        Ok(())
    }

    /// Brings the measured variance nearer to the best, and says whether that takes more effort.
    pub fn adjust(&mut self) -> bool {
        let before = self.effort;
        if !GOOD_VARIANCES.contains(&self.variance) {
            let wanted = before as f64 * (self.variance / BEST_VARIANCE).clamp(0.25, 4.0);
            self.effort = (wanted.ceil() as usize).clamp(self.efforts[0], self.efforts[1]);
        }
        self.effort > before
    }

    /// Looks at the summaries at a typical point of the posterior, for what a normal distribution cannot describe.
    pub fn inspect(&mut self, point: &[f64], probe: &mut Probe, rng: &mut Rng) -> Result<(), Fault> {
        if self.statistic == Statistic::Mean {
            return Ok(());
        }
        let width = self.rows.width();
        let rows = self.rows.simulate(point, INSPECTED.max(4 * width), probe, rng)?;
        let Some(fit) = (rows.len() > 2 * width * width).then(|| Gaussian::fit(&rows, width)).flatten() else {
            return Ok(());
        };
        let deviations = fit.deviations();
        let moment = |index: usize, power: i32| {
            let column = rows.iter().skip(index).step_by(width);
            mean(column.map(|number| ((number - fit.mean[index]) / deviations[index]).powi(power)))
        };
        if let Some(index) = first_redundant(&rows, &fit) {
            return Err(Fault::Model(format!(
                "bsl: summary {} is a linear function of those before it, so they have no joint density; leave it out",
                index + 1
            )));
        }
        let odd: Vec<String> = (0..width)
            .map(|index| (index + 1, moment(index, 3), moment(index, 4) - 3.0))
            .filter(|(_, skewness, kurtosis)| skewness.abs() > 1.0 || !(-1.5..=3.0).contains(kurtosis))
            .map(|(number, skewness, kurtosis)| {
                format!("{number} (skewness {skewness:.1}, excess kurtosis {kurtosis:.1})")
            })
            .collect();
        if !odd.is_empty() {
            let more = if odd.len() > 5 { format!(" and {} more", odd.len() - 5) } else { String::new() };
            let listed = odd[..odd.len().min(5)].join(", ");
            self.warnings.push(format!(
                "some summaries are far from normal, which may bias bsl: {listed}{more}; transform them, or use abc"
            ));
        }
        // Such a chi-square variable has a chance below one in ten thousand.
        let distance = self.squared_distance(&fit).sqrt();
        if distance > 1.2 * (width as f64).sqrt() + 4.0 {
            self.warnings.push(format!(
                "the data's summaries are {distance:.0} standard deviations from those simulated in the posterior, \
                 so the model does not reproduce them"
            ));
        }
        Ok(())
    }

    pub fn describe(&self, description: Description) -> Description {
        let mut description = description.finding("log_likelihood_variance", self.variance);
        description.warnings.extend(self.warnings.iter().cloned());
        if self.variance > HIGH_VARIANCE {
            let advice = match self.statistic {
                Statistic::Mean => "make the estimate more precise, as more particles would",
                _ => "use more `simulations` or fewer summaries",
            };
            description.warnings.push(format!("the {}, so chains may stick; {advice}", self.noise(1)));
        }
        if self.statistic != Statistic::Mean {
            description.approximate = Some("the summaries are taken to be normal".into());
            description = description.setting("unbiased", self.statistic == Statistic::UnbiasedNormal);
        }
        description.setting(self.effort_setting(), self.effort)
    }

    /// What was chosen, for the story.
    pub fn sentence(&self) -> String {
        format!("The {}.", self.noise(2))
    }

    fn noise(&self, digits: usize) -> String {
        let Self { variance, effort, .. } = self;
        format!("log likelihood has a variance of {variance:.digits$} with {}={effort}", self.effort_setting())
    }

    fn effort_setting(&self) -> &'static str {
        if self.statistic == Statistic::Mean { "estimates" } else { "simulations" }
    }
}

/// Zeros have no log, so they count by how uneven they make the estimates. For log-normal ones both measures agree.
fn log_variance(logs: &[f64]) -> f64 {
    let finite = || logs.iter().copied().filter(|log| log.is_finite());
    let (count, centre) = (finite().count() as f64, mean(finite()));
    if count < 2.0 {
        return f64::INFINITY;
    }
    let variance = finite().map(|log| (log - centre).powi(2)).sum::<f64>() / (count - 1.0);
    variance.max((logs.len() as f64 / effective_size(logs)).ln())
}

/// The first column that those before it determine. A singular fit has been shrunk, so the rows themselves decide.
fn first_redundant(rows: &[f64], fit: &Gaussian) -> Option<usize> {
    let (width, deviations) = (fit.dimension(), fit.deviations());
    let standardized = |row: usize, column: usize| (rows[row * width + column] - fit.mean[column]) / deviations[column];
    let count = rows.len() / width;
    let triangle = nalgebra::DMatrix::from_fn(count, width, standardized).qr().unpack_r();
    (0..width).find(|&column| triangle[(column, column)].abs() < 1e-7 * (count as f64).sqrt())
}

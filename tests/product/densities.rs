//! Posteriors written in Rust, whose moments are known exactly, and a way to run a sampler on them.

use vinemc::inference::diagnostics::summarize;
use vinemc::inference::options::Options;
use vinemc::inference::policy::{Report, Run};
use vinemc::inference::samplers::settings::parse_request;
use vinemc::inference::target::Target;
use vinemc::interface::density::{Density, Evaluator, Fault, Part};
use vinemc::interface::facts::Facts;

/// Returns the log density and writes its gradient.
type Function = dyn Fn(&[f64], &mut [f64]) -> f64 + Send + Sync;

/// All of it counts as the prior.
pub struct Written {
    pub facts: Facts,
    function: Box<Function>,
}

impl Written {
    pub fn new(dimension: usize, function: impl Fn(&[f64], &mut [f64]) -> f64 + Send + Sync + 'static) -> Self {
        let parameter_names = (1..=dimension).map(|index| format!("x.{index}")).collect();
        let cost = 20.0 + 2.0 * dimension as f64;
        let facts = Facts { dimension, parameter_names, value_cost: cost, gradient_cost: cost, ..Facts::default() };
        Self { facts, function: Box::new(function) }
    }
}

struct Call<'a> {
    function: &'a Function,
    scratch: Vec<f64>,
}

impl Density for Written {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn evaluator(&self, part: Part) -> Result<Box<dyn Evaluator + '_>, Fault> {
        fn nothing(_: &[f64], gradient: &mut [f64]) -> f64 {
            gradient.fill(0.0);
            0.0
        }
        let function: &Function = if part == Part::Likelihood { &nothing } else { &*self.function };
        Ok(Box::new(Call { function, scratch: vec![0.0; self.facts.dimension] }))
    }
}

fn screened(value: f64) -> Result<f64, Fault> {
    Ok(if value.is_finite() { value } else { f64::NEG_INFINITY })
}

impl Evaluator for Call<'_> {
    fn value(&mut self, point: &[f64]) -> Result<f64, Fault> {
        screened((self.function)(point, &mut self.scratch))
    }

    fn gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        screened((self.function)(point, gradient))
    }
}

/// A stationary autoregression: coordinate `i` has the deviation `scales[i]`, and neighbours have this correlation.
pub fn autoregression(scales: Vec<f64>, correlation: f64) -> Written {
    Written::new(scales.len(), move |x, gradient| {
        let precision = 1.0 / (1.0 - correlation * correlation);
        let mut value = -0.5 * (x[0] / scales[0]).powi(2);
        gradient[0] = -x[0] / scales[0].powi(2);
        for i in 1..x.len() {
            let surprise = x[i] / scales[i] - correlation * x[i - 1] / scales[i - 1];
            value -= 0.5 * precision * surprise * surprise;
            gradient[i] = -precision * surprise / scales[i];
            gradient[i - 1] += precision * surprise * correlation / scales[i - 1];
        }
        value
    })
}

/// The logs of independent gamma variables with this shape.
pub fn log_gammas(dimension: usize, shape: f64) -> Written {
    Written::new(dimension, move |x, gradient| {
        gradient.iter_mut().zip(x).for_each(|(slope, x)| *slope = shape - x.exp());
        x.iter().map(|x| shape * x - x.exp()).sum()
    })
}

/// The first coordinate is normal with this deviation, and is the log variance of the others.
pub fn funnel(dimension: usize, deviation: f64) -> Written {
    Written::new(dimension, move |x, gradient| {
        let (precision, others) = ((-x[0]).exp(), (x.len() - 1) as f64);
        let squares: f64 = x[1..].iter().map(|x| x * x * precision).sum();
        gradient.iter_mut().zip(x).for_each(|(slope, x)| *slope = -x * precision);
        gradient[0] = -x[0] / deviation.powi(2) + 0.5 * (squares - others);
        -0.5 * ((x[0] / deviation).powi(2) + squares + others * x[0])
    })
}

/// The second coordinate is standard normal, and the first is its square plus normal noise of deviation 0.3.
pub fn banana() -> Written {
    Written::new(2, |x, gradient| {
        let noise = (x[0] - x[1] * x[1]) / 0.3;
        gradient.copy_from_slice(&[-noise / 0.3, 2.0 * x[1] * noise / 0.3 - x[1]]);
        -0.5 * (noise * noise + x[1] * x[1])
    })
}

/// Spherical normal distributions, each with a weight, a deviation, and one value for every coordinate of its mean.
pub fn mixture(dimension: usize, components: &'static [[f64; 3]]) -> Written {
    Written::new(dimension, move |x, gradient| {
        let log_part = |&[weight, deviation, centre]: &[f64; 3]| {
            weight.ln() - x.iter().map(|x| 0.5 * ((x - centre) / deviation).powi(2) + deviation.ln()).sum::<f64>()
        };
        let largest = components.iter().map(log_part).fold(f64::MIN, f64::max);
        let value = largest + components.iter().map(|part| (log_part(part) - largest).exp()).sum::<f64>().ln();
        gradient.fill(0.0);
        for part in components {
            let pull = (log_part(part) - value).exp() / part[1].powi(2);
            gradient.iter_mut().zip(x).for_each(|(slope, x)| *slope += pull * (part[2] - x));
        }
        value
    })
}

/// A finished run.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    /// Each chain's points, end to end.
    pub chains: Vec<Vec<f64>>,
    pub report: Report,
}

pub fn asking(sampler: &str, seed: u64) -> Options {
    Options { sampler: Some(parse_request(sampler).unwrap()), ..Options::new(seed) }
}

pub fn sample(density: &impl Density, options: Options) -> Outcome {
    let mut run = Run::new(density.facts(), options).unwrap();
    finish(density, &mut run, Vec::new(), |_| ())
}

/// Runs to the end, after the draws in `chains`, calling `between` after each stage.
pub fn finish(density: &impl Density, run: &mut Run, mut chains: Vec<Vec<f64>>, between: impl Fn(&mut Run)) -> Outcome {
    let target = Target::new(density);
    chains.resize(run.options().chains, Vec::new());
    loop {
        let stage = run.advance(&target).unwrap();
        if stage.discard {
            chains.iter_mut().for_each(Vec::clear);
        }
        chains.iter_mut().zip(&stage.chains).for_each(|(chain, draws)| chain.extend(&draws.points));
        if let Some(report) = stage.report {
            return Outcome { chains, report };
        }
        between(run);
    }
}

impl Outcome {
    /// How many Monte Carlo standard errors the mean of `quantity` is from `exact`.
    pub fn error(&self, quantity: impl Fn(&[f64]) -> f64, exact: f64) -> f64 {
        let dimension = self.chains[0].len() / self.report.draws;
        let series = |chain: &Vec<f64>| chain.chunks_exact(dimension).map(&quantity).collect::<Vec<f64>>();
        let series: Vec<Vec<f64>> = self.chains.iter().map(series).collect();
        let summary = summarize(&series.iter().map(Vec::as_slice).collect::<Vec<_>>(), 1)[0];
        (summary.mean - exact) / summary.mcse
    }

    /// Demands that the run was trusted and that the mean of `quantity` is within four standard errors of `exact`.
    #[track_caller]
    pub fn expect(&self, quantity: impl Fn(&[f64]) -> f64, exact: f64) {
        assert!(self.report.problems.is_empty(), "{:#?} {:#?}", self.report.problems, self.report.story);
        let error = self.error(quantity, exact);
        assert!(error.abs() < 4.0, "{error:.1} standard errors from {exact}: {:#?}", self.report.story);
    }
}

/// Replaces a run with what saving and loading it gives.
pub fn reload(run: &mut Run) {
    let mut saved = Vec::new();
    ciborium::into_writer(run, &mut saved).unwrap();
    *run = ciborium::from_reader(&saved[..]).unwrap();
}

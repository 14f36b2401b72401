//! Likelihoods that cannot be evaluated: every method and setting, from model text, against an exact answer.

mod abc;
mod estimates;
mod misuse;
mod unnormalized;

use vinemc::compiler::model::Model;
use vinemc::inference::options::Options;
use vinemc::inference::policy::Run;
use vinemc::inference::samplers::settings::parse_request;
use vinemc::interface::density::Density;

use crate::densities::{Outcome, finish, reload, sample};
use crate::language::model;

/// One observation, 1, of a standard normal parameter plus standard normal noise. The posterior is N(0.5, 0.5).
fn unit_model(functions: &str) -> Model {
    let rest = "parameters { real theta; } model { theta ~ std_normal(); 1.0 ~ noisy(theta); }";
    model(&format!("functions {{ {functions} }} {rest}"), "{}")
}

const SIMULATOR: &str = "real noisy_rng(real theta) { return normal_rng(theta, 1); }";
const SHIFTED_SIMULATOR: &str = "real shifted_rng(real theta) { return normal_rng(theta + 1, 1); }";
const ROUGH_DENSITY: &str = "real rough_lpdf(real y, real theta) { return normal_lpdf(y | theta - 1, 2); }";
/// Its noise depends on the parameter, so that renewing the current estimate would show.
const ESTIMATE: &str = "@estimate real noisy_lpdf(real y, real theta) {
  real noise = theta > 0 ? 1 : 0.2;
  return normal_lpdf(y | theta, 1) + normal_rng(-square(noise) / 2, noise);
}";
const UNNORMALIZED: &str = "@unnormalized real noisy_lpdf(real y, real theta) { return y * theta - y * y / 2; }";
const EXACT: &str = "real noisy_lpdf(real y, real theta) { return normal_lpdf(y | theta, 1); }";

/// An empty name leaves the choice to the selector.
fn options(sampler: &str) -> Options {
    Options { sampler: (!sampler.is_empty()).then(|| parse_request(sampler).unwrap()), ..Options::new(1) }
}

fn fit(model: &Model, sampler: &str) -> Outcome {
    eprintln!("{sampler}");
    sample(model, options(sampler))
}

impl Outcome {
    #[track_caller]
    fn expect_moments(&self, quantity: impl Fn(&[f64]) -> f64, mean: f64, variance: f64) {
        self.expect(&quantity, mean);
        self.expect(|point| (quantity(point) - mean).powi(2), variance);
    }

    fn setting(&self, key: &str) -> f64 {
        self.report.description.settings[key].as_f64().unwrap()
    }

    fn is_approximate(&self) -> bool {
        self.report.description.approximate.is_some()
    }
}

fn first(point: &[f64]) -> f64 {
    point[0]
}

/// A parameter with bounds, from its coordinate.
fn bounded(coordinate: f64, lower: f64, upper: f64) -> f64 {
    lower + (upper - lower) / (1.0 + (-coordinate).exp())
}

#[test]
fn the_functions_choose_the_sampler_and_approximations_are_declared() {
    for (functions, sampler, is_approximate) in [
        (SIMULATOR.to_owned(), "abc", true),
        (ESTIMATE.to_owned(), "pseudo_marginal", false),
        (format!("{UNNORMALIZED} {SIMULATOR}"), "exchange", false),
        (format!("{UNNORMALIZED} @approximate {SIMULATOR}"), "mcmh", true),
        (format!("{ROUGH_DENSITY} @surrogate(rough_lpdf) {EXACT}"), "am", false),
    ] {
        let outcome = sample(&unit_model(&functions), Options { draws: Some(20), ..options("") });
        assert_eq!((outcome.report.sampler.as_str(), outcome.is_approximate()), (sampler, is_approximate));
    }
}

#[test]
fn draws_depend_neither_on_threads_nor_on_being_saved() {
    let pools = [1, 3].map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    let abc = ["smc", "rejection", "annealing", "mcmc"]
        .map(|method| format!("abc(method={method}, particles=100, acceptance=0.1)"));
    let slow = "real noisy_rng(real theta) { return mean(normal_rng(rep_vector(theta, 400), 20)); }";
    for (functions, samplers) in [
        (format!("{SHIFTED_SIMULATOR} @surrogate(shifted_rng) {SIMULATOR}"), abc.iter().map(String::as_str).collect()),
        (slow.to_owned(), vec!["bsl"]),
        (format!("{ROUGH_DENSITY} @surrogate(rough_lpdf) {ESTIMATE}"), vec!["", "pseudo_marginal(surrogate=correct)"]),
        (format!("{UNNORMALIZED} {SIMULATOR}"), vec!["exchange", "mcmh(samples=9)", "mcmh(form=plain, samples=9)"]),
        (format!("{ROUGH_DENSITY} @surrogate(rough_lpdf) {EXACT}"), vec!["am", "mala", "am(surrogate=correct)"]),
    ] {
        let model = unit_model(&functions);
        for sampler in samplers {
            let asking = |draws| Options { chains: 2, warmup: Some(50), draws: Some(draws), ..options(sampler) };
            let whole = pools[0].install(|| sample(&model, asking(150)));
            let resumed = pools[1].install(|| {
                let mut run = Run::new(model.facts(), asking(70)).unwrap();
                let start = finish(&model, &mut run, Vec::new(), reload);
                reload(&mut run);
                run.extend(150).unwrap();
                finish(&model, &mut run, start.chains, reload)
            });
            assert!(whole.chains == resumed.chains, "{sampler}");
        }
    }
}

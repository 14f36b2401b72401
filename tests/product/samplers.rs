//! One statistical test for every sampler and setting, and then what is particular to each.

use rand::RngExt;
use rand_distr::StandardNormal;
use vinemc::inference::drivers::chains::{Chain, Chains};
use vinemc::inference::drivers::{Context, Description, Draws, Sampler};
use vinemc::inference::explore::Landscape;
use vinemc::inference::findings::{Findings, Problem};
use vinemc::inference::kernels::metropolis::{Hastings, Ratio};
use vinemc::inference::options::Options;
use vinemc::inference::policy::Run;
use vinemc::inference::target::State;
use vinemc::inference::target::{Probe, Target};
use vinemc::interface::density::{Density, Evaluator, Fault, Part, Rng};
use vinemc::interface::facts::{Facts, ParameterBlock};
use vinemc::math::log_sums::log_add_exp;
use vinemc::math::special::normal_cdf;

use crate::densities::{Outcome, Written, asking, autoregression, banana, finish, log_gammas, mixture, reload, sample};

const SETTINGS: &[&str] = &[
    "rwmh",
    "rwmh(proposal=diagonal)",
    "rwmh(delayed=true, step=2.5)",
    "am",
    "am(proposal=diagonal)",
    "am(form=robust)",
    "am(form=robust, proposal=diagonal)",
    "am(delayed=true)",
    "am(tries=4)",
    "mala",
    "mala(proposal=diagonal)",
    "mala(form=plain)",
    "mala(form=manifold)",
    "nuts",
    "ensemble",
    "ensemble(move=stretch)",
    "ensemble(move=de)",
    "ensemble(move=dez, walkers=3)",
    "ensemble(move=dez, snooker=1)",
    "tempering",
    "tempering(local=am, rungs=8, steps=1)",
    "tempering(local=mala, reference=modes)",
    "smc",
    "smc(reference=modes, ess=0.8, moves=8)",
    "cimh",
    "cimh(form=vine)",
    "cimh(start=laplace, r1=0.5, r2=0.3, local=mala)",
    "cimh(prerun=4000, margins=kernel, vine=d, whiten=false)",
    "cimh(margins=student, families=parametric, trees=1)",
    "cimh(margins=sinh_arcsinh, families=gaussian, local=manifold)",
    "cimh(delayed=true, trees=0, whiten=false, r2=0.05)",
    "cimh(delayed=true, local=mala, block_size=2)",
    "cimh(block_size=1)",
    "cimh(block_size=2, local=nuts)",
    "acimh",
    "acimh(R=500, S=2, start=mcmc)",
];

/// Without a local kernel the final gate applies, and may decline a posterior that the vine does not cover.
const GATED_SETTINGS: &[&str] = &["cimh(form=paper)", "cimh(r1=0.9, r2=0)", "acimh(form=paper, R=1000)"];

/// In standard errors. Some three thousand moments are tested, which chance alone would take to about 3.7.
const LIMIT: f64 = 4.5;

/// A posterior, with a map that turns its exact draws into independent uniform variables.
struct Case {
    name: &'static str,
    density: Written,
    uniforms: fn(&[f64]) -> Vec<f64>,
}

const SCALES: [f64; 5] = [1.0, 30.0, 0.02, 3.0, 1.0];
const SHAPES: [f64; 4] = [2.0, 1.0, 3.0, 2.0];

fn cases() -> [Case; 4] {
    let innovations = |x: &[f64]| {
        let innovation =
            |i: usize| if i == 0 { x[0] } else { (x[i] / SCALES[i] - 0.8 * x[i - 1] / SCALES[i - 1]) / 0.6 };
        (0..5).map(|i| normal_cdf(innovation(i))).collect()
    };
    // A Dirichlet distribution with no transform, so that proposals hit its walls.
    let dirichlet = Written::new(3, |x, gradient| {
        let last = 1.0 - x.iter().sum::<f64>();
        (0..3).for_each(|i| gradient[i] = (SHAPES[i] - 1.0) / x[i] - (SHAPES[3] - 1.0) / last);
        x.iter().chain([&last]).zip(SHAPES).map(|(x, shape)| (shape - 1.0) * x.ln()).sum()
    });
    let curved = Written::new(2, |x, gradient| {
        let noise = x[0] - 0.5 * x[1] * x[1];
        gradient.copy_from_slice(&[-noise, x[1] * (noise - 1.0)]);
        -0.5 * (noise * noise + x[1] * x[1])
    });
    let sticks = |x: &[f64]| {
        let stick =
            |i: usize| xsf::betainc(SHAPES[i], SHAPES[i + 1..].iter().sum(), x[i] / (1.0 - x[..i].iter().sum::<f64>()));
        (0..3).map(stick).collect()
    };
    [
        Case { name: "correlated", density: autoregression(SCALES.to_vec(), 0.8), uniforms: innovations },
        Case {
            name: "skewed",
            density: log_gammas(4, 1.5),
            uniforms: |x| x.iter().map(|x| xsf::gammainc(1.5, x.exp())).collect(),
        },
        Case { name: "bounded", density: dirichlet, uniforms: sticks },
        Case {
            name: "curved",
            density: curved,
            uniforms: |x| vec![normal_cdf(x[0] - 0.5 * x[1] * x[1]), normal_cdf(x[1])],
        },
    ]
}

impl Case {
    /// The largest error, in standard errors, of any uniform's mean, spread, tail mass or product with the next,
    /// or of their total spread.
    fn worst_error(&self, chains: &[Vec<f64>]) -> f64 {
        let dimension = self.density.facts.dimension;
        let statistics = |point: &[f64]| {
            let centred: Vec<f64> = (self.uniforms)(point).iter().map(|u| u - 0.5).collect();
            let each = |(i, u): (usize, &f64)| {
                [*u, u * u - 1.0 / 12.0, f64::from(u.abs() > 0.45) - 0.1, u * centred[(i + 1) % dimension]]
            };
            let total = centred.iter().map(|u| u * u - 1.0 / 12.0).sum();
            centred.iter().enumerate().flat_map(each).chain([total]).collect::<Vec<f64>>()
        };
        let rows: Vec<Vec<f64>> =
            chains.iter().map(|chain| chain.chunks_exact(dimension).flat_map(statistics).collect()).collect();
        let summaries = vinemc::inference::diagnostics::summarize(
            &rows.iter().map(Vec::as_slice).collect::<Vec<_>>(),
            4 * dimension + 1,
        );
        summaries
            .iter()
            .map(|summary| (summary.mean / summary.mcse).abs())
            .map(|error| error.min(f64::MAX))
            .fold(0.0, f64::max)
    }
}

fn finding(outcome: &Outcome, key: &str) -> f64 {
    outcome.report.description.findings[key].as_f64().unwrap()
}

#[test]
fn every_sampler_and_setting_draws_from_the_posterior() {
    for (case, seed) in cases().iter().zip(1..) {
        for setting in SETTINGS.iter().chain(GATED_SETTINGS) {
            let Outcome { chains, report } = sample(&case.density, asking(setting, seed));
            let error = case.worst_error(&chains);
            match report.problems.first() {
                Some(_) if GATED_SETTINGS.contains(setting) && case.name != "correlated" => {}
                Some(problem) => panic!("{setting} on {}: {problem}", case.name),
                None => assert!(error < LIMIT, "{setting} on {}: {error:.1} standard errors", case.name),
            }
        }
    }
}

/// A walk that drifts towards the origin, and so needs a Hastings term.
struct Drifting {
    state: State,
    is_corrected: bool,
}

impl Chain for Drifting {
    fn step(&mut self, probe: &mut Probe, rng: &mut Rng, _: bool) -> Result<f64, Fault> {
        let candidate: Vec<f64> =
            self.state.point.iter().map(|x| 0.95 * x + 0.8 * rng.sample::<f64, _>(StandardNormal)).collect();
        let way = |from: &[f64], to: &[f64]| {
            from.iter().zip(to).map(|(from, to)| -0.5 * ((to - 0.95 * from) / 0.8).powi(2)).sum()
        };
        let hastings = Hastings::densities(way(&self.state.point, &candidate), way(&candidate, &self.state.point));
        let value = probe.value(&candidate)?;
        let ratio =
            Ratio::new(self.state.log_density, value, if self.is_corrected { hastings } else { Hastings::SYMMETRIC });
        if ratio.accept(rng) {
            self.state.move_to(&candidate, value);
        }
        Ok(ratio.probability())
    }

    fn record(&mut self, acceptance: f64, draws: &mut Draws) {
        draws.push(&self.state.point, self.state.log_density, &[acceptance]);
    }

    fn step_cost(&self, _: &Facts) -> f64 {
        100.0
    }

    fn describe(_: &[Self]) -> Description {
        Description::default()
    }
}

#[test]
fn the_test_fails_when_a_hastings_term_is_dropped() {
    let [_, skewed, ..] = cases();
    let target = Target::new(&skewed.density);
    let error = |is_corrected: bool| {
        let kernel = |_| Drifting { state: State::at(vec![0.0; 4], &mut target.probe()).unwrap(), is_corrected };
        let (options, landscape, findings) = (&Options::new(1), &Landscape::default(), &mut Findings::default());
        let mut context = Context { target: &target, options, landscape, findings, allowance: f64::INFINITY };
        let mut chains = Chains::new((0..4).map(kernel).collect(), None, options);
        while !chains.warm_up(&mut context).unwrap() {}
        skewed
            .worst_error(&chains.draw(&target, 1000).unwrap().into_iter().map(|draws| draws.points).collect::<Vec<_>>())
    };
    assert!(error(true) < LIMIT && error(false) > LIMIT, "{} with the term and {} without", error(true), error(false));
}

#[test]
fn acceptance_rates_on_a_normal_are_exact() {
    for (sampler, exact) in [("rwmh(step=2.4, thin=20)", 0.442284), ("mala(form=plain, step=1, thin=20)", 0.920833)] {
        let acceptance = finding(&sample(&autoregression(vec![1.0], 0.0), asking(sampler, 1)), "acceptance");
        assert!((acceptance - exact).abs() < 0.005, "{sampler}: {acceptance}");
    }
}

#[test]
fn robust_adaptation_needs_no_finite_variance() {
    let cauchy = Written::new(1, |x, gradient| {
        gradient[0] = -2.0 * x[0] / (1.0 + x[0] * x[0]);
        -(x[0] * x[0]).ln_1p()
    });
    let outcome = sample(&cauchy, Options { warmup: Some(50_000), ..asking("am(form=robust)", 1) });
    outcome.expect(|x| f64::from(x[0].abs() < 1.0), 0.5);
    assert!((finding(&outcome, "acceptance") - 0.234).abs() < 0.03);
}

#[test]
fn adaptive_kernels_learn_a_shape_that_the_start_missed() {
    for sampler in ["am", "am(form=robust)", "am(form=robust, tries=4)", "mala"] {
        // The flat top hides the correlation from the Laplace fit.
        let ridge = Written::new(2, |x, gradient| {
            let (along, across) = ((x[0] + x[1]) / 30.0, x[0] - x[1]);
            let slope = |offset: f64| -(offset.abs() - 1.0).max(0.0).copysign(offset);
            gradient.copy_from_slice(&[slope(along) / 30.0 + slope(across), slope(along) / 30.0 - slope(across)]);
            -0.5 * (slope(along).powi(2) + slope(across).powi(2))
        });
        let outcome = sample(&ridge, Options { warmup: Some(20_000), ..asking(sampler, 1) });
        outcome.expect(|x| x[0] + x[1], 0.0);
        assert!(
            outcome.report.description.settings["thin"].as_u64() < Some(30),
            "{sampler}: {:?}",
            outcome.report.story
        );
    }
}

#[test]
fn samplers_without_gradients_cross_jumps() {
    // Uniform on a square, three times as dense on the right, with a gradient that says nothing.
    let mut steps = Written::new(2, |x, gradient| {
        gradient.fill(0.0);
        if x.iter().all(|x| x.abs() < 1.0) { 3f64.ln() * f64::from(x[0] > 0.0) } else { f64::NEG_INFINITY }
    });
    steps.facts.nonsmooth = true;
    for sampler in ["rwmh", "am", "ensemble", "tempering", "smc", "cimh", "acimh"] {
        let outcome = sample(&steps, asking(sampler, 1));
        outcome.expect(|x| f64::from(x[0] > 0.0), 0.75);
        assert!(outcome.report.evaluations.gradients < outcome.report.evaluations.values / 10, "{sampler}");
    }
}

#[test]
fn an_ensemble_recovers_from_a_tight_distant_start() {
    let [correlated, ..] = cases();
    for sampler in ["ensemble", "ensemble(move=stretch)", "ensemble(move=dez)"] {
        let outcome = sample(&correlated.density, Options { initial: vec![vec![10.0; 5]], ..asking(sampler, 1) });
        assert!(outcome.report.problems.is_empty() && correlated.worst_error(&outcome.chains) < LIMIT, "{sampler}");
    }
}

#[test]
fn an_ensemble_that_has_not_settled_is_not_trusted() {
    let options =
        Options { initial: vec![vec![50.0; 5]], warmup: Some(0), draws: Some(256), ..asking("ensemble(move=de)", 1) };
    let problems = sample(&autoregression(vec![1.0; 5], 0.5), options).report.problems;
    assert!(problems.iter().any(|problem| matches!(problem, Problem::Drift { .. })), "{problems:?}");
}

#[test]
fn an_ensemble_refuses_too_few_walkers() {
    let density = log_gammas(10, 2.0);
    let fault = Run::new(&density.facts, asking("ensemble(walkers=12)", 1))
        .unwrap()
        .advance(&Target::new(&density))
        .unwrap_err();
    assert!(fault.to_string().contains("12 walkers are too few for 10 dimensions"), "{fault}");
}

/// The scatter of many runs' means must be what each run's own standard error says.
#[test]
fn populations_do_not_overstate_their_effective_size() {
    for sampler in ["ensemble", "ensemble(move=stretch)", "smc(particles=500)"] {
        let error = |seed| {
            sample(&log_gammas(3, 2.0), Options { draws: Some(250), ..asking(sampler, seed) })
                .error(|x| x[0].exp(), 2.0)
        };
        let variance = (0..60).map(|seed| error(seed).powi(2)).sum::<f64>() / 60.0;
        assert!(variance < 1.6, "{sampler}: {variance}");
    }
}

#[test]
fn tempering_weighs_modes_of_unlike_width() {
    let modes = mixture(3, &[[0.3, 0.3, -4.0], [0.7, 1.0, 4.0]]);
    for sampler in ["tempering", "tempering(hops=false)", "smc"] {
        sample(&modes, Options { initial: vec![vec![4.0; 3]], ..asking(sampler, 1) })
            .expect(|x| f64::from(x[0] < 0.0), 0.3);
    }
}

/// Two modes of equal mass. The one at -2 is narrower and some 50 units of log density higher, and has long skirts.
fn spike_and_hill() -> Written {
    Written::new(8, |x, gradient| {
        let spike = |x: &f64| (375f64).ln() - 2.5 * ((1e3 * (x + 2.0)).powi(2) / 4.0).ln_1p();
        let hill = |x: &f64| -0.5 * ((x - 2.0).powi(2) + std::f64::consts::TAU.ln());
        let (spike, hill) = (x.iter().map(spike).sum(), x.iter().map(hill).sum());
        let value = log_add_exp(spike, hill);
        for (slope, x) in gradient.iter_mut().zip(x) {
            let towards_spike = -5.0 * (x + 2.0) / (4e-6 + (x + 2.0).powi(2));
            *slope = (spike - value).exp() * towards_spike + (hill - value).exp() * (2.0 - x);
        }
        value
    })
}

#[test]
fn an_ensemble_does_not_abandon_a_low_wide_mode() {
    let options = Options { warmup: Some(2000), draws: Some(1024), ..asking("ensemble(move=stretch, thin=5)", 1) };
    let Outcome { chains, report } = sample(&spike_and_hill(), options);
    assert!(chains.iter().all(|chain| chain.chunks(8).any(|x| x[0] > 0.0)));
    // No stretch crosses between the modes, so their weights are unknown.
    assert!(!report.problems.is_empty());
}

#[test]
fn smc_notices_a_known_mode_that_its_particles_missed() {
    let problems = sample(&spike_and_hill(), asking("smc(particles=500)", 1)).report.problems;
    assert_eq!(problems[0], Problem::UnbalancedModes);
    let outcome = sample(&spike_and_hill(), asking("smc(particles=500, reference=modes)", 1));
    outcome.expect(|x| f64::from(x[0] < -1.9), 0.5);
    assert!((finding(&outcome, "log_evidence") - 2f64.ln()).abs() < 4.0 * finding(&outcome, "log_evidence_error"));
}

/// A normal mean with a `N(0, 10²)` prior, or a flat one, and 64 observations of mean 1 and sum of squares 64.
struct NormalMean {
    parts: [Written; 2],
}

impl NormalMean {
    fn new(is_flat: bool) -> Self {
        let part = |observations: f64| {
            let log_tau = std::f64::consts::TAU.ln();
            let mut part = Written::new(1, move |x, gradient| {
                let (weight, offset) = (f64::from(!is_flat), x[0] - 1.0);
                gradient[0] = -weight * x[0] / 100.0 - observations * offset;
                -0.5 * (weight * (x[0] * x[0] / 100.0 + log_tau + 100f64.ln())
                    + observations * (log_tau + 1.0 + offset * offset))
            });
            part.facts.has_likelihood = true;
            part
        };
        Self { parts: [part(64.0), part(0.0)] }
    }
}

impl Density for NormalMean {
    fn facts(&self) -> &Facts {
        &self.parts[0].facts
    }

    fn evaluator(&self, part: Part) -> Result<Box<dyn Evaluator + '_>, Fault> {
        self.parts[usize::from(part == Part::Prior)].evaluator(Part::Posterior)
    }
}

#[test]
fn smc_recovers_the_evidence() {
    let outcomes = [
        (sample(&NormalMean::new(false), asking("smc", 1)), -95.199170),
        (sample(&NormalMean::new(false), asking("smc(reference=modes)", 1)), -95.199170),
        (sample(&log_gammas(10, 3.0), asking("smc", 1)), 10.0 * 2f64.ln()),
    ];
    for (outcome, exact) in outcomes {
        let (found, error) = (finding(&outcome, "log_evidence"), finding(&outcome, "log_evidence_error"));
        assert!((found - exact).abs() < 4.0 * error && error < 0.1, "{found} ± {error} against {exact}");
    }
}

#[test]
fn an_improper_prior_has_no_evidence() {
    let report = sample(&NormalMean::new(true), asking("smc", 1)).report;
    assert!(report.problems.is_empty() && !report.description.findings.contains_key("log_evidence"), "{report:?}");
}

#[test]
fn smc_does_not_trust_an_improper_posterior() {
    let flat_in_one_direction = Written::new(2, |x, gradient| {
        gradient.copy_from_slice(&[-x[0], 0.0]);
        -0.5 * x[0] * x[0]
    });
    let problems = sample(&flat_in_one_direction, asking("smc", 1)).report.problems;
    assert_eq!(problems, [Problem::Improper { columns: vec!["x.2".into()] }]);
}

#[test]
fn blocks_get_their_own_vines() {
    let [mut correlated, ..] = cases();
    correlated.density.facts.blocks = vec![ParameterBlock { name: "ends".into(), coordinates: vec![0, 4] }];
    let Outcome { chains, report } = sample(&correlated.density, asking("cimh", 1));
    assert!(report.problems.is_empty() && correlated.worst_error(&chains) < LIMIT);
    let margins = report.description.findings["margins"].as_array().unwrap().iter();
    let layout: Vec<_> =
        margins.map(|margin| ["coordinate", "block"].map(|key| margin[key].as_u64().unwrap())).collect();
    assert_eq!(layout, [[1, 1], [5, 1], [2, 2], [3, 2], [4, 2]]);
}

#[test]
fn saving_between_stages_and_the_number_of_threads_change_no_draw() {
    let density = log_gammas(4, 2.0);
    for sampler in
        ["am", "mala", "ensemble(move=dez)", "tempering", "smc(particles=200)", "acimh(form=vine, S=1, keep=400)"]
    {
        let options = Options { draws: Some(150), ..asking(sampler, 1) };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        let alone = pool.install(|| sample(&density, options.clone()));
        let reloaded = finish(&density, &mut Run::new(&density.facts, options).unwrap(), Vec::new(), reload);
        assert!(alone.chains == reloaded.chains, "{sampler}");
    }
}

#[test]
fn settings_that_contradict_each_other_are_refused() {
    for (sampler, message) in [
        ("cimh(r1=0.8, r2=0.3)", "add up to 1.1"),
        ("cimh(R=100)", "no setting `R`"),
        ("cimh(start=laplace, prerun=500)", "needs start=mcmc"),
        ("am(delayed=true, tries=3)", "cannot be used together"),
        ("mala(softness=3)", "needs form=manifold"),
    ] {
        let error = Run::new(&banana().facts, asking(sampler, 1)).err().unwrap();
        assert!(error.contains(message), "{error}");
    }
}

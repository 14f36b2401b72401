//! The default run: what it chooses, that its answers are exact, and what it says when they cannot be trusted.

use vinemc::inference::explore::maximize;
use vinemc::inference::findings::{Cause, Problem};
use vinemc::inference::options::Options;
use vinemc::inference::policy::Run;
use vinemc::inference::samplers::settings::parse_request;
use vinemc::inference::target::Target;

use crate::densities::{
    Outcome, Written, asking, autoregression, banana, finish, funnel, log_gammas, mixture, reload, sample,
};

#[track_caller]
fn default_run(density: &Written, sampler: &str) -> Outcome {
    let outcome = sample(density, Options::new(1));
    assert_eq!(outcome.report.sampler, sampler, "{:#?}", outcome.report.story);
    outcome
}

#[test]
fn a_badly_scaled_normal_needs_only_the_laplace_fit() {
    let outcome = default_run(&autoregression(vec![1e-6, 1.0, 1e6, 1e-3, 50.0], 0.9999), "cimh");
    assert_eq!(outcome.report.description.settings["margins"], "normal");
    outcome.expect(|x| x[0] * x[2], 0.9999f64.powi(2));
    outcome.expect(|x| x[4] * x[4], 2500.0);
}

#[test]
fn skewed_margins_are_refitted() {
    let outcome = default_run(&log_gammas(6, 1.0), "cimh");
    assert_eq!(outcome.report.description.settings["margins"], "sinh-arcsinh");
    outcome.expect(|x| x.iter().map(|x| x.exp()).sum(), 6.0);
    outcome.expect(|x| f64::from(x[3] < -3.0), 1.0 - (-(-3f64).exp()).exp());
}

#[test]
fn a_start_far_from_a_narrow_peak_finds_it() {
    let (date, deviation) = (2_460_123.456, 2e-4);
    let density = Written::new(1, move |x, gradient| {
        gradient[0] = (date - x[0]) / (deviation * deviation);
        -0.5 * ((x[0] - date) / deviation).powi(2)
    });
    default_run(&density, "cimh").expect(|x| ((x[0] - date) / deviation).powi(2), 1.0);
}

#[test]
fn modes_get_their_own_weights() {
    let outcome = default_run(&mixture(2, &[[0.7, 1.0, -4.0], [0.3, 0.2, 4.0]]), "cimh");
    outcome.expect(|x| f64::from(x[0] > 1.0), 0.3);
}

#[test]
fn many_dimensions_go_to_nuts() {
    let scales: Vec<f64> = (0..100).map(|index| 10f64.powi(index % 7 - 3)).collect();
    let outcome = default_run(&autoregression(scales.clone(), 0.5), "nuts");
    outcome.expect(|x| x.iter().zip(&scales).map(|(x, scale)| (x / scale).powi(2)).sum(), 100.0);
    outcome.expect(|x| x[1] * x[2] / (scales[1] * scales[2]), 0.5);
}

#[test]
fn nuts_learns_a_few_wide_directions_in_many_dimensions() {
    // Standard normal, but 100 times as wide along the diagonal.
    let density = Written::new(200, |x, gradient| {
        let pull = x.iter().sum::<f64>() / 200.0 * (1.0 - 1e-4);
        gradient.iter_mut().zip(x).for_each(|(slope, x)| *slope = pull - x);
        0.5 * x.iter().zip(gradient).map(|(x, slope)| x * *slope).sum::<f64>()
    });
    let outcome = default_run(&density, "nuts");
    outcome.expect(|x| x.iter().sum::<f64>().powi(2) / 200.0, 1e4);
    let findings = &outcome.report.description.findings;
    assert!(findings["metric"].as_str().unwrap().starts_with("rank-"), "{findings:?}");
    assert!(findings["gradients_per_transition"].as_f64().unwrap() < 16.0, "{findings:?}");
}

#[test]
fn nuts_stays_exact_when_most_steps_are_split() {
    let outcome = sample(&banana(), Options { draws: Some(10_000), ..asking("nuts(acceptance=0.4)", 2) });
    outcome.expect(|x| x[0], 1.0);
    outcome.expect(|x| f64::from(x[1].abs() > 2.0), 0.045_500_26);
    outcome.expect(|x| (x[0] - x[1] * x[1]).powi(2), 0.09);
}

#[test]
fn nuts_reaches_the_neck_of_a_funnel() {
    let outcome = sample(&funnel(5, 2.0), asking("nuts", 3));
    outcome.expect(|x| x[0], 0.0);
    outcome.expect(|x| f64::from(x[0] < -4.0), 0.022_750_13);
}

#[test]
fn nuts_is_exact_against_a_wall() {
    let half_normal = Written::new(3, |x, gradient| {
        gradient.iter_mut().zip(x).for_each(|(slope, x)| *slope = -x);
        if x[0] < 0.0 { f64::NEG_INFINITY } else { -0.5 * x.iter().map(|x| x * x).sum::<f64>() }
    });
    sample(&half_normal, asking("nuts", 4)).expect(|x| x[0], (2.0 / std::f64::consts::PI).sqrt());
}

#[test]
fn an_improper_posterior_is_named() {
    let density = Written::new(2, |x, gradient| {
        gradient.copy_from_slice(&[-x[0], 0.0]);
        -0.5 * x[0] * x[0]
    });
    for options in [Options::new(1), asking("nuts(max_depth=5)", 1)] {
        let problem = &sample(&density, options).report.problems[0];
        assert_eq!(*problem, Problem::Improper { columns: vec!["x.2".into()] });
    }
}

#[test]
fn chains_in_different_modes_are_named() {
    let outcome = sample(&mixture(2, &[[0.5, 0.3, -5.0], [0.5, 0.3, 5.0]]), asking("nuts", 1));
    assert!(outcome.report.problems[0].is_due_to(Cause::Multimodal), "{:?}", outcome.report.problems);
}

#[test]
fn a_short_run_keeps_its_length_and_says_that_it_is_short() {
    for draws in [1, 7, 50] {
        let outcome = sample(&log_gammas(2, 5.0), Options { draws: Some(draws), ..Options::new(1) });
        assert_eq!(outcome.chains[3].len(), 2 * draws);
        assert!(outcome.report.problems[0].is_due_to(Cause::Short), "{:?}", outcome.report.problems);
    }
}

#[test]
fn warm_up_takes_the_length_asked_for() {
    for warmup in [0, 1, 9, 70, 333] {
        let outcome = sample(&log_gammas(2, 5.0), Options { warmup: Some(warmup), ..asking("nuts", 1) });
        assert_eq!(outcome.report.description.settings["warmup"], warmup);
    }
}

#[test]
fn a_model_without_parameters_runs() {
    let outcome = default_run(&Written::new(0, |_, _| 0.0), "fixed_param");
    assert_eq!((outcome.report.draws, outcome.report.problems.len()), (1000, 0));
}

#[test]
fn a_model_that_rejects_everything_is_an_error() {
    let density = Written::new(2, |_, _| f64::NEG_INFINITY);
    let fault = Run::new(&density.facts, Options::new(1)).unwrap().advance(&Target::new(&density)).unwrap_err();
    assert!(fault.to_string().contains("--init"), "{fault}");
}

#[test]
fn threads_checkpoints_and_extensions_do_not_change_the_draws() {
    for density in [log_gammas(3, 4.0), autoregression(vec![1.0; 70], 0.3)] {
        let options = |draws| Options { draws: Some(draws), ..Options::new(5) };
        let on_threads = |threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| sample(&density, options(1500)))
        };
        let whole = on_threads(1);
        assert!(whole == on_threads(3));
        let mut run = Run::new(&density.facts, options(1013)).unwrap();
        let first = finish(&density, &mut run, Vec::new(), reload);
        reload(&mut run);
        run.extend(1500).unwrap();
        assert!(finish(&density, &mut run, first.chains, reload).chains == whole.chains, "{:#?}", whole.report.story);
    }
}

#[test]
fn unknown_samplers_and_settings_list_the_valid_ones() {
    let error = |request| Run::new(&banana().facts, asking(request, 1)).err().unwrap();
    assert!(error("gibbs").contains("nuts"));
    assert_eq!(
        error("nuts(depth=3)"),
        "nuts has no setting `depth`; its settings are acceptance, max_depth, halvings, stages, shortcuts, warp, thin"
    );
    assert_eq!(error("nuts(max_depth=2.5)"), "nuts: `max_depth` must be a whole number from 1 to 15, but is `2.5`");
    assert!(parse_request("nuts(max_depth").is_err());
}

#[test]
fn the_maximum_is_exact_to_many_digits() {
    let maximum = maximize(&Target::new(&log_gammas(80, 3.0)), &Options::new(1)).unwrap();
    assert!(maximum.point.iter().all(|x| (x - 3f64.ln()).abs() < 1e-6));
    assert!(
        maximum.laplace.unwrap().deviations().iter().all(|deviation| (deviation - 3f64.sqrt().recip()).abs() < 1e-3)
    );
}

#[test]
fn nuts_drops_its_shortcut_in_a_heavy_tail() {
    let cauchy = Written::new(1, |x, gradient| {
        gradient[0] = -2.0 * x[0] / (1.0 + x[0] * x[0]);
        -(x[0] * x[0]).ln_1p()
    });
    let outcome = sample(&cauchy, asking("nuts", 1));
    assert!(outcome.report.description.findings["shortcut_duration"].is_null());
    outcome.expect(|x| f64::from(x[0].abs() > 10.0), 0.063_451_03);
}

/// Standard normal, but for a tenth of the mass that is eight times as wide.
fn contaminated() -> Written {
    mixture(2, &[[0.9, 1.0, 0.0], [0.1, 8.0, 0.0]])
}

#[test]
fn the_gate_stops_a_proposal_whose_tails_are_too_light() {
    let stories: Vec<String> = (1..=6)
        .map(|seed| {
            let outcome = sample(&contaminated(), Options::new(seed));
            outcome.expect(|x| f64::from(x[0].abs() > 8.0), 0.031_731_05);
            outcome.report.story.concat()
        })
        .collect();
    assert!(stories.iter().any(|story| story.contains("Started over") || story.contains("Fell back")), "{stories:#?}");
}

#[test]
fn a_minor_peak_does_not_hide_mass_that_has_no_smooth_peak() {
    // The mass lies against a cliff at zero, and a normal peak at -4 has about a millionth of it.
    let density = Written::new(1, |x, gradient| {
        let (centre, log_mass) = if x[0] < 0.0 { (-4.0, -14.0) } else { (0.0, 0.0) };
        gradient[0] = centre - x[0] - f64::from(x[0] >= 0.0);
        log_mass - 0.5 * (x[0] - centre).powi(2) - x[0].max(0.0)
    });
    let outcome = sample(&density, Options::new(1));
    let chains_at_cliff = outcome.chains.concat().iter().filter(|&&x| x >= 0.0).count() / outcome.report.draws;
    assert!(!outcome.report.problems.is_empty() || chains_at_cliff >= 3, "{:#?}", outcome.report.story);
}

//! What the user is told when something is missing.

use vinemc::inference::target::Target;
use vinemc::interface::density::{Fault, Part};

use super::*;
use crate::language::{build, rows, transcript};

fn text(functions: &str, terms: &str) -> String {
    format!("functions {{\n{functions}\n}}\nparameters {{ real theta; }}\nmodel {{\n{terms}\n}}")
}

/// The first error in compiling a model and sampling it.
fn failure(text: &str, sampler: &str) -> String {
    let run = |model: Model| {
        let mut run = Run::new(model.facts(), options(sampler)).map_err(Fault::Model)?;
        run.advance(&Target::new(&model))
    };
    build(text, "{}").and_then(run).expect_err(text).to_string()
}

const TERMS: &str = "theta ~ std_normal(); 1.0 ~ noisy(theta);";

#[test]
fn annotations() {
    let sources = [
        text(UNNORMALIZED, TERMS),
        text(&format!("{UNNORMALIZED}\nreal noisy_rng(real theta, int n) {{ return 0; }}"), TERMS),
        text(&format!("@approximate {SIMULATOR}"), TERMS),
        text(&format!("@estimate {UNNORMALIZED}"), TERMS),
        text(&format!("@estimate {SIMULATOR}"), TERMS),
        text(&format!("@surrogate(rough_lpdf) {EXACT}"), TERMS),
        text(&format!("real cheap(real theta) {{ return theta; }}\n@surrogate(cheap) {SIMULATOR}"), TERMS),
        text(&format!("@estimate {ROUGH_DENSITY}\n@surrogate(rough_lpdf) {EXACT}"), TERMS),
        text(&format!("{EXACT}\n{SHIFTED_SIMULATOR}\n@surrogate(shifted_rng) {SIMULATOR}"), TERMS),
        text(SIMULATOR, "@summary(absent) 1.0 ~ noisy(theta);"),
        text(SIMULATOR, "@summary(log) 1.0 ~ noisy(theta);"),
        text(SIMULATOR, "@summary(noisy_rng) 1.0 ~ noisy(theta);"),
        text(EXACT, "@summary(exp) 1.0 ~ noisy(theta);"),
        text(SIMULATOR, "theta ~ noisy(0);"),
        text(ESTIMATE, "target += 2 * noisy_lpdf(1 | theta);"),
        text(&format!("{ESTIMATE}\n{SHIFTED_SIMULATOR}"), "1.0 ~ noisy(theta);\n1.0 ~ shifted(theta);"),
    ];
    insta::assert_snapshot!(transcript(sources.iter().map(|source| (&source[..], failure(source, "")))));
}

#[test]
fn samplers() {
    let pair = |second: &str| {
        format!("vector pair_rng(real theta) {{ real x = normal_rng(theta, 1); return [x, {second}]'; }}")
    };
    let paired = "theta ~ std_normal(); [1, 2]' ~ pair(theta);";
    let broken = "real noisy_rng(real theta) { return normal_rng(0, theta < 100 ? -1 : 1); }";
    let cases = [
        (text(SIMULATOR, TERMS), "nuts"),
        (text(ESTIMATE, TERMS), "abc"),
        (text(EXACT, TERMS), "exchange"),
        (text(EXACT, TERMS), "am(surrogate=correct)"),
        (text(SIMULATOR, TERMS), "abc(inflated=1)"),
        (text(SIMULATOR, TERMS), "abc(method=mcmc, inflated=1, tolerance=2)"),
        (text(SIMULATOR, "1.0 ~ noisy(theta);"), "abc"),
        (text(SIMULATOR, "theta ~ std_normal(); @summary(log2) 0.0 ~ noisy(theta);"), "abc"),
        (text(broken, TERMS), "abc"),
        (text(broken, TERMS), "bsl"),
        (text(&pair("2 * x"), paired), "bsl"),
        (text(&pair("2"), paired), "bsl"),
        (text(&pair("x, x"), paired), "abc"),
        (text(&pair("x^2"), paired), "bsl(simulations=5)"),
    ];
    let messages =
        cases.iter().map(|(source, sampler)| (&source[..], format!("{sampler} => {}", failure(source, sampler))));
    insta::assert_snapshot!(transcript(messages));
}

#[test]
fn what_would_not_fit_in_memory_is_refused() {
    let refusal = |size: usize, sampler| {
        let parameters = format!("parameters {{ vector[{size}] theta; }}");
        failure(&format!("functions {{ {SIMULATOR} }} {parameters} model {{ 1.0 ~ noisy(sum(theta)); }}"), sampler)
    };
    assert!(refusal(500, "abc(particles=1000000)").contains("use at most 40000 particles"));
    // NUTS cannot serve such a model, so it is not advised.
    assert!(refusal(601, "bsl").ends_with("at most 600 dimensions, but the model has 601"));
}

#[test]
fn a_simulator_predicts_but_has_no_density() {
    let text = format!(
        "functions {{ {SIMULATOR} }} data {{ real y; }} parameters {{ real theta; }} model {{ y ~ noisy(theta); }}"
    );
    let model = model(&text, r#"{"y": 1}"#);
    let refusal = Fault::Model("error: this needs the value of the likelihood, which has only a simulator".into());
    assert_eq!(model.evaluator(Part::Posterior).err(), Some(refusal.clone()));
    assert_eq!(model.log_likelihood().err(), Some(refusal));
    assert!((rows(&model.predictions().unwrap(), &[100.0], 1)[0][0] - 100.0).abs() < 5.0);
}

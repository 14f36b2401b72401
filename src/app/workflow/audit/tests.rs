//! Plants faults in passes, which a fit must find and get round.

use super::MISCOMPILATION;
use crate::app::data::Dataset;
use crate::app::folder::record::Asked;
use crate::app::workflow::compile::{Compiled, Program};
use crate::app::workflow::{optimize, sample, summary};
use crate::compiler::ir::{self, Op, Type};
use crate::compiler::passes::Evaluate;
use crate::inference::options::Options;

/// Gives 100.25 the value 99.
fn miscompile(program: &ir::Program) -> Option<ir::Program> {
    let (mut program, real) = (program.clone(), |x: f64| Op::Constant(Type::Real, x.to_bits()));
    program.values.iter_mut().filter(|info| info.op == real(100.25)).for_each(|info| info.op = real(99.0));
    Some(program)
}

fn compiled(mean: &str, pass: &str, fault: fn(&ir::Program, Evaluate) -> Option<ir::Program>) -> Compiled {
    let mut program =
        Program::parse("m", &format!("parameters {{ real a; }} model {{ a ~ normal({mean}, 1); }}")).unwrap();
    program.definition.pipeline.0.iter_mut().filter(|one| one.name == pass).for_each(|one| one.rewrite = fault);
    program.compile(Dataset::from_json("{}".into()).unwrap(), 1).unwrap()
}

/// What the audit found, in a fit that must be right all the same.
fn finding(compiled: &Compiled, sampler: &str) -> Option<String> {
    let asked = Asked { sampler: Some(sampler.into()), ..Asked::default() };
    let fit = sample::sample(compiled, asked, 1, None, &mut |_| {}).unwrap();
    let a = summary::summarize(&fit, &["a".into()]).unwrap()[0];
    assert!(fit.is_trusted() && (a.mean - 100.25).abs() < 4.0 * a.mcse, "{sampler}: {a:?}");
    let found = fit.record.outcome.findings.get(MISCOMPILATION)?.as_str()?.to_owned();
    assert!(fit.warnings().iter().any(|warning| warning.contains("a bug in vinemc")));
    Some(found)
}

#[test]
fn a_fault_is_found_and_traced_to_its_pass() {
    for pass in ["fold", "rows", "strip_mine"] {
        let found = finding(&compiled("100.25", pass, |program, _| miscompile(program)), "nuts").unwrap();
        assert!(found.contains(&format!("`{pass}`")), "{found}");
    }
    assert_eq!(finding(&compiled("100.25", "rows", |_, _| None), "nuts"), None);
}

#[test]
fn a_fault_that_shows_only_near_the_posterior_is_found() {
    let faulty = || compiled("a > 50 ? 100.25 : 100", "rows", |program, _| miscompile(program));
    assert!(finding(&faulty(), "nuts").is_some());
    let mode = optimize::optimize(&faulty().model, &Options::new(1), false).unwrap();
    assert!((mode.values[0] - 100.25).abs() < 1e-4, "{:?}", mode.values);
}

#[test]
fn a_fault_in_the_value_alone_is_found() {
    let fault = |program: &ir::Program, _: Evaluate| miscompile(program).filter(|_| !program.has_output());
    assert!(finding(&compiled("100.25", "strip_mine", fault), "am").is_some());
}

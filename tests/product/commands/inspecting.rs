//! `check`, `emit`, `density` and `completions`.

use super::{NORMAL, Project, assert_close};

#[test]
fn check_reports_errors_in_the_model_and_the_data() {
    let project = Project::normal();
    project.run("check m.vmc").exits(0).prints("no errors");
    project.run("check m.vmc --data d.json").exits(0).prints("parameters: 1");
    project.run("check m.vmc --data d.json --set N=5").exits(1).says("y");
    project.run("check absent.vmc").exits(1).says("cannot read absent.vmc");
    project.write("m.vmc", NORMAL.replace("normal(mu, 1)", "normal(mu2, 1)"));
    project.run("check m.vmc").exits(1).says("m.vmc:4").says("mu2");
}

#[test]
fn a_model_saved_on_windows_reads_the_same() {
    let project = Project::normal();
    let clean = project.run("emit ir m.vmc --data d.json").exits(0).output;
    project.write("m.vmc", [b"\xef\xbb\xbf// caf\xe9", NORMAL.replace('\n', "\r\n").as_bytes()].concat());
    assert_eq!(project.run("emit ir m.vmc --data d.json").exits(0).output, clean);
}

#[test]
fn emit_is_repeatable_and_differs_by_stage() {
    let project = Project::normal();
    let all = || {
        ["ast", "ir", "gradient", "clif"]
            .map(|stage| project.run(&format!("emit {stage} m.vmc -d d.json")).exits(0).output)
    };
    let stages = all();
    assert_eq!(stages, all());
    assert!(stages.windows(2).all(|pair| !pair[1].is_empty() && pair[0] != pair[1]));
}

#[test]
fn density_gives_value_gradient_and_outputs() {
    let project = Project::normal();
    project.write("at.json", "[[1], [Inf]]");
    let found = project.run("density m.vmc --data d.json --at at.json").exits(0).json();
    assert_eq!(found["names"].to_string(), r#"["mu","next"]"#);
    assert_close(&found["points"][0]["log_density"], -3.75 - 2.5 * std::f64::consts::TAU.ln(), 1e-12);
    assert_close(&found["points"][0]["gradient"][0], 3.0, 1e-12);
    assert_eq!(found["points"][1]["log_density"], "-Inf");
    project.write("at.json", "[[1]]");
    let timed = project.run("density m.vmc --data d.json --at at.json --time").exits(0).json();
    assert!(timed["gradient_ns"].as_f64() > Some(0.0) && timed["compile_seconds"].as_f64() > Some(0.0));
    project.write("at.json", "[[1, 2]]");
    project.run("density m.vmc --data d.json --at at.json").exits(1).says("has 1 coordinates");
}

#[test]
fn completions_know_the_options() {
    for shell in ["bash", "zsh", "fish"] {
        Project::new(&[]).run(&format!("completions {shell}")).exits(0).prints("overwrite");
    }
}

#[test]
fn check_finds_faults_of_the_data_without_running_the_model() {
    let model = "data { array[2] int g; } parameters { vector[2] u; } model { while (u[1] < 9) print(1); u[g] ~ std_normal(); }";
    let project =
        Project::new(&[("m.vmc", model), ("good.json", r#"{"g": [1, 2]}"#), ("bad.json", r#"{"g": [1, 3]}"#)]);
    project.run("check m.vmc --data good.json").exits(0);
    project.run("check m.vmc --data bad.json").exits(1).says("index 3, from g[2], is out of range");
}

#[test]
fn emit_stops_after_a_pass() {
    let project = Project::normal();
    let has_loop =
        |pass| project.run(&format!("emit ir m.vmc --data d.json --after {pass}")).exits(0).output.contains("for ");
    assert!(has_loop("lower") && !has_loop("carry"));
    project.run("emit ir m.vmc --after nothing").exits(2).says("strip_mine");
}

#[test]
fn a_bounded_parameter_keeps_its_distance_from_the_bound() {
    for (statement, exact) in
        [("target += log_mix(p, -1000, 0);", -80.0), ("0 ~ bernoulli(1 - p);", -40.0), ("0 ~ bernoulli(p);", -80.0)]
    {
        let model = format!("parameters {{ real<lower=0, upper=1> p; }} model {{ {statement} }}");
        let project = Project::new(&[("m.vmc", &model), ("at.json", "[[40]]")]);
        assert_close(
            &project.run("density m.vmc --at at.json").exits(0).json()["points"][0]["log_density"],
            exact,
            1e-9,
        );
    }
}

#[test]
fn a_series_that_cancels_is_refused() {
    let project = Project::new(&[("m.vmc", "transformed data { real f = hypergeometric_2F1(-40, 41, 1, 0.6); }")]);
    project.run("check m.vmc").exits(1).says("keeps nine digits");
}

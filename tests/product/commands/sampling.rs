//! `vinemc MODEL` and its run folder.

use std::process::Stdio;

use vinemc::app::data::Dataset;
use vinemc::app::folder::Destination;
use vinemc::app::folder::record::Asked;
use vinemc::app::workflow::compile::Program;
use vinemc::app::workflow::sample::sample;

use super::{Done, NORMAL, Project};

#[test]
fn a_run_writes_the_posterior_and_its_record() {
    let project = Project::normal();
    let done = project.run("m.vmc --data d.json --seed 7").exits(0).prints("mu").prints("next").says("runs/1");
    let record = project.record("runs/1");
    done.says(record["sampler"].as_str().unwrap());
    assert_eq!((&record["format"], &record["seed"], &record["draws"]), (&1.into(), &7.into(), &1000.into()));
    assert_eq!(record["diagnostics"]["trusted"], true);
    assert_eq!(project.column("runs/1", "lp__").iter().map(Vec::len).collect::<Vec<_>>(), [1000; 4]);
    project.assert_moments("runs/1", "mu", 1.6, Some(0.2_f64.sqrt()));
    project.assert_moments("runs/1", "next", 1.6, Some(1.2_f64.sqrt()));
    assert_eq!(project.run("m.vmc --data d.json --quiet").exits(0).messages, "");
    assert_ne!(project.record("runs/2")["seed"], 7);
}

#[test]
fn the_seed_alone_fixes_the_draws() {
    let project = Project::normal();
    for options in ["--seed 1 --threads 1", "--seed 1 --threads 3", "--seed 2"] {
        project.run(&format!("m.vmc --data d.json {options}")).exits(0);
    }
    assert_eq!(project.chains("runs/1"), project.chains("runs/2"));
    assert_ne!(project.column("runs/1", "next"), project.column("runs/3", "next"));
}

#[test]
fn an_earlier_run_is_replaced_only_on_request() {
    let project = Project::normal();
    project.run("m.vmc --data d.json --seed 1 --output out").exits(0);
    project.write("out/notes.txt", "mine");
    let before = project.chains("out");
    project.run("m.vmc --data d.json --output out").exits(1).says("--overwrite");
    project.run("m.vmc --data absent.json --output out --overwrite").exits(1);
    assert_eq!(project.chains("out"), before);
    project.run("m.vmc --data d.json --seed 1 --output out --overwrite --chains 2").exits(0);
    assert_eq!((project.chains("out").len(), project.read("out/notes.txt").as_str()), (2, "mine"));
}

#[test]
fn exit_statuses_tell_failures_apart() {
    let project = Project::normal();
    for line in ["", "m.vmc --chains 0", "m.vmc --nonsense", "m.vmc --sampler gibbs", "m.vmc --sampler nuts(speed=9)"] {
        project.run(line).exits(2);
    }
    project.run("m.vmc").exits(1).says("y");
    project.write("never.vmc", "parameters { real x; } model { reject(\"no way\"); }");
    project.run("never.vmc --output out").exits(1).says("no way");
    assert!(!project.path("out").exists());
    project.run("m.vmc --data d.json --draws 20 --output out").exits(3).says("cannot be trusted");
    assert_eq!(project.column("out", "mu")[3].len(), 20);
    assert_eq!(project.record("out")["diagnostics"]["trusted"], false);
}

#[test]
fn save_picks_the_variables() {
    let project = Project::normal();
    project.run("m.vmc --data d.json --seed 1").exits(0);
    project.run("m.vmc --data d.json --seed 1 --save next").exits(0);
    assert_eq!(project.column("runs/1", "next"), project.column("runs/2", "next"));
    assert!(!project.chains("runs/2")[0].contains(",mu"));
    project.run("predict runs/2").exits(1).says("did not save the parameter mu");
    project.run("m.vmc --data d.json --save nxet").exits(1).says("nxet");
}

#[test]
fn init_takes_json_or_a_run() {
    let model = "parameters { real<lower=0> x; } model { if (abs(x - 1e6) > 10) reject(\"far\"); x ~ normal(1e6, 1); }";
    let project = Project::new(&[
        ("m.vmc", model),
        ("good.json", r#"{"x": 1e6}"#),
        ("bad.json", r#"{"x": -1}"#),
        ("none.json", r#"{"z": 1}"#),
    ]);
    for (init, run) in [("good.json", "runs/1"), ("runs/1", "runs/2")] {
        project.run(&format!("m.vmc --seed 1 --init {init}")).exits(0);
        project.assert_moments(run, "x", 1e6, Some(1.0));
    }
    project.run("m.vmc --init bad.json").exits(1).says("x");
    project.run("m.vmc --init none.json").exits(1).says("no initial value");
}

#[test]
fn a_large_summary_fits_a_screen_and_a_closed_pipe_is_no_failure() {
    let model = "parameters { vector[40] a; real b; } model { a ~ normal(0, 1); b ~ normal(0, 1); }";
    let project = Project::new(&[("m.vmc", model)]);
    let done = project.run("m.vmc --seed 1").exits(0).prints("\nb ").prints("17 more");
    assert!(done.output.lines().count() <= 26 && done.output.lines().all(|line| line.len() <= 100));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    Done::from(project.command("summary runs/1").stdout(writer).stderr(Stdio::piped()).output().unwrap()).exits(0);
}

#[test]
fn a_fit_made_in_memory_saves_as_the_command_writes_it() {
    let project = Project::normal();
    project.run("m.vmc --data d.json --seed 1 --output command").exits(0);
    let data = Dataset::from_json(project.read("d.json").into()).unwrap();
    let compiled = Program::parse("m.vmc", NORMAL).unwrap().compile(data, 1).unwrap();
    let fit = sample(&compiled, Asked::default(), 1, None, &mut |_| {}).unwrap();
    fit.save(&Destination::Named { path: project.path("library"), overwrite: false }).unwrap();
    assert!(project.chains("library") == project.chains("command"));
    project.run("compare library command").exits(0);
}

//! Runs what the examples and the tutorial tell users to run.

use std::fs;

use super::{Project, folders_in, in_repository};

#[test]
fn every_example_converges_with_the_sampler_that_it_names() {
    let samplers = [
        ("@sampler(cimh", "cimh"),
        ("@sampler(nuts", "nuts"),
        ("@sampler(ensemble", "ensemble"),
        ("@multimodal", "tempering"),
        ("@nonsmooth", "am"),
        ("@expensive", "acimh"),
        ("@log_concave", "mala"),
    ];
    let mut shown = 0;
    for folder in folders_in("examples").iter().filter(|folder| !folder.ends_with("calibration")) {
        eprintln!("{folder:?}");
        let project = Project::copy_of(folder);
        let data = if folder.join("data.csv").exists() { "data.csv" } else { "data.json" };
        project.run(&format!("model.vmc --data {data} --seed 1")).exits(0).says("Converged").prints("rhat");
        for (_, sampler) in samplers.iter().filter(|(annotation, _)| project.read("model.vmc").contains(annotation)) {
            assert_eq!(project.record("runs/1")["sampler"], *sampler);
            shown += 1;
        }
    }
    assert!(shown >= samplers.len());
}

#[test]
fn the_calibration_examples_simulate_their_data() {
    for folder in folders_in("examples/calibration") {
        let project = Project::copy_of(&folder);
        project.run("model.vmc --data data.json --prior --draws 50 --seed 1").exits(0);
        assert!(project.column("runs/1", "y_rep.1").concat().iter().all(|y| y.is_finite()), "{folder:?}");
    }
}

#[test]
fn the_tutorial_runs() {
    let project = Project::copy_of(&in_repository("examples/seedlings"));
    let tutorial = fs::read_to_string(in_repository("docs/tutorial.md")).unwrap();
    let commands: Vec<&str> = tutorial.lines().filter_map(|line| line.strip_prefix("$ vinemc ")).collect();
    assert!(commands.len() >= 6);
    for command in commands {
        let done = project.run(command).exits(0);
        if command.starts_with("compare") {
            assert!(done.output.lines().nth(1).unwrap().starts_with("runs/sites"), "{}", done.output);
        }
    }
}

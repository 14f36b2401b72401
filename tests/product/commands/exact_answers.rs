//! Holds each program in tests/exact to its expected.json.

use std::panic::catch_unwind;
use std::path::Path;

use serde_json::Value;

use super::{Project, assert_close, folders_in};

#[test]
fn awkward_programs_give_their_exact_answers() {
    check_all("tests/exact/cases");
}

#[test]
fn hard_posteriors_have_their_exact_moments() {
    check_all("tests/exact/targets");
}

fn check_all(path: &str) {
    let mut folders = folders_in(path);
    folders.retain(|folder| catch_unwind(|| check(folder)).inspect_err(|_| eprintln!("in {folder:?}")).is_err());
    assert!(folders.is_empty(), "wrong: {folders:#?}");
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn check(folder: &Path) {
    let project = Project::copy_of(folder);
    let expected: Value = serde_json::from_str(&project.read("expected.json")).unwrap();
    let model = if folder.join("model.vmc").exists() { "model.vmc" } else { "model.stan" };
    let sample = || project.run(&format!("{model} --data data.json --seed 1 --output run"));
    match expected["kind"].as_str().unwrap() {
        "density" => {
            project.write("at.json", expected["points"].to_string());
            let found = project.run(&format!("density {model} --data data.json --at at.json")).exits(0).json();
            let tolerance = expected["tolerance"].as_f64().unwrap_or(1e-8);
            for (index, exact) in items(&expected["log_density"]).iter().enumerate() {
                let point = &found["points"][index];
                assert_all_close(&[point["log_density"].clone()], std::slice::from_ref(exact), tolerance);
                assert_all_close(items(&point["gradient"]), items(&expected["gradient"][index]), tolerance);
            }
        }
        "error" => {
            items(&expected["mentions"]).iter().fold(sample().exits(1), |done, word| done.says(word.as_str().unwrap()));
        }
        _ => {
            let done = sample();
            if expected["may_decline"] == true && done.status == Some(3) {
                return;
            }
            done.exits(0);
            for (name, mean) in expected["mean"].as_object().unwrap() {
                project.assert_moments("run", name, mean.as_f64().unwrap(), expected["sd"][name].as_f64());
            }
        }
    }
}

fn assert_all_close(found: &[Value], exact: &[Value], tolerance: f64) {
    assert_eq!(found.len(), exact.len());
    let exact = || exact.iter().map(|value| value.as_f64().unwrap());
    let scale = exact().map(f64::abs).fold(1.0, f64::max);
    found.iter().zip(exact()).for_each(|(found, exact)| assert_close(found, exact, tolerance * scale));
}

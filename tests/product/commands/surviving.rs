//! Runs that are killed, interrupted or out of disk resume to the draws of an unbroken run.

use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use vinemc::interface::density::Rng;

use super::{BINARY, Done, NORMAL, Project};

const SAMPLERS: [&str; 9] = ["cimh", "nuts", "am", "rwmh", "mala", "ensemble", "tempering", "acimh", "smc"];

fn start(project: &Project, line: &str) -> Child {
    project.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn wait_for(project: &Project, file: &str, child: &mut Child) {
    while !project.path(file).metadata().is_ok_and(|file| file.len() > 0) && child.try_wait().unwrap().is_none() {
        sleep(Duration::from_micros(200));
    }
}

fn signal(child: &Child, name: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", child.id())]).status().unwrap().success());
}

#[track_caller]
fn assert_same_files(project: &Project, run: &str, unbroken: &str) {
    assert!(project.chains(run) == project.chains(unbroken), "{run} differs from {unbroken}");
    assert_eq!(
        project.read(&format!("{run}/chain_1_config.json")),
        project.read(&format!("{unbroken}/chain_1_config.json"))
    );
    for key in ["status", "sampler", "story", "evaluations", "diagnostics"] {
        assert_eq!(project.record(run)[key], project.record(unbroken)[key]);
    }
}

#[test]
fn a_run_killed_at_twenty_random_moments_resumes_to_the_same_bytes() {
    let project = Project::normal();
    let line = "m.vmc --data d.json --seed 1 --sampler nuts --draws 10000";
    let started = Instant::now();
    project.run(&format!("{line} --output whole")).exits(0);
    let (duration, mut rng) = (started.elapsed(), Rng::seed_from_u64(1));
    for run in (0..20).map(|index| format!("killed{index}")) {
        let mut child = start(&project, &format!("{line} --output {run}"));
        wait_for(&project, &format!("{run}/request.json"), &mut child);
        sleep(duration.mul_f64(rng.random()));
        child.kill().unwrap();
        child.wait().unwrap();
        project.run(&format!("resume {run}")).exits(0);
        assert_same_files(&project, &run, "whole");
    }
}

/// Extending writes a checkpoint at once, so this takes each sampler's state through the disk and back.
#[test]
fn every_sampler_extends_a_run_and_resumes_from_a_checkpoint() {
    let project = Project::normal();
    // The chain files must fill the disk before the checkpoint does.
    project.write("m.vmc", NORMAL.replace("real next", "vector[8] padding = rep_vector(mu, 8); real next"));
    for sampler in SAMPLERS {
        let (whole, killed) = (format!("{sampler}_whole"), format!("{sampler}_killed"));
        for run in [&whole, &killed] {
            project.run(&format!("m.vmc --data d.json --seed 1 --sampler {sampler} --output {run}")).exits(0);
        }
        let before = project.column(&whole, "next");
        project.run(&format!("resume {whole} --draws 4000")).exits(0);
        let after = project.column(&whole, "next");
        assert!(after.iter().zip(&before).all(|(after, before)| after.len() == 4000 && after.starts_with(before)));
        project.assert_moments(&whole, "mu", 1.6, Some(0.2_f64.sqrt()));

        out_of_disk(&project, project.chains(&killed)[0].len() * 2, &format!("resume {killed} --draws 4000")).exits(1);
        project.run(&format!("resume {killed}")).exits(0);
        assert_same_files(&project, &killed, &whole);
    }
    project.run("resume nuts_whole --draws 10").exits(1);
    project.run("resume nuts_whole").exits(0).prints("mu");
    assert_same_files(&project, "nuts_whole", "nuts_killed");
}

/// Runs a command whose writes fail beyond about `bytes` a file.
fn out_of_disk(project: &Project, bytes: usize, line: &str) -> Done {
    let script = format!("trap '' XFSZ; ulimit -f {}; exec \"$0\" {line}", bytes / 512);
    Command::new("sh").args(["-c", &script, BINARY]).current_dir(project.path("")).output().unwrap().into()
}

#[test]
fn a_failed_write_is_an_error_and_the_run_resumes() {
    let project = Project::normal();
    project.run("m.vmc --data d.json --seed 1 --output whole").exits(0);
    out_of_disk(&project, 10_000, "m.vmc --data d.json --seed 1 --output full")
        .exits(1)
        .says("cannot write full/chain_");
    assert_eq!(project.record("full")["status"], "failed");

    project.write("m.vmc", NORMAL.replace("normal(0, 1)", "normal(0, 2)"));
    project.run("resume full").exits(1).says("m.vmc has changed");
    project.write("m.vmc", NORMAL);
    let data = project.read("d.json");
    project.write("d.json", data.replace("2.5", "2.6"));
    project.run("resume full").exits(1).says("d.json has changed");
    project.write("d.json", data);

    project.run("resume full").exits(0);
    assert_same_files(&project, "full", "whole");
}

#[test]
fn ctrl_c_leaves_valid_files_and_a_second_writer_is_refused() {
    let project = Project::normal();
    // Slow enough to take many stages, and to be still running when each signal comes.
    project.write("m.vmc", NORMAL.replace("model {", "model { real x = mu; for (i in 1:800) x = sin(x); target += x;"));
    let line = "m.vmc --data d.json --seed 1 --sampler nuts --chains 1 --draws 40000";
    let mut child = start(&project, &format!("{line} --output stopped"));
    wait_for(&project, "stopped/chain_1.csv", &mut child);
    // A checkpoint falls due while the process is held.
    signal(&child, "STOP");
    project.run("resume stopped").exits(1).says("another process");
    project.run(&format!("{line} --output stopped --overwrite")).exits(1).says("another process");
    project.run(&format!("{line} --output whole")).exits(0);
    sleep(Duration::from_secs(1));
    signal(&child, "CONT");
    wait_for(&project, "stopped/checkpoint.bin", &mut child);
    signal(&child, "INT");
    Done::from(child.wait_with_output().unwrap()).exits(130).says("vinemc resume stopped");

    let draws = project.record("stopped")["draws"].as_u64().unwrap() as usize;
    assert!(draws > 0 && project.column("stopped", "next").iter().all(|chain| chain.len() == draws));
    project.run("summary stopped").exits(3).prints("mu").says("has not finished");
    project.run("resume stopped").exits(0);
    assert_same_files(&project, "stopped", "whole");
}

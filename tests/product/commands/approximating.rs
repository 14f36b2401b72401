//! What the command says of a result that is approximate.

use super::Project;

const SIMULATED: &str = "
functions { real noisy_rng(real theta) { return exp(normal_rng(theta, 1)); } }
parameters { real theta; }
model { theta ~ std_normal(); 1.0 ~ noisy(theta); }
";

#[test]
fn the_summary_and_the_record_say_why_a_result_is_approximate() {
    let project = Project::new(&[("m.vmc", SIMULATED)]);
    let caveat = "simulations within a distance of 0.5 of the data count as matches";
    project.run("check m.vmc").exits(0);
    project.run("m.vmc --seed 1 --sampler abc(tolerance=0.5)").exits(0).prints(&format!("Approximate: {caveat}"));
    assert_eq!(project.record("runs/1")["approximate"], caveat);
    project.run("summary runs/1").exits(0).prints(caveat);
    project.run("summary runs/1 --format json").exits(0).says(caveat).json();
    project.run("resume runs/1 --draws 1500").exits(0).prints(caveat);
    project.run("m.vmc --seed 1 --sampler bsl").prints("taken to be normal").says("far from normal");
    project.run("m.vmc --sampler nuts").exits(1).says("use abc or bsl");
}

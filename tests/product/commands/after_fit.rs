//! `summary`, `predict`, `--prior`, `compare`, `optimize`, `report` and `calibrate`.

use std::f64::consts::TAU;

use super::{NORMAL, Project, assert_close, in_repository};

fn fitted() -> Project {
    let project = Project::normal();
    project.run("m.vmc --data d.json --seed 1 --output fit").exits(0);
    project
}

#[test]
fn summary_gives_a_table_csv_or_json() {
    let project = fitted();
    let draws = project.column("fit", "next").concat();
    let rows = project.run("summary fit --format json").exits(0).json();
    assert_eq!(rows[1]["name"], "next");
    assert_close(&rows[1]["mean"], draws.iter().sum::<f64>() / 4000.0, 1e-12);
    project.run("summary fit --format csv --only next").exits(0).prints(&format!("rhat\nnext,{},", rows[1]["mean"]));
    project.run("summary fit").exits(0).prints("ess_bulk");
    project.run("summary fit --only nu").exits(1).says("it has: mu, next");
    project.run("summary .").exits(1).says("not a run folder");
    project.write("fit/chain_2.csv", &project.chains("fit")[1][..5000]);
    project.run("summary fit").exits(1).says("but the run wrote 1000");
}

#[test]
fn a_folder_of_format_1_still_opens() {
    let project = Project::copy_of(&in_repository("tests/fixtures/format_1"));
    let draws = project.column(".", "slope").concat();
    let rows = project.run("summary . --only slope --format json").exits(3).json();
    assert_close(&rows[0]["mean"], draws.iter().sum::<f64>() / draws.len() as f64, 1e-12);
    project.run("summary .").prints("site: 1 = creek");
    project.run("predict .").exits(3).prints("height_rep[1]");
    project.write("run.json", project.read("run.json").replace("\"format\": 1", "\"format\": 2"));
    project.run("summary .").exits(1).says("has format 2");
}

#[test]
fn predictions_and_prior_draws_have_their_exact_moments() {
    let project = fitted();
    project.write("m.vmc", "the run has its own copy");
    project.run("predict fit --output posterior --log-lik").exits(0).prints("y_rep[4]");
    project.assert_moments("posterior", "y_rep.2", 1.6, Some(1.2_f64.sqrt()));
    project.assert_moments("posterior", "log_lik.1", -0.5 * (TAU.ln() + 0.36 + 0.2), None);
    project.run("resume posterior").exits(1).says("cannot be resumed");

    project.write("m.vmc", NORMAL);
    project.run("m.vmc --set N=2 --prior --seed 1 --output prior").exits(0);
    project.assert_moments("prior", "mu", 0.0, Some(1.0));
    project.assert_moments("prior", "y_rep.2", 0.0, Some(2_f64.sqrt()));
    project.write("m.vmc", NORMAL.replace("mu ~ normal(0, 1);", ""));
    project.run("m.vmc --set N=2 --prior").exits(1).says("mu");
}

#[test]
fn new_data_keep_the_fitted_codes_and_need_no_outcome() {
    let model = "
        data { int N; int K; array[N] int<upper=K> g; vector[N] y; real noise; }
        parameters { matrix[K, 2] a; }
        model { to_vector(a) ~ normal(0, 10); for (n in 1:N) y[n] ~ normal(a[g[n], 1], noise); }";
    let project = Project::new(&[
        ("m.vmc", model),
        ("d.csv", "g,y\nb,5\na,-5\nc,9\n"),
        ("new.csv", "g\nc\nb\n"),
        ("odd.csv", "g\nz\n"),
    ]);
    project
        .run("m.vmc --data d.csv --set N=3 --set noise=1 --seed 1 --output fit")
        .exits(0)
        .prints("g: 1 = a, 2 = b, 3 = c");
    assert_eq!(project.record("fit")["labels"]["g"][2], "c");
    project.run("predict fit --data new.csv --output new").exits(0).says("fitted data: noise");
    for (name, y) in [("y_rep.1", 9.0), ("y_rep.2", 5.0)] {
        project.assert_moments("new", name, y / 1.01, Some((1.0 + 1.0 / 1.01_f64).sqrt()));
    }
    project.run("predict fit --data odd.csv").exits(1).says("\"z\"");
}

#[test]
fn compare_agrees_with_exact_leave_one_out() {
    let project = fitted();
    project.write("far.vmc", NORMAL.replace("normal(0, 1)", "normal(-3, 0.2)"));
    project.run("far.vmc --data d.json --seed 1 --output far").exits(0);
    let exact = [1.0, 2.5, 1.5, 3.0].map(|y: f64| -0.5 * ((TAU * 1.25).ln() + (y - (8.0 - y) / 4.0).powi(2) / 1.25));
    let points = project.run("compare fit --pointwise --format json").exits(0).json();
    exact.iter().enumerate().for_each(|(index, &exact)| assert_close(&points[index]["elpd_loo"], exact, 0.07));
    let ranking = project.run("compare far fit --format json").exits(0).json();
    assert_eq!((&ranking[0]["name"], &ranking[0]["elpd_diff"]), (&"fit".into(), &0.0.into()));
    assert_close(&ranking[0]["elpd_loo"], exact.iter().sum(), 0.15);
    assert!(ranking[1]["elpd_diff"].as_f64() < Some(-10.0));
    project.run("m.vmc --set y=[1,2,3,4] --seed 1 --output other").exits(0);
    project.run("compare fit other").exits(1).says("different observations");
}

#[test]
fn optimize_gives_the_mode_and_its_standard_error() {
    let model = "parameters { real<lower=0> x; } transformed parameters { real y = 3 * x; } model { x ~ gamma(5, 2); }";
    let project =
        Project::new(&[("m.vmc", model), ("flat.vmc", "parameters { real a; real b; } model { a ~ normal(0, 1); }")]);
    let rows = project.run("optimize m.vmc --format json").exits(0).json();
    for (found, exact) in [(&rows[0]["mode"], 2.0), (&rows[0]["se"], 1.0), (&rows[1]["se"], 3.0)] {
        assert_close(found, exact, 1e-3);
    }
    assert_close(&project.run("optimize m.vmc --jacobian --format json").exits(0).json()[0]["mode"], 2.5, 1e-3);
    project.run("optimize flat.vmc").exits(3).says("may not be a mode");
}

#[test]
fn the_report_is_self_contained_and_keeps_text_as_text() {
    let project = Project::copy_of(&in_repository("examples/seedlings"));
    project.write("data.csv", project.read("data.csv").replace("creek", "<script>x</script>"));
    project.write("<b>.vmc", project.read("model.vmc") + "// </pre><script>");
    project.run("<b>.vmc --data data.csv --seed 1 --output fit").exits(0);
    project.run("report fit").exits(0).says("fit/report.html");
    let page = project.read("fit/report.html");
    for part in [
        "passed every diagnostic",
        "rank by chain",
        "<h2>Pairs",
        "class='observed'",
        "&lt;script&gt;x",
        "<h1>&lt;b&gt;.vmc",
    ] {
        assert!(page.contains(part), "{part}");
    }
    assert!(["<script", "http", "src=", "NaN"].iter().all(|part| !page.contains(part)));
}

#[test]
fn calibrate_notices_a_simulator_that_does_not_match_its_density() {
    let model = |scale: &str| {
        format!(
            "functions {{ real noisy_lpdf(real y, real mu) {{ return normal_lpdf(y | mu, 0.3); }}
                          real noisy_rng(real mu) {{ return normal_rng(mu, {scale}); }} }}
             data {{ real y; }} parameters {{ real mu; }} model {{ mu ~ normal(0, 1); y ~ noisy(mu); }}"
        )
    };
    let project = Project::new(&[("right.vmc", &model("0.3")), ("wrong.vmc", &model("0.9"))]);
    project.run("calibrate right.vmc --fits 100 --seed 1").exits(0).prints("lp__");
    project.run("calibrate wrong.vmc --fits 100 --seed 1").exits(3).says("not calibrated");
}

#[test]
fn a_periodic_parameter_has_a_circular_summary() {
    let text = "parameters { @periodic real<lower=0, upper=24> hour; } model { target += 50 * cos((hour - 23.8) * pi() / 12); }";
    let project = Project::new(&[("m.vmc", text)]);
    assert_eq!(project.run("m.vmc --seed 1 -o fit").status, Some(0));
    let rows: serde_json::Value = serde_json::from_str(&project.run("summary fit --format json").output).unwrap();
    let hour = rows.as_array().unwrap().iter().find(|row| row["name"] == "hour").unwrap();
    let [mean, mcse, sd] = ["mean", "mcse", "sd"].map(|key| hour[key].as_f64().unwrap());
    assert!((mean - 23.8).abs() < 4.0 * mcse && (sd - 0.543).abs() < 0.03, "{hour}");
}

#[test]
fn compare_shows_the_evidence_of_the_runs_that_have_it() {
    let project = Project::normal();
    for line in ["--sampler smc -o with", "-o without"] {
        assert_eq!(project.run(&format!("m.vmc -d d.json --seed 1 {line}")).status, Some(0));
    }
    let rows: serde_json::Value =
        serde_json::from_str(&project.run("compare with without --format json").output).unwrap();
    let found: Vec<f64> = rows.as_array().unwrap().iter().filter_map(|row| row["log_evidence"].as_f64()).collect();
    assert_eq!(found, [project.record("with")["findings"]["log_evidence"].as_f64().unwrap()]);
}

//! Predictions for new rows use the means and scales of the fitted rows, or are refused.

use super::{Done, Project};

/// Fits a line to `z`, which `blocks` make from the data, and predicts for the last two of the four rows.
fn predict(blocks: &str) -> (Project, Done) {
    let model = format!(
        "functions {{ vector centred(vector v) {{ return v - mean(v); }}
                      real total(row_vector v) {{ return sum(v); }} }}
         data {{ int N; vector[N] x; matrix[N, 2] X; array[N] int g; vector[N] y; }}
         transformed data {{ vector[N] z; {blocks} }}
         parameters {{ real b; }}
         model {{ b ~ normal(0, 1); y ~ normal(b * z, 1); }}
         generated quantities {{ vector[N] seen = z; real centre = mean(x); real top = max(X); }}"
    );
    let fitted = r#"{"x": [9, 0, 1, 2], "X": [[9, 8], [7, 0], [1, 2], [3, 5]], "g": [1, 4, 2, 3], "y": [1, 2, 3, 4]}"#;
    let new = r#"{"x": [1, 2], "X": [[1, 2], [3, 5]], "g": [2, 3]}"#;
    let project = Project::new(&[("m.vmc", &model), ("d.json", fitted), ("new.json", new)]);
    project.run("m.vmc --data d.json --seed 1 --output fit").exits(0);
    let done = project.run("predict fit --data new.json --output new");
    (project, done)
}

#[test]
fn a_row_is_transformed_as_it_was_in_the_fit() {
    for blocks in [
        "z = (x - mean(x)) / sd(x);",
        "vector[N] l = log1p(x); real m = quantile(l, 0.5); for (n in 1:N) z[n] = l[n] - m;",
        "matrix[N, 2] C; for (k in 1:2) C[:, k] = (X[:, k] - mean(X[:, k])) / sd(col(X, k)); z = C[:, 1] + C[:, 2];",
        "array[2] vector[N] A = {x, X[:, 2]}; z = x; for (k in 1:2) z /= variance(A[k]);",
        "for (n in 1:N) z[n] = g[n] - min(g);",
        "for (n in 1:N) { row_vector[2] r = X[n]; z[n] = mean(X[n]) + max(row(X, n)) + sd(r) + total(X[n, :]); }",
        "for (n in 1:N) { real s = 0; z[n] = 0; for (k in 1:2) { s += X[n, k]; z[n] += s; } }",
        "int T = max(g); vector[T] steps = linspaced_vector(T, 1, T); z = steps[g];",
    ] {
        let (project, done) = predict(blocks);
        done.exits(0);
        for (new, fitted) in [("seen.1", "seen.3"), ("seen.2", "seen.4")] {
            let (new, fitted) = (project.column("new", new)[0][0], project.column("fit", fitted)[0][0]);
            assert!((new - fitted).abs() < 1e-12, "{blocks}: {new} for {fitted}");
        }
    }
}

#[test]
fn generated_quantities_keep_only_the_statistics_that_the_fit_used() {
    let (project, done) = predict("z = x - mean(x);");
    done.exits(0).says("taken from the fitted data: mean(x)\n");
    assert_eq!((project.column("new", "centre")[0][0], project.column("new", "top")[0][0]), (3.0, 5.0));
    // z is 6, -3, -2, -1 in the fit, so b is normal(-10 / 51, sqrt(1 / 51)).
    project.assert_moments("new", "y_rep.1", 20.0 / 51.0, Some((1.0 + 4.0 / 51_f64).sqrt()));
}

#[test]
fn other_uses_of_all_the_rows_are_refused_by_name() {
    for (blocks, name) in [
        ("z = centred(x);", "z"),
        ("z = log1p(x); z -= mean(z);", "z"),
        ("real m = sum(x) / N; z = x - m;", "m"),
        ("real m = 0; for (n in 1:N) m += x[n] / N; z = x - m;", "m"),
        ("real m = sum(g) * 1.0 / N; z = x - m;", "m"),
        ("real m = 0; for (n in 1:N) if (x[n] > m) m = x[n]; z = x / m;", "m"),
        ("matrix[N, 2] Q = qr_thin_Q(X); z = Q[:, 1];", "Q"),
    ] {
        let (project, done) = predict(blocks);
        done.exits(1).says(&format!("`{name}` depends on all the rows together"));
        project.run("predict fit --data d.json").exits(0);
    }
}

#[test]
fn a_density_may_pool_its_variate_but_not_its_arguments() {
    for (mean, status) in [("b * (x - mean(x))", 1), ("b * x + 0 * mean(y)", 0)] {
        let model = format!(
            "functions {{ real line_lpdf(vector y, vector x, real b) {{ return normal_lpdf(y | {mean}, 1); }}
                          vector line_rng(vector x, real b) {{ return b * x; }} }}
             data {{ int N; vector[N] x; vector[N] y; }} parameters {{ real b; }} model {{ y ~ line(x, b); }}"
        );
        let project =
            Project::new(&[("m.vmc", &model), ("d.csv", "x,y\n1,2\n3,5\n4,4\n"), ("new.csv", "x,y\n7,0\n9,0\n")]);
        project.run("m.vmc --data d.csv --seed 1 --output fit").exits(0);
        let done = project.run("predict fit --data new.csv").exits(status);
        assert_eq!(done.messages.contains("depends on all the rows together"), status == 1);
    }
}

#[test]
fn the_columns_that_a_fit_set_are_read_from_the_new_file() {
    let model = "data { int N; matrix[N, 2] X; vector[N] y; } parameters { real b; }
        model { y ~ normal(b, 1); } generated quantities { real seen = X[2, 2]; }";
    let project = Project::new(&[
        ("m.vmc", model),
        ("d.csv", "age,dose,weight\n1,2,3\n4,5,6\n"),
        ("new.csv", "age,dose\n1,20\n4,50\n"),
        ("half.csv", "dose\n20\n50\n"),
        ("typo.json", r#"{"x": [[1, 2], [3, 4]]}"#),
    ]);
    project.run("m.vmc --data d.csv --set X=age,dose --set y=weight --seed 1 --output fit").exits(0);
    project.run("predict fit --data new.csv --output new").exits(0);
    assert_eq!(project.column("new", "seen")[0][0], 50.0);
    project.run("predict fit --data half.csv").exits(1).says("no data file has a column \"age\"");
    project.run("predict fit --data typo.json").exits(1).says("none of the model's variables");
}

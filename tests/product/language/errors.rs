//! What the user is told about a bad model.

use super::*;

fn messages(sources: &[&str]) -> String {
    transcript(sources.iter().map(|&source| (source, failure(source, "{}"))))
}

#[test]
fn syntax() {
    let text = messages(&[
        "parameters {\n  real x\n  real y;\n}",
        "model { target += (1 + 2; }",
        "model { target += 1 + ; }",
        "model { target += x[1; }",
        "parameters { real<lower=0 x; }",
        "parameters { real; }",
        "parameters { vectr[3] x; }",
        "parameters { rael<lower=0> x; }",
        "parameters { array[2] double x; }",
        "parameters {\n  real x;\nmodel { }",
        "model { if (1) {\n}",
        "model { } }",
        "paramters { }",
        "transformed parameter { }",
        "model { } data { }",
        "model { for i in 1:3 { } }",
        "model { if (1) ; ; else print(1); }",
        "model { 1 ~ normal; }",
        "model { /* unfinished }",
        "model { print(\"unfinished); }",
        "model { target += 1 \u{2212} 2; }",
        "functions { real f(vector[3] x) { return 1; } }",
        "model { target += 99999999999999999999; }",
        "#include missing.stan",
    ]);
    insta::assert_snapshot!(text);
}

#[test]
fn removed_and_left_out() {
    let text = messages(&[
        "data { real<lower=0> y[3]; vector[2] v[4, 5]; }",
        "transformed data { real x; x <- 2 * 3; }",
        "functions { real[] f(int[,] n) { return {1}; } }",
        "# a comment\nmodel { }",
        "model { increment_log_prob(1); target += normal_log(1, 0, 1) + normal_cdf(1, 0, 1); }",
        "functions { real mine_log(real y) { return y; } } model { 1 ~ mine(); }",
        "data { complex z; }",
        "data { tuple(int, array[2] real) t; }",
        "model { target += get_real(2i); }",
        "model { (a, b) = f(); }",
        "model { target += dae(1) + sum(eigendecompose_sym([[1]])); }",
    ]);
    insta::assert_snapshot!(text);
}

#[test]
fn names_and_types() {
    let text = messages(&[
        "parameters { real sigma; vector[2] v; }\nmodel {\n  sigmma ~ normal(0, 1);\n  v ~ nromal(0, 1);\n  target += v * v + sqr(2);\n}",
        "data { real x; } model { real x; x = 1; }",
        "data { real x; } model { x = 1; for (i in 1:2) i += 1; }",
        "parameters { int k; real y = 1; vector z; real<lwer=0> w; } model { simplex[2] s; }",
        "transformed data { int n = 1.5; vector[2] v = [1, 2]; real x = v[1, 1] + v[0.5]; }",
        "model { 1.5 ~ poisson(1); 1 ~ normal(0); target += normal(1, 0, 1); }",
        "model { target += normal_rng(0, 1); normal_lpdf(1 | 0, 1); break; }",
        "generated quantities { int n = 2; vector[n] v; n ~ poisson(1); target += 1; }",
        "functions { real f(real x) { if (x > 0) return x; } void g() { return 1; } real h_lpdf(int n) { return 0; } }",
        "functions { real f(int a, real b) { return 1; } real f(real a, int b) { return 2; } } model { target += f(1, 1); }",
        "functions { real d_lpdf(real y) { return y; } } model { 1 ~ d() T[0, ]; 1 ~ poisson(1) T[0.5, ]; }",
        "functions { vector f(vector y) { return y; } } model { target += ode_rk45(f, [1]', 0, {1})[1]; }",
        "@multimodel @sampler(nuts, 5) @block(a) model { @summary(f) 1 ~ normal(0, 1); }",
    ]);
    insta::assert_snapshot!(text);
}

#[test]
fn running() {
    let inside = |code: &str| {
        format!(
            "transformed data {{ vector[3] y = [1, -2, 3]'; array[2] int g = {{1, 4}}; }}\nparameters {{ vector[2] b; }}\nmodel {{ {code} }}"
        )
    };
    let sources = [
        "y ~ normal(b, 1);",
        "b ~ normal(y[g], 1);",
        "b[1] ~ normal(0, y);",
        "for (i in 1:3) y[i] ~ lognormal(b[1], 1);",
        "for (i in 1:3) target += b[i];",
        "target += y[2:4];",
        "vector[2] v = y;",
        "matrix[2, 2] m; m[1, 3] = 0;",
        "target += [[1, 2]] * y;",
        "vector[g[1] - 2] v;",
        "target += g[2] %/% (g[1] - 1);",
        "y ~ normal(b[1], 1) T[0, ];",
        "fatal_error(\"b is \", b, \" and g is \", g);",
    ];
    let text = transcript(sources.map(|code| (code, failure(&inside(code), "{}"))));
    insta::assert_snapshot!(text);
}

#[test]
fn a_failure_after_a_solve_keeps_its_message() {
    let text = "functions { vector gap(vector y, real k) { return y - k; } }
        parameters { real k; } model { vector[1] root = solve_newton(gap, [0]', k); target += root[2]; }";
    let message = failure(text, "{}");
    assert!(message.starts_with("error: index 2 is out of range: root has size 1"), "{message}");
}

#[test]
fn only_parameters_reject() {
    let model = model("parameters { real s; } model { if (s > 5) reject(\"s is \", s); 1 ~ normal(0, s); }", "{}");
    let mut evaluator = model.evaluator(Part::Posterior).unwrap();
    for (point, reason) in [(-1.0, "normal_lpdf: the scale s is -1.0"), (6.0, "s is 6.0")] {
        assert_eq!(evaluator.value(&[point]), Ok(f64::NEG_INFINITY));
        assert!(evaluator.rejection(&[point]).unwrap().starts_with(reason));
    }
    assert_eq!(evaluator.rejection(&[1.0]), None);
}

#[test]
fn a_variable_that_nothing_reads_still_rejects() {
    for code in ["vector[2] q = 2 * log1m(p);", "vector[2] q; q = inv_Phi(p);", "real q = log1m(p[2]);"] {
        let model = model(&format!("parameters {{ vector[2] p; }} transformed parameters {{ {code} }}"), "{}");
        let found = [0.5, 1.5].map(|last| density(&model, Part::Posterior, &[0.5, last]));
        assert_eq!(found, [0.0, f64::NEG_INFINITY], "{code}");
    }
}

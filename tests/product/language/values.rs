//! What programs compute.

use vinemc::interface::data::{Values, Variable};

use super::*;

const FUNCTIONS: &str = r#"functions {
  int first_above(vector v, real limit) {
    for (i in 1:rows(v)) { if (v[i] > limit) return i; }
    return 0;
  }
  real odd_sums(real x, int n) {
    real total = 0;
    for (i in 1:n) {
      int j = 0;
      while (1) {
        j += 1;
        if (j > i) break;
        if (j % 2 == 0) continue;
        total += x * j;
        if (total > 20) return total;
      }
      if (i == 4) break;
    }
    return -total;
  }
  vector doubled_unless_positive(vector v) {
    if (rows(v) > 0) { if (v[1] > 0) return v; }
    return append_row(v, v);
  }
  real horner(vector v) { return rows(v) == 0 ? 0 : v[1] + 10 * horner(v[2:]); }
  matrix power(matrix a, int n) { if (n == 1) return a; else return a * power(a, n - 1); }
  int is_even(int n);
  int is_odd(int n) { return n != 0 && is_even(n - 1); }
  int is_even(int n) { return n == 0 || is_odd(n - 1); }
  real kind(int x) { return 1; }
  real kind(real x) { return 2; }
  real kind(array[] real x) { return 3; }
  real log(vector x, real base) { return 7; }
  real slice(array[] real x, int first, int last, real k) { return k * sum(x) + last - first; }
  vector job(vector common, vector own, array[] real x, array[] int n) { return rep_vector(common[1] * own[1] + x[1], n[1]); }
}"#;

/// `v` is (1, 2, 3), `m` is [[1, 2, 3], [4, 5, 6]] and `one` is 1. Each case sets `r`, whose first index is the fastest.
const CASES: &[(&str, &[f64])] = &[
    ("real r = -2 ^ 2 + 2 ^ 3 ^ 2 * one + 7 %/% 2 * 2 + 1_000 + .5e1;", &[1519.0]),
    ("real r = (one + 1) ^ -2 + pow(one + 1, 5) + 4 ^ (one / 2);", &[34.25]),
    ("real r = one > 2 ? 1 : one > 0 ? 2 : 3;", &[2.0]),
    ("int r = (one > 5 && v[9] > 0) + (one < 5 || v[9] > 0) + !0;", &[2.0]),
    ("matrix[2, 2] r = m * m';", &[14.0, 32.0, 32.0, 77.0]),
    ("row_vector[3] r = [1, one] * m;", &[5.0, 7.0, 9.0]),
    ("matrix[2, 2] r = v[2:] * v[:2]';", &[2.0, 3.0, 4.0, 6.0]),
    ("matrix[2, 2] r = m[{2, 1}, 2:3];", &[5.0, 2.0, 6.0, 3.0]),
    ("vector[0] e = v[3:1]; real r = sum(e) + size(e) + prod(e);", &[1.0]),
    ("array[2] vector[2] r = {m, 2 * m}[:, :, 3];", &[3.0, 6.0, 6.0, 12.0]),
    ("vector[3] r = v; r[2:3] = r[1:2];", &[1.0, 1.0, 2.0]),
    ("vector[3] r = v; r[1] = 1; r = r[{3, 1, 2}];", &[3.0, 1.0, 2.0]),
    ("vector[3] r = v; r[{1, 1}] += [10, 20]';", &[21.0, 2.0, 3.0]),
    ("array[3] int r = {2, 3, 1}; r[r] = {7, 8, 9};", &[9.0, 7.0, 8.0]),
    ("vector[3] r = v; r[1] = 2; r /= r[1];", &[1.0, 1.0, 1.5]),
    ("matrix[2, 2] r = m[:, 1:2]; r[1, 1] = 0; r = r'; r *= r;", &[8.0, 10.0, 20.0, 33.0]),
    ("vector[3] w = v; vector[3] r = 2 * w; w[1] = 9; r += w;", &[11.0, 6.0, 9.0]),
    ("array[2] matrix[1, 2] r; r[2][1][2] = one;", &[f64::NAN, f64::NAN, f64::NAN, 1.0]),
    ("vector[size(m)] w; array[2, rows(w) - 5] int r; r[1, 1] = 1;", &[1.0, -2147483648.0]),
    ("array[2] vector[2] r = ordered_constrain({[one, 0]', [5, 0]'});", &[1.0, 5.0, 2.0, 6.0]),
    ("real r = 0; for (x in m) r = 10 * r + x;", &[123456.0]),
    ("vector[3] own = [1, 2, 3]'; real r = 0; for (x in own) { own[3] += x; r += x; }", &[9.0]),
    ("vector[3] own = [1, 2, 3]'; real r = 0; for (x in own[1:3]) { own[3] += x; r += x; }", &[6.0]),
    ("real r = 0; for (n in 1:3) { vector[n] w = v[1:n]; r += sum(w); }", &[10.0]),
    ("int n = 5; real r = 0; for (i in 1:n) { if (v[i] > 1) n -= 1; r += v[i]; }", &[6.0]),
    ("array[1] int n = {1}; real r = 0; for (i in 1:n[1]) { n[1] = 3; if (v[i] == 1) continue; r += v[i]; }", &[5.0]),
    ("array[2] int r = {first_above(v, 1.5), first_above(v, 9)};", &[2.0, 0.0]),
    ("array[2] real r = {odd_sums(one, 9), odd_sums(5 * one, 9)};", &[-10.0, 30.0]),
    ("real r = sum(doubled_unless_positive(v)) + sum(doubled_unless_positive(-v));", &[-6.0]),
    ("real r = horner(v) + is_even(10) + is_even(7);", &[322.0]),
    ("matrix[2, 2] r = power([[one, 1], [1, 0]], 5);", &[8.0, 5.0, 5.0, 3.0]),
    ("array[5] real r = {kind(1), kind(one), kind({1, 2}), log(v, 2), log(one)};", &[1.0, 2.0, 3.0, 7.0, 0.0]),
    ("real r = reduce_sum(slice, to_array_1d(v), 1, 2 * one);", &[14.0]),
    ("vector[3] r = map_rect(job, v, {v[2:2], v[3:3]}, {{10.0}, {20}}, {{1}, {2}});", &[12.0, 23.0, 23.0]),
    ("array[6] real r = to_array_1d(to_array_2d(m));", &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]),
    ("matrix[3, 2] r = to_matrix(to_vector(m), 3, 2, 0);", &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]),
    ("matrix[2, 2] r = append_col(col(m, 3), block(m, 1, 2, 2, 1));", &[3.0, 6.0, 2.0, 5.0]),
    ("row_vector[3] r = append_col(sub_row(m, 2, 2, 2), 0);", &[5.0, 6.0, 0.0]),
    ("array[3] real r = append_array({1}, reverse(tail(to_array_1d(v), 2)));", &[1.0, 3.0, 2.0]),
    ("matrix[2, 2] r = symmetrize_from_lower_tri(add_diag(m[:, :2], v[:2]));", &[2.0, 4.0, 4.0, 7.0]),
    ("vector[2] r = rows_dot_self(diag_post_multiply(m, v));", &[98.0, 440.0]),
    ("array[5] int r = sort_indices_desc(append_row(v, [2, 9]'));", &[5.0, 3.0, 2.0, 4.0, 1.0]),
    ("array[4] real r = {mean(m), variance(m), sd(v), quantile(v, 0.75)};", &[3.5, 3.5, 1.0, 2.5]),
    (
        "array[4] real r = {min(m), max(v[2:1]), max(append_row(0.0 / 0, v)), rank(v, 3)};",
        &[1.0, f64::NEG_INFINITY, f64::NAN, 2.0],
    ),
    ("array[5] int r = append_array(dims({v}), linspaced_int_array(2, 1, 7));", &[1.0, 3.0, 1.0, 1.0, 7.0]),
    ("vector[3] r = cumulative_sum(linspaced_vector(3, 0, one) + one_hot_vector(3, 1));", &[1.0, 1.5, 2.5]),
];

/// Once with values that the compiler knows, and once with values that come from a parameter.
#[test]
fn programs_compute_what_stan_does() {
    let inputs = "vector[3] v = one * [1, 2, 3]'; matrix[2, 3] m = one * [[1, 2, 3], [4, 5, 6]];";
    for (code, expected) in CASES {
        let known = format!("transformed data {{ real one = 1; {inputs} }} parameters {{ real unused; }}");
        for blocks in [known, format!("parameters {{ real one; }} transformed parameters {{ {inputs} }}")] {
            let model = model(&format!("{FUNCTIONS} {blocks} generated quantities {{ {code} }}"), "{}");
            assert_close(&rows(&model.outputs(Some(&["r".into()])).unwrap(), &[1.0], 1)[0], expected, 1e-14, code);
        }
    }
}

/// The gradient is held to central differences, and the value to a second way of writing the same density.
#[test]
fn equivalent_models_have_one_density() {
    const HEAD: &str = "functions {
        real decay_lpdf(real y, real a) { return log(a) - a * y; }
        real decay_lcdf(real y, real a) { return log1m_exp(-a * y); }
        real decay_lccdf(real y, real a) { return -a * y; }
        real decays_lpdf(vector y, vector a) { return sum(log(a) - a .* y); }
        real decays_lccdf(real y, vector a) { return -y * sum(a); }
        void prior_lp(real x) { x ~ normal(0, 2); }
        real total(vector v, real k) { return rows(v) == 0 ? 0 : v[1] * k + total(v[2:], k); }
        vector fall(real t, vector y, real k, array[] int n) { return -k * n[1] * y; }
        vector lagged(real t, vector y, array[] vector past, real k) { return -k * past[1]; }
        real ramp(real x, real xc, real k) { for (i in 1:2) return k * x; }
        vector gap(vector y, real k) { return y .* y .* y - k; }
        real slope(real x, real xc, array[] real k, array[] real r, array[] int n) { return k[1] * x; }
      }
      transformed data { vector[3] y = [0.5, 1, 2]'; array[3] int n = {1, 2, 4}; }
      parameters { real a; real<lower=0> s; }";
    let pairs = [
        ("y ~ normal(a * y, s);", "for (i in 1:3) target += normal_lupdf(y[i] | a * y[i], s);"),
        (
            "y ~ normal(a, s) T[0, 3];",
            "y ~ normal(a, s); target += -3 * log(normal_cdf(3 | a, s) - normal_cdf(0 | a, s));",
        ),
        ("n ~ poisson(s * y) T[1, ];", "n ~ poisson(s * y); target += -log1m_exp(-s * y);"),
        ("n ~ poisson(s) T[1, 4];", "n ~ poisson(s); target += -3 * log(poisson_cdf(4 | s) - exp(-s));"),
        ("y[2] ~ decay(s) T[0.5, ];", "target += log(s) - 0.5 * s;"),
        ("y[2] ~ decay(s) T[, 4];", "target += log(s) - s - log(1 - exp(-4 * s));"),
        ("y ~ decays(s * y) T[0.25, ];", "y - 0.25 ~ exponential(s * y);"),
        ("prior_lp(a); target += target();", "target += 2 * normal_lpdf(a | 0, 2) + log(s);"),
        ("array[2] vector[1] u = {[a]', [s]'}; target += positive_ordered_constrain(u)[2];", "target += exp(s);"),
        ("target += integrate_1d_gauss_kronrod(ramp, 0, a, s);", "target += s * a ^ 2 / 2;"),
        ("target += total(a * y, s);", "target += 3.5 * a * s;"),
        ("for (i in 1:3) target += s ^ y[i];", "target += exp(y * log(s));"),
        (
            "target += ode_rk45_tol(fall, [a]', 0, {1, 2}, 1e-11, 1e-11, 9999, s, n[2:])[2];",
            "target += a * exp(-4 * s);",
        ),
        (
            "target += dde_rk45_tol(lagged, [a]', 0, {0.5}, {1}, 1e-11, 1e-11, 9999, s)[1];",
            "target += a * (1 - s / 2);",
        ),
        ("target += solve_newton_tol(gap, [1]', 1e-3, 1e-13, 99, s);", "target += cbrt(s);"),
        ("target += integrate_1d(slope, 0, a, {s}, {0.0}, n);", "target += s * a ^ 2 / 2;"),
    ];
    for (first, second) in pairs {
        let [model, other] = [first, second].map(|code| model(&format!("{HEAD} model {{ {code} }}"), "{}"));
        let (point, mut gradient) = ([0.7, -0.3], [0.0; 2]);
        let value = model.evaluator(Part::Posterior).unwrap().gradient(&point, &mut gradient).unwrap();
        assert_close(&[value], &[density(&other, Part::Posterior, &point)], 1e-8, first);
        let at = |a: f64, s: f64| density(&other, Part::Posterior, &[point[0] + a, point[1] + s]);
        let slopes = [at(1e-5, 0.0) - at(-1e-5, 0.0), at(0.0, 1e-5) - at(0.0, -1e-5)].map(|change| change / 2e-5);
        assert_close(&gradient, &slopes, 1e-6, first);
    }
}

#[test]
fn unconstraining_undoes_every_transform() {
    let model = model(
        "parameters { real m; real<lower=m> above; array[2] vector<lower=-1, upper=[1, 2]'>[2] box;
           matrix<offset=m, multiplier=2>[2, 3] shifted; array[2] simplex[3] shares; positive_ordered[2] steps;
           sum_to_zero_vector[3] effects; corr_matrix[3] omega; cholesky_factor_cov[3, 2] factor;
           row_stochastic_matrix[2, 3] moves; }",
        "{}",
    );
    let point: Vec<_> = (0..model.facts().dimension).map(|k| (k as f64).sin()).collect();
    let row = &rows(&model.outputs(None).unwrap(), &point, 1)[0];
    let given = Data::from_iter(model.variables().iter().scan(0, |start, variable| {
        let columns = variable.columns();
        let mut named: Vec<_> = columns.iter().zip(&row[*start..]).collect();
        *start += columns.len();
        named.sort_by_key(|(name, _)| *name);
        let values = Values::Reals(named.into_iter().map(|(_, x)| *x).collect());
        let (shape, origin) = (variable.shape.clone(), String::new());
        Some((variable.name.clone(), Variable { shape, values, origin }))
    }));
    let mut found = vec![0.0; point.len()];
    assert!(model.unconstrain(&given, &mut found).unwrap().iter().all(|&is_set| is_set));
    assert_close(&found, &point, 1e-12, "the point");

    let is_set = model.unconstrain(&json(r#"{"above": 1}"#), &mut found).unwrap();
    assert_eq!(is_set[..3], [false, true, false]);
    assert_close(&found[..2], &[0.0, 0.0], 1e-12, "a bound that was not given");
    let error = model.unconstrain(&json(r#"{"m": 2, "above": 1}"#), &mut found).unwrap_err().to_string();
    assert!(error.contains("above is 1.0, but must be at least 2.0"), "{error}");
}

#[test]
fn a_rejected_quantity_leaves_the_parameters() {
    let model = model("parameters { real x; } generated quantities { real<lower=0> copy = x; }", "{}");
    let (outputs, mut row) = (model.outputs(None).unwrap(), [0.0; 2]);
    let why = outputs.evaluator().row(&[-1.0], &mut Rng::seed_from_u64(0), &mut row).unwrap();
    assert_eq!(why.unwrap(), "copy is -1.0, but must be at least 0, its declared bound (model.vmc:1)");
    assert_close(&row, &[-1.0, f64::NAN], 0.0, "the row");
}

#[test]
fn a_count_of_zero_may_have_probability_zero() {
    let text = "data { array[40] int y; } parameters { real<lower=0, upper=1> p; }
        transformed parameters { vector[40] rate = p * to_vector(y); }
        model { for (n in 1:20) y[{n, n + 20}] ~ multinomial([rate[n], 1 - rate[n]]'); y ~ poisson(rate); }";
    let counts = [[0, 1].repeat(10), vec![1; 20]].concat();
    let model = model(text, &format!(r#"{{"y": {counts:?}}}"#));
    let poisson = 30.0 * (0.5f64.ln() - 0.5);
    let expected = 0.25f64.ln() + 10.0 * 0.5f64.ln() + poisson;
    let (mut evaluator, mut gradient) = (model.evaluator(Part::Posterior).unwrap(), [0.0]);
    let found = [evaluator.value(&[0.0]).unwrap(), evaluator.gradient(&[0.0], &mut gradient).unwrap(), gradient[0]];
    assert_close(&found, &[expected, expected, 7.5], 1e-12, "the value, twice, and its slope");
}

#[test]
fn jumps_are_told_from_kinks_and_walls() {
    let has_jump = |code: &str| {
        let text = format!("parameters {{ real x; real<lower=0> s; }} model {{ x ~ normal(0, s); {code} }}");
        model(&text, "{}").facts().jump.is_some()
    };
    for code in [
        "if (x > 0.3) target += 1;",
        "target += floor(s);",
        "target += 2 * step(x - 1);",
        "target += fmod(s, 1);",
        "target += -normal_lpdf(x | 0, s); for (year in 1900:1910) 3 ~ poisson(year < x ? 1 : 4);",
        "for (year in 1:40) 1e4 * year ~ normal(year < 20 + 10 * x ? s : -s, 1);",
        "real v = s; while (v > 1) v /= 2; target += v;",
    ] {
        assert!(has_jump(code), "{code}");
    }
    for code in [
        "target += -fmax(x, 0) - abs(x);",
        "target += abs(x) < 1 ? -x ^ 2 / 2 : 0.5 - abs(x);",
        "if (x < 0) reject(\"negative\");",
        "if (x > 1) target += negative_infinity();",
        "if (x <= 0) target += -1e10; else 1 ~ normal(0, x);",
        "if (x > s) target += -1e10;",
        "for (limit in {0.5, 1}) if (x * s > limit) target += -999999; else 1 ~ normal(x, 1);",
        "target += step(x) * x;",
        "target += s < 100 ? -10 * s : -11 * s;",
        "target += normal_lcdf(x | 0, 1) + log1p_exp(x);",
    ] {
        assert!(!has_jump(code), "{code}");
    }
}

#[test]
fn annotations_become_facts() {
    let text = "parameters { @block(a) real x; real y; @block(a) simplex[3] z; }
        @multimodal @sampler(cimh, prerun = 5e3, quiet = true) model { }";
    let facts = model(text, "{}").facts().clone();
    let request = facts.sampler.unwrap();
    assert_eq!((request.name.as_str(), &request.settings[0]), ("cimh", &("prerun".into(), "5e3".into())));
    assert_eq!((facts.blocks.len(), &facts.blocks[0].coordinates[..]), (1, &[0, 2, 3][..]));
    assert!(facts.multimodal && !facts.has_likelihood);
}

#[test]
fn files_as_people_save_them_read_alike() {
    let clean = "// A model\nparameters {\n  real x; // the mean\n}\nmodel {\n  x ~ normal(1, 2);\n}\n";
    let tree = define(clean).unwrap().syntax_tree();
    for (from, to) in
        [("\n", "\r\n"), ("\n", "\r"), (" ", "\u{A0}"), (" ", "\t"), ("// A", "\u{FEFF}// À"), (";", "\u{200B};")]
    {
        assert_eq!(define(&clean.replace(from, to)).unwrap().syntax_tree(), tree, "{to:?}");
    }
}

#[test]
fn includes_are_spliced_and_blamed() {
    let read = |text: &str| {
        Definition::new("model.vmc", text, &mut |path, _| match path {
            "good.stan" => Ok((path.into(), "real twice(real x) { return 2 * x; } // no line end".into())),
            "bad.stan" => Ok((path.into(), "\n\nreal f() { return y; }".into())),
            _ => Ok((path.into(), "#include loop.stan".into())),
        })
    };
    for directive in [
        "#include good.stan ",
        "#include \"good.stan\"",
        "#include <good.stan>",
        "/* #include x */ #include good.stan\n",
    ] {
        assert!(read(&format!("functions {{ {directive}}} transformed data {{ real x = twice(1); }}")).is_ok());
    }
    let error = |text| read(text).err().unwrap().to_string();
    assert!(error("functions {\n#include bad.stan\n}").contains("bad.stan:3:19"));
    assert!(error("functions {\n#include good.stan\n}\nmodel { z; }").contains("model.vmc:4:9"));
    assert!(error("#include loop.stan").contains("includes itself"));
}

//! Writes random models, with data, that exercise loops, mutation, branches and calls.
//!
//! The data have what real ones do: timestamps, fill values with a weight of 0, and indices that are valid only where
//! they are used. A model may hold `«this¦that»`, two wordings that must mean the same.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::twins::{BOUNDED, TWINS};
use crate::interface::data::{Data, Values, Variable};
use crate::interface::density::Rng;

const HEAD: &str = "
functions {
  real decay(real x, int n) {
    if (n == 0) return x;
    vector[2] kept = [x, n]';
    return 0.5 * sin(decay(x * 0.9, n - 1)) + kept[1] / kept[2];
  }
  vector twice(vector v, int n) { return n == 0 ? v : tanh(twice(v, n - 1)) + 0.1 * v; }
  real kink(real x) { if (x < 0) return 0.3 * x; return log1p(x); }
  matrix by_columns(matrix A) {
    matrix[rows(A), rows(A)] L = rep_matrix(0, rows(A), rows(A));
    for (j in 1:rows(A)) {
      L[j, j] = sqrt(A[j, j] - dot_self(L[j, 1:j - 1]));
      for (i in j + 1:rows(A)) L[i, j] = (A[i, j] - dot_product(L[i, 1:j - 1], L[j, 1:j - 1])) / L[j, j];
    }
    return L;
  }
  real first_above(vector v, real limit) { for (item in v) if (item > limit) return item; return limit; }
}
data {
  int N; int J; int K;
  vector[N] x; vector[N] w; vector[N] y; matrix[N, K] X;
  array[N] int g; array[N] int b; array[N] int c;
  vector[N] stamp; vector[N] filled; array[N] int wild;
}
parameters { real origin; real<lower=0> s; real a; vector[J] u; vector[K] beta; vector[N] z;
";
/// Seconds since 1970, near which `origin` and `stamp` lie.
const EPOCH: f64 = 1.7e9;

pub struct Generator {
    rng: Rng,
    /// The scalars in scope.
    reads: Vec<String>,
    /// The places that can be assigned.
    writes: Vec<String>,
    names: usize,
    /// The last three coordinates are those of `BOUNDED`.
    is_bounded: bool,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let strings = |texts: &[&str]| texts.iter().map(ToString::to_string).collect();
        let reads = strings(&["a", "s", "r", "u[1]", "t[2]", "beta[K]", "0.7", "m[1]", "e"]);
        Self {
            rng: Rng::seed_from_u64(seed),
            reads,
            writes: strings(&["r", "t[2]", "m[1]"]),
            names: 0,
            is_bounded: false,
        }
    }

    fn uniform(&mut self, count: usize) -> Vec<f64> {
        (0..count).map(|_| self.rng.random_range(-1.0..1.0)).collect()
    }

    /// A point, and a direction in which differences keep their digits.
    pub fn point(&mut self, dimension: usize) -> [Vec<f64>; 2] {
        let [mut point, mut direction] = [(); 2].map(|()| self.uniform(dimension));
        (point[0], direction[0]) = (EPOCH - 0.01 * point[0].abs(), 0.0);
        if self.is_bounded {
            point[dimension - 3..].iter_mut().for_each(|x| *x *= 1000.0 * x.abs().powi(3));
        }
        [point, direction]
    }

    pub fn data(&mut self) -> Data {
        let rows = *[2, 7, 33, 130, 301].choose(&mut self.rng).unwrap();
        let (groups, columns) =
            (self.rng.random_range(1..6), *[1, 1, 3, 3, 7, 9, 14, 70].choose(&mut self.rng).unwrap());
        let mut ints = |low, high| (0..rows).map(|_| self.rng.random_range(low..=high)).collect::<Vec<i64>>();
        let (mut group, binary, count, level) = (ints(1, groups), ints(0, 1), ints(0, 3), ints(1, 3));
        if self.rng.random() {
            group.sort_unstable();
        }
        let (fill, bad) = (
            *[-9999.0, 1e20, 9.97e36].choose(&mut self.rng).unwrap(),
            *[0, -1, 1 << 40].choose(&mut self.rng).unwrap(),
        );
        let filled =
            self.uniform(rows).iter().zip(&binary).map(|(&y, &seen)| if seen == 1 { y } else { fill }).collect();
        let wild = binary.iter().map(|&seen| if seen == 1 { self.rng.random_range(1..=2) } else { bad }).collect();
        let stamps = self.uniform(rows).iter().map(|x| EPOCH + 0.01 * x.abs()).collect();
        let size = |n: usize| (vec![], Values::Ints(vec![n as i64]));
        let variables = [
            ("N", size(rows)),
            ("J", size(groups as usize)),
            ("K", size(columns)),
            ("x", (vec![rows], Values::Reals(self.uniform(rows)))),
            ("y", (vec![rows], Values::Reals(self.uniform(rows)))),
            ("w", (vec![rows], Values::Reals(level.iter().map(|&level| level as f64 / 2.0).collect()))),
            ("X", (vec![rows, columns], Values::Reals(self.uniform(rows * columns)))),
            ("stamp", (vec![rows], Values::Reals(stamps))),
            ("filled", (vec![rows], Values::Reals(filled))),
            ("wild", (vec![rows], Values::Ints(wild))),
            ("g", (vec![rows], Values::Ints(group))),
            ("b", (vec![rows], Values::Ints(binary))),
            ("c", (vec![rows], Values::Ints(count))),
        ];
        variables
            .map(|(name, (shape, values))| (name.into(), Variable { shape, values, origin: "generated".into() }))
            .into()
    }

    pub fn model(&mut self) -> String {
        let statements: String = (0..self.rng.random_range(1..5)).map(|_| self.top_statement() + "\n").collect();
        let ending = self.fill(&[
            "y ~ normal(m, s);",
            "y ~ normal(m + r, w * s); b ~ bernoulli_logit(v[g]);",
            "target += r + sum(t) + dot_product(m, x) + dot_self(v);",
            "b ~ bernoulli_logit(m); target += r * d[N];",
            "target += -0.5 * dot_self(y - m);",
        ]);
        let start = self.fill(&["rep_vector(0.5, N)", "rep_vector(0.5, N)", "X * beta", "X * beta", "u[g]", "z"]);
        self.is_bounded = self.rng.random_bool(0.02);
        let [more, first, last] = if self.is_bounded { BOUNDED } else { [""; 3] };
        let locals = "vector[N] d = x; vector[J] v = u; vector[4] t = [a, s, 1, 2]'; real r = a; real e = 0;";
        format!("{HEAD}{more} }}\nmodel {{\nvector[N] m = {start}; {locals} {first}\n{statements}{ending}\n{last} }}\n")
    }

    /// Picks a template, and puts an expression for each `$`, a place for each `#` and statements for each `@`.
    fn fill(&mut self, templates: &[&str]) -> String {
        self.fill_to(templates, 2)
    }

    fn fill_to(&mut self, templates: &[&str], depth: usize) -> String {
        let template = *templates.choose(&mut self.rng).unwrap();
        let expand = |letter| match letter {
            '$' => self.expression(depth),
            '#' => self.writes.choose(&mut self.rng).unwrap().clone(),
            '@' => self.statements(),
            other => other.into(),
        };
        template.chars().map(expand).collect()
    }

    fn expression(&mut self, depth: usize) -> String {
        if depth == 0 || self.rng.random_bool(0.25) {
            // The latest names are the ones that vary by row.
            let from = if self.rng.random_bool(0.7) { self.reads.len().saturating_sub(11) } else { 0 };
            return self.reads[from..].choose(&mut self.rng).unwrap().clone();
        }
        let linear = ["($ + $)", "($ - $)", "($ * $)", "(a * $ + $)", "(-$)", "($ / s)"];
        let curved = [
            "exp(-abs($))",
            "log1p(square($))",
            "inv_logit($)",
            "tanh($)",
            "sin($)",
            "sqrt(1 + square($))",
            "($ / (1 + square($)))",
            "kink($)",
            "log_sum_exp($, $)",
            "fmax($, $ + 0.013)",
            "($ > 0.21 ? $ : $)",
            "pow(s, tanh($))",
        ];
        match self.rng.random_range(0..40) {
            0 => self.fill_to(&["decay($, 2)"], depth - 1),
            1..22 => self.fill_to(&linear, depth - 1),
            _ => self.fill_to(&curved, depth - 1),
        }
    }

    fn top_statement(&mut self) -> String {
        if self.rng.random_bool(0.5) {
            return self.row_loop();
        } else if self.rng.random_bool(0.15) {
            return self.fill(TWINS);
        } else if self.rng.random_bool(0.15) {
            return self.fill(&[
                "m[2:N] = m[1:N - 1];",
                "m[1:N - 1] = m[2:N];",
                "m[2:N] += m[1:N - 1] * $;",
                "m = reverse(m);",
                "{ vector[N] before = m; m[N] = $; d = before; }",
                "{ vector[N] p = X * beta; p[2:N] = p[1:N - 1]; y ~ normal(p, s); }",
            ]);
        }
        self.fill(&[
            "m = X * beta + a;",
            "m = a + u[g] .* x - s * w;",
            "m = 0.1 * cumulative_sum(m + z);",
            "stamp - origin ~ exponential(s);",
            "for (n in 1:N) target += -(stamp[n] - origin) * exp(v[g[n]]) * w[n];",
            "stamp ~ normal(origin, 0.01 * s);",
            "for (n in 1:N) target += b[n] * normal_lpdf(filled[n] | $, s);",
            "for (n in 1:N) target += b[n] * w[n] * normal_lpdf(filled[n] | v[g[n]] + a * x[n], s);",
            "{ array[N] int far = rep_array(1000000000, N); for (n in 1:N) if (s * n > 1e9) target += $ * x[far[n]]; }",
            "r = t[to_int(floor((a > 0 ? 0.3 : 0.4) * 10 - 3)) + 1];",
            "for (n in 1:N) m[n] += ceil((z[n] > 0 ? 0.1 : 0.7) * 10 - 1) * 0.1 * a;",
            "{ vector[2] nil = [0.0, -0.0]'; for (n in 1:N) m[n] += a * atan2(nil[1 + b[n]], -1); }",
            "v = twice(v, 2);",
            "y ~ normal(X * beta + v[g], s);",
            "c ~ poisson_log(a * w + v[g]);",
            "r = log_sum_exp(m + z);",
            "for (n in 2:N) d[n] = 0.5 * d[n - 1] + b[n];",
            "for (j in 1:2) beta ~ multi_normal(rep_vector(r, K), add_diag(beta * beta', s + j));",
            "for (j in 1:2) { vector[K] q = beta * $; m += X * q; r = tanh(m[N]); }",
            "for (j in 1:J) for (n in 1:N) b[n] ~ bernoulli_logit(v[j] * (z[n] - a));",
            "{ int at = 1; for (j in 1:N %/% 4) { segment(y, at, c[j]) ~ normal(segment(m, at, c[j]) + v[g[j]], s); at += c[j]; } }",
            "{ int at = 0; for (n in 1:N) if (b[n]) { at += 1; m[at] = z[n] * $; } }",
            "{ array[J] int seen = rep_array(0, J); for (n in 1:N) { seen[g[n]] += 1; m[n] += v[g[n]] / seen[g[n]]; } }",
            "{ matrix[N, K] M = X * $; for (k in 2:K) M[:, k] += 0.3 * M[:, k - 1]; for (n in 1:N) m[n] += M[n] * beta; }",
            "{ matrix[J, K] B = v * beta'; for (n in 1:N) y[n] ~ normal(dot_product(B[g[n]], X[n]) + m[n], s); }",
            "{ matrix[J, 4] T = rep_matrix(t', J); for (n in 1:N) T[g[n], c[n] + 1] += 0.01 * m[n]; v = T[:, 2] - T[:, 3]; }",
            "{ array[N] vector[4] f; f[1] = t; for (n in 2:N) for (k in 1:4) f[n, k] = log_sum_exp(f[n - 1] * 0.2 * k) + 0.1 * m[n] - 2; t = f[N]; }",
            "for (n in 1:N) { vector[J] lp = log_softmax(v); for (j in 1:J) lp[j] += normal_lpdf(w[n] | u[j], s); target += log_sum_exp(lp); }",
            "for (n in 1:N) c[n] + 1 ~ categorical_logit(t * w[n] + v[g[n]]);",
            "for (n in 3:N) m[n] = 0.3 * m[n - 1] - 0.2 * m[n - 2] + z[n] * tanh(r);",
            "for (n in 1:N - 1) m[N - n] += 0.5 * m[N - n + 1];",
            "for (n in 1:N) for (k in max(1, n - 3):n - 1) m[n] += s * x[k] * exp(-w[k] * s);",
            "for (n in 1:N) target += w[n] * normal_lpdf(y[n] | m[n], s) - b[n] * student_t_lccdf(x[n] | 3 + s, v[g[n]], 2);",
            "for (n in 1:N) target += binomial_lcdf(c[n] | 3, inv_logit(v[g[n]])) + gamma_lccdf(w[n] | s, 1 + b[n]);",
            "for (n in 1:N) y[n] ~ normal(v[g[n]], s) T[-w[n] - 1, ];",
            "v[g] = m * $;",
            "m = reverse(m) + v[g]; t = sort_asc(t + 0.01 * [1, 2, 3, 4]');",
            "{ vector[K] q = beta; m = X * q; q *= s; y ~ normal(m, 1); m += X * q; }",
            "r = first_above(z, 0.83) + max(m + z) + 0.001 * target();",
            "@",
        ])
    }

    fn within(&mut self, reads: &[String], writes: &[String], templates: &[&str]) -> String {
        let before = (self.reads.len(), self.writes.clone());
        self.reads.extend_from_slice(reads);
        // Loops that write only their own row are the ones that the passes rearrange.
        if self.rng.random_bool(0.7) && !writes.is_empty() {
            self.writes.clear();
        }
        self.writes.extend_from_slice(writes);
        let text = self.fill(templates);
        self.reads.truncate(before.0);
        self.writes = before.1;
        text
    }

    fn row_loop(&mut self) -> String {
        let mut reads =
            vec!["x[n]", "w[n]", "u[g[n]]", "u[g[n]]", "z[n]", "m[n]", "b[n]", "d[n]", "own", "pair[1 + b[n]]"];
        let mut writes = vec!["m[n]", "m[n]", "own", "pair[2]"];
        if self.rng.random_bool(0.3) {
            reads.push(["m[n - 1]", "m[N + 1 - n]", "v[g[n]]", "t[c[n] + 1]"].choose(&mut self.rng).unwrap());
            writes.push(["v[g[n]]", "m[n - 1]", "t[c[n] + 1]", "m[n]"].choose(&mut self.rng).unwrap());
        }
        let strings = |texts: Vec<&str>| texts.into_iter().map(String::from).collect::<Vec<_>>();
        let templates = [
            "@",
            "@",
            "y[n] ~ normal($, s);",
            "if (b[n]) { @ } else { @ }",
            "if (c[n] == 1) { @ } @",
            "for (k in 1:c[n]) { @ own += 0.1 * k * $; } @",
            "{ vector[c[n] + 1] q; for (k in 0:c[n]) q[k + 1] = k * $; own = softmax(q)[1]; } @",
            "e += b[n]; @",
            "if (b[n]) target += t[wild[n]] * $ + x[wild[n]];",
            "if (s * n > 1e9) target += exp(a * x[wild[n]]);",
            "if (s * b[n] > 0.6) { own += a * x[wild[n]]; @ }",
            "y[n] ~ normal($, 1.2 + a * $); @",
            "if (z[n] > 0.5) c[n] ~ poisson(1 + a * $); else w[n] ~ gamma(1 + a * $, s);",
            "if (a * $ > 0.9) reject(\"too far\"); @",
            "if (own > 0) target += sqrt(own) * $ + log(own) * w[n];",
            "for (j in 1:J) if (j == g[n] || b[n]) { m[n] += 0.1 * v[j] * $; @ }",
            "if (c[n] == 3) continue; @ if (n > 20 && own > 0.4) break;",
        ];
        let body = self.within(&strings(reads), &strings(writes), &templates);
        format!("for (n in 2:N) {{ real own = a * w[n]; vector[2] pair = [s, z[n]]'; {body} }}")
    }

    fn statements(&mut self) -> String {
        (0..self.rng.random_range(1..3)).map(|_| self.statement()).collect::<Vec<_>>().join(" ")
    }

    fn statement(&mut self) -> String {
        self.names += 1;
        let name = format!("k{}", self.names);
        match self.rng.random_range(0..if self.names < 8 { 12 } else { 9 }) {
            0..4 => self.fill(&[
                "target += $;",
                "target += -square($);",
                "1 ~ bernoulli_logit($);",
                "target += s * $ - log(s);",
            ]),
            4..9 => self.fill(&["# = tanh($);", "# += 0.1 * tanh($);", "# = 0.5 * u[1] + 0.1 * $;"]),
            9 => self.fill(&["if ($ > 0.11) { @ } else { @ }", "if (a > 0) { @ }"]),
            10 => {
                let passes = *[2, 3, 14].choose(&mut self.rng).unwrap();
                format!("for ({name} in 1:{passes}) {{ {} }}", self.within(&[format!("(0.1 * {name})")], &[], &["@"]))
            }
            _ => {
                let body = self.within(std::slice::from_ref(&name), &[], &["@"]);
                format!("{{ real {name} = s; while ({name} > 0.3) {{ {name} *= 0.4; {body} }} }}")
            }
        }
    }
}

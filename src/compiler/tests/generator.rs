//! Writes random models, with data, that exercise loops, mutation, branches and calls.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::shared::data::{Data, Values, Variable};
use crate::shared::density::Rng;

const HEAD: &str = "
functions {
  real decay(real x, int n) {
    if (n == 0) return x;
    vector[2] kept = [x, n]';
    return 0.5 * sin(decay(x * 0.9, n - 1)) + kept[1] / kept[2];
  }
  vector twice(vector v, int n) { return n == 0 ? v : tanh(twice(v, n - 1)) + 0.1 * v; }
  real kink(real x) { if (x < 0) return 0.3 * x; return log1p(x); }
}
data {
  int N; int J; int K;
  vector[N] x; vector[N] w; vector[N] y; matrix[N, K] X;
  array[N] int g; array[N] int b; array[N] int c;
}
parameters { real a; real<lower=0> s; vector[J] u; vector[K] beta; vector[N] z; }
model {
  vector[N] m = rep_vector(0.5, N); vector[N] d = x; vector[J] v = u; vector[4] t = [a, s, 1, 2]';
  real r = a; real e = 0;
";

pub struct Generator {
    rng: Rng,
    /// The scalars in scope.
    reads: Vec<String>,
    /// The places that can be assigned.
    writes: Vec<String>,
    names: usize,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let strings = |texts: &[&str]| texts.iter().map(ToString::to_string).collect();
        let reads = strings(&["a", "s", "r", "u[1]", "t[2]", "beta[K]", "0.7", "m[1]", "e"]);
        Self { rng: Rng::seed_from_u64(seed), reads, writes: strings(&["r", "t[2]", "m[1]"]), names: 0 }
    }

    pub fn point(&mut self, dimension: usize) -> Vec<f64> {
        (0..dimension).map(|_| self.rng.random_range(-1.0..1.0)).collect()
    }

    pub fn data(&mut self) -> Data {
        let rows = *[2, 7, 33, 130, 301].choose(&mut self.rng).unwrap();
        let (groups, columns) = (self.rng.random_range(1..6), *[1, 3, 9].choose(&mut self.rng).unwrap());
        let mut ints = |low, high| (0..rows).map(|_| self.rng.random_range(low..=high)).collect::<Vec<i64>>();
        let (mut group, binary, count, level) = (ints(1, groups), ints(0, 1), ints(0, 3), ints(1, 3));
        if self.rng.random() {
            group.sort_unstable();
        }
        let size = |n: usize| (vec![], Values::Ints(vec![n as i64]));
        let variables = [
            ("N", size(rows)),
            ("J", size(groups as usize)),
            ("K", size(columns)),
            ("x", (vec![rows], Values::Reals(self.point(rows)))),
            ("y", (vec![rows], Values::Reals(self.point(rows)))),
            ("w", (vec![rows], Values::Reals(level.iter().map(|&level| level as f64 / 2.0).collect()))),
            ("X", (vec![rows, columns], Values::Reals(self.point(rows * columns)))),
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
        format!("{HEAD}{statements}{ending}\n}}\n")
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
        if self.rng.random_bool(0.65) {
            return self.row_loop();
        }
        self.fill(&[
            "m = X * beta + a;",
            "m = a + u[g] .* x - s * w;",
            "m = 0.1 * cumulative_sum(m + z);",
            "m[2:N] = m[1:N - 1];",
            "v = twice(v, 2);",
            "y ~ normal(X * beta + v[g], s);",
            "c ~ poisson_log(a * w + v[g]);",
            "r = log_sum_exp(m + z);",
            "for (n in 2:N) d[n] = 0.5 * d[n - 1] + b[n];",
            "for (j in 1:2) beta ~ multi_normal(rep_vector(r, K), add_diag(beta * beta', s + j));",
            "for (j in 1:2) { vector[K] q = beta * $; m += X * q; r = tanh(m[N]); }",
            "for (j in 1:J) for (n in 1:N) b[n] ~ bernoulli_logit(v[j] * (z[n] - a));",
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

//! Statements in two wordings that mean the same. They hold lowering and the library, which the interpreter shares
//! with compiled code, to the language's definition and to identities.

pub const TWINS: &[&str] = &[
    "{ matrix[J, K] B = v * beta'; «for (item in B) r = 0.5 * r + item;¦for (j in 1:J) for (k in 1:K) r = 0.5 * r + B[j, k];» }",
    "{ real q = $; «for (item in t) {¦for (k in 1:4) { real item = t[k];» t[3] = q + t[1]; t[1] = 0.3; r = 0.5 * r + item; } }",
    "{ real q = 40 * tanh($); «w ~ normal(q, 1) T[0.4, 1.6];¦-w ~ normal(-q, 1) T[-1.6, -0.4];» }",
    "{ real q = exp(5 * tanh($)); «w ~ exponential(q) T[0.4, 1.6];¦w - 0.4 ~ exponential(q) T[, 1.2];» }",
    "{ real q = 0.5 + 0.49 * tanh($); target += «log_modified_bessel_first_kind(q - 1, s)¦\
     log_sum_exp(log_modified_bessel_first_kind(q + 1, s), log(2 * q / s) + log_modified_bessel_first_kind(q, s))»; }",
    "{ real q = -expm1(5 + 15 * tanh(2 * $)); target += «q * hypergeometric_2F1(1, 1, 2, q)¦-log1m(q)»; }",
    "{ real q = 2 + tanh($) / 2; target += «log(hypergeometric_3F2([0.3, 0.6, s]', [q, s]', 1))¦\
     lgamma(q) + lgamma(q - 0.9) - lgamma(q - 0.3) - lgamma(q - 0.6)»; }",
    "target += «inc_beta(0, 2, 0.3)¦1» * $;",
    "target += «normal_cdf(w[1] | 0, positive_infinity())¦0.5» * $;",
    "target += «exp_mod_normal_cdf(w[1] | 0, 1e-310, s)¦exponential_cdf(w[1] | s)» * $;",
    "t[1:2] ~ multi_normal_cholesky([a, $]', [[s, «1e-17¦0»], [a, 1]]);",
    "{ real q = 1.2 * tanh($); «¦if (q < -1) reject(q);» target += fmax(log1p(q), -1); }",
    "{ matrix[40, 40] C = add_diag(gp_exp_quad_cov(linspaced_array(40, 0, 1), s, 0.3 * s), 1e-12); \
     target += 1e-7 * dot_self(«cholesky_decompose¦by_columns»(C) * cos(linspaced_vector(40, 1, 4000))); }",
];

/// Three coordinates with bounds, or with the transform written out: their declarations, and the model's first and
/// last statements.
pub const BOUNDED: [&str; 3] = [
    "«real<lower=0, upper=1> p0; vector<lower=-1, upper=1>[2] p1;¦real p0; vector[2] p1;»",
    "«¦target += log_inv_logit(p0) + log1m_inv_logit(p0) + sum(log(2) + log_inv_logit(p1) + log1m_inv_logit(p1));»",
    "«p0 ~ beta(s, 0.1); target += a * log1m(p1[1]) + r * log(1 + p1[2]);¦\
     target += (s - 1) * log_inv_logit(p0) - 0.9 * log1m_inv_logit(p0) - lbeta(s, 0.1); \
     target += a * (log(2) + log1m_inv_logit(p1[1])) + r * (log(2) + log_inv_logit(p1[2]));»",
];

/// The text in its first wording, and in its second if it has one.
pub fn wordings(text: &str) -> Vec<String> {
    let parts: Vec<_> = text.split(['«', '¦', '»']).collect();
    let without =
        |dropped| parts.iter().enumerate().filter(|(at, _)| at % 3 != dropped).map(|(_, &part)| part).collect();
    [2, 1].into_iter().take(parts.len()).map(without).collect()
}

//! Each multivariate `_rng` function against exact moments.

use crate::scalars::{compile, generate};

const DRAWS: usize = 4000;

/// `statistics` and `exact` are row vectors, the first a function of the draw.
fn assert_means(draw: &str, statistics: &str, exact: &str) {
    let text = format!(
        "transformed data {{
           matrix[3, 3] L = [[1, 0, 0], [0.5, 2, 0], [-1, 0.7, 0.6]];
           matrix[3, 3] S = L * L';
           matrix[3, 3] G = [[0.1, 0.6, 0.3], [0.5, 0.5, 0], [0.2, 0.1, 0.7]];
           vector[3] p = [0.2, 0.5, 0.3]';
         }}
         generated quantities {{
           vector[size({exact})] scores;
           {{
             matrix[{DRAWS}, rows(scores)] errors;
             for (i in 1:{DRAWS}) {{ {draw}; errors[i] = {statistics} - {exact}; }}
             for (k in 1:rows(scores)) scores[k] = mean(errors[:, k]) / sd(errors[:, k]) * sqrt({DRAWS});
           }}
         }}"
    );
    let scores = generate(&compile(&text, "{}"), &[]);
    assert!(!scores.is_empty() && scores.iter().all(|score| score.abs() < 4.0), "{draw}: {scores:?}");
}

#[test]
fn vectors_have_their_means_and_covariances() {
    let calls = [
        ("multi_normal_rng(p, S)", "S"),
        ("multi_normal_cholesky_rng({p', p'}, L)[2]", "S"),
        ("multi_normal_prec_rng(p', S)", "inverse(S)"),
        ("multi_student_t_rng(10, {p, p}, S)[1]", "1.25 * S"),
        ("multi_student_t_cholesky_rng(10, p, L)", "1.25 * S"),
        ("dirichlet_rng(4 * p)", "(diag_matrix(p) - p * p') / 5"),
        ("to_vector(multinomial_rng(p, 7)) / 7", "(diag_matrix(p) - p * p') / 7"),
        ("to_vector(multinomial_logit_rng(log(p) + 3, 7)) / 7", "(diag_matrix(p) - p * p') / 7"),
        ("to_vector(dirichlet_multinomial_rng(4 * p, 7)) / 7", "(diag_matrix(p) - p * p') * 11 / 35"),
    ];
    for (call, covariance) in calls {
        let exact = format!("append_col([0, 0, 0], to_row_vector({covariance}))");
        assert_means(&format!("vector[3] x = {call} - p"), "append_col(x', to_row_vector(x * x'))", &exact);
    }
}

#[test]
fn categories_have_their_probabilities() {
    let calls = [
        ("categorical_rng(p)", "p'"),
        ("categorical_logit_rng(log(p) - 800)", "p'"),
        ("ordered_logistic_rng(1, 1 + logit([0.2, 0.7]'))", "p'"),
        ("ordered_probit_rng(1, 1 + inv_Phi([0.2, 0.7]'))", "p'"),
        ("hmm_latent_rng(L, G, p)[2]", "hmm_hidden_state_prob(L, G, p)[:, 2]'"),
    ];
    for (call, probabilities) in calls {
        assert_means(&format!("int k = {call}"), "one_hot_row_vector(3, k)", probabilities);
    }
}

#[test]
fn matrices_have_their_means() {
    let calls = [
        ("wishart_rng(4.5, S)", "4.5 * S"),
        ("inverse(wishart_rng(12, S))", "inverse(S) / 8"),
        ("inv_wishart_rng(12, S)", "S / 8"),
        ("inverse(inv_wishart_rng(4.5, S))", "4.5 * inverse(S)"),
    ];
    for (call, mean) in calls {
        assert_means(&format!("matrix[3, 3] W = {call}"), "to_row_vector(W)", &format!("to_row_vector({mean})"));
    }
    // Every correlation has the variance 1 / (2 eta + K - 1).
    let squares = "square([R[2, 1], R[4, 1], R[3, 2], R[4, 3]])";
    assert_means("matrix[4, 4] R = lkj_corr_rng(4, 1.5)", squares, "rep_row_vector(1.0 / 6, 4)");
}

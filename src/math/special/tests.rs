use super::*;

const AWKWARD: [f64; 14] =
    [f64::NAN, f64::NEG_INFINITY, -1e300, -1e18, -2.5, -1.0, 0.0, 5e-324, 1e-9, 0.5, 3.0, 1e9, 1e300, f64::INFINITY];

#[test]
fn every_function_returns_on_awkward_arguments() {
    for &function in Special::ALL {
        assert_eq!(Special::from_name(function.name()), Some(function));
        let arity = function.arity() as u32;
        for index in 0..AWKWARD.len().pow(arity) {
            let [a, b, c, d] = [0, 1, 2, 3].map(|place| AWKWARD[index / AWKWARD.len().pow(place) % AWKWARD.len()]);
            // Four arguments have too many combinations, and the first is often a part or a side, which takes few values.
            if arity < 4 || a == 0.0 || a == 3.0 {
                std::hint::black_box(function.scalar()(a, b, c, d));
            }
        }
    }
}

#[test]
fn quantiles_invert_distribution_functions() {
    for p in [1e-100, 1e-9, 0.01, 0.3, 0.499_999, 0.5, 0.8, 0.999_999] {
        assert!((normal_cdf(normal_quantile(p)) / p - 1.0).abs() < 1e-12, "{p}");
        for nu in [1.0, 2.5, 5.0, 300.0, 1e12] {
            assert!((student_t_cdf(student_t_quantile(p, nu), nu) / p - 1.0).abs() < 1e-12, "{p} {nu}");
        }
    }
}

#[test]
fn incomplete_functions_match_their_closed_forms() {
    let gamma_p = |a, x| gamma::log_tail_partial(1.0, 0.0, a, x).exp();
    let gamma_q = |a, x| gamma::log_tail_partial(-1.0, 0.0, a, x).exp();
    let incomplete_beta = |a, b, x: f64| beta::log_lower_tail_partial(0.0, a, b, x / (1.0 - x)).exp();
    for x in [1e-6_f64, 0.3, 0.9] {
        assert!((gamma_p(1.0, x) / -(-x).exp_m1() - 1.0).abs() < 1e-14);
        assert!((gamma_q(2.0, 9.0 * x) / ((1.0 + 9.0 * x) * (-9.0 * x).exp()) - 1.0).abs() < 1e-14);
        assert!((incomplete_beta(2.0, 2.0, x) / (x * x * (3.0 - 2.0 * x)) - 1.0).abs() < 1e-14);
    }
}

#[test]
fn slopes_from_densities_match_those_of_the_continued_fractions() {
    let check = |fast: f64, exact: f64| assert!(fast == exact || (fast / exact - 1.0).abs() < 1e-11, "{fast} {exact}");
    let sizes = [1e-3, 0.5, 1.0, 7.0, 40.0, 3e3];
    for a in sizes {
        for x in [0.0, 1e-200, 1e-9, 0.3, 0.99 * a, 2.0 * a, 1e3, 1e18, f64::INFINITY] {
            for side in [1.0, -1.0] {
                let [value, exact] = [0.0, 2.0].map(|part| gamma::log_tail_partial(side, part, a, x));
                check(gamma::log_tail_slope(side, a, x, value - gamma::log_peak(Plain::from(a)).value), exact);
                let [value, exact] = [0.0, 1.0].map(|part| beta::student_log_cdf_partial(part, side * x, 2.0 * a));
                let peak = beta::log_peak(Plain::from(a), 0.5.into()).value;
                check(beta::student_log_cdf_slope(side * x, 2.0 * a, value - peak), exact);
            }
            for b in sizes {
                let [value, exact] = [0.0, 3.0].map(|part| beta::log_lower_tail_partial(part, a, b, x));
                let peak = beta::log_peak(Plain::from(a), b.into()).value;
                check(beta::log_lower_tail_slope(a, b, x, value - peak), exact);
            }
        }
    }
}

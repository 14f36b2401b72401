//! Densities with an unknown constant.

use super::*;

const LATTICE: &str = r#"{"n": 4, "x": [[1, 1, 1, -1], [1, 1, -1, -1], [1, 1, -1, -1], [1, -1, -1, 1]]}"#;

/// An example's text with a wider prior, whose posterior on the small lattice is known by enumeration.
fn lattice(example: &str) -> Model {
    let text = example.replace("#include lattice.vmc", include_str!("../../../examples/autologistic/lattice.vmc"));
    model(&text.replace("upper=0.5", "upper=1"), LATTICE)
}

#[test]
fn every_method_gives_the_posterior_of_a_small_lattice() {
    let exact = lattice(include_str!("../../../examples/autologistic/model.vmc"));
    let gibbs = include_str!("../../../examples/autologistic/gibbs.vmc");
    // An exchange leaps to strong couplings, where Gibbs sweeps take far longer to forget their start.
    let [quick, thorough] = ["1:20", "1:200"].map(|sweeps| lattice(&gibbs.replace("1:10", sweeps)));
    for (model, sampler) in [(&exact, ""), (&quick, ""), (&quick, "mcmh(form=plain)"), (&thorough, "exchange")] {
        let outcome = fit(model, sampler);
        outcome.expect_moments(|point| bounded(point[0], -1.0, 1.0), 0.06785, 0.18787f64.powi(2));
        outcome.expect_moments(|point| bounded(point[1], 0.0, 1.0), 0.26502, 0.15310f64.powi(2));
        assert_eq!(outcome.is_approximate(), !std::ptr::eq(model, &exact));
    }
}

#[test]
fn constants_cancel_in_several_terms_beside_an_ordinary_one() {
    let text = "functions {
          @unnormalized real count_lpmf(int y, real rate) { return y * log(rate) - lgamma(y + 1); }
          int count_rng(real rate) { return poisson_rng(rate); }
        }
        parameters { real<lower=0> rate; }
        model { rate ~ gamma(2, 1); for (y in 4:6) y ~ count(rate); target += count_lpmf(1 | 2 * rate); 2 ~ poisson(rate); }";
    let model = model(text, "{}");
    for sampler in ["exchange", "mcmh", "mcmh(form=plain, samples=200)", "mcmh(samples=40, radius=0.5)"] {
        fit(&model, sampler).expect_moments(|point| point[0].exp(), 20.0 / 7.0, 20.0 / 49.0);
    }
}

//! The expected values are ArviZ 0.23's, on the same series.

use super::*;

/// Uniform numbers from Park and Miller's generator, which is easy to repeat in Python.
fn noise() -> impl Iterator<Item = f64> {
    let states = std::iter::successors(Some(1u64), |state| Some(state * 48271 % 2_147_483_647));
    states.skip(1).map(|state| state as f64 / 2_147_483_647.0)
}

/// Autoregressive chains, each passed through `shape` with its number.
fn series(chains: u32, length: usize, memory: f64, shape: fn(f64, f64) -> f64) -> Vec<Vec<f64>> {
    let mut noise = noise();
    let chain = |chain: u32| {
        let step = |level: &mut f64, uniform: f64| {
            *level = memory * *level + uniform - 0.5;
            Some(shape(*level, chain.into()))
        };
        noise.by_ref().take(length).scan(0.0, step).collect()
    };
    (0..chains).map(chain).collect()
}

fn summary(chains: &[Vec<f64>]) -> Summary {
    summarize(&chains.iter().map(Vec::as_slice).collect::<Vec<_>>(), 1)[0]
}

#[track_caller]
fn assert_close(ours: &[f64], expected: &[f64]) {
    assert!(ours.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-8 * b.abs()), "{ours:?} against {expected:?}");
}

#[test]
fn summaries_match_arviz() {
    let cases = [
        series(4, 1000, 0.0, |x, _| x),
        series(4, 501, 0.9, |x, _| (4.0 * x).exp()),
        series(2, 400, -0.6, |x, _| x),
        series(4, 300, 0.5, |x, _| (4.0 * x).floor()),
        series(3, 200, 0.3, |x, chain| x * (1.0 + chain)),
        series(2, 3000, 0.999, |x, chain| x + 20.0 * chain),
    ];
    #[rustfmt::skip]
    let expected = [
        [0.005777502431, 0.2898412035, 0.00442773927, -0.4535275213, 0.01265941631, 0.4491128906, 4188.107288, 4097.561803, 1.000651294],
        [26.16331899, 153.2117607, 9.142750044, 0.01555308641, 0.8400974193, 86.57009389, 116.5068943, 232.3990443, 1.030434428],
        [-0.001183526555, 0.3621675531, 0.007515091912, -0.5851308212, 0.01029273927, 0.5728338476, 2322.47199, 746.6736541, 0.9986362273],
        [-0.5358333333, 1.383948, 0.06807474956, -3.0, -1.0, 2.0, 406.0332863, 629.2077836, 1.008090644],
        [-0.01951233131, 0.6662224179, 0.0370659005, -1.161956139, -0.02597460163, 1.114504401, 325.0067911, 45.95434501, 1.185348704],
        [13.99865518, 14.55449496, 9.859402189, -2.850510734, 9.64203546, 35.45249997, 2.561718099, 14.19942676, 2.228042168],
    ];
    for (chains, expected) in cases.iter().zip(expected) {
        let Summary { mean, mcse, sd, quantiles: [low, median, high], ess_bulk, ess_tail, rhat } = summary(chains);
        assert_close(&[mean, sd, mcse, low, median, high, ess_bulk, ess_tail, rhat], &expected);
    }
}

#[test]
fn a_wide_table_gives_each_column_its_own_summary() {
    let columns = series(75, 40, 0.2, |x, column| x + column);
    let rows: Vec<f64> = (0..40).flat_map(|row| columns.iter().map(move |column| column[row])).collect();
    let alone: Vec<Summary> = columns.chunks(1).map(summary).collect();
    assert_eq!(summarize(&[&rows], 75), alone);
}

#[test]
fn a_large_value_keeps_its_small_spread() {
    let (plain, shifted) = (series(4, 100, 0.0, |x, _| x), series(4, 100, 0.0, |x, _| 2e6 + 1e-4 * x));
    assert!((summary(&shifted).sd / summary(&plain).sd / 1e-4 - 1.0).abs() < 1e-5);
}

#[test]
fn odd_columns_have_no_diagnostics() {
    for odd in [2.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        assert!(summary(&[vec![2.0, 2.0, odd, 2.0, 2.0, 2.0]]).rhat.is_nan());
    }
    assert_eq!(summary(&[vec![1.0, f64::INFINITY, 3.0, 2.0, 0.0]]).quantiles[1], 2.0);
    assert_eq!(summary(&[vec![7.0]]).mean, 7.0);
}

#[test]
fn smoothed_weights_match_arviz() {
    for (power, efficiency, expected) in
        [(0.3, 1.0, [0.405_042_850_959, -5.131_055_415_068]), (0.9, 0.5, [1.047_882_270_46, -1.523_875_268_591])]
    {
        let mut log_weights: Vec<f64> = noise().take(2000).map(|uniform| -power * uniform.ln()).collect();
        assert_close(&[smooth_weights(&mut log_weights, efficiency), log_weights[0]], &expected);
    }
}

#[test]
fn equal_weights_are_perfect_and_no_weights_are_useless() {
    let equal = WeightQuality::of(&[3.0; 100]);
    assert!(equal.ess_fraction == 1.0 && equal.pareto_k < 0.0);
    assert_eq!(WeightQuality::of(&[f64::NEG_INFINITY; 100]).ess_fraction, 0.0);
}

#[test]
fn geweke_notices_a_chain_that_is_still_settling() {
    let steady = series(1, 2000, 0.5, |x, _| x).remove(0);
    let settling: Vec<f64> = steady.iter().zip(0..).map(|(x, step)| x + 0.997f64.powi(step)).collect();
    assert!(geweke(&steady).abs() < 3.0 && geweke(&settling) > 5.0);
}

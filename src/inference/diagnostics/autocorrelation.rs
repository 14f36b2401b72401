//! R-hat and the effective sample size of chains of equal length (Vehtari et al. 2021), computed as ArviZ does.

use realfft::RealFftPlanner;

use crate::math::simd;

/// Most series lose their memory within a few lags. Past this many, one FFT is cheaper than going on lag by lag.
const DIRECT_LAGS: usize = 500;

/// Chains laid end to end, each centred on its own mean.
pub struct Centred<'a> {
    values: &'a [f64],
    length: usize,
    /// The variance of the chains' means.
    between: f64,
    /// The mean of the chains' variances.
    within: f64,
}

impl<'a> Centred<'a> {
    pub fn new(values: &'a mut [f64], length: usize) -> Self {
        let chains = (values.len() / length) as f64;
        let (mut mean_of_means, mut squares) = (0.0, 0.0);
        for (index, chain) in values.chunks_exact_mut(length).enumerate() {
            let mean = simd::sum(chain) / length as f64;
            chain.iter_mut().for_each(|value| *value -= mean);
            let offset = mean - mean_of_means;
            mean_of_means += offset / (index + 1) as f64;
            squares += offset * (mean - mean_of_means);
        }
        let within = simd::dot(values, values) / (chains * (length - 1) as f64);
        Self { values, length, between: squares / (chains - 1.0).max(1.0), within }
    }

    pub fn rhat(&self) -> f64 {
        (self.pooled_variance() / self.within).sqrt()
    }

    /// By Geyer's initial monotone sequence.
    pub fn ess(&self) -> f64 {
        let (count, variance) = (self.values.len() as f64, self.pooled_variance());
        if variance == 0.0 {
            return count;
        }
        let mut all_lags = None;
        let mut correlation = |lag: usize| {
            let products = match lag {
                ..DIRECT_LAGS => self.chains().map(|chain| simd::dot(&chain[lag..], &chain[..self.length - lag])).sum(),
                _ => all_lags.get_or_insert_with(|| self.lagged_products())[lag],
            };
            1.0 - (self.within - products / count) / variance
        };
        let (mut even, mut odd) = (1.0, correlation(1));
        let (mut lag, mut least_pair, mut sum) = (1, f64::INFINITY, 0.0);
        while lag + 3 < self.length && even + odd > 0.0 {
            least_pair = least_pair.min(even + odd);
            sum += least_pair;
            (even, odd) = (correlation(lag + 1), correlation(lag + 2));
            lag += 2;
        }
        let last = if even + odd >= 0.0 { even } else { even.max(0.0) };
        count / (2.0 * sum - 1.0 + last).max(1.0 / count.log10())
    }

    fn pooled_variance(&self) -> f64 {
        self.within * (self.length - 1) as f64 / self.length as f64 + self.between
    }

    fn chains(&self) -> impl Iterator<Item = &[f64]> {
        self.values.chunks_exact(self.length)
    }

    /// For every lag, the sum over all chains of the products of values that far apart.
    fn lagged_products(&self) -> Vec<f64> {
        let size = (2 * self.length).next_power_of_two();
        let mut planner = RealFftPlanner::new();
        let (forward, inverse) = (planner.plan_fft_forward(size), planner.plan_fft_inverse(size));
        let (mut padded, mut spectrum) = (vec![0.0; size], forward.make_output_vec());
        let mut power = inverse.make_input_vec();
        for chain in self.chains() {
            padded.fill(0.0);
            padded[..self.length].copy_from_slice(chain);
            forward.process(&mut padded, &mut spectrum).expect("the buffers fit the plan");
            power.iter_mut().zip(&spectrum).for_each(|(sum, term)| sum.re += term.norm_sqr() / size as f64);
        }
        inverse.process(&mut power, &mut padded).expect("the buffers fit the plan");
        padded
    }
}

/// Geweke's z-score for the means of a chain's first tenth and last half being equal. NaN under 40 draws.
pub fn geweke(chain: &[f64]) -> f64 {
    if chain.len() < 40 {
        return f64::NAN;
    }
    let mean_and_error = |part: &[f64]| {
        let mut copy = part.to_vec();
        let centred = Centred::new(&mut copy, part.len());
        (simd::sum(part) / part.len() as f64, centred.within / centred.ess())
    };
    let (early, late) = (mean_and_error(&chain[..chain.len() / 10]), mean_and_error(&chain[chain.len() / 2..]));
    (early.0 - late.0) / (early.1 + late.1).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fft_agrees_with_direct_sums() {
        let mut values: Vec<f64> = (0..60).map(|index| f64::from(index * index % 17)).collect();
        let centred = Centred::new(&mut values, 30);
        for (lag, fast) in centred.lagged_products().into_iter().take(30).enumerate() {
            let direct: f64 = centred.chains().map(|chain| simd::dot(&chain[lag..], &chain[..30 - lag])).sum();
            assert!((fast - direct).abs() < 1e-9, "lag {lag}: {fast} against {direct}");
        }
    }
}

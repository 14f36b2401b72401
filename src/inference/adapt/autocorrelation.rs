//! How much the slowest coordinate remembers of where it was, estimated from few jumps in many dimensions.

use crate::math::simd::axpy;

/// Sums over pairs of points, for each coordinate.
pub struct Jumps {
    products: Vec<f64>,
    squares: Vec<f64>,
    accepted: f64,
    count: f64,
}

impl Jumps {
    pub fn new(dimension: usize) -> Self {
        Self { products: vec![0.0; dimension], squares: vec![0.0; dimension], accepted: 0.0, count: 0.0 }
    }

    /// A jump that is made with probability `acceptance`.
    pub fn add(&mut self, from: &[f64], to: &[f64], means: &[f64], acceptance: f64) {
        self.count += 1.0;
        if acceptance == 0.0 {
            return;
        }
        self.accepted += acceptance;
        let sums = self.products.iter_mut().zip(&mut self.squares);
        for ((product, square), ((from, to), mean)) in sums.zip(from.iter().zip(to).zip(means)) {
            let (from, to) = (from - mean, to - mean);
            *product += acceptance * from * to;
            *square += acceptance * 0.5 * (from * from + to * to);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        axpy(1.0, &other.products, &mut self.products);
        axpy(1.0, &other.squares, &mut self.squares);
        (self.accepted, self.count) = (self.accepted + other.accepted, self.count + other.count);
    }

    pub fn count(&self) -> f64 {
        self.count
    }

    /// The greatest autocorrelation, or zero, after allowing for the noise in the greatest of many.
    pub fn correlation(&self) -> f64 {
        self.denoised(self.correlations().fold(0.0, f64::max))
    }

    /// The greatest autocorrelation of a coordinate or of its size, counting the jumps that are not made.
    pub fn persistence(&self) -> f64 {
        let typical = self.correlations().sum::<f64>() / self.products.len() as f64;
        let mirrored = self.denoised(self.correlations().fold(0.0, |most, correlation| most.max(-correlation)));
        let moved = self.correlation().max(typical).max(mirrored.max(-typical).powi(2));
        (1.0 - self.accepted / self.count * (1.0 - moved)).min(0.999)
    }

    fn correlations(&self) -> impl Iterator<Item = f64> {
        self.products.iter().zip(&self.squares).map(|(product, square)| (product / square).min(0.9999))
    }

    fn denoised(&self, greatest: f64) -> f64 {
        let noise = (1.5 * (self.products.len() as f64).ln() / self.accepted.max(1.0)).sqrt();
        (greatest.min(0.9999).atanh() - noise).tanh().max(0.0)
    }
}

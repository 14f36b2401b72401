//! Vectors of whole, aligned cache lines, which SIMD kernels pass over without a remainder.

use std::ops::{Deref, DerefMut};

use crate::math::simd::dynamics::WIDEST;

/// Values, then zeros up to a multiple of `WIDEST`.
pub struct Padded {
    storage: Vec<f64>,
    /// Where in `storage` the first cache line starts. It ends with the last.
    start: usize,
}

impl Padded {
    pub fn zeros(length: usize) -> Self {
        let length = length.next_multiple_of(WIDEST);
        let mut storage = vec![0.0; length + WIDEST];
        let start = storage.as_ptr().align_offset(size_of::<[f64; WIDEST]>()).min(WIDEST);
        storage.truncate(start + length);
        Self { storage, start }
    }

    pub fn new(values: &[f64]) -> Self {
        let mut padded = Self::zeros(values.len());
        padded[..values.len()].copy_from_slice(values);
        padded
    }
}

impl Clone for Padded {
    fn clone(&self) -> Self {
        Self::new(self)
    }
}

impl Deref for Padded {
    type Target = [f64];

    #[inline]
    fn deref(&self) -> &[f64] {
        &self.storage[self.start..]
    }
}

impl DerefMut for Padded {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.storage[self.start..]
    }
}

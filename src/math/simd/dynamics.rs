//! The passes of a Hamiltonian step. All slices have the same length, which is a multiple of `WIDEST`.

use super::lanes::{Instructions, Lanes};

/// The most numbers that a register holds.
pub const WIDEST: usize = 8;

#[inline(always)]
fn load<S: Instructions>(simd: S, values: &[f64], start: usize) -> Lanes<S, 1> {
    Lanes::load(simd, &values[start..], S::F64_LANES)
}

dispatched! {
    /// From an offset, a momentum and a force, lets the force act for `times[0]` and the offset drift for `times[1]`.
    /// Writes the new offset and momentum, and the point `origin + scales * offset`.
    pub fn drift[simd](from: [&[f64]; 3], times: [f64; 2], origin: &[f64], scales: &[f64], to: [&mut [f64]; 3]) {
        let ([offsets, momenta, forces], [new_offsets, new_momenta, point]) = (from, to);
        for start in (0..point.len()).step_by(S::F64_LANES) {
            let momentum = load(simd, forces, start).mul_add(times[0], load(simd, momenta, start));
            let offset = momentum.mul_add(times[1], load(simd, offsets, start));
            let placed = offset.mul_add(load(simd, scales, start), load(simd, origin, start));
            momentum.store(&mut new_momenta[start..], S::F64_LANES);
            offset.store(&mut new_offsets[start..], S::F64_LANES);
            placed.store(&mut point[start..], S::F64_LANES);
        }
    }
}

dispatched! {
    /// Writes the force `scales * gradient + correction`, lets it act for `time`, and returns the kinetic energy.
    pub fn kick[simd](from: [&[f64]; 3], time: f64, forces: &mut [f64], momenta: &mut [f64]) -> f64 {
        let ([scales, gradient, correction], mut squares) = (from, Lanes::<S, 1>::splat(simd, 0.0));
        for start in (0..forces.len()).step_by(S::F64_LANES) {
            let force = load(simd, gradient, start).mul_add(load(simd, scales, start), load(simd, correction, start));
            let momentum = force.mul_add(time, load(simd, momenta, start));
            squares = momentum.mul_add(momentum, squares);
            force.store(&mut forces[start..], S::F64_LANES);
            momentum.store(&mut momenta[start..], S::F64_LANES);
        }
        0.5 * squares.sum()
    }
}

dispatched! {
    /// Each of two momenta, along the line from the first offset to the second.
    pub fn along_span[simd](offsets: [&[f64]; 2], momenta: [&[f64]; 2]) -> [f64; 2] {
        let [mut first, mut second] = [Lanes::<S, 1>::splat(simd, 0.0); 2];
        for start in (0..offsets[0].len()).step_by(S::F64_LANES) {
            let span = load(simd, offsets[1], start) - load(simd, offsets[0], start);
            first = span.mul_add(load(simd, momenta[0], start), first);
            second = span.mul_add(load(simd, momenta[1], start), second);
        }
        [first.sum(), second.sum()]
    }
}

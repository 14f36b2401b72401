//! Kernels over slices, written once and run on the widest instructions that the processor has.

/// Defines a function whose body is compiled for each instruction set, with `$simd` bound to it.
/// Whatever the body calls must be `#[inline(always)]`, or it loses the instructions.
macro_rules! dispatched {
    ($(#[$note:meta])* $visibility:vis fn $name:ident[$simd:ident]($($argument:ident: $ty:ty),*) $(-> $result:ty)? $body:block) => {
        $(#[$note])*
        $visibility fn $name($($argument: $ty),*) $(-> $result)? {
            #[inline(always)]
            fn body<S: Instructions>($simd: S, $($argument: $ty),*) $(-> $result)? $body

            #[inline(never)]
            fn portable($($argument: $ty),*) $(-> $result)? {
                body(pulp::Scalar, $($argument),*)
            }

            match super::lanes::best() {
                #[cfg(target_arch = "x86_64")]
                pulp::Arch::V4(simd) => simd.vectorize(super::once(#[inline(always)] || body(simd, $($argument),*))),
                #[cfg(target_arch = "x86_64")]
                pulp::Arch::V3(simd) => simd.vectorize(super::once(#[inline(always)] || body(simd, $($argument),*))),
                #[cfg(target_arch = "aarch64")]
                pulp::Arch::Neon(simd) => simd.vectorize(super::once(#[inline(always)] || body(simd, $($argument),*))),
                _ => portable($($argument),*),
            }
        }
    };
}

/// Any other kind of closure is called through a shim, which the optimiser may decline to inline.
#[inline(always)]
fn once<T, F: FnOnce() -> T>(closure: F) -> F {
    closure
}

/// Lets the compiler use 256-bit registers for the plain loops that it inlines into `work`. The results are the same.
#[inline(always)]
pub fn with_wide_registers<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = pulp::x86::V3::try_new() {
        return simd.vectorize(work);
    }
    work()
}

/// faer's assembly leaves the upper halves of the vector registers in use. Until they are cleared, Intel processors
/// run the older kind of vector instruction, which compiled models and the C library have, many times slower.
#[inline]
pub fn clear_upper_halves() {
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = pulp::x86::V3::try_new() {
        simd.vectorize(
            #[inline(always)]
            || simd.avx._mm256_zeroupper(),
        );
    }
}

/// Keeps the compiler from merging this load with its neighbours. A wide load of numbers that were just stored one
/// at a time must wait for them to reach the cache.
#[inline(always)]
pub fn load_singly(number: &f64) -> f64 {
    // SAFETY: a reference is valid to read.
    unsafe { std::ptr::read_volatile(number) }
}

mod coefficients;
pub mod dynamics;
mod functions;
mod lanes;
mod linear;
#[cfg(test)]
mod tests;

pub use functions::{digamma, erfc, exp, expm1, lgamma, log, log_phi, log1p, tanh};
pub use linear::{
    Strided, Update, axpy, cholesky, dot, matrix_vector, product, rotate, solve_from_right, sum,
    transposed_matrix_vector, transposed_product,
};

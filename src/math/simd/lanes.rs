//! Several SIMD registers that act as one number, so that their dependency chains overlap.

use std::ops::{Add, Div, Mul, Neg, Sub};

use pulp::{Arch, Simd, bytemuck};

/// Adding this to a small real rounds it to a whole number, which lands in the low bits.
pub const ROUNDER: f64 = 6_755_399_441_055_744.0;

#[cfg(test)]
thread_local! {
    pub static FORCED: std::cell::Cell<Option<Arch>> = const { std::cell::Cell::new(None) };
}

#[inline(always)]
pub fn best() -> Arch {
    #[cfg(test)]
    if let Some(arch) = FORCED.get() {
        return arch;
    }
    Arch::new()
}

/// What pulp lacks, or what one instruction set does much better than pulp's general form.
pub trait Instructions: Simd {
    #[inline(always)]
    fn load_short(self, slice: &[f64]) -> Self::f64s {
        self.partial_load_f64s(slice)
    }

    #[inline(always)]
    fn store_short(self, slice: &mut [f64], values: Self::f64s) {
        self.partial_store_f64s(slice, values);
    }

    #[inline(always)]
    fn all(self, mask: Self::m64s) -> bool {
        self.reduce_sum_f64s(self.select_f64s(mask, self.splat_f64s(0.0), self.splat_f64s(1.0))) == 0.0
    }

    /// Shifts the lowest bits into the exponent field.
    #[inline(always)]
    fn bits_up(self, mut x: Self::f64s) -> Self::f64s {
        for bits in bytemuck::cast_slice_mut::<_, u64>(std::slice::from_mut(&mut x)) {
            *bits <<= 52;
        }
        x
    }

    /// Shifts the exponent field into the lowest bits.
    #[inline(always)]
    fn bits_down(self, mut x: Self::f64s) -> Self::f64s {
        for bits in bytemuck::cast_slice_mut::<_, u64>(std::slice::from_mut(&mut x)) {
            *bits >>= 52;
        }
        x
    }

    /// `x * 2^k` for whole `k` within ±2000, in two steps so that overflow and underflow round properly.
    #[inline(always)]
    fn scale(self, x: Self::f64s, k: Self::f64s) -> Self::f64s {
        let half = self.mul_add_e_f64s(k, self.splat_f64s(0.5), self.splat_f64s(ROUNDER + 1023.0));
        let rest = self.add_f64s(k, self.sub_f64s(self.splat_f64s(2.0 * (ROUNDER + 1023.0)), half));
        self.mul_f64s(self.mul_f64s(x, self.bits_up(half)), self.bits_up(rest))
    }
}

impl Instructions for pulp::Scalar {}

#[cfg(target_arch = "aarch64")]
impl Instructions for pulp::aarch64::Neon {}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use pulp::cast;
    use pulp::x86::{V3, V4};

    use super::Instructions;

    impl Instructions for V3 {
        #[inline(always)]
        fn all(self, mask: Self::m64s) -> bool {
            self.avx._mm256_movemask_pd(cast(mask)) == 0b1111
        }

        #[inline(always)]
        fn bits_up(self, x: Self::f64s) -> Self::f64s {
            cast(self.avx2._mm256_slli_epi64::<52>(cast(x)))
        }

        #[inline(always)]
        fn bits_down(self, x: Self::f64s) -> Self::f64s {
            cast(self.avx2._mm256_srli_epi64::<52>(cast(x)))
        }
    }

    #[inline(always)]
    fn first_lanes(count: usize) -> u8 {
        ((1u32 << count.min(8)) - 1) as u8
    }

    impl Instructions for V4 {
        #[inline(always)]
        fn load_short(self, slice: &[f64]) -> Self::f64s {
            // SAFETY: the mask covers only elements of the slice.
            cast(unsafe { self.avx512f._mm512_maskz_loadu_pd(first_lanes(slice.len()), slice.as_ptr()) })
        }

        #[inline(always)]
        fn store_short(self, slice: &mut [f64], values: Self::f64s) {
            // SAFETY: the mask covers only elements of the slice.
            unsafe { self.avx512f._mm512_mask_storeu_pd(slice.as_mut_ptr(), first_lanes(slice.len()), cast(values)) }
        }

        #[inline(always)]
        fn all(self, mask: Self::m64s) -> bool {
            mask.0 == u8::MAX
        }

        #[inline(always)]
        fn bits_up(self, x: Self::f64s) -> Self::f64s {
            cast(self.avx512f._mm512_slli_epi64::<52>(cast(x)))
        }

        #[inline(always)]
        fn bits_down(self, x: Self::f64s) -> Self::f64s {
            cast(self.avx512f._mm512_srli_epi64::<52>(cast(x)))
        }

        #[inline(always)]
        fn scale(self, x: Self::f64s, k: Self::f64s) -> Self::f64s {
            cast(self.avx512f._mm512_scalef_pd(cast(x), cast(k)))
        }
    }
}

/// `N` registers of reals.
#[derive(Clone, Copy)]
pub struct Lanes<S: Instructions, const N: usize> {
    simd: S,
    parts: [S::f64s; N],
}

#[derive(Clone, Copy)]
pub struct Mask<S: Instructions, const N: usize> {
    simd: S,
    parts: [S::m64s; N],
}

/// Lanes, or a constant that fills them.
pub trait Operand<S: Instructions, const N: usize>: Copy {
    fn part(self, simd: S, index: usize) -> S::f64s;
}

impl<S: Instructions, const N: usize> Operand<S, N> for f64 {
    #[inline(always)]
    fn part(self, simd: S, _: usize) -> S::f64s {
        simd.splat_f64s(self)
    }
}

impl<S: Instructions, const N: usize> Operand<S, N> for Lanes<S, N> {
    #[inline(always)]
    fn part(self, _: S, index: usize) -> S::f64s {
        self.parts[index]
    }
}

/// Applies an instruction to each register. A closure here might be compiled without the instruction set.
macro_rules! each {
    ($kind:ident, $this:ident.$instruction:ident($($operand:ident),*)) => {{
        let simd = $this.simd;
        let mut parts = [simd.$instruction($this.parts[0], $($operand.part(simd, 0)),*); N];
        for (index, part) in parts.iter_mut().enumerate().skip(1) {
            *part = simd.$instruction($this.parts[index], $($operand.part(simd, index)),*);
        }
        $kind { simd, parts }
    }};
}

macro_rules! methods {
    ($($(#[$note:meta])* $name:ident($($operand:ident),*) -> $kind:ident = $instruction:ident;)+) => {$(
        $(#[$note])*
        #[inline(always)]
        pub fn $name(self, $($operand: impl Operand<S, N>),*) -> $kind<S, N> {
            each!($kind, self.$instruction($($operand),*))
        }
    )+};
}

impl<S: Instructions, const N: usize> Lanes<S, N> {
    pub const COUNT: usize = N * S::F64_LANES;

    methods! {
        /// Fused where the processor can.
        mul_add(factor, term) -> Lanes = mul_add_e_f64s;
        /// Always rounded once.
        exact_mul_add(factor, term) -> Lanes = mul_add_f64s;
        abs() -> Lanes = abs_f64s;
        and(bits) -> Lanes = and_f64s;
        or(bits) -> Lanes = or_f64s;
        bits_up() -> Lanes = bits_up;
        bits_down() -> Lanes = bits_down;
        scale(power) -> Lanes = scale;
        below(limit) -> Mask = less_than_f64s;
        above(limit) -> Mask = greater_than_f64s;
    }

    #[inline(always)]
    pub fn splat(simd: S, value: f64) -> Self {
        Self { simd, parts: [simd.splat_f64s(value); N] }
    }

    #[inline(always)]
    pub fn constant(self, value: f64) -> Self {
        Self::splat(self.simd, value)
    }

    /// Reads the first `count` elements, which must reach into the last register. Other lanes are zero.
    #[inline(always)]
    pub fn load(simd: S, slice: &[f64], count: usize) -> Self {
        let (whole, last) = slice[..count].split_at((N - 1) * S::F64_LANES);
        let mut parts = [if count == Self::COUNT { S::as_simd_f64s(last).0[0] } else { simd.load_short(last) }; N];
        parts[..N - 1].copy_from_slice(S::as_simd_f64s(whole).0);
        Self { simd, parts }
    }

    /// The inverse of `load`.
    #[inline(always)]
    pub fn store(self, slice: &mut [f64], count: usize) {
        let (whole, last) = slice[..count].split_at_mut((N - 1) * S::F64_LANES);
        S::as_mut_simd_f64s(whole).0.copy_from_slice(&self.parts[..N - 1]);
        if count == Self::COUNT {
            S::as_mut_simd_f64s(last).0[0] = self.parts[N - 1];
        } else {
            self.simd.store_short(last, self.parts[N - 1]);
        }
    }

    /// Replaces the zeros that `load` put after `count` elements.
    #[inline(always)]
    pub fn padded(self, count: usize, value: f64) -> Self {
        if count == Self::COUNT {
            return self;
        }
        Self::load(self.simd, &[1.0; 8], count).above(0.0).select(self, value)
    }

    /// Adds the registers together.
    #[inline(always)]
    pub fn folded(self) -> Lanes<S, 1> {
        let mut total = self.parts[0];
        for &part in &self.parts[1..] {
            total = self.simd.add_f64s(total, part);
        }
        Lanes { simd: self.simd, parts: [total] }
    }

    #[inline(always)]
    pub fn sum(self) -> f64 {
        self.simd.reduce_sum_f64s(self.folded().parts[0])
    }

    /// Adds to the bits as to an integer.
    #[inline(always)]
    pub fn add_bits(mut self, bits: u64) -> Self {
        for part in &mut self.parts {
            *part = pulp::cast(self.simd.add_u64s(pulp::cast(*part), self.simd.splat_u64s(bits)));
        }
        self
    }

    /// Keeps NaN.
    #[inline(always)]
    pub fn at_most(self, limit: f64) -> Self {
        self.above(limit).select(limit, self)
    }

    /// Keeps NaN.
    #[inline(always)]
    pub fn at_least(self, limit: f64) -> Self {
        self.below(limit).select(limit, self)
    }

    /// Sums the even and the odd powers apart, which halves the latency of Horner's rule.
    #[inline(always)]
    pub fn polynomial<const TERMS: usize>(self, coefficients: [f64; TERMS]) -> Self {
        let square = self * self;
        let mut sums = [self.constant(coefficients[TERMS - 1]); 2];
        sums[TERMS % 2] = self.constant(coefficients[TERMS - 2]);
        for power in (0..TERMS - 2).rev() {
            sums[power % 2] = sums[power % 2].mul_add(square, coefficients[power]);
        }
        sums[1].mul_add(self, sums[0])
    }
}

impl<S: Instructions, const N: usize> Mask<S, N> {
    #[inline(always)]
    pub fn select(self, yes: impl Operand<S, N>, no: impl Operand<S, N>) -> Lanes<S, N> {
        each!(Lanes, self.select_f64s(yes, no))
    }

    #[inline(always)]
    pub fn all(self) -> bool {
        let mut every = self.parts[0];
        for &part in &self.parts[1..] {
            every = self.simd.and_m64s(every, part);
        }
        self.simd.all(every)
    }
}

macro_rules! operators {
    ($($operator:ident $name:ident $instruction:ident;)+) => {$(
        impl<S: Instructions, const N: usize, T: Operand<S, N>> $operator<T> for Lanes<S, N> {
            type Output = Self;

            #[inline(always)]
            fn $name(self, other: T) -> Self {
                each!(Lanes, self.$instruction(other))
            }
        }
    )+};
}

operators! {
    Add add add_f64s;
    Sub sub sub_f64s;
    Mul mul mul_f64s;
    Div div div_f64s;
}

impl<S: Instructions, const N: usize> Neg for Lanes<S, N> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        each!(Lanes, self.neg_f64s())
    }
}

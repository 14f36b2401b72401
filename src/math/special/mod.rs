//! Scalar functions that compiled models call. The standard library declares their derivatives.

mod bessel;
mod beta;
mod dual;
mod gamma;
mod integrals;
mod lambert;
mod normal;
#[cfg(test)]
mod tests;

pub use beta::{student_t_cdf, student_t_quantile};
use dual::{Plain, part_of};
pub use gamma::{digamma, lgamma, trigamma};
pub use normal::{LOG_SQRT_TWO_PI, normal_cdf, normal_log_cdf, normal_quantile};

use super::{named, simd};

/// Arguments past a function's arity are ignored.
pub type Scalar = extern "C" fn(f64, f64, f64, f64) -> f64;
/// Applies a function of one argument to a slice. Both slices have the same length.
pub type Kernel = fn(&[f64], &mut [f64]);

macro_rules! specials {
    ($($variant:ident $name:literal ($($argument:ident),+) $cost:literal => $body:expr;)+) => {
        named! {
            Special { $($variant $name,)+ }
        }

        impl Special {
            pub fn arity(self) -> usize {
                match self {
                    $(Self::$variant => [$(stringify!($argument)),+].len()),+
                }
            }

            /// Rough nanoseconds a scalar call.
            pub fn cost(self) -> f64 {
                match self {
                    $(Self::$variant => f64::from($cost)),+
                }
            }

            pub fn scalar(self) -> Scalar {
                match self {
                    $(Self::$variant => {
                        extern "C" fn call(a: f64, b: f64, c: f64, d: f64) -> f64 {
                            let [$($argument,)+ ..] = [a, b, c, d];
                            $body
                        }
                        call
                    })+
                }
            }
        }
    };
}

/// Twice as fast as the C library's, and within two units in the last place. The second term undoes the rounding of
/// `sum`.
fn log1p(x: f64) -> f64 {
    let sum = 1.0 + x;
    if sum > 0.0 && sum < 4.0 { sum.ln() + (x - (sum - 1.0)) / sum } else { sum.ln() }
}

// An argument `part` asks for the value if it is 0, and if it is k for the partial in the k-th argument after it.
specials! {
    Exp "exp" (x) 4 => x.exp();
    Log "log" (x) 4 => x.ln();
    Log1p "log1p" (x) 5 => log1p(x);
    Expm1 "expm1" (x) 8 => x.exp_m1();
    Log2 "log2" (x) 5 => x.log2();
    Log10 "log10" (x) 8 => x.log10();
    Exp2 "exp2" (x) 4 => x.exp2();
    Pow "pow" (x, y) 12 => x.powf(y);
    Cbrt "cbrt" (x) 15 => x.cbrt();
    Hypot "hypot" (x, y) 10 => x.hypot(y);
    Fmod "fmod" (x, y) 10 => x % y;
    Ldexp "ldexp" (x, power) 4 => libm::ldexp(x, power as i32);

    Sin "sin" (x) 10 => x.sin();
    Cos "cos" (x) 10 => x.cos();
    Tan "tan" (x) 15 => x.tan();
    Asin "asin" (x) 12 => x.asin();
    Acos "acos" (x) 12 => x.acos();
    Atan "atan" (x) 12 => x.atan();
    Atan2 "atan2" (y, x) 20 => y.atan2(x);
    Sinh "sinh" (x) 15 => x.sinh();
    Cosh "cosh" (x) 12 => x.cosh();
    Tanh "tanh" (x) 15 => x.tanh();
    Asinh "asinh" (x) 15 => libm::asinh(x);
    Acosh "acosh" (x) 15 => if x < 1.0 { f64::NAN } else { libm::acosh(x) };
    Atanh "atanh" (x) 15 => libm::atanh(x);

    Erf "erf" (x) 12 => libm::erf(x);
    Erfc "erfc" (x) 15 => libm::erfc(x);
    LogPhi "log_Phi" (x) 25 => normal_log_cdf(x);
    InvPhi "inv_Phi" (p) 20 => normal_quantile(p);
    InvLogPhi "inv_log_Phi" (log_p) 40 => xsf::ndtri_exp(log_p);
    NormalOvershoot "normal_overshoot" (x) 40 => normal::overshoot(x);
    OwensT "owens_t" (h, a) 150 => xsf::owens_t(h, a);
    SkewNormalLogCdf "skew_normal_lcdf" (z, slant) 700 => integrals::skew_normal_log_cdf(z, slant);
    VonMisesLogCdf "von_mises_lcdf" (part, kappa, x) 5000 => part_of(part, [kappa, x], integrals::von_mises_log_cdf);

    Tgamma "tgamma" (x) 40 => libm::tgamma(x);
    Lgamma "lgamma" (x) 20 => lgamma(x);
    Digamma "digamma" (x) 20 => digamma(x);
    Trigamma "trigamma" (x) 40 => trigamma(x);
    Tetragamma "tetragamma" (x) 200 => gamma::tetragamma(x);

    GammaPeak "log_gamma_peak" (a) 25 => gamma::log_peak(Plain::from(a)).value;
    GammaTail "log_gamma_tail" (side, a, x, peak) 80 => gamma::log_tail(side, [a, x, peak].map(Plain::from)).value;
    GammaTailSlope "log_gamma_tail_slope" (side, a, x, height) 20 => gamma::log_tail_slope(side, a, x, height);
    GammaTailPartial "log_gamma_tail_partial" (side, part, a, x) 200 => gamma::log_tail_partial(side, part, a, x);

    BetaPeak "log_beta_peak" (a, b) 75 => beta::log_peak(Plain::from(a), b.into()).value;
    BetaTail "log_beta_tail" (a, b, odds, peak) 130 => beta::log_lower_tail([a, b, odds, peak].map(Plain::from)).value;
    BetaTailSlope "log_beta_tail_slope" (a, b, odds, height) 35 => beta::log_lower_tail_slope(a, b, odds, height);
    BetaTailPartial "log_beta_tail_partial" (part, a, b, odds) 400 => beta::log_lower_tail_partial(part, a, b, odds);
    BetaQuantile "inv_inc_beta" (a, b, p) 3000 => beta::quantile_odds(a, b, p);

    StudentTail "student_t_lcdf" (t, nu, peak) 130 => beta::student_log_cdf([t, nu, peak].map(Plain::from)).value;
    StudentTailSlope "student_t_lcdf_slope" (t, nu, height) 35 => beta::student_log_cdf_slope(t, nu, height);
    StudentTailPartial "student_t_lcdf_partial" (part, t, nu) 400 => beta::student_log_cdf_partial(part, t, nu);
    StudentQuantile "student_t_qf" (p, nu) 3000 => student_t_quantile(p, nu);

    BesselJ "bessel_j" (order, x) 200 => xsf::bessel_j(order, x);
    BesselY "bessel_y" (order, x) 200 => xsf::bessel_y(order, x);
    BesselI "bessel_i" (order, x) 200 => xsf::bessel_i(order, x);
    BesselK "bessel_k" (order, x) 200 => xsf::bessel_k(order, x);
    LogScaledBesselI "log_scaled_bessel_i" (part, order, x) 100 => part_of(part, [order, x], bessel::log_scaled_i);
    LambertW "lambert_w" (x, branch) 150 => lambert::lambert_w(x, branch < 0.0);
}

impl Special {
    /// The SIMD form, where there is one.
    pub fn kernel(self) -> Option<Kernel> {
        Some(match self {
            Self::Exp => simd::exp,
            Self::Log => simd::log,
            Self::Log1p => simd::log1p,
            Self::Expm1 => simd::expm1,
            Self::Tanh => simd::tanh,
            Self::Lgamma => simd::lgamma,
            Self::Digamma => simd::digamma,
            Self::Erfc => simd::erfc,
            Self::LogPhi => simd::log_phi,
            _ => return None,
        })
    }
}

//! Scalar functions that compiled models call. They have no derivatives here: the standard library declares those.

/// Arguments past a function's arity are ignored.
pub type Scalar = extern "C" fn(f64, f64, f64, f64) -> f64;
/// Applies a function of one argument to a slice. Both slices have the same length.
pub type Kernel = fn(&[f64], &mut [f64]);

macro_rules! specials {
    ($($variant:ident $name:literal ($($argument:ident),+) $cost:literal => $body:expr;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Special {
            $($variant),+
        }

        impl Special {
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)+
                    _ => None,
                }
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name),+
                }
            }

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

specials! {
    Exp "exp" (x) 4 => x.exp();
    Log "log" (x) 4 => x.ln();
    Log1p "log1p" (x) 6 => x.ln_1p();
    Pow "pow" (x, y) 12 => x.powf(y);
}

impl Special {
    /// The SIMD form, where there is one.
    pub fn kernel(self) -> Option<Kernel> {
        None
    }
}

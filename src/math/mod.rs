//! Numerical building blocks, for compiled models and for inference.

pub mod log_sums;
pub mod random;
pub mod routines;
pub mod simd;
pub mod solvers;
pub mod special;

/// Declares an enum whose variants the standard library asks for by name.
macro_rules! named {
    ($(#[$about:meta])* $enum:ident { $($(#[$note:meta])* $variant:ident $name:literal,)+ }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $enum {
            $($(#[$note])* $variant),+
        }

        impl $enum {
            const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.name() == name)
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name),+
                }
            }
        }
    };
}
use named;

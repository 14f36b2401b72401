//! Samples weakly informed hierarchies partly non-centred, in the coordinates that `interface::hierarchy` describes.

mod fit;
mod tilts;
mod view;

pub use self::fit::Fit;
pub use self::view::{Evidence, Mapper, View};

//! What the back ends share.

pub mod chains;
pub mod independence;
pub mod kernels;
pub mod limits;
pub mod metropolis;
pub mod particles;
pub mod population;
pub mod student_mixture;

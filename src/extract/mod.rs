//! From an image to its features.

mod dense;
mod sift;

pub use dense::{Layer, ReceptiveField};
pub(crate) use sift::Sift;
pub use sift::SiftOptions;

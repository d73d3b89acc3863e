//! From an image to its features.

mod sift;

pub(crate) use sift::Sift;
pub use sift::SiftOptions;

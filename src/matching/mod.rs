//! Putative matches between two images.

mod euclidean;
#[cfg(feature = "toolbox")]
mod kdtree;
mod mutual;

pub use euclidean::Search;
pub(crate) use euclidean::{Euclidean, Filter};
pub(crate) use mutual::{Match, Matcher, mirror_code};

//! Putative matches between two images.

mod cells;
mod euclidean;
mod mutual;

pub use euclidean::Search;
pub(crate) use euclidean::{Euclidean, Filter, TreeSearch};
pub(crate) use mutual::{Match, Matcher, Nearest};

//! Transforms between two images, robust fitting, and the verifier's search.

mod models;
mod moments;
mod outline;
mod pairs;
mod ransac;
mod search;
mod transform;

pub use models::Model;
pub(crate) use moments::{Ellipse, Moments};
pub use outline::Outline;
pub(crate) use pairs::{Pair, Pairs, Tolerance};
pub use ransac::{Fit, RansacOptions, fit};
pub(crate) use ransac::{plain_ransac, ransac};
pub(crate) use search::{plausible_fit, polish, search_cells, search_frames, search_points};
pub use transform::Transform;
pub(crate) use transform::{Local, Map};

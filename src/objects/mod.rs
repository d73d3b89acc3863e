//! What is where: every object in a photo, objects through a video, and the pairs within a gallery.

mod flow;
mod groups;
mod locate;
mod pairs;
mod place;
mod scene;
mod track;

use std::sync::Arc;

use bytes::Bytes;

pub(crate) use flow::Frame;
pub(crate) use groups::groups;
pub(crate) use locate::{Locator, LookCloser};
pub(crate) use pairs::PairSearch;
pub use pairs::{ImagePair, PairKind};
use place::Place;
pub(crate) use track::Tracks;
pub use track::{Track, TrackState};

use crate::gallery::Item;
use crate::geometry::{Outline, Transform};

/// One instance of a gallery's entry in a photo. It is verified.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    /// The entry's id and label.
    pub item: Arc<Item>,
    /// The caller's bytes that are kept with the entry.
    pub data: Bytes,
    /// Above [`VERIFIED_ABOVE`](crate::VERIFIED_ABOVE).
    pub similarity: f32,
    /// The number of its inliers.
    pub inliers: usize,
    /// From the photo's pixels to the entry's.
    pub transform: Transform,
    /// The entry's corners in the photo.
    pub outline: Outline,
    pub(crate) place: Place,
    /// Other entries that were verified at its place, and lost.
    pub(crate) rivals: Vec<Arc<Item>>,
}

/// The objects in one photo.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Located {
    /// The most similar first.
    pub objects: Vec<Object>,
    /// Whether the call was interrupted before it had looked everywhere.
    pub is_partial: bool,
}

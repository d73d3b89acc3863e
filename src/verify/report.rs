//! One pair in detail: its transform, where its images differ, and why it was refused.

use std::ffi::CStr;
use std::fmt::{self, Display};

use serde::Serialize;

use super::is_verified;
use super::options::USUAL_EVIDENCE;
use crate::features::Features;
use crate::geometry::{Outline, Transform};

/// Why a pair is not verified.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    /// No transform fits enough of the matches.
    NoTransform,
    /// A transform fits, but proves too little.
    WeakEvidence,
    /// The pair fits far better as mirror images.
    Mirrored,
    /// The images share a part, and show different things elsewhere.
    ContentDiffers,
    /// The images share a part, and differ elsewhere mostly in colour.
    ColoursDiffer,
    /// A trained head holds them to be of different classes.
    HeadDisagrees,
}

impl Refusal {
    pub(crate) fn text(self) -> &'static CStr {
        match self {
            Self::NoTransform => c"no transform fits the matches",
            Self::WeakEvidence => c"the inliers prove too little",
            Self::Mirrored => c"the images are mirror images",
            Self::ContentDiffers => c"the images share a part, but differ elsewhere",
            Self::ColoursDiffer => c"the images share a part, but differ in colour",
            Self::HeadDisagrees => c"the head tells the images apart",
        }
    }

    /// Why the decision refused inliers of this weight, as far as plain differences tell.
    pub(super) fn of(weight: f32, differences: &[Difference]) -> Self {
        let in_colour = differences.iter().filter(|difference| difference.is_in_colour).count();
        if weight < USUAL_EVIDENCE || differences.is_empty() {
            Self::WeakEvidence
        } else if 2 * in_colour > differences.len() {
            Self::ColoursDiffer
        } else {
            Self::ContentDiffers
        }
    }
}

impl Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text().to_string_lossy())
    }
}

/// A square in which the aligned images differ. A verified pair may have some, as where the object is covered or ends.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Difference {
    /// Its centre in the query and in the gallery image.
    pub centres: [[f32; 2]; 2],
    /// About how long its side is in each.
    pub sides_px: [f32; 2],
    /// Whether its shapes agree, and only its colours differ.
    pub is_in_colour: bool,
}

/// One pair in detail, in the caller's pixels.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PairReport {
    /// From 0 to 1; above [`VERIFIED_ABOVE`](super::VERIFIED_ABOVE) means the same object.
    pub similarity: f32,
    /// From the query to the gallery image; `None` if no model was found.
    pub transform: Option<Transform>,
    /// The gallery image's corners in the query, under that transform.
    pub outline: Option<Outline>,
    /// Each inlier's index among the query's features and among the gallery image's.
    pub inliers: Vec<[usize; 2]>,
    /// Each inlier's point in the query and in the gallery image.
    pub points: Vec<[[f32; 2]; 2]>,
    /// The same indices of each putative match, before geometric verification.
    pub matches: Vec<[usize; 2]>,
    /// Where the aligned images differ; empty for features without pictures.
    pub differences: Vec<Difference>,
    /// `None` for a verified pair.
    pub refusal: Option<Refusal>,
    pub(crate) evidence: f32,
}

impl PairReport {
    /// Whether the pair shows the same object.
    pub fn is_verified(&self) -> bool {
        is_verified(self.similarity, self.inliers.len())
    }

    pub(super) fn new(
        [query, gallery]: [&Features; 2],
        [evidence, similarity]: [f32; 2],
        transform: Option<Transform>,
        inliers: Vec<[usize; 2]>,
        matches: Vec<[usize; 2]>,
    ) -> Self {
        let points = inliers.iter().map(|&[a, b]| [query.keypoints[a].point(), gallery.keypoints[b].point()]);
        let cause = if transform.is_some() { Refusal::WeakEvidence } else { Refusal::NoTransform };
        let refusal = (!is_verified(similarity, inliers.len())).then_some(cause);
        let outline = transform.zip(inliers.first()).and_then(|(transform, &[own, _])| {
            Outline::of_entry(gallery.extent, transform, query.keypoints[own].point())
        });
        Self {
            similarity,
            transform,
            outline,
            points: points.collect(),
            inliers,
            matches,
            differences: Vec::new(),
            refusal,
            evidence,
        }
    }
}

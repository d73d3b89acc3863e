//! Whether two images show one object: the verdict, and its scale as a similarity.

mod delf;
mod evidence;
mod frames;
mod overlay;
mod putative;

pub use delf::DelfOptions;
pub use frames::VerifyOptions;

use crate::error::Result;
use crate::features::{Family, Features};
use crate::geometry::Transform;
use crate::matching::TreeSearch;
use crate::simd::Cpu;

/// A similarity above this means "verified: the same object".
pub const VERIFIED_ABOVE: f32 = 0.6;
/// No similarity comes this near to the threshold, so that 0.6 as a float and as a double decide alike.
const GAP: f32 = 0.001;

/// A way to judge pairs of images.
pub(crate) trait Verifier: Send + Sync {
    /// Does the work that depends on the query alone.
    fn prepare<'a>(&'a self, query: &'a Features) -> Box<dyn QueryVerifier + 'a>;
}

/// A verifier with one query, for any number of gallery images.
pub(crate) trait QueryVerifier: Send + Sync {
    fn verdict(&self, gallery: &Features) -> Result<Verdict>;

    /// The same verdict, with the matches and a refined transform.
    fn report(&self, gallery: &Features) -> Result<PairReport>;

    /// Whether unverified entries are ordered by their evidence alone, so that scores only break ties.
    fn orders_by_evidence(&self) -> bool {
        false
    }
}

/// What a ranking needs to know of a pair.
#[derive(Clone, Copy, Default)]
pub(crate) struct Verdict {
    /// As a multiple of what it takes to be verified.
    pub evidence: f32,
    pub inliers: usize,
}

/// The verifier of every profile: the DELF rule for a network's descriptors, and otherwise the frame-aware rule.
pub(crate) struct Geometric {
    pub cpu: Cpu,
    pub frames: VerifyOptions,
    pub delf: DelfOptions,
    /// Takes the place of the DELF rule's exhaustive search.
    pub tree: Option<TreeSearch>,
}

impl Verifier for Geometric {
    fn prepare<'a>(&'a self, query: &'a Features) -> Box<dyn QueryVerifier + 'a> {
        match &query.family {
            Family::Float(floats) if query.is_from_network() || self.delf.always => Box::new(
                delf::DelfRule::new(self.cpu, &self.delf, self.tree, self.frames.seed, query, floats),
            ),
            _ => Box::new(frames::FrameRule::new(self.cpu, &self.frames, query)),
        }
    }
}

/// The one definition of "verified". Where nothing is verified, as under `shortlist = 0`, a similarity is only a
/// score and may be as high as it likes, but no result has inliers.
pub(crate) fn is_verified(similarity: f32, inliers: usize) -> bool {
    similarity > VERIFIED_ABOVE && inliers > 0
}

/// With a verdict's `evidence` of 1 or more the pair is verified, and `support` is ignored: the similarity is 0.7 at
/// about 3, and 0.8 at 20. Below 1, `support` gives the order.
pub(crate) fn similarity(evidence: f32, support: f32) -> f32 {
    let (low, high) = (VERIFIED_ABOVE - GAP, VERIFIED_ABOVE + GAP);
    if evidence >= 1.0 {
        let excess = evidence.ln();
        high + (1.0 - high) * excess / (excess + 3.0)
    } else {
        low * (1.0 - 1.0 / (1.0 + support))
    }
}

/// A similarity that, below the threshold, is in proportion to the evidence.
pub(crate) fn proportional_similarity(evidence: f32) -> f32 {
    similarity(evidence, evidence / (1.0 - evidence))
}

/// One pair in detail, in the caller's pixels.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PairReport {
    /// From 0 to 1; above [`VERIFIED_ABOVE`] means the same object.
    pub similarity: f32,
    /// From the query to the gallery image; `None` if no model was found.
    pub transform: Option<Transform>,
    /// Each inlier's index among the query's features and among the gallery image's.
    pub inliers: Vec<[usize; 2]>,
    /// Each inlier's point in the query and in the gallery image.
    pub points: Vec<[[f32; 2]; 2]>,
    /// The same indices of each putative match, before geometric verification.
    pub matches: Vec<[usize; 2]>,
    pub(crate) evidence: f32,
}

impl PairReport {
    /// Whether the pair shows the same object.
    pub fn is_verified(&self) -> bool {
        is_verified(self.similarity, self.inliers.len())
    }

    fn new(
        [query, gallery]: [&Features; 2],
        [evidence, similarity]: [f32; 2],
        transform: Option<Transform>,
        inliers: Vec<[usize; 2]>,
        matches: Vec<[usize; 2]>,
    ) -> Self {
        let points = inliers.iter().map(|&[a, b]| [query.keypoints[a].point(), gallery.keypoints[b].point()]);
        Self { similarity, transform, points: points.collect(), inliers, matches, evidence }
    }
}

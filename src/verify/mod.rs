//! Whether two images show one object: the verdict, and its scale as a similarity.

mod alignments;
mod by_geometry;
mod compare;
mod delf;
mod distinct;
mod finding;
mod frames;
#[allow(missing_docs)]
pub mod learning;
mod mirror;
mod options;
mod overlay;
mod proposal;
mod putative;
mod report;
mod tokens;

pub use delf::DelfOptions;
pub use options::{Same, VerifyOptions};
pub(crate) use proposal::{Proposal, Proposer};
pub use report::{Difference, PairReport, Refusal};

use std::sync::Arc;

use crate::error::Result;
use crate::features::{Family, Features};
use crate::geometry::Outline;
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

    /// The same verifier under `same = "part"`.
    #[cfg_attr(not(feature = "toolbox"), expect(dead_code))]
    fn of_parts(&self) -> Arc<dyn Verifier>;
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
    /// Present if there are inliers. It is rougher than a report's.
    pub outline: Option<Outline>,
    /// What the images' tokens add to the support of a pair that is not verified.
    pub resemblance: f32,
}

/// The verifier of every profile: the DELF rule for a network's descriptors, and otherwise that of `frames.rs`.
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
            Family::Float(floats) if !cfg!(smallest) && (query.is_from_network() || self.delf.always) => {
                Box::new(delf::DelfRule::new(
                    self.cpu,
                    &self.delf,
                    self.tree,
                    self.frames.seed,
                    query,
                    floats,
                ))
            }
            _ => Box::new(frames::FrameRule::new(self.cpu, &self.frames, query)),
        }
    }

    fn of_parts(&self) -> Arc<dyn Verifier> {
        let frames = VerifyOptions { same: Same::Part, ..self.frames.clone() };
        Arc::new(Self { frames, delf: self.delf.clone(), ..*self })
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

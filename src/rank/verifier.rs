//! Whether two images show one object, by the rule that suits the query's features.

use super::delf::{DelfOptions, DelfRule};
use super::framed::{FrameRule, VerifyOptions};
use super::{Scores, similarity};
use crate::error::Result;
use crate::features::Features;
use crate::geometry::Transform;
use crate::simd::Cpu;

/// What a ranking needs to know of a pair.
#[derive(Clone, Copy, Default)]
pub(crate) struct Verdict {
    /// 1 at the line between verified and not.
    pub evidence: f32,
    pub inliers: usize,
}

/// One pair in detail, in the caller's pixels.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PairReport {
    pub similarity: f32,
    /// From the query to the gallery image; `None` if no model was found.
    pub transform: Option<Transform>,
    /// Each inlier's index among the query's features and among the gallery image's.
    pub inliers: Vec<[usize; 2]>,
    /// Each inlier's point in the query and in the gallery image.
    pub points: Vec<[[f32; 2]; 2]>,
    /// The same indices of each putative match, before geometry had its say.
    pub matches: Vec<[usize; 2]>,
}

impl PairReport {
    pub(super) fn new(
        [query, gallery]: [&Features; 2],
        similarity: f32,
        transform: Option<Transform>,
        inliers: Vec<[usize; 2]>,
        matches: Vec<[usize; 2]>,
    ) -> Self {
        let points = inliers.iter().map(|&[a, b]| [query.keypoints[a].point(), gallery.keypoints[b].point()]);
        Self { similarity, transform, points: points.collect(), inliers, matches }
    }
}

/// One query, prepared for any number of gallery images.
pub(crate) enum Verifier<'a> {
    Framed(Box<FrameRule<'a>>),
    Delf(DelfRule<'a>),
}

impl<'a> Verifier<'a> {
    pub fn new(cpu: Cpu, options: &'a VerifyOptions, delf: &'a DelfOptions, query: &'a Features) -> Self {
        match DelfRule::new(cpu, delf, options.seed, query) {
            Some(rule) => Self::Delf(rule),
            None => Self::Framed(Box::new(FrameRule::new(cpu, options, query))),
        }
    }

    pub fn verdict(&self, gallery: &Features) -> Result<Verdict> {
        match self {
            Self::Framed(rule) => rule.verdict(gallery),
            Self::Delf(rule) => rule.verdict(gallery),
        }
    }

    pub fn report(&self, gallery: &Features) -> Result<PairReport> {
        match self {
            Self::Framed(rule) => rule.report(gallery),
            Self::Delf(rule) => rule.report(gallery),
        }
    }

    /// The similarity of an entry with this evidence and this one of the `scores`.
    pub(super) fn similarity(&self, evidence: f32, scores: &Scores, score: f32) -> f32 {
        match self {
            Self::Framed(_) => similarity::of(evidence, scores.support(evidence, score)),
            Self::Delf(rule) => rule.similarity(evidence),
        }
    }
}

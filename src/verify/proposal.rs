//! Where a gallery image may lie in a part of a photo, by geometry alone. The verifier then has the say.

use super::VerifyOptions;
use super::alignments::{Alignment, ONE_WAY_STRICTNESS};
use super::putative::{Putative, View};
use crate::features::Features;
use crate::geometry::Transform;
use crate::matching::Matcher;
use crate::simd::Cpu;

/// A place where a gallery image may be.
pub(crate) struct Proposal {
    /// From the query's pixels to the gallery image's.
    pub transform: Transform,
    /// What its inliers are worth, in distinct ones.
    pub weight: f32,
    /// Indices of the query's features.
    pub inliers: Vec<usize>,
    /// Each inlier's point in the query and in the gallery image.
    pub points: Vec<[[f32; 2]; 2]>,
}

/// One query with built-in features, prepared for any number of gallery images.
pub(crate) struct Proposer<'a> {
    cpu: Cpu,
    query: &'a Features,
    matcher: Matcher,
}

impl<'a> Proposer<'a> {
    pub fn new(cpu: Cpu, query: &'a Features) -> Self {
        Self { cpu, query, matcher: Matcher::new(cpu, query) }
    }

    /// The best place for a comparable image. Matches are one-way, as the query may show it many times.
    pub fn propose(&self, gallery: &Features) -> Option<Proposal> {
        let options = VerifyOptions { overlay_band: 0.0, ..VerifyOptions::default() };
        let matches = self.matcher.nearest(gallery).one_way(options.ratio as f32 * ONE_WAY_STRICTNESS);
        let putative = Putative::new(self.cpu, [self.query, gallery].map(View::new), matches);
        let finding = Alignment::best(&putative, &options, 0)?.finding();
        let inliers = finding.inliers.iter().map(|found| found.query.into()).collect();
        let point = |features: &Features, index: u16| features.keypoints[usize::from(index)].point();
        let points = finding
            .inliers
            .iter()
            .map(|found| [point(self.query, found.query), point(gallery, found.gallery)])
            .collect();
        Some(Proposal {
            transform: finding.in_pixels(putative.views)?,
            weight: finding.weight,
            inliers,
            points,
        })
    }
}

//! One explanation of a pair's matches.

use super::putative::{Putative, View};
use crate::geometry::{Outline, Transform};
use crate::matching::Match;
use crate::runtime::order::sorted_by;

/// Four matches fit a homography whatever they are.
pub(super) const MIN_INLIERS: usize = 5;

pub(super) struct Finding {
    /// Between the images' [views](View).
    pub transform: Transform,
    pub inliers: Vec<Match>,
    /// What the inliers prove, in distinct ones of full worth.
    pub weight: f32,
}

impl Finding {
    /// `inliers` index the matches.
    pub fn new(putative: &Putative, transform: Transform, inliers: &[usize], weight: f32) -> Self {
        Self { transform, inliers: inliers.iter().map(|&index| putative.matches[index]).collect(), weight }
    }

    /// These matches, and the inliers that are not among them, as those of an object that repeats need not be mutual.
    pub fn added_to(&self, mut matches: Vec<Match>) -> Vec<Match> {
        let key = |found: &Match| u32::from(found.query) << 16 | u32::from(found.gallery);
        let known = sorted_by(&matches, key);
        matches.extend(
            self.inliers.iter().filter(|found| known.binary_search_by_key(&key(found), key).is_err()),
        );
        matches
    }

    /// The transform in the caller's pixels.
    pub fn in_pixels(&self, [query, gallery]: [View; 2]) -> Option<Transform> {
        self.transform.between(query.normalising(), gallery.normalising())
    }

    /// The gallery image's outline in the query.
    pub fn outline(&self, [query, gallery]: [View; 2]) -> Option<Outline> {
        let inlier = query.features.keypoints[usize::from(self.inliers.first()?.query)];
        Outline::of_entry(gallery.features.extent, self.in_pixels([query, gallery])?, inlier.point())
    }

    /// With fewer inliers, a finding helps to order the unverified but is no transform to hand out.
    pub fn has_model(&self) -> bool {
        self.inliers.len() >= MIN_INLIERS
    }
}

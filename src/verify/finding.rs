//! One explanation of a pair's matches.

use super::putative::Putative;
use crate::geometry::Transform;
use crate::matching::Match;
use crate::runtime::order::sorted_by;

/// Four matches fit a homography whatever they are.
pub(super) const MIN_INLIERS: usize = 5;

pub(super) struct Finding {
    /// Between the images' [views](super::putative::View).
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

    /// With fewer inliers, a finding helps to order the unverified but is no transform to hand out.
    pub fn has_model(&self) -> bool {
        self.inliers.len() >= MIN_INLIERS
    }
}

//! Timestamps, names and info bars: what unrelated frames of one camera share.

use super::putative::{Putative, View};
use crate::features::Keypoint;
use crate::geometry::Pair;

/// How far from its centre, in σ, the image shapes a built-in feature most.
const REACH: f32 = 2.0;
/// A match that moves less than this stands still.
const STILL_PX: f32 = 2.0;
/// With fewer features, the middle of an image shows nothing that could disagree.
const MIN_MIDDLE_FEATURES: usize = 10;

/// Whether a match lies, in both images, in the top or bottom `band` or is large enough to be shaped by it.
pub(super) fn in_band(putative: &Putative, index: usize, band: f32) -> bool {
    let found = &putative.matches[index];
    let holds = |view: &View, feature: u16| {
        let Keypoint { y, scale, .. } = view.keypoint(feature.into());
        let height = view.size()[1];
        let reach = if view.features.is_builtin() { REACH * scale } else { 0.0 };
        y.min(height - y) - reach < band * height
    };
    band > 0.0 && holds(&putative.views[0], found.query) && holds(&putative.views[1], found.gallery)
}

/// Whether a match could be part of an overlay.
pub(super) fn is_suspect(putative: &Putative, index: usize, band: f32) -> bool {
    stands_still(&putative.pairs.all()[index]) || in_band(putative, index, band)
}

pub(super) fn mostly_suspect(putative: &Putative, inliers: &[usize], band: f32) -> bool {
    most(inliers, |index| is_suspect(putative, index, band))
}

fn most(inliers: &[usize], holds: impl Fn(usize) -> bool) -> bool {
    2 * inliers.iter().filter(|&&index| holds(index)).count() > inliers.len()
}

pub(super) fn stands_still(pair: &Pair) -> bool {
    (pair.from[0] - pair.to[0]).abs().max((pair.from[1] - pair.to[1]).abs()) < STILL_PX
}

/// Whether inliers are an overlay outside the usual bands, as in a rotated, cropped or letterboxed frame:
/// they stand still, and a third of the image from edge to edge through its middle matches nothing.
pub(super) fn flanks_different_scenes(putative: &Putative, inliers: &[usize]) -> bool {
    let differs_along = |axis: usize| {
        let pairs = inliers.iter().map(|&index| &putative.pairs.all()[index]);
        let in_middle =
            |view: &View, point: [f32; 2]| (1.0..2.0).contains(&(3.0 * point[axis] / view.size()[axis]));
        let shows_something = |view: &View| {
            view.points().filter(|&point| in_middle(view, point)).count() >= MIN_MIDDLE_FEATURES
        };
        let agreeing =
            pairs.filter(|pair| stands_still(pair) && in_middle(&putative.views[0], pair.from)).count();
        // Large features of the overlay, and chance, may put a few there.
        agreeing <= 1 + inliers.len() / 50 && putative.views.iter().any(shows_something)
    };
    most(inliers, |index| stands_still(&putative.pairs.all()[index]))
        && (differs_along(0) || differs_along(1))
}

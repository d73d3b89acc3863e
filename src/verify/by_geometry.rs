//! The evidence of geometry alone, for features without pictures and for `same = "part"`. Its unit is one unambiguous match at
//! a place of its own. Pixels are those of an image whose longer side is 640.

use super::distinct::{Occupancy, worth};
use super::finding::{Finding, MIN_INLIERS};
use super::putative::Putative;
use super::{VerifyOptions, overlay};
use crate::features::Family;
use crate::geometry::{self, Ellipse, Moments, Pair, Transform};

/// Inliers this near each other in both images are one burst.
const BURST_PX: f32 = 20.0;
const MANY_BURSTS: usize = 12;
/// The share of a 640 × 480 image that lies within the inlier threshold of a point.
const CHANCE_OF_INLIER: f32 = 0.0023;
/// Inliers that spread less than this across their line determine no transform.
const MIN_WIDTH_PX: f32 = 2.0;
/// A patch of inliers counts in full from this spread on: in the image where it is smaller, and in the other.
/// Unrelated images share small parts, such as a word or a logo, far more often than large ones.
const FULL_SPREAD_PX: [f32; 2] = [15.0, 60.0];
/// Overlays can add this many times what the scene between them shows, and prove nothing by themselves.
const OVERLAY_SUPPORT: f32 = 2.0;
/// The share of features that two true views match is at least `MATCHED_SHARE` × exp(−d / `DISTANCE_STEP`), where d is
/// the inliers' median descriptor distance.
const MATCHED_SHARE: f32 = 0.4;
const DISTANCE_STEP: f32 = 1000.0;

/// The transform with the most evidence.
pub(super) fn best_finding(all: &Putative, options: &VerifyOptions) -> Option<Finding> {
    let band = options.overlay_band as f32;
    let (mut found, may_be_overlay) = search(all, options);
    // A shared overlay can outvote the scene behind it, so the scene gets a search of its own.
    if may_be_overlay {
        found.extend(search(&all.filtered(|index| !overlay::is_suspect(all, index, band)), options).0);
    }
    found.into_iter().filter(|found| found.weight > 0.0).max_by(|a, b| a.weight.total_cmp(&b.weight))
}

/// The transforms that the matches support, and whether one may be an overlay's. Frames from elsewhere may follow other
/// conventions, so RANSAC on the points alone is tried too, unless the frames have verified the pair.
fn search(putative: &Putative, options: &VerifyOptions) -> (Vec<Finding>, bool) {
    let (band, mut may_be_overlay) = (options.overlay_band as f32, false);
    let mut finding = |(transform, inliers): (Transform, Vec<usize>)| {
        may_be_overlay |= inliers.len() >= MIN_INLIERS && overlay::mostly_suspect(putative, &inliers, band);
        Finding::new(putative, transform, &inliers, weigh(putative, &inliers, band))
    };
    let mut found = Vec::new();
    if putative.views.iter().all(|view| view.features.has_frames()) {
        found.extend(geometry::search_frames(&putative.pairs).into_iter().map(&mut finding));
    }
    if !putative.views[0].features.is_builtin()
        && found.iter().all(|found| options.relative(found.weight) < 1.0)
    {
        found.extend(geometry::search_points(&putative.pairs, options.seed.into()).map(finding));
    }
    (found, may_be_overlay)
}

/// The evidence of `inliers`, which index the matches and so come most distinct first.
fn weigh(putative: &Putative, inliers: &[usize], overlay_band: f32) -> f32 {
    let (mut from, mut to) = (Occupancy::EMPTY, Occupancy::EMPTY);
    let (mut central, mut overlaid) = (0.0, 0.0);
    let mut distinct = Vec::with_capacity(inliers.len());
    for &index in inliers {
        let (found, pair) = (&putative.matches[index], putative.pairs.all()[index]);
        if !from.holds(pair.from) && !to.holds(pair.to) {
            from.fill(pair.from);
            to.fill(pair.to);
            *(if overlay::in_band(putative, index, overlay_band) { &mut overlaid } else { &mut central }) +=
                worth(found);
            distinct.push(pair);
        }
    }
    if distinct.len() < 3 || overlay_band > 0.0 && overlay::flanks_different_scenes(putative, inliers) {
        return 0.0;
    }
    let ellipses = Moments::of(&distinct).ellipses();
    let [[minor, major], [their_minor, their_major]] = ellipses.map(|ellipse| ellipse.deviations());
    if minor.min(their_minor) < MIN_WIDTH_PX {
        return 0.0;
    }
    let (area, their_area) = (minor * major, their_minor * their_major);
    let (smaller, larger) = (area.min(their_area).sqrt(), area.max(their_area).sqrt());
    let spread = (smaller / FULL_SPREAD_PX[0]).min(larger / FULL_SPREAD_PX[1]).min(1.0);
    let worth =
        (central + f32::min(overlaid, OVERLAY_SUPPORT * central)).min(burst_limit(&distinct)) * spread;
    match putative.views[0].features.family {
        Family::Sift { .. } => worth * completeness(putative, inliers, &ellipses),
        _ => worth - chance(putative.matches.len() - inliers.len()),
    }
}

/// A burst of inliers may straddle several cells, so a few bursts are worth no more than their number.
fn burst_limit(pairs: &[Pair]) -> f32 {
    let apart = |a: [f32; 2], b: [f32; 2]| (a[0] - b[0]).powi(2) + (a[1] - b[1]).powi(2) > BURST_PX.powi(2);
    let mut bursts: Vec<&Pair> = Vec::with_capacity(MANY_BURSTS);
    for pair in pairs {
        if bursts.iter().all(|other| apart(pair.from, other.from) || apart(pair.to, other.to)) {
            bursts.push(pair);
        }
        if bursts.len() == MANY_BURSTS {
            return f32::INFINITY;
        }
    }
    bursts.len() as f32
}

/// The inliers that the best of many transforms gathers by luck from so many wrong matches, where no
/// scale or angle can be relied on to stop them: the mean of a Poisson count and 2.5 deviations.
fn chance(outliers: usize) -> f32 {
    let mean = outliers as f32 * CHANCE_OF_INLIER;
    mean + 2.5 * mean.sqrt()
}

/// Less than 1 where inliers look alike yet the features between them do not match.
///
/// Two views that leave some descriptors nearly unchanged leave most of them matchable. Unrelated texts,
/// walls and codes instead share a few exact parts (letters, corners, finder patterns) among many others.
/// The distances are those of built-in descriptors.
fn completeness(putative: &Putative, inliers: &[usize], ellipses: &[Ellipse; 2]) -> f32 {
    let mut distances: Vec<_> =
        inliers.iter().map(|&index| u64::from(putative.matches[index].distance)).collect();
    let median = *distances.select_nth_unstable(inliers.len() / 2).1 as f32;
    let expected_share = MATCHED_SHARE * (-median / DISTANCE_STEP).exp();
    // About this share of the inliers lies within two deviations of their mean.
    let matched = 0.9 * inliers.len() as f32;
    if matched >= expected_share * putative.views[0].features.len() as f32 {
        return 1.0;
    }
    let features = putative.features_within(ellipses).into_iter().min().unwrap_or_default();
    (matched / (expected_share * features as f32)).min(1.0).powi(2)
}

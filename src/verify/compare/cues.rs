//! The decision's inputs for the whole pair. Most lie from 0 to 1.

use super::guided::MATCH_EXCESS;
use super::measures::{centrality, length, squash};
use super::network::CUES;
use super::survey::Survey;
use crate::geometry::Map;
use crate::verify::alignments::Alignment;
use crate::verify::distinct::Occupancy;
use crate::verify::overlay;
use crate::verify::putative::SIDE_PX;

pub(super) fn of(survey: &Survey) -> [f32; CUES] {
    let mut cues = [0.0; CUES];
    cues.copy_from_slice(
        &[&of_repeats(survey)[..], &of_inliers(survey), &of_pose(survey), &of_pictures(survey)].concat(),
    );
    // Stored features may be of any making.
    cues.map(|cue| if cue.is_finite() { cue } else { 0.0 })
}

/// How many features are found again where they should be, and how many of those look alike.
fn of_repeats(Survey { alignment, repeats, .. }: &Survey) -> [f32; 8] {
    let [nearest, matched, alike, all] = [1.02, MATCH_EXCESS, 1.8, f32::MAX].map(|limit| {
        let mut taken = Occupancy::EMPTY;
        repeats
            .iter()
            .filter(|repeat| repeat.excess < limit)
            .for_each(|repeat| taken.fill(alignment.in_object_frame(&repeat.pair)));
        taken.count() as f32
    });
    // About this share of chance repeats look alike.
    let beyond_chance = alike - alignment.distinct.len() as f32 - 0.15 * all;
    [
        squash(nearest, 8.0),
        squash(matched, 12.0),
        squash(matched, 48.0),
        squash(alike, 20.0),
        squash(all, 50.0),
        matched / (all + 4.0),
        alike / (all + 4.0),
        squash(beyond_chance.max(0.0), 6.0),
    ]
}

/// How many inliers there are, how distinct, and how well they fit.
fn of_inliers(Survey { alignment, ellipses, local, .. }: &Survey) -> [f32; 15] {
    let Alignment { putative, ref inliers, ref distinct, weight, transform, turn, overlay_band, .. } =
        **alignment;
    let map = Map::new(transform);
    let mut sums = [0.0; 5];
    for &index in inliers {
        let pair = &putative.pairs.all()[index];
        let ([x, y], _) = map.apply(pair.from);
        let terms = [
            putative.matches[index].distance.into(),
            length([x - pair.to[0], y - pair.to[1]]) / local.growth.min(1.0),
            length([0, 1].map(|axis| pair.rotation[axis] / local.growth - local.turn[axis])),
            u8::from(overlay::stands_still(pair)).into(),
            u8::from(overlay::in_band(putative, index, overlay_band)).into(),
        ];
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
    }
    let count = inliers.len() as f32;
    let [distance, residual_px, frame_error, still, in_band] = sums.map(|sum| sum / count);
    let [ours, theirs] = putative.features_within(ellipses).map(|features| features as f32);
    [
        squash(weight, 4.0),
        squash(weight, 16.0),
        squash(weight, 64.0),
        squash(count, 12.0),
        weight / distinct.len() as f32,
        distinct.len() as f32 / count,
        count / putative.matches.len() as f32,
        squash(count, ours.min(theirs) / 4.0),
        squash(count, ours.max(theirs) / 4.0),
        squash(distance, 1500.0),
        squash(residual_px, 4.0),
        squash(frame_error, 0.2),
        still,
        in_band,
        squash(turn as f32, 1.0),
    ]
}

/// Where the inliers lie in each image, and how the transform moves them.
fn of_pose(Survey { alignment, overlap, ellipses, local, roles, .. }: &Survey) -> [f32; 10] {
    let [(reference, reference_spread), (scene, scene_spread)] = roles.map(|picture| {
        let side = picture ^ overlap.fixed_side;
        let centre =
            [0, 1].map(|axis| ellipses[side].centre[axis] / alignment.putative.views[side].size()[axis]);
        (centre, ellipses[side].deviations().map(|deviation| squash(deviation, SIDE_PX / 12.0)))
    });
    let [cos, sin] = local.turn;
    [
        reference_spread[0],
        reference_spread[1],
        scene_spread[0],
        scene_spread[1],
        centrality(reference, [1.0; 2]),
        centrality(scene, [1.0; 2]),
        squash(length([reference[0] - scene[0], reference[1] - scene[1]]), 0.1),
        local.growth.min(local.growth.recip()),
        squash(local.stretch, 0.3),
        // The tangent of half the angle is the sine over 1 plus the cosine.
        squash(sin.abs() + 1e-6, 0.15 * (1.0 + cos).max(0.0)),
    ]
}

/// How much the pictures overlap, and how they are lit.
fn of_pictures(survey: &Survey) -> [f32; 9] {
    let Survey { alignment, overlap, roles, shares, lights: [fixed, moving], .. } = survey;
    let [ours, theirs] = alignment.putative.views.map(|view| view.features.len());
    let in_colour = survey.in_colour();
    [
        shares[roles[0]],
        shares[roles[1]],
        squash(shares[0] * overlap.size(0)[0] * overlap.size(0)[1], 3000.0),
        squash(ours.min(theirs) as f32, 400.0),
        in_colour,
        in_colour * squash(length([0, 1].map(|plane| fixed.chroma[plane] - moving.chroma[plane])), 0.15),
        in_colour * squash(fixed.chroma_deviation.min(moving.chroma_deviation), 0.08),
        in_colour * squash(fixed.chroma_deviation.max(moving.chroma_deviation), 0.08),
        squash(fixed.deviation.min(moving.deviation), 25.0),
    ]
}

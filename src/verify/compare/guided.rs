//! Guided matching: once a transform is known, each feature is sought where it should be. That finds the many true matches which
//! lose to a rival elsewhere in the image, as they do at night and on façades.

use std::f32::consts::TAU;

use super::patches::LANES;
use crate::features::SIFT_DIMENSIONS;
use crate::geometry::{Local, Map, Pair, Transform};
use crate::matching::Nearest;
use crate::runtime::order::sorted_by;
use crate::simd::{Isa, dispatch, f32x16, lanes_of, prelude::*, whole};
use crate::verify::putative::{Putative, SIDE_PX, View};

/// A feature is sought within this distance, in the image where the object is larger.
const RADIUS_PX: f32 = 12.0;
const BUCKET_PX: f32 = 2.0 * RADIUS_PX;
const BUCKETS: usize = (SIDE_PX / BUCKET_PX) as usize + 3;
/// How far its angle, in radians, and its scale may be from what the transform predicts.
const MAX_TURN: f32 = 0.5;
const MAX_GROWTH: f32 = 1.6;
/// A repeat of less excess is a guided match.
pub(super) const MATCH_EXCESS: f32 = 1.3;
/// Descriptors that are nearer than this are all about as near.
const NOISE_DISTANCE: f32 = 100.0;

/// A gallery feature, and the most similar of the query's that have its place, scale and angle.
#[derive(Clone, Copy)]
pub(super) struct Repeat {
    pub pair: Pair,
    /// The squared distance of their descriptors, over that of the query feature's nearest neighbour anywhere.
    pub excess: f32,
}

impl Repeat {
    pub fn is_match(&self) -> bool {
        self.excess < MATCH_EXCESS
    }
}

/// A query's keypoints in its view, sorted into square buckets: the bright blobs' by rows, and then the dark ones'.
pub(super) struct Buckets {
    /// Where each bucket begins.
    starts: Vec<u32>,
    /// Each keypoint's x, y, scale and angle, and after the last a vector of NaN.
    columns: [Vec<f32>; 4],
    indices: Vec<u16>,
}

/// Buckets begin one before the image, so that a search near its edge needs no care.
#[inline(always)]
fn bucket_at([x, y]: [f32; 2], is_dark: bool) -> u32 {
    let along = |at: f32| whole(at * BUCKET_PX.recip() + 0.5, (BUCKETS - 2) as f32);
    (u32::from(is_dark) * BUCKETS as u32 + along(y)) * BUCKETS as u32 + along(x)
}

impl Buckets {
    pub fn new(view: View) -> Self {
        let bright = view.features.classes()[0].end;
        let bucket_of =
            |&index: &u16| bucket_at(view.keypoint(index.into()).point(), usize::from(index) >= bright);
        let indices = sorted_by(&(0..view.features.len() as u16).collect::<Vec<_>>(), bucket_of);
        let mut starts = vec![0; 2 * BUCKETS * BUCKETS + 1];
        indices.iter().for_each(|index| starts[bucket_of(index) as usize + 1] += 1);
        (1..starts.len()).for_each(|bucket| starts[bucket] += starts[bucket - 1]);
        let columns = std::array::from_fn(|column| {
            let value = |&index: &u16| bytemuck::cast::<_, [f32; 4]>(view.keypoint(index.into()))[column];
            indices.iter().map(value).chain([f32::NAN; LANES]).collect()
        });
        Self { starts, columns, indices }
    }

    /// `local` is what the transform does amid its inliers.
    pub fn repeats(
        &self,
        putative: &Putative,
        nearest: &Nearest,
        transform: Transform,
        local: Local,
    ) -> Vec<Repeat> {
        let [query, gallery] = putative.views;
        let mut repeats: Vec<Repeat> = Vec::with_capacity(256);
        dispatch!(putative.cpu, isa => {
            let mut last = None;
            for Run { feature, start, lanes } in self.runs(isa, gallery, transform, local) {
                for place in lanes_of(lanes.into()).map(|lane| start as usize + lane) {
                    let own = self.indices[place];
                    let distance = distance(query.features.codes.row(own.into()), gallery.features.codes.row(feature.into()));
                    let to = gallery.point(&gallery.features.keypoints[usize::from(feature)]);
                    let repeat = Repeat {
                        pair: Pair::of([self.columns[0][place], self.columns[1][place]], to),
                        excess: (distance + NOISE_DISTANCE) / (f32::from(nearest.least_distance(own)) + NOISE_DISTANCE),
                    };
                    match repeats.last_mut().filter(|_| last == Some(feature)) {
                        Some(rival) => *rival = if repeat.excess < rival.excess { repeat } else { *rival },
                        None => repeats.push(repeat),
                    }
                    last = Some(feature);
                }
            }
        });
        repeats
    }

    /// The query's keypoints that lie where each of the gallery image's should, with no branch on what is found.
    #[inline(always)]
    fn runs<I: Isa>(&self, isa: I, gallery: View, transform: Transform, local: Local) -> Vec<Run> {
        let Some(back) = transform.inverse().map(Map::new) else { return Vec::new() };
        let (growth, turn) = (local.growth, local.turn[1].atan2(local.turn[0]));
        let (radius, bright) = (RADIUS_PX / growth.max(1.0), gallery.features.classes()[0].end);
        let keypoints = &gallery.features.keypoints;
        let mut expected = vec![([0.0; 2], 0); keypoints.len()];
        for (index, ((point, bucket), keypoint)) in expected.iter_mut().zip(keypoints).enumerate() {
            *point = back.visible(gallery.point(keypoint));
            *bucket = bucket_at([point[0] - RADIUS_PX, point[1] - RADIUS_PX], index >= bright);
        }
        let (mut runs, mut count) = (vec![Run::default(); keypoints.len() + 1], 0);
        for (feature, (keypoint, &([x, y], bucket))) in (0..=u16::MAX).zip(keypoints.iter().zip(&expected)) {
            let (scale, angle) = (keypoint.scale * gallery.scale() / growth, keypoint.angle - turn);
            for first in [bucket as usize, bucket as usize + BUCKETS] {
                let (mut start, end) = (self.starts[first], self.starts[first + 2]);
                loop {
                    let column = |column: usize| {
                        f32x16::from_slice(isa, &self.columns[column][start as usize..][..LANES])
                    };
                    let (across, down) = (column(0) - x, column(1) - y);
                    // The angles differ by up to one and a half turns.
                    let turned = ((column(3) - angle).abs() - TAU).abs();
                    let fits = (across * across + down * down).simd_lt(radius * radius)
                        & turned.min((turned - TAU).abs()).simd_lt(MAX_TURN)
                        & column(2).simd_lt(scale * MAX_GROWTH)
                        & column(2).simd_gt(scale / MAX_GROWTH);
                    let lanes = (fits.to_bitmask() & ((1 << (end - start).min(LANES as u32)) - 1)) as u16;
                    runs[count] = Run { feature, start, lanes };
                    count = (count + usize::from(lanes != 0)).min(keypoints.len());
                    start += LANES as u32;
                    if start >= end {
                        break;
                    }
                }
            }
        }
        runs.truncate(count);
        runs
    }
}

/// Half the squared distance of two built-in descriptors, as a match has it.
#[inline(always)]
fn distance(a: &[i8], b: &[i8]) -> f32 {
    let pairs = a[..SIFT_DIMENSIONS].iter().zip(&b[..SIFT_DIMENSIONS]);
    pairs.map(|(&a, &b)| (i32::from(a) - i32::from(b)).pow(2)).sum::<i32>() as f32 / 2.0
}

/// The sorted keypoints, of the 16 from `start` on, that fit one of the gallery image's features.
#[derive(Clone, Copy, Default)]
struct Run {
    feature: u16,
    start: u32,
    lanes: u16,
}

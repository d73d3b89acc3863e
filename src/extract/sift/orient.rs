//! A blob's angle: the peak of the histogram of gradient directions around it.

use std::f32::consts::{FRAC_PI_2, TAU};

use super::blob::{Blob, Shape};
use super::patch::{Frames, LANES, Patch, frames, gaussian_window, runs_for};
use super::pyramid::Pyramid;
use super::shape;
use crate::runtime::order::sorted_by;
use crate::runtime::workers::Workers;
use crate::simd::{Cpu, Isa, dispatch, f32x16, i32x16, prelude::*};

/// Gradients along each side of the patch.
const SIDE: usize = 9;
/// The distance between samples and the width of their Gaussian window, in σ.
const STEP: f32 = 1.1;
const WINDOW: f32 = 1.9;
const BINS: usize = 32;
const SMOOTHING_PASSES: usize = 4;
/// A second peak of this share of the first gives a feature of its own.
const SECOND_PEAK: f32 = 0.8;
/// The angle of upright features. Mirroring keeps it, so that the mirror test works on them too.
const UPRIGHT: f32 = FRAC_PI_2;

/// The first `count` blobs, shaped and oriented. A blob with a second strong direction appears twice.
pub(super) fn orient(
    cpu: Cpu,
    workers: Workers,
    pyramid: &Pyramid,
    blobs: &[Blob],
    count: usize,
    is_upright: bool,
) -> Vec<Blob> {
    let window = gaussian_window(WINDOW / STEP);
    // Neighbours in the pyramid are worked on together, while their pixels are in the cache.
    let place_of = |blob: &Blob| {
        ((blob.level + 0.5) as u32) << 27 | (blob.y as u32 / 32).min(0x7FF) << 16 | u32::from(blob.x as u16)
    };
    let ranks = sorted_by(&(0..blobs.len()).collect::<Vec<_>>(), |&rank| place_of(&blobs[rank]));
    let batches = workers.map(ranks.chunks(LANES), |ranks| {
        let mut batch: [Blob; LANES] = std::array::from_fn(|lane| blobs[ranks[lane.min(ranks.len() - 1)]]);
        let [first, second] = dispatch!(cpu, isa => {
            shape::adapt(isa, pyramid, &mut batch);
            if is_upright {
                [[UPRIGHT; LANES], [f32::NAN; LANES]]
            } else {
                peaks(isa, &histogram(isa, &frames(pyramid, &batch, -1.0), &window))
            }
        });
        std::array::from_fn::<_, LANES, _>(|lane| (batch[lane].shape, [first[lane], second[lane]]))
    });
    let mut found = vec![(Shape::ROUND, [f32::NAN; 2]); blobs.len()];
    ranks.iter().zip(batches.as_flattened()).for_each(|(&rank, &own)| found[rank] = own);
    let both = blobs
        .iter()
        .zip(found)
        .flat_map(|(blob, (shape, angles))| angles.map(|angle| Blob { shape, angle, ..*blob }));
    sorted_by(&both.filter(|blob| blob.angle.is_finite()).take(count).collect::<Vec<_>>(), place_of)
}

#[inline(always)]
fn histogram<I: Isa>(isa: I, frames: &Frames, window: &[f32; SIDE]) -> [f32x16<I>; BINS] {
    let mut patch = Patch::<I, SIDE, { runs_for(SIDE) }>::blank(isa);
    patch.fill(isa, frames, STEP);
    let mut counts = [[0.0; LANES]; BINS];
    for (row, row_weight) in window.iter().enumerate() {
        for (column, column_weight) in window.iter().enumerate() {
            if row.abs_diff(SIDE / 2).pow(2) + column.abs_diff(SIDE / 2).pow(2) > SIDE * SIDE / 4 {
                continue;
            }
            let (length, eighths) = patch.gradient(row, column);
            let weight = length * (row_weight * column_weight);
            let position = eighths * (BINS as f32 / 8.0);
            let bin: i32x16<I> = position.to_int();
            let upper = weight * (position - bin.to_float::<f32x16<I>>());
            let (bin, lower, upper) = (*bin, *(weight - upper), *upper);
            for lane in 0..LANES {
                counts[bin[lane] as usize % BINS][lane] += lower[lane];
                counts[(bin[lane] as usize + 1) % BINS][lane] += upper[lane];
            }
        }
    }
    let mut smooth = [f32x16::splat(isa, 0.0); BINS];
    for (smooth, counts) in smooth.iter_mut().zip(&counts) {
        *smooth = f32x16::load_array_ref(isa, counts);
    }
    for _ in 0..SMOOTHING_PASSES {
        let rough = smooth;
        for (bin, smooth) in smooth.iter_mut().enumerate() {
            *smooth = rough[(bin + BINS - 1) % BINS] + rough[(bin + 1) % BINS] + rough[bin] * 2.0;
        }
    }
    smooth
}

/// The angles of the highest peak and of a second that is nearly as high; NaN where there is none.
#[inline(always)]
fn peaks<I: Isa>(isa: I, histogram: &[f32x16<I>; BINS]) -> [[f32; LANES]; 2] {
    let (zero, none) = (f32x16::splat(isa, 0.0), f32x16::splat(isa, f32::NAN));
    let (mut heights, mut angles) = ([zero; 2], [none; 2]);
    for (bin, &here) in histogram.iter().enumerate() {
        let (before, after) = (histogram[(bin + BINS - 1) % BINS], histogram[(bin + 1) % BINS]);
        let height = (here.simd_gt(before) & here.simd_ge(after)).select(here, zero);
        let angle =
            ((before - after) * 0.5 / (before + after - here * 2.0) + bin as f32) * (TAU / BINS as f32);
        let (first, second) = (height.simd_gt(heights[0]), height.simd_gt(heights[1]));
        angles = [first.select(angle, angles[0]), first.select(angles[0], second.select(angle, angles[1]))];
        heights = [heights[0].max(height), heights[1].max(heights[0].min(height))];
    }
    [*angles[0], *heights[1].simd_gt(heights[0] * SECOND_PEAK).select(angles[1], none)]
}

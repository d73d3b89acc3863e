//! The RootSIFT histograms of 16 blobs, one in each lane.

use super::patch::{Frames, Patch, gaussian_window, runs_for};
use crate::index::{CELLS, DIRECTIONS, RAW_DIMENSIONS};
use crate::simd::{Isa, f32x16, prelude::*};

/// Gradients along each side of the patch.
const SIDE: usize = 16;
/// The distance between samples, in σ.
const STEP: f32 = 0.9;
const SAMPLES_PER_CELL: f32 = 3.7;
/// The width of the Gaussian window, in cells.
const WINDOW: f32 = 1.6;
/// A blob is described this many levels from where it was found: sharper, for more detail.
pub(super) const LEVEL_OFFSET: f32 = -2.5;

/// For each sample along a side: the first of the two cells that it falls between, and its weight in each.
fn pooling() -> [(usize, [f32; 2]); SIDE] {
    let window = gaussian_window::<SIDE>(WINDOW * SAMPLES_PER_CELL);
    std::array::from_fn(|sample| {
        let from_centre = (sample as f32 - (SIDE - 1) as f32 / 2.0) / SAMPLES_PER_CELL;
        let position = from_centre + (CELLS - 1) as f32 / 2.0;
        let first = (position as usize).min(CELLS - 2);
        (
            first,
            [first, first + 1].map(|cell| window[sample] * (1.0 - (position - cell as f32).abs()).max(0.0)),
        )
    })
}

#[inline(always)]
pub(super) fn root_sift<I: Isa>(isa: I, frames: &Frames) -> [f32x16<I>; RAW_DIMENSIONS] {
    let zero = f32x16::splat(isa, 0.0);
    let pooling = pooling();
    let mut patch = Patch::<I, SIDE, { runs_for(SIDE) }>::blank(isa);
    patch.fill(isa, frames, STEP);
    let mut histogram = [zero; RAW_DIMENSIONS];
    for (row, &(first_row, row_weights)) in pooling.iter().enumerate() {
        let mut cells = [[zero; DIRECTIONS]; CELLS];
        for (column, &(first, weights)) in pooling.iter().enumerate() {
            let (length, eighths) = patch.gradient(row, column);
            let (left, right) = (length * weights[0], length * weights[1]);
            let [lefts, rights] = cells[first..].first_chunk_mut().expect("the last cell is never the first");
            for (direction, (in_left, in_right)) in lefts.iter_mut().zip(rights).enumerate() {
                let distance = if direction == 0 {
                    eighths.min(-eighths + 8.0)
                } else {
                    (eighths - direction as f32).abs()
                };
                let share = (-distance + 1.0).max(zero);
                *in_left += share * left;
                *in_right += share * right;
            }
        }
        for (row, weight) in
            histogram[first_row * CELLS * DIRECTIONS..].chunks_mut(CELLS * DIRECTIONS).zip(row_weights)
        {
            for (bin, &value) in row.iter_mut().zip(cells.as_flattened()) {
                *bin += value * weight;
            }
        }
    }

    let mut sum = f32x16::splat(isa, f32::MIN_POSITIVE);
    for &bin in &histogram {
        sum += bin;
    }
    let inverse = f32x16::splat(isa, 1.0) / sum;
    for bin in &mut histogram {
        *bin = (*bin * inverse).sqrt();
    }
    histogram
}

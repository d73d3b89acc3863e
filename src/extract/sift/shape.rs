//! A blob's shape: part of the stretch that would make the gradients around it equal in all directions.
//!
//! This is one damped step of affine adaptation (Baumberg, 2000). It undoes some of a slanted view, while
//! the whole stretch would also undo what tells one feature from another.

use super::blob::{Blob, Shape};
use super::patch::{Patch, frames, gaussian_window, runs_for};
use super::pyramid::Pyramid;
use crate::simd::{Isa, f32x16, prelude::*};

/// Gradients along each side of the patch, and the distance between them in σ.
const SIDE: usize = 9;
const STEP: f32 = 1.5;

/// Gives each of up to 16 round blobs its shape.
#[inline(always)]
pub(super) fn adapt<I: Isa>(isa: I, pyramid: &Pyramid, blobs: &mut [Blob]) {
    let window = gaussian_window::<SIDE>(2.4);
    let mut patch = Patch::<I, SIDE, { runs_for(SIDE) }>::blank(isa);
    patch.fill(isa, &frames(pyramid, blobs, -1.0), STEP);
    let [mut xx, mut xy, mut yy] = [f32x16::splat(isa, 0.0); 3];
    for (row, row_weight) in window.iter().enumerate() {
        for (column, column_weight) in window.iter().enumerate() {
            let ((dx, dy), weight) = (patch.slope(row, column), row_weight * column_weight);
            (xx, xy, yy) = (xx + dx * dx * weight, xy + dx * dy * weight, yy + dy * dy * weight);
        }
    }
    for (lane, blob) in blobs.iter_mut().enumerate() {
        blob.shape = Shape::from_moments([xx[lane], xy[lane], yy[lane]]);
    }
}

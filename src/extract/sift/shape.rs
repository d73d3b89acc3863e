//! A blob's shape: part of the stretch that would make the gradients around it equal in all directions.
//!
//! This is one damped step of affine adaptation (Baumberg, 2000). It undoes some of a slanted view, while
//! the whole stretch would also undo what tells one feature from another.

use super::detect::Blob;
use super::patch::{Frames, Patch, gaussian_window};
use super::pyramid::Pyramid;
use crate::simd::{Isa, f32x16, prelude::*};

/// Gradients along each side of the patch, and the distance between them in σ.
const SIDE: usize = 9;
const STEP: f32 = 1.5;
/// The second moments are raised to minus this power; ½ would be the whole stretch.
const POWER: f32 = 0.3;
/// Moments that are more uneven than this come from an edge, not from a slant.
const MAX_UNEVENNESS: f32 = 4.0;

/// A symmetric matrix of determinant 1, as xx, xy and yy: from a round patch to the image.
#[derive(Clone, Copy)]
pub(super) struct Shape([f32; 3]);

impl Shape {
    pub const ROUND: Self = Self([1.0, 0.0, 1.0]);

    fn from_moments([xx, xy, yy]: [f32; 3]) -> Self {
        let (mean, half_difference) = ((xx + yy) / 2.0, (xx - yy) / 2.0);
        let gap = (half_difference * half_difference + xy * xy).sqrt().max(f32::EPSILON);
        let unevenness = ((mean + gap) / (mean - gap).max(f32::EPSILON)).sqrt();
        let shrink = unevenness.clamp(1.0, MAX_UNEVENNESS).powf(-POWER);
        let (even, odd) = ((shrink + 1.0 / shrink) / 2.0, (shrink - 1.0 / shrink) / 2.0 / gap);
        Self([even + odd * half_difference, odd * xy, even - odd * half_difference])
    }

    pub fn apply(self, [x, y]: [f32; 2]) -> [f32; 2] {
        let [xx, xy, yy] = self.0;
        [xx * x + xy * y, xy * x + yy * y]
    }

    /// The direction in the image of a gradient that has this angle in the round patch.
    pub fn gradient_angle(self, angle: f32) -> f32 {
        let ([xx, xy, yy], (sin, cos)) = (self.0, angle.sin_cos());
        (xx * sin - xy * cos).atan2(yy * cos - xy * sin)
    }
}

/// Gives each of up to 16 round blobs its shape.
#[inline(always)]
pub(super) fn adapt<I: Isa>(isa: I, pyramid: &Pyramid, blobs: &mut [Blob]) {
    let (frames, window) = (Frames::new(pyramid, blobs, -1.0), gaussian_window::<SIDE>(2.4));
    let mut patch = Patch::<I, { SIDE + 2 }>::new(isa, pyramid, &frames, STEP);
    let [mut xx, mut xy, mut yy] = [f32x16::splat(isa, 0.0); 3];
    for row_weight in window {
        patch.advance();
        for (column, column_weight) in window.iter().enumerate() {
            let ((dx, dy), weight) = (patch.slope(column), row_weight * column_weight);
            (xx, xy, yy) = (xx + dx * dx * weight, xy + dx * dy * weight, yy + dy * dy * weight);
        }
    }
    for (lane, blob) in blobs.iter_mut().enumerate() {
        blob.shape = Shape::from_moments([xx[lane], xy[lane], yy[lane]]);
    }
}

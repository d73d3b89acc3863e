//! Built-in features that follow from others, without their image: those of a part of it, and of its mirror image.

use std::f32::consts::{PI, TAU};

use super::{Family, Features, Keypoint, SIFT_DIMENSIONS, SIFT_EVEN_DIMENSIONS};
use crate::image::{Extent, MIN_PICTURE_SIDE, Picture};
use crate::simd::Codes;

/// A part's picture is halved while it has more pixels than this.
const MAX_PICTURE_PIXELS: usize = 24_000;

impl Features {
    /// The features with these rising indices, as those of an image that covers this extent.
    pub(crate) fn subset(&self, indices: &[usize], extent: Extent) -> Self {
        let mut codes = Codes::with_capacity(SIFT_DIMENSIONS, indices.len());
        indices.iter().for_each(|&index| codes.push(self.codes.row(index)));
        let bright = indices.partition_point(|&index| index < self.classes()[0].end);
        self.derived(extent, indices.iter().map(|&index| self.keypoints[index]).collect(), codes, bright)
    }

    /// The same with the picture of that extent, which grows to whole pixels of the picture.
    pub(crate) fn subset_with_picture(&self, indices: &[usize], extent: Extent) -> Self {
        let Some(whole) = &self.picture else { return self.subset(indices, extent) };
        let pixels = (whole.luma.pixels.len() as f32 * extent.area() / self.extent.area()) as usize;
        let shorter = whole.luma.size[0].min(whole.luma.size[1]);
        let is_halved = |&done: &u32| {
            pixels >> (2 * done) > MAX_PICTURE_PIXELS && shorter >> done >= 2 * MIN_PICTURE_SIDE
        };
        let halvings = (0..).take_while(is_halved).count();
        let [(left, columns, x, width), (top, rows, y, height)] = [0, 1].map(|axis| {
            let ((origin, length), (start, wanted)) = (self.extent.along(axis), extent.along(axis));
            // The tints have half as many pixels, also once they are halved.
            let (side, unit) = (whole.luma.size[axis], 2 << halvings);
            let step = length / side as f32;
            let count = ((wanted / step) as usize)
                .max(MIN_PICTURE_SIDE << halvings)
                .next_multiple_of(unit)
                .min(side / unit * unit);
            let first = (((start + wanted / 2.0 - origin) / step - count as f32 / 2.0) as usize)
                .min(side - count)
                / 2
                * 2;
            (first, count, origin + first as f32 * step, count as f32 * step)
        });
        let halve = |picture: Picture, _| picture.halved().expect("its sides are long enough");
        let picture = (0..halvings).fold(whole.cropped([left, top], [columns, rows]), halve);
        Self { picture: Some(picture), ..self.subset(indices, Extent { x, y, width, height }) }
    }

    /// The features of the image with left and right exchanged.
    pub(crate) fn mirrored(&self) -> Self {
        let mut codes = Codes::with_capacity(SIFT_DIMENSIONS, self.len());
        self.codes.rows().for_each(|code| codes.push(&mirror_code(code)));
        let flipped = |&keypoint: &Keypoint| Keypoint {
            x: 2.0 * self.extent.x + self.extent.width - 1.0 - keypoint.x,
            angle: (TAU - keypoint.angle).rem_euclid(TAU) - PI,
            ..keypoint
        };
        let keypoints = self.keypoints.iter().map(flipped).collect();
        let picture = self.picture.as_ref().map(Picture::mirrored);
        Self { picture, ..self.derived(self.extent, keypoints, codes, self.classes()[0].end) }
    }

    fn derived(&self, extent: Extent, keypoints: Vec<Keypoint>, codes: Codes, bright: usize) -> Self {
        let Family::Sift { codebook, .. } = self.family else {
            unreachable!("callers have built-in features")
        };
        Self { is_upright: self.is_upright, ..Self::builtin(extent, keypoints, codes, codebook, bright) }
    }
}

/// The built-in descriptor of the same place in the mirror image.
pub(crate) fn mirror_code(code: &[i8]) -> [i8; SIFT_DIMENSIONS] {
    std::array::from_fn(
        |dimension| if dimension < SIFT_EVEN_DIMENSIONS { code[dimension] } else { -code[dimension] },
    )
}

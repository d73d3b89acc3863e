//! Keypoints in seven bytes, which leaves a features file room for a picture.

use std::f64::consts::TAU;

use half::bf16;

use super::Keypoint;
use crate::image::Extent;

/// x and y in 65,535ths of the extent, the scale as a bfloat16, and the angle in 256ths of a turn.
pub(super) type Packed = [u8; 7];

pub(super) const PLACES: f64 = u16::MAX as f64;
const ANGLE_STEP: f64 = TAU / 256.0;

pub(super) fn packed_point(point: [f32; 2], extent: Extent) -> [u16; 2] {
    [0, 1].map(|axis| {
        let (start, length) = extent.along(axis);
        let share = (f64::from(point[axis]) + 0.5 - f64::from(start)) / f64::from(length);
        (share * PLACES + 0.5) as u16
    })
}

impl Keypoint {
    /// The nearest keypoint that is packed without loss.
    pub(crate) fn rounded(self, extent: Extent) -> Self {
        Self::unpacked(self.packed(extent), extent)
    }

    pub(super) fn packed(self, extent: Extent) -> Packed {
        let [[x0, x1], [y0, y1]] = packed_point(self.point(), extent).map(u16::to_le_bytes);
        let [scale0, scale1] = bf16::from_f32(self.scale).to_le_bytes();
        let angle = (f64::from(self.angle) / ANGLE_STEP + 256.5) as u16;
        [x0, x1, y0, y1, scale0, scale1, angle as u8]
    }

    pub(super) fn unpacked([x0, x1, y0, y1, scale0, scale1, angle]: Packed, extent: Extent) -> Self {
        let [x, y] = [(0, [x0, x1]), (1, [y0, y1])].map(|(axis, bytes)| {
            let (start, length) = extent.along(axis);
            (f64::from(u16::from_le_bytes(bytes)) * (f64::from(length) / PLACES) + f64::from(start) - 0.5)
                as f32
        });
        let angle = (f64::from(angle.cast_signed()) * ANGLE_STEP) as f32;
        Self { x, y, scale: bf16::from_le_bytes([scale0, scale1]).to_f32(), angle }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn rounding_moves_a_keypoint_little_and_only_once() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for _ in 0..20_000 {
            let [x, y, width, height] = [(); 4].map(|()| 16f32.powf(rng.random_range(1.0..4.0)).round());
            let extent = Extent { x, y, width, height };
            let keypoint = Keypoint {
                x: x + rng.random_range(0.0..width - 1.0),
                y: y + rng.random_range(0.0..height - 1.0),
                scale: rng.random_range(0.4..900.0),
                angle: rng.random_range(-3.1..3.1),
            };
            let rounded = keypoint.rounded(extent);
            assert_eq!(rounded.rounded(extent), rounded);
            assert!((rounded.x - keypoint.x).abs() <= width / 65_000.0 + 0.01);
            assert!((rounded.y - keypoint.y).abs() <= height / 65_000.0 + 0.01);
            assert!((rounded.scale / keypoint.scale - 1.0).abs() < 0.004);
            assert!((rounded.angle - keypoint.angle).abs() < 0.0125);
        }
    }
}

//! A keypoint while it is being extracted.

/// The second moments are raised to minus this power; ½ would be the whole stretch.
const POWER: f32 = 0.3;
/// Moments that are more uneven than this come from an edge, not from a slant.
const MAX_UNEVENNESS: f32 = 4.0;

/// A symmetric matrix of determinant 1, as xx, xy and yy: from a round patch to the image.
#[derive(Clone, Copy)]
pub(super) struct Shape([f32; 3]);

impl Shape {
    pub const ROUND: Self = Self([1.0, 0.0, 1.0]);

    /// From the second moments of the gradients, as xx, xy and yy.
    pub fn from_moments([xx, xy, yy]: [f32; 3]) -> Self {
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

#[derive(Clone, Copy)]
pub(super) struct Blob {
    /// The centre and size, in pixels of the working image.
    pub x: f32,
    pub y: f32,
    pub sigma: f32,
    pub shape: Shape,
    /// In the patch that the shape makes round.
    pub angle: f32,
    /// The place in the pyramid, in steps from its first layer.
    pub level: f32,
    /// Contrast, from 0 to 1, less for what is nearly an edge.
    pub strength: f32,
    pub bright: bool,
    /// It stands for the same blob on a background that reverses its contrast.
    pub is_twin: bool,
}

impl Blob {
    /// Whether it is matched with bright blobs, and not with dark ones.
    pub fn matches_bright(&self) -> bool {
        self.bright != self.is_twin
    }
}

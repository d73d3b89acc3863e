//! Small measures that the decision's inputs are made of.

/// From 0 to 1, and ½ at `middle`. Unlike a logarithm, it has the same bits everywhere.
#[inline(always)]
pub(crate) fn squash(value: f32, middle: f32) -> f32 {
    value / (value + middle)
}

#[inline(always)]
pub(super) fn length([x, y]: [f32; 2]) -> f32 {
    (x * x + y * y).sqrt()
}

/// 1 at the centre of an image, and 0 at its corners.
#[inline(always)]
pub(super) fn centrality(point: [f32; 2], size: [f32; 2]) -> f32 {
    1.0 - 2.0 * ((point[0] / size[0] - 0.5).powi(2) + (point[1] / size[1] - 0.5).powi(2))
}

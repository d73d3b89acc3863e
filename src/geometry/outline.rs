//! Where one image's frame lies in another image.

use serde::Serialize;

use super::{Model, Pair, Transform};
use crate::image::Extent;

/// Perspective may make a corner look at most this many times as near as the inliers.
const MAX_NEARING: f64 = 8.0;
/// Overlaps are measured at so many points across and down.
const SAMPLES: usize = 10;

/// An entry's four corners in the query's pixels, clockwise from its top left. They may lie outside the query.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Outline(pub [[f32; 2]; 4]);

impl Outline {
    /// The edges of the pixels that an extent covers.
    pub(crate) fn of(Extent { x, y, width, height }: Extent) -> Self {
        let corners = [[x, y], [x + width, y], [x + width, y + height], [x, y + height]];
        Self(corners.map(|corner| corner.map(|at| at - 0.5)))
    }

    /// An entry's outline, from the transform that leads to it from the query, where `inlier` lies. If a corner is near or beyond
    /// the horizon, as that of a street may be, the transform's affine part around the inlier takes its place.
    pub(crate) fn of_entry(extent: Extent, transform: Transform, inlier: [f32; 2]) -> Option<Self> {
        let (frame, back, anchor) = (Self::of(extent), transform.inverse()?, transform.place(inlier));
        let is_sound =
            frame.0.iter().all(|&corner| MAX_NEARING * back.depth(corner) / back.depth(anchor) > 1.0);
        let outline = frame.moved(if is_sound { back } else { back.affine_at(anchor) });
        outline.0.as_flattened().iter().all(|at| at.is_finite()).then_some(outline)
    }

    pub(crate) fn moved(self, transform: Transform) -> Self {
        Self(self.0.map(|corner| transform.place(corner)))
    }

    /// The homography that takes its corners to another's.
    pub(crate) fn transform_to(&self, other: &Self) -> Option<Transform> {
        Model::Homography.fit(&[0, 1, 2, 3].map(|corner| Pair::of(self.0[corner], other.0[corner])))
    }

    /// The point at these shares of the way across and down, from 0 to 1 inside.
    pub(crate) fn at(&self, [across, down]: [f32; 2]) -> [f32; 2] {
        let [a, b, c, d] = self.0;
        between(between(a, b, across), between(d, c, across), down)
    }

    /// Grown on every side by this share of its size.
    pub(crate) fn widened(&self, margin: f32) -> Self {
        let centre = self.at([0.5; 2]);
        Self(self.0.map(|corner| between(centre, corner, 1.0 + 2.0 * margin)))
    }

    /// This share of the way to another.
    pub(crate) fn towards(&self, other: &Self, share: f32) -> Self {
        Self(std::array::from_fn(|corner| between(self.0[corner], other.0[corner], share)))
    }

    pub(crate) fn area(&self) -> f32 {
        let [a, b, c, d] = self.0;
        ((c[0] - a[0]) * (d[1] - b[1]) - (c[1] - a[1]) * (d[0] - b[0])).abs() / 2.0
    }

    pub(crate) fn holds(&self, [x, y]: [f32; 2]) -> bool {
        (0..4).all(|corner| {
            let (from, to) = (self.0[corner], self.0[(corner + 1) % 4]);
            (to[0] - from[0]) * (y - from[1]) >= (to[1] - from[1]) * (x - from[0])
        })
    }

    /// About what share of it lies inside another.
    pub(crate) fn share_in(&self, other: &Self) -> f32 {
        let sample =
            |index: usize| [index % SAMPLES, index / SAMPLES].map(|at| (at as f32 + 0.5) / SAMPLES as f32);
        let inside = (0..SAMPLES * SAMPLES).filter(|&index| other.holds(self.at(sample(index))));
        inside.count() as f32 / (SAMPLES * SAMPLES) as f32
    }

    /// The part of an extent that its bounding box covers, which may be empty.
    pub(crate) fn within(&self, extent: Extent) -> Extent {
        let [(x, width), (y, height)] = [0, 1].map(|axis| {
            let (start, length) = extent.along(axis);
            let edges = self.0.map(|corner| (corner[axis] + 0.5).max(start).min(start + length));
            let low = edges.into_iter().fold(f32::MAX, f32::min);
            (low, edges.into_iter().fold(low, f32::max) - low)
        });
        Extent { x, y, width, height }
    }
}

fn between(from: [f32; 2], to: [f32; 2], share: f32) -> [f32; 2] {
    [0, 1].map(|axis| from[axis] + (to[axis] - from[axis]) * share)
}

#[cfg(test)]
mod tests {
    use nalgebra::Matrix3;

    use super::*;

    #[test]
    fn a_square_that_is_moved_by_three_tenths_keeps_seven() {
        let square = |x| Outline::of(Extent { x, y: 0.0, width: 10.0, height: 10.0 });
        assert_eq!((square(0.0).share_in(&square(3.0)), square(0.0).area()), (0.7, 100.0));
        assert_eq!(square(0.0).widened(0.5).area(), 400.0);
        assert_eq!(square(-4.0).within(Extent::of([99, 5])), Extent::of([6, 5]));
    }

    #[test]
    fn an_entry_that_reaches_beyond_the_horizon_gets_a_convex_outline() {
        let transform = Transform(Matrix3::new(1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.02, 1.0));
        let outline = Outline::of_entry(Extent::of([100, 100]), transform, [0.0, 0.0]).unwrap();
        assert_eq!(outline, Outline::of(Extent::of([100, 100])));
    }
}

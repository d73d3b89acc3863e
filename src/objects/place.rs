//! Where in a photo an entry's object lies. That is less than its outline, as the entry may have blank margins or a background.

use crate::features::Features;
use crate::geometry::{Outline, Transform};
use crate::image::Extent;
use crate::runtime::order::{falling, sorted_by};

/// A box is made of about so many points, and leaves out one in so many at each edge.
const BOX_POINTS: usize = 200;
const STRAYS: usize = 50;
/// One place overlies another if it holds so many of its inliers, and this share of what an even spread would put there.
const MIN_AMID: f32 = 5.0;
const MIN_DENSITY: f32 = 0.3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Place {
    /// The box of the entry's keypoints, and that of its inliers.
    pub body: Outline,
    pub core: Outline,
}

impl Place {
    /// From the transform that leads to an entry, and the points of its inliers in the photo and in the entry.
    pub fn new(entry: &Features, transform: Transform, inliers: &[[[f32; 2]; 2]]) -> Option<Self> {
        let anchor = inliers.first()?[0];
        let body = box_of(entry.len(), |index| entry.keypoints[index].point());
        let core = box_of(inliers.len(), |index| inliers[index][1]);
        Some(Self {
            body: Outline::of_entry(body, transform, anchor)?,
            core: Outline::of_entry(core, transform, anchor)?,
        })
    }

    /// Whether each has its inliers where the other lies. Neighbours do not, nor does a large object with a small one before it.
    pub fn is_at(&self, other: &Self) -> bool {
        self.core.share_in(&other.body) > 0.5 && other.core.share_in(&self.body) > 0.5
    }

    /// Whether a larger place has inliers, at these points, amid its own. Both then show one surface, as a detail and its whole do, or
    /// look-alikes by their shared artwork. An object that stands before another hides that one's inliers.
    pub fn overlies(&self, other: &Self, points: &[[f32; 2]]) -> bool {
        if other.core.area() < self.core.area() {
            return false;
        }
        let middle = self.core.widened(-0.1);
        let expected = points.len() as f32 * middle.area() / other.core.area();
        points.iter().filter(|&&point| middle.holds(point)).count() as f32
            >= (MIN_DENSITY * expected).max(MIN_AMID)
    }

    pub fn moved(self, transform: Transform) -> Self {
        Self { body: self.body.moved(transform), core: self.core.moved(transform) }
    }
}

fn box_of(count: usize, point: impl Fn(usize) -> [f32; 2]) -> Extent {
    let points: Vec<_> = (0..count).step_by(count.div_ceil(BOX_POINTS)).map(point).collect();
    let [(x, width), (y, height)] = [0, 1].map(|axis| {
        let (sorted, strays) = (sorted_by(&points, |point| falling(point[axis])), points.len() / STRAYS);
        let (low, high) = (sorted[points.len() - 1 - strays][axis], sorted[strays][axis]);
        (low, high - low + 1.0)
    });
    Extent { x, y, width, height }
}

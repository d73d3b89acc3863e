//! Matches between two images as point pairs, in pixels of images whose longer side is [`SIDE_PX`].

use nalgebra::Vector2;

use crate::features::{Features, Keypoint};
use crate::geometry::{Ellipse, Pair, Pairs, Transform};
use crate::matching::Match;
use crate::simd::{Cpu, dispatch};

pub(super) const SIDE_PX: f32 = 640.0;

/// One image's keypoints at that size.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub features: &'a Features,
    origin: [f32; 2],
    scale: f32,
    mirrored: bool,
}

impl<'a> View<'a> {
    pub fn new(features: &'a Features) -> Self {
        let extent = features.extent;
        let scale = SIDE_PX / extent.longer_side().max(f32::EPSILON);
        Self { features, origin: [extent.x - 0.5, extent.y - 0.5], scale, mirrored: false }
    }

    pub fn mirrored(self) -> Self {
        Self { mirrored: true, ..self }
    }

    pub fn keypoint(&self, index: usize) -> Keypoint {
        let keypoint @ &Keypoint { scale, angle, .. } = &self.features.keypoints[index];
        let [x, y] = self.point(keypoint);
        Keypoint {
            x,
            y,
            scale: scale * self.scale,
            angle: if self.mirrored { std::f32::consts::PI - angle } else { angle },
        }
    }

    pub fn points(&self) -> impl Iterator<Item = [f32; 2]> {
        self.features.keypoints.iter().map(|keypoint| self.point(keypoint))
    }

    #[inline(always)]
    pub fn point(&self, keypoint: &Keypoint) -> [f32; 2] {
        let (x, y) = ((keypoint.x - self.origin[0]) * self.scale, (keypoint.y - self.origin[1]) * self.scale);
        [if self.mirrored { SIDE_PX - x } else { x }, y]
    }

    /// Its pixels for one of the caller's.
    pub fn scale(&self) -> f32 {
        self.scale
    }

    /// A point of a view that is not mirrored, in the caller's pixels.
    pub fn in_image(&self, point: [f32; 2]) -> [f32; 2] {
        [0, 1].map(|axis| point[axis] / self.scale + self.origin[axis])
    }

    pub fn size(&self) -> [f32; 2] {
        [self.features.extent.width, self.features.extent.height].map(|side| side * self.scale)
    }

    /// The map from the caller's pixels to those of a view that is not mirrored.
    pub fn normalising(&self) -> Transform {
        Transform::normalising(Vector2::from(self.origin.map(f64::from)), self.scale.into())
    }
}

pub(super) struct Putative<'a> {
    pub cpu: Cpu,
    /// The query and the gallery image.
    pub views: [View<'a>; 2],
    pub matches: Vec<Match>,
    /// One for each match.
    pub pairs: Pairs,
}

impl<'a> Putative<'a> {
    pub fn new(cpu: Cpu, views: [View<'a>; 2], matches: Vec<Match>) -> Self {
        let framed = views.iter().all(|view| view.features.has_frames());
        let pairs = matches.iter().map(|found| {
            let (from, to) = (views[0].keypoint(found.query.into()), views[1].keypoint(found.gallery.into()));
            let (sin, cos) = (to.angle - from.angle).sin_cos();
            let growth = if framed { to.scale / from.scale } else { 0.0 };
            Pair {
                from: [from.x, from.y],
                to: [to.x, to.y],
                rotation: [growth * cos, growth * sin],
                weight: 1.0,
            }
        });
        Self { cpu, views, pairs: Pairs::new(cpu, pairs.collect()), matches }
    }

    /// The pairs, weighted by how exactly each is placed: a blob's error grows with its size.
    pub fn by_precision(&self) -> Vec<Pair> {
        let weighted = |(found, pair): (&Match, &Pair)| {
            let size = self.views[1].keypoint(found.gallery.into()).scale;
            Pair { weight: 1.0 / (1.0 + size * size), ..*pair }
        };
        self.matches.iter().zip(self.pairs.all()).map(weighted).collect()
    }

    /// How many features of each image lie within two deviations of the centre of its ellipse.
    pub fn features_within(&self, ellipses: &[Ellipse; 2]) -> [u32; 2] {
        [0, 1].map(|side| {
            let (view, ellipse, mut count) = (self.views[side], ellipses[side], 0u32);
            dispatch!(self.cpu, _ => for keypoint in &view.features.keypoints {
                count += u32::from(ellipse.holds(view.point(keypoint), 2.0));
            });
            count
        })
    }

    /// The matches whose index `keep` accepts.
    pub fn filtered(&self, keep: impl Fn(usize) -> bool) -> Self {
        let kept: Vec<_> = (0..self.matches.len()).filter(|&index| keep(index)).collect();
        let matches = kept.iter().map(|&index| self.matches[index]).collect();
        Self { cpu: self.cpu, views: self.views, matches, pairs: self.pairs.subset(&kept) }
    }
}

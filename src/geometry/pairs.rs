//! Point pairs, laid out for the one kernel that tells inliers from outliers.

use super::Transform;
use crate::simd::{Cpu, Isa, dispatch, f32x16, lanes_of, prelude::*};

/// A keypoint's rotation may differ from the map's by 27°.
const MAX_ANGLE_TANGENT: f32 = 0.5;
/// A keypoint's growth may differ from the map's by a factor of e^±0.6, which is this in area.
const MAX_AREA_RATIO: f32 = 3.3;

/// A point in one image and its supposed place in the other.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pair {
    pub from: [f32; 2],
    pub to: [f32; 2],
    /// How the keypoint's scale and angle change, as a complex factor; 0 where that is unknown.
    pub rotation: [f32; 2],
    /// Its weight in a least-squares fit.
    pub weight: f32,
}

impl Pair {
    /// Two bare points.
    pub fn of(from: [f32; 2], to: [f32; 2]) -> Self {
        Self { from, to, rotation: [0.0; 2], weight: 1.0 }
    }
}

/// The tolerances of an inlier.
#[derive(Clone, Copy)]
pub(crate) enum Tolerance {
    /// A reprojection error below this many pixels.
    Forward(f32),
    /// That error, counted in the image where it is larger, under a map that does not mirror.
    Symmetric(f32),
    /// As `Symmetric`, and the keypoint's scale and angle change as the map's do at that place.
    Framed(f32),
}

/// The x and y of `from`, `to` and `rotation` of 16 pairs; NaN, which is never an inlier, past the last.
type Block = [[f32; 16]; 6];

pub(crate) struct Pairs {
    cpu: Cpu,
    pairs: Vec<Pair>,
    blocks: Vec<Block>,
}

impl Pairs {
    pub fn new(cpu: Cpu, pairs: Vec<Pair>) -> Self {
        let mut blocks = vec![[[f32::NAN; 16]; 6]; pairs.len().div_ceil(16)];
        for (index, pair) in pairs.iter().enumerate() {
            for (column, &value) in
                blocks[index / 16].iter_mut().zip([pair.from, pair.to, pair.rotation].as_flattened())
            {
                column[index % 16] = value;
            }
        }
        Self { cpu, pairs, blocks }
    }

    pub fn all(&self) -> &[Pair] {
        &self.pairs
    }

    pub fn select(&self, indices: &[usize]) -> Vec<Pair> {
        indices.iter().map(|&index| self.pairs[index]).collect()
    }

    pub fn subset(&self, indices: &[usize]) -> Self {
        Self::new(self.cpu, self.select(indices))
    }

    pub fn count_inliers(&self, transform: &Transform, tolerance: Tolerance) -> usize {
        dispatch!(self.cpu, isa => match (transform.coefficients(), tolerance) {
            // Spelt out so that the compiler drops the depth, which is a third of the work.
            (h @ [_, _, [0.0, 0.0, 1.0]], Tolerance::Forward(px)) => self.count::<_, true>(isa, &h, Tolerance::Forward(px)),
            (h, _) => self.count::<_, false>(isa, &h, tolerance),
        })
    }

    #[inline(always)]
    fn count<I: Isa, const AFFINE: bool>(&self, isa: I, h: &[[f32; 3]; 3], tolerance: Tolerance) -> usize {
        let mut count = 0;
        for block in &self.blocks {
            count += inlier_mask::<I, AFFINE>(isa, block, h, tolerance).count_ones() as usize;
        }
        count
    }

    /// The inliers' indices, in rising order.
    pub fn inliers(&self, transform: &Transform, tolerance: Tolerance) -> Vec<usize> {
        let mut inliers = Vec::with_capacity(self.pairs.len().min(128));
        let h = transform.coefficients();
        dispatch!(self.cpu, isa => for (index, block) in self.blocks.iter().enumerate() {
            inliers.extend(lanes_of(inlier_mask::<_, false>(isa, block, &h, tolerance)).map(|lane| index * 16 + lane));
        });
        inliers
    }
}

#[inline(always)]
fn inlier_mask<I: Isa, const AFFINE: bool>(
    isa: I,
    block: &Block,
    h: &[[f32; 3]; 3],
    tolerance: Tolerance,
) -> u64 {
    let (x, y) = (f32x16::load_array_ref(isa, &block[0]), f32x16::load_array_ref(isa, &block[1]));
    let (u, v) = (f32x16::load_array_ref(isa, &block[2]), f32x16::load_array_ref(isa, &block[3]));
    // Every quantity below is multiplied by the depth `w` to the power needed to avoid a division.
    let w = if AFFINE { f32x16::splat(isa, 1.0) } else { x * h[2][0] + y * h[2][1] + h[2][2] };
    let du = x * h[0][0] + y * h[0][1] + h[0][2] - u * w;
    let dv = x * h[1][0] + y * h[1][1] + h[1][2] - v * w;
    let (error, w_squared) = (du * du + dv * dv, w * w);
    let threshold_px = match tolerance {
        Tolerance::Forward(px) => return error.simd_lt(w_squared * (px * px)).to_bitmask(),
        Tolerance::Symmetric(px) | Tolerance::Framed(px) => px,
    };
    let (a, b) = (u * -h[2][0] + h[0][0], u * -h[2][1] + h[0][1]);
    let (c, d) = (v * -h[2][0] + h[1][0], v * -h[2][1] + h[1][1]);
    let area = a * d - b * c;
    let near = error.simd_lt(w_squared.min(area) * (threshold_px * threshold_px)) & w.simd_gt(0.0);
    if matches!(tolerance, Tolerance::Symmetric(_)) || !near.any_true() {
        return near.to_bitmask();
    }
    let (re, im) = (f32x16::load_array_ref(isa, &block[4]), f32x16::load_array_ref(isa, &block[5]));
    let (along, across) = (re * (a + d) + im * (c - b), im * (a + d) - re * (c - b));
    let growth = (re * re + im * im) * w_squared;
    let aligned = across.abs().simd_lt(along * MAX_ANGLE_TANGENT);
    let to_scale = growth.simd_lt(area * MAX_AREA_RATIO) & area.simd_lt(growth * MAX_AREA_RATIO);
    (near & aligned & to_scale).to_bitmask()
}

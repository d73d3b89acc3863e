//! What holds for the whole overlap of two pictures.
//!
//! The decision is not told which is the query. The two are instead the *reference*, of which the overlap is the larger share, and
//! the *scene*.

use super::guided::Repeat;
use super::measures::squash;
use super::overlap::{Grid, Overlap};
use super::patches::LANES;
use crate::geometry::{Ellipse, Local, Pair};
use crate::simd::dispatch;
use crate::verify::alignments::Alignment;

/// A feature whose σ is under so many pixels of either picture is too small to be found in both images.
const MIN_SIGMA: f32 = 0.3;

/// The light on what one picture shows of the patches that agree.
#[derive(Clone, Copy, Default)]
pub(super) struct Light {
    pub mean: f32,
    pub deviation: f32,
    /// The mean deviation within a patch.
    pub texture: f32,
    pub chroma: [f32; 2],
    pub chroma_deviation: f32,
}

/// Arrays of two are for the fixed and the moving picture, unless they say otherwise.
pub(super) struct Survey<'a> {
    pub alignment: &'a Alignment<'a, 'a>,
    pub overlap: &'a Overlap<'a>,
    /// The inliers' in the query's view and in the gallery image's.
    pub ellipses: [Ellipse; 2],
    /// What the transform does amid them.
    pub local: Local,
    pub repeats: &'a [Repeat],
    /// Which picture is the reference, and which the scene.
    pub roles: [usize; 2],
    /// The share of each picture that the overlap takes.
    pub shares: [f32; 2],
    pub lights: [Light; 2],
    /// Where the inliers, the guided matches and all repeats lie in the fixed picture.
    pub matched: [Vec<[f32; 2]>; 3],
}

impl<'a> Survey<'a> {
    pub fn new(
        alignment: &'a Alignment,
        overlap: &'a Overlap,
        ellipses: [Ellipse; 2],
        local: Local,
        repeats: &'a [Repeat],
        fine: &Grid,
    ) -> Self {
        let putative = alignment.putative;
        let area = fine.patches.len() as f32 * fine.stride * fine.stride;
        let shares = [(0, area), (1, area * overlap.area_ratio)]
            .map(|(picture, area)| (area / overlap.size(picture)[0] / overlap.size(picture)[1]).min(1.0));
        let reference = usize::from(shares[1] > shares[0]);
        let place = |pair: &Pair| overlap.in_picture(0, [pair.from, pair.to][overlap.fixed_side]);
        let matched: [Vec<_>; 3] = [
            alignment.inliers.iter().map(|&index| place(&putative.pairs.all()[index])).collect(),
            repeats.iter().filter(|repeat| repeat.is_match()).map(|repeat| place(&repeat.pair)).collect(),
            repeats.iter().map(|repeat| place(&repeat.pair)).collect(),
        ];
        let lights = lights(fine, &fine.counts(putative.cpu, [&matched[0]]));
        Self {
            alignment,
            overlap,
            ellipses,
            local,
            repeats,
            roles: [reference, 1 - reference],
            shares,
            lights,
            matched,
        }
    }

    /// Where one image's features lie in the fixed picture. Those that the other image cannot show lie far outside it.
    pub fn features(&self, picture: usize) -> Vec<[f32; 2]> {
        let (putative, overlap) = (self.alignment.putative, *self.overlap);
        let view = putative.views[picture ^ overlap.fixed_side];
        let pixel =
            [1.0, overlap.area_ratio.sqrt()][picture] / (overlap.from_view[picture][0] * view.scale());
        let mut points = vec![[0.0; 2]; view.features.len()];
        dispatch!(putative.cpu, _ => for (point, keypoint) in points.iter_mut().zip(&view.features.keypoints) {
            let own = overlap.in_picture(picture, view.point(keypoint));
            let there = if picture == 0 { own } else { overlap.maps[1].visible(own) };
            *point = [if keypoint.scale >= MIN_SIGMA * pixel { there[0] } else { f32::MIN }, there[1]];
        });
        points
    }

    /// 1 if colours can be compared, and otherwise 0.
    pub fn in_colour(&self) -> f32 {
        u8::from(self.overlap.have_colour()).into()
    }
}

/// Each picture's means over the patches, of which those count most that agree and are near inliers.
fn lights(grid: &Grid, inliers: &[[f32; 1]]) -> [Light; 2] {
    let (mut sums, mut total) = ([[0.0; 6]; 2], 0.0);
    for (index, patch) in grid.patches.iter().enumerate() {
        let (compared, lane) = (&grid.compared[index / LANES], index % LANES);
        let agreement = compared.correlation[1][lane].max(0.0).powi(2);
        let weight = (agreement + 0.01) * (squash(grid.around(inliers, patch.node)[0], 0.3) + 0.03);
        total += weight;
        for (sums, looks) in sums.iter_mut().zip(&compared.looks) {
            let [red, blue] = looks
                .chroma
                .each_ref()
                .map(|quarters| quarters.iter().map(|quarter| quarter[lane]).sum::<f32>() / 4.0);
            let (mean, deviation) = (looks.mean[lane], looks.deviation[lane]);
            let terms =
                [mean, mean * mean + deviation * deviation, deviation, red, blue, red * red + blue * blue];
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += weight * term);
        }
    }
    sums.map(|sums| {
        let [mean, square, texture, red, blue, chroma_square] = sums.map(|sum| sum / total);
        Light {
            mean,
            deviation: (square - mean * mean).max(0.0).sqrt() + 1.0,
            texture: texture + 1.0,
            chroma: [red, blue],
            chroma_deviation: (chroma_square - red * red - blue * blue).max(0.0).sqrt(),
        }
    })
}

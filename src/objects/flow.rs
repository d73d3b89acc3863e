//! Follows an object from a frame in which it was verified to later ones. Patches of it are aligned from coarse to fine (Lucas and
//! Kanade, 1981, in the inverse compositional form of Baker and Matthews, 2004), and RANSAC fits a transform to their shifts.

use crate::error::Result;
use crate::geometry::{Map, Model, Outline, Pair, Pairs, RansacOptions, Tolerance, Transform, ransac};
use crate::image::{Budget, Extent, Image, Plane, Working};
use crate::runtime::workers::Workers;
use crate::simd::{Cpu, dispatch};

const FRAME: Budget = Budget::plain(640 * 480);
/// The samples along a patch's side, and the patches along an object's.
const SIDE: usize = 8;
const PATCHES: usize = 5;
/// For each level: the samples that would span the object, and what is fitted. The first finds a jump of a fifth of its size.
const LEVELS: [(f32, Model); 4] =
    [(12.0, Model::Similarity), (24.0, Model::Similarity), (48.0, Model::Affine), (96.0, Model::Homography)];
const MAX_STEPS: usize = 6;
/// A patch is found where it correlates this well, and an object where this share of its patches agree on a transform.
const MIN_CORRELATION: f32 = 0.6;
const MIN_AGREEING: f32 = 0.35;
/// Unless this share of them is found, and most of those correlate this well, they are too few or too blurred for more than a
/// similarity.
const AMPLE_FOUND: f32 = 0.6;
const SHARP_CORRELATION: f32 = 0.88;
/// The least variance of a patch's gradients in any direction, as a share of its own: it is neither flat nor one straight edge.
const MIN_CORNERNESS: f32 = 0.02;
/// The variance of noise, in squared levels.
const NOISE: f32 = 2.0;

type Samples = [f32; SIDE * SIDE];

/// A frame's brightness at halving sizes.
pub(crate) struct Frame {
    cpu: Cpu,
    extent: Extent,
    /// The caller's pixels for one of the first plane's.
    pixel: [f32; 2],
    planes: Vec<Plane>,
}

impl Frame {
    /// `None` for a frame that is too small to show anything.
    pub fn new(cpu: Cpu, workers: Workers, image: &Image) -> Result<Option<Self>> {
        let Working { pixels, width, height, extent, .. } = Working::new(cpu, workers, image, FRAME)?;
        let halved = |plane: &Plane| {
            (plane.size[0].min(plane.size[1]) >= 2 * SIDE).then(|| dispatch!(cpu, _ => plane.halved()))
        };
        let planes = std::iter::successors(Some(Plane { pixels, size: [width, height] }), halved).collect();
        let pixel = [extent.width / width as f32, extent.height / height as f32];
        Ok((width > 0).then_some(Self { cpu, extent, pixel, planes }))
    }

    /// The patch around a point, with mean 0 and length about 1, if the point is in the frame. `axes` are the steps between samples.
    #[inline(always)]
    fn patch(&self, centre: [f32; 2], axes: [[f32; 2]; 2]) -> Option<Samples> {
        Outline::of(self.extent).holds(centre).then_some(())?;
        let step = (axes[0][0] * axes[1][1] - axes[0][1] * axes[1][0]).abs().sqrt() / self.pixel[0];
        let level = ((1.3 * step) as usize).max(1).ilog2().min(self.planes.len() as u32 - 1);
        let Plane { pixels, size } = &self.planes[level as usize];
        let scale = self.pixel.map(|pixel| (pixel * (1 << level) as f32).recip());
        let mut samples: Samples = std::array::from_fn(|index| {
            let [across, down] = [index % SIDE, index / SIDE].map(|at| at as f32 - (SIDE - 1) as f32 / 2.0);
            let [(x, right), (y, below)] = [0, 1].map(|axis| {
                let at = centre[axis] + 0.5 - self.extent.along(axis).0
                    + axes[0][axis] * across
                    + axes[1][axis] * down;
                let at = (at * scale[axis] - 0.5).max(0.0).min(size[axis] as f32 - 1.001);
                (at as u32 as usize, at - (at as u32) as f32)
            });
            let [upper, lower] = [y, y + 1].map(|y| {
                let [a, b] = [x, x + 1].map(|x| f32::from(pixels[y * size[0] + x]));
                a + (b - a) * right
            });
            upper + (lower - upper) * below
        });
        let mean = dot(&samples, &[1.0; SIDE * SIDE]) / samples.len() as f32;
        samples.iter_mut().for_each(|sample| *sample -= mean);
        let length = (dot(&samples, &samples) + NOISE * samples.len() as f32).sqrt();
        Some(samples.map(|sample| sample / length))
    }
}

#[inline(always)]
fn dot(a: &Samples, b: &Samples) -> f32 {
    let mut sums = [0.0; SIDE];
    for (a, b) in a.as_chunks::<SIDE>().0.iter().zip(b.as_chunks::<SIDE>().0) {
        (0..SIDE).for_each(|column| sums[column] += a[column] * b[column]);
    }
    sums.iter().sum()
}

struct Patch {
    centre: [f32; 2],
    samples: Samples,
    /// Their products with a patch's difference from the samples give its shift, in samples across and down.
    solvers: [Samples; 2],
}

impl Patch {
    fn new(frame: &Frame, centre: [f32; 2], step: f32) -> Option<Self> {
        let samples = frame.patch(centre, [[step, 0.0], [0.0, step]])?;
        let [across, down] = [1, SIDE].map(|stride| {
            std::array::from_fn(|index| {
                let place = index / stride % SIDE;
                let (before, after) = (usize::from(place > 0), usize::from(place < SIDE - 1));
                (samples[index + after * stride] - samples[index - before * stride]) / (before + after) as f32
            })
        });
        let (xx, xy, yy) = (dot(&across, &across), dot(&across, &down), dot(&down, &down));
        let determinant = xx * yy - xy * xy;
        let solver = |by_across: f32, by_down: f32| {
            std::array::from_fn(|index| (by_across * across[index] + by_down * down[index]) / determinant)
        };
        (determinant > MIN_CORNERNESS * (xx + yy) && dot(&samples, &samples) > 0.8).then(|| Self {
            centre,
            samples,
            solvers: [solver(yy, -xy), solver(-xy, xx)],
        })
    }

    /// Where `guess` puts it in a frame, where it is found, and how well it correlates there.
    #[inline(always)]
    fn find(&self, frame: &Frame, guess: &Map, step: f32) -> Option<(Pair, f32)> {
        let (expected, depth) = guess.apply(self.centre);
        let axes = [0, 1].map(|axis| guess.step(axis, expected, depth).map(|length| length * step));
        let (mut found, mut correlation) = (expected, 0.0);
        for _ in 0..MAX_STEPS {
            let seen = frame.patch(found, axes)?;
            correlation = dot(&seen, &self.samples);
            let difference = std::array::from_fn(|index| seen[index] - correlation * self.samples[index]);
            let [across, down] = self
                .solvers
                .each_ref()
                .map(|solver| (dot(solver, &difference) / correlation.max(0.5)).clamp(-1.0, 1.0));
            found = [0, 1].map(|axis| found[axis] - axes[0][axis] * across - axes[1][axis] * down);
            if across.abs().max(down.abs()) < 0.1 {
                break;
            }
        }
        (correlation >= MIN_CORRELATION).then(|| (Pair::of(expected, found), correlation))
    }
}

/// What an object looked like in one frame.
pub(super) struct Template {
    /// From coarse to fine: the step between samples, what is fitted, and the patches.
    levels: Vec<(f32, Model, Vec<Patch>)>,
}

impl Template {
    pub fn new(frame: &Frame, object: &Outline) -> Self {
        let size = object.area().min(object.within(frame.extent).area()).sqrt();
        let level = |&(samples, model): &(f32, Model)| {
            let (step, inset) = ((size / samples).max(frame.pixel[0]), SIDE as f32 / 2.0 / samples);
            let share = |at: usize| inset + (1.0 - 2.0 * inset) * at as f32 / (PATCHES - 1) as f32;
            let centres =
                (0..PATCHES * PATCHES).map(|index| object.at([index % PATCHES, index / PATCHES].map(share)));
            (step, model, centres.filter_map(|centre| Patch::new(frame, centre, step)).collect())
        };
        Self { levels: LEVELS.iter().map(level).collect() }
    }

    /// The transform from its own frame to a later one, if the object is near where `guess` puts it, and whether it is sharp
    /// there. A blurred frame is followed by its coarse levels alone.
    pub fn follow(&self, frame: &Frame, mut guess: Transform) -> Option<(Transform, bool)> {
        let (mut is_found, mut is_sharp) = (false, false);
        for (level, (step, model, patches)) in self.levels.iter().enumerate() {
            let (map, mut found) = (Map::new(guess), Vec::with_capacity(patches.len()));
            dispatch!(frame.cpu, _ => for patch in patches {
                found.extend(patch.find(frame, &map, *step));
            });
            let share = |count: usize| count as f32 / patches.len().max(2 * PATCHES) as f32;
            is_sharp = 2 * found.iter().filter(|&&(_, correlation)| correlation >= SHARP_CORRELATION).count()
                > found.len();
            let model =
                if is_sharp && share(found.len()) >= AMPLE_FOUND { *model } else { Model::Similarity };
            let pairs = found.into_iter().map(|(pair, _)| pair).collect();
            let options =
                RansacOptions { model, threshold_px: step / 2.0, max_trials: 40, ..RansacOptions::default() };
            let is_plausible = |update: &Transform, sample: &[Pair]| update.is_plausible_at(sample[0].from);
            let fit = ransac(&Pairs::new(frame.cpu, pairs), &options, Tolerance::Forward, is_plausible);
            if let Some(update) = fit.transform.filter(|_| share(fit.inliers.len()) >= MIN_AGREEING) {
                // The coarsest patches overlap so much that they may all agree by chance.
                (guess, is_found) = (guess.then(update), is_found || level > 0);
            }
        }
        is_found.then_some((guess, is_sharp))
    }
}

//! Gradients on a square grid around each of 16 blobs, one blob in each lane.

use super::blob::Blob;
use super::pyramid::{LAYERS, Pyramid, STEPS};
use crate::simd::{Isa, f32x16, i32x16, prelude::*, transpose_square};

pub(super) const LANES: usize = 16;

pub(super) type Frames<'a> = [Frame<'a>; LANES];

/// Each blob is sampled `level_offset` levels of the pyramid above its own. Lanes past the last blob repeat it.
pub(super) fn frames<'a>(pyramid: &'a Pyramid, blobs: &[Blob], level_offset: f32) -> Frames<'a> {
    std::array::from_fn(|lane| Frame::new(pyramid, &blobs[lane.min(blobs.len() - 1)], level_offset))
}

/// Where a blob's patch lies in the pyramid.
pub(super) struct Frame<'a> {
    /// In pixels of its octave.
    pub centre: [f32; 2],
    /// The patch's x axis and y axis, each about one σ long.
    pub axes: [[f32; 2]; 2],
    /// The last x and y from which a pixel's right and lower neighbours can be read.
    limit: [f32; 2],
    layer: &'a [i16],
    stride: usize,
    /// −1 for a dark blob, which is described as in the negative image.
    sign: f32,
}

impl<'a> Frame<'a> {
    fn new(pyramid: &'a Pyramid, blob: &Blob, level_offset: f32) -> Self {
        let level = (blob.level + level_offset + 0.5) as usize;
        let index = (level / STEPS).min(pyramid.octaves.len() - 1);
        let (octave, shrink) = (&pyramid.octaves[index], 1.0 / (1 << index) as f32);
        let (sin, cos) = blob.angle.sin_cos();
        let (sin, cos) = (sin * blob.sigma * shrink, cos * blob.sigma * shrink);
        Self {
            centre: [blob.x * shrink, blob.y * shrink],
            axes: [blob.shape.apply([cos, sin]), blob.shape.apply([-sin, cos])],
            limit: [((octave.width - 1) as f32).next_down(), ((octave.height - 1) as f32).next_down()],
            layer: &pyramid.pixels[octave.start_of((level - index * STEPS).min(LAYERS - 1))..],
            stride: octave.stride,
            sign: if blob.bright { 1.0 } else { -1.0 },
        }
    }

    /// Bilinear samples at these distances along the patch's x and y. Outside the image, its edge repeats.
    #[inline(always)]
    fn sample<I: Isa, const RUNS: usize>(
        &self,
        isa: I,
        grid: &[[[f32; LANES]; RUNS]; 2],
        Scratch { places, fractions, pairs }: &mut Scratch<RUNS>,
        mut sink: impl FnMut(usize, f32x16<I>),
    ) {
        for run in 0..RUNS {
            let mut whole = [i32x16::splat(isa, 0); 2];
            for axis in 0..2 {
                let position = f32x16::load_array_ref(isa, &grid[1][run]) * self.axes[1][axis]
                    + self.centre[axis]
                    + f32x16::load_array_ref(isa, &grid[0][run]) * self.axes[0][axis];
                let position = position.max(0.0).min(self.limit[axis]);
                whole[axis] = position.to_int();
                fractions[run][axis] = *(position - whole[axis].to_float::<f32x16<I>>());
            }
            places[run] = *(whole[1] * self.stride as i32 + whole[0]);
        }
        // Two neighbouring pixels are one 32-bit load; plain loads are faster here than gather instructions.
        let below = &self.layer[self.stride..];
        let above = &self.layer[..below.len()];
        let last = below.len().checked_sub(2).expect("an octave has rows");
        for (pairs, places) in pairs.iter_mut().zip(&*places) {
            for (lane, &place) in places.iter().enumerate() {
                let place = (place as u32 as usize).min(last);
                pairs[0][lane] = bytemuck::cast([above[place], above[place + 1]]);
                pairs[1][lane] = bytemuck::cast([below[place], below[place + 1]]);
            }
        }
        for (run, (pairs, [across, down])) in pairs.iter().zip(&*fractions).enumerate() {
            let mut rows = [f32x16::splat(isa, 0.0); 2];
            for (row, pair) in rows.iter_mut().zip(pairs) {
                let pair = i32x16::load_array_ref(isa, pair);
                let (left, right): (f32x16<I>, f32x16<I>) =
                    ((pair & 0xFFFF).to_float(), (pair >> 16).to_float());
                *row = left + (right - left) * f32x16::load_array_ref(isa, across);
            }
            sink(run, rows[0] + (rows[1] - rows[0]) * f32x16::load_array_ref(isa, down));
        }
    }
}

/// For each sample of one blob: its pixel, how far across and down it lies from that, and the two pairs of pixels around it.
#[derive(bytemuck::Zeroable)]
#[repr(align(64))]
struct Scratch<const RUNS: usize> {
    places: [[i32; LANES]; RUNS],
    fractions: [[[f32; LANES]; 2]; RUNS],
    pairs: [[[i32; LANES]; 2]; RUNS],
}

/// Weights along one side of a grid, for a deviation in samples.
pub(super) fn gaussian_window<const SIDE: usize>(deviation: f32) -> [f32; SIDE] {
    std::array::from_fn(|index| (-0.5 * ((index as f32 - (SIDE - 1) as f32 / 2.0) / deviation).powi(2)).exp())
}

/// The runs of 16 samples that a patch needs for so many gradients along each side.
pub(super) const fn runs_for(side: usize) -> usize {
    (side + 2).pow(2).div_ceil(LANES)
}

/// A grid of `SIDE` × `SIDE` gradients, which are the differences of a grid of samples with one more at each edge.
pub(super) struct Patch<I: Isa, const SIDE: usize, const RUNS: usize>([[f32x16<I>; LANES]; RUNS]);

impl<I: Isa, const SIDE: usize, const RUNS: usize> Patch<I, SIDE, RUNS> {
    #[inline(always)]
    pub fn blank(isa: I) -> Self {
        Self([[f32x16::splat(isa, 0.0); LANES]; RUNS])
    }

    /// Takes samples `step` σ apart. Each blob is sampled whole while its pixels are in the cache, and only then put into its lane.
    #[inline(always)]
    pub fn fill(&mut self, isa: I, frames: &Frames, step: f32) {
        let mut grid = const { Self::grid() };
        grid.as_flattened_mut().as_flattened_mut().iter_mut().for_each(|offset| *offset *= step);
        let mut scratch = bytemuck::Zeroable::zeroed();
        for (lane, frame) in frames.iter().enumerate() {
            frame.sample(
                isa,
                &grid,
                &mut scratch,
                #[inline(always)]
                |run, samples| self.0[run][lane] = samples * frame.sign,
            );
        }
        for square in &mut self.0 {
            transpose_square(square);
        }
    }

    /// Each sample's steps from the centre, along x and along y.
    const fn grid() -> [[[f32; LANES]; RUNS]; 2] {
        let (mut grid, mut at, middle) = ([[[0.0; LANES]; RUNS]; 2], 0, (SIDE + 1) as f32 / 2.0);
        while at < (SIDE + 2).pow(2) {
            grid[0][at / LANES][at % LANES] = (at % (SIDE + 2)) as f32 - middle;
            grid[1][at / LANES][at % LANES] = (at / (SIDE + 2)) as f32 - middle;
            at += 1;
        }
        grid
    }

    /// A gradient along the patch's x and y.
    #[inline(always)]
    pub fn slope(&self, row: usize, column: usize) -> (f32x16<I>, f32x16<I>) {
        let (samples, width) = (self.0.as_flattened(), SIDE + 2);
        let at = (row + 1) * width + column + 1;
        (samples[at + 1] - samples[at - 1], samples[at + width] - samples[at - width])
    }

    /// The length of that gradient, and its direction in orientation bins, from 0 to 8.
    #[inline(always)]
    pub fn gradient(&self, row: usize, column: usize) -> (f32x16<I>, f32x16<I>) {
        let (dx, dy) = self.slope(row, column);
        let (across, down) = (dx.abs(), dy.abs());
        let tangent = across.min(down) / (across.max(down) + 1e-6);
        // The arctangent on [0, 1], to within a quarter of a degree.
        let eighths = tangent * (tangent * -0.3476 + 1.3476);
        let eighths = down.simd_gt(across).select(-eighths + 2.0, eighths);
        let eighths = dx.simd_lt(0.0).select(-eighths + 4.0, eighths);
        ((dx * dx + dy * dy).sqrt(), dy.simd_lt(0.0).select(-eighths + 8.0, eighths))
    }
}

//! Gradients on a square grid around each of 16 blobs, one blob in each lane.

use super::blob::Blob;
use super::pyramid::{LAYERS, Pyramid, STEPS};
use crate::simd::{Isa, f32x16, i32x16, prelude::*};

pub(super) const LANES: usize = 16;

/// Where each lane samples the pyramid. Lanes past the last blob repeat it.
#[derive(Default)]
pub(super) struct Frames {
    /// The centre, in pixels of the lane's octave.
    pub centre: [[f32; LANES]; 2],
    /// The patch's x axis and y axis, each about one σ long.
    pub axes: [[[f32; LANES]; 2]; 2],
    /// The last x and y from which a pixel's right and lower neighbours can be read.
    limit: [[f32; LANES]; 2],
    start: [i32; LANES],
    stride: [i32; LANES],
    /// −1 for a dark blob, which is described as in the negative image.
    sign: [f32; LANES],
}

impl Frames {
    /// Each blob is sampled `level_offset` levels of the pyramid above its own.
    pub fn new(pyramid: &Pyramid, blobs: &[Blob], level_offset: f32) -> Self {
        let mut frames = Self::default();
        for lane in 0..LANES {
            let blob = &blobs[lane.min(blobs.len() - 1)];
            let level = (blob.level + level_offset + 0.5) as usize;
            let index = (level / STEPS).min(pyramid.octaves.len() - 1);
            let (octave, shrink) = (&pyramid.octaves[index], 1.0 / (1 << index) as f32);
            let (sin, cos) = blob.angle.sin_cos();
            let (sin, cos) = (sin * blob.sigma * shrink, cos * blob.sigma * shrink);
            for (axis, (centre, side)) in
                [(blob.x, octave.width), (blob.y, octave.height)].into_iter().enumerate()
            {
                frames.centre[axis][lane] = centre * shrink;
                frames.limit[axis][lane] = ((side - 1) as f32).next_down();
                frames.axes[0][axis][lane] = blob.shape.apply([cos, sin])[axis];
                frames.axes[1][axis][lane] = blob.shape.apply([-sin, cos])[axis];
            }
            frames.start[lane] = octave.start_of((level - index * STEPS).min(LAYERS - 1)) as i32;
            frames.stride[lane] = octave.stride as i32;
            frames.sign[lane] = if blob.bright { 1.0 } else { -1.0 };
        }
        frames
    }
}

/// Weights along one side of a grid, for a deviation in samples.
pub(super) fn gaussian_window<const SIDE: usize>(deviation: f32) -> [f32; SIDE] {
    std::array::from_fn(|index| (-0.5 * ((index as f32 - (SIDE - 1) as f32 / 2.0) / deviation).powi(2)).exp())
}

/// A grid of `SIDE` × `SIDE` samples, read row by row; gradients exist at all but its outermost.
pub(super) struct Patch<'a, I: Isa, const SIDE: usize> {
    isa: I,
    pixels: &'a [i16],
    frames: &'a Frames,
    /// The distance between samples, in σ.
    step: f32,
    rows: [[f32x16<I>; SIDE]; 3],
    next_row: usize,
}

impl<'a, I: Isa, const SIDE: usize> Patch<'a, I, SIDE> {
    #[inline(always)]
    pub fn new(isa: I, pyramid: &'a Pyramid, frames: &'a Frames, step: f32) -> Self {
        Self {
            isa,
            pixels: &pyramid.pixels,
            frames,
            step,
            rows: [[f32x16::splat(isa, 0.0); SIDE]; 3],
            next_row: 0,
        }
    }

    /// Moves on to the next row of gradients; the first call reaches the first.
    #[inline(always)]
    pub fn advance(&mut self) {
        loop {
            self.sample_row();
            if self.next_row >= 3 {
                return;
            }
        }
    }

    /// A gradient of the current row, along the patch's x and y.
    #[inline(always)]
    pub fn slope(&self, column: usize) -> (f32x16<I>, f32x16<I>) {
        let row = |age: usize| &self.rows[(self.next_row + age) % 3];
        (row(1)[column + 2] - row(1)[column], row(2)[column + 1] - row(0)[column + 1])
    }

    /// The length of that gradient, and its direction in orientation bins, from 0 to 8.
    #[inline(always)]
    pub fn gradient(&self, column: usize) -> (f32x16<I>, f32x16<I>) {
        let (dx, dy) = self.slope(column);
        let (across, down) = (dx.abs(), dy.abs());
        let tangent = across.min(down) / (across.max(down) + 1e-6);
        // The arctangent on [0, 1], to within a quarter of a degree.
        let eighths = tangent * (tangent * -0.3476 + 1.3476);
        let eighths = down.simd_gt(across).select(-eighths + 2.0, eighths);
        let eighths = dx.simd_lt(0.0).select(-eighths + 4.0, eighths);
        ((dx * dx + dy * dy).sqrt(), dy.simd_lt(0.0).select(-eighths + 8.0, eighths))
    }

    /// Bilinear samples; outside the image, its edge repeats.
    #[inline(always)]
    fn sample_row(&mut self) {
        let (isa, frames) = (self.isa, self.frames);
        let offset = |index: usize| (index as f32 - (SIDE - 1) as f32 / 2.0) * self.step;
        let zero = f32x16::splat(isa, 0.0);
        let mut fractions = [[zero; 2]; SIDE];
        let mut places = [[0; LANES]; SIDE];
        for column in 0..SIDE {
            let mut whole = [i32x16::splat(isa, 0); 2];
            for axis in 0..2 {
                let position = f32x16::load_array_ref(isa, &frames.centre[axis])
                    + f32x16::load_array_ref(isa, &frames.axes[1][axis]) * offset(self.next_row)
                    + f32x16::load_array_ref(isa, &frames.axes[0][axis]) * offset(column);
                let position = position.max(zero).min(f32x16::load_array_ref(isa, &frames.limit[axis]));
                whole[axis] = position.to_int();
                fractions[column][axis] = position - whole[axis].to_float::<f32x16<I>>();
            }
            let row = i32x16::load_array_ref(isa, &frames.start)
                + whole[1] * i32x16::load_array_ref(isa, &frames.stride);
            places[column] = *(row + whole[0]);
        }
        // Two neighbouring pixels are one 32-bit load; plain loads are faster here than gather instructions.
        let mut pairs = [[[0i32; LANES]; 2]; SIDE];
        for lane in 0..LANES {
            let below = &self.pixels[frames.stride[lane] as usize..];
            let above = &self.pixels[..below.len()];
            let last = below.len() - 2;
            for (pairs, places) in pairs.iter_mut().zip(&places) {
                let place = (places[lane] as u32 as usize).min(last);
                pairs[0][lane] = bytemuck::cast([above[place], above[place + 1]]);
                pairs[1][lane] = bytemuck::cast([below[place], below[place + 1]]);
            }
        }
        let sign = f32x16::load_array_ref(isa, &frames.sign);
        for ((sample, pairs), &[across, down]) in
            self.rows[self.next_row % 3].iter_mut().zip(&pairs).zip(&fractions)
        {
            let mut rows = [zero; 2];
            for (row, pair) in rows.iter_mut().zip(pairs) {
                let pair = i32x16::load_array_ref(isa, pair);
                let (left, right): (f32x16<I>, f32x16<I>) =
                    ((pair & 0xFFFF).to_float(), (pair >> 16).to_float());
                *row = left + (right - left) * across;
            }
            *sample = (rows[0] + (rows[1] - rows[0]) * down) * sign;
        }
        self.next_row += 1;
    }
}

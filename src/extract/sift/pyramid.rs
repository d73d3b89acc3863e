//! The Gaussian scale space, in 14-bit pixels so that two can be added in a 16-bit lane.

use crate::error::Result;
use crate::image::Working;
use crate::runtime::workers::Workers;
use crate::simd::{Cpu, Isa, PREFETCHED_BYTES, dispatch, i16x32, prefetch, prelude::*};

/// Layers from one octave to the next.
pub(super) const STEPS: usize = 3;
/// Layers in an octave: differences are needed one step past each end.
pub(super) const LAYERS: usize = STEPS + 3;
/// The value of a white pixel.
pub(super) const WHITE: f32 = 16320.0;
/// The blur of each octave's first layer, and what the working image is taken to have already.
const FIRST_SIGMA: f32 = 1.6;
const IMAGE_SIGMA: f32 = 0.7;
/// A kernel ends this many σ from its centre.
const KERNEL_SIGMAS: f32 = 2.7;
const MIN_SIDE: usize = 12;
pub(super) const LANES: usize = 32;
/// Room on each side of a row for the widest kernel.
const MARGIN: usize = 32;

/// Pixels on a cache line of their own.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(super) struct Run(pub [i16; LANES]);

/// The blur of a layer, in pixels of its octave.
pub(super) fn sigma(layer: f32) -> f32 {
    FIRST_SIGMA * (layer / STEPS as f32).exp2()
}

#[derive(Clone, Copy)]
pub(super) struct Octave {
    pub width: usize,
    pub height: usize,
    /// A whole number of vectors.
    pub stride: usize,
    start: usize,
}

impl Octave {
    /// Where a layer begins in the pyramid's pixels.
    pub fn start_of(&self, layer: usize) -> usize {
        self.start + layer * self.stride * self.height
    }

    /// A pyramid is too large for a core's own caches, and the CPU does not see a row coming in time.
    #[inline(always)]
    pub fn prefetch_row(&self, layer: &[i16], y: usize) {
        let row = layer.get(y * self.stride..(y + 1) * self.stride).unwrap_or_default();
        bytemuck::cast_slice(row).chunks(PREFETCHED_BYTES).for_each(prefetch);
    }
}

/// Pixel (x, y) of octave o lies on pixel (x, y) × 2ᵒ of the working image.
pub(super) struct Pyramid {
    pub octaves: Vec<Octave>,
    pub pixels: Vec<i16>,
}

impl Pyramid {
    /// Builds the pyramid in `memory`, whatever that held.
    pub fn new(cpu: Cpu, workers: Workers, image: &Working, mut memory: Vec<i16>) -> Result<Self> {
        let (mut octaves, mut length) = (Vec::new(), 0);
        let (mut width, mut height) = (image.width, image.height);
        while width.min(height) >= MIN_SIDE {
            // An odd number of cache lines keeps the rows of a column from evicting each other.
            let octave = Octave { width, height, stride: (width.div_ceil(LANES) | 1) * LANES, start: length };
            length = octave.start_of(LAYERS);
            octaves.push(octave);
            (width, height) = (width.div_ceil(2), height.div_ceil(2));
        }
        if memory.len() < length + LANES {
            drop(memory);
            memory = crate::runtime::memory::zeroed(length + length / 16 + LANES, "the scale space")?;
        }
        let aligned = memory.as_ptr().align_offset(64).min(LANES);
        octaves.iter_mut().for_each(|octave| octave.start += aligned);

        let mut pyramid = Self { octaves, pixels: memory };
        let steps: [_; LAYERS - 1] = std::array::from_fn(|layer| {
            kernel((sigma(layer as f32 + 1.0).powi(2) - sigma(layer as f32).powi(2)).sqrt())
        });
        for index in 0..pyramid.octaves.len() {
            if index == 0 {
                pyramid.load(cpu, workers, image);
                pyramid.blur(
                    cpu,
                    workers,
                    index,
                    [1, 0],
                    &kernel((sigma(0.0).powi(2) - IMAGE_SIGMA.powi(2)).sqrt()),
                );
            } else {
                pyramid.halve(cpu, index);
            }
            for (layer, kernel) in steps.iter().enumerate() {
                pyramid.blur(cpu, workers, index, [layer, layer + 1], kernel);
            }
        }
        Ok(pyramid)
    }

    /// The mean brightness, from 0 to 1.
    pub fn mean(&self) -> f32 {
        let Some(smallest) = self.octaves.last() else { return 0.0 };
        let rows = self.pixels[smallest.start..smallest.start_of(1)].chunks(smallest.stride);
        let sum: f32 = rows.flat_map(|row| &row[..smallest.width]).map(|&pixel| f32::from(pixel)).sum();
        sum / (smallest.width * smallest.height) as f32 / WHITE
    }

    pub fn into_memory(self) -> Vec<i16> {
        self.pixels
    }

    /// Puts the image in the second layer, which is free until the first is made from it.
    fn load(&mut self, cpu: Cpu, workers: Workers, image: &Working) {
        // A curve that lifts the shadows, so that they keep their features beside a lamp or a bright sky.
        let tone = |brightness: f32| (brightness + 0.03).powf(0.6);
        let tones: [i16; 256] = std::array::from_fn(|level| {
            ((tone(level as f32 / 255.0) - tone(0.0)) / (tone(1.0) - tone(0.0)) * WHITE) as i16
        });
        let octave = self.octaves[0];
        let rows = workers.share(octave.height, 16);
        let layer = &mut self.pixels[octave.start_of(1)..octave.start_of(2)];
        workers.map(layer.chunks_mut(rows * octave.stride).zip(image.pixels.chunks(rows * image.width)), |(band, source)| {
            dispatch!(cpu, _ => for (row, source) in band.chunks_mut(octave.stride).zip(source.chunks(image.width)) {
                for (pixel, &level) in row.iter_mut().zip(source) {
                    *pixel = tones[usize::from(level)];
                }
            });
        });
    }

    fn halve(&mut self, cpu: Cpu, index: usize) {
        let (above, octave) = (self.octaves[index - 1], self.octaves[index]);
        let (source, target) = self.pixels.split_at_mut(octave.start);
        let source_rows = source[above.start_of(STEPS)..].chunks(2 * above.stride);
        dispatch!(cpu, _ => for (row, source) in target.chunks_mut(octave.stride).zip(source_rows).take(octave.height) {
            for (pixel, pair) in row[..octave.width].iter_mut().zip(source.as_chunks::<2>().0) {
                *pixel = pair[0];
            }
        });
    }

    fn blur(&mut self, cpu: Cpu, workers: Workers, index: usize, layers: [usize; 2], kernel: &[i16]) {
        let octave = self.octaves[index];
        let ranges = layers.map(|layer| octave.start_of(layer)..octave.start_of(layer + 1));
        let [source, target] = self.pixels.get_disjoint_mut(ranges).expect("the layers differ");
        let rows = workers.share(octave.height, 16_384 / octave.stride + 1);
        workers.map(target.chunks_mut(rows * octave.stride).enumerate(), |(band, target)| {
            let mut line = vec![Run([0; LANES]); (octave.stride + 2 * MARGIN) / LANES];
            dispatch!(cpu, isa => for (y, start) in (band * rows..).zip((0..target.len()).step_by(octave.stride)) {
                let (row, later) = target[start..].split_at_mut(octave.stride);
                octave.prefetch_row(later, 0);
                octave.prefetch_row(source, y + kernel.len());
                blur_row(isa, &octave, source, y, kernel, bytemuck::cast_slice_mut(&mut line), row);
            });
        });
    }
}

/// Half of a Gaussian from its centre outwards, in 15-bit fractions that add up to 1 over both sides.
fn kernel(sigma: f32) -> Vec<i16> {
    let radius = (KERNEL_SIGMAS * sigma).ceil() as usize;
    let weights: Vec<f32> =
        (0..=radius).map(|offset| (-0.5 * (offset as f32 / sigma).powi(2)).exp()).collect();
    let total = 2.0 * weights.iter().sum::<f32>() - 1.0;
    let mut kernel: Vec<i16> =
        weights.iter().map(|weight| (weight / total * 32768.0).round() as i16).collect();
    kernel[0] = (32768 - 2 * kernel[1..].iter().map(|&weight| i32::from(weight)).sum::<i32>()) as i16;
    kernel
}

/// Blurs down the columns into `line`, then along it. Edge pixels repeat.
#[inline(always)]
fn blur_row<I: Isa>(
    isa: I,
    octave: &Octave,
    source: &[i16],
    y: usize,
    kernel: &[i16],
    line: &mut [i16],
    row: &mut [i16],
) {
    let Octave { width, height, stride, .. } = *octave;
    convolve(isa, kernel, &mut line[MARGIN..][..stride], source, |offset| {
        [y.saturating_sub(offset) * stride, (y + offset).min(height - 1) * stride]
    });
    let (first, last) = (line[MARGIN], line[MARGIN + width - 1]);
    line[..MARGIN].fill(first);
    line[MARGIN + width..][..MARGIN].fill(last);
    convolve(isa, kernel, row, line, |offset| [MARGIN - offset, MARGIN + offset]);
}

/// Fills `target` with a weighted sum of runs of `source`; `starts` gives the two at each offset.
#[inline(always)]
fn convolve<I: Isa>(
    isa: I,
    kernel: &[i16],
    target: &mut [i16],
    source: &[i16],
    starts: impl Fn(usize) -> [usize; 2],
) {
    // The sums must fit in the registers, which are many only where each holds a whole vector.
    let is_wide = size_of::<I::i16s>() == size_of::<i16x32<I>>();
    match target.len() / LANES {
        8.. if is_wide => convolve_by::<I, 8>(isa, kernel, target, source, starts),
        3.. => convolve_by::<I, 3>(isa, kernel, target, source, starts),
        _ => convolve_by::<I, 1>(isa, kernel, target, source, starts),
    }
}

/// The same, `N` vectors at a time. The last of those may overlap the ones before.
#[inline(always)]
fn convolve_by<I: Isa, const N: usize>(
    isa: I,
    kernel: &[i16],
    target: &mut [i16],
    source: &[i16],
    starts: impl Fn(usize) -> [usize; 2],
) {
    let length = target.len();
    for x in (0..length).step_by(N * LANES).map(|x| x.min(length - N * LANES)) {
        let run = |start: usize| source[x + start..][..N * LANES].as_chunks::<LANES>().0;
        let mut sums = [i16x32::splat(isa, kernel[0]); N];
        for (sum, centre) in sums.iter_mut().zip(run(starts(0)[0])) {
            *sum = isa.mul_q15(i16x32::load_array_ref(isa, centre), *sum);
        }
        for (offset, &weight) in (1..).zip(&kernel[1..]) {
            let [before, after] = starts(offset);
            for (sum, (before, after)) in sums.iter_mut().zip(run(before).iter().zip(run(after))) {
                let both = i16x32::load_array_ref(isa, before) + i16x32::load_array_ref(isa, after);
                *sum += isa.mul_q15(both, i16x32::splat(isa, weight));
            }
        }
        for (target, sum) in target[x..][..N * LANES].as_chunks_mut().0.iter_mut().zip(&sums) {
            sum.store_array(target);
        }
    }
}

//! Blobs: extrema of the differences between neighbouring layers, placed to a fraction of a pixel.

use nalgebra::{Matrix2, Vector2};

use super::blob::{Blob, Shape};
use super::pyramid::{LAYERS, Octave, Pyramid, STEPS, WHITE, sigma};
use crate::runtime::workers::Workers;
use crate::simd::{Cpu, Isa, dispatch, i16x32, lanes_of, prelude::*};

const DIFFERENCES: usize = LAYERS - 1;
const LANES: usize = 32;
/// Pixels along each edge of an octave in which nothing is detected.
const BORDER: usize = 4;
/// Half a grey level: anything fainter is rounding, and would only fill the budget of a plain image.
const MIN_CONTRAST: f32 = 0.002;
/// A dark frame that one lamp or timestamp keeps from being stretched has fainter blobs, so below this
/// mean brightness the threshold falls with it, to a third at most.
const DARK: f32 = 0.4;
/// That of curvatures in the ratio 10 to 1.
const MIN_ROUNDNESS: f32 = 0.33;
/// A fit whose peak lies more samples away than this describes some other blob.
const MAX_OFFSET: f32 = 1.0;

/// All blobs, by octave and row.
pub(super) fn blobs(cpu: Cpu, workers: Workers, pyramid: &Pyramid) -> Vec<Blob> {
    let threshold = (MIN_CONTRAST * (pyramid.mean() / DARK).clamp(1.0 / 3.0, 1.0) * WHITE) as i16;
    let bands = pyramid.octaves.iter().enumerate().flat_map(|(index, octave)| {
        let (end, rows) = (octave.height - BORDER, workers.share(octave.height, 64));
        (BORDER..end).step_by(rows).map(move |first| (index, first..(first + rows).min(end)))
    });
    let found = workers.map(bands, |(index, rows)| {
        let octave = &pyramid.octaves[index];
        let mut window = Window::new(octave);
        let mut blobs = Vec::new();
        dispatch!(cpu, isa => for y in rows.start - 1..=rows.end {
            window.advance(isa, pyramid, octave, y);
            if y > rows.start {
                window.extrema(isa, octave, threshold, |x, layer| blobs.extend(window.refine(index, x, y - 1, layer)));
            }
        });
        blobs
    });
    found.concat()
}

/// One layer of differences around a pixel, to second order.
struct Surface {
    value: f32,
    slope: Vector2<f32>,
    curvature: Matrix2<f32>,
}

impl Surface {
    fn of(pixels: [[i16; 3]; 3]) -> Self {
        let [[a, up, b], [left, value, right], [c, down, d]] = pixels.map(|row| row.map(f32::from));
        let xx = left + right - 2.0 * value;
        let xy = (a - b - c + d) / 4.0;
        let yy = up + down - 2.0 * value;
        Self {
            value,
            slope: Vector2::new(right - left, down - up) / 2.0,
            curvature: Matrix2::new(xx, xy, xy, yy),
        }
    }

    fn towards(&self, other: &Self, share: f32) -> Self {
        Self {
            value: self.value + (other.value - self.value) * share,
            slope: self.slope.lerp(&other.slope, share),
            curvature: self.curvature + (other.curvature - self.curvature) * share,
        }
    }
}

/// The differences of three consecutive rows, oldest first; in each, a run of `stride` for each layer.
struct Window {
    rows: [Vec<i16>; 3],
    stride: usize,
}

impl Window {
    fn new(octave: &Octave) -> Self {
        Self {
            rows: std::array::from_fn(|_| vec![0; DIFFERENCES * octave.stride + 2 * LANES]),
            stride: octave.stride,
        }
    }

    #[inline(always)]
    fn advance<I: Isa>(&mut self, isa: I, pyramid: &Pyramid, octave: &Octave, y: usize) {
        self.rows.rotate_left(1);
        let row = |layer: usize| {
            pyramid.pixels[octave.start_of(layer) + y * self.stride..][..self.stride].as_chunks::<LANES>().0
        };
        for (layer, differences) in self.rows[2].chunks_exact_mut(self.stride).take(DIFFERENCES).enumerate() {
            for ((difference, sharp), blurred) in
                differences.as_chunks_mut::<LANES>().0.iter_mut().zip(row(layer)).zip(row(layer + 1))
            {
                (i16x32::load_array_ref(isa, sharp) - i16x32::load_array_ref(isa, blurred))
                    .store_array(difference);
            }
        }
    }

    /// Reports each (x, layer) of the middle row that none of its 26 neighbours exceeds.
    #[inline(always)]
    fn extrema<I: Isa>(&self, isa: I, octave: &Octave, threshold: i16, mut report: impl FnMut(usize, usize)) {
        let end = octave.width - BORDER;
        for x in (BORDER..end).step_by(LANES) {
            let zero = i16x32::splat(isa, 0);
            let mut highest = [zero; DIFFERENCES];
            let mut lowest = [zero; DIFFERENCES];
            let mut centres = [zero; DIFFERENCES];
            for layer in 0..DIFFERENCES {
                let (mut high, mut low) = (zero + threshold, zero - threshold);
                for (index, row) in self.rows.iter().enumerate() {
                    let run = &row[layer * self.stride + x - 1..][..LANES + 2];
                    for shift in 0..3 {
                        let values = i16x32::from_slice(isa, &run[shift..][..LANES]);
                        (high, low) = (high.max(values), low.min(values));
                        if (index, shift) == (1, 1) {
                            centres[layer] = values;
                        }
                    }
                }
                (highest[layer], lowest[layer]) = (high, low);
            }
            let inside = (1u64 << (end - x).min(LANES)) - 1;
            for layer in 1..=STEPS {
                let high = highest[layer - 1].max(highest[layer]).max(highest[layer + 1]);
                let low = lowest[layer - 1].min(lowest[layer]).min(lowest[layer + 1]);
                let extreme = centres[layer].simd_eq(high) | centres[layer].simd_eq(low);
                for lane in lanes_of(extreme.to_bitmask() & inside) {
                    report(x + lane, layer);
                }
            }
        }
    }

    /// Fits a quadratic around an extremum (Brown and Lowe, 2002) and refuses edges.
    fn refine(&self, octave: usize, x: usize, y: usize, layer: usize) -> Option<Blob> {
        let cube: [[[i16; 3]; 3]; 3] = std::array::from_fn(|s| {
            std::array::from_fn(|row| {
                *self.rows[row][(layer + s - 1) * self.stride + x - 1..]
                    .first_chunk()
                    .expect("x is inside the border")
            })
        });
        // Of equal neighbours only the first counts, or one blob would become two features.
        if cube.as_flattened().as_flattened()[..13].contains(&cube[1][1][1]) {
            return None;
        }
        let [below, here, above] = cube.map(Surface::of);
        // 1 for a round blob, 0 for an edge.
        let roundness = 4.0 * here.curvature.determinant() / here.curvature.trace().powi(2);
        (roundness > MIN_ROUNDNESS).then_some(())?;

        let (rise, drift) = ((above.value - below.value) / 2.0, (above.slope - below.slope) / 2.0);
        let drift_at_peak = here.curvature.try_inverse()? * drift;
        let bend = above.value + below.value - 2.0 * here.value - drift.dot(&drift_at_peak);
        let step = (here.slope.dot(&drift_at_peak) - rise) / bend;
        // The curvature changes with scale too; leaving that out would pull a blob off its centre.
        let surface = here.towards(if step < 0.0 { &below } else { &above }, step.abs());
        let offset = -surface.curvature.try_inverse()? * surface.slope;
        (step.abs() < MAX_OFFSET && offset.x.abs() < MAX_OFFSET && offset.y.abs() < MAX_OFFSET)
            .then_some(())?;
        let peak = here.value + (here.slope.dot(&offset) + rise * step) / 2.0;

        let (spacing, layer) = ((1 << octave) as f32, layer as f32 + step);
        Some(Blob {
            x: (x as f32 + offset.x) * spacing,
            y: (y as f32 + offset.y) * spacing,
            sigma: sigma(layer) * spacing,
            shape: Shape::ROUND,
            angle: 0.0,
            level: (octave * STEPS) as f32 + layer,
            strength: peak.abs() / WHITE * roundness.sqrt(),
            bright: here.value > 0.0,
            is_twin: false,
        })
    }
}

//! Blobs: extrema of the differences between neighbouring layers, placed to a fraction of a pixel.

use nalgebra::{Matrix2, Vector2};

use super::blob::{Blob, Shape};
use super::pyramid::{LANES, LAYERS, Octave, Pyramid, Run, STEPS, WHITE, sigma};
use crate::runtime::workers::Workers;
use crate::simd::{Cpu, Isa, dispatch, i16x32, lanes_of, prelude::*};

const DIFFERENCES: usize = LAYERS - 1;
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
            window.advance(isa, pyramid, octave, y, threshold);
            let count = if y > rows.start { window.mark_extrema(isa, octave) } else { 0 };
            for &(run, layer, lanes) in &window.marks[..count] {
                blobs.extend(lanes_of(lanes).filter_map(|lane| window.refine(index, run * LANES + lane, y - 1, layer)));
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

/// Three consecutive rows of an octave's differences.
struct Window {
    /// Oldest first; in each, `stride` pixels for each layer.
    rows: [Vec<Run>; 3],
    stride: usize,
    /// For each inner layer, the greatest and then the least of each pixel's nine values in these rows and in the layers around it,
    /// or the threshold. One run more stands at each end.
    bounds: Vec<Run>,
    /// The runs that hold extrema, each with its layer and their lanes.
    marks: Vec<(usize, usize, u64)>,
}

impl Window {
    fn new(octave: &Octave) -> Self {
        let (runs, zeros) = (octave.stride / LANES, |runs| vec![Run([0; LANES]); runs]);
        Self {
            rows: std::array::from_fn(|_| zeros(DIFFERENCES * runs)),
            stride: octave.stride,
            bounds: zeros(2 * STEPS * runs + 2),
            marks: vec![(0, 0, 0); STEPS * runs],
        }
    }

    #[inline(always)]
    fn advance<I: Isa>(&mut self, isa: I, pyramid: &Pyramid, octave: &Octave, y: usize, threshold: i16) {
        self.rows.rotate_left(1);
        let runs = self.stride / LANES;
        (0..LAYERS).for_each(|layer| octave.prefetch_row(&pyramid.pixels[octave.start_of(layer)..], y + 1));
        let layers: [&[[i16; LANES]]; LAYERS] = std::array::from_fn(|layer| {
            &pyramid.pixels[octave.start_of(layer) + y * self.stride..].as_chunks().0[..runs]
        });
        let [above, middle, below] = self.rows.each_mut().map(|row| &mut row[..DIFFERENCES * runs]);
        let bounds = &mut self.bounds[1..][..2 * STEPS * runs];
        for run in 0..runs {
            let mut extremes = [[i16x32::splat(isa, 0); 2]; DIFFERENCES];
            for (layer, extremes) in extremes.iter_mut().enumerate() {
                let at = layer * runs + run;
                let new = i16x32::load_array_ref(isa, &layers[layer][run])
                    - i16x32::load_array_ref(isa, &layers[layer + 1][run]);
                new.store_array(&mut below[at].0);
                let old =
                    [i16x32::load_array_ref(isa, &above[at].0), i16x32::load_array_ref(isa, &middle[at].0)];
                *extremes = [new.max(old[0]).max(old[1]), new.min(old[0]).min(old[1])];
            }
            for (step, layers) in extremes.windows(3).enumerate() {
                let (mut high, mut low) = (i16x32::splat(isa, threshold), i16x32::splat(isa, -threshold));
                for &[highest, lowest] in layers {
                    (high, low) = (high.max(highest), low.min(lowest));
                }
                high.store_array(&mut bounds[2 * step * runs + run].0);
                low.store_array(&mut bounds[(2 * step + 1) * runs + run].0);
            }
        }
    }

    /// Marks each pixel of the middle row that none of its 26 neighbours exceeds, and gives the number of marks.
    #[inline(always)]
    fn mark_extrema<I: Isa>(&mut self, isa: I, octave: &Octave) -> usize {
        let (runs, end, mut count) = (self.stride / LANES, octave.width - BORDER, 0);
        let bounds: &[i16] = bytemuck::cast_slice(&self.bounds);
        for run in 0..end.div_ceil(LANES) {
            let inside = (1u64 << (end - run * LANES).min(LANES)) - (1 << BORDER.saturating_sub(run * LANES));
            for step in 0..STEPS {
                let highs = &bounds[(2 * step * runs + run + 1) * LANES - 1..][..LANES + 2];
                let lows = &bounds[((2 * step + 1) * runs + run + 1) * LANES - 1..][..LANES + 2];
                let centres = i16x32::load_array_ref(isa, &self.rows[1][(step + 1) * runs + run].0);
                let (mut high, mut low) = (centres, centres);
                for shift in 0..3 {
                    high = high.max(i16x32::from_slice(isa, &highs[shift..][..LANES]));
                    low = low.min(i16x32::from_slice(isa, &lows[shift..][..LANES]));
                }
                // About one run in five has an extremum, which a branch could not foresee.
                let lanes = (centres.simd_eq(high) | centres.simd_eq(low)).to_bitmask() & inside;
                self.marks[count] = (run, step + 1, lanes);
                count += usize::from(lanes != 0);
            }
        }
        count
    }

    /// Fits a quadratic around an extremum (Brown and Lowe, 2002) and refuses edges.
    fn refine(&self, octave: usize, x: usize, y: usize, layer: usize) -> Option<Blob> {
        let cube: [[[i16; 3]; 3]; 3] = std::array::from_fn(|s| {
            std::array::from_fn(|row| {
                *bytemuck::cast_slice(&self.rows[row])[(layer + s - 1) * self.stride + x - 1..]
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

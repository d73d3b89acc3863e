//! Compares square patches of two aligned pictures, 16 at a time, one in each lane. Positions are measured along the edges of the
//! luma's pixels, so that halving a picture halves them.

use crate::image::{NEUTRAL_CHROMA, Picture, Plane};
use crate::simd::{Isa, f32x16, i32x16, prelude::*};

pub(super) const LANES: usize = 16;
/// The side of a patch.
pub(super) const SIDE: usize = 8;
/// A patch is shifted by up to so many pixels, since surfaces are not quite flat nor transforms exact.
pub(super) const REACH: usize = 2;
const SHIFTS: usize = 2 * REACH + 1;
const PADDED: usize = SIDE + 2 * REACH;
const AREA: f32 = (SIDE * SIDE) as f32;
/// The variance of noise, in squared levels, which keeps flat patches from correlating.
const NOISE: f32 = 1.0;

pub(super) type Lanes = [f32; LANES];
type Square<I, const N: usize> = [[f32x16<I>; N]; N];

/// Where each lane's patch lies. In the *fixed* picture it is on the pixel grid, and the *moving* one is warped to it.
#[derive(Default)]
pub(super) struct Places {
    /// The top left pixel in the fixed picture, at least [`REACH`] from the edges, as the other corner is.
    pub corner: [[usize; 2]; LANES],
    /// The x and y of the centre in the moving picture.
    pub centre: [Lanes; 2],
    /// What a step across, and one down, in the fixed picture are there.
    pub axes: [[Lanes; 2]; 2],
}

/// What a patch of one picture looks like.
#[derive(Clone, Copy, Default)]
pub(super) struct Looks {
    pub mean: Lanes,
    pub deviation: Lanes,
    /// Both chromaticities of each quarter; 0 in a grey picture.
    pub chroma: [[Lanes; 4]; 2],
    /// From 0 to 1.
    pub transparency: Lanes,
}

#[derive(Default)]
pub(super) struct Compared {
    /// The best normalised correlation within shifts of 0, 1 and 2 pixels.
    pub correlation: [Lanes; REACH + 1],
    /// The lowest one, which is near −1 where contrast is reversed.
    pub anticorrelation: Lanes,
    /// The squared length of the best shift. What follows is measured under that shift.
    pub shift: Lanes,
    /// The correlation of the gradients, in which shading counts for little.
    pub gradient_correlation: Lanes,
    /// The greatest mean squared difference in a quarter, once both patches have mean 0 and variance 1.
    pub worst_quarter: Lanes,
    /// In the fixed picture and in the moving one.
    pub looks: [Looks; 2],
}

#[inline(always)]
pub(super) fn compare<I: Isa>(isa: I, [fixed, moving]: [&Picture; 2], places: &Places) -> Compared {
    let zero = f32x16::splat(isa, 0.0);
    let mut compared = Compared::default();
    let mut warped = [[zero; SIDE]; SIDE];
    for (y, row) in warped.iter_mut().enumerate() {
        let mut points = [[zero; 2]; SIDE];
        for (x, point) in points.iter_mut().enumerate() {
            *point = places.in_moving(isa, [x, y].map(|index| index as f32 - (SIDE - 1) as f32 / 2.0));
        }
        *row = sample(isa, &moving.luma, 1.0, &points);
    }
    let warped_norm = centre(isa, &mut warped, &mut compared.looks[1]);
    let padded = read_padded(isa, &fixed.luma, &places.corner);
    let shift = best_shift(isa, &padded, &warped, warped_norm, &mut compared);
    let mut shifted = shifted(&padded, shift);
    let shifted_norm = centre(isa, &mut shifted, &mut compared.looks[0]);
    compare_details(isa, [&shifted, &warped], [shifted_norm, warped_norm], &mut compared);

    let mut quarters = [[[zero; 2]; 4]; 2];
    for (quarter, offset) in [[-2.0, -2.0], [2.0, -2.0], [-2.0, 2.0], [2.0, 2.0]].into_iter().enumerate() {
        for axis in 0..2 {
            let corner = f32x16::from_fn(isa, |lane| places.corner[lane][axis] as f32);
            quarters[0][quarter][axis] = corner + shift[axis] + (SIDE as f32 / 2.0 + offset[axis]);
        }
        quarters[1][quarter] = places.in_moving(isa, offset);
    }
    for ((picture, quarters), looks) in [fixed, moving].into_iter().zip(&quarters).zip(&mut compared.looks) {
        for (plane, chroma) in picture.tints.chroma.iter().flatten().zip(&mut looks.chroma) {
            for (sample, chroma) in sample(isa, plane, 0.5, quarters).into_iter().zip(chroma) {
                *chroma = *(sample * NEUTRAL_CHROMA.recip() - 1.0);
            }
        }
        if let Some(plane) = &picture.tints.opacity {
            let [a, b, c, d] = sample(isa, plane, 0.5, quarters);
            looks.transparency = *((a + b + c + d) * (-0.25 / 255.0) + 1.0);
        }
    }
    compared
}

impl Places {
    /// The point of the moving picture that lies at this offset from the centre in the fixed one.
    #[inline(always)]
    fn in_moving<I: Isa>(&self, isa: I, [across, down]: [f32; 2]) -> [f32x16<I>; 2] {
        let mut point = [f32x16::splat(isa, 0.0); 2];
        for (axis, value) in point.iter_mut().enumerate() {
            *value = f32x16::load_array_ref(isa, &self.centre[axis])
                + f32x16::load_array_ref(isa, &self.axes[0][axis]) * across
                + f32x16::load_array_ref(isa, &self.axes[1][axis]) * down;
        }
        point
    }
}

/// Bilinear samples of a plane that has `scale` times the luma's size; outside it, its edge repeats.
#[inline(always)]
fn sample<I: Isa, const N: usize>(
    isa: I,
    plane: &Plane,
    scale: f32,
    points: &[[f32x16<I>; 2]; N],
) -> [f32x16<I>; N] {
    let zero = f32x16::splat(isa, 0.0);
    let (mut fractions, mut indices) = ([[zero; 2]; N], [[0; LANES]; N]);
    for ((point, fractions), index) in points.iter().zip(&mut fractions).zip(&mut indices) {
        let mut whole = [i32x16::splat(isa, 0); 2];
        for axis in 0..2 {
            let limit = f32x16::splat(isa, ((plane.size[axis] - 1) as f32).next_down());
            let position = (point[axis] * scale - 0.5).max(zero).min(limit);
            whole[axis] = position.to_int();
            fractions[axis] = position - whole[axis].to_float::<f32x16<I>>();
        }
        *index = *(whole[1] * plane.size[0] as i32 + whole[0]);
    }
    let below = &plane.pixels[plane.size[0]..];
    let (above, last) = (&plane.pixels[..below.len()], below.len() - 2);
    let mut quads = [[[0u8; 4]; LANES]; N];
    for (quad, &index) in quads.as_flattened_mut().iter_mut().zip(indices.as_flattened()) {
        let index = (index as u32 as usize).min(last);
        quad[..2].copy_from_slice(&above[index..index + 2]);
        quad[2..].copy_from_slice(&below[index..index + 2]);
    }
    let mut samples = [zero; N];
    for ((sample, quads), &[across, down]) in samples.iter_mut().zip(&quads).zip(&fractions) {
        let [a, b, c, d] = unpack(isa, quads);
        let (upper, lower) = (a + (b - a) * across, c + (d - c) * across);
        *sample = upper + (lower - upper) * down;
    }
    samples
}

/// Each of the lanes' four bytes as floats.
#[inline(always)]
fn unpack<I: Isa>(isa: I, quads: &[[u8; 4]; LANES]) -> [f32x16<I>; 4] {
    let quads = i32x16::load_array(isa, bytemuck::cast(*quads));
    [
        (quads & 0xFF).to_float(),
        ((quads >> 8) & 0xFF).to_float(),
        ((quads >> 16) & 0xFF).to_float(),
        ((quads >> 24) & 0xFF).to_float(),
    ]
}

/// The patches at these corners, with the margin that shifts reach into.
#[inline(always)]
fn read_padded<I: Isa>(isa: I, plane: &Plane, corners: &[[usize; 2]; LANES]) -> Square<I, PADDED> {
    let mut quads = [[[[0u8; 4]; LANES]; PADDED / 4]; PADDED];
    for (lane, [x, y]) in corners.iter().enumerate() {
        for (row, quads) in quads.iter_mut().enumerate() {
            let pixels = &plane.pixels[(y - REACH + row) * plane.size[0] + x - REACH..][..PADDED];
            for (quads, &four) in quads.iter_mut().zip(pixels.as_chunks().0) {
                quads[lane] = four;
            }
        }
    }
    let mut padded = [[f32x16::splat(isa, 0.0); PADDED]; PADDED];
    for (four, quads) in padded.as_flattened_mut().as_chunks_mut().0.iter_mut().zip(quads.as_flattened()) {
        *four = unpack(isa, quads);
    }
    padded
}

/// Subtracts a patch's mean, notes that and its deviation, and gives its norm with that of noise.
#[inline(always)]
fn centre<I: Isa>(isa: I, patch: &mut Square<I, SIDE>, looks: &mut Looks) -> f32x16<I> {
    let mut sums = [f32x16::splat(isa, 0.0); SIDE];
    let mut squares = sums;
    for row in &*patch {
        for (sum, &value) in sums.iter_mut().zip(row) {
            *sum += value;
        }
    }
    let mean = total(&sums) * AREA.recip();
    for row in patch {
        for (square, value) in squares.iter_mut().zip(row) {
            *value -= mean;
            *square += *value * *value;
        }
    }
    let squares = total(&squares);
    looks.mean = *mean;
    looks.deviation = *(squares * AREA.recip()).sqrt();
    (squares + AREA * NOISE).sqrt()
}

#[inline(always)]
fn total<I: Isa>(values: &[f32x16<I>]) -> f32x16<I> {
    let mut sum = values[0];
    for &value in &values[1..] {
        sum += value;
    }
    sum
}

/// The sum of each run of [`SIDE`] values. They are whole numbers, so a sliding sum is exact.
#[inline(always)]
fn runs<I: Isa>(values: &[f32x16<I>; PADDED]) -> [f32x16<I>; SHIFTS] {
    let mut sums = [total(&values[..SIDE]); SHIFTS];
    for shift in 1..SHIFTS {
        sums[shift] = sums[shift - 1] + values[shift + SIDE - 1] - values[shift - 1];
    }
    sums
}

/// Correlates the centred `warped` patch with the fixed one under every shift, and gives the x and y of the best.
#[inline(always)]
fn best_shift<I: Isa>(
    isa: I,
    padded: &Square<I, PADDED>,
    warped: &Square<I, SIDE>,
    warped_norm: f32x16<I>,
    compared: &mut Compared,
) -> [f32x16<I>; 2] {
    let zero = f32x16::splat(isa, 0.0);
    let (mut row_sums, mut row_squares) = ([[zero; PADDED]; SHIFTS], [[zero; PADDED]; SHIFTS]);
    for (y, row) in padded.iter().enumerate() {
        let mut squares = *row;
        for square in &mut squares {
            *square *= *square;
        }
        for (across, (sum, square)) in runs(row).into_iter().zip(runs(&squares)).enumerate() {
            (row_sums[across][y], row_squares[across][y]) = (sum, square);
        }
    }
    let (mut best, mut lowest, mut shift) = ([zero - 1.0; REACH + 1], zero + 1.0, [zero; 2]);
    for across in 0..SHIFTS {
        let mut products = [zero; SHIFTS];
        for (y, row) in warped.iter().enumerate() {
            for (x, &value) in row.iter().enumerate() {
                for (down, product) in products.iter_mut().enumerate() {
                    *product += value * padded[y + down][x + across];
                }
            }
        }
        let (sums, squares) = (runs(&row_sums[across]), runs(&row_squares[across]));
        for down in 0..SHIFTS {
            let norm = (squares[down] - sums[down] * sums[down] * AREA.recip() + AREA * NOISE).sqrt();
            let correlation = products[down] / (norm * warped_norm);
            let is_best = correlation.simd_gt(best[REACH]);
            for (shift, step) in shift.iter_mut().zip([across, down]) {
                *shift = is_best.select(f32x16::splat(isa, step as f32 - REACH as f32), *shift);
            }
            for best in &mut best[across.abs_diff(REACH).max(down.abs_diff(REACH))..] {
                *best = best.max(correlation);
            }
            lowest = lowest.min(correlation);
        }
    }
    compared.correlation = [*best[0], *best[1], *best[2]];
    compared.anticorrelation = *lowest;
    compared.shift = *(shift[0] * shift[0] + shift[1] * shift[1]);
    shift
}

/// The patch inside the margin, each lane under its own shift.
#[inline(always)]
fn shifted<I: Isa>(padded: &Square<I, PADDED>, [across, down]: [f32x16<I>; 2]) -> Square<I, SIDE> {
    let mut rows = [[across; SIDE]; PADDED];
    for (row, padded) in rows.iter_mut().zip(padded) {
        for (x, value) in row.iter_mut().enumerate() {
            *value = padded[x];
            for step in 1..SHIFTS {
                *value = across.simd_eq(step as f32 - REACH as f32).select(padded[x + step], *value);
            }
        }
    }
    let mut patch = [[across; SIDE]; SIDE];
    for (y, row) in patch.iter_mut().enumerate() {
        for (x, value) in row.iter_mut().enumerate() {
            *value = rows[y][x];
            for step in 1..SHIFTS {
                *value = down.simd_eq(step as f32 - REACH as f32).select(rows[y + step][x], *value);
            }
        }
    }
    patch
}

/// What the correlation of whole centred patches hides: their edges, and a difference in one corner.
#[inline(always)]
fn compare_details<I: Isa>(
    isa: I,
    [a, b]: [&Square<I, SIDE>; 2],
    norms: [f32x16<I>; 2],
    compared: &mut Compared,
) {
    let zero = f32x16::splat(isa, 0.0);
    let (gain_a, gain_b) = ((zero + 1.0) / norms[0], (zero + 1.0) / norms[1]);
    let (mut quarters, mut product, mut squares) = ([[zero; 2]; 2], zero, [zero + 2.0 * AREA * NOISE; 2]);
    for y in 0..SIDE {
        for x in 0..SIDE {
            let difference = a[y][x] * gain_a - b[y][x] * gain_b;
            quarters[2 * y / SIDE][2 * x / SIDE] += difference * difference;
        }
    }
    for y in 1..SIDE {
        for x in 1..SIDE {
            let (a_across, a_down) = (a[y][x] - a[y][x - 1], a[y][x] - a[y - 1][x]);
            let (b_across, b_down) = (b[y][x] - b[y][x - 1], b[y][x] - b[y - 1][x]);
            product += a_across * b_across + a_down * b_down;
            squares[0] += a_across * a_across + a_down * a_down;
            squares[1] += b_across * b_across + b_down * b_down;
        }
    }
    compared.gradient_correlation = *(product / (squares[0] * squares[1]).sqrt());
    compared.worst_quarter =
        *(quarters[0][0].max(quarters[0][1]).max(quarters[1][0].max(quarters[1][1])) * 4.0);
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::image::Tints;
    use crate::simd::{Cpu, dispatch};

    const WIDTH: usize = 30;

    fn bilinear(plane: &Plane, point: [f32; 2]) -> f64 {
        let [x, y] = point.map(|at| f64::from(at - 0.5).clamp(0.0, WIDTH as f64 - 1.0));
        let weight = |index: usize| {
            (1.0 - ((index % WIDTH) as f64 - x).abs()).max(0.0)
                * (1.0 - ((index / WIDTH) as f64 - y).abs()).max(0.0)
        };
        plane.pixels.iter().enumerate().map(|(index, &pixel)| weight(index) * f64::from(pixel)).sum()
    }

    fn correlation(a: &[f64], b: &[f64]) -> f64 {
        let covariance = |a: &[f64], b: &[f64]| {
            a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>() / 64.0
                - a.iter().sum::<f64>() * b.iter().sum::<f64>() / 4096.0
        };
        covariance(a, b) / ((covariance(a, a) + 1.0) * (covariance(b, b) + 1.0)).sqrt()
    }

    #[test]
    fn correlations_agree_with_a_naive_search_and_have_the_same_bits_on_every_instruction_set() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let [fixed, moving] = [(); 2].map(|()| Picture {
            luma: Plane { pixels: (0..WIDTH * WIDTH).map(|_| rng.random()).collect(), size: [WIDTH; 2] },
            tints: Tints::default(),
        });
        let places = Places {
            corner: [(); LANES].map(|()| [(); 2].map(|()| rng.random_range(REACH..=WIDTH - SIDE - REACH))),
            centre: [(); 2].map(|()| [(); LANES].map(|()| rng.random_range(0.0..WIDTH as f32))),
            axes: [[(); 2]; 2].map(|axis| axis.map(|()| [(); LANES].map(|()| rng.random_range(-1.2..1.2)))),
        };
        let all: Vec<_> = Cpu::available()
            .into_iter()
            .map(|cpu| dispatch!(cpu, isa => compare(isa, [&fixed, &moving], &places)))
            .collect();
        assert!(all.iter().all(|other| (other.correlation, other.gradient_correlation)
            == (all[0].correlation, all[0].gradient_correlation)));
        let pixels = || (0..SIDE * SIDE).map(|index| [index % SIDE, index / SIDE]);
        for lane in 0..LANES {
            let place = |[x, y]: [usize; 2]| {
                [0, 1].map(|axis| {
                    places.centre[axis][lane]
                        + places.axes[0][axis][lane] * (x as f32 - 3.5)
                        + places.axes[1][axis][lane] * (y as f32 - 3.5)
                })
            };
            let warped: Vec<_> = pixels().map(|pixel| bilinear(&moving.luma, place(pixel))).collect();
            let under = |across: usize, down: usize| {
                let [left, top] = places.corner[lane].map(|at| at - REACH);
                let patch: Vec<_> = pixels()
                    .map(|[x, y]| f64::from(fixed.luma.pixels[(top + down + y) * WIDTH + left + across + x]))
                    .collect();
                correlation(&patch, &warped)
            };
            for (reach, found) in all[0].correlation.iter().enumerate() {
                let shifts = REACH - reach..=REACH + reach;
                let best = shifts
                    .clone()
                    .flat_map(|across| shifts.clone().map(move |down| under(across, down)))
                    .fold(-1.0, f64::max);
                assert!((best - f64::from(found[lane])).abs() < 1e-3, "{lane} {reach}");
            }
        }
    }
}

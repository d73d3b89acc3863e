//! Passes over a feature map where it lies, with its channels side by side or as planes.

use ndarray::{Array1, Array2, Array3, ArrayView3, Axis, CowArray, Ix3};

use crate::simd::{Cpu, dispatch};

const LANES: usize = 16;

/// What the values of one channel come to.
pub(super) trait Fold: Copy {
    const START: f32 = 0.0;

    fn term(self, value: f32) -> f32 {
        value
    }

    #[inline(always)]
    fn join(a: f32, b: f32) -> f32 {
        a + b
    }
}

#[derive(Clone, Copy)]
pub(super) struct Sum;

impl Fold for Sum {}

#[derive(Clone, Copy)]
pub(super) struct Greatest;

impl Fold for Greatest {
    const START: f32 = f32::MIN;

    #[inline(always)]
    fn join(a: f32, b: f32) -> f32 {
        if a > b { a } else { b }
    }
}

/// How many values are above 0.
#[derive(Clone, Copy)]
pub(super) struct Positive;

impl Fold for Positive {
    #[inline(always)]
    fn term(self, value: f32) -> f32 {
        if value > 0.0 { 1.0 } else { 0.0 }
    }
}

/// The sum of cubes, with values raised to a floor.
#[derive(Clone, Copy)]
pub(super) struct Cubes(pub f32);

impl Fold for Cubes {
    #[inline(always)]
    fn term(self, value: f32) -> f32 {
        Greatest::join(self.0, value).powi(3)
    }
}

/// Each channel's cells, if they are consecutive.
fn planes<'a>(cells: ArrayView3<'a, f32>) -> Option<impl Iterator<Item = &'a [f32]>> {
    let is_planar =
        cells.dim().2 > 1 && cells.strides()[2] != 1 && cells.index_axis(Axis(2), 0).is_standard_layout();
    is_planar.then(|| {
        (0..cells.dim().2).filter_map(move |channel| cells.index_axis_move(Axis(2), channel).to_slice())
    })
}

/// With each cell's channels side by side.
pub(super) fn packed(cells: ArrayView3<'_, f32>) -> CowArray<'_, f32, Ix3> {
    let (shape @ (_, _, channels), Some(planes)) = (cells.dim(), planes(cells)) else {
        return if cells.strides()[2] == 1 {
            cells.into()
        } else {
            cells.as_standard_layout().into_owned().into()
        };
    };
    let (planes, mut values): (Vec<_>, _) = (planes.collect(), vec![0.0; cells.len()]);
    // A cache line of channels at a time, so that neither side's lines are fetched twice.
    for (group, planes) in planes.chunks(LANES).enumerate() {
        for (cell, target) in values.chunks_exact_mut(channels).enumerate() {
            target[group * LANES..].iter_mut().zip(planes).for_each(|(target, plane)| *target = plane[cell]);
        }
    }
    Array3::from_shape_vec(shape, values).expect("the length is the product").into()
}

/// Folds a run of values, each times its weight. Lanes side by side let the compiler use vectors.
#[inline(always)]
fn fold_run<F: Fold>(values: &[f32], weights: Option<&[f32]>, fold: F) -> f32 {
    let ((whole, rest), mut lanes) = (values.as_chunks::<LANES>(), [F::START; LANES]);
    for (at, values) in whole.iter().enumerate() {
        let weights = weights.map_or(&[1.0; LANES], |weights| &weights.as_chunks().0[at]);
        lanes = std::array::from_fn(|lane| F::join(lanes[lane], fold.term(values[lane]) * weights[lane]));
    }
    let eight: [f32; 8] = std::array::from_fn(|lane| F::join(lanes[lane], lanes[lane + 8]));
    let [a, b, c, d] = std::array::from_fn(|lane| F::join(eight[lane], eight[lane + 4]));
    let weight = |at: usize| weights.map_or(1.0, |weights| weights[whole.len() * LANES + at]);
    rest.iter().enumerate().fold(F::join(F::join(a, c), F::join(b, d)), |sum, (at, &value)| {
        F::join(sum, fold.term(value) * weight(at))
    })
}

/// For each channel, the fold of its values, each times the weight of its cell.
#[inline(always)]
pub(super) fn fold<F: Fold>(
    cpu: Cpu,
    cells: ArrayView3<f32>,
    weights: Option<&[f32]>,
    fold: F,
) -> Array1<f32> {
    let mut folded = vec![F::START; cells.dim().2];
    match planes(cells).filter(|_| crate::TOOLBOX) {
        Some(planes) => dispatch!(cpu, _ => for (folded, plane) in folded.iter_mut().zip(planes) {
            *folded = fold_run(plane, weights, fold);
        }),
        None => {
            let cells = packed(cells);
            dispatch!(cpu, _ => for (at, cell) in cells.lanes(Axis(2)).into_iter().enumerate() {
                let weight = weights.map_or(1.0, |weights| weights[at]);
                for (folded, &value) in folded.iter_mut().zip(cell.as_slice().unwrap_or_default()) {
                    *folded = F::join(*folded, fold.term(value) * weight);
                }
            });
        }
    }
    folded.into()
}

/// Each cell's sum over the channels.
pub(super) fn summed(cpu: Cpu, cells: ArrayView3<f32>) -> Array2<f32> {
    let (rows, columns, _) = cells.dim();
    let mut sums = vec![0.0; rows * columns];
    match planes(cells) {
        Some(planes) => dispatch!(cpu, _ => for plane in planes {
            sums.iter_mut().zip(plane).for_each(|(sum, value)| *sum += value);
        }),
        None => {
            let cells = packed(cells);
            dispatch!(cpu, _ => for (sum, cell) in sums.iter_mut().zip(cells.lanes(Axis(2))) {
                *sum = fold_run(cell.as_slice().unwrap_or_default(), None, Sum);
            });
        }
    }
    Array2::from_shape_vec((rows, columns), sums).expect("the length is the product")
}

/// False also for values so large that their sum is not finite.
pub(crate) fn is_finite(cpu: Cpu, values: &[f32]) -> bool {
    let (whole, rest) = values.as_chunks::<{ 4 * LANES }>();
    let sums = dispatch!(cpu, _ => whole.iter().fold([0.0; 4 * LANES], |sums, values| std::array::from_fn(|lane| sums[lane] + values[lane])));
    sums.iter().chain(rest).sum::<f32>().is_finite()
}

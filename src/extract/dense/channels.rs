//! Passes over a feature map where it lies, with its channels side by side or as planes.

use ndarray::{Array1, Array3, ArrayView3, Axis, CowArray, Ix3};

use crate::simd::{Cpu, Isa, dispatch, f32x16, prelude::*};

const LANES: usize = 16;
const AT_ONCE: usize = 4;

/// What the values of one channel come to. A value that is not finite makes that NaN or infinite, so no
/// pass is spent on looking for one.
pub(crate) trait Fold: Copy {
    /// A value that adds nothing.
    const START: f32 = 0.0;

    #[inline(always)]
    fn add<I: Isa>(self, _: I, folded: f32x16<I>, values: f32x16<I>) -> f32x16<I> {
        folded + values
    }

    #[inline(always)]
    fn across<I: Isa>(lanes: f32x16<I>) -> f32 {
        lanes.reduce_sum()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Greatest;

impl Fold for Greatest {
    const START: f32 = f32::MIN;

    #[inline(always)]
    fn add<I: Isa>(self, _: I, folded: f32x16<I>, values: f32x16<I>) -> f32x16<I> {
        folded.max(values) + (folded * 0.0 + values * 0.0)
    }

    #[inline(always)]
    fn across<I: Isa>(lanes: f32x16<I>) -> f32 {
        lanes.reduce_max() + (lanes * 0.0).reduce_sum()
    }
}

/// The sum of cubes, with values raised to a floor whose cube is next to nothing.
#[derive(Clone, Copy)]
pub(crate) struct Cubes(pub f32);

impl Fold for Cubes {
    #[inline(always)]
    fn add<I: Isa>(self, isa: I, folded: f32x16<I>, values: f32x16<I>) -> f32x16<I> {
        let raised = values.max(f32x16::splat(isa, self.0));
        folded + (raised * raised * raised + values * 0.0)
    }
}

/// Each channel's cells, if they are consecutive.
pub(crate) fn planes<'a>(cells: ArrayView3<'a, f32>) -> Option<impl Iterator<Item = &'a [f32]>> {
    let is_planar =
        cells.dim().2 > 1 && cells.strides()[2] != 1 && cells.index_axis(Axis(2), 0).is_standard_layout();
    is_planar.then(|| {
        (0..cells.dim().2).filter_map(move |channel| cells.index_axis_move(Axis(2), channel).to_slice())
    })
}

/// With each cell's channels side by side.
pub(crate) fn packed(cells: ArrayView3<'_, f32>) -> CowArray<'_, f32, Ix3> {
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

/// The vector at a place of some values; past their end, `padding`.
#[inline(always)]
fn load<I: Isa>(isa: I, values: &[f32], at: usize, padding: f32) -> f32x16<I> {
    match values.as_chunks::<LANES>() {
        (whole, _) if at < whole.len() => f32x16::load_array_ref(isa, &whole[at]),
        (_, rest) => std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(padding)).simd_into(isa),
    }
}

/// Folds runs of one length, each value times its weight. Several side by side do not wait for each other.
#[inline(always)]
pub(crate) fn fold_runs<I: Isa, F: Fold>(
    isa: I,
    runs: &[&[f32]],
    weights: Option<&[f32]>,
    fold: F,
    folded: &mut Vec<f32>,
) {
    for runs in runs.chunks(AT_ONCE) {
        let all: [_; AT_ONCE] = std::array::from_fn(|at| runs[at % runs.len()]);
        let mut lanes = [f32x16::splat(isa, F::START); AT_ONCE];
        for at in 0..runs[0].len().div_ceil(LANES) {
            let weights = match weights {
                Some(weights) => load(isa, weights, at, 1.0),
                None => f32x16::splat(isa, 1.0),
            };
            for (lanes, run) in lanes.iter_mut().zip(all) {
                *lanes = fold.add(isa, *lanes, load(isa, run, at, F::START) * weights);
            }
        }
        for &lanes in &lanes[..runs.len()] {
            folded.push(F::across(lanes));
        }
    }
}

pub(crate) fn each_cell<'a>(cells: &'a CowArray<f32, Ix3>) -> Vec<&'a [f32]> {
    cells.lanes(Axis(2)).into_iter().filter_map(|cell| cell.to_slice()).collect()
}

/// For each channel, the fold of its values, each times the weight of its cell.
pub(crate) fn fold<F: Fold>(
    cpu: Cpu,
    cells: ArrayView3<f32>,
    weights: Option<&[f32]>,
    fold: F,
) -> Array1<f32> {
    let channels = cells.dim().2;
    if let Some(planes) = planes(cells) {
        let (planes, mut folded): (Vec<_>, _) = (planes.collect(), Vec::with_capacity(channels));
        dispatch!(cpu, isa => fold_runs(isa, &planes, weights, fold, &mut folded));
        return folded.into();
    }
    let cells = packed(cells);
    let mut folded = vec![[F::START; LANES]; channels.div_ceil(LANES)];
    dispatch!(cpu, isa => for (part, cells) in each_cell(&cells).chunks(AT_ONCE).enumerate() {
        for (at, folded) in folded.iter_mut().enumerate() {
            let mut lanes = f32x16::load_array_ref(isa, folded);
            for (index, cell) in (part * AT_ONCE..).zip(cells) {
                lanes = fold.add(isa, lanes, load(isa, cell, at, 0.0) * weights.map_or(1.0, |weights| weights[index]));
            }
            *folded = *lanes;
        }
    });
    folded.as_flattened()[..channels].to_vec().into()
}

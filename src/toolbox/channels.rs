//! The passes over a feature map that only the toolbox's poolings need.

use ndarray::{Array2, ArrayView3};

use crate::extract::dense::channels::{Fold, each_cell, fold_runs, packed, planes};
use crate::simd::{Cpu, Isa, dispatch, f32x16, prelude::*};

#[derive(Clone, Copy)]
pub(super) struct Sum;

impl Fold for Sum {}

/// How many values are above 0.
#[derive(Clone, Copy)]
pub(super) struct Positive;

impl Fold for Positive {
    #[inline(always)]
    fn add<I: Isa>(self, isa: I, folded: f32x16<I>, values: f32x16<I>) -> f32x16<I> {
        values.simd_gt(f32x16::splat(isa, 0.0)).select(folded + 1.0, folded)
    }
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
            sums.clear();
            dispatch!(cpu, isa => fold_runs(isa, &each_cell(&packed(cells)), None, Sum, &mut sums));
        }
    }
    Array2::from_shape_vec((rows, columns), sums).expect("the length is the product")
}

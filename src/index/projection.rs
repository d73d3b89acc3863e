//! From RootSIFT histograms to short unit vectors.
//!
//! The projection whitens the differences between two views of one feature and then keeps the directions
//! in which features differ most (Mikolajczyk and Matas, 2007). It is learned apart for what mirroring
//! keeps and for what it negates, so that a mirrored descriptor is a change of signs.

use nalgebra::{DMatrix, DVector, SymmetricEigen};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{CELLS, DIRECTIONS, RAW_DIMENSIONS};
use crate::features::{SIFT_DIMENSIONS, SIFT_EVEN_DIMENSIONS};
use crate::simd::{Isa, f32x16, prelude::*};

/// Simulated views show less variety than real ones, so this share of the mean noise is added to every direction.
const NOISE_FLOOR: f64 = 0.25;
/// Each kept direction is divided by its variance to this power; ½ would make all equal.
const WHITENING_POWER: f64 = 0.2;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Projection {
    pub(super) mean: Vec<f32>,
    /// For each raw dimension, what it adds to each projected one.
    pub(super) weights: Vec<[f32; SIFT_DIMENSIONS]>,
}

impl Projection {
    /// Projects 16 descriptors, one in each lane, and makes them of unit length.
    #[inline(always)]
    pub fn apply<I: Isa>(&self, isa: I, raw: &[f32x16<I>; RAW_DIMENSIONS]) -> [f32x16<I>; SIFT_DIMENSIONS] {
        const AT_ONCE: usize = 8;
        let zero = f32x16::splat(isa, 0.0);
        let mut projected = [zero; SIFT_DIMENSIONS];
        for (part, projected) in projected.as_chunks_mut::<AT_ONCE>().0.iter_mut().enumerate() {
            let mut sums = [zero; AT_ONCE];
            for ((&value, &mean), weights) in raw.iter().zip(&self.mean).zip(&self.weights) {
                for (sum, &weight) in sums.iter_mut().zip(&weights.as_chunks::<AT_ONCE>().0[part]) {
                    *sum += (value - mean) * weight;
                }
            }
            *projected = sums;
        }
        let mut squares = f32x16::splat(isa, f32::MIN_POSITIVE);
        for &value in &projected {
            squares += value * value;
        }
        let inverse = f32x16::splat(isa, 1.0) / squares.sqrt();
        for value in &mut projected {
            *value *= inverse;
        }
        projected
    }

    pub fn learn(scatter: &Scatter) -> Self {
        let mean = &scatter.sum / scatter.count;
        let mean = DVector::from_fn(RAW_DIMENSIONS, |index, _| (mean[index] + mean[mirror(index)]) / 2.0);
        let between = &scatter.products / scatter.count - &mean * mean.transpose();
        let within = &scatter.differences / scatter.count;
        let even = learn_half(1.0, SIFT_EVEN_DIMENSIONS, &between, &within);
        let odd = learn_half(-1.0, SIFT_DIMENSIONS - SIFT_EVEN_DIMENSIONS, &between, &within);
        let weights = even.row_iter().zip(odd.row_iter()).map(|(even, odd)| {
            std::array::from_fn(|index| {
                *even.get(index).unwrap_or_else(|| &odd[index - SIFT_EVEN_DIMENSIONS]) as f32
            })
        });
        Self { mean: mean.iter().map(|&value| value as f32).collect(), weights: weights.collect() }
    }
}

/// Where a raw dimension goes when the image is mirrored: rows of cells and directions are reversed.
fn mirror(index: usize) -> usize {
    let row = index / DIRECTIONS / CELLS;
    let column = index / DIRECTIONS % CELLS;
    let direction = index % DIRECTIONS;
    ((CELLS - 1 - row) * CELLS + column) * DIRECTIONS + (DIRECTIONS - direction) % DIRECTIONS
}

/// The best `kept` columns of the projection among those that mirroring multiplies by `parity`.
fn learn_half(parity: f64, kept: usize, between: &DMatrix<f64>, within: &DMatrix<f64>) -> DMatrix<f64> {
    let basis = DMatrix::from_fn(RAW_DIMENSIONS, RAW_DIMENSIONS / 2, |row, column| {
        (f64::from(row == column) + parity * f64::from(row == mirror(column))) / 2f64.sqrt()
    });
    let noise = SymmetricEigen::new(basis.transpose() * within * &basis);
    let floor = NOISE_FLOOR * noise.eigenvalues.mean() + f64::EPSILON;
    let inverse_roots = noise.eigenvalues.map(|value| (value.max(0.0) + floor).powf(-0.5));
    let whitening = basis * noise.eigenvectors * DMatrix::from_diagonal(&inverse_roots);

    let signal = SymmetricEigen::new(whitening.transpose() * between * &whitening);
    let mut order: Vec<usize> = (0..signal.eigenvalues.len()).collect();
    order.sort_by(|&a, &b| signal.eigenvalues[b].total_cmp(&signal.eigenvalues[a]));
    let mut directions = signal.eigenvectors.select_columns(&order[..kept]);
    for (mut direction, &index) in directions.column_iter_mut().zip(&order) {
        direction *= signal.eigenvalues[index].max(1e-3).powf(-WHITENING_POWER);
    }
    // A random rotation evens out the dimensions, for int8 codes and for ASMK's sign bits.
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let rotation = DMatrix::from_fn(kept, kept, |_, _| rng.random_range(-1.0..1.0)).qr().q();
    whitening * directions * rotation
}

/// Sums over descriptors, and over their differences from a second view, that a projection is learned from.
pub(crate) struct Scatter {
    count: f64,
    sum: DVector<f64>,
    products: DMatrix<f64>,
    differences: DMatrix<f64>,
}

impl Scatter {
    /// Both slices hold packed descriptors of the same features.
    pub fn new(first_views: &[f32], second_views: &[f32]) -> Self {
        let columns = |values: &[f32]| {
            DMatrix::from_iterator(
                RAW_DIMENSIONS,
                values.len() / RAW_DIMENSIONS,
                values.iter().map(|&v| f64::from(v)),
            )
        };
        let first = columns(first_views);
        let difference = &first - columns(second_views);
        Self {
            count: first.ncols() as f64,
            sum: first.column_sum(),
            products: &first * first.transpose(),
            differences: &difference * difference.transpose(),
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.sum += &other.sum;
        self.products += &other.products;
        self.differences += &other.differences;
    }

    pub fn count(&self) -> usize {
        self.count as usize
    }
}

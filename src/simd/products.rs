//! Dot products of floats, many by many. These use fused multiply-adds, so their last bits follow the CPU.

use fearless_simd::{f32x16, prelude::*};

use super::Isa;

/// How many vectors lie side by side in a block.
pub(crate) const WIDTH: usize = 32;
/// A value for each vector of a block.
pub(crate) type Wide<I> = [f32x16<I>; 2];

/// The same in memory.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Lanes(pub [[f32; 16]; 2]);

impl Lanes {
    #[inline(always)]
    pub fn load<I: Isa>(&self, isa: I) -> Wide<I> {
        [f32x16::load_array_ref(isa, &self.0[0]), f32x16::load_array_ref(isa, &self.0[1])]
    }
}

/// At most [`WIDTH`] transposed vectors, so that one row is multiplied with all of them at once.
pub(crate) struct Block(Vec<Lanes>);

impl Block {
    pub fn new(vectors: &[f32], dimensions: usize) -> Self {
        let mut columns = vec![Lanes([[0.0; 16]; 2]); dimensions];
        for (lane, vector) in vectors.chunks_exact(dimensions).enumerate() {
            columns
                .iter_mut()
                .zip(vector)
                .for_each(|(column, &value)| column.0.as_flattened_mut()[lane] = value);
        }
        Self(columns)
    }

    /// Gives `sink` the index of each packed row, and its products with the block's vectors.
    #[inline(always)]
    pub fn scan<I: Isa>(&self, isa: I, rows: &[f32], sink: &mut impl Sink<I>) {
        // The sums must fit in the registers, which are many only where each holds a whole vector.
        let done = if size_of::<I::f32s>() == size_of::<f32x16<I>>() {
            self.tiles::<I, 8>(isa, rows, 0, sink)
        } else {
            self.tiles::<I, 2>(isa, rows, 0, sink)
        };
        self.tiles::<I, 1>(isa, rows, done, sink);
    }

    #[inline(always)]
    fn tiles<I: Isa, const ROWS: usize>(
        &self,
        isa: I,
        rows: &[f32],
        mut first: usize,
        sink: &mut impl Sink<I>,
    ) -> usize {
        let length = self.0.len();
        for tile in rows[first * length..].chunks_exact(ROWS * length) {
            let tile: [&[f32]; ROWS] = std::array::from_fn(|row| &tile[row * length..][..length]);
            let mut sums = [[f32x16::splat(isa, 0.0); 2]; ROWS];
            for (dimension, column) in self.0.iter().enumerate() {
                let [low, high] = column.load(isa);
                for (sum, row) in sums.iter_mut().zip(&tile) {
                    let value = f32x16::splat(isa, row[dimension]);
                    *sum = [low.mul_add(value, sum[0]), high.mul_add(value, sum[1])];
                }
            }
            for &sum in &sums {
                sink.take(isa, first, sum);
                first += 1;
            }
        }
        first
    }
}

/// What becomes of products. A closure would not be compiled for the instruction set.
pub(crate) trait Sink<I: Isa> {
    fn take(&mut self, isa: I, row: usize, products: Wide<I>);
}

impl<I: Isa> Sink<I> for Vec<Lanes> {
    #[inline(always)]
    fn take(&mut self, _: I, _: usize, products: Wide<I>) {
        self.push(Lanes([*products[0], *products[1]]));
    }
}

#[inline(always)]
pub(crate) fn dot<I: Isa>(isa: I, a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let (mut sum, mut other) = (f32x16::splat(isa, 0.0), f32x16::splat(isa, 0.0));
    // Two sums take turns, so that neither waits for itself.
    for (a, b) in a.iter().zip(b) {
        (sum, other) = (other, f32x16::load_array_ref(isa, a).mul_add(f32x16::load_array_ref(isa, b), sum));
    }
    a_rest.iter().zip(b_rest).fold((sum + other).reduce_sum(), |sum, (a, b)| sum + a * b)
}

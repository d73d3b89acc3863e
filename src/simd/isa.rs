//! The few operations that portable vectors lack. An instruction set joins by implementing [`Isa`].

use fearless_simd::{i16x32, prelude::*};

/// Four dimensions of 32 codes, laid out as [`Isa::GROUP`] says.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Slab(pub [u8; 128]);

pub(crate) trait Isa: Simd {
    /// How many consecutive dimensions of one code lie side by side in a [`Slab`]: 1 or 4.
    const GROUP: usize;
    /// For how many rows the sums fit in the registers.
    const ROWS: usize;
    /// 32 running dot products.
    type Sums: Copy;

    fn no_sums(self) -> Self::Sums;
    /// Adds each lane's four bytes times `row`.
    fn add_products(self, sums: Self::Sums, slab: &Slab, row: &[i8; 4]) -> Self::Sums;
    /// The low 16 bits of each sum.
    fn wrap_sums(self, sums: Self::Sums) -> i16x32<Self>;
    /// `a × b / 2¹⁵`, rounded.
    fn mul_q15(self, a: i16x32<Self>, b: i16x32<Self>) -> i16x32<Self>;
}

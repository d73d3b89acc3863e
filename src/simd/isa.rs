//! The few operations that portable vectors lack. An instruction set joins by implementing [`Isa`].

use fearless_simd::{i16x32, prelude::*};

/// Four dimensions of 32 codes, laid out as [`Isa::GROUP`] says.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Slab(pub [u8; 128]);

pub(crate) trait Isa: Simd {
    /// How many consecutive dimensions of one code lie side by side in a [`Slab`]: 1, 2 or 4.
    const GROUP: usize;
    /// How many vectors of 64 bytes the registers hold.
    const REGISTERS: usize = 8;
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

impl Isa for super::Baseline {
    const GROUP: usize = 1;
    type Sums = i16x32<Self>;

    #[inline(always)]
    fn no_sums(self) -> Self::Sums {
        i16x32::splat(self, 0)
    }

    #[inline(always)]
    fn add_products(self, mut sums: Self::Sums, slab: &Slab, row: &[i8; 4]) -> Self::Sums {
        for (bytes, &factor) in slab.0.as_chunks::<32>().0.iter().zip(row) {
            let (low, high) = fearless_simd::u8x32::load_array_ref(self, bytes).widen();
            sums += low.combine(high).bitcast::<i16x32<Self>>() * i16::from(factor);
        }
        sums
    }

    #[inline(always)]
    fn wrap_sums(self, sums: Self::Sums) -> i16x32<Self> {
        sums
    }

    #[cfg(target_arch = "aarch64")]
    #[inline(always)]
    fn mul_q15(self, a: i16x32<Self>, b: i16x32<Self>) -> i16x32<Self> {
        super::arm::mul_q15(*a, *b).simd_into(self)
    }

    #[cfg(not(target_arch = "aarch64"))]
    #[inline(always)]
    fn mul_q15(self, a: i16x32<Self>, b: i16x32<Self>) -> i16x32<Self> {
        let mut products = [0; 32];
        for (product, (&a, &b)) in products.iter_mut().zip(a.iter().zip(b.iter())) {
            *product = ((i32::from(a) * i32::from(b) + (1 << 14)) >> 15) as i16;
        }
        products.simd_into(self)
    }
}

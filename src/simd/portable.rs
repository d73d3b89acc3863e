//! The operations of [`Isa`] on the vectors that every CPU of the target has.

use fearless_simd::{i16x32, prelude::*};

use super::isa::{Isa, Slab};

impl Isa for super::Baseline {
    const GROUP: usize = 1;
    const ROWS: usize = 4;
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

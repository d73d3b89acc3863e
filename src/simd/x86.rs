//! [`Isa`] for AVX-512 with VNNI and for AVX2.

use std::arch::x86_64::*;

use bytemuck::cast;
use fearless_simd::{Avx2, Avx512, i16x32, prelude::*};

use super::isa::{Isa, Slab};

impl Isa for Avx512 {
    const GROUP: usize = 4;
    type Sums = [__m512i; 2];

    #[inline(always)]
    fn no_sums(self) -> Self::Sums {
        cast([0u8; 128])
    }

    #[inline(always)]
    fn add_products(self, sums: Self::Sums, slab: &Slab, row: &[i8; 4]) -> Self::Sums {
        let lanes: [__m512i; 2] = cast(slab.0);
        // SAFETY: the token proves AVX-512 with VNNI, and `row` has four bytes. Read as a float, they are
        // broadcast straight from memory and not by way of a general register.
        unsafe {
            let row = _mm512_castps_si512(_mm512_set1_ps(row.as_ptr().cast::<f32>().read_unaligned()));
            [_mm512_dpbusd_epi32(sums[0], lanes[0], row), _mm512_dpbusd_epi32(sums[1], lanes[1], row)]
        }
    }

    #[inline(always)]
    fn wrap_sums(self, sums: Self::Sums) -> i16x32<Self> {
        let low: i16x32<Self> = sums[0].simd_into(self);
        let high: i16x32<Self> = sums[1].simd_into(self);
        low.unzip_low(high)
    }

    #[inline(always)]
    fn mul_q15(self, a: i16x32<Self>, b: i16x32<Self>) -> i16x32<Self> {
        // SAFETY: the token proves AVX-512 BW.
        unsafe { _mm512_mulhrs_epi16(a.into(), b.into()) }.simd_into(self)
    }
}

impl Isa for Avx2 {
    const GROUP: usize = 2;
    type Sums = [__m256i; 2];

    #[inline(always)]
    fn no_sums(self) -> Self::Sums {
        cast([0u8; 64])
    }

    /// `vpmaddubsw` saturates, but the range of [`Codes`](super::Codes) keeps each pair of products below that.
    #[inline(always)]
    fn add_products(self, mut sums: Self::Sums, slab: &Slab, row: &[i8; 4]) -> Self::Sums {
        let lanes: [[__m256i; 2]; 2] = cast(slab.0);
        let pairs: [i16; 2] = cast(*row);
        for (lanes, pair) in lanes.into_iter().zip(pairs) {
            for (sum, half) in sums.iter_mut().zip(lanes) {
                // SAFETY: the token proves AVX2.
                *sum = unsafe { _mm256_add_epi16(*sum, _mm256_maddubs_epi16(half, _mm256_set1_epi16(pair))) };
            }
        }
        sums
    }

    #[inline(always)]
    fn wrap_sums(self, sums: Self::Sums) -> i16x32<Self> {
        cast::<_, [i16; 32]>(sums).simd_into(self)
    }

    #[inline(always)]
    fn mul_q15(self, a: i16x32<Self>, b: i16x32<Self>) -> i16x32<Self> {
        let (a, b): ([__m256i; 2], [__m256i; 2]) = (cast(*a), cast(*b));
        // SAFETY: the token proves AVX2.
        self.wrap_sums(unsafe { [_mm256_mulhrs_epi16(a[0], b[0]), _mm256_mulhrs_epi16(a[1], b[1])] })
    }
}

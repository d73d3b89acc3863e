//! [`Isa`] for AVX-512 with VNNI and for AVX2.

use std::arch::x86_64::*;

use bytemuck::cast;
use fearless_simd::{Avx2, Avx512, i16x32, prelude::*};

use super::isa::{Isa, Slab};

impl Isa for Avx512 {
    const GROUP: usize = 4;
    const ROWS: usize = 4;
    type Sums = [__m512i; 2];

    #[inline(always)]
    fn no_sums(self) -> Self::Sums {
        cast([0u8; 128])
    }

    #[inline(always)]
    fn add_products(self, sums: Self::Sums, slab: &Slab, row: &[i8; 4]) -> Self::Sums {
        let lanes: [__m512i; 2] = cast(slab.0);
        // SAFETY: the token proves AVX-512 with VNNI.
        unsafe {
            let row = _mm512_castps_si512(_mm512_set1_ps(as_float(row)));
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
    const GROUP: usize = 4;
    const ROWS: usize = 2;
    /// Each code has two sums side by side.
    type Sums = [__m256i; 4];

    #[inline(always)]
    fn no_sums(self) -> Self::Sums {
        cast([0u8; 128])
    }

    /// `vpmaddubsw` saturates, but the range of [`Codes`](super::Codes) keeps each pair of products below that.
    #[inline(always)]
    fn add_products(self, mut sums: Self::Sums, slab: &Slab, row: &[i8; 4]) -> Self::Sums {
        let lanes: [__m256i; 4] = cast(slab.0);
        // SAFETY: the token proves AVX2.
        unsafe {
            let row = _mm256_castps_si256(_mm256_set1_ps(as_float(row)));
            for (sum, &lanes) in sums.iter_mut().zip(&lanes) {
                *sum = _mm256_add_epi16(*sum, _mm256_maddubs_epi16(lanes, row));
            }
        }
        sums
    }

    #[inline(always)]
    fn wrap_sums(self, [a, b, c, d]: Self::Sums) -> i16x32<Self> {
        const IN_ORDER: i32 = 0b11_01_10_00;
        // SAFETY: the token proves AVX2.
        let halves = unsafe {
            [
                _mm256_permute4x64_epi64::<IN_ORDER>(_mm256_hadd_epi16(a, b)),
                _mm256_permute4x64_epi64::<IN_ORDER>(_mm256_hadd_epi16(c, d)),
            ]
        };
        cast::<_, [i16; 32]>(halves).simd_into(self)
    }

    #[inline(always)]
    fn mul_q15(self, a: i16x32<Self>, b: i16x32<Self>) -> i16x32<Self> {
        let (a, b): ([__m256i; 2], [__m256i; 2]) = (cast(*a), cast(*b));
        // SAFETY: the token proves AVX2.
        let halves = unsafe { [_mm256_mulhrs_epi16(a[0], b[0]), _mm256_mulhrs_epi16(a[1], b[1])] };
        cast::<_, [i16; 32]>(halves).simd_into(self)
    }
}

/// Read as a float, four bytes are broadcast straight from memory and not by way of a general register.
#[inline(always)]
fn as_float(row: &[i8; 4]) -> f32 {
    // SAFETY: any four bytes are a float.
    unsafe { row.as_ptr().cast::<f32>().read_unaligned() }
}

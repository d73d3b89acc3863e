//! What NEON has beyond portable vectors.

use std::arch::aarch64::*;
use std::arch::asm;

use bytemuck::cast;
use fearless_simd::{i16x32, prelude::*};

use super::isa::{Isa, Slab};

/// Proof that this CPU has the dot product of ARMv8.2.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dot(());

impl Dot {
    /// The dimensions of one code that lie side by side in a [`Slab`].
    pub(super) const GROUP: usize = 4;
    /// Both factors must be signed, so a slab's bytes are stored with this bit flipped, which takes 128 off.
    pub(super) const FLIP: u8 = 0x80;

    pub(super) fn detect() -> Option<Self> {
        std::arch::is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }

    /// The low 16 bits of each lane's product with one row, as if the slabs were not flipped. A second row
    /// would not fit in the registers.
    #[inline(always)]
    pub(super) fn products<I: Isa>(self, isa: I, slabs: &[Slab], row: &[[i8; 4]]) -> i16x32<I> {
        let (mut sums, mut taken_off): ([int32x4_t; 8], int32x4_t) = (cast([0u8; 128]), cast([0u8; 16]));
        for (slab, &group) in slabs.iter().zip(row) {
            let (lanes, group): ([int8x16_t; 8], int8x16_t) = (cast(slab.0), cast([group; 4]));
            for (sum, lanes) in sums.iter_mut().zip(lanes) {
                *sum = self.add(*sum, lanes, group);
            }
            taken_off = self.add(taken_off, cast([i8::MIN; 16]), group);
        }
        // SAFETY: every aarch64 CPU has NEON.
        let narrow = sums.map(|sum| unsafe { vmovn_s32(vsubq_s32(sum, taken_off)) });
        cast::<_, [i16; 32]>(narrow).simd_into(isa)
    }

    /// The intrinsic is not stable.
    #[inline(always)]
    fn add(self, mut sums: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
        // SAFETY: `self` proves the instruction, which touches only these registers.
        unsafe {
            asm!(
                ".arch_extension dotprod",
                "sdot {sums:v}.4s, {a:v}.16b, {b:v}.16b",
                sums = inout(vreg) sums, a = in(vreg) a, b = in(vreg) b,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        sums
    }
}

#[inline(always)]
pub(super) fn mul_q15(a: [i16; 32], b: [i16; 32]) -> [i16; 32] {
    let (a, b): ([int16x8_t; 4], [int16x8_t; 4]) = (cast(a), cast(b));
    // SAFETY: every aarch64 CPU has NEON.
    cast([0, 1, 2, 3].map(|part| unsafe { vqrdmulhq_s16(a[part], b[part]) }))
}

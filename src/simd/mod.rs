//! CPU dispatch and the matching kernels. A kernel is written once over [`Isa`], with vectors of a fixed
//! width and, but for `products`, no fused multiply-add, so that every instruction set gives the same bits.

#[cfg(target_arch = "aarch64")]
mod arm;
mod codes;
mod floats;
mod isa;
mod nearest;
mod panel;
mod portable;
mod probes;
#[cfg(feature = "toolbox")]
pub(crate) mod products;
mod transpose;
mod within;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(crate) use codes::{Codes, CodesView};
pub(crate) use fearless_simd::{f32x16, i16x32, i32x16, prelude};
pub(crate) use floats::squared_distance;
pub(crate) use isa::Isa;
pub(crate) use nearest::{Neighbour, Neighbours};
pub(crate) use panel::Panel;
pub(crate) use probes::Probes;
pub(crate) use transpose::{transpose, transpose_square};
pub(crate) use within::Survey;

use crate::error::{Result, error};

/// The vectors that every CPU of the target has.
#[cfg(target_arch = "x86_64")]
type Baseline = fearless_simd::Sse2;
#[cfg(target_arch = "aarch64")]
type Baseline = fearless_simd::Neon;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
type Baseline = fearless_simd::Fallback;

/// Their token, for a small job that gains nothing from wider ones.
fn baseline() -> Baseline {
    let Some(Cpu::Portable(token)) = Cpu::available().pop() else { unreachable!("every CPU has them") };
    token
}

/// An instruction set, with the token that proves that this CPU has it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cpu {
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    /// The same vectors as `Portable`, with another kernel for the products of codes.
    #[cfg(target_arch = "aarch64")]
    NeonDot(Baseline, arm::Dot),
    Portable(Baseline),
}

impl Cpu {
    /// The instruction sets of this CPU, best first.
    pub fn available() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        let found = {
            let level = fearless_simd::Level::new();
            [
                level.as_avx512().map(Self::Avx512),
                level.as_avx2().map(Self::Avx2),
                level.as_sse2().map(Self::Portable),
            ]
        };
        #[cfg(target_arch = "aarch64")]
        let found = {
            let neon = fearless_simd::Level::new().as_neon();
            [
                neon.zip(arm::Dot::detect()).map(|(neon, dot)| Self::NeonDot(neon, dot)),
                neon.map(Self::Portable),
            ]
        };
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let found = [Some(Self::Portable(Baseline::new()))];
        found.into_iter().flatten().collect()
    }

    /// The instruction set that `HZ_SIMD` names, or else the best one.
    pub fn choose() -> Result<Self> {
        let available = Self::available();
        let forced = std::env::var_os("HZ_SIMD").unwrap_or_default();
        let chosen =
            available.iter().find(|cpu| forced.is_empty() || forced.eq_ignore_ascii_case(cpu.name()));
        chosen.copied().ok_or_else(|| {
            let names: Vec<_> = available.iter().map(|cpu| cpu.name()).collect();
            error!(Config, "HZ_SIMD is {forced:?}; this CPU has {}", names.join(", "))
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Self::NeonDot(..) => "neon-dot",
            Self::Portable(_) => "portable",
        }
    }
}

/// Compiles `$body` for each instruction set and runs it for `$cpu`, with `$isa` bound to the token.
/// Whatever it calls with vectors must be `#[inline(always)]`, or it is compiled for the baseline.
macro_rules! dispatch {
    ($cpu:expr, $isa:pat => $body:expr) => {
        match $cpu {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Cpu::Avx512(token) => $crate::simd::dispatch!(@enter token, $isa, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Cpu::Avx2(token) => $crate::simd::dispatch!(@enter token, $isa, $body),
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Cpu::NeonDot(token, _) | $crate::simd::Cpu::Portable(token) => $crate::simd::dispatch!(@enter token, $isa, $body),
            #[cfg(not(target_arch = "aarch64"))]
            $crate::simd::Cpu::Portable(token) => $crate::simd::dispatch!(@enter token, $isa, $body),
        }
    };
    (@enter $token:ident, $isa:pat, $body:expr) => {
        fearless_simd::Simd::vectorize($token, #[inline(always)] || { let $isa = $token; $body })
    };
}

pub(crate) use dispatch;

/// The positions of the set bits of a lane mask, lowest first.
#[inline(always)]
pub(crate) fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(lane)
    })
}

/// The whole number from 0 to `max`, which is below 2²³, that is nearest to a value. Unlike a cast, it is vectorised.
#[inline(always)]
pub(crate) fn whole(value: f32, max: f32) -> u32 {
    const UNIT_STEPS: f32 = (1 << 23) as f32;
    let value = if value > 0.0 { value } else { 0.0 };
    (if value < max { value } else { max } + UNIT_STEPS).to_bits() - UNIT_STEPS.to_bits()
}

pub(crate) const PREFETCHED_BYTES: usize = 1024;

/// Asks for the first so many bytes of some memory to be brought into the cache; the CPU then sees the pattern.
#[inline(always)]
pub(crate) fn prefetch(bytes: &[u8]) {
    bytes.iter().step_by(64).take(PREFETCHED_BYTES / 64).for_each(prefetch_line);
}

/// Asks for the cache line in which a value begins.
#[inline(always)]
pub(crate) fn prefetch_line<T>(_value: &T) {
    // SAFETY: every x86-64 has SSE, and a prefetch reads nothing.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(
            std::ptr::from_ref(_value).cast(),
        );
    }
}

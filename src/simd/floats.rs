//! Sums over rows of floats, in an order that is the same on every instruction set.

use fearless_simd::{f32x8, f32x16, prelude::*};

use super::Isa;

#[inline(always)]
pub(crate) fn squared_distance<I: Isa>(isa: I, a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut sums = f32x16::splat(isa, 0.0);
    for (a, b) in a.iter().zip(b) {
        let difference = f32x16::load_array_ref(isa, a) - f32x16::load_array_ref(isa, b);
        sums += difference * difference;
    }
    let ((a, a_rest), (b, b_rest)) = (a_rest.as_chunks::<8>(), b_rest.as_chunks::<8>());
    let (low, high) = sums.split();
    let mut sums = low + high;
    for (a, b) in a.iter().zip(b) {
        let difference = f32x8::load_array_ref(isa, a) - f32x8::load_array_ref(isa, b);
        sums += difference * difference;
    }
    let (low, high) = sums.split();
    let [w, x, y, z] = *(low + high);
    a_rest.iter().zip(b_rest).fold((w + y) + (x + z), |sum, (a, b)| sum + (a - b) * (a - b))
}

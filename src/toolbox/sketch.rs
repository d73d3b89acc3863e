//! Compact bilinear pooling by tensor sketch (Pham and Pagh, 2013; Gao et al., 2016).

use std::sync::{LazyLock, Mutex};

use ndarray::{Array1, ArrayView3, Axis};
use rustfft::FftPlanner;
use rustfft::num_complex::Complex32;

/// Plans cost as much as a small map's transforms. It is only ever tried, so a lock held across a fork blocks nobody.
static PLANNER: LazyLock<Mutex<FftPlanner<f32>>> = LazyLock::new(|| Mutex::new(FftPlanner::new()));

/// The bin and the sign of a channel in one of the two count sketches. Stored descriptors depend on this.
fn hashed(key: usize, length: usize) -> (usize, f32) {
    let mixed = (key as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let mixed = (mixed ^ mixed >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
    ((mixed >> 1) as usize % length, if mixed & 1 == 0 { 1.0 } else { -1.0 })
}

/// The sum over the cells of the circular convolution of their two count sketches, under a signed root.
pub(super) fn tensor_sketch(cells: ArrayView3<f32>, length: usize) -> Array1<f32> {
    let plan =
        |planner: &mut FftPlanner<f32>| (planner.plan_fft_forward(length), planner.plan_fft_inverse(length));
    let (forward, inverse) =
        PLANNER.try_lock().map_or_else(|_| plan(&mut FftPlanner::new()), |mut kept| plan(&mut kept));
    let bins: Vec<_> =
        (0..cells.dim().2).map(|channel| [0, 1].map(|which| hashed(2 * channel + which, length))).collect();
    let [mut sums, mut both, mut scratch] =
        [length, length, forward.get_inplace_scratch_len()].map(|length| vec![Complex32::ZERO; length]);
    // With the sketches as a + ib, the imaginary part of its convolution with itself is twice that of a with b.
    for cell in crate::extract::dense::channels::packed(cells).lanes(Axis(2)) {
        both.fill(Complex32::ZERO);
        for (value, [(first, first_sign), (second, second_sign)]) in
            cell.as_slice().unwrap_or_default().iter().zip(&bins)
        {
            both[*first].re += first_sign * value;
            both[*second].im += second_sign * value;
        }
        forward.process_with_scratch(&mut both, &mut scratch);
        sums.iter_mut().zip(&both).for_each(|(sum, value)| *sum += value * value);
    }
    inverse.process(&mut sums);
    sums.iter().map(|sum| sum.im.abs().sqrt().copysign(sum.im)).collect()
}

//! The length of a descriptor, and the angle between two.

use ndarray::ArrayViewMut1;

/// Scales a vector to length 1, unless it is 0.
pub(crate) fn normalise(mut vector: ArrayViewMut1<f32>) {
    vector *= vector.dot(&vector).sqrt().max(f32::MIN_POSITIVE).recip();
}

/// The cosine that similarities are made of, so it has the same bits on every instruction set. It is 0 where either
/// vector is 0.
#[inline(always)]
pub(crate) fn cosine(a: &[f32], b: &[f32]) -> f32 {
    // Sums side by side let the compiler use vectors.
    const LANES: usize = 8;
    let [mut products, mut a_squares, mut b_squares] = [[0.0; LANES]; 3];
    let mut add = |a: &[f32], b: &[f32]| {
        for (lane, (&a, &b)) in a.iter().zip(b).enumerate() {
            let (a, b) = (f64::from(a), f64::from(b));
            products[lane] += a * b;
            a_squares[lane] += a * a;
            b_squares[lane] += b * b;
        }
    };
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    a.iter().zip(b).for_each(|(a, b)| add(a, b));
    add(a_rest, b_rest);
    let [product, a_squared, b_squared] =
        [products, a_squares, b_squares].map(|sums| sums.iter().sum::<f64>());
    (product / (a_squared * b_squared).sqrt().max(f64::MIN_POSITIVE)).clamp(-1.0, 1.0) as f32
}

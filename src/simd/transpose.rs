//! The transposition of matrices.

use fearless_simd::{prelude::*, u8x16};

/// The side of a square that is transposed in registers.
const SIDE: usize = 16;

/// Transposes 16 vectors of 16 lanes.
#[inline(always)]
pub(crate) fn transpose_square<S: Simd, V: SimdBase<S>>(rows: &mut [V; SIDE]) {
    for _ in 0..SIDE.ilog2() {
        let old = *rows;
        for row in 0..SIDE / 2 {
            (rows[2 * row], rows[2 * row + 1]) = old[row].interleave(old[row + SIDE / 2]);
        }
    }
}

/// Writes the columns of `source`, whose rows are `width` long, as the rows of `target`.
pub(crate) fn transpose(source: &[u8], width: usize, target: &mut [u8]) {
    let height = source.len() / width;
    if width.min(height) < SIDE {
        return source
            .iter()
            .enumerate()
            .for_each(|(at, &byte)| target[at % width * height + at / width] = byte);
    }
    let isa = super::baseline();
    // The last square along a side overlaps the one before it.
    let starts = |length: usize| (0..length).step_by(SIDE).map(move |start| start.min(length - SIDE));
    for x in starts(width) {
        for y in starts(height) {
            let mut rows: [_; SIDE] =
                std::array::from_fn(|row| u8x16::from_slice(isa, &source[(y + row) * width + x..][..SIDE]));
            transpose_square(&mut rows);
            for (row, bytes) in rows.iter().enumerate() {
                bytes.store_slice(&mut target[(x + row) * height + y..][..SIDE]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;

    #[test]
    fn it_agrees_with_ndarray_at_every_size() {
        for (width, height) in (1..40).flat_map(|width| (1..40).map(move |height| (width, height))) {
            let matrix = Array2::from_shape_fn((height, width), |(y, x)| (41 * y + x) as u8);
            let mut target = vec![0; width * height];
            transpose(matrix.as_slice().unwrap(), width, &mut target);
            assert!(target.iter().eq(matrix.t()), "{width} × {height}");
        }
    }
}

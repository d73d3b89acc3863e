//! Descriptors as int8 codes, and their distances.
//!
//! A code has a length of at most 127 and no component past ±90. Half a squared distance then fits in
//! 16 bits, and a pair of products never saturates on AVX2. The kernels work on *closeness*,
//! `a·b − ⌊|a|²/2⌋ − ⌊|b|²/2⌋`: minus half the squared distance, to within 1.

use std::ops::Range;

use fearless_simd::{i8x16, i32x4, prelude::*};

use super::baseline;

const MAX_LENGTH: i32 = 127;
pub(super) const MAX_COMPONENT: i8 = 90;

/// Rows of codes, each padded with zeros to whole groups of four dimensions.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Codes {
    dimensions: usize,
    groups: Vec<[i8; 4]>,
    /// What turns a row's product with an offset [`Panel`] lane into `a·b − ⌊|b|²/2⌋`, modulo 2¹⁶.
    biases: Vec<i16>,
}

impl Codes {
    /// The length to which a unit vector is scaled; a little short, as rounding adds to it.
    pub const UNIT: f32 = 126.0;

    pub fn with_capacity(dimensions: usize, rows: usize) -> Self {
        let groups = Vec::with_capacity(rows * dimensions.div_ceil(4));
        Self { dimensions, groups, biases: Vec::with_capacity(rows) }
    }

    /// Takes packed rows, unless one is out of range.
    pub fn from_rows(dimensions: usize, values: &[i8]) -> Option<Self> {
        let (rows, steps, isa) = (values.chunks_exact(dimensions), dimensions.div_ceil(4), baseline());
        let (mut groups, mut biases) = (vec![[0; 4]; rows.len() * steps], Vec::with_capacity(rows.len()));
        let mut longest = 0;
        for (row, padded) in rows.zip(groups.chunks_exact_mut(steps)) {
            padded.as_flattened_mut()[..dimensions].copy_from_slice(row);
            let (runs, rest) = row.as_chunks::<16>();
            let [mut sums, mut squares] = [i32x4::splat(isa, 0); 2];
            for half in runs.iter().flat_map(|run| <[_; 2]>::from(i8x16::load_array_ref(isa, run).widen())) {
                sums += half.pairwise_widening_add();
                squares += half.pairwise_dot_product(half);
            }
            let length = squares.reduce_sum() + squared_length(rest);
            longest = length.max(longest);
            biases.push(bias(sums.reduce_sum() + sum(rest), length));
        }
        (longest <= MAX_LENGTH.pow(2) && are_small(values)).then_some(Self { dimensions, groups, biases })
    }

    /// Rounds `values × scale` to a code, shrinking it where it would be out of range.
    pub fn quantise(values: &[f32], mut scale: f32, code: &mut [i8]) {
        let limit = f32::from(MAX_COMPONENT);
        loop {
            for (code, value) in code.iter_mut().zip(values) {
                let scaled = (value * scale).clamp(-limit, limit);
                *code = (scaled + 0.5f32.copysign(scaled)) as i8;
            }
            if in_range(code) {
                return;
            }
            scale *= 0.99;
        }
    }

    /// Appends a row that is in range.
    pub fn push(&mut self, code: &[i8]) {
        debug_assert!(code.len() == self.dimensions && in_range(code));
        let start = self.groups.len();
        self.groups.resize(start + self.dimensions.div_ceil(4), [0; 4]);
        self.groups[start..].as_flattened_mut()[..code.len()].copy_from_slice(code);
        self.biases.push(bias(sum(code), squared_length(code)));
    }

    pub fn dimensions(&self) -> usize {
        self.dimensions
    }

    pub fn len(&self) -> usize {
        self.biases.len()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.groups) + size_of_val(&*self.biases)
    }

    #[inline(always)]
    pub fn row(&self, index: usize) -> &[i8] {
        &self.groups[index * self.dimensions.div_ceil(4)..].as_flattened()[..self.dimensions]
    }

    /// All rows, with their padding.
    pub fn padded(&self) -> &[i8] {
        self.groups.as_flattened()
    }

    pub fn rows(&self) -> impl Iterator<Item = &[i8]> {
        (0..self.len()).map(|index| self.row(index))
    }

    #[inline(always)]
    pub fn view(&self, rows: Range<usize>) -> CodesView<'_> {
        let steps = self.dimensions.div_ceil(4);
        CodesView {
            steps,
            groups: &self.groups[rows.start * steps..rows.end * steps],
            biases: &self.biases[rows],
        }
    }
}

fn bias(sum: i32, squared_length: i32) -> i16 {
    (-squared_length / 2 - i32::from(MAX_COMPONENT) * sum) as i16
}

fn sum(code: &[i8]) -> i32 {
    code.iter().map(|&value| i32::from(value)).sum()
}

pub(super) fn squared_length(code: &[i8]) -> i32 {
    code.iter().map(|&value| i32::from(value).pow(2)).sum()
}

fn are_small(components: &[i8]) -> bool {
    components.iter().fold(0, |largest, value| value.unsigned_abs().max(largest))
        <= MAX_COMPONENT.unsigned_abs()
}

fn in_range(code: &[i8]) -> bool {
    are_small(code) && squared_length(code) <= MAX_LENGTH.pow(2)
}

/// Consecutive rows of [`Codes`].
#[derive(Clone, Copy)]
pub(crate) struct CodesView<'a> {
    pub(super) steps: usize,
    pub(super) groups: &'a [[i8; 4]],
    pub(super) biases: &'a [i16],
}

impl CodesView<'_> {
    pub fn len(&self) -> usize {
        self.biases.len()
    }

    /// The same view, with a row length that the compiler can see.
    #[inline(always)]
    pub(super) fn with_steps(self, steps: usize) -> Self {
        Self { steps, ..self }
    }
}

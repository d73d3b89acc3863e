//! ASMK's sums for a run of gallery entries, which the lists of an inverted file add to.

use super::asmk::{ORIENTATION_BINS, Word};
use crate::error::Result;
use crate::runtime::memory;
use crate::simd::{Isa, i32x16, lanes_of, prefetch_line, prelude::*};

/// Postings whose terms are worked out side by side.
const LANES: usize = 64;
/// A term is added so many terms after its sum was asked for.
const PENDING: usize = 64;

/// An entry's place in its run times [`ORIENTATION_BINS`], plus the orientation bin of one of its words. Postings hold it in `N` bytes.
#[derive(Clone, Copy)]
pub(crate) struct Slot(u32);

impl Slot {
    pub fn new(place: usize, orientation_bin: usize) -> Self {
        Self((place * ORIENTATION_BINS + orientation_bin % ORIENTATION_BINS) as u32)
    }

    #[inline(always)]
    pub fn from_bytes<const N: usize>(bytes: [u8; N]) -> Self {
        let mut wide = [0; 4];
        wide[..N].copy_from_slice(&bytes);
        Self(u32::from_le_bytes(wide))
    }

    pub fn to_bytes<const N: usize>(self) -> [u8; N] {
        std::array::from_fn(|index| self.0.to_le_bytes()[index])
    }

    #[inline(always)]
    pub fn place(self) -> usize {
        self.0 as usize / ORIENTATION_BINS
    }

    pub fn moved_to(self, place: usize) -> Self {
        Self::new(place, self.0 as usize)
    }
}

/// For each entry, the sum of its terms for each rotation.
pub(crate) struct Sums {
    sums: Vec<[u32; ORIENTATION_BINS]>,
    /// Terms with the index of their sum, which is on its way into the cache.
    pending: Box<[[u32; 2]; PENDING]>,
    count: usize,
}

impl Sums {
    pub fn new(entries: usize) -> Result<Self> {
        Ok(Self { sums: memory::zeroed(entries, "the scores")?, pending: bytemuck::zeroed_box(), count: 0 })
    }

    pub fn finish(mut self) -> Vec<[u32; ORIENTATION_BINS]> {
        self.pending.iter().for_each(|&pending| settle(self.sums.as_flattened_mut(), pending));
        self.sums
    }

    /// Adds the terms of a word's postings. A slot past the last entry, as only a forged file has it, adds nothing.
    #[inline(always)]
    pub fn add<I: Isa, const N: usize>(&mut self, isa: I, word: Word, signs: &[[u8; 4]], slots: &[[u8; N]]) {
        let (sums, mut count) = (self.sums.as_flattened_mut(), self.count);
        for (signs, slots) in signs.chunks(LANES).zip(slots.chunks(LANES)) {
            let mut padded = [[0; 4]; LANES];
            let signs = signs.first_chunk().unwrap_or_else(|| {
                padded[..signs.len()].copy_from_slice(signs);
                &padded
            });
            let mut terms = [0; LANES];
            for (term, &signs) in terms.iter_mut().zip(signs) {
                *term = word.term(u32::from_le_bytes(signs)) as i32;
            }
            // Terms of 0, which are most in a large gallery, cost no access to the sums.
            let mut counting = 0;
            for (part, terms) in terms.as_chunks().0.iter().enumerate() {
                counting |= i32x16::load_array_ref(isa, terms).simd_gt(0).to_bitmask() << (16 * part);
            }
            for lane in lanes_of(counting & u64::MAX >> (LANES - slots.len())) {
                let slot = Slot::from_bytes(slots[lane]);
                let index = Slot::new(slot.place(), word.rotation(slot.0) as usize).0;
                prefetch_line(sums.get(index as usize).unwrap_or(&0));
                settle(
                    sums,
                    std::mem::replace(
                        &mut self.pending[count % PENDING],
                        [index, terms[lane % LANES] as u32],
                    ),
                );
                count += 1;
            }
        }
        self.count = count;
    }
}

#[inline(always)]
fn settle(sums: &mut [u32], [index, term]: [u32; 2]) {
    if let Some(sum) = sums.get_mut(index as usize) {
        *sum = sum.wrapping_add(term);
    }
}

//! Which blocks of a panel each row is compared with, as an inverted-file search probes the cells that are nearest.

use fearless_simd::{i16x32, prelude::*, u8x64, u32x16};

use super::codes::MAX_COMPONENT;
use super::isa::{Isa, Slab};
use super::nearest::{Lanes, TILE_ROWS};
use super::panel::{Block, USUAL_STEPS, consecutive, layout};
use super::{CodesView, Cpu, dispatch, lanes_of};

/// A block that fewer rows probe meets all of them, so that the ratio test has rivals to go by.
const MIN_ROWS: usize = 16;

/// For each block, a bit for each row.
pub(crate) struct Probes {
    rows: usize,
    bits: Vec<u64>,
}

impl Probes {
    /// A row probes each block whose centre is at most `margin` further from it than the nearest centre, in halves of a squared
    /// distance. The codes have 32 dimensions.
    pub fn new(cpu: Cpu, centres: CodesView, rows: CodesView, margin: i16) -> Self {
        let (centres, words) = (centres.with_steps(USUAL_STEPS), rows.len().div_ceil(64));
        let mut bits = vec![0; centres.len() * words];
        let mut all = vec![Lanes([0; 32]); centres.len()];
        dispatch!(cpu, isa => for (part, groups) in rows.groups.chunks(32 * USUAL_STEPS).enumerate() {
            // A row's own length is the same for all centres, and is left out.
            let block = Block { cpu, slabs: &transposed(isa, cpu, groups), biases: &[0; 32] };
            let (tiles, rest) = all.as_chunks_mut::<TILE_ROWS>();
            for (tile, kept) in tiles.iter_mut().enumerate() {
                let closeness = block.closeness::<_, TILE_ROWS>(isa, centres, consecutive(tile * TILE_ROWS));
                for (kept, &closeness) in kept.iter_mut().zip(&closeness) {
                    kept.0 = closeness.into();
                }
            }
            for (index, kept) in (tiles.len() * TILE_ROWS..).zip(rest) {
                kept.0 = block.closeness(isa, centres, [index])[0].into();
            }
            let mut nearest = i16x32::splat(isa, i16::MIN);
            for closeness in &all {
                nearest = nearest.max(closeness.0);
            }
            let (least, present) = (nearest - margin, u64::MAX >> (64 - groups.len() / USUAL_STEPS));
            for (centre, closeness) in all.iter().enumerate() {
                let probing = i16x32::load_array_ref(isa, &closeness.0).simd_ge(least).to_bitmask() & present;
                bits[centre * words + part / 2] |= probing << (32 * (part % 2));
            }
        });
        Self { rows: rows.len(), bits }
    }

    /// Writes the indices of the rows that a block meets, rising, and says how many they are.
    #[inline(always)]
    pub(super) fn list(&self, block: usize, indices: &mut [u16]) -> usize {
        let words = self.rows.div_ceil(64);
        let mut count = 0;
        for (word, &bits) in self.bits[block * words..][..words].iter().enumerate() {
            for bit in lanes_of(bits) {
                indices[count] = (64 * word + bit) as u16;
                count += 1;
            }
        }
        if count < MIN_ROWS {
            indices.iter_mut().enumerate().for_each(|(row, index)| *index = row as u16);
            count = self.rows;
        }
        count
    }
}

/// Up to 32 codes of 32 dimensions as a [`Panel`](super::Panel) holds them, by shuffles in registers.
#[inline(always)]
fn transposed<I: Isa>(isa: I, cpu: Cpu, groups: &[[i8; 4]]) -> [Slab; USUAL_STEPS] {
    let mut padded = [[0; 4]; 32 * USUAL_STEPS];
    let groups = groups.first_chunk().unwrap_or_else(|| {
        padded[..groups.len()].copy_from_slice(groups);
        &padded
    });
    let (group, flip) = layout(isa, cpu);
    let mut vectors = [u8x64::splat(isa, 0); 16];
    for (vector, bytes) in vectors.iter_mut().zip(bytemuck::cast_slice::<_, [u8; 64]>(groups)) {
        *vector = (u8x64::load_array_ref(isa, bytes) + MAX_COMPONENT as u8) ^ flip;
    }
    match group {
        4 => deinterleave::<I, u32x16<I>>(&mut vectors, 3),
        _ => deinterleave::<I, u8x64<I>>(&mut vectors, 5),
    }
    let mut slabs = [Slab([0; 128]); USUAL_STEPS];
    for (slab, halves) in slabs.iter_mut().zip(vectors.as_chunks::<2>().0) {
        slab.0 = bytemuck::cast([*halves[0], *halves[1]]);
    }
    slabs
}

/// Moves the even elements, of the width of `V`'s, before the odd ones, so many times over.
#[inline(always)]
fn deinterleave<I: Isa, V: SimdBase<I, ByteVector = u8x64<I>>>(vectors: &mut [u8x64<I>; 16], times: usize) {
    for _ in 0..times {
        let old = *vectors;
        for (place, pair) in old.as_chunks::<2>().0.iter().enumerate() {
            let (even, odd) = V::from_bytes(pair[0]).deinterleave(V::from_bytes(pair[1]));
            (vectors[place], vectors[place + 8]) = (even.to_bytes(), odd.to_bytes());
        }
    }
}

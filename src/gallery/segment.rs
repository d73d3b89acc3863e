//! The inverted file of a run of entries: for each word, who has it and with what signs.

use std::sync::Arc;

use bytes::Bytes;

use super::Record;
use crate::error::Result;
use crate::features::Signature;
use crate::index::asmk::{ORIENTATION_BINS, Probe};
use crate::runtime::memory;
use crate::simd::{Cpu, dispatch};

/// A place and an orientation bin fill a u16. At this size, too, rewriting a segment after a removal and jumping to
/// each word's list in every segment both take a few milliseconds.
pub(super) const MAX_ENTRIES: usize = (1 << 16) / ORIENTATION_BINS;
/// Words whose lists are filled together, and so stay in the cache meanwhile.
const WORDS_AT_ONCE: usize = 1024;
/// Postings whose terms are worked out side by side.
const LANES: usize = 32;
/// What a lack of memory is reported of.
pub(super) const INDEX: &str = "the gallery's index";

/// Postings are bytes, which need no alignment, so that a flat image is read where it lies.
#[derive(Clone)]
pub(super) struct Segment {
    pub records: Vec<Arc<Record>>,
    /// A u32 for each word and one more: where its postings begin.
    pub starts: Bytes,
    /// For each posting, a u32.
    pub signs: Bytes,
    /// For each posting, a u16: the entry's place in the segment times [`ORIENTATION_BINS`], plus the word's orientation bin.
    pub slots: Bytes,
}

impl Segment {
    /// Of at most [`MAX_ENTRIES`]. Words past the vocabulary's are left out.
    pub fn new(words: usize, entries: Vec<(Record, Signature)>) -> Result<Self> {
        let mut starts = vec![0u32; words + 1];
        for &word in entries.iter().flat_map(|(_, signature)| &signature.words) {
            if let Some(count) = starts.get_mut(usize::from(word) + 1) {
                *count += 1;
            }
        }
        (0..words).for_each(|word| starts[word + 1] += starts[word]);
        let mut ends = starts.clone();
        let mut done = vec![0; entries.len()];
        let count = starts[words] as usize;
        let (mut signs, mut slots) = (memory::zeroed(count, INDEX)?, memory::zeroed(count, INDEX)?);
        for limit in (0..words).step_by(WORDS_AT_ONCE).map(|first| words.min(first + WORDS_AT_ONCE)) {
            for (place, ((_, signature), next)) in entries.iter().zip(&mut done).enumerate() {
                while let Some(&word) = signature.words.get(*next).filter(|&&word| usize::from(word) < limit)
                {
                    let end = &mut ends[usize::from(word)];
                    let orientation_bin = usize::from(signature.orientation_bins[*next]);
                    signs[*end as usize] = signature.signs[*next].to_le_bytes();
                    slots[*end as usize] = slot(place, orientation_bin);
                    (*end, *next) = (*end + 1, *next + 1);
                }
            }
        }
        Ok(Self::of(entries.into_iter().map(|(record, _)| Arc::new(record)).collect(), &starts, signs, slots))
    }

    fn of(records: Vec<Arc<Record>>, starts: &[u32], signs: Vec<[u8; 4]>, slots: Vec<[u8; 2]>) -> Self {
        let [signs, slots] =
            [signs.into_flattened(), slots.into_flattened()].map(|bytes| bytes.into_boxed_slice().into());
        Self { records, starts: Bytes::copy_from_slice(bytemuck::cast_slice(starts)), signs, slots }
    }

    /// One segment of the entries that `keep` accepts, which are at most [`MAX_ENTRIES`].
    pub fn merged(words: usize, parts: &[&Self], keep: impl Fn(&Record) -> bool) -> Result<Self> {
        let mut records = Vec::new();
        let mut renumber = |record: &Arc<Record>| {
            let place = keep(record).then_some(records.len())?;
            records.push(record.clone());
            Some(place)
        };
        let places: Vec<Vec<_>> =
            parts.iter().map(|part| part.records.iter().map(&mut renumber).collect()).collect();
        let most = parts.iter().map(|part| part.slots.len() / 2).sum();
        let mut starts = vec![0];
        let mut signs = memory::with_capacity(most, INDEX)?;
        let mut slots = memory::with_capacity(most, INDEX)?;
        for word in 0..words {
            for (part, places) in parts.iter().zip(&places) {
                let (old_signs, old_slots) = part.list(word);
                for (&old_signs, old) in
                    old_signs.iter().zip(old_slots.iter().map(|&old| usize::from(u16::from_le_bytes(old))))
                {
                    if let Some(&Some(place)) = places.get(old / ORIENTATION_BINS) {
                        signs.push(old_signs);
                        slots.push(slot(place, old));
                    }
                }
            }
            starts.push(signs.len() as u32);
        }
        Ok(Self::of(records, &starts, signs, slots))
    }

    /// A word's signs and slots; none where the starts are out of order, as only a forged image has them.
    #[inline(always)]
    pub fn list(&self, word: usize) -> (&[[u8; 4]], &[[u8; 2]]) {
        let [start, end] =
            [word, word + 1].map(|word| u32::from_le_bytes(self.starts.as_chunks().0[word]) as usize);
        self.signs
            .as_chunks()
            .0
            .get(start..end)
            .zip(self.slots.as_chunks().0.get(start..end))
            .unwrap_or_default()
    }

    /// Each entry's ASMK score, as [`Probe::score`] gives it.
    pub fn scores(&self, cpu: Cpu, probe: &Probe) -> Vec<f32> {
        let mut sums = vec![[0u32; ORIENTATION_BINS]; self.records.len().next_power_of_two()];
        let flat = sums.as_flattened_mut();
        let mask = self.records.len().next_power_of_two() * ORIENTATION_BINS - 1;
        let lists: Vec<_> = probe.words.iter().map(|&word| (self.list(word.number.into()), word)).collect();
        let (mut terms, mut targets) = ([0; LANES], [0; LANES]);
        dispatch!(cpu, _ => for (index, &((signs, slots), word)) in lists.iter().enumerate() {
            // Lists are short and far apart, so a later one is fetched meanwhile.
            if let Some(((signs, slots), _)) = lists.get(index + 2) {
                crate::simd::prefetch(signs.as_flattened());
                crate::simd::prefetch(slots.as_flattened());
            }
            for (signs, slots) in signs.chunks(LANES).zip(slots.chunks(LANES)) {
                for ((term, target), (&signs, &slot)) in terms.iter_mut().zip(&mut targets).zip(signs.iter().zip(slots)) {
                    let slot = u32::from(u16::from_le_bytes(slot));
                    (*term, *target) = (word.term(u32::from_le_bytes(signs)), slot - slot % ORIENTATION_BINS as u32 + word.rotation(slot));
                }
                for (&term, &target) in terms.iter().zip(&targets).take(signs.len()) {
                    let sum = &mut flat[target as usize & mask];
                    *sum = sum.wrapping_add(term);
                }
            }
        });
        dispatch!(cpu, _ => self.records.iter().zip(&sums).map(|(record, sums)| probe.score_of(sums, record.words)).collect())
    }
}

fn slot(place: usize, orientation_bin: usize) -> [u8; 2] {
    ((place * ORIENTATION_BINS + orientation_bin % ORIENTATION_BINS) as u16).to_le_bytes()
}

//! The inverted file of a run of entries: for each word, who has it and with what signs.

use std::sync::Arc;

use bytes::Bytes;

use super::Record;
use crate::error::Result;
use crate::features::Signature;
use crate::index::asmk::{ORIENTATION_BINS, Probe};
use crate::index::sums::{Slot, Sums};
use crate::runtime::memory;
use crate::simd::{Cpu, dispatch};

/// A place and an orientation bin fill a u16. At this size, too, rewriting a segment after a removal and jumping to
/// each word's list in every segment both take a few milliseconds.
pub(super) const MAX_ENTRIES: usize = (1 << 16) / ORIENTATION_BINS;
/// Words whose lists are filled together, and so stay in the cache meanwhile.
const WORDS_AT_ONCE: usize = 1024;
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
    /// For each posting, its [`Slot`] as a u16.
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
                    slots[*end as usize] = Slot::new(place, orientation_bin).to_bytes();
                    (*end, *next) = (*end + 1, *next + 1);
                }
            }
        }
        Ok(Self::of(entries.into_iter().map(|(record, _)| Arc::new(record)).collect(), &starts, signs, slots))
    }

    pub fn of(records: Vec<Arc<Record>>, starts: &[u32], signs: Vec<[u8; 4]>, slots: Vec<[u8; 2]>) -> Self {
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
                for (&old_signs, old) in old_signs.iter().zip(old_slots.iter().copied().map(Slot::from_bytes))
                {
                    if let Some(&Some(place)) = places.get(old.place()) {
                        signs.push(old_signs);
                        slots.push(old.moved_to(place).to_bytes());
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
    pub fn scores(&self, cpu: Cpu, probe: &Probe) -> Result<Vec<f32>> {
        let mut sums = Sums::new(self.records.len())?;
        let lists: Vec<_> = probe.words.iter().map(|&word| (self.list(word.number.into()), word)).collect();
        Ok(dispatch!(cpu, isa => {
            for (index, &((signs, slots), word)) in lists.iter().enumerate() {
                // Lists are short and far apart, so a later one is fetched meanwhile.
                if let Some(((signs, slots), _)) = lists.get(index + 2) {
                    crate::simd::prefetch(signs.as_flattened());
                    crate::simd::prefetch(slots.as_flattened());
                }
                sums.add(isa, word, signs, slots);
            }
            self.records.iter().zip(&sums.finish()).map(|(record, sums)| probe.score_of(sums, record.words)).collect()
        }))
    }
}

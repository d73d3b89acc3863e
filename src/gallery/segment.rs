//! The inverted file of a run of entries: for each word, who has it and with what signs.

use std::sync::Arc;

use bytes::Bytes;

use super::Record;
use crate::describe::asmk::Probe;
use crate::features::Signature;
use crate::simd::{Cpu, dispatch};

/// A removal rewrites its segment, and a search jumps to each word's list in every segment. At this size
/// both take a few milliseconds, and the sums of a segment stay in the nearest caches.
pub(super) const MAX_ENTRIES: usize = 8192;

/// The signs as a u32, then the entry's place in the segment as a u16. Bytes need no alignment, so a flat
/// image is read where it lies.
type Posting = [u8; 6];

fn posting(signs: u32, place: usize) -> Posting {
    let ([a, b, c, d], [e, f]) = (signs.to_le_bytes(), (place as u16).to_le_bytes());
    [a, b, c, d, e, f]
}

#[inline(always)]
fn parts(&[a, b, c, d, e, f]: &Posting) -> (u32, usize) {
    (u32::from_le_bytes([a, b, c, d]), u16::from_le_bytes([e, f]).into())
}

#[derive(Clone)]
pub(super) struct Segment {
    pub records: Vec<Arc<Record>>,
    /// A u32 for each word and one more: where its postings begin.
    pub starts: Bytes,
    pub postings: Bytes,
}

impl Segment {
    /// Of at most [`MAX_ENTRIES`]. Words past the vocabulary's are left out.
    pub fn new(words: usize, entries: Vec<(Record, Signature)>) -> Self {
        let mut starts = vec![0u32; words + 1];
        for &word in entries.iter().flat_map(|(_, signature)| &signature.words) {
            if let Some(count) = starts.get_mut(usize::from(word) + 1) {
                *count += 1;
            }
        }
        (0..words).for_each(|word| starts[word + 1] += starts[word]);
        let (mut ends, mut postings) = (starts[..words].to_vec(), vec![[0; 6]; starts[words] as usize]);
        for (place, (_, signature)) in entries.iter().enumerate() {
            for (&word, &signs) in signature.words.iter().zip(&signature.signs) {
                if let Some(end) = ends.get_mut(usize::from(word)) {
                    postings[*end as usize] = posting(signs, place);
                    *end += 1;
                }
            }
        }
        Self::of(entries.into_iter().map(|(record, _)| Arc::new(record)).collect(), &starts, postings)
    }

    fn of(records: Vec<Arc<Record>>, starts: &[u32], postings: Vec<Posting>) -> Self {
        Self {
            records,
            starts: Bytes::copy_from_slice(bytemuck::cast_slice(starts)),
            postings: postings.into_flattened().into(),
        }
    }

    /// One segment of the entries that `keep` accepts, which are at most [`MAX_ENTRIES`].
    pub fn merged(words: usize, parts: &[&Self], keep: impl Fn(&Record) -> bool) -> Self {
        let mut records = Vec::new();
        let mut renumber =
            |record: &Arc<Record>| keep(record).then(|| (records.len(), records.push(record.clone())).0);
        let places: Vec<Vec<_>> =
            parts.iter().map(|part| part.records.iter().map(&mut renumber).collect()).collect();
        let mut postings =
            Vec::with_capacity(parts.iter().map(|part| part.postings.len() / size_of::<Posting>()).sum());
        let mut starts = vec![0];
        for word in 0..words {
            for (part, places) in parts.iter().zip(&places) {
                let moved = |(signs, place): (u32, usize)| Some(posting(signs, (*places.get(place)?)?));
                postings.extend(part.list(word).iter().map(self::parts).filter_map(moved));
            }
            starts.push(postings.len() as u32);
        }
        postings.shrink_to_fit();
        Self::of(records, &starts, postings)
    }

    /// Empty where the starts are not in order, as only a forged image has them.
    #[inline(always)]
    pub fn list(&self, word: usize) -> &[Posting] {
        let start = |word: usize| u32::from_le_bytes(self.starts.as_chunks().0[word]) as usize;
        self.postings.as_chunks().0.get(start(word)..start(word + 1)).unwrap_or_default()
    }

    /// Each entry's ASMK score, as [`Probe::score`] gives it.
    pub fn scores(&self, cpu: Cpu, probe: &Probe) -> Vec<f32> {
        let mut sums = vec![0u64; MAX_ENTRIES];
        let lists: Vec<_> =
            probe.words().map(|(word, signs, weight)| (self.list(word), signs, weight)).collect();
        dispatch!(cpu, _ => for (index, &(list, query_signs, weight)) in lists.iter().enumerate() {
            // Lists are short and far apart, so a later one is touched now, to have it in the cache by then.
            if let Some((later, ..)) = lists.get(index + 2) {
                std::hint::black_box(later.as_flattened().iter().step_by(64).take(8).fold(0, |all, byte| all ^ byte));
            }
            for (signs, place) in list.iter().map(parts) {
                sums[place % MAX_ENTRIES] += probe.term(weight, signs ^ query_signs);
            }
        });
        self.records.iter().zip(sums).map(|(record, sum)| probe.normalise(sum, record.words)).collect()
    }
}

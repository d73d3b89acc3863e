//! The entries that a gallery holds in memory at one moment, ready to be scored.

use std::sync::Arc;

use super::Record;
use super::segment::{INDEX, MAX_ENTRIES, Segment};
use crate::error::Result;
use crate::features::{Kind, Signature};
use crate::index::asmk::{Frequencies, Probe};
use crate::runtime::memory;
use crate::runtime::workers::Workers;
use crate::simd::Cpu;

const ENTRIES_PER_CLAIM: usize = 64;

#[derive(Default)]
pub(crate) struct Snapshot {
    /// In the order of their keys.
    pub records: Vec<Arc<Record>>,
    pub(super) segments: Vec<Arc<Segment>>,
    pub(super) kinds: Vec<Kind>,
    pub(super) frequencies: Frequencies,
}

impl Snapshot {
    pub fn empty(words: usize) -> Result<Self> {
        Self::of(words, Vec::new())
    }

    pub(super) fn of(words: usize, segments: Vec<Arc<Segment>>) -> Result<Self> {
        let mut records =
            memory::with_capacity(segments.iter().map(|segment| segment.records.len()).sum(), INDEX)?;
        records.extend(segments.iter().flat_map(|segment| segment.records.iter().cloned()));
        let mut kinds = Vec::new();
        let mut counts = vec![0u32; words];
        for record in &records {
            if !kinds.contains(&record.kind) {
                kinds.push(record.kind);
            }
        }
        for segment in &segments {
            counts
                .iter_mut()
                .enumerate()
                .for_each(|(word, count)| *count = count.saturating_add(segment.list(word).0.len() as u32));
        }
        Ok(Self { frequencies: Frequencies { counts }, records, segments, kinds })
    }

    /// This snapshot's entries that `keep` accepts, and then the added ones. Segments that do not change are shared.
    pub(super) fn updated(
        &self,
        keep: impl Fn(&Record) -> bool,
        added: impl Iterator<Item = Result<(Record, Signature)>>,
    ) -> Result<Self> {
        let (words, mut segments) = (self.words(), Vec::new());
        for segment in &self.segments {
            let is_whole = segment.records.iter().all(|record| keep(record));
            let kept =
                if is_whole { segment.clone() } else { Segment::merged(words, &[segment], &keep)?.into() };
            push(words, &mut segments, kept)?;
        }
        let mut entries = Vec::new();
        // A trial for each entry would slow the first search, so each stands for a run of entries of its size.
        for (index, entry) in added.enumerate() {
            let (record, signature) = entry?;
            if index % ENTRIES_PER_CLAIM == 0 {
                let bytes =
                    256 + 7 * signature.words.len() + size_of_val(&*record.global) + record.code.len();
                drop(memory::claim(ENTRIES_PER_CLAIM * bytes, INDEX)?);
            }
            entries.push((record, signature));
            if entries.len() == MAX_ENTRIES {
                push(words, &mut segments, Segment::new(words, std::mem::take(&mut entries))?.into())?;
            }
        }
        if !entries.is_empty() {
            push(words, &mut segments, Segment::new(words, entries)?.into())?;
        }
        Self::of(words, segments)
    }

    /// The size of the vocabulary.
    pub(super) fn words(&self) -> usize {
        self.frequencies.counts.len()
    }

    pub(super) fn scores(&self, cpu: Cpu, workers: Workers, probe: &Probe) -> Result<Vec<f32>> {
        Ok(workers.try_map(&self.segments, |segment| segment.scores(cpu, probe))?.concat())
    }
}

/// Neighbours of like size are merged, so that segments stay few and an entry is rewritten only a few times.
fn push(words: usize, segments: &mut Vec<Arc<Segment>>, mut next: Arc<Segment>) -> Result<()> {
    let fits = |last: usize, next: usize| last <= 2 * next && last + next <= MAX_ENTRIES;
    while let Some(last) = segments.pop_if(|last| fits(last.records.len(), next.records.len())) {
        next = Segment::merged(words, &[&last, &next], |_| true)?.into();
    }
    segments.extend((!next.records.is_empty()).then_some(next));
    Ok(())
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::super::record::{Body, Item};
    use super::*;
    use crate::index::asmk::QueryWords;

    const WORDS: usize = 40;

    fn signature(key: i64) -> Signature {
        let mut rng = ChaCha8Rng::seed_from_u64(key as u64);
        let words: Vec<u16> = (0..WORDS as u16).filter(|_| rng.random_bool(0.2)).collect();
        Signature {
            orientation_bins: words.iter().map(|_| rng.random_range(0..8)).collect(),
            signs: words.iter().map(|_| rng.random::<u32>() & 0xFFFF).collect(),
            words,
        }
    }

    fn entry(key: i64) -> Result<(Record, Signature)> {
        let item = Arc::new(Item { id: Vec::new(), label: None });
        let words = signature(key).words.len();
        let kind = bytemuck::Zeroable::zeroed();
        let body = Body::File(Default::default());
        Ok((
            Record {
                key,
                item,
                kind,
                words,
                global: Vec::new(),
                code: Vec::new(),
                body,
                data: Default::default(),
                hash: 0,
            },
            signature(key),
        ))
    }

    #[test]
    fn scores_stay_those_of_a_plain_scan_as_entries_come_and_go() {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let cpu = Cpu::available()[0];
        let mut snapshot = Snapshot::empty(WORDS).unwrap();
        let mut keys = Vec::new();
        let mut next = 0;
        for step in 0..60 {
            let count = if step % 20 == 9 { 2 * MAX_ENTRIES as i64 + 5 } else { rng.random_range(0..9) };
            let divisor = [i64::MAX, i64::MAX, 997, 2 + step][rng.random_range(0..4)];
            keys.retain(|key| key % divisor != 1);
            keys.extend(next..next + count);
            snapshot = snapshot
                .updated(|record| record.key % divisor != 1, (next..next + count).map(entry))
                .unwrap();
            next += count;

            let query = QueryWords::of(&signature(-step));
            let signatures = keys.iter().map(|&key| signature(key)).collect::<Vec<_>>();
            let counts = Frequencies::new(WORDS, signatures.iter()).counts;
            assert_eq!(snapshot.frequencies.counts, counts);
            let probe = Probe::new(&query, keys.len(), &|word| counts[usize::from(word)]);
            let table = probe.table(WORDS);
            assert!(snapshot.records.iter().map(|record| record.key).eq(keys.iter().copied()));
            assert!(
                snapshot
                    .scores(cpu, Workers::INLINE, &probe)
                    .unwrap()
                    .into_iter()
                    .eq(signatures.iter().map(|s| probe.score(cpu, &table, s)))
            );
            assert!(snapshot.segments.len() <= 2 * keys.len() / MAX_ENTRIES + 13);
        }
    }
}

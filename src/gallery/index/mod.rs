//! The inverted file that a large gallery file holds, of which a search reads only its query's lists.
//!
//! It is a few *segments*, each for a run of entries in the order of their keys. A segment never changes: a removal is noted beside it,
//! and [`writer`] merges segments into a new one. All of that happens in a writer's own transaction.

mod chunks;
mod layout;
pub(super) mod writer;

use std::sync::{Arc, OnceLock};

use rusqlite::OptionalExtension;

use super::Record;
use super::connection::{Connection, Guarded};
use super::segment::{INDEX, MAX_ENTRIES, Segment};
use crate::error::Result;
use crate::index::asmk::Probe;
use crate::index::sums::{Slot, Sums};
use crate::runtime::memory;
use crate::simd::{Cpu, dispatch};
use chunks::Chunks;
use layout::{Layout, Removals};

/// A file gets them, and its version 3, with its first segment.
const TABLES: &str = "
    CREATE TABLE segments (last_key INTEGER PRIMARY KEY, entries INTEGER NOT NULL, first_chunk INTEGER NOT NULL, checksum INTEGER NOT NULL);
    CREATE TABLE layouts (last_key INTEGER PRIMARY KEY, layout BLOB NOT NULL);
    CREATE TABLE removals (last_key INTEGER PRIMARY KEY, removals BLOB NOT NULL);
    CREATE TABLE postings (key INTEGER PRIMARY KEY, chunk BLOB NOT NULL);";
const VERSION: i32 = 3;
/// The postings of the newest segments stay in memory once they are read, up to this size. Those segments are the smallest, so they
/// cost the most reads for their size.
const KEPT_BYTES: usize = 64 << 20;

/// A row of the table `segments`.
#[derive(Clone, Copy, PartialEq)]
struct Heading {
    /// No entry of the segment has a greater key, and none of a later one has a key as small.
    last_key: i64,
    /// Without those that were removed.
    entries: usize,
    first_chunk: i64,
    /// That of its layout, which tells it from any other segment.
    checksum: i64,
}

fn headings(connection: &Connection) -> Result<Vec<Heading>> {
    if connection.version()? < VERSION {
        return Ok(Vec::new());
    }
    let mut all = connection.prepare("SELECT * FROM segments ORDER BY last_key")?;
    let heading = |row: &rusqlite::Row| {
        let (last_key, entries, first_chunk, checksum): (_, u32, _, _) = row.try_into()?;
        Ok(Heading { last_key, entries: entries as usize, first_chunk, checksum })
    };
    Ok(all.query_map([], heading)?.collect::<Result<_, _>>()?)
}

/// How many entries the index has, and the key after which the others come.
pub(super) fn extent(connection: &Connection) -> Result<(usize, i64)> {
    let all = headings(connection)?;
    Ok((all.iter().map(|heading| heading.entries).sum(), all.last().map_or(i64::MIN, |last| last.last_key)))
}

/// A segment in the file, as it is at one moment.
pub(super) struct Part {
    heading: Heading,
    layout: Arc<Layout>,
    chunks: Arc<Chunks>,
    removals: Removals,
    /// For each removed entry, how many of the others come before it.
    gaps: Vec<usize>,
    /// Of the other entries, once a job has needed them all.
    pub records: OnceLock<Vec<Arc<Record>>>,
}

/// The file's segments, which share with the `known` ones whatever is unchanged.
pub(super) fn parts(connection: &Connection, words: usize, known: &[Arc<Part>]) -> Result<Vec<Arc<Part>>> {
    let part = |heading: Heading| {
        let is_same = |old: &&Arc<Part>| Heading { entries: heading.entries, ..old.heading } == heading;
        Part::read(connection, words, heading, known.iter().find(is_same))
    };
    let parts = headings(connection)?.into_iter().map(part).collect::<Result<Vec<_>>>()?;
    let mut bytes = 0;
    for part in parts.iter().rev() {
        bytes += part.chunks.bytes();
        if bytes <= KEPT_BYTES {
            part.keep_postings();
        }
    }
    Ok(parts)
}

impl Part {
    /// `old` is the same segment at another moment.
    fn read(
        connection: &Connection,
        words: usize,
        heading: Heading,
        old: Option<&Arc<Self>>,
    ) -> Result<Arc<Self>> {
        let removals = removals(connection, heading.last_key, words)?;
        let (layout, chunks) = match old {
            Some(old) if old.removals == removals => return Ok(old.clone()),
            Some(old) => (old.layout.clone(), old.chunks.clone()),
            None => {
                let read = |row: &rusqlite::Row| {
                    Layout::from_bytes(row.get_ref(0)?.as_blob().unwrap_or_default(), words)
                };
                let _claim = memory::claim_if_large(32 * heading.entries, INDEX)?;
                let layout = connection.query_row_and_then(
                    "SELECT layout FROM layouts WHERE last_key = ?",
                    [heading.last_key],
                    read,
                )?;
                let chunks = Chunks::new(heading.first_chunk, layout.starts[words] as usize);
                (layout.into(), chunks.into())
            }
        };
        let gaps = layout.gaps(&removals, heading.entries)?;
        let records = OnceLock::new();
        if let Some(old) = old.and_then(|old| old.records.get()) {
            let left = old.iter().filter(|record| removals.keys.binary_search(&record.key).is_err());
            let left: Vec<_> = left.cloned().collect();
            // Too few are left if the file was put back from a copy.
            if left.len() == heading.entries {
                _ = records.set(left);
            }
        }
        Ok(Self { heading, layout, chunks, removals, gaps, records }.into())
    }

    pub fn len(&self) -> usize {
        self.heading.entries
    }

    pub fn last_key(&self) -> i64 {
        self.heading.last_key
    }

    /// The place in the layout of each entry that is left.
    fn places(&self) -> impl Iterator<Item = usize> {
        let runs = [0].iter().chain(&self.gaps).zip(self.gaps.iter().chain([&self.heading.entries]));
        runs.enumerate().flat_map(|(passed, (start, end))| start + passed..end + passed)
    }

    pub fn keys(&self) -> impl Iterator<Item = i64> {
        self.places().map(|place| self.layout.keys[place])
    }

    /// The key of the entry that has so many before it.
    pub fn key(&self, index: usize) -> i64 {
        self.layout.keys[index + self.gaps.partition_point(|&before| before <= index)]
    }

    pub fn frequency(&self, word: u16) -> u32 {
        let removed = self.removals.frequencies.get(usize::from(word)).copied().unwrap_or(0);
        (self.layout.list(word.into()).len() as u32).saturating_sub(removed)
    }

    pub fn keep_postings(&self) {
        self.chunks.keep();
    }

    /// Each entry's ASMK score, as [`Probe::score`] gives it.
    pub fn scores(&self, connection: &Guarded, cpu: Cpu, probe: &Probe) -> Result<Vec<f32>> {
        let mut sums = Sums::new(self.layout.keys.len())?;
        for &word in &probe.words {
            self.chunks.visit(connection, self.layout.list(word.number.into()), &mut |signs, slots| {
                dispatch!(cpu, isa => sums.add(isa, word, signs, slots));
            })?;
        }
        let (sums, mut scores) = (sums.finish(), memory::with_capacity(self.len(), "the scores")?);
        dispatch!(cpu, _ => for place in self.places() {
            scores.push(probe.score_of(&sums[place], self.layout.words[place].into()));
        });
        Ok(scores)
    }

    /// For each place in the layout, how many entries that are left come before it; `None` for one that is removed.
    fn renumbering(&self) -> Vec<Option<u32>> {
        let mut numbers = vec![None; self.layout.keys.len()];
        (0..).zip(self.places()).for_each(|(number, place)| numbers[place] = Some(number));
        numbers
    }

    /// The same postings in memory, for these records of its entries.
    pub fn segments(&self, connection: &Guarded, records: &[Arc<Record>]) -> Result<Vec<Arc<Segment>>> {
        let (numbers, _claim) = (self.renumbering(), memory::claim(3 * self.chunks.bytes(), INDEX)?);
        let mut runs = vec![(vec![0], Vec::new(), Vec::new()); self.len().div_ceil(MAX_ENTRIES)];
        for word in 0..self.layout.starts.len() - 1 {
            self.chunks.visit(connection, self.layout.list(word), &mut |signs, slots| {
                for (&signs, slot) in signs.iter().zip(slots.iter().copied().map(Slot::from_bytes)) {
                    if let Some(&Some(number)) = numbers.get(slot.place()) {
                        let run = &mut runs[number as usize / MAX_ENTRIES];
                        run.1.push(signs);
                        run.2.push(slot.moved_to(number as usize % MAX_ENTRIES).to_bytes());
                    }
                }
            })?;
            runs.iter_mut().for_each(|(starts, signs, _)| starts.push(signs.len() as u32));
        }
        let runs = records.chunks(MAX_ENTRIES).zip(runs);
        Ok(runs
            .map(|(records, (starts, signs, slots))| {
                Segment::of(records.into(), &starts, signs, slots).into()
            })
            .collect())
    }
}

fn removals(connection: &Connection, last_key: i64, words: usize) -> Result<Removals> {
    let mut by_key = connection.prepare_cached("SELECT removals FROM removals WHERE last_key = ?")?;
    let bytes = by_key.query_one([last_key], |row| row.get::<_, Vec<u8>>(0)).optional()?;
    bytes.map_or(Ok(Removals::default()), |bytes| Removals::from_bytes(&bytes, words))
}

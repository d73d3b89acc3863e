//! What one transaction on a gallery file shows to a search.

use std::sync::Arc;

use bytes::Bytes;

use super::connection::{Connection, Guarded};
use super::home::Move;
use super::index::{self, Part};
use super::segment::Segment;
use super::view::Rows;
use super::{Record, Snapshot, tables};
use crate::error::{Result, ensure};
use crate::features::Kind;
use crate::index::asmk::Probe;
use crate::runtime::memory;
use crate::runtime::workers::Workers;
use crate::simd::Cpu;

/// What stays in memory of the file at one tick of its clock.
pub(super) struct Synced {
    pub tick: i64,
    /// Of the entries that wait for the index.
    pub snapshot: Arc<Snapshot>,
    parts: Vec<Arc<Part>>,
    /// For each part, how many entries there are up to its end.
    ends: Vec<usize>,
    kinds: Vec<Kind>,
    moved: Option<Move>,
}

impl Synced {
    /// Reads only what differs from the `old` state.
    pub fn new(
        connection: &Connection,
        tick: i64,
        words: usize,
        old: Option<&Self>,
        moved: Option<Move>,
    ) -> Result<Self> {
        let parts = index::parts(connection, words, old.map_or(&[], |old| &old.parts))?;
        let after = parts.last().map_or(i64::MIN, |last| last.last_key());
        let empty = Snapshot::empty(words)?;
        let snapshot =
            tables::update(connection, after, old.map_or(&empty, |old| &old.snapshot), moved.as_ref())?
                .into();
        let ends =
            (1..=parts.len()).map(|count| parts[..count].iter().map(|part| part.len()).sum()).collect();
        let kinds = if parts.is_empty() { Vec::new() } else { tables::kinds(connection)? };
        let synced = Self { tick, snapshot, parts, ends, kinds, moved };
        if synced.kinds.iter().any(|kind| kind.global > 0 || kind.has_code()) {
            synced.parts.iter().try_for_each(|part| synced.records_of(connection, part).map(drop))?;
        }
        Ok(synced)
    }

    /// The part that has an entry, and the entry's index in it.
    fn find(&self, index: usize) -> (&Part, usize) {
        let place = self.ends.partition_point(|&end| end <= index);
        (&self.parts[place], index + self.parts[place].len() - self.ends[place])
    }

    fn records_of<'a>(&self, connection: &Connection, part: &'a Part) -> Result<&'a [Arc<Record>]> {
        if let Some(records) = part.records.get() {
            return Ok(records);
        }
        let first = part.keys().next().unwrap_or(i64::MAX);
        let records = tables::records(connection, first..=part.last_key(), self.moved.as_ref())?;
        ensure!(
            records.iter().map(|record| record.key).eq(part.keys()),
            Format,
            "the gallery file is corrupt: its index is not of its entries"
        );
        Ok(part.records.get_or_init(|| records))
    }
}

pub(super) struct Transaction {
    pub connection: Guarded,
    pub synced: Arc<Synced>,
}

impl Rows for Transaction {
    fn file(&self, key: i64) -> Result<Vec<u8>> {
        tables::file(&self.connection.lock(), key)
    }

    fn hashes(&self) -> Result<Vec<u128>> {
        let connection = self.connection.lock();
        let mut all = connection.prepare("SELECT provenance FROM entries ORDER BY key")?;
        let hashes: Vec<_> =
            all.query_map([], |row| Ok(tables::provenance(row, 0)?.content))?.collect::<Result<_, _>>()?;
        ensure!(
            hashes.len() == self.indexed() + self.synced.snapshot.records.len(),
            Format,
            "the gallery file is corrupt: its index is not of its entries"
        );
        Ok(hashes)
    }

    fn data(&self, key: i64) -> Result<Bytes> {
        tables::data(&self.connection.lock(), key)
    }

    fn is_outdated(&self) -> bool {
        self.connection.lock().is_outdated()
    }

    fn kinds(&self) -> &[Kind] {
        &self.synced.kinds
    }

    fn indexed(&self) -> usize {
        self.synced.ends.last().copied().unwrap_or(0)
    }

    fn keys(&self) -> Vec<u64> {
        self.synced.parts.iter().flat_map(|part| part.keys()).map(|key| key as u64).collect()
    }

    fn record(&self, index: usize) -> Result<Arc<Record>> {
        let (part, index) = self.synced.find(index);
        match part.records.get() {
            Some(records) => Ok(records[index].clone()),
            None => tables::record(&self.connection.lock(), part.key(index), self.synced.moved.as_ref())
                .map(Arc::new),
        }
    }

    fn records(&self) -> Result<Vec<Arc<Record>>> {
        let mut records = memory::with_capacity(
            self.indexed() + self.synced.snapshot.records.len(),
            "the gallery's entries",
        )?;
        for part in &self.synced.parts {
            records.extend_from_slice(self.synced.records_of(&self.connection.lock(), part)?);
        }
        Ok(records)
    }

    fn held_record(&self, index: usize) -> Option<&Record> {
        let (part, index) = self.synced.find(index);
        Some(&part.records.get()?[index])
    }

    fn frequency(&self, word: u16) -> u32 {
        self.synced.parts.iter().map(|part| part.frequency(word)).fold(0, u32::saturating_add)
    }

    fn scores(&self, cpu: Cpu, workers: Workers, probe: &Probe) -> Result<Vec<f32>> {
        let parts = workers.try_map(&self.synced.parts, |part| part.scores(&self.connection, cpu, probe))?;
        let mut scores =
            memory::with_capacity(self.indexed() + self.synced.snapshot.records.len(), "the scores")?;
        parts.iter().for_each(|part| scores.extend_from_slice(part));
        Ok(scores)
    }

    fn keep_postings(&self) {
        self.synced.parts.iter().for_each(|part| part.keep_postings());
    }

    fn segments(&self) -> Result<Vec<Arc<Segment>>> {
        let mut segments = Vec::new();
        for part in &self.synced.parts {
            let records = self.synced.records_of(&self.connection.lock(), part)?;
            segments.extend(part.segments(&self.connection, records)?);
        }
        Ok(segments)
    }
}

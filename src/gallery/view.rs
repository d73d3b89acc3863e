//! A gallery at one moment, whatever happens to it afterwards.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;

use super::segment::Segment;
use super::{Record, Snapshot};
use crate::error::Result;
use crate::features::{Features, Kind};
use crate::index::Candidates;
use crate::index::asmk::{Probe, QueryWords};
use crate::runtime::workers::Workers;
use crate::simd::Cpu;

/// What a view reads from a database. The entries of its index come before those of the snapshot.
pub(super) trait Rows: Send + Sync {
    /// The features file of the entry with a key.
    fn file(&self, key: i64) -> Result<Vec<u8>>;
    /// The hash of the source of each entry, in the order of their keys.
    fn hashes(&self) -> Result<Vec<u128>>;
    /// The caller's bytes of an entry.
    fn data(&self, key: i64) -> Result<Bytes>;
    /// Whether a writer may have changed what is read.
    fn is_outdated(&self) -> bool;
    fn kinds(&self) -> &[Kind];

    /// How many entries the index has. The other methods are about those alone.
    fn indexed(&self) -> usize;
    fn keys(&self) -> Vec<u64>;
    fn record(&self, index: usize) -> Result<Arc<Record>>;
    fn records(&self) -> Result<Vec<Arc<Record>>>;
    /// The record, if it is in memory, as all are where some have a global descriptor or a code.
    fn held_record(&self, index: usize) -> Option<&Record>;
    /// In how many entries a word stands.
    fn frequency(&self, word: u16) -> u32;
    fn scores(&self, cpu: Cpu, workers: Workers, probe: &Probe) -> Result<Vec<f32>>;
    /// From now on, postings stay in memory once they are read.
    fn keep_postings(&self);
    fn segments(&self) -> Result<Vec<Arc<Segment>>>;
}

pub(crate) struct View<'a> {
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) rows: Option<Box<dyn Rows + 'a>>,
}

impl View<'_> {
    /// Whether an error may be a writer's doing, so that a newer view is worth a try while this one is kept.
    pub fn is_outdated(&self) -> bool {
        self.rows.as_ref().is_some_and(|rows| rows.is_outdated())
    }

    fn indexed(&self) -> usize {
        self.rows.as_ref().map_or(0, |rows| rows.indexed())
    }

    /// The entry at a place in the gallery's list.
    pub fn record(&self, index: usize) -> Result<Arc<Record>> {
        match &self.rows {
            Some(rows) if index < rows.indexed() => rows.record(index),
            _ => Ok(self.snapshot.records[index - self.indexed()].clone()),
        }
    }

    /// The whole list.
    pub fn records(&self) -> Result<Vec<Arc<Record>>> {
        let mut records = self.rows.as_ref().map_or(Ok(Vec::new()), |rows| rows.records())?;
        records.extend_from_slice(&self.snapshot.records);
        Ok(records)
    }

    /// For a job that makes a query of every entry, and so would read each list of postings very often.
    pub fn keep_postings(&self) {
        self.rows.iter().for_each(|rows| rows.keep_postings());
    }

    /// The local features of the entry at a place. Built-in ones may lack their signature.
    pub fn features(&self, index: usize) -> Result<Arc<Features>> {
        self.record(index)?.features(|key| self.row(key))
    }

    /// The caller's bytes that are kept with an entry.
    pub fn data(&self, record: &Record) -> Result<Bytes> {
        self.rows.as_ref().map_or_else(|| Ok(record.data.clone()), |rows| rows.data(record.key))
    }

    /// For each entry, the hash of its source; 0 where that is unknown.
    pub fn hashes(&self) -> Result<Vec<u128>> {
        let held = || Ok(self.snapshot.records.iter().map(|record| record.hash).collect());
        self.rows.as_ref().map_or_else(held, |rows| rows.hashes())
    }

    /// The features file of a record whose body is in the database.
    pub(super) fn row(&self, key: i64) -> Result<Vec<u8>> {
        self.rows.as_ref().expect("rows come from a database").file(key)
    }

    /// The whole inverted file, in memory.
    pub(super) fn segments(&self) -> Result<Vec<Arc<Segment>>> {
        let mut segments = self.rows.as_ref().map_or(Ok(Vec::new()), |rows| rows.segments())?;
        segments.extend_from_slice(&self.snapshot.segments);
        Ok(segments)
    }
}

impl Candidates for View<'_> {
    fn count(&self) -> usize {
        self.indexed() + self.snapshot.records.len()
    }

    fn check_kinds(&self, check: &mut dyn FnMut(Kind) -> Result<()>) -> Result<()> {
        let mut kinds = self.snapshot.kinds.iter().chain(self.rows.iter().flat_map(|rows| rows.kinds()));
        kinds.try_for_each(|&kind| check(kind)).map_err(|error| error.about("against the gallery"))
    }

    fn global(&self, index: usize) -> (&[f32], &[u8]) {
        let record = match &self.rows {
            Some(rows) if index < rows.indexed() => rows.held_record(index),
            _ => Some(&*self.snapshot.records[index - self.indexed()]),
        };
        record.map_or((&[], &[]), |record| (&record.global, &record.code))
    }

    fn identities(&self) -> Cow<'_, [u64]> {
        let mut keys = self.rows.as_ref().map_or(Vec::new(), |rows| rows.keys());
        keys.extend(self.snapshot.records.iter().map(|record| record.key as u64));
        keys.into()
    }

    fn asmk(&self, cpu: Cpu, workers: Workers, words: &QueryWords) -> Result<Vec<f32>> {
        let frequency = |word: u16| {
            let indexed = self.rows.as_ref().map_or(0, |rows| rows.frequency(word));
            indexed.saturating_add(self.snapshot.frequencies.counts[usize::from(word)])
        };
        let probe = Probe::new(words, self.count(), &frequency);
        let mut scores =
            self.rows.as_ref().map_or(Ok(Vec::new()), |rows| rows.scores(cpu, workers, &probe))?;
        scores.extend(self.snapshot.scores(cpu, workers, &probe)?);
        Ok(scores)
    }
}

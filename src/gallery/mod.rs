//! A gallery that is kept: in memory, in an SQLite file, or as a flat image that is searched in place.
//!
//! A store holds the entries. A search works on a [`Snapshot`] of them, which never changes, and which the
//! store brings up to date only when a search asks.

#[cfg(feature = "store")]
mod connection;
pub(crate) mod flat;
#[cfg(feature = "store")]
mod home;
#[cfg(feature = "store")]
#[allow(unsafe_code)]
mod lock;
#[cfg(feature = "store")]
mod log;
mod memory;
mod record;
mod segment;
mod snapshot;
#[cfg(feature = "store")]
mod sqlite;
#[cfg(feature = "store")]
mod tables;

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

pub(crate) use memory::Memory;
pub(crate) use record::{Addition, Provenance, Record};
pub use record::{Item, MAX_DATA_BYTES, MAX_TEXT_BYTES};
pub(crate) use snapshot::Snapshot;
#[cfg(feature = "store")]
pub(crate) use {connection::is_database, sqlite::Sqlite};

use crate::error::{Result, ensure};
use crate::features::{Features, Kind};

/// What a gallery needs in order to extract features as its own were.
#[derive(Clone, PartialEq)]
pub(crate) struct Setup {
    pub settings: String,
    pub files: Files,
}

/// The files that a configuration names and a gallery carries; each is empty for none.
#[derive(Clone, PartialEq)]
pub(crate) struct Files {
    pub codebook: Bytes,
    /// An attention head, or one that was trained here.
    pub attention: Bytes,
}

/// An entry that is there.
#[derive(Clone)]
pub(crate) struct Known {
    pub item: Arc<Item>,
    pub provenance: Provenance,
    pub data: Bytes,
}

/// Tells whether a file is the source of an entry.
pub(crate) type SourceTest<'a> = &'a dyn Fn(&Path, Provenance) -> bool;

pub(crate) trait Store: Send + Sync {
    /// Adds all or none. An id that is there already is an error, unless it may be replaced.
    fn add(&self, additions: Vec<Addition>, replace: bool) -> Result<()>;
    /// Gives the number of the ids that were there.
    fn remove(&self, ids: &[&[u8]]) -> Result<usize>;
    fn count(&self) -> Result<usize>;
    /// In the order of their enrolment.
    fn items(&self) -> Result<Vec<Arc<Item>>>;
    fn look_up(&self, ids: &[&[u8]]) -> Result<Vec<Option<Known>>>;
    /// The entries as they are now, under a vocabulary of so many words.
    fn view(&self, words: usize) -> Result<View<'_>>;
    /// Notes the folder of the gallery's file, so that ids which are paths can move with it.
    fn anchor(&self, _: SourceTest) -> Result<()> {
        Ok(())
    }
    /// Gives back the space of removed entries.
    fn vacuum(&self) -> Result<()> {
        Ok(())
    }
}

/// The features files that a database holds.
trait Rows: Send + Sync {
    /// The file of the entry with a key.
    fn file(&self, key: i64) -> Result<Vec<u8>>;
    /// The hash of the source of each entry, in the order of their keys.
    fn hashes(&self) -> Result<Vec<u128>>;
    /// The caller's bytes of an entry.
    fn data(&self, key: i64) -> Result<Bytes>;
    /// Whether a writer may have changed what is read.
    fn is_outdated(&self) -> bool;
}

/// A gallery at one moment, whatever happens to it afterwards.
pub(crate) struct View<'a> {
    pub snapshot: Arc<Snapshot>,
    rows: Option<Box<dyn Rows + 'a>>,
}

impl View<'_> {
    /// Whether an error may be a writer's doing, so that a newer view is worth a try while this one is kept.
    pub fn is_outdated(&self) -> bool {
        self.rows.as_ref().is_some_and(|rows| rows.is_outdated())
    }

    /// An entry's local features. Built-in ones may lack their signature.
    pub fn features(&self, record: &Record) -> Result<Arc<Features>> {
        match &record.body {
            record::Body::Held(features) => Ok(features.clone()),
            _ => Features::from_bytes(&self.file(record)?)
                .map(|local| Features { global: record.global.clone(), ..local }.into()),
        }
        .map_err(|error| error.about(&record.item))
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

    /// Those features as a file, without what the record and the postings hold.
    fn file(&self, record: &Record) -> Result<Bytes> {
        match (&record.body, &self.rows) {
            (record::Body::Held(features), _) => Ok(features.to_local_bytes().into()),
            (record::Body::File(bytes), _) => Ok(bytes.clone()),
            (record::Body::Row { .. }, rows) => {
                rows.as_ref().expect("rows come from a database").file(record.key).map(Into::into)
            }
        }
    }
}

/// Refuses additions that repeat an id, or that cannot be compared with each other and with these kinds.
fn check_additions(additions: &[Addition], mut kinds: Vec<Kind>) -> Result<()> {
    let mut ids = std::collections::HashSet::new();
    for Addition { item, features, .. } in additions {
        ensure!(ids.insert(&item.id), Argument, "{item} stands twice in the batch");
        let kind = features.kind();
        if !kinds.contains(&kind) {
            kinds
                .iter()
                .try_for_each(|&other| kind.check_comparable(other))
                .map_err(|error| error.about(item))?;
            kinds.push(kind);
        }
    }
    Ok(())
}

fn taken(item: &Item) -> crate::Error {
    crate::error::error!(Argument, "{item} is in the gallery already; replace it, or choose another id")
}

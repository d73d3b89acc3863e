//! A gallery that is kept: in memory, in an SQLite file, or as a flat image that is searched in place.
//!
//! A store holds the entries. A search works on a [`View`] of them, which never changes. It is a [`Snapshot`] in memory, which the store
//! brings up to date only when a search asks. In a large file that has only the newest entries, and the others are in an index that is
//! searched where it lies.

#[cfg(feature = "store")]
mod connection;
#[cfg(feature = "store")]
mod edits;
pub(crate) mod flat;
#[cfg(feature = "store")]
mod home;
#[cfg(feature = "store")]
mod index;
#[cfg(feature = "store")]
#[allow(unsafe_code)]
mod lock;
#[cfg(feature = "store")]
mod log;
mod memory;
mod record;
#[cfg(feature = "store")]
mod rows;
mod segment;
mod snapshot;
#[cfg(feature = "store")]
mod sqlite;
#[cfg(feature = "store")]
mod tables;
mod view;

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

pub(crate) use memory::Memory;
pub(crate) use record::{Addition, Provenance, Record};
pub use record::{Item, MAX_DATA_BYTES, MAX_TEXT_BYTES};
pub(crate) use snapshot::Snapshot;
pub(crate) use view::View;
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
    /// `None` if the id is not there.
    fn features(&self, id: &[u8]) -> Result<Option<Arc<Features>>>;
    /// The entries as they are now.
    fn view(&self) -> Result<View<'_>>;
    /// Notes the folder of the gallery's file, so that ids which are paths can move with it.
    fn anchor(&self, _: SourceTest) -> Result<()> {
        Ok(())
    }
    /// Gives back the space of removed entries.
    fn vacuum(&self) -> Result<()> {
        Ok(())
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

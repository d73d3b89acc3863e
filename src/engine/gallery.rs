//! A kept gallery, with the engine that its settings make.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::{Engine, Entry, FileKind, NewFile, Overrides, setup};
use crate::error::{Result, ensure, error};
use crate::features::Features;
#[cfg(feature = "store")]
use crate::gallery::Sqlite;
use crate::gallery::flat::{self, Export};
use crate::gallery::{Item, Memory, Setup, Snapshot, Store, View};
use crate::index::Query;
use crate::pipeline::{Collection, Hit, Memo};
use crate::runtime::files::OpenFile;

/// One entry in a query's ranking.
#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    /// Its id and label.
    pub item: Arc<Item>,
    /// Its index is the entry's place in the gallery's list at the time of the search.
    pub hit: Hit,
    /// The caller's bytes that are kept with the entry.
    pub data: Bytes,
}

impl Found {
    pub(super) fn new(view: &View, hit: Hit) -> Result<Self> {
        let record = view.record(hit.index)?;
        Ok(Self { item: record.item.clone(), hit, data: view.data(&record)? })
    }
}

/// What an export holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exported {
    /// The number of its entries.
    pub entries: usize,
    /// Its length.
    pub bytes: u64,
}

/// Any number of threads may share a gallery, and any number of processes its file.
pub struct Gallery {
    engine: Arc<Engine>,
    setup: Setup,
    store: Box<dyn Store>,
    /// What errors call it.
    name: String,
    is_read_only: bool,
    memo: Memo,
}

impl Gallery {
    /// An empty gallery in memory.
    pub fn new(engine: Arc<Engine>) -> Result<Self> {
        let store = Memory::new(Snapshot::empty(engine.words())?)?;
        Ok(Self::of(setup::of_engine(&engine)?, engine, store))
    }

    fn of(setup: Setup, engine: Arc<Engine>, store: impl Store + 'static) -> Self {
        Self {
            engine,
            setup,
            store: Box::new(store),
            name: "the gallery".into(),
            is_read_only: false,
            memo: Memo::default(),
        }
    }

    /// A gallery in memory that begins as an export, and reads it in place. Of the settings of extraction,
    /// `overrides` may only repeat the gallery's.
    pub fn from_export(image: Bytes, overrides: impl Into<Overrides>) -> Result<Self> {
        let (setup, words, snapshot) = flat::read(&image)?;
        let engine = setup::engine_under(&setup, overrides.into())?;
        ensure!(
            words == engine.words(),
            Format,
            "the gallery export is corrupt: its words are not its codebook's"
        );
        Ok(Self::of(setup, engine.into(), Memory::new(snapshot)?))
    }

    /// Opens a gallery file or, for searches only, an export. With `create`, a file that is absent or empty
    /// becomes a gallery under the `overrides`, which may be a `&Config`.
    pub fn open(path: &Path, overrides: impl Into<Overrides>, create: bool) -> Result<Self> {
        let keys = overrides.into();
        let name = path.display().to_string();
        let open = || match FileKind::of(path) {
            Ok(FileKind::Export) => {
                let image = OpenFile::new(path)?.read()?;
                Ok(Self { is_read_only: true, ..Self::from_export(image.into(), keys)? })
            }
            Ok(FileKind::Gallery | FileKind::Empty) => Self::open_database(path, keys, create),
            Err(_) if create && !path.exists() => Self::open_database(path, keys, create),
            Ok(kind) => Err(error!(Format, "it is {kind}, and neither a gallery file nor an export")),
            Err(error) => Err(error),
        };
        open().map(|gallery| Self { name: name.clone(), ..gallery }).map_err(|error| error.about(name))
    }

    #[cfg(feature = "store")]
    fn open_database(path: &Path, keys: Overrides, create: bool) -> Result<Self> {
        let mut opened = Sqlite::setup_of(path);
        let mut creator = None;
        // Asked after that first look, since a kill while the file was made leaves pages for it to roll back.
        if create && opened.is_err() {
            if !path.metadata().is_ok_and(|file| file.len() > 0) {
                let engine = Engine::new(super::Config::with(keys.clone())?)?;
                let setup = setup::of_engine(&engine)?;
                Sqlite::create(path, &setup, engine.config.extract.max_features <= 400)?;
                creator = Some((setup, engine));
            }
            opened = Sqlite::setup_of(path);
        }
        let (setup, tick) = opened?;
        // Another process may have been the first to create the file.
        let engine = match creator {
            Some((ours, engine)) if ours == setup => engine,
            _ => setup::engine_under(&setup, keys)?,
        };
        let store = Sqlite::new(path, (setup.clone(), tick), engine.words(), engine.pipeline.scorer.clone())?;
        Ok(Self::of(setup, engine.into(), store))
    }

    #[cfg(not(feature = "store"))]
    fn open_database(_: &Path, _: Overrides, _: bool) -> Result<Self> {
        Err(error!(Format, "not a gallery export, which is all that this build opens; see `hz export`"))
    }

    /// It extracts features as the gallery does.
    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    /// The gallery's own keys of the configuration, as TOML.
    pub fn settings(&self) -> &str {
        &self.setup.settings
    }

    /// Runs a job on the store, and names the gallery in its error.
    fn stored<'a, T>(&'a self, job: impl FnOnce(&'a dyn Store) -> Result<T>) -> Result<T> {
        job(&*self.store).map_err(|error| error.about(&self.name))
    }

    pub(super) fn changed<T>(&self, job: impl FnOnce(&dyn Store) -> Result<T>) -> Result<T> {
        self.stored(|store| {
            ensure!(
                !self.is_read_only,
                Argument,
                "an export cannot be changed; change its gallery, and export that again"
            );
            job(store)
        })
    }

    fn view(&self) -> Result<View<'_>> {
        self.stored(Store::view).map_err(crate::Error::general)
    }

    /// Runs a job on the gallery as it is now, and once more if a writer pulled that from under it.
    pub(super) fn with_view<T>(&self, mut job: impl FnMut(&View) -> Result<T>) -> Result<T> {
        let view = self.view()?;
        job(&view).or_else(|error| if view.is_outdated() { job(&self.view()?) } else { Err(error) })
    }

    /// The number of entries.
    pub fn count(&self) -> Result<usize> {
        self.stored(Store::count)
    }

    /// In the order of their enrolment, in which a replaced entry comes last.
    pub fn items(&self) -> Result<Vec<Arc<Item>>> {
        self.stored(Store::items)
    }

    /// Gives the number of the ids that were there.
    pub fn remove(&self, ids: &[&[u8]]) -> Result<usize> {
        self.changed(|store| store.remove(ids))
    }

    /// For each query, the best `top_k` entries, as [`Engine::rerank`] ranks them. Each query sees the
    /// gallery as it is when its turn comes.
    pub fn search(&self, queries: &[Entry], top_k: usize) -> Result<Vec<Vec<Found>>> {
        self.search_where(queries, top_k, None)
    }

    /// The same, but only entries that are `eligible` are shortlisted. The others keep a place by their scores.
    pub fn search_among(
        &self,
        queries: &[Entry],
        top_k: usize,
        eligible: &(dyn Fn(&Item) -> bool + Sync),
    ) -> Result<Vec<Vec<Found>>> {
        self.search_where(queries, top_k, Some(eligible))
    }

    fn search_where(
        &self,
        queries: &[Entry],
        top_k: usize,
        eligible: Option<&(dyn Fn(&Item) -> bool + Sync)>,
    ) -> Result<Vec<Vec<Found>>> {
        let engine = &*self.engine;
        // The last connection to close tidies the file, which should not happen between the queries of a batch.
        let _open = (queries.len() > 1).then(|| self.view()).transpose()?;
        let search = |workers, query: &Query| {
            self.with_collection(|collection, view| {
                let records = if eligible.is_some() { view.records()? } else { Vec::new() };
                let hits = engine.pipeline.search(workers, query, collection, top_k, &|index| {
                    eligible.is_none_or(|eligible| eligible(&records[index].item))
                })?;
                let _claim = super::ranking::claim_results(1, hits.len())?;
                hits.into_iter().map(|hit| Found::new(view, hit)).collect()
            })
        };
        engine.each_entry("query", queries, |workers, resolver, _, entry| {
            search(workers, &resolver.query(workers, entry)?)
        })
    }

    /// Runs a job on the entries as they are now.
    pub(super) fn with_collection<T>(&self, job: impl Fn(Collection, &View) -> Result<T>) -> Result<T> {
        self.with_view(|view| {
            let features =
                |index: usize| view.features(index).map_err(|error| error.about(&self.name).general());
            job(Collection { candidates: view, features: &features, memo: &self.memo }, view)
        })
    }

    /// The features of the entry with an id.
    pub fn features(&self, id: &[u8]) -> Result<Arc<Features>> {
        let missing = || error!(Argument, "{} is not in {}", Item { id: id.into(), label: None }, self.name);
        self.stored(|store| store.features(id))?.ok_or_else(missing)
    }

    /// Rewrites a gallery file without the space that removed entries left in it.
    pub fn vacuum(&self) -> Result<()> {
        self.changed(|store| store.vacuum())
    }

    /// Writes the flat image to what `sink` gives for its length, if that gives anything.
    pub fn export_to<W: Write>(&self, sink: impl Fn(u64) -> Result<Option<W>>) -> Result<u64> {
        self.with_view(|view| {
            let export = Export::new(&self.setup, view)?;
            sink(export.length())?.map_or(Ok(()), |mut out| export.write(&mut out, drop))?;
            Ok(export.length())
        })
    }

    /// Writes the flat image to a file. `progress` is told how many bytes are done, and of how many.
    pub fn export(&self, path: &Path, progress: impl Fn(u64, u64)) -> Result<Exported> {
        self.with_view(|view| {
            let file = NewFile::new(path, FileKind::Export)?;
            let export = Export::new(&self.setup, view)?;
            file.commit_with(|out| export.write(out, |done| progress(done, export.length())))?;
            Ok(Exported { entries: export.records.len(), bytes: export.length() })
        })
    }
}

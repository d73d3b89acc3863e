//! A kept gallery, with the engine that its settings make.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use toml::Table;

use super::batch::{each, each_readable};
use super::files::{NewFile, OpenFile};
use super::resolve::Resolver;
use super::{Engine, Entry};
use crate::error::{ErrorKind, Result, ensure, error};
use crate::features::{Features, Kind};
#[cfg(feature = "store")]
use crate::gallery::Sqlite;
use crate::gallery::flat::{self, Export};
use crate::gallery::{Addition, Item, Memory, Provenance, Record, Setup, Snapshot, Store, View};
use crate::rank::{Collection, Hit, Memo};
use crate::workers::Workers;

const FOREIGN: &str = if cfg!(feature = "store") {
    "neither a gallery file nor an export"
} else {
    "not a gallery export, which is all that this build opens; see `hz export`"
};

/// One entry in a query's ranking.
#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    pub item: Arc<Item>,
    /// Its index is the entry's place in the gallery's list at the time of the search.
    pub hit: Hit,
}

/// What became of an entry that was offered to [`Gallery::enroll`].
#[derive(Clone, Debug)]
pub enum Enrolled {
    Added,
    Replaced,
    Unchanged,
    Unreadable(crate::Error),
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
        Ok(Self::of(engine.setup()?, engine, Memory::new(Snapshot::default())))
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

    /// A gallery in memory that begins as an export, and reads it in place. `keys` are a configuration
    /// whose settings of extraction may only repeat the gallery's.
    pub fn from_export(image: Bytes, keys: Table) -> Result<Self> {
        let (setup, words, snapshot) = flat::read(&image)?;
        let engine = Engine::of_setup(&setup, keys)?;
        ensure!(
            words == engine.words(),
            Format,
            "the gallery export is corrupt: its words are not its codebook's"
        );
        Ok(Self::of(setup, engine.into(), Memory::new(snapshot)))
    }

    /// Opens a gallery file or, for searches only, an export. With `create`, a file that is absent or empty
    /// becomes a gallery under `keys`.
    pub fn open(path: &Path, keys: Table, create: bool) -> Result<Self> {
        let name = path.display().to_string();
        // SQLite looks first: closing a descriptor of our own would drop the locks that other threads hold.
        let open = || -> Result<Self> {
            match Self::open_database(path, keys.clone(), create)? {
                Some(gallery) => Ok(gallery),
                None => {
                    ensure!(OpenFile::begins(path, flat::is_file)?, Format, "{FOREIGN}");
                    let image = OpenFile::new(path)?.read()?;
                    Ok(Self { is_read_only: true, ..Self::from_export(image.into(), keys)? })
                }
            }
        };
        open().map(|gallery| Self { name: name.clone(), ..gallery }).map_err(|error| error.about(name))
    }

    /// `None` for a file that is no database.
    #[cfg(feature = "store")]
    fn open_database(path: &Path, keys: Table, create: bool) -> Result<Option<Self>> {
        let mut opened = Sqlite::open(path);
        // Asked after that first look, since a kill while the file was made leaves pages for it to roll back.
        if create && opened.is_err() {
            if !path.metadata().is_ok_and(|file| file.len() > 0 || !file.is_file()) {
                let engine = Engine::new(super::Config::from_table(keys.clone())?)?;
                Sqlite::create(path, &engine.setup()?, engine.config.extract.max_features <= 400)?;
            }
            opened = Sqlite::open(path);
        }
        let Some((store, setup)) = opened? else { return Ok(None) };
        let engine = Engine::of_setup(&setup, keys)?.into();
        Ok(Some(Self::of(setup, engine, store)))
    }

    #[cfg(not(feature = "store"))]
    fn open_database(_: &Path, _: Table, _: bool) -> Result<Option<Self>> {
        Ok(None)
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

    fn changed<T>(&self, job: impl FnOnce(&dyn Store) -> Result<T>) -> Result<T> {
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
        self.stored(|store| store.view(self.engine.words()))
    }

    pub fn count(&self) -> Result<usize> {
        self.stored(Store::count)
    }

    /// In the order of their enrolment, in which a replaced entry comes last.
    pub fn items(&self) -> Result<Vec<Arc<Item>>> {
        self.stored(Store::items)
    }

    /// Adds all or none; in a file, they are on the disk when this returns. Without `replace`, an id that
    /// is there already is an error.
    pub fn add(&self, items: Vec<Item>, entries: &[Entry], replace: bool) -> Result<()> {
        ensure!(items.len() == entries.len(), Argument, "{} ids have {} entries", items.len(), entries.len());
        let items: Vec<_> = items.into_iter().map(Arc::new).collect();
        let additions = self.engine.pool.run(|workers| {
            let resolver = Resolver::new(&self.engine);
            each(workers, "batch", entries, |workers, index, entry| {
                Ok(self
                    .addition(workers, &resolver, &items[index], entry, None)?
                    .expect("nothing is known of it"))
            })
        })?;
        self.changed(|store| store.add(additions, replace))
    }

    /// Adds or replaces the entries that can be read and are not there as they are.
    pub fn enroll(&self, batch: &[(Arc<Item>, Entry)], progress: impl Fn() + Sync) -> Result<Vec<Enrolled>> {
        let ids: Vec<_> = batch.iter().map(|(item, _)| &item.id[..]).collect();
        let known = self.changed(|store| store.look_up(&ids))?;
        let made = self.engine.pool.run(|workers| {
            let resolver = Resolver::new(&self.engine);
            each_readable(workers, batch.iter().zip(&known), &progress, |workers, ((item, entry), known)| {
                let known = known.as_ref().filter(|(old, _)| old == item).map(|&(_, provenance)| provenance);
                self.addition(workers, &resolver, item, entry, known)
            })
        })?;
        // Features of a kind that the gallery cannot take must not keep the others out.
        let (mut outcomes, mut by_kind) = (Vec::new(), Vec::<(Kind, Vec<usize>, Vec<Addition>)>::new());
        for (index, (made, known)) in made.into_iter().zip(known).enumerate() {
            outcomes.push(match made {
                Ok(None) => Enrolled::Unchanged,
                Err(error) => Enrolled::Unreadable(error),
                Ok(Some(addition)) => {
                    let kind = addition.features.kind();
                    match by_kind.last_mut().filter(|(last, ..)| *last == kind) {
                        Some((_, indices, additions)) => _ = (indices.push(index), additions.push(addition)),
                        None => by_kind.push((kind, vec![index], vec![addition])),
                    }
                    known.map_or(Enrolled::Added, |_| Enrolled::Replaced)
                }
            });
        }
        for (_, indices, additions) in by_kind {
            match self.changed(|store| store.add(additions, true)) {
                Err(error) if error.kind() == ErrorKind::Incompatible => {
                    indices
                        .into_iter()
                        .for_each(|index| outcomes[index] = Enrolled::Unreadable(error.clone()));
                }
                result => result?,
            }
        }
        Ok(outcomes)
    }

    /// `None` if the entry is what is `known`.
    fn addition(
        &self,
        workers: Workers,
        resolver: &Resolver,
        item: &Arc<Item>,
        entry: &Entry,
        known: Option<Provenance>,
    ) -> Result<Option<Addition>> {
        item.check()?;
        let Some((mut features, provenance)) = resolver.unless_known(workers, entry, known)? else {
            return Ok(None);
        };
        features.kind().check_codebook(self.engine.codebook.hash)?;
        self.engine.sign(workers, &features);
        if !features.code().is_empty() && !features.global.is_empty() {
            Arc::make_mut(&mut features).global = Vec::new();
        }
        Ok(Some(Addition { item: item.clone(), features, provenance }))
    }

    /// Gives the number of the ids that were there.
    pub fn remove(&self, ids: &[&[u8]]) -> Result<usize> {
        self.changed(|store| store.remove(ids))
    }

    /// For each query, the best `top_k` entries, as [`Engine::rerank`] ranks them. Each query sees the
    /// gallery as it is when its turn comes.
    pub fn search(&self, queries: &[Entry], top_k: usize) -> Result<Vec<Vec<Found>>> {
        let engine = &*self.engine;
        // The last connection to close tidies the file, which should not happen between the queries of a batch.
        let _open = (queries.len() > 1).then(|| self.view()).transpose()?;
        engine.pool.run(|workers| {
            let resolver = Resolver::new(engine);
            each(workers, "query", queries, |workers, _, entry| {
                let query = engine.query(workers, &resolver, entry)?;
                self.with_collection(|collection, records| {
                    let hits = engine.search(workers, &query, collection, top_k)?;
                    Ok(hits
                        .into_iter()
                        .map(|hit| Found { item: records[hit.index].item.clone(), hit })
                        .collect())
                })
            })
        })
    }

    /// Runs a job on the entries as they are now.
    pub(super) fn with_collection<T>(
        &self,
        job: impl FnOnce(Collection, &[Arc<Record>]) -> Result<T>,
    ) -> Result<T> {
        let view = self.view()?;
        let records = &view.snapshot.records;
        let features = |index: usize| view.features(&records[index]).map_err(|error| error.about(&self.name));
        job(
            Collection {
                rules: self.engine.rules(),
                candidates: &*view.snapshot,
                features: &features,
                memo: &self.memo,
            },
            records,
        )
    }

    /// The features of the entry with an id.
    pub fn features(&self, id: &[u8]) -> Result<Arc<Features>> {
        let view = self.view()?;
        let record = view.snapshot.records.iter().find(|record| record.item.id == id);
        let record = record.ok_or_else(|| {
            error!(Argument, "{} is not in {}", Item { id: id.into(), label: None }, self.name)
        })?;
        view.features(record)
    }

    /// Writes the flat image to what `sink` gives for its length, if that gives anything.
    pub fn export_to<W: Write>(&self, sink: impl FnOnce(u64) -> Result<Option<W>>) -> Result<u64> {
        let view = self.view()?;
        let export = Export::new(&self.setup, self.engine.words(), &view);
        sink(export.length())?.map_or(Ok(()), |mut out| export.write(&mut out, drop))?;
        Ok(export.length())
    }

    /// Writes the flat image to a file, and gives its length. A failure leaves an older file as it was.
    pub fn export(&self, path: &Path, progress: impl Fn(u64, u64)) -> Result<u64> {
        spare_gallery(path)?;
        let is_other = path.metadata().is_ok_and(|old| old.is_file() && old.len() > 0)
            && !OpenFile::begins(path, flat::is_file)?;
        ensure!(!is_other, Argument, "{} is not an export, so one must not replace it", path.display());
        let view = self.view()?;
        let export = Export::new(&self.setup, self.engine.words(), &view);
        NewFile::new(path)?.commit_with(|out| export.write(out, |done| progress(done, export.length())))?;
        Ok(export.length())
    }
}

/// Refuses to let another kind of file take the place of a gallery file.
#[cfg_attr(not(feature = "store"), expect(unused_variables))]
pub(super) fn spare_gallery(path: &Path) -> Result<()> {
    #[cfg(feature = "store")]
    ensure!(
        !matches!(Sqlite::open(path), Ok(Some(_))),
        Argument,
        "{} is a gallery file, which this must not replace",
        path.display()
    );
    Ok(())
}

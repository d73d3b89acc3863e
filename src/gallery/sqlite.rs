//! A gallery in one SQLite file: its transactions.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use bytes::Bytes;
use rusqlite::{OptionalExtension, params};

use super::connection::{APPLICATION, Connection, Guarded};
use super::edits::{delete, rename};
use super::home::{self, Move};
use super::index::{self, writer::Writer};
use super::rows::{Synced, Transaction};
use super::tables::{
    LATER_TABLES, TABLES, count_after, data, file, insert, item, key_after_move, kinds, noted_home,
    provenance, record,
};
use super::{Addition, Files, Item, Known, Setup, SourceTest, Store, View, check_additions, taken};
use crate::error::{Result, ensure};
use crate::features::Features;
use crate::index::Scorer;
use crate::runtime::files::path_of;
use crate::runtime::memory;
use crate::runtime::process::Shared;

/// Of a gallery that never noted its home, so many ids are tried for a sign that it has moved.
const GUESSES: i64 = 50;

pub(crate) struct Sqlite {
    path: PathBuf,
    /// The folder that the file is in.
    home: PathBuf,
    setup: Setup,
    /// A tick at which the file was seen to have that setup.
    checked_tick: AtomicI64,
    /// The size of the vocabulary, and what finds an entry's words in it.
    words: usize,
    scorer: Arc<dyn Scorer>,
    synced: Shared<Option<Arc<Synced>>>,
}

impl Sqlite {
    /// Makes a gallery of a file that is absent or empty, and leaves any other as it is. Rows waste half a
    /// page each, so small entries want small pages.
    pub fn create(path: &Path, setup: &Setup, small_entries: bool) -> Result<()> {
        let connection = Connection::unchecked(&std::path::absolute(path)?)?;
        let page_size = if small_entries { 2048 } else { 4096 };
        connection.execute_batch(&format!(
            "PRAGMA page_size = {page_size}; PRAGMA synchronous = EXTRA; BEGIN IMMEDIATE"
        ))?;
        if connection.query_one("SELECT count(*) FROM sqlite_schema", [], |row| row.get::<_, i64>(0))? > 0 {
            return Ok(());
        }
        connection
            .execute_batch(&format!("PRAGMA application_id = {APPLICATION}; {TABLES} {LATER_TABLES}"))?;
        connection.execute("INSERT INTO clock VALUES (?)", [microseconds()])?;
        let Setup { settings, files: Files { codebook, attention } } = setup;
        connection.execute(
            "INSERT INTO setup VALUES (?, ?, ?)",
            params![settings, &codebook[..], &attention[..]],
        )?;
        Ok(connection.execute_batch("COMMIT")?)
    }

    /// A file's setup, and the tick at which it has that.
    pub fn setup_of(path: &Path) -> Result<(Setup, i64)> {
        let read = |row: &rusqlite::Row| {
            let bytes = |column| {
                let blob = row.get_ref(column)?.as_blob().unwrap_or_default();
                memory::claim(blob.len(), "the gallery's codebook").map(|_claim| Bytes::copy_from_slice(blob))
            };
            Ok::<_, crate::Error>(Setup {
                settings: row.get(0)?,
                files: Files { codebook: bytes(1)?, attention: bytes(2)? },
            })
        };
        let (found, _) = Connection::read(&path.canonicalize()?, |connection| {
            let setup =
                connection.query_row_and_then("SELECT settings, codebook, attention FROM setup", [], read)?;
            Ok((setup, connection.tick()?))
        })?;
        Ok(found)
    }

    /// The gallery in a file that had this setup at a tick. `scorer` is of the engine that the setup makes.
    pub fn new(
        path: &Path,
        (setup, tick): (Setup, i64),
        words: usize,
        scorer: Arc<dyn Scorer>,
    ) -> Result<Self> {
        let (path, home) = (path.canonicalize()?, home::of_file(path)?);
        Ok(Self { path, home, setup, checked_tick: tick.into(), words, scorer, synced: Shared::default() })
    }

    /// The path is opened anew by each call, and may have become another gallery's. Gives the tick.
    fn check_setup(&self, connection: &Connection) -> Result<i64> {
        let tick = connection.tick()?;
        // Ticks are microseconds, so no other gallery has had this one, except the 0 at which some begin.
        if tick == 0 || tick != self.checked_tick.load(Relaxed) {
            let Setup { settings, files: Files { codebook, attention } } = &self.setup;
            let is_ours = connection.query_one(
                "SELECT settings = ? AND codebook = ? AND attention = ? FROM setup",
                params![settings, &codebook[..], &attention[..]],
                |row| row.get(0),
            )?;
            ensure!(
                is_ours,
                Io,
                "the file is now a gallery of other settings or another codebook; open it again"
            );
            self.checked_tick.store(tick, Relaxed);
        }
        Ok(tick)
    }

    fn read<T>(&self, job: impl Fn(&Connection) -> Result<T>) -> Result<T> {
        Ok(Connection::read(&self.path, |connection| {
            self.check_setup(connection).and_then(|_| job(connection))
        })?
        .0)
    }

    /// Commits what `change` does, given the first of `count` new keys. Keys are microseconds, so that none
    /// comes twice even if the file is put back from a copy.
    fn write<T>(&self, count: usize, change: impl FnOnce(&mut Writer, i64) -> Result<T>) -> Result<T> {
        let connection = Connection::to_write(&self.path)?;
        let first = microseconds().max(self.check_setup(&connection)?.saturating_add(1));
        if connection.version()? < 2 {
            connection.execute_batch(LATER_TABLES)?;
        }
        let mut index = Writer::new(&connection, self.words, &*self.scorer)?;
        self.moved(&connection)?.map_or(Ok(()), |moved| self.settle(&mut index, Some(&moved)))?;
        let result = change(&mut index, first)?;
        index.finish()?;
        let tick = first.saturating_add(count as i64);
        connection.execute("UPDATE clock SET tick = ?", [tick])?;
        connection.execute_batch("COMMIT")?;
        self.checked_tick.store(tick, Relaxed);
        Ok(result)
    }

    /// How the file has moved since it was last written. Readers change the ids as they read them, and a writer for good.
    fn moved(&self, connection: &Connection) -> Result<Option<Move>> {
        let Some(noted) = noted_home(connection)? else { return Ok(None) };
        Ok(Move::between(path_of(&noted)?, &self.home))
    }

    /// Notes the present home, and gives the entries that have moved their new ids.
    fn settle(&self, index: &mut Writer, moved: Option<&Move>) -> Result<()> {
        let connection = index.connection;
        connection.execute("DELETE FROM home", [])?;
        connection.execute("INSERT INTO home VALUES (?)", [self.home.as_os_str().as_encoded_bytes()])?;
        moved.map_or(Ok(()), |moved| rename(index, moved))
    }
}

fn microseconds() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64
}

impl Store for Sqlite {
    fn add(&self, additions: Vec<Addition>, replace: bool) -> Result<()> {
        self.write(additions.len(), |index, first_key| {
            let connection = index.connection;
            check_additions(&additions, kinds(connection)?)?;
            let _claim =
                memory::claim(additions.iter().map(|new| 2 * new.features.bytes()).sum(), "the batch")?;
            let mut files = Vec::new();
            for (key, addition) in (first_key..).zip(&additions) {
                let old_data = delete(index, &addition.item.id)?;
                if old_data.is_some() && !replace {
                    return Err(taken(&addition.item));
                }
                if let Some(data) = addition.data.clone().or(old_data).filter(|data| !data.is_empty()) {
                    connection
                        .prepare_cached("INSERT INTO data VALUES (?, ?)")?
                        .execute(params![key, &data[..]])?;
                }
                files.push(insert(connection, key, addition)?);
            }
            // The summaries come first and so lie together, for the first search, which reads them all.
            let mut store = connection.prepare("INSERT INTO features VALUES (?, ?)")?;
            (first_key..).zip(files).try_for_each(|row| store.execute(row).map(drop))?;
            Ok(())
        })
    }

    fn remove(&self, ids: &[&[u8]]) -> Result<usize> {
        self.write(0, |index, _| {
            ids.iter().map(|id| delete(index, id).map(|data| usize::from(data.is_some()))).sum()
        })
    }

    fn count(&self) -> Result<usize> {
        self.read(|connection| {
            let (indexed, last_key) = index::extent(connection)?;
            Ok(indexed + count_after(connection, last_key)?)
        })
    }

    fn items(&self) -> Result<Vec<Arc<Item>>> {
        self.read(|connection| {
            let sizes = "SELECT total(128 + length(id) + coalesce(length(label), 0)) FROM entries";
            let bytes: f64 = connection.query_one(sizes, [], |row| row.get(0))?;
            let _claim = memory::claim(bytes as usize, "the gallery's ids")?;
            let mut all = connection.prepare("SELECT id, label FROM entries ORDER BY key")?;
            let moved = self.moved(connection)?;
            Ok(all.query_map([], |row| item(row, moved.as_ref()))?.collect::<Result<_, _>>()?)
        })
    }

    fn look_up(&self, ids: &[&[u8]]) -> Result<Vec<Option<Known>>> {
        self.read(|connection| {
            let known = |row: &rusqlite::Row| {
                Ok(Known {
                    item: item(row, None)?,
                    provenance: provenance(row, 2)?,
                    data: data(connection, row.get(3)?)?,
                })
            };
            let mut by_id =
                connection.prepare("SELECT id, label, provenance, key FROM entries WHERE id = ?")?;
            ids.iter().map(|id| by_id.query_and_then([id], known)?.next().transpose()).collect()
        })
    }

    fn features(&self, id: &[u8]) -> Result<Option<Arc<Features>>> {
        self.read(|connection| {
            let moved = self.moved(connection)?;
            let key = match &moved {
                None => connection
                    .query_one("SELECT key FROM entries WHERE id = ?", [id], |row| row.get(0))
                    .optional()?,
                Some(moved) => key_after_move(connection, id, moved)?,
            };
            key.map(|key| record(connection, key, moved.as_ref())?.features(|key| file(connection, key)))
                .transpose()
        })
    }

    fn view(&self) -> Result<View<'_>> {
        // The transaction begins under the lock, so that no state is newer than one that comes after it.
        let mut last = self.synced.lock();
        let (synced, connection) = Connection::read(&self.path, |connection| {
            let now = self.check_setup(connection)?;
            match &*last {
                Some(last) if last.tick == now => Ok(last.clone()),
                last => Synced::new(connection, now, self.words, last.as_deref(), self.moved(connection)?)
                    .map(Arc::new),
            }
        })?;
        *last = Some(synced.clone());
        let snapshot = synced.snapshot.clone();
        Ok(View {
            snapshot,
            rows: Some(Box::new(Transaction { connection: Guarded(connection.into()), synced })),
        })
    }

    fn anchor(&self, is_source: SourceTest) -> Result<()> {
        if self.read(noted_home)?.is_some_and(|noted| noted == self.home.as_os_str().as_encoded_bytes()) {
            return Ok(());
        }
        self.write(0, |index, _| {
            let mut sample = index.connection.prepare(
                "SELECT id, provenance FROM entries WHERE NOT EXISTS (SELECT * FROM home) LIMIT ?",
            )?;
            let sample = sample
                .query_map([GUESSES], |row| Ok((row.get::<_, Vec<u8>>(0)?, provenance(row, 1)?)))?
                .collect::<Result<Vec<_>, _>>()?;
            let moved = sample
                .iter()
                .find_map(|(id, source)| Move::guess(id, &self.home, |path| is_source(path, *source)));
            self.settle(index, moved.as_ref())
        })?;
        *self.synced.lock() = None;
        Ok(())
    }

    fn vacuum(&self) -> Result<()> {
        self.write(0, |index, _| index.purge())?;
        let connection = Connection::to_write(&self.path)?;
        self.check_setup(&connection)?;
        Ok(connection.execute_batch("ROLLBACK; VACUUM")?)
    }
}

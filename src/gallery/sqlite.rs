//! A gallery in one SQLite file: its transactions, and the snapshot that searches see.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use rusqlite::params;

use super::connection::{APPLICATION, Connection, VERSION};
use super::home::{self, Move};
use super::tables::{
    LATER_TABLES, TABLES, data, delete, insert, item, kinds, noted_home, provenance, rename, update,
};
use super::{
    Addition, Files, Item, Known, Rows, Setup, Snapshot, SourceTest, Store, View, check_additions, taken,
};
use crate::error::{Result, ensure};
use crate::runtime::files::path_of;
use crate::runtime::memory;
use crate::runtime::process::Shared;

/// Of a gallery that never noted its home, so many ids are tried for a sign that it has moved.
const GUESSES: i64 = 50;

/// A snapshot, and the tick of the file's clock that it shows.
type Synced = Option<(i64, Arc<Snapshot>)>;

pub(crate) struct Sqlite {
    path: PathBuf,
    /// The folder that the file is in.
    home: PathBuf,
    setup: Setup,
    /// A tick at which the file was seen to have that setup.
    checked_tick: AtomicI64,
    synced: Shared<Synced>,
}

impl Sqlite {
    /// Makes a gallery of a file that is absent or empty, and leaves any other as it is. Rows waste half a
    /// page each, so small entries want small pages.
    pub fn create(path: &Path, setup: &Setup, small_entries: bool) -> Result<()> {
        let connection = Connection::unchecked(&std::path::absolute(path)?)?;
        let page_size = if small_entries { 1024 } else { 4096 };
        connection.execute_batch(&format!(
            "PRAGMA page_size = {page_size}; PRAGMA synchronous = EXTRA; BEGIN IMMEDIATE"
        ))?;
        if connection.query_one("SELECT count(*) FROM sqlite_schema", [], |row| row.get::<_, i64>(0))? > 0 {
            return Ok(());
        }
        connection.execute_batch(&format!(
            "PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {VERSION}; {TABLES} {LATER_TABLES}"
        ))?;
        connection.execute("INSERT INTO clock VALUES (?)", [microseconds()])?;
        let Setup { settings, files: Files { codebook, attention } } = setup;
        connection.execute(
            "INSERT INTO setup VALUES (?, ?, ?)",
            params![settings, &codebook[..], &attention[..]],
        )?;
        Ok(connection.execute_batch("COMMIT")?)
    }

    pub fn open(path: &Path) -> Result<(Self, Setup)> {
        let (path, home) = (path.canonicalize()?, home::of_file(path)?);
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
        let ((setup, tick), _) = Connection::read(&path, |connection| {
            let setup =
                connection.query_row_and_then("SELECT settings, codebook, attention FROM setup", [], read)?;
            Ok((setup, connection.tick()?))
        })?;
        Ok((
            Self { path, home, setup: setup.clone(), checked_tick: tick.into(), synced: Shared::default() },
            setup,
        ))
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
    fn write<T>(&self, count: usize, change: impl FnOnce(&Connection, i64) -> Result<T>) -> Result<T> {
        let connection = Connection::to_write(&self.path)?;
        let first = microseconds().max(self.check_setup(&connection)?.saturating_add(1));
        if connection.version()? < VERSION {
            connection.execute_batch(&format!("PRAGMA user_version = {VERSION}; {LATER_TABLES}"))?;
        }
        self.moved(&connection)?.map_or(Ok(()), |moved| self.settle(&connection, Some(&moved)))?;
        let result = change(&connection, first)?;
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
    fn settle(&self, connection: &Connection, moved: Option<&Move>) -> Result<()> {
        connection.execute("DELETE FROM home", [])?;
        connection.execute("INSERT INTO home VALUES (?)", [self.home.as_os_str().as_encoded_bytes()])?;
        moved.map_or(Ok(()), |moved| rename(connection, moved))
    }
}

fn microseconds() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64
}

impl Store for Sqlite {
    fn add(&self, additions: Vec<Addition>, replace: bool) -> Result<()> {
        self.write(additions.len(), |connection, first_key| {
            check_additions(&additions, kinds(connection)?)?;
            let _claim =
                memory::claim(additions.iter().map(|new| 2 * new.features.bytes()).sum(), "the batch")?;
            let mut files = Vec::new();
            for (key, addition) in (first_key..).zip(&additions) {
                let old_data = delete(connection, &addition.item.id)?;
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
        self.write(0, |connection, _| {
            ids.iter().map(|id| delete(connection, id).map(|data| usize::from(data.is_some()))).sum()
        })
    }

    fn count(&self) -> Result<usize> {
        self.read(|connection| {
            Ok(connection.query_one("SELECT count(*) FROM entries", [], |row| row.get::<_, i64>(0))? as usize)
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

    fn view(&self, words: usize) -> Result<View<'_>> {
        // The transaction begins under the lock, so that no snapshot is newer than one that comes after it.
        let mut synced = self.synced.lock();
        let ((now, snapshot), connection) = Connection::read(&self.path, |connection| {
            let now = self.check_setup(connection)?;
            let snapshot = match &*synced {
                Some((then, snapshot)) if *then == now => snapshot.clone(),
                Some((_, snapshot)) => {
                    update(connection, words, snapshot, self.moved(connection)?.as_ref())?.into()
                }
                None => {
                    update(connection, words, &Snapshot::default(), self.moved(connection)?.as_ref())?.into()
                }
            };
            Ok((now, snapshot))
        })?;
        *synced = Some((now, snapshot.clone()));
        Ok(View { snapshot, rows: Some(Box::new(Mutex::new(connection))) })
    }

    fn anchor(&self, is_source: SourceTest) -> Result<()> {
        if self.read(noted_home)?.is_some_and(|noted| noted == self.home.as_os_str().as_encoded_bytes()) {
            return Ok(());
        }
        self.write(0, |connection, _| {
            let mut sample = connection.prepare(
                "SELECT id, provenance FROM entries WHERE NOT EXISTS (SELECT * FROM home) LIMIT ?",
            )?;
            let sample = sample
                .query_map([GUESSES], |row| Ok((row.get::<_, Vec<u8>>(0)?, provenance(row, 1)?)))?
                .collect::<Result<Vec<_>, _>>()?;
            let moved = sample
                .iter()
                .find_map(|(id, source)| Move::guess(id, &self.home, |path| is_source(path, *source)));
            self.settle(connection, moved.as_ref())
        })?;
        *self.synced.lock() = None;
        Ok(())
    }

    fn vacuum(&self) -> Result<()> {
        let connection = Connection::to_write(&self.path)?;
        self.check_setup(&connection)?;
        Ok(connection.execute_batch("ROLLBACK; VACUUM")?)
    }
}

impl Rows for Mutex<Connection> {
    fn file(&self, key: i64) -> Result<Vec<u8>> {
        let connection = self.lock().unwrap_or_else(PoisonError::into_inner);
        let mut by_key = connection.prepare_cached("SELECT file FROM features WHERE key = ?")?;
        Ok(by_key.query_one([key], |row| row.get(0))?)
    }

    fn hashes(&self) -> Result<Vec<u128>> {
        let connection = self.lock().unwrap_or_else(PoisonError::into_inner);
        let mut all = connection.prepare("SELECT provenance FROM entries ORDER BY key")?;
        Ok(all.query_map([], |row| Ok(provenance(row, 0)?.content))?.collect::<Result<_, _>>()?)
    }

    fn data(&self, key: i64) -> Result<Bytes> {
        data(&self.lock().unwrap_or_else(PoisonError::into_inner), key)
    }

    fn is_outdated(&self) -> bool {
        self.lock().unwrap_or_else(PoisonError::into_inner).is_outdated()
    }
}

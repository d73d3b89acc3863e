//! The tables of a gallery file, and how an entry is read from them and written; `docs/formats.md` describes them.

use std::sync::Arc;

use bytes::Bytes;
use rusqlite::{OptionalExtension, params};

use super::connection::Connection;
use super::home::Move;
use super::record::Body;
use super::{Addition, Item, Provenance, Record, Snapshot};
use crate::error::Result;
use crate::features::container::Container;
use crate::features::{Kind, Signature};

const SUMMARY: Container = Container { name: "gallery", magic: *b"\x89HZSUMM\n", version: 1 };

pub(super) const TABLES: &str = "
    CREATE TABLE setup (settings TEXT NOT NULL, codebook BLOB NOT NULL, attention BLOB NOT NULL);
    CREATE TABLE clock (tick INTEGER NOT NULL);
    CREATE TABLE entries (
        key INTEGER PRIMARY KEY, id BLOB NOT NULL UNIQUE, label BLOB, kind BLOB NOT NULL, provenance BLOB NOT NULL);
    CREATE INDEX entries_by_kind ON entries (kind);
    CREATE TABLE summaries (key INTEGER PRIMARY KEY, summary BLOB NOT NULL);
    CREATE TABLE features (key INTEGER PRIMARY KEY, file BLOB NOT NULL);";

/// What version 2 adds. A file of version 1 is read as it is, and gets them when it is first written.
pub(super) const LATER_TABLES: &str = "
    CREATE TABLE data (key INTEGER PRIMARY KEY, bytes BLOB NOT NULL);
    CREATE TABLE home (folder BLOB NOT NULL);";

pub(super) fn noted_home(connection: &Connection) -> Result<Option<Vec<u8>>> {
    if connection.version()? < 2 {
        return Ok(None);
    }
    Ok(connection.query_one("SELECT folder FROM home", [], |row| row.get(0)).optional()?)
}

pub(super) fn rename(connection: &Connection, moved: &Move) -> Result<()> {
    let mut all = connection.prepare("SELECT key, id FROM entries")?;
    let all = all.query_map([], |row| Ok((row.get::<_, i64>(0)?, moved.of(row.get_ref(1)?.as_blob()?))))?;
    let renamed: Vec<_> =
        all.collect::<Result<Vec<_>, _>>()?.into_iter().filter_map(|(key, id)| Some((key, id?))).collect();
    // One entry's new id may be another's old one, so all give theirs up first.
    renamed.iter().try_for_each(|(key, _)| {
        connection.prepare_cached("UPDATE entries SET id = key WHERE key = ?")?.execute([key]).map(drop)
    })?;
    for (key, id) in renamed {
        // An earlier release may have enrolled the image again after the move.
        delete(connection, &id)?;
        connection.prepare_cached("UPDATE entries SET id = ? WHERE key = ?")?.execute(params![id, key])?;
        let (record, signature) = connection.query_row_and_then(
            "SELECT key, summary FROM summaries WHERE key = ?",
            [key],
            summary,
        )?;
        let record = with_id(record, Some(id));
        connection
            .prepare_cached("UPDATE summaries SET summary = ? WHERE key = ?")?
            .execute(params![sealed(&record, record.length(), Some(&signature)), key])?;
    }
    Ok(())
}

fn with_id(mut record: Record, id: Option<Vec<u8>>) -> Record {
    if let Some(id) = id {
        Arc::make_mut(&mut record.item).id = id;
    }
    record
}

pub(super) fn data(connection: &Connection, key: i64) -> Result<Bytes> {
    if connection.version()? < 2 {
        return Ok(Bytes::new());
    }
    let mut by_key = connection.prepare_cached("SELECT bytes FROM data WHERE key = ?")?;
    Ok(by_key.query_one([key], |row| row.get::<_, Vec<u8>>(0)).optional()?.unwrap_or_default().into())
}

/// Each is one step along the index, however many entries have it.
pub(super) fn kinds(connection: &Connection) -> Result<Vec<Kind>> {
    let (mut kinds, mut last) = (Vec::new(), Vec::new());
    let mut next = connection.prepare("SELECT min(kind) FROM entries WHERE kind > ?")?;
    while let Some(kind) = next.query_one([&last], |row| row.get::<_, Option<[u8; size_of::<Kind>()]>>(0))? {
        kinds.push(bytemuck::cast(kind));
        last = kind.to_vec();
    }
    Ok(kinds)
}

/// Gives the entry's data, if the id was there.
pub(super) fn delete(connection: &Connection, id: &[u8]) -> Result<Option<Bytes>> {
    let mut entry = connection.prepare_cached("DELETE FROM entries WHERE id = ? RETURNING key")?;
    let Some(key) = entry.query_one([id], |row| row.get::<_, i64>(0)).optional()? else { return Ok(None) };
    let data = data(connection, key)?;
    for table in ["summaries", "features", "data"] {
        connection.prepare_cached(&format!("DELETE FROM {table} WHERE key = ?"))?.execute([key])?;
    }
    Ok(Some(data))
}

/// Gives the features file, which is yet to be stored.
pub(super) fn insert(connection: &Connection, key: i64, addition: &Addition) -> Result<Vec<u8>> {
    let Addition { item, features, provenance, .. } = addition;
    let record = Record::new(key, addition);
    let file = features.to_local_bytes();
    let summary = sealed(&record, file.len(), features.signature());
    let entry =
        params![key, item.id, item.label, bytemuck::bytes_of(&record.kind), bytemuck::bytes_of(provenance)];
    connection.prepare_cached("INSERT INTO entries VALUES (?, ?, ?, ?, ?)")?.execute(entry)?;
    connection.prepare_cached("INSERT INTO summaries VALUES (?, ?)")?.execute(params![key, summary])?;
    Ok(file)
}

/// The index row of an entry whose features file has this length.
fn sealed(record: &Record, length: usize, signature: Option<&Signature>) -> Vec<u8> {
    SUMMARY.seal(|summary| {
        record.write(summary, length);
        signature.into_iter().for_each(|signature| signature.write(summary));
    })
}

fn summary(row: &rusqlite::Row) -> Result<(Record, Signature)> {
    let mut file = SUMMARY.open(row.get_ref(1)?.as_blob().unwrap_or_default())?;
    let record = Record::read(&mut file, row.get(0)?, |length| Ok(Body::Row { length }))?;
    let signature = Signature::read(&mut file, record.words)?;
    file.finish().map(|_| (record, signature))
}

/// Reads the list of keys, and the index rows (the table `summaries`) of only those that are new.
pub(super) fn update(
    connection: &Connection,
    words: usize,
    old: &Snapshot,
    moved: Option<&Move>,
) -> Result<Snapshot> {
    let last = old.records.last().map_or(i64::MIN, |record| record.key);
    let mut keys = connection.prepare("SELECT key FROM entries WHERE key <= ? ORDER BY key")?;
    let keys = keys.query_map([last], |row| row.get(0))?.collect::<Result<Vec<i64>, _>>()?;
    let mut known = old.records.iter();
    // An older key that is not known means that the file was put back from a copy.
    if !keys.iter().all(|&key| known.any(|record| record.key == key)) {
        return update(connection, words, &Snapshot::default(), moved);
    }
    let kept = |record: &Record| keys.len() == old.records.len() || keys.binary_search(&record.key).is_ok();
    let mut added = connection.prepare("SELECT key, summary FROM summaries WHERE key > ? ORDER BY key")?;
    let current = |row: &rusqlite::Row| {
        let (record, signature) = summary(row)?;
        let id = moved.and_then(|moved| moved.of(&record.item.id));
        Ok((with_id(record, id), signature))
    };
    old.updated(words, kept, added.query_and_then([last], current)?)
}

pub(super) fn item(row: &rusqlite::Row, moved: Option<&Move>) -> rusqlite::Result<Arc<Item>> {
    let id: Vec<u8> = row.get(0)?;
    Ok(Arc::new(Item { id: moved.and_then(|moved| moved.of(&id)).unwrap_or(id), label: row.get(1)? }))
}

pub(super) fn provenance(row: &rusqlite::Row, column: usize) -> rusqlite::Result<Provenance> {
    row.get::<_, [u8; size_of::<Provenance>()]>(column).map(bytemuck::cast)
}

//! The tables of a gallery file, and how an entry is read from them and written; `docs/formats.md` describes them.

use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use rusqlite::{OptionalExtension, params};

use super::connection::Connection;
use super::home::Move;
use super::record::Body;
use super::{Addition, Item, Provenance, Record, Snapshot};
use crate::error::{Result, error};
use crate::features::container::Container;
use crate::features::{Kind, Signature};
use crate::runtime::memory;

/// Version 1 has the entry's signature, and version 2 leaves that to the stored index.
const SUMMARY: Container = Container { name: "gallery", magic: *b"\x89HZSUMM\n", version: 2 };
/// A trial for each record would be slow, so one stands for so many.
const RECORDS_PER_CLAIM: usize = 256;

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
    PRAGMA user_version = 2;
    CREATE TABLE data (key INTEGER PRIMARY KEY, bytes BLOB NOT NULL);
    CREATE TABLE home (folder BLOB NOT NULL);";

pub(super) fn noted_home(connection: &Connection) -> Result<Option<Vec<u8>>> {
    if connection.version()? < 2 {
        return Ok(None);
    }
    Ok(connection.query_one("SELECT folder FROM home", [], |row| row.get(0)).optional()?)
}

/// Gives an entry an id that no other has.
pub(super) fn set_id(connection: &Connection, key: i64, id: Vec<u8>) -> Result<()> {
    connection.prepare_cached("UPDATE entries SET id = ? WHERE key = ?")?.execute(params![id, key])?;
    let (record, signature) =
        connection.query_row_and_then("SELECT key, summary FROM summaries WHERE key = ?", [key], summary)?;
    let record = with_id(record, Some(id));
    connection
        .prepare_cached("UPDATE summaries SET summary = ? WHERE key = ?")?
        .execute(params![sealed(&record, record.length(), signature.as_ref()), key])?;
    Ok(())
}

/// The key of the entry that has an id after a move which is not yet written.
pub(super) fn key_after_move(connection: &Connection, id: &[u8], moved: &Move) -> Result<Option<i64>> {
    // A move keeps a file's name, which spares asking the file system about all the others.
    let name = id.rsplit(|&byte| std::path::is_separator(byte.into())).next().unwrap_or(id);
    let mut alike = connection.prepare("SELECT id, label, key FROM entries WHERE instr(id, ?)")?;
    let alike = alike
        .query_map([name], |row| Ok((item(row, Some(moved))?, row.get(2)?)))?
        .collect::<Result<Vec<_>, _>>()?;
    Ok(alike.into_iter().find_map(|(item, key)| (item.id == id).then_some(key)))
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

/// Gives the features file, which is yet to be stored.
pub(super) fn insert(connection: &Connection, key: i64, addition: &Addition) -> Result<Vec<u8>> {
    let Addition { item, features, provenance, .. } = addition;
    let record = Record::new(key, addition);
    let file = features.to_local_bytes();
    let summary = sealed(&record, file.len(), Some(features.signature().unwrap_or(&Signature::default())));
    let entry =
        params![key, item.id, item.label, bytemuck::bytes_of(&record.kind), bytemuck::bytes_of(provenance)];
    connection.prepare_cached("INSERT INTO entries VALUES (?, ?, ?, ?, ?)")?.execute(entry)?;
    connection.prepare_cached("INSERT INTO summaries VALUES (?, ?)")?.execute(params![key, summary])?;
    Ok(file)
}

/// The row in `summaries` of an entry whose features file has this length.
fn sealed(record: &Record, length: usize, signature: Option<&Signature>) -> Vec<u8> {
    Container { version: if signature.is_some() { 1 } else { 2 }, ..SUMMARY }.seal(|summary| {
        record.write(summary, length);
        signature.into_iter().for_each(|signature| signature.write(summary));
    })
}

fn summary(row: &rusqlite::Row) -> Result<(Record, Option<Signature>)> {
    let mut file = SUMMARY.open(row.get_ref(1)?.as_blob().unwrap_or_default())?;
    let record = Record::read(&mut file, row.get(0)?, |length| Ok(Body::Row { length }))?;
    let signature = (file.version < 2).then(|| Signature::read(&mut file, record.words)).transpose()?;
    file.finish().map(|_| (record, signature))
}

/// The same, under the id that the entry has after a move.
fn current(row: &rusqlite::Row, moved: Option<&Move>) -> Result<(Record, Option<Signature>)> {
    let (record, signature) = summary(row)?;
    let id = moved.and_then(|moved| moved.of(&record.item.id));
    Ok((with_id(record, id), signature))
}

/// The same for an entry that is not in the stored index.
fn waiting(row: &rusqlite::Row, moved: Option<&Move>) -> Result<(Record, Signature)> {
    let (record, signature) = current(row, moved)?;
    Ok((
        record,
        signature
            .ok_or_else(|| error!(Format, "the gallery file is corrupt: a part of its index is missing"))?,
    ))
}

pub(super) fn record(connection: &Connection, key: i64, moved: Option<&Move>) -> Result<Record> {
    let mut by_key = connection.prepare_cached("SELECT key, summary FROM summaries WHERE key = ?")?;
    let record = by_key.query_and_then([key], |row| current(row, moved))?.next();
    Ok(record.ok_or(rusqlite::Error::QueryReturnedNoRows)??.0)
}

pub(super) fn records(
    connection: &Connection,
    keys: RangeInclusive<i64>,
    moved: Option<&Move>,
) -> Result<Vec<Arc<Record>>> {
    let mut all =
        connection.prepare("SELECT key, summary FROM summaries WHERE key BETWEEN ? AND ? ORDER BY key")?;
    let mut records = Vec::new();
    for read in all.query_and_then([keys.start(), keys.end()], |row| current(row, moved))? {
        let (record, _) = read?;
        if records.len() % RECORDS_PER_CLAIM == 0 {
            let bytes = 512 + size_of_val(&*record.global) + record.code.len();
            drop(memory::claim(
                RECORDS_PER_CLAIM * bytes + 2 * size_of_val(&*records),
                "the gallery's entries",
            )?);
        }
        records.push(Arc::new(record));
    }
    Ok(records)
}

pub(super) fn file(connection: &Connection, key: i64) -> Result<Vec<u8>> {
    let mut by_key = connection.prepare_cached("SELECT file FROM features WHERE key = ?")?;
    Ok(by_key.query_one([key], |row| row.get(0))?)
}

/// How many entries have a greater key.
pub(super) fn count_after(connection: &Connection, key: i64) -> Result<usize> {
    Ok(connection
        .query_one("SELECT count(*) FROM entries WHERE key > ?", [key], |row| row.get::<_, i64>(0))?
        as usize)
}

/// The first entries after a key, at most `limit`, whose rows are left without their signatures.
pub(super) fn take_signatures(
    connection: &Connection,
    after: i64,
    limit: usize,
) -> Result<Vec<(Record, Signature)>> {
    let sizes = "SELECT total(256 + size) FROM (SELECT length(summary) AS size FROM summaries WHERE key > ? ORDER BY key LIMIT ?)";
    let bytes: f64 = connection.query_one(sizes, [after, limit as i64], |row| row.get(0))?;
    let _claim = memory::claim(bytes as usize, "the gallery's entries")?;
    let mut first =
        connection.prepare("SELECT key, summary FROM summaries WHERE key > ? ORDER BY key LIMIT ?")?;
    let entries =
        first.query_and_then([after, limit as i64], |row| waiting(row, None))?.collect::<Result<Vec<_>>>()?;
    let (last, _) = entries.last().ok_or(rusqlite::Error::QueryReturnedNoRows)?;
    // New rows lie closer together than shortened ones would.
    connection.execute("DELETE FROM summaries WHERE key > ? AND key <= ?", [after, last.key])?;
    for (record, _) in &entries {
        connection
            .prepare_cached("INSERT INTO summaries VALUES (?, ?)")?
            .execute(params![record.key, sealed(record, record.length(), None)])?;
    }
    Ok(entries)
}

/// The snapshot of the entries after a key. It reads the list of their keys, and the rows in `summaries` of only those that are new.
pub(super) fn update(
    connection: &Connection,
    after: i64,
    old: &Snapshot,
    moved: Option<&Move>,
) -> Result<Snapshot> {
    let last = old.records.last().map_or(after, |record| record.key.max(after));
    let mut keys = connection.prepare("SELECT key FROM entries WHERE key > ? AND key <= ? ORDER BY key")?;
    let keys = keys.query_map([after, last], |row| row.get(0))?.collect::<Result<Vec<i64>, _>>()?;
    let mut known = old.records.iter();
    // An older key that is not known means that the file was put back from a copy.
    if !keys.iter().all(|&key| known.any(|record| record.key == key)) {
        return update(connection, after, &Snapshot::empty(old.words())?, moved);
    }
    let kept = |record: &Record| keys.len() == old.records.len() || keys.binary_search(&record.key).is_ok();
    let mut added = connection.prepare("SELECT key, summary FROM summaries WHERE key > ? ORDER BY key")?;
    old.updated(kept, added.query_and_then([last], |row| waiting(row, moved))?)
}

pub(super) fn item(row: &rusqlite::Row, moved: Option<&Move>) -> rusqlite::Result<Arc<Item>> {
    let id: Vec<u8> = row.get(0)?;
    Ok(Arc::new(Item { id: moved.and_then(|moved| moved.of(&id)).unwrap_or(id), label: row.get(1)? }))
}

pub(super) fn provenance(row: &rusqlite::Row, column: usize) -> rusqlite::Result<Provenance> {
    row.get::<_, [u8; size_of::<Provenance>()]>(column).map(bytemuck::cast)
}

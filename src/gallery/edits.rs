//! Changes to a gallery file's entries that its stored index must follow.

use bytes::Bytes;
use rusqlite::OptionalExtension;

use super::home::Move;
use super::index::writer::Writer;
use super::tables;
use crate::error::Result;

/// Gives the entry's data, if the id was there.
pub(super) fn delete(index: &mut Writer, id: &[u8]) -> Result<Option<Bytes>> {
    let connection = index.connection;
    let mut entry = connection.prepare_cached("DELETE FROM entries WHERE id = ? RETURNING key")?;
    let Some(key) = entry.query_one([id], |row| row.get::<_, i64>(0)).optional()? else { return Ok(None) };
    let data = tables::data(connection, key)?;
    index.remove(key)?;
    for table in ["summaries", "features", "data"] {
        connection.prepare_cached(&format!("DELETE FROM {table} WHERE key = ?"))?.execute([key])?;
    }
    Ok(Some(data))
}

/// Gives each entry the id that it has after a move.
pub(super) fn rename(index: &mut Writer, moved: &Move) -> Result<()> {
    let connection = index.connection;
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
        delete(index, &id)?;
        tables::set_id(connection, key, id)?;
    }
    Ok(())
}

//! Keeps the stored index in step with the entries, inside a writer's transaction.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use rusqlite::params;

use super::super::connection::Connection;
use super::super::segment::{self, Segment};
use super::super::tables;
use super::chunks::{Appender, Drain};
use super::layout::{Layout, Removals};
use super::{Heading, Part, TABLES, VERSION, headings, removals};
use crate::error::{ErrorKind, Result};
use crate::features::Features;
use crate::index::Scorer;
use crate::index::sums::Slot;
use crate::runtime::memory;
use crate::runtime::workers::Workers;

/// So many entries wait for the index at most. Each process loads those, which takes about as long as one search.
const MAX_WAITING: usize = 1024;
/// A segment of this size has 8 MB of sums in a search, and is written in some seconds, for which other writers wait.
const MAX_ENTRIES: usize = 1 << 18;
const MAX_POSTINGS: usize = 1 << 26;

/// One transaction's changes to the index.
pub(crate) struct Writer<'a> {
    pub connection: &'a Connection,
    /// The size of the vocabulary.
    words: usize,
    /// Finds the words of an entry that is removed.
    scorer: &'a dyn Scorer,
    headings: Vec<Heading>,
    /// Of each segment that has lost an entry in this transaction, by its place.
    changed: BTreeMap<usize, Removals>,
}

impl<'a> Writer<'a> {
    pub fn new(connection: &'a Connection, words: usize, scorer: &'a dyn Scorer) -> Result<Self> {
        Ok(Self { connection, words, scorer, headings: headings(connection)?, changed: BTreeMap::new() })
    }

    /// Notes the removal of an entry whose features are still there. Its postings stay until its segment is written anew.
    pub fn remove(&mut self, key: i64) -> Result<()> {
        let place = self.headings.partition_point(|heading| heading.last_key < key);
        let Some(heading) = self.headings.get_mut(place) else { return Ok(()) };
        heading.entries = heading.entries.saturating_sub(1);
        let removals = match self.changed.entry(place) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(removals(self.connection, heading.last_key, self.words)?),
        };
        removals.keys.push(key);
        removals.frequencies.resize(self.words, 0);
        let features = match tables::file(self.connection, key).and_then(|file| Features::from_bytes(&file)) {
            // A damaged entry must be removable. Its words then count for a little longer.
            Err(error) if error.kind() == ErrorKind::Format => return Ok(()),
            features => features?,
        };
        self.scorer.prepare_entry(Workers::INLINE, &features);
        for &word in features.signature().iter().flat_map(|signature| &signature.words) {
            let count = &mut removals.frequencies[usize::from(word) % self.words];
            *count = count.saturating_add(1);
        }
        Ok(())
    }

    /// Writes anew each segment that has postings of removed entries.
    pub fn purge(&mut self) -> Result<()> {
        self.store_removals()?;
        for &heading in &self.headings {
            let part = Part::read(self.connection, self.words, heading, None)?;
            if !part.gaps.is_empty() {
                self.merge(&[part], None)?;
            }
        }
        self.headings = headings(self.connection)?;
        Ok(())
    }

    /// Ends the changes, and indexes the entries that wait if they are many.
    pub fn finish(mut self) -> Result<()> {
        self.store_removals()?;
        while self.index_waiting()? {}
        Ok(())
    }

    /// A segment that has lost a quarter of its entries is written anew.
    fn store_removals(&mut self) -> Result<()> {
        let connection = self.connection;
        for (place, mut removals) in std::mem::take(&mut self.changed) {
            let heading = self.headings[place];
            removals.keys.sort_unstable();
            connection.execute(
                "REPLACE INTO removals VALUES (?, ?)",
                params![heading.last_key, removals.to_bytes()],
            )?;
            connection.execute(
                "UPDATE segments SET entries = ? WHERE last_key = ?",
                [heading.entries as i64, heading.last_key],
            )?;
            if 3 * removals.keys.len() >= heading.entries {
                self.merge(&[Part::read(connection, self.words, heading, None)?], None)?;
            }
        }
        self.headings = headings(connection)?;
        Ok(())
    }

    /// Whether enough entries were waiting. They join the last segments, while those are at most twice as large as what they are joined
    /// to. Segments thus stay few, and an entry is rewritten only a few times.
    fn index_waiting(&self) -> Result<bool> {
        let (connection, mut headings) = (self.connection, headings(self.connection)?);
        let after = headings.last().map_or(i64::MIN, |last| last.last_key);
        if tables::count_after(connection, after)? < MAX_WAITING {
            return Ok(false);
        }
        if connection.version()? < VERSION {
            connection.execute_batch(&format!("PRAGMA user_version = {VERSION}; {TABLES}"))?;
        }
        let new =
            Segment::new(self.words, tables::take_signatures(connection, after, segment::MAX_ENTRIES)?)?;
        let (mut entries, mut postings, mut parts) = (new.records.len(), new.signs.len() / 4, Vec::new());
        while let Some(last) =
            headings.pop_if(|last| last.entries <= (2 * entries).min(MAX_ENTRIES - entries))
        {
            let part = Part::read(connection, self.words, last, None)?;
            (entries, postings) =
                (entries + last.entries, postings + part.layout.starts[self.words] as usize);
            if postings > MAX_POSTINGS {
                break;
            }
            parts.insert(0, part);
        }
        self.merge(&parts, Some(&new)).map(|()| true)
    }

    /// Replaces neighbouring segments by one, of the entries that they have left and then of the `new` ones.
    fn merge(&self, parts: &[Arc<Part>], new: Option<&Segment>) -> Result<()> {
        let (connection, mut layout, mut sources) = (self.connection, Layout::default(), Vec::new());
        let _claim =
            memory::claim(48 * parts.iter().map(|part| part.layout.keys.len()).sum::<usize>(), super::INDEX)?;
        for part in parts {
            sources.push((part, Drain::new(&part.chunks), part.renumbering(), layout.keys.len()));
            layout.keys.extend(part.keys());
            layout.words.extend(part.places().map(|place| part.layout.words[place]));
            for table in ["segments", "layouts", "removals"] {
                connection.execute(&format!("DELETE FROM {table} WHERE last_key = ?"), [part.last_key()])?;
            }
        }
        let first_new = layout.keys.len();
        for record in new.iter().flat_map(|new| &new.records) {
            layout.keys.push(record.key);
            layout.words.push(record.words.try_into().unwrap_or(u16::MAX));
        }

        let mut postings = Appender::new(connection)?;
        layout.starts.push(0);
        for word in 0..self.words {
            for (part, drain, numbers, first) in &mut sources {
                drain.take(connection, part.layout.list(word).len(), &mut |signs, slots| {
                    for (&signs, slot) in signs.iter().zip(slots.iter().copied().map(Slot::from_bytes)) {
                        if let Some(&Some(number)) = numbers.get(slot.place()) {
                            postings.push(signs, slot.moved_to(*first + number as usize));
                        }
                    }
                })?;
            }
            let (signs, slots) = new.map(|new| new.list(word)).unwrap_or_default();
            for (&signs, slot) in signs.iter().zip(slots.iter().copied().map(Slot::from_bytes)) {
                postings.push(signs, slot.moved_to(first_new + slot.place()));
            }
            postings.flush(connection, word + 1 == self.words)?;
            layout.starts.push(postings.count as u32);
        }

        let Some(&last_key) = layout.keys.last() else { return Ok(()) };
        let bytes = layout.to_bytes();
        let checksum = i64::from_le_bytes(*bytes.last_chunk().expect("a frame ends with its checksum"));
        connection.execute(
            "INSERT INTO segments VALUES (?, ?, ?, ?)",
            [last_key, layout.keys.len() as i64, postings.first_key, checksum],
        )?;
        connection.execute("INSERT INTO layouts VALUES (?, ?)", params![last_key, bytes])?;
        Ok(())
    }
}

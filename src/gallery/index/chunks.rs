//! A stored segment's postings, cut into rows of the table `postings` that each fill a page.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rusqlite::params;
use twox_hash::XxHash3_64;

use super::super::connection::{Connection, Guarded};
use crate::error::{Result, ensure, error};
use crate::index::sums::Slot;
use crate::runtime::memory;

/// With SQLite's own bytes, a chunk of so many fills one page of 4 KB, or two of 2 KB.
const POSTINGS: usize = 576;
/// Free memory is checked for so many kept chunks at a time.
const CHUNKS_PER_CHECK: usize = 256;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Chunk {
    /// Of the rest, seeded with the row's key.
    checksum: [u8; 8],
    signs: [[u8; 4]; POSTINGS],
    slots: [[u8; 3]; POSTINGS],
}

impl Chunk {
    fn checksum(&self, key: i64) -> [u8; 8] {
        XxHash3_64::oneshot_with_seed(key as u64, &bytemuck::bytes_of(self)[8..]).to_le_bytes()
    }
}

/// Is given the signs and the slots of some postings.
pub(super) type Visitor<'a> = &'a mut dyn FnMut(&[[u8; 4]], &[[u8; 3]]);

/// A segment's chunks, whose keys are consecutive.
pub(super) struct Chunks {
    first_key: i64,
    count: usize,
    /// Present if chunks stay in memory once they are read.
    kept: OnceLock<Vec<OnceLock<Box<Chunk>>>>,
    kept_count: AtomicUsize,
}

impl Chunks {
    pub fn new(first_key: i64, postings: usize) -> Self {
        Self { first_key, count: postings.div_ceil(POSTINGS), kept: OnceLock::new(), kept_count: 0.into() }
    }

    pub fn bytes(&self) -> usize {
        self.count * size_of::<Chunk>()
    }

    pub fn keep(&self) {
        self.kept.get_or_init(|| std::iter::repeat_with(OnceLock::new).take(self.count).collect());
    }

    /// Visits a range of the postings, in order.
    pub fn visit(&self, connection: &Guarded, postings: Range<usize>, visitor: Visitor) -> Result<()> {
        if postings.is_empty() {
            return Ok(());
        }
        let numbers = postings.start / POSTINGS..postings.end.div_ceil(POSTINGS);
        let mut visit = |number: usize, chunk: &Chunk| {
            let first = number * POSTINGS;
            let own = postings.start.saturating_sub(first)..POSTINGS.min(postings.end - first);
            visitor(&chunk.signs[own.clone()], &chunk.slots[own]);
        };
        let Some(kept) = self.kept.get() else { return self.read(&connection.lock(), numbers, &mut visit) };
        for number in numbers {
            if kept[number].get().is_none() {
                if self.kept_count.fetch_add(1, Relaxed).is_multiple_of(CHUNKS_PER_CHECK) {
                    memory::check(CHUNKS_PER_CHECK * size_of::<Chunk>(), super::INDEX)?;
                }
                self.read(&connection.lock(), number..number + 1, &mut |_, chunk| {
                    _ = kept[number].set(Box::new(*chunk))
                })?;
            }
            visit(number, kept[number].get().expect("it has just been read"));
        }
        Ok(())
    }

    fn key(&self, number: usize) -> i64 {
        self.first_key.saturating_add(number as i64)
    }

    fn read(
        &self,
        connection: &Connection,
        numbers: Range<usize>,
        visit: &mut dyn FnMut(usize, &Chunk),
    ) -> Result<()> {
        let mut from = connection.prepare_cached("SELECT chunk FROM postings WHERE key >= ?")?;
        let mut rows = from.query([self.key(numbers.start)])?;
        for number in numbers {
            let bytes = rows.next()?.and_then(|row| row.get_ref(0).ok()?.as_blob().ok()).unwrap_or_default();
            let chunk: &Chunk = bytemuck::try_from_bytes(bytes)
                .map_err(|_| error!(Format, "the gallery file is corrupt: a part of its index is missing"))?;
            ensure!(
                chunk.checksum == chunk.checksum(self.key(number)),
                Format,
                "the gallery file is corrupt: a checksum of its index is wrong"
            );
            visit(number, chunk);
        }
        Ok(())
    }
}

/// Reads a segment's postings from first to last and deletes them on the way, so that the segment that replaces it takes their pages.
pub(super) struct Drain<'a> {
    chunks: &'a Chunks,
    current: Box<Chunk>,
    /// How many postings have been taken.
    taken: usize,
}

impl<'a> Drain<'a> {
    pub fn new(chunks: &'a Chunks) -> Self {
        Self { chunks, current: bytemuck::zeroed_box(), taken: 0 }
    }

    /// Visits the next so many postings.
    pub fn take(&mut self, connection: &Connection, mut count: usize, visitor: Visitor) -> Result<()> {
        while count > 0 {
            let (number, start) = (self.taken / POSTINGS, self.taken % POSTINGS);
            if start == 0 {
                self.chunks.read(connection, number..number + 1, &mut |_, chunk| *self.current = *chunk)?;
                connection
                    .prepare_cached("DELETE FROM postings WHERE key = ?")?
                    .execute([self.chunks.key(number)])?;
            }
            let own = start..POSTINGS.min(start + count);
            (self.taken, count) = (self.taken + own.len(), count - own.len());
            visitor(&self.current.signs[own.clone()], &self.current.slots[own]);
        }
        Ok(())
    }
}

/// Writes a new segment's postings, after all others.
pub(super) struct Appender {
    pub first_key: i64,
    /// How many postings it has been given.
    pub count: usize,
    /// The last of these may not be full.
    waiting: Vec<Chunk>,
    next_key: i64,
}

impl Appender {
    pub fn new(connection: &Connection) -> Result<Self> {
        let first_key =
            connection.query_one("SELECT coalesce(max(key), 0) + 1 FROM postings", [], |row| row.get(0))?;
        Ok(Self { first_key, count: 0, waiting: Vec::new(), next_key: first_key })
    }

    #[inline]
    pub fn push(&mut self, signs: [u8; 4], slot: Slot) {
        let place = self.count % POSTINGS;
        if place == 0 {
            self.waiting.push(bytemuck::Zeroable::zeroed());
        }
        let chunk = self.waiting.last_mut().expect("one has been begun");
        (chunk.signs[place], chunk.slots[place]) = (signs, slot.to_bytes());
        self.count += 1;
    }

    /// Writes the chunks that are full or, at the end, all.
    pub fn flush(&mut self, connection: &Connection, is_end: bool) -> Result<()> {
        let ready = self.waiting.len().saturating_sub(usize::from(!is_end));
        for mut chunk in self.waiting.drain(..ready) {
            chunk.checksum = chunk.checksum(self.next_key);
            connection
                .prepare_cached("INSERT INTO postings VALUES (?, ?)")?
                .execute(params![self.next_key, bytemuck::bytes_of(&chunk)])?;
            self.next_key = self.next_key.saturating_add(1);
        }
        Ok(())
    }
}

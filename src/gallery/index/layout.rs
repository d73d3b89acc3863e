//! What a stored segment has beside its postings; `docs/formats.md` gives the layouts.

use std::ops::Range;

use crate::error::{Result, ensure};
use crate::features::container::Container;

const LAYOUT: Container = Container { name: "gallery", magic: *b"\x89HZLAYO\n", version: 1 };
const REMOVALS: Container = Container { name: "gallery", magic: *b"\x89HZREMO\n", version: 1 };

/// The entries that a segment was written with, and where its lists are.
#[derive(Default)]
pub(super) struct Layout {
    /// Rising.
    pub keys: Vec<i64>,
    /// How many each entry's signature has.
    pub words: Vec<u16>,
    /// For each word and one more, where its postings begin.
    pub starts: Vec<u32>,
}

impl Layout {
    /// Which of the postings are a word's.
    pub fn list(&self, word: usize) -> Range<usize> {
        self.starts[word] as usize..self.starts[word + 1] as usize
    }

    /// For each removed entry, how many of those that are `left` come before it.
    pub fn gaps(&self, removals: &Removals, left: usize) -> Result<Vec<usize>> {
        let places: Vec<_> =
            removals.keys.iter().filter_map(|key| self.keys.binary_search(key).ok()).collect();
        let fits = places.is_sorted_by(|a, b| a < b) && places.len() + left == self.keys.len();
        ensure!(fits, Format, "the gallery file is corrupt: its index does not add up");
        Ok(places.into_iter().enumerate().map(|(passed, place)| place - passed).collect())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        LAYOUT.seal(|file| {
            file.count(self.keys.len());
            file.many(&self.keys);
            file.many(&self.words);
            file.many(&self.starts);
        })
    }

    /// Under a vocabulary of so many words.
    pub fn from_bytes(bytes: &[u8], words: usize) -> Result<Self> {
        let mut file = LAYOUT.open(bytes)?;
        let count = file.count()?;
        let layout =
            Self { keys: file.many(count)?, words: file.many(count)?, starts: file.many(words + 1)? };
        file.finish()?;
        match layout.starts.is_sorted() {
            true => Ok(layout),
            false => Err(file.corrupt("its index does not add up")),
        }
    }
}

/// The entries that were removed from a segment since it was written.
#[derive(Default, PartialEq)]
pub(super) struct Removals {
    /// Rising.
    pub keys: Vec<i64>,
    /// In how many of them each word stands; empty if there are none.
    pub frequencies: Vec<u32>,
}

impl Removals {
    pub fn to_bytes(&self) -> Vec<u8> {
        REMOVALS.seal(|file| {
            file.count(self.keys.len());
            file.many(&self.keys);
            file.many(&self.frequencies);
        })
    }

    /// Under a vocabulary of so many words.
    pub fn from_bytes(bytes: &[u8], words: usize) -> Result<Self> {
        let mut file = REMOVALS.open(bytes)?;
        let count = file.count()?;
        let removals = Self { keys: file.many(count)?, frequencies: file.many(words)? };
        file.finish().map(|_| removals)
    }
}

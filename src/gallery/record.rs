//! One entry of a gallery, and its stored form; `docs/formats.md` gives the layout.

use std::fmt::{self, Display};
use std::sync::Arc;

use bytes::Bytes;

use crate::error::{Result, ensure};
use crate::features::container::{Reader, Writer};
use crate::features::{Features, Kind};

/// The most bytes in an id or a label. Any path fits.
pub const MAX_TEXT_BYTES: usize = 4096;

/// The most bytes of a caller's own data with one entry.
pub const MAX_DATA_BYTES: usize = 1 << 20;

/// What the caller calls an entry. Both are bytes without a NUL, in any encoding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    /// Unique within a gallery.
    pub id: Vec<u8>,
    /// Its class, for evaluation and recognition.
    pub label: Option<Vec<u8>>,
}

impl Item {
    pub(crate) fn check(&self) -> Result<()> {
        ensure!(!self.id.is_empty(), Argument, "the id is empty");
        for (name, text) in [("id", &self.id[..]), ("label", self.label.as_deref().unwrap_or_default())] {
            let length = text.len();
            ensure!(
                length <= MAX_TEXT_BYTES,
                Limit,
                "the {name} has {length} bytes, past the limit of {MAX_TEXT_BYTES}"
            );
            ensure!(!text.contains(&0), Argument, "the {name} holds a NUL");
        }
        Ok(())
    }
}

impl Display for Item {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "the id {:?}", String::from_utf8_lossy(&self.id))
    }
}

/// Hashes that tell whether an entry's source has changed; 0 where unknown.
#[derive(Clone, Copy, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Provenance {
    pub content: u128,
    /// Of a file's identity, size and times.
    pub stamp: u128,
}

pub(crate) struct Addition {
    pub item: Arc<Item>,
    pub features: Arc<Features>,
    pub provenance: Provenance,
    /// With `None`, the entry keeps the data of the one that it replaces.
    pub data: Option<Bytes>,
}

/// Where an entry's local features are.
pub(super) enum Body {
    Held(Arc<Features>),
    /// A features file inside a flat image.
    File(Bytes),
    /// A features file of this length, in the database.
    #[cfg_attr(not(feature = "store"), expect(dead_code))]
    Row {
        length: usize,
    },
}

/// What a search needs of an entry, beside its postings and its features.
pub(crate) struct Record {
    /// Rises with the order of enrolment, and is never used again.
    pub(super) key: i64,
    pub item: Arc<Item>,
    pub(super) kind: Kind,
    /// How many its signature has.
    pub(super) words: usize,
    pub(super) global: Vec<f32>,
    pub(super) code: Vec<u8>,
    pub(super) body: Body,
    /// The caller's bytes and the hash of its source, unless the database holds them.
    pub(super) data: Bytes,
    pub(super) hash: u128,
}

impl Record {
    pub(super) fn new(key: i64, Addition { item, features, data, provenance }: &Addition) -> Self {
        let kind = features.kind();
        let words = features.signature().map_or(0, |signature| signature.words.len());
        Self {
            key,
            item: item.clone(),
            kind,
            words,
            global: features.global.clone(),
            code: features.code().to_vec(),
            body: Body::Held(features.clone()),
            data: data.clone().unwrap_or_default(),
            hash: provenance.content,
        }
    }

    /// Its local features. `row` reads the file of a key from the database.
    pub(super) fn features(&self, row: impl FnOnce(i64) -> Result<Vec<u8>>) -> Result<Arc<Features>> {
        if let Body::Held(features) = &self.body {
            return Ok(features.clone());
        }
        let local = self.file(row).and_then(|file| Features::from_bytes(&file));
        Ok(Features { global: self.global.clone(), ..local.map_err(|error| error.about(&self.item))? }.into())
    }

    /// Those features as a file, without what the record and the postings hold.
    pub(super) fn file(&self, row: impl FnOnce(i64) -> Result<Vec<u8>>) -> Result<Bytes> {
        match &self.body {
            Body::Held(features) => Ok(features.to_local_bytes().into()),
            Body::File(bytes) => Ok(bytes.clone()),
            Body::Row { .. } => row(self.key).map(Into::into),
        }
    }

    /// The length of its features file.
    pub(super) fn length(&self) -> usize {
        match &self.body {
            Body::Held(features) => features.local_file_length(),
            Body::File(bytes) => bytes.len(),
            Body::Row { length } => *length,
        }
    }

    pub(super) fn write(&self, file: &mut Writer, length: usize) {
        file.text(&self.item.id);
        file.one(u8::from(self.item.label.is_some()));
        self.item.label.iter().for_each(|label| file.text(label));
        file.one(self.kind);
        file.count(self.words);
        file.count(length);
        file.many(&self.global);
        if self.kind.has_code() {
            file.text(&self.code);
        }
    }

    /// `body` finds the features file from its length.
    pub(super) fn read(
        file: &mut Reader,
        key: i64,
        body: impl FnOnce(usize) -> Result<Body>,
    ) -> Result<Self> {
        let id = file.text()?.to_vec();
        let label = (file.one::<u8>()? != 0).then(|| file.text().map(<[u8]>::to_vec)).transpose()?;
        let item = Item { id, label };
        let kind = file.one::<Kind>()?;
        let words = file.count()?;
        let length = file.count()?;
        item.check().map_err(|cause| file.corrupt(cause))?;
        let global = file.many(kind.global as usize)?;
        let code = if kind.has_code() { file.text()?.to_vec() } else { Vec::new() };
        Ok(Self {
            key,
            item: Arc::new(item),
            kind,
            words,
            global,
            code,
            body: body(length)?,
            data: Bytes::new(),
            hash: 0,
        })
    }
}

//! What a file holds, told by its content.

use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::path::Path;

use crate::error::Result;
use crate::features::container::SUMMARY_CODEBOOK_MAGIC;
use crate::features::{Features, read_datum};
use crate::gallery::flat;
use crate::index::{Codebook, Whitening};
use crate::runtime::files::OpenFile;

/// The kinds of file that the library reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileKind {
    /// A gallery file, or any other SQLite database.
    Gallery,
    /// A gallery as one flat file.
    Export,
    /// One image's features.
    Features,
    /// DELF's local features.
    Delf,
    /// DELG's global descriptor.
    DelfGlobal,
    /// A codebook of any kind.
    Codebook,
    /// A trained head.
    Head,
    /// The state of an unfinished training.
    Checkpoint,
    /// The picture of a pair, as this library draws it.
    Picture,
    /// Any other image.
    Image,
    /// A file of no bytes.
    Empty,
    /// None of the above.
    Unknown,
}

impl FileKind {
    /// The kind of the file at a path. Only DELF's files, which have no header, are read whole.
    pub fn of(path: &Path) -> Result<Self> {
        // SQLite looks first: closing a descriptor of our own would drop the locks that other threads hold.
        #[cfg(feature = "store")]
        if crate::gallery::is_database(path) {
            return Ok(Self::Gallery);
        }
        let file = OpenFile::new(path)?;
        let is_named = |extension| has_extension(path, extension);
        Ok(match Self::of_head(&file.head()?) {
            Self::Unknown if is_delf(path) && Features::from_delf(&file.read()?, &[]).is_ok() => Self::Delf,
            Self::Unknown if is_named("delg_global") && read_datum(&file.read()?).is_ok() => Self::DelfGlobal,
            kind => kind,
        })
    }

    /// The kind of a file that begins with these bytes.
    pub(super) fn of_head(head: &[u8]) -> Self {
        let holds = |text: &str| head.windows(text.len()).any(|window| window == text.as_bytes());
        let is_tensors = head.get(8) == Some(&b'{');
        match head {
            [] => Self::Empty,
            _ if head.starts_with(b"SQLite format 3\0") => Self::Gallery,
            _ if flat::is_file(head) => Self::Export,
            _ if Features::is_file(head) => Self::Features,
            _ if Codebook::is_file(head)
                || Whitening::is_file(head)
                || head.starts_with(&SUMMARY_CODEBOOK_MAGIC) =>
            {
                Self::Codebook
            }
            _ if is_tensors && holds("\"hz-rerank head\"") => Self::Head,
            _ if is_tensors && holds("\"hz-rerank checkpoint\"") => Self::Checkpoint,
            #[cfg(feature = "codecs")]
            _ if head.starts_with(b"\x89PNG") && holds(&crate::draw::PNG_MARK.join("\0")) => Self::Picture,
            #[cfg(feature = "codecs")]
            _ if crate::image::Codec::of(head).is_ok() => Self::Image,
            _ => Self::Unknown,
        }
    }
}

impl Display for FileKind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Gallery => "a gallery file",
            Self::Export => "a gallery export",
            Self::Features => "a features file",
            Self::Delf => "a DELF file",
            Self::DelfGlobal => "a DELG global descriptor",
            Self::Codebook => "a codebook",
            Self::Head => "a head",
            Self::Checkpoint => "a checkpoint",
            Self::Picture => "a match picture",
            Self::Image => "an image",
            Self::Empty => "an empty file",
            Self::Unknown => "a file of another kind",
        })
    }
}

/// DELF's files have no header, so their names tell what they are.
pub(super) fn is_delf(path: &Path) -> bool {
    has_extension(path, "delf") || has_extension(path, "delg_local")
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own: &OsStr| own.eq_ignore_ascii_case(extension))
}

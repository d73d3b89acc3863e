//! Telling a bad file by as little of it as will do.

use super::kinds::FileKind;
use crate::error::{Result, error};
use crate::features::Features;
use crate::image::{Image, Source};
use crate::runtime::files::OpenFile;

/// How closely entries are looked at. Each level costs more than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub enum Scrutiny {
    /// A file must open, and begin as an image or a whole features file does.
    Header,
    /// A file that does not end as a whole one does must also decode.
    Ending,
    /// Every entry must decode.
    Content,
}

/// Refuses a file that is neither an image nor features, without reading more than its first bytes.
pub(super) fn check_header(file: &OpenFile) -> Result<()> {
    file.check_length()?;
    check_start(&file.head()?, file.length())
}

pub(super) fn check_start(bytes: &[u8], length: u64) -> Result<()> {
    let head = &bytes[..bytes.len().min(512)];
    match FileKind::of_head(head) {
        FileKind::Features => Features::check_header(head, length),
        FileKind::Image | FileKind::Picture => Ok(()),
        // The decoder has the words for why it is no image.
        FileKind::Empty | FileKind::Unknown => check_content(head),
        kind => Err(error!(Format, "it is {kind}, and neither a features file nor an image")),
    }
}

pub(super) fn check_content(bytes: &[u8]) -> Result<()> {
    match Features::is_file(bytes) {
        true => Features::from_bytes(bytes).map(drop),
        false => Image::from(Source::Encoded(bytes)).check(),
    }
}

#[cfg(feature = "codecs")]
pub(super) fn may_be_truncated(file: &OpenFile) -> Result<bool> {
    let tail = file.tail()?;
    Ok(crate::image::Codec::of(&file.head()?).is_ok_and(|codec| !codec.is_ended_by(&tail)))
}

#[cfg(not(feature = "codecs"))]
pub(super) fn may_be_truncated(_: &OpenFile) -> Result<bool> {
    Ok(false)
}

//! What a query or gallery entry can be, and the hash of its content.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

use twox_hash::XxHash3_128;

use crate::error::Error;
use crate::features::Features;
use crate::image::{Image, Source};

#[derive(Clone, Debug)]
pub enum Entry<'a> {
    /// An image file, a features file, or a DELF file.
    Path(&'a Path),
    Image(Image<'a>),
    Features(Arc<Features>),
}

impl Entry<'_> {
    /// Names the entry in an error: by `name`, and by its path if it has one.
    pub(super) fn blame(&self, name: impl std::fmt::Display, error: Error) -> Error {
        match self {
            Self::Path(path) => error.about(format_args!("{name} ({})", path.display())),
            _ => error.about(name),
        }
    }
}

pub(super) fn delf_hash(local: &[u8], global: &[u8]) -> u128 {
    XxHash3_128::oneshot_with_seed(XxHash3_128::oneshot(global) as u64, local)
}

/// A hash of everything that an image's features depend on.
pub(super) fn content_hash(image: &Image) -> u128 {
    let mut layout = DefaultHasher::new();
    (image.quarter_turns, image.region).hash(&mut layout);
    match image.source {
        Source::Encoded(bytes) => XxHash3_128::oneshot_with_seed(layout.finish(), bytes),
        Source::Pixels(pixels) => {
            (pixels.format, pixels.width, pixels.height).hash(&mut layout);
            let mut hasher = XxHash3_128::with_seed(layout.finish());
            pixels.runs().chain(pixels.chroma_rows()).for_each(|run| hasher.write(run));
            hasher.finish_128()
        }
    }
}

//! What a query or gallery entry can be, and the hash of its content.

use std::path::Path;
use std::sync::Arc;

use twox_hash::{XxHash3_64, XxHash3_128};

use crate::error::Error;
use crate::features::Features;
use crate::image::{Image, Region, Source};

/// A query, or an image of a gallery.
#[derive(Clone, Debug)]
pub enum Entry<'a> {
    /// An image file, a features file, or a DELF file.
    Path(&'a Path),
    /// Encoded bytes or pixels in memory.
    Image(Image<'a>),
    /// Features that were extracted before, or made from a caller's arrays.
    Features(Arc<Features>),
}

impl Entry<'_> {
    /// Names the entry in an error: by `name`, and by its path if it has one.
    pub(super) fn blame(&self, name: impl std::fmt::Display, error: Error) -> Error {
        match self {
            Self::Path(path) => error.about_file(name, path),
            _ => error.about(name),
        }
    }
}

pub(super) fn delf_hash(local: &[u8], global: &[u8]) -> u128 {
    XxHash3_128::oneshot_with_seed(XxHash3_128::oneshot(global) as u64, local)
}

/// The seed of a whole file's hash. Galleries store such hashes, so it never changes.
const FILE_SEED: u64 = 0x66B1_B52B_4F6E_F1C4;

/// A hash of everything that an image's features depend on.
pub(super) fn content_hash(image: &Image) -> u128 {
    let mixed = |seed, values: &[u32]| XxHash3_64::oneshot_with_seed(seed, bytemuck::cast_slice(values));
    let Region { x, y, width, height } = image.region.unwrap_or_default();
    let seed = match [image.quarter_turns.into(), x, y, width, height] {
        [0, 0, 0, 0, 0] => FILE_SEED,
        view => mixed(FILE_SEED, &view),
    };
    match image.source {
        Source::Encoded(bytes) => XxHash3_128::oneshot_with_seed(seed, bytes),
        Source::Pixels(pixels) => {
            let layout = [pixels.format as u32, pixels.width as u32, pixels.height as u32];
            let mut hasher = XxHash3_128::with_seed(mixed(seed, &layout));
            pixels.runs().chain(pixels.chroma_rows()).for_each(|run| hasher.write(run));
            hasher.finish_128()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::{PixelFormat, Pixels};

    /// The values are those of the xxhash reference library.
    #[test]
    fn hashes_that_galleries_store_are_fixed() {
        assert_eq!(content_hash(&Source::Encoded(b"abc").into()), 0xf2e8228dce722e08e0178009afdb490b);
        let pixels = Pixels::new(PixelFormat::Rgb, 1, 1, 0, b"abc").unwrap();
        assert_eq!(content_hash(&Source::Pixels(pixels).into()), 0xd9046a0e2756f946e9183f69837a5b6c);
    }
}

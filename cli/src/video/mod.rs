//! The frames of a video file, a pipe or a camera.

#[cfg(feature = "opencv")]
mod capture;
mod raw;

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result};
use hz_rerank::image::Image;

use crate::output::Name;

/// Anything that has frames.
pub trait Video {
    /// The next frame, and its time in seconds from the start.
    fn next(&mut self) -> Result<Option<(Image<'_>, f64)>>;
}

fn camera_of(source: &Path) -> Option<&str> {
    source.to_str()?.strip_prefix("camera:")
}

/// Whether a query is a video and not an image.
pub fn is_named_by(query: &Path) -> bool {
    const EXTENSIONS: [&str; 11] =
        ["avi", "flv", "m4v", "mkv", "mov", "mp4", "mpg", "ts", "webm", "wmv", "y4m"];
    let has_extension =
        query.extension().is_some_and(|own| EXTENSIONS.iter().any(|kind| own.eq_ignore_ascii_case(kind)));
    query == "-" || camera_of(query).is_some() || has_extension && !query.is_dir()
}

/// `-` is standard input.
pub fn open(source: &Path) -> Result<Box<dyn Video>> {
    let open = || -> Result<Box<dyn Video>> {
        if camera_of(source).is_some() {
            return other(source);
        }
        let input: Box<dyn Read> =
            if source == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(source)?) };
        let mut input = BufReader::new(input);
        // What has been read of a pipe cannot be read again.
        match source.is_file() && !input.fill_buf()?.starts_with(raw::MAGIC) {
            true => other(source),
            false => Ok(Box::new(raw::Raw::new(input)?)),
        }
    };
    open().with_context(|| Name::of(source))
}

#[cfg(feature = "opencv")]
fn other(source: &Path) -> Result<Box<dyn Video>> {
    Ok(Box::new(capture::Capture::new(source)?))
}

#[cfg(not(feature = "opencv"))]
fn other(_: &Path) -> Result<Box<dyn Video>> {
    anyhow::bail!("{}, or build hz with --features opencv", raw::NOT_Y4M)
}

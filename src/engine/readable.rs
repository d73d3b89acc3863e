//! Finding the bad files of a call before its work begins, and naming all of them at once.

use std::sync::Arc;

use super::kinds::{FileKind, is_delf};
use super::resolve::Resolver;
use super::{Engine, Entry, delf};
use crate::error::{Error, ErrorKind, Result, error};
use crate::features::Features;
use crate::files::OpenFile;
use crate::image::{Image, Source};
use crate::workers::Workers;

/// An error names at most so many entries, and counts the rest.
const MAX_NAMED: usize = 1000;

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

/// An entry, with the name and the index of its place in a call.
#[derive(Clone, Copy)]
pub(super) struct Placed<'a> {
    pub array: &'a str,
    pub index: usize,
    pub entry: &'a Entry<'a>,
}

pub(super) fn placed<'a>(array: &'a str, entries: &'a [Entry]) -> impl Iterator<Item = Placed<'a>> {
    entries.iter().enumerate().map(move |(index, entry)| Placed { array, index, entry })
}

impl Placed<'_> {
    pub fn blame(self, error: Error) -> Error {
        self.entry.blame(format_args!("{}[{}]", self.array, self.index), error)
    }
}

/// For each entry, its features if the cache has them.
pub(super) type Cached = Vec<Option<Arc<Features>>>;

impl Engine {
    /// An error that names every entry that cannot be read, as an element of the array that is named with it.
    pub fn check_readable(&self, arrays: &[(&str, &[Entry])], scrutiny: Scrutiny) -> Result<()> {
        let entries: Vec<_> = arrays.iter().flat_map(|(name, entries)| placed(name, entries)).collect();
        self.pool.run(|workers| check(workers, &Resolver::new(self), &entries, scrutiny).map(drop))
    }
}

/// Runs a job once its entries' headers are found sound. If a file still stops it, the others are looked at too.
pub(super) fn with_readable<'a, T>(
    workers: Workers,
    resolver: &Resolver,
    entries: impl Iterator<Item = Placed<'a>>,
    job: impl FnOnce(Cached) -> Result<T>,
) -> Result<T> {
    let entries: Vec<_> = entries.collect();
    let _claim = crate::memory::claim_if_large(256 * entries.len(), "the entries")?;
    job(check(workers, resolver, &entries, Scrutiny::Header)?).or_else(|error| {
        if error.kind() == ErrorKind::Format && !error.is_general() && entries.len() > 1 {
            check(workers, resolver, &entries, Scrutiny::Content)?;
        }
        Err(error)
    })
}

fn check(workers: Workers, resolver: &Resolver, entries: &[Placed], scrutiny: Scrutiny) -> Result<Cached> {
    // Features and pixels cannot be bad files, and are not worth waking a thread for.
    let is_file = |placed: &Placed| match placed.entry {
        Entry::Image(image) => matches!(image.source, Source::Encoded(_)),
        entry => matches!(entry, Entry::Path(_)),
    };
    if !entries.iter().any(is_file) {
        return Ok(vec![None; entries.len()]);
    }
    let outcomes = workers.try_map(entries, |placed| {
        Ok(examine(resolver, placed.entry, scrutiny).map_err(|error| placed.blame(error)))
    })?;
    let failures: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    match failures[..] {
        [] => Ok(outcomes.into_iter().flatten().collect()),
        // The call fails anyway, so the truncated files are worth finding now.
        [first, ..] if scrutiny == Scrutiny::Header => {
            check(workers, resolver, entries, Scrutiny::Ending).and(Err(first.clone()))
        }
        [only] => Err(only.clone()),
        [first, ..] => {
            let mut lines: Vec<_> = failures.iter().take(MAX_NAMED).map(ToString::to_string).collect();
            lines.extend(
                (failures.len() > MAX_NAMED).then(|| format!("and {} more", failures.len() - MAX_NAMED)),
            );
            let count = failures.len();
            Err(Error::new(
                first.kind(),
                format_args!("{count} entries cannot be read:\n{}", lines.join("\n")),
            ))
        }
    }
}

fn examine(resolver: &Resolver, entry: &Entry, scrutiny: Scrutiny) -> Result<Option<Arc<Features>>> {
    match entry {
        Entry::Path(path) if is_delf(path) && scrutiny == Scrutiny::Header => _ = OpenFile::new(path)?,
        Entry::Path(path) if is_delf(path) => {
            let [local, global] = delf::read(path)?;
            Features::from_delf(&local, &global)?;
        }
        Entry::Path(path) => {
            let file = OpenFile::new(path)?;
            if let Some(features) = resolver.cached(&file) {
                return Ok(Some(features));
            }
            check_header(&file)?;
            if scrutiny == Scrutiny::Content || scrutiny == Scrutiny::Ending && may_be_truncated(&file)? {
                check_content(&file.read()?)?;
            }
        }
        Entry::Image(Image { source: Source::Encoded(bytes), .. }) => match scrutiny {
            Scrutiny::Header => check_start(bytes, bytes.len() as u64)?,
            _ => check_content(bytes)?,
        },
        Entry::Image(_) | Entry::Features(_) => {}
    }
    Ok(None)
}

/// Refuses a file that is neither an image nor features, without reading more than its first bytes.
pub(super) fn check_header(file: &OpenFile) -> Result<()> {
    file.check_length()?;
    check_start(&file.head()?, file.length())
}

fn check_start(bytes: &[u8], length: u64) -> Result<()> {
    let head = &bytes[..bytes.len().min(512)];
    match FileKind::of_head(head) {
        FileKind::Features => Features::check_header(head, length),
        FileKind::Image | FileKind::Picture => Ok(()),
        // The decoder has the words for why it is no image.
        FileKind::Empty | FileKind::Unknown => check_content(head),
        kind => Err(error!(Format, "it is {kind}, and neither a features file nor an image")),
    }
}

fn check_content(bytes: &[u8]) -> Result<()> {
    match Features::is_file(bytes) {
        true => Features::from_bytes(bytes).map(drop),
        false => Image::from(Source::Encoded(bytes)).check(),
    }
}

#[cfg(feature = "codecs")]
fn may_be_truncated(file: &OpenFile) -> Result<bool> {
    let tail = file.tail()?;
    Ok(crate::image::Codec::of(&file.head()?).is_ok_and(|codec| !codec.is_ended_by(&tail)))
}

#[cfg(not(feature = "codecs"))]
fn may_be_truncated(_: &OpenFile) -> Result<bool> {
    Ok(false)
}

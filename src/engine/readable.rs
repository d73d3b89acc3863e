//! Finding the bad files of a call before its work begins, and naming all of them at once.

use super::batch::each;
use super::headers::{Scrutiny, check_content, check_header, check_start, may_be_truncated};
use super::kinds::is_delf;
use super::resolve::Resolver;
use super::{Engine, Entry, delf};
use crate::error::{Error, ErrorKind, Result};
use crate::features::{Features, Listed};
use crate::image::{Image, Source};
use crate::runtime::files::OpenFile;
use crate::runtime::workers::Workers;

/// An error names at most so many entries, and counts the rest.
const MAX_NAMED: usize = 1000;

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

/// For each entry, what the cache has of it.
pub(super) type Cached = Vec<Option<Listed>>;

impl Engine {
    /// An error that names every entry that cannot be read, as an element of the array that is named with it.
    pub fn check_readable(&self, arrays: &[(&str, &[Entry])], scrutiny: Scrutiny) -> Result<()> {
        let entries: Vec<_> = arrays.iter().flat_map(|(name, entries)| placed(name, entries)).collect();
        self.pool.run(|workers| check(workers, &Resolver::new(self), &entries, scrutiny).map(drop))
    }

    /// Runs a job for each entry of the array `name`, with its index, once all are found readable.
    pub(super) fn each_entry<T: Send>(
        &self,
        name: &str,
        entries: &[Entry],
        job: impl Fn(Workers, &Resolver, usize, &Entry) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.pool.run(|workers| {
            let resolver = Resolver::new(self);
            with_readable(workers, &resolver, placed(name, entries), |_| {
                each(workers, name, entries, |workers, index, entry| job(workers, &resolver, index, entry))
            })
        })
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
    let _claim = crate::runtime::memory::claim_if_large(256 * entries.len(), "the entries")?;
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

fn examine(resolver: &Resolver, entry: &Entry, scrutiny: Scrutiny) -> Result<Option<Listed>> {
    match entry {
        Entry::Path(path) if is_delf(path) && scrutiny == Scrutiny::Header => _ = OpenFile::new(path)?,
        Entry::Path(path) if is_delf(path) => {
            let [local, global] = delf::read(path)?;
            Features::from_delf(&local, &global)?;
        }
        Entry::Path(path) => {
            let file = OpenFile::new(path)?;
            if let Some(listed) = resolver.cached(&file) {
                return Ok(Some(listed));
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

//! A job for each of many entries.

use super::Entry;
use crate::error::Result;
use crate::workers::Workers;

/// Runs a job for each item. An error that is not the fault of an item, as a model that cannot be had, ends all.
pub(super) fn each_readable<I: Send, T: Send>(
    workers: Workers,
    items: impl IntoIterator<Item = I, IntoIter: ExactSizeIterator>,
    progress: impl Fn() + Sync,
    job: impl Fn(Workers, I) -> Result<T> + Sync,
) -> Result<Vec<Result<T>>> {
    let items = items.into_iter();
    let inner = workers.within(items.len());
    workers.try_map(items, |item| match (job(inner, item), progress()).0 {
        Err(error) if error.is_general() => Err(error),
        result => Ok(result),
    })
}

/// Runs a job for each entry of the array `name`, and names the entry in its error.
pub(super) fn each<T: Send>(
    workers: Workers,
    name: &str,
    entries: &[Entry],
    job: impl Fn(Workers, usize, &Entry) -> Result<T> + Send + Sync,
) -> Result<Vec<T>> {
    workers.try_map(entries.iter().enumerate(), |(index, entry)| {
        job(workers.within(entries.len()), index, entry)
            .map_err(|error| entry.blame(format_args!("{name}[{index}]"), error))
    })
}

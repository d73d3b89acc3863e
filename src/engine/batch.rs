//! A job for each of many entries.

use super::resolve::Resolver;
use super::{Engine, Entry};
use crate::error::Result;
use crate::runtime::workers::Workers;

/// Runs a job for each item. An error that is not the fault of an item, as a model that cannot be had, ends all.
pub(super) fn each_readable<I: Sync, T: Send>(
    engine: &Engine,
    items: &[I],
    progress: impl Fn() + Sync,
    job: impl Fn(Workers, &Resolver, &I) -> Result<T> + Sync,
) -> Result<Vec<Result<T>>> {
    engine.pool.run(|workers| {
        let resolver = Resolver::new(engine);
        workers.try_map(items, |item| {
            let result = job(workers.within(items.len()), &resolver, item);
            progress();
            match result {
                Err(error) if error.is_general() => Err(error),
                result => Ok(result),
            }
        })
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

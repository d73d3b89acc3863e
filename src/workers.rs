//! The one way into rayon: inline at one thread, and a fresh pool after a fork.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::JoinHandle;

use rayon::prelude::*;

use crate::error::{Result, error};
use crate::interrupt::Watch;
use crate::process::PerProcess;

pub(crate) const THREAD_NAME: &str = "hz-rerank";

/// A handle's threads, started by the first call that needs them.
pub(crate) struct Pool {
    threads: usize,
    started: PerProcess<OnceLock<Result<Started>>>,
}

/// Fields drop in order: the pool tells its threads to end, and then they are waited for.
struct Started {
    pool: rayon::ThreadPool,
    _threads: Joined,
}

struct Joined(Vec<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|thread| _ = thread.join());
    }
}

impl Started {
    fn new(threads: usize) -> Result<Self> {
        let mut joined = Joined(Vec::new());
        let builder = rayon::ThreadPoolBuilder::new().num_threads(threads).spawn_handler(|worker| {
            joined.0.push(std::thread::Builder::new().name(THREAD_NAME.into()).spawn(|| worker.run())?);
            Ok(())
        });
        let pool =
            builder.build().map_err(|cause| error!(Internal, "cannot start {threads} threads: {cause}"))?;
        Ok(Self { pool, _threads: joined })
    }
}

impl Pool {
    pub fn new(threads: usize) -> Self {
        Self { threads, started: PerProcess::new(OnceLock::new()) }
    }

    /// Runs one whole call inside the pool, so that its steps hand work over without waking threads.
    pub fn run<T: Send>(&self, job: impl FnOnce(Workers) -> Result<T> + Send) -> Result<T> {
        let workers @ Workers { threads, .. } = Workers { threads: self.threads, watch: Watch::start() };
        workers.check()?;
        if threads == 1 {
            return job(workers);
        }
        let started = self.started.get(|_| OnceLock::new()).get_or_init(|| Started::new(threads));
        started.as_ref().map_err(Clone::clone)?.pool.install(|| job(workers))
    }
}

/// The right to spread work over a pool's threads. Results always come in the order of the items.
#[derive(Clone, Copy)]
pub(crate) struct Workers {
    threads: usize,
    watch: Watch,
}

impl Workers {
    pub const INLINE: Self = Self { threads: 1, watch: Watch::NEVER };

    /// An error if the call is to end.
    pub fn check(self) -> Result<()> {
        self.watch.check()
    }

    /// The workers for the steps inside each of `items` jobs. Many jobs fill the threads by themselves,
    /// and a thread that waited on an inner step would take up a further job and its memory.
    pub fn within(self, items: usize) -> Self {
        if items >= 4 * self.threads { Self { threads: 1, ..self } } else { self }
    }

    #[cfg(feature = "network")]
    pub fn threads(self) -> usize {
        self.threads
    }

    /// The size of the pieces in which to hand out `length` units of even work.
    pub fn share(self, length: usize, at_least: usize) -> usize {
        let pieces = if self.threads == 1 { 1 } else { 4 * self.threads };
        length.div_ceil(pieces).max(at_least)
    }

    pub fn join<A: Send, B: Send>(
        self,
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        if self.threads == 1 { (a(), b()) } else { rayon::join(a, b) }
    }

    pub fn map<I: Send, T: Send>(
        self,
        items: impl IntoIterator<Item = I>,
        job: impl Fn(I) -> T + Send + Sync,
    ) -> Vec<T> {
        if self.threads == 1 {
            return items.into_iter().map(job).collect();
        }
        let items: Vec<I> = items.into_iter().collect();
        let longest_run = (items.len() / (64 * self.threads)).max(1);
        items.into_par_iter().with_max_len(longest_run).map(job).collect()
    }

    /// Like [`map`](Self::map), but gives the error of the first item that fails and skips later ones.
    /// It is here that a call can be interrupted.
    pub fn try_map<I: Send, T: Send>(
        self,
        items: impl IntoIterator<Item = I>,
        job: impl Fn(I) -> Result<T> + Send + Sync,
    ) -> Result<Vec<T>> {
        let first_failure = AtomicUsize::new(usize::MAX);
        let results = self.map(items.into_iter().enumerate(), |(index, item)| {
            (index < first_failure.load(Ordering::Relaxed)).then(|| {
                self.check()
                    .and_then(|()| job(item))
                    .inspect_err(|_| _ = first_failure.fetch_min(index, Ordering::Relaxed))
            })
        });
        results.into_iter().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_failure_is_reported_on_any_number_of_threads() {
        for threads in [1, 8] {
            let job = |i: usize| if i % 100 == 37 { Err(error!(Argument, "{i}")) } else { Ok(i) };
            let result = Pool::new(threads).run(|workers| workers.try_map(0..1000, job));
            assert_eq!(result.unwrap_err().to_string(), "37");
        }
    }
}

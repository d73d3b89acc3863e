//! The one way into rayon: inline at one thread, and a fresh pool after a fork.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread::JoinHandle;

use crate::error::{Result, error};
use crate::runtime::interrupt::Watch;
use crate::runtime::process::PerProcess;

pub(crate) const THREAD_NAME: &str = "hz-rerank";

/// Jobs reach rayon without their types, so that its code stands once in the library and not once for each caller.
type Job<'a> = &'a mut (dyn FnMut() + Send);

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
        let workers = Workers { threads: self.threads, watch: Watch::start() };
        workers.check()?;
        let (mut job, mut result) = (Some(job), None);
        self.enter(&mut || result = job.take().map(|job| job(workers)))?;
        result.expect("the job has run")
    }

    #[inline(never)]
    fn enter(&self, job: Job) -> Result<()> {
        if self.threads == 1 {
            job();
        } else {
            let started = self.started.get(|_| OnceLock::new()).get_or_init(|| Started::new(self.threads));
            started.as_ref().map_err(Clone::clone)?.pool.install(job);
        }
        Ok(())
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

    pub fn threads(self) -> usize {
        self.threads
    }

    /// The size of the pieces in which to hand out `length` units of even work.
    pub fn share(self, length: usize, at_least: usize) -> usize {
        let pieces = if self.threads() == 1 { 1 } else { 4 * self.threads() };
        length.div_ceil(pieces).max(at_least)
    }

    pub fn join<A: Send, B: Send>(
        self,
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        let mut a = Some(a);
        let mut b = Some(b);
        let mut first = None;
        let mut second = None;
        self.both(&mut || first = a.take().map(|a| a()), &mut || second = b.take().map(|b| b()));
        first.zip(second).expect("both have run")
    }

    #[inline(never)]
    fn both(self, a: Job, b: Job) {
        if self.threads == 1 {
            (a(), b())
        } else {
            rayon::join(a, b)
        };
    }

    /// Halves the range until no more than `run` indices are left.
    #[inline(never)]
    fn spread(self, Range { start, end }: Range<usize>, run: usize, job: &(dyn Fn(usize) + Sync)) {
        if self.threads == 1 || end - start <= run {
            return (start..end).for_each(job);
        }
        let middle = start.midpoint(end);
        self.both(&mut || self.spread(start..middle, run, job), &mut || self.spread(middle..end, run, job));
    }

    pub fn map<I: Send, T: Send>(
        self,
        items: impl IntoIterator<Item = I>,
        job: impl Fn(I) -> T + Send + Sync,
    ) -> Vec<T> {
        let slots: Vec<_> = items.into_iter().map(|item| Mutex::new((Some(item), None))).collect();
        self.spread(0..slots.len(), (slots.len() / (64 * self.threads)).max(1), &|index| {
            let (item, result) = &mut *slots[index].lock().unwrap_or_else(PoisonError::into_inner);
            *result = item.take().map(&job);
        });
        slots.into_iter().filter_map(|slot| slot.into_inner().ok()?.1).collect()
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

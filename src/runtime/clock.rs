//! Adding up the time of a step.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// The time spent on one step, by all threads together.
#[derive(Default)]
pub(crate) struct Clock(AtomicU64);

impl Clock {
    pub fn time<T>(&self, job: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = job();
        self.0.fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        result
    }

    pub fn spent(&self) -> Duration {
        Duration::from_nanos(self.0.load(Ordering::Relaxed))
    }
}

//! State that a forked child must not use as it inherits it: threads are gone and locks may be held.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// One `T` for each process that uses the owner. An ancestor's value is never dropped in a child.
pub(crate) struct PerProcess<T> {
    process: u32,
    value: Option<T>,
    child: OnceLock<Box<Self>>,
}

impl<T> PerProcess<T> {
    pub fn new(value: T) -> Self {
        Self { process: std::process::id(), value: Some(value), child: OnceLock::new() }
    }

    /// This process's value; after a fork, `renew` makes it from the inherited one.
    pub fn get(&self, renew: impl FnOnce(&T) -> T) -> &T {
        let mut newest = self;
        while let Some(child) = newest.child.get() {
            newest = child;
        }
        if newest.process != std::process::id() {
            newest = newest.child.get_or_init(|| Box::new(Self::new(renew(newest.value()))));
        }
        newest.value()
    }

    fn value(&self) -> &T {
        self.value.as_ref().expect("the value is taken only on drop")
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            std::mem::forget(self.value.take());
        }
    }
}

/// A value behind a lock. A forked child keeps its parent's, unless another thread was at work on it.
pub(crate) struct Shared<T>(PerProcess<Mutex<T>>);

impl<T: Default> Default for Shared<T> {
    fn default() -> Self {
        Self(PerProcess::new(Mutex::default()))
    }
}

impl<T: Clone + Default> Shared<T> {
    /// This process's lock. Finding it costs a system call.
    pub fn mutex(&self) -> &Mutex<T> {
        self.0.get(|parent| Mutex::new(parent.try_lock().map(|value| value.clone()).unwrap_or_default()))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.mutex().lock().unwrap_or_else(PoisonError::into_inner)
    }
}

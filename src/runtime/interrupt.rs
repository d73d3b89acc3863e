//! What ends a thread's calls early: a time limit, or a flag that another thread raises.

use std::cell::Cell;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};

use crate::error::{Result, ensure};

thread_local! {
    static CURRENT: Cell<Interrupt> = const { Cell::new(Interrupt { limit: None, flag: None }) };
}

/// What ends a thread's calls early, with [`ErrorKind::Interrupted`](crate::ErrorKind::Interrupted).
#[derive(Clone, Copy, Debug, Default)]
pub struct Interrupt {
    /// How long each call may take.
    pub limit: Option<Duration>,
    /// Calls end while this is not 0.
    pub flag: Option<&'static AtomicI32>,
}

impl Interrupt {
    /// Applies to this thread's later calls, on any engine.
    pub fn set(self) {
        CURRENT.set(self);
    }
}

/// One call's interrupt, which goes with its work to other threads.
#[derive(Clone, Copy)]
pub(crate) struct Watch {
    deadline: Option<Instant>,
    flag: Option<&'static AtomicI32>,
}

impl Watch {
    pub const NEVER: Self = Self { deadline: None, flag: None };

    pub fn start() -> Self {
        let Interrupt { limit, flag } = CURRENT.get();
        Self { deadline: limit.and_then(|limit| Instant::now().checked_add(limit)), flag }
    }

    pub fn check(self) -> Result<()> {
        ensure!(
            self.flag.is_none_or(|flag| flag.load(Ordering::Relaxed) == 0),
            Interrupted,
            "the call was cancelled"
        );
        ensure!(
            self.deadline.is_none_or(|deadline| Instant::now() < deadline),
            Interrupted,
            "the call passed its time limit"
        );
        Ok(())
    }
}

//! Allocations that may fail. Rust ends the process when an ordinary one does, so whatever grows with a
//! caller's input is either allocated here or announced here first.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytemuck::Zeroable;

use crate::error::{Error, Result, error};

/// Left free for the small allocations that follow a large one.
const HEADROOM_BYTES: usize = 4 << 20;

/// The sum of this process's open claims.
static CLAIMED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Memory that a job is about to allocate in the ordinary way. Other threads leave it free until this is dropped.
#[must_use]
pub(crate) struct Claim(usize);

impl Drop for Claim {
    fn drop(&mut self) {
        CLAIMED_BYTES.fetch_sub(self.0, Relaxed);
    }
}

/// An error unless the system has so many bytes to give. The trial touches no page, and so costs microseconds.
#[inline(never)]
pub(crate) fn claim(bytes: usize, purpose: &str) -> Result<Claim> {
    let is_free = |bytes: usize| {
        let mut trial = Vec::<u8>::new();
        let is_granted = trial.try_reserve_exact(bytes.saturating_add(HEADROOM_BYTES)).is_ok();
        std::hint::black_box(&mut trial);
        is_granted
    };
    let others = CLAIMED_BYTES.fetch_add(bytes, Relaxed);
    let claim = Claim(bytes);
    if is_free(bytes.saturating_add(others)) { Ok(claim) } else { Err(exhausted(bytes, purpose)) }
}

/// The same on a hot path, where a small allocation fits in the headroom that the last trial left.
pub(crate) fn claim_if_large(bytes: usize, purpose: &str) -> Result<Claim> {
    if bytes < HEADROOM_BYTES / 32 { Ok(Claim(0)) } else { claim(bytes, purpose) }
}

/// Fails early if so many bytes cannot be had now, for a caller that allocates them at once or after it returns.
pub(crate) fn check(bytes: usize, purpose: &str) -> Result<()> {
    claim_if_large(bytes, purpose).map(drop)
}

/// So many zeros.
pub(crate) fn zeroed<T: Zeroable>(length: usize, purpose: &str) -> Result<Vec<T>> {
    let bytes = length.saturating_mul(size_of::<T>());
    let _claim = claim_if_large(bytes, purpose)?;
    bytemuck::try_zeroed_vec(length).map_err(|()| exhausted(bytes, purpose))
}

/// An empty vector with room for so many elements.
pub(crate) fn with_capacity<T>(length: usize, purpose: &str) -> Result<Vec<T>> {
    let bytes = length.saturating_mul(size_of::<T>());
    let _claim = claim_if_large(bytes, purpose)?;
    let mut values = Vec::new();
    values.try_reserve_exact(length).map_err(|_| exhausted(bytes, purpose))?;
    Ok(values)
}

fn exhausted(bytes: usize, purpose: &str) -> Error {
    error!(Limit, "there is not enough memory for {purpose}: {} MB more are needed", bytes.div_ceil(1 << 20))
}

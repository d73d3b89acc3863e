//! What firmware tells the library beside its calls: when to give up, and what its camera always sees.

use std::sync::atomic::AtomicI32;
use std::time::Duration;

use libc::{c_int, c_void};

use super::arguments::pointer;
use super::entry::entry;
use super::error::boundary;
use super::handle::engine;
use crate::error::ensure;
use crate::runtime::interrupt::Interrupt;

/// Makes this thread's later calls that extract, verify, rank or enrol end with HZ_ERROR_INTERRUPTED once they
/// have taken so many seconds, or while *cancel is not 0. They look between one image or pair and the next.
///
/// 0 seconds is no limit. cancel may be NULL; otherwise another thread or a signal handler may set it, and it must
/// stay valid until this thread names another.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_interrupt_set(seconds: f64, cancel: *const c_int) -> c_int {
    boundary(|| unsafe {
        ensure!(seconds >= 0.0, Argument, "seconds is {seconds}; it must be 0 or more");
        let flag = (!cancel.is_null()).then(|| pointer("cancel", cancel)).transpose()?;
        let limit = Duration::try_from_secs_f64(seconds).ok().filter(|_| seconds > 0.0);
        Interrupt { limit, flag: flag.map(|flag| AtomicI32::from_ptr(flag.as_ptr())) }.set();
        Ok(())
    })
}

/// Tells a handle what its fixed camera always sees. From then on, images of that shape get no features where
/// they show the background, a frame of the empty scene, or where the mask is black. Both are entries with
/// pixels, and either may be NULL. A query of another shape is then an error. It may be called again at any time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_camera_set(
    handle: *const c_void,
    background: *const c_void,
    mask: *const c_void,
) -> c_int {
    boundary(|| unsafe {
        let engine = engine(handle)?;
        let read =
            |name, start: *const c_void| (!start.is_null()).then(|| entry(engine, name, start)).transpose();
        engine.set_camera(read("background", background)?.as_ref(), read("mask", mask)?.as_ref())
    })
}

//! Error codes, the last message, and the one boundary that panics do not cross.

use std::cell::{Cell, RefCell};
use std::ffi::CString;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};

use libc::{c_char, c_int};

use crate::error::{ErrorKind, Result, error};
use crate::runtime::workers::THREAD_NAME;

pub const HZ_OK: c_int = 0;
/// An argument is NULL or out of range.
pub const HZ_ERROR_ARGUMENT: c_int = -1;
/// The configuration, or HZ_SIMD, is not valid.
pub const HZ_ERROR_CONFIG: c_int = -2;
/// A file could not be read or written.
pub const HZ_ERROR_IO: c_int = -3;
/// Data is corrupt, truncated or in a format that is not supported.
pub const HZ_ERROR_FORMAT: c_int = -4;
/// Input is past a stated limit of size.
pub const HZ_ERROR_LIMIT: c_int = -5;
/// Two sets of features cannot be compared.
pub const HZ_ERROR_INCOMPATIBLE: c_int = -6;
/// A fault of the library, or the system refused a thread.
pub const HZ_ERROR_INTERNAL: c_int = -7;
/// The call passed its time limit or was cancelled; see hz_interrupt_set.
pub const HZ_ERROR_INTERRUPTED: c_int = -8;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
    static IN_CALL: Cell<bool> = const { Cell::new(false) };
}

/// The message of this thread's last failed call, in UTF-8, valid until its next. Never NULL.
#[unsafe(no_mangle)]
pub extern "C" fn hz_last_error() -> *const c_char {
    LAST_ERROR.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

pub(super) fn boundary(call: impl FnOnce() -> Result<()>) -> c_int {
    silence_panics();
    IN_CALL.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|payload| {
        let cause =
            payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Err(error!(Internal, "internal error: {}", cause.unwrap_or("unknown")))
    });
    IN_CALL.set(false);
    #[cfg(windows)]
    super::paths::forget();
    let Err(error) = result else { return HZ_OK };
    let message = CString::new(error.to_string().replace('\0', "\\0")).unwrap_or_default();
    _ = LAST_ERROR.try_with(|last| last.replace(message));
    match error.kind() {
        ErrorKind::Argument => HZ_ERROR_ARGUMENT,
        ErrorKind::Config => HZ_ERROR_CONFIG,
        ErrorKind::Io => HZ_ERROR_IO,
        ErrorKind::Format => HZ_ERROR_FORMAT,
        ErrorKind::Limit => HZ_ERROR_LIMIT,
        ErrorKind::Incompatible => HZ_ERROR_INCOMPATIBLE,
        ErrorKind::Internal => HZ_ERROR_INTERNAL,
        ErrorKind::Interrupted => HZ_ERROR_INTERRUPTED,
    }
}

/// The library prints nothing: its panics become errors. Those of a Rust host are reported as before.
fn silence_panics() {
    static DONE: AtomicBool = AtomicBool::new(false);
    if !DONE.load(Ordering::Relaxed) && !std::thread::panicking() && !DONE.swap(true, Ordering::Relaxed) {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let is_ours = |name: &str| name == THREAD_NAME || name.starts_with("rten-");
            if !IN_CALL.get() && !std::thread::current().name().is_some_and(is_ours) {
                report(info);
            }
        }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_with_its_message() {
        assert_eq!(boundary(|| panic!("{} went wrong", 1)), HZ_ERROR_INTERNAL);
        let message = unsafe { std::ffi::CStr::from_ptr(hz_last_error()) };
        assert_eq!(message, c"internal error: 1 went wrong");
    }
}

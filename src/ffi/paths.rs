//! Paths as C callers pass them: in the bytes that the system takes or, on Windows, in UTF-8 or the process's code page.

use std::path::Path;

use libc::c_char;

use super::arguments::text;
use crate::error::Result;
#[cfg(not(windows))]
pub(super) use crate::runtime::files::path_of;
#[cfg(windows)]
pub(super) use converted::{forget, path_of};

pub(super) unsafe fn file_path<'a>(name: &str, start: *const c_char) -> Result<&'a Path> {
    path_of(unsafe { text(name, start) }?.to_bytes())
}

#[cfg(windows)]
mod converted {
    use std::cell::RefCell;
    use std::ffi::OsString;
    use std::os::windows::ffi::OsStringExt;
    use std::path::{Path, PathBuf};

    use windows_sys::Win32::Globalization::{CP_ACP, MB_ERR_INVALID_CHARS, MultiByteToWideChar};

    use crate::error::{Result, error};

    thread_local! {
        /// The paths that this thread's call has converted.
        static KEPT: RefCell<Vec<PathBuf>> = RefCell::default();
    }

    /// The path lasts until the call ends.
    pub(in crate::ffi) fn path_of(bytes: &[u8]) -> Result<&Path> {
        let utf8 = str::from_utf8(bytes).ok().map(Path::new);
        // Some words in GBK or Shift JIS are valid UTF-8 by chance. The reading of which more exists is the one that is meant.
        let missing = |path: &Path| path.ancestors().take_while(|part| !part.exists()).count();
        let other = (!bytes.is_ascii()).then(|| from_code_page(bytes)).flatten().map(PathBuf::from);
        let is_meant =
            |other: &PathBuf| utf8.is_none_or(|utf8| !utf8.exists() && missing(other) < missing(utf8));
        let Some(other) = other.filter(is_meant) else {
            return utf8.ok_or_else(|| {
                error!(Argument, "the path is neither UTF-8 nor in the code page; pass encoded bytes or pixels in an hz_image")
            });
        };
        let path: *const Path = other.as_path();
        KEPT.with_borrow_mut(|kept| kept.push(other));
        // SAFETY: the buffer stays where it is until `forget`, which comes after the call's work.
        Ok(unsafe { &*path })
    }

    /// `None` if the bytes are no text in the process's code page.
    fn from_code_page(bytes: &[u8]) -> Option<OsString> {
        // No code page has more UTF-16 units than bytes.
        let (mut wide, length) = (vec![0; bytes.len()], bytes.len().try_into().ok()?);
        // SAFETY: both buffers have that length.
        let count = unsafe {
            MultiByteToWideChar(
                CP_ACP,
                MB_ERR_INVALID_CHARS,
                bytes.as_ptr(),
                length,
                wide.as_mut_ptr(),
                length,
            )
        };
        (count > 0).then(|| OsString::from_wide(&wide[..count as usize]))
    }

    pub(in crate::ffi) fn forget() {
        _ = KEPT.try_with(RefCell::take);
    }
}

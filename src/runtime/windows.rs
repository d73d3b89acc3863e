//! What Rust's library does not ask Windows for.

use std::ffi::OsString;
use std::fs::File;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::AsRawHandle;

use windows_sys::Win32::Globalization::{CP_ACP, MB_ERR_INVALID_CHARS, MultiByteToWideChar};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_BASIC_INFO, FileBasicInfo, GetFileInformationByHandle,
    GetFileInformationByHandleEx,
};

use super::files::Version;

/// File times count so many ticks a second, from so many seconds before 1970.
const TICKS_PER_SECOND: i64 = 10_000_000;
const SECONDS_BEFORE_1970: i64 = 11_644_473_600;

/// `None` where the file system keeps no change time, as FAT does not.
pub(super) fn version_of(file: &File) -> Option<Version> {
    let (mut identity, mut times) = (BY_HANDLE_FILE_INFORMATION::default(), FILE_BASIC_INFO::default());
    let (handle, size) = (file.as_raw_handle(), size_of_val(&times) as u32);
    // SAFETY: the handle is open, and each call writes one struct of the size that it is given.
    let is_known = unsafe {
        GetFileInformationByHandle(handle, &raw mut identity) != 0
            && GetFileInformationByHandleEx(handle, FileBasicInfo, (&raw mut times).cast(), size) != 0
    };
    let since_1970 =
        |ticks: i64| [ticks / TICKS_PER_SECOND - SECONDS_BEFORE_1970, ticks % TICKS_PER_SECOND * 100];
    (is_known && times.ChangeTime != 0).then(|| Version {
        volume: identity.dwVolumeSerialNumber.into(),
        number: u64::from(identity.nFileIndexHigh) << 32 | u64::from(identity.nFileIndexLow),
        modified: since_1970(times.LastWriteTime),
        changed: since_1970(times.ChangeTime),
    })
}

/// `None` if the bytes are no text in the process's code page.
pub(crate) fn from_code_page(bytes: &[u8]) -> Option<OsString> {
    // No code page has more UTF-16 units than bytes.
    let (mut wide, length) = (vec![0; bytes.len()], bytes.len().try_into().ok()?);
    // SAFETY: both buffers have that length.
    let count = unsafe {
        MultiByteToWideChar(CP_ACP, MB_ERR_INVALID_CHARS, bytes.as_ptr(), length, wide.as_mut_ptr(), length)
    };
    (count > 0).then(|| OsString::from_wide(&wide[..count as usize]))
}

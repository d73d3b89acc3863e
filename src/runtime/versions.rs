//! What the system knows of an open file that changes whenever the file does.

use std::fs::{File, Metadata};

/// Which file this is, and when it was changed, in seconds since 1970 and nanoseconds.
pub(super) struct Version {
    pub volume: u64,
    pub number: u64,
    pub modified: [i64; 2],
    /// Unlike `modified`, it is not put back by programs that copy files.
    pub changed: [i64; 2],
}

#[cfg(unix)]
pub(super) fn version_of(_: &File, file: &Metadata) -> Option<Version> {
    use std::os::unix::fs::MetadataExt;
    let (modified, changed) = ([file.mtime(), file.mtime_nsec()], [file.ctime(), file.ctime_nsec()]);
    Some(Version { volume: file.dev(), number: file.ino(), modified, changed })
}

/// `None` where the file system keeps no change time.
#[cfg(windows)]
#[allow(unsafe_code)]
pub(super) fn version_of(file: &File, _: &Metadata) -> Option<Version> {
    use std::os::windows::io::AsRawHandle;

    use windows_sys::Win32::Storage::FileSystem::{
        BY_HANDLE_FILE_INFORMATION, FILE_BASIC_INFO, FileBasicInfo, GetFileInformationByHandle,
        GetFileInformationByHandleEx,
    };

    const TICKS_PER_SECOND: i64 = 10_000_000;
    const SECONDS_FROM_1601_TO_1970: i64 = 11_644_473_600;

    let (mut identity, mut times) = (BY_HANDLE_FILE_INFORMATION::default(), FILE_BASIC_INFO::default());
    let (handle, size) = (file.as_raw_handle(), size_of_val(&times) as u32);
    // SAFETY: the handle is open, and each call writes one struct of the size that it is given.
    let is_known = unsafe {
        GetFileInformationByHandle(handle, &raw mut identity) != 0
            && GetFileInformationByHandleEx(handle, FileBasicInfo, (&raw mut times).cast(), size) != 0
    };
    let since_1970 =
        |ticks: i64| [ticks / TICKS_PER_SECOND - SECONDS_FROM_1601_TO_1970, ticks % TICKS_PER_SECOND * 100];
    (is_known && times.ChangeTime != 0).then(|| Version {
        volume: identity.dwVolumeSerialNumber.into(),
        number: u64::from(identity.nFileIndexHigh) << 32 | u64::from(identity.nFileIndexLow),
        modified: since_1970(times.LastWriteTime),
        changed: since_1970(times.ChangeTime),
    })
}

//! The files that SQLite keeps beside a gallery: its write-ahead log, and the log's index.

use std::path::{Path, PathBuf};

pub(super) const LOG: &str = "-wal";
pub(super) const INDEX: &str = "-shm";
/// Takes the log's place while a gallery is made.
const JOURNAL: &str = "-journal";

pub(super) fn beside(gallery: &Path, suffix: &str) -> PathBuf {
    let mut path = gallery.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// Whether the gallery's file may not be all of it.
pub(super) fn exists(gallery: &Path) -> bool {
    [LOG, JOURNAL].iter().any(|suffix| beside(gallery, suffix).metadata().is_ok_and(|log| log.len() > 0))
}

/// Removes what holds no data. No connection may be open.
pub(super) fn remove_idle(gallery: &Path) {
    _ = std::fs::remove_file(beside(gallery, INDEX));
    if !exists(gallery) {
        _ = std::fs::remove_file(beside(gallery, LOG));
    }
}

/// SQLite gives the files the gallery's mode but their maker's group, which would shut out the other users of
/// a gallery that a group shares.
#[cfg(unix)]
pub(super) fn share(gallery: &Path) {
    use std::os::unix::fs::{MetadataExt, lchown};
    let Ok(group) = gallery.metadata().map(|file| file.gid()) else { return };
    for path in [LOG, INDEX].map(|suffix| beside(gallery, suffix)) {
        if path.symlink_metadata().is_ok_and(|file| file.gid() != group) {
            _ = lchown(path, None, Some(group));
        }
    }
}

#[cfg(not(unix))]
pub(super) fn share(_: &Path) {}

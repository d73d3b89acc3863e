//! The one way in which a caller's files are written: whole, and only in the place of their own kind.

use std::io::Write;
use std::path::Path;

use super::FileKind;
use crate::error::{Error, Result, ensure};
use crate::runtime::files::AtomicFile;

/// A file that is being written. Until it is committed, whatever has its path stays as it is.
pub struct NewFile<'a> {
    file: AtomicFile,
    path: &'a Path,
    kind: FileKind,
}

impl<'a> NewFile<'a> {
    /// An error if the path cannot be written, or holds a file of another kind.
    pub fn new(path: &'a Path, kind: FileKind) -> Result<Self> {
        check_replaceable(path, kind)?;
        Ok(Self { file: AtomicFile::new(path).map_err(|error| unwritable(path, error))?, path, kind })
    }

    /// Writes the whole file and puts it in its place.
    pub fn commit(self, bytes: &[u8]) -> Result<()> {
        self.commit_with(|file| Ok(file.write_all(bytes)?))
    }

    pub(super) fn commit_with(self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let Self { mut file, path, kind } = self;
        write(file.writer()).map_err(|error| unwritable(path, error))?;
        // Making the content may have taken long enough for another file to appear.
        check_replaceable(path, kind)?;
        file.commit().map_err(|error| unwritable(path, error))
    }
}

/// Refuses a path that holds anything but nothing, an empty file or one of this kind.
pub(super) fn check_replaceable(path: &Path, kind: FileKind) -> Result<()> {
    let exists = path.try_exists().map_err(|cause| unwritable(path, cause.into()))?;
    let old =
        if exists { FileKind::of(path).map_err(|error| unwritable(path, error))? } else { FileKind::Empty };
    ensure!(
        old == kind || old == FileKind::Empty,
        Argument,
        "{} is not replaced: it is {old}, which {kind} must not replace",
        crate::error::printable(&path.to_string_lossy())
    );
    Ok(())
}

fn unwritable(path: &Path, error: Error) -> Error {
    error.about(format_args!("cannot write {}", path.display()))
}

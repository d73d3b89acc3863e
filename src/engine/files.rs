//! Files: reading them, telling without reading that one has not changed, and writing them whole.

use std::fmt::Display;
use std::fs::{File, Metadata};
use std::io::{Read, Write};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;

use crate::describe::{Codebook, Summariser, Whitening};
use crate::error::{Error, Result, ensure, error};

/// The largest file that is read.
pub const MAX_FILE_BYTES: u64 = 1 << 31;

/// A file's identity, size and times of change. Any write gives it another.
pub(super) type Stamp = [u64; 7];

pub(super) struct OpenFile {
    file: File,
    metadata: Metadata,
}

impl OpenFile {
    pub fn new(path: &Path) -> Result<Self> {
        let mut options = File::options();
        // Opening a named pipe must not wait for a writer.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
        let file = options.read(true).open(path)?;
        let metadata = file.metadata()?;
        ensure!(
            metadata.is_file(),
            Io,
            "{}",
            if metadata.is_dir() { "a folder, not a file" } else { "not a regular file" }
        );
        let length = metadata.len();
        ensure!(
            length <= MAX_FILE_BYTES,
            Limit,
            "a file of {length} bytes is past the limit of {MAX_FILE_BYTES}"
        );
        Ok(Self { file, metadata })
    }

    /// `None` for a file changed so lately that a second change might fall in the same tick of the file
    /// system's clock, which on FAT is two seconds.
    #[cfg(unix)]
    pub fn stamp(&self) -> Option<Stamp> {
        use std::os::unix::fs::MetadataExt;
        const SETTLED_SECONDS: i64 = 3;
        let now = std::time::UNIX_EPOCH.elapsed().ok()?.as_secs() as i64;
        let meta = &self.metadata;
        let [a, b, c, d] =
            [meta.mtime(), meta.mtime_nsec(), meta.ctime(), meta.ctime_nsec()].map(i64::cast_unsigned);
        (meta.ctime().max(meta.mtime()) <= now - SETTLED_SECONDS)
            .then(|| [meta.dev(), meta.ino(), meta.len(), a, b, c, d])
    }

    /// Without a change time that programs cannot set, only the content tells.
    #[cfg(not(unix))]
    pub fn stamp(&self) -> Option<Stamp> {
        None
    }

    /// Whether a file's first bytes are `wanted`.
    pub fn begins(path: &Path, wanted: impl FnOnce(&[u8]) -> bool) -> Result<bool> {
        let mut first = Vec::new();
        ensure!(path.metadata()?.is_file(), Io, "not a regular file");
        File::open(path)?.take(8).read_to_end(&mut first)?;
        Ok(wanted(&first))
    }

    pub fn read(self) -> Result<Vec<u8>> {
        let (mut bytes, length) = (Vec::new(), self.metadata.len());
        bytes
            .try_reserve_exact(length as usize)
            .map_err(|_| error!(Limit, "no memory for a file of {length} bytes"))?;
        self.file.take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// What `parse` makes of a whole file, which errors call `name`.
pub fn load<T>(name: impl Display, path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let result = OpenFile::new(path).and_then(|file| parse(&file.read()?));
    result.map_err(|error| error.about(format_args!("{name} ({})", path.display())))
}

/// A file that takes its path only once it is whole, so that no failure harms an older one.
pub struct NewFile<'a> {
    file: AtomicWriteFile,
    path: &'a Path,
}

impl<'a> NewFile<'a> {
    pub fn new(path: &'a Path) -> Result<Self> {
        let open = || {
            ensure!(!path.metadata().is_ok_and(|old| !old.is_file()), Io, "not a regular file");
            // Through a link, it is the file behind it that is replaced.
            Ok(AtomicWriteFile::open(path.canonicalize().as_deref().unwrap_or(path))?)
        };
        Ok(Self { file: open().map_err(|error| unwritable(path, error))?, path })
    }

    /// The same, but only in the place of a file of its own kind, which `is_kind` tells by the bytes.
    pub fn of_kind(path: &'a Path, kind: &str, is_kind: impl FnOnce(&[u8]) -> bool) -> Result<Self> {
        super::gallery::spare_gallery(path)?;
        if path.is_file() {
            let old =
                OpenFile::new(path).and_then(OpenFile::read).map_err(|error| unwritable(path, error))?;
            ensure!(
                old.is_empty() || is_kind(&old),
                Argument,
                "{} is not a {kind}, and is not replaced",
                path.display()
            );
        }
        Self::new(path)
    }

    pub fn codebook(path: &'a Path) -> Result<Self> {
        Self::of_kind(path, "codebook", |old| {
            Codebook::is_file(old) || Whitening::is_file(old) || Summariser::is_file(old)
        })
    }

    pub fn commit(self, bytes: &[u8]) -> Result<()> {
        self.commit_with(|file| Ok(file.write_all(bytes)?))
    }

    pub fn commit_with(self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let Self { mut file, path } = self;
        write(&mut file).and_then(|()| Ok(file.commit()?)).map_err(|error| unwritable(path, error))
    }
}

fn unwritable(path: &Path, error: Error) -> Error {
    error.about(format_args!("cannot write {}", path.display()))
}

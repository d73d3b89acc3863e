//! Files: reading them, telling without reading that one has not changed, and writing them whole.

use std::fmt::Display;
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{Result, ensure};
use crate::runtime::memory;
use crate::runtime::versions::{Version, version_of};

/// Enough of a file's start to tell its format.
const HEAD_BYTES: u64 = 512;
/// The largest file that is read.
pub const MAX_FILE_BYTES: u64 = 1 << 31;

/// A file's identity, size and times of change. Any write gives it another.
pub(crate) type Stamp = [u64; 7];

pub(crate) struct OpenFile {
    file: File,
    metadata: Metadata,
}

impl OpenFile {
    pub fn new(path: &Path) -> Result<Self> {
        let mut options = File::options();
        // Opening a named pipe must not wait for a writer.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
        // A folder opens only with this flag, and is then refused by its proper name.
        #[cfg(windows)]
        std::os::windows::fs::OpenOptionsExt::custom_flags(
            &mut options,
            windows_sys::Win32::Storage::FileSystem::FILE_FLAG_BACKUP_SEMANTICS,
        );
        let file = options.read(true).open(path)?;
        let metadata = file.metadata()?;
        ensure!(
            metadata.is_file(),
            Io,
            "{}",
            if metadata.is_dir() { "a folder, not a file" } else { "not a regular file" }
        );
        Ok(Self { file, metadata })
    }

    pub fn length(&self) -> u64 {
        self.metadata.len()
    }

    pub fn check_length(&self) -> Result<()> {
        let length = self.length();
        ensure!(
            length <= MAX_FILE_BYTES,
            Limit,
            "a file of {length} bytes is past the limit of {MAX_FILE_BYTES}"
        );
        Ok(())
    }

    /// `None` for a file changed so lately that a second change might fall in the same tick of the file
    /// system's clock, which on FAT is two seconds.
    pub fn stamp(&self) -> Option<Stamp> {
        const SETTLED_SECONDS: i64 = 3;
        let now = std::time::UNIX_EPOCH.elapsed().ok()?.as_secs() as i64;
        let Version { volume, number, modified, changed } = version_of(&self.file, &self.metadata)?;
        let [a, b, c, d] = [modified[0], modified[1], changed[0], changed[1]].map(i64::cast_unsigned);
        (changed[0].max(modified[0]) <= now - SETTLED_SECONDS)
            .then(|| [volume, number, self.length(), a, b, c, d])
    }

    /// The first bytes, which tell the format.
    pub fn head(&self) -> Result<Vec<u8>> {
        self.read_from(0, HEAD_BYTES)
    }

    /// The last bytes.
    #[cfg(feature = "codecs")]
    pub fn tail(&self) -> Result<Vec<u8>> {
        self.read_from(self.length().saturating_sub(HEAD_BYTES), HEAD_BYTES)
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        self.check_length()?;
        self.read_from(0, self.length())
    }

    fn read_from(&self, start: u64, length: u64) -> Result<Vec<u8>> {
        let mut bytes = memory::with_capacity(length.try_into().unwrap_or(usize::MAX), "the file")?;
        (&self.file).seek(SeekFrom::Start(start))?;
        (&self.file).take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// What `parse` makes of a whole file, which errors call `name`.
pub fn load<T>(name: impl Display, path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let result = OpenFile::new(path).and_then(|file| parse(&file.read()?));
    result.map_err(|error| error.about_file(name, path))
}

/// A file that takes its path only once it is whole and on the disk, so that no failure harms an older one.
pub(crate) struct AtomicFile {
    file: NamedTempFile,
    path: PathBuf,
}

impl AtomicFile {
    /// Through a link, it is the file behind it that is replaced. The new file gets the old one's owner and mode.
    pub fn new(path: &Path) -> Result<Self> {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        // The name is short, since the final one may be as long as a name can be.
        let file = tempfile::Builder::new()
            .prefix(".hz-")
            .make_in(path.parent().unwrap_or(&path), |temporary| File::create_new(temporary))
            .map_err(|cause| io::Error::from(cause.kind()))?;
        if let Ok(old) = path.metadata() {
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                _ = fchown(&file, Some(old.uid()), Some(old.gid()))
                    .or_else(|_| fchown(&file, None, Some(old.gid())));
            }
            _ = file.as_file().set_permissions(old.permissions());
        }
        Ok(Self { file, path })
    }

    pub fn writer(&mut self) -> &mut dyn Write {
        self.file.as_file_mut()
    }

    pub fn commit(self) -> Result<()> {
        self.file.as_file().sync_all()?;
        self.file.persist(&self.path).map_err(io::Error::from)?;
        // Not every system can sync a folder.
        _ = self.path.parent().map(|folder| File::open(folder).and_then(|folder| folder.sync_all()));
        Ok(())
    }
}

/// The path that has these bytes.
#[cfg(unix)]
pub fn path_of(bytes: &[u8]) -> Result<&Path> {
    Ok(Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes)))
}

/// The path that has these bytes.
#[cfg(not(unix))]
pub fn path_of(bytes: &[u8]) -> Result<&Path> {
    str::from_utf8(bytes).map(Path::new).map_err(|_| crate::error::error!(Argument, "the path is not UTF-8"))
}

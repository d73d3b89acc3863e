//! A connection to a gallery file, which lasts for one call.
//!
//! Between calls the library holds nothing of SQLite's, so a process may fork, and the log of the last
//! writer has been folded into the one file.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use rusqlite::{ErrorCode, OpenFlags};

use crate::error::{Error, Result, ensure, error};
use crate::process::PerProcess;

/// "HZGA", as SQLite's application id.
pub(super) const APPLICATION: i32 = 0x485A_4741;
pub(super) const VERSION: i32 = 1;
pub(super) const NO_DATABASE: &str = "the file is not a database";
/// How long a call waits for another writer.
const PATIENCE: Duration = Duration::from_secs(60);

/// This process's open connections; `None` if it inherited some, whose locks SQLite believes that it holds.
static OPEN: LazyLock<PerProcess<Option<AtomicUsize>>> =
    LazyLock::new(|| PerProcess::new(Some(AtomicUsize::new(0))));

struct Counted(&'static AtomicUsize);

impl Counted {
    fn new() -> Result<Self> {
        let open = OPEN
            .get(|parent| parent.as_ref().filter(|open| open.load(SeqCst) == 0).map(|_| AtomicUsize::new(0)));
        let open = open.as_ref().ok_or_else(|| {
            error!(Internal, "this process was forked while another thread used a gallery file")
        })?;
        open.fetch_add(1, SeqCst);
        Ok(Self(open))
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

/// Fields drop in order.
pub(super) struct Connection {
    database: rusqlite::Connection,
    _counted: Counted,
}

impl Connection {
    /// Makes the file if there is none. It may be anyone's, or empty.
    pub fn unchecked(path: &Path) -> Result<Self> {
        Self::open(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)
    }

    /// Inside a transaction that sees the gallery as it is now.
    pub fn to_read(path: &Path) -> Result<Self> {
        let begin = |connection: Self| connection.begin("BEGIN");
        match Self::open(path, OpenFlags::SQLITE_OPEN_READ_WRITE).and_then(begin) {
            // A read-only folder or a full disk has no room for the log's index. With no log, the file is all.
            Err(error) if error.kind() == crate::ErrorKind::Io && !has_log(path) => {
                let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
                Self::open(&immutable(path), flags).and_then(begin).map_err(|_| error)
            }
            result => result,
        }
    }

    /// Inside a transaction that is on the disk once it is committed.
    pub fn to_write(path: &Path) -> Result<Self> {
        let connection = Self::open(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.check()?;
        // The write-ahead log lets searches go on. If a reader is in the way of the change, the next writer makes it.
        _ = connection.pragma_update(None, "journal_mode", "WAL");
        connection.begin("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; BEGIN IMMEDIATE")
    }

    fn open(path: &Path, flags: OpenFlags) -> Result<Self> {
        let _counted = Counted::new()?;
        let database = rusqlite::Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        database.busy_timeout(PATIENCE)?;
        Ok(Self { database, _counted })
    }

    fn begin(self, statements: &str) -> Result<Self> {
        self.execute_batch(statements)?;
        self.check().map(|()| self)
    }

    fn check(&self) -> Result<()> {
        let read = |name| self.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        ensure!(
            read("application_id")? == APPLICATION,
            Format,
            "not a gallery file: it is empty, or another program's database"
        );
        let version = read("user_version")?;
        ensure!(
            version <= VERSION,
            Format,
            "the gallery file has version {version}, newer than this library's {VERSION}"
        );
        Ok(())
    }
}

fn has_log(path: &Path) -> bool {
    let beside =
        |suffix| PathBuf::from([path.as_os_str(), suffix].into_iter().collect::<std::ffi::OsString>());
    ["-wal", "-journal"]
        .into_iter()
        .any(|suffix| beside(suffix.as_ref()).metadata().is_ok_and(|log| log.len() > 0))
}

fn immutable(path: &Path) -> PathBuf {
    let escaped = percent_encoding::percent_encode(
        path.as_os_str().as_encoded_bytes(),
        percent_encoding::NON_ALPHANUMERIC,
    );
    format!("file:{escaped}?immutable=1").into()
}

impl Deref for Connection {
    type Target = rusqlite::Connection;

    fn deref(&self) -> &Self::Target {
        &self.database
    }
}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        match cause.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => error!(Format, "{NO_DATABASE}"),
            Some(ErrorCode::DatabaseBusy) => {
                error!(Io, "another program has held the gallery file for {PATIENCE:?}")
            }
            Some(ErrorCode::DiskFull) => error!(Io, "the disk is full"),
            Some(ErrorCode::ReadOnly) => error!(Io, "the gallery file or its folder is read-only"),
            Some(ErrorCode::SystemIoFailure) => error!(Io, "{cause}; the disk may be full"),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::Unknown) | None => {
                error!(Format, "the gallery file is corrupt or truncated: {cause}")
            }
            Some(_) => error!(Io, "{cause}"),
        }
    }
}

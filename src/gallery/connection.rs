//! A connection to a gallery file, which lasts for one call.
//!
//! Between calls the library holds nothing of SQLite's, so a process may fork, and the log of the last
//! writer has been folded into the one file.
//!
//! A user who may not write the gallery must make no file beside it, since its owner could neither write nor
//! remove that. Such a reader holds SQLite's shared lock, under which a log cannot vanish. It reads through the log
//! if there is one. Otherwise it reads the file alone, which is whole for as long as no log has appeared.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{ErrorCode, MAIN_DB, OpenFlags};

use super::{lock, log};
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::runtime::process::PerProcess;

/// "HZGA", as SQLite's application id.
pub(super) const APPLICATION: i32 = 0x485A_4741;
/// The newest version of the file's tables.
const VERSION: i32 = 3;
/// How long a call waits for another writer.
const PATIENCE: Duration = Duration::from_secs(60);
/// A log that another user is just making or recovering cannot be used for a moment, so opening is tried again.
const ATTEMPTS: u32 = 12;
const PAUSE: Duration = Duration::from_millis(2);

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
    /// For a reader that may not write: the connection that holds its shared lock.
    _lock: Option<Box<Self>>,
    /// The gallery's path, if its file is read alone.
    alone: Option<PathBuf>,
    _counted: Counted,
}

/// A connection that the threads of one search take turns with.
pub(super) struct Guarded(pub Mutex<Connection>);

impl Guarded {
    pub fn lock(&self) -> MutexGuard<'_, Connection> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether a file is an SQLite database, be it a gallery or not, and whole or not.
pub(crate) fn is_database(path: &Path) -> bool {
    let begins_as_one = |connection: Connection| {
        let version = connection.pragma_query_value(None, "schema_version", |row| row.get::<_, i64>(0));
        version.err().and_then(|cause| cause.sqlite_error_code()) != Some(ErrorCode::NotADatabase)
    };
    // SQLite takes a file of one byte for an empty database.
    path.metadata().is_ok_and(|file| file.is_file() && file.len() > 1)
        && Connection::open_alone(path).is_ok_and(begins_as_one)
}

impl Connection {
    /// Makes the file if there is none. It may be anyone's, or empty.
    pub fn unchecked(path: &Path) -> Result<Self> {
        Self::open(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)
    }

    /// Runs a job inside a transaction that sees the gallery as it is now, and gives that transaction too.
    pub fn read<T>(path: &Path, job: impl Fn(&Self) -> Result<T>) -> Result<(T, Self)> {
        let mut connection = Self::to_read(path)?;
        let mut result = job(&connection);
        if connection.is_outdated() {
            // The first connection stays open meanwhile, and its lock keeps the new log in place.
            connection = Self::to_read(path)?;
            result = job(&connection);
        }
        Ok((result?, connection))
    }

    /// Whether the file is read alone, and a writer has come since.
    pub fn is_outdated(&self) -> bool {
        self.alone.as_deref().is_some_and(log::exists)
    }

    fn to_read(path: &Path) -> Result<Self> {
        let connection = Self::open(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        if !connection.is_readonly(MAIN_DB)? {
            match connection.begin_reading(path) {
                // A read-only folder or a full disk has no room for the log's index.
                Err(error) if error.kind() == ErrorKind::Io => {}
                outcome => return outcome.map(|()| connection),
            }
        }
        drop(connection);
        let lock = Self::open(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        let start = Instant::now();
        while !lock::try_shared(&lock) {
            ensure!(
                start.elapsed() < PATIENCE,
                Io,
                "another program has held the gallery file for {PATIENCE:?}"
            );
            std::thread::sleep(PAUSE);
        }
        let reader = patiently(|| {
            let reader = match log::exists(path) {
                true => Self::open_read_only(path, "readonly_shm=1")?,
                false => Self::open_alone(path)?,
            };
            let begun = reader.begin_reading(path);
            ensure!(!reader.is_outdated(), Io, "the gallery file changed while it was opened");
            begun.map(|()| reader)
        })?;
        Ok(Self { _lock: Some(Box::new(lock)), ..reader })
    }

    /// With the log in use, and everything that is committed on the disk.
    pub fn to_write(path: &Path) -> Result<Self> {
        let connect = || Self::open(path, OpenFlags::SQLITE_OPEN_READ_WRITE);
        patiently(|| {
            let connection = connect()?;
            if connection.is_readonly(MAIN_DB)? {
                return Err(error!(Io, "the gallery file is read-only").general());
            }
            let begun = connection.begin_writing(path).map(|()| connection);
            // A reader of an earlier release may have left files that the owner cannot write.
            if begun.as_ref().is_err_and(|error| error.kind() == ErrorKind::Io)
                && let Ok(unused) = connect()
                && lock::try_exclusive(&unused)
            {
                log::remove_idle(path);
            }
            begun
        })
    }

    fn begin_writing(&self, path: &Path) -> Result<()> {
        self.begin_reading(path)?;
        self.execute_batch("COMMIT")?;
        // The write-ahead log lets searches go on. If a reader is in the way of the change, the next writer makes it.
        _ = self.pragma_update(None, "journal_mode", "WAL");
        self.execute_batch(
            "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; BEGIN IMMEDIATE",
        )?;
        log::share(path);
        // The clock's row id says from which tick of the file on the log applies; see `check_log`.
        let base = match log::exists(path) {
            true => Self::tick_of_file(path),
            false => Some(self.tick()?),
        };
        self.execute("UPDATE clock SET rowid = coalesce(?, rowid)", [base])?;
        Ok(())
    }

    fn begin_reading(&self, path: &Path) -> Result<()> {
        let has_log = self.alone.is_none() && log::exists(path);
        // Closing folds the log into the file, which must not happen before it is known to belong there.
        self.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log)?;
        self.execute_batch("BEGIN")?;
        if has_log {
            self.check_log(path)?;
        }
        self.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        self.check_version()?;
        log::share(path);
        Ok(())
    }

    /// Refuses a log that was written for another state of the file, as after a backup is copied over a gallery
    /// whose writer was killed. SQLite would apply it, and corrupt the file.
    fn check_log(&self, path: &Path) -> Result<()> {
        let clock = self
            .query_one("SELECT rowid, tick FROM clock", [], |row| Ok([row.get::<_, i64>(0)?, row.get(1)?]));
        let ticks = match clock.map_err(Error::from) {
            Err(error) if error.kind() != ErrorKind::Format => return Err(error),
            clock => clock.ok().map(|[base, last]| base.max(1)..=last.max(1)),
        };
        // A file that cannot be read alone is in the middle of taking in this very log.
        let belongs = || {
            Self::tick_of_file(path)
                .is_none_or(|own| ticks.as_ref().is_some_and(|ticks| ticks.contains(&own.max(1))))
        };
        // The first look may have met a page while it was written.
        ensure!(
            belongs() || belongs(),
            Format,
            "the log {:?} does not belong to this gallery file, and neither was changed. If the file was put back from a \
             backup, delete that log and {:?}; otherwise put back the file that the log was written for",
            log::beside(path, log::LOG),
            log::beside(path, log::INDEX)
        );
        Ok(())
    }

    fn check_version(&self) -> Result<()> {
        ensure!(
            self.pragma_query_value(None, "application_id", |row| row.get::<_, i32>(0))? == APPLICATION,
            Format,
            "not a gallery file: it is empty, or another program's database"
        );
        let version = self.version()?;
        ensure!(
            version <= VERSION,
            Format,
            "the gallery file has version {version}, newer than this library's {VERSION}"
        );
        Ok(())
    }

    /// The version of the file's tables.
    pub fn version(&self) -> Result<i32> {
        Ok(self.prepare_cached("PRAGMA user_version")?.query_one([], |row| row.get(0))?)
    }

    /// The number that every commit raises.
    pub fn tick(&self) -> Result<i64> {
        Ok(self.query_one("SELECT tick FROM clock", [], |row| row.get(0))?)
    }

    /// The tick that the file shows without its log.
    fn tick_of_file(path: &Path) -> Option<i64> {
        Self::open_alone(path).and_then(|file| file.check_version().and_then(|()| file.tick())).ok()
    }

    fn open(path: &Path, flags: OpenFlags) -> Result<Self> {
        let _counted = Counted::new()?;
        let database = rusqlite::Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        database.busy_timeout(PATIENCE)?;
        Ok(Self { database, _lock: None, alone: None, _counted })
    }

    fn open_read_only(path: &Path, parameter: &str) -> Result<Self> {
        let bytes = path.as_os_str().as_encoded_bytes();
        let uri = format!(
            "file:{}?{parameter}",
            percent_encoding::percent_encode(bytes, percent_encoding::NON_ALPHANUMERIC)
        );
        Self::open(uri.as_ref(), OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)
    }

    /// Reads the file with no lock and no log.
    fn open_alone(path: &Path) -> Result<Self> {
        Ok(Self { alone: Some(path.into()), ..Self::open_read_only(path, "immutable=1")? })
    }
}

/// Tries again, for a fraction of a second, while the error is one of the file system's that may pass.
fn patiently(open: impl Fn() -> Result<Connection>) -> Result<Connection> {
    for attempt in 1..ATTEMPTS {
        match open() {
            Err(error) if error.kind() == ErrorKind::Io && !error.is_general() => {
                std::thread::sleep(attempt * PAUSE)
            }
            outcome => return outcome,
        }
    }
    open()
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
            Some(ErrorCode::OutOfMemory) => {
                error!(Limit, "there is not enough memory for reading the gallery file")
            }
            Some(ErrorCode::DatabaseBusy) => {
                error!(Io, "another program has held the gallery file for {PATIENCE:?}").general()
            }
            Some(ErrorCode::DiskFull) => error!(Io, "the disk is full"),
            Some(ErrorCode::ReadOnly) => {
                error!(Io, "the gallery's folder, or its -wal or -shm file, is read-only for this user")
            }
            Some(ErrorCode::SystemIoFailure) => error!(Io, "{cause}; the disk may be full"),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) | None => {
                error!(Format, "the gallery file is corrupt or truncated: {cause}")
            }
            Some(_) => error!(Io, "{cause}"),
        }
    }
}

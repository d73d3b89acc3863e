//! SQLite's lock on a database file, taken without reading the file.
//!
//! It goes through SQLite's own file, since a process loses all of its POSIX locks on a file when it closes any
//! descriptor of it, and only SQLite knows which of its descriptors may be closed.

use rusqlite::ffi::{
    SQLITE_BUSY, SQLITE_FCNTL_FILE_POINTER, SQLITE_LOCK_EXCLUSIVE, SQLITE_LOCK_SHARED, SQLITE_OK,
    sqlite3_file, sqlite3_file_control,
};

/// Takes the lock that every reader holds, until the connection closes. While it is held, no log is removed.
/// False if a writer is in the way; a file system without locks is in nobody's way.
pub(super) fn try_shared(unused: &rusqlite::Connection) -> bool {
    raise(unused, SQLITE_LOCK_SHARED) != SQLITE_BUSY
}

/// Takes the lock that no other connection can be open beside, until the connection closes.
pub(super) fn try_exclusive(unused: &rusqlite::Connection) -> bool {
    raise(unused, SQLITE_LOCK_SHARED) == SQLITE_OK && raise(unused, SQLITE_LOCK_EXCLUSIVE) == SQLITE_OK
}

fn raise(unused: &rusqlite::Connection, level: i32) -> i32 {
    let mut file: *mut sqlite3_file = std::ptr::null_mut();
    // SAFETY: the connection is open, and its file lives as long. It runs no statement, so its pager never
    // touches the lock.
    unsafe {
        sqlite3_file_control(
            unused.handle(),
            c"main".as_ptr(),
            SQLITE_FCNTL_FILE_POINTER,
            (&raw mut file).cast(),
        );
        let methods = file.as_ref().and_then(|file| file.pMethods.as_ref());
        methods.and_then(|methods| methods.xLock).map_or(SQLITE_BUSY, |lock| lock(file, level))
    }
}

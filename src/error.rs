//! The one error type: a kind that a program can act on and a message that a person can.

use std::fmt::Display;

/// What every call that can fail gives.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong; each kind is one `HZ_ERROR_*` code of the C ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// An argument is missing or out of range.
    Argument,
    /// The configuration is not valid.
    Config,
    /// A file could not be read or written.
    Io,
    /// Data is corrupt, truncated or in a format that is not supported.
    Format,
    /// Input is past a stated limit of size.
    Limit,
    /// Two sets of features cannot be compared.
    Incompatible,
    /// A fault of the library itself, or the system refused a thread or memory.
    Internal,
    /// The call passed its time limit, or was cancelled.
    Interrupted,
}

/// A failure, whose message names the argument, entry or path, and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    is_general: bool,
}

impl Error {
    /// An error of a caller's own, as from a closure that the library calls.
    // Errors are made in hundreds of places, and inlining that would only swell the firmware core.
    #[cold]
    #[inline(never)]
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
            is_general: matches!(kind, ErrorKind::Config | ErrorKind::Interrupted),
        }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Names the argument, entry or path that the error is about.
    #[must_use]
    #[cold]
    #[inline(never)]
    pub fn about(self, subject: impl Display) -> Self {
        Self { message: format!("{}: {}", printable(&subject.to_string()), self.message), ..self }
    }

    /// Names the argument and the file that the error is about.
    pub(crate) fn about_file(self, name: impl Display, path: &std::path::Path) -> Self {
        self.about(format_args!("{name} ({})", path.display()))
    }

    /// Whether every entry would fail with it, so that a batch has no reason to go on.
    pub fn is_general(&self) -> bool {
        self.is_general
    }

    pub(crate) fn general(self) -> Self {
        Self { is_general: true, ..self }
    }
}

/// The text with its control characters written as `\xNN`, so that a file's name cannot command a terminal.
pub fn printable(text: &str) -> String {
    let shown = |letter: char| match letter.is_control() {
        true => format!("\\x{:02x}", u32::from(letter)),
        false => letter.into(),
    };
    text.chars().map(shown).collect()
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, error)
    }
}

/// An [`Error`] of the named kind with a formatted message.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format_args!($($message)+))
    };
}

/// Returns an error of the named kind unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::error!($kind, $($message)+));
        }
    };
}

/// Refuses a job that the smallest firmware core leaves out. There, the compiler drops the code that follows.
macro_rules! unless_smallest {
    ($job:literal) => {
        $crate::error::ensure!(
            !cfg!(smallest),
            Config,
            "the smallest core cannot {}; build it without SMALLEST",
            $job
        );
    };
}

pub(crate) use {ensure, error, unless_smallest};

/// Refuses a configuration value outside its range, NaN included.
pub(crate) fn check_range<T: PartialOrd + Display>(
    key: &str,
    value: T,
    range: std::ops::RangeInclusive<T>,
) -> Result<()> {
    let (low, high) = (range.start(), range.end());
    ensure!(range.contains(&value), Config, "{key} is {value}; it must be from {low} to {high}");
    Ok(())
}

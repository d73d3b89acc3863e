//! What a subcommand prints: text for people, or JSON.

use std::fmt::{self, Display};
use std::io::Write;
use std::path::Path;

use anyhow::{Result, anyhow};
use hz_rerank::geometry::Transform;
use hz_rerank::{Item, printable};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

#[derive(clap::Args, Clone, Copy)]
pub struct Output {
    /// Prints the result as JSON, with rates as fractions
    #[arg(long, global = true)]
    pub json: bool,
}

impl Output {
    pub fn print(self, value: &impl Serialize, text: impl Display) -> Result<()> {
        let text = if self.json { serde_json::to_string_pretty(value)? } else { text.to_string() };
        Ok(writeln!(std::io::stdout(), "{}", text.trim_end())?)
    }

    /// The same as one line, for results that come one by one.
    pub fn print_line(self, value: &impl Serialize, text: impl Display) -> Result<()> {
        // An entry's data may have line breaks, which in JSON are only ever white space.
        let text = if self.json {
            serde_json::to_string(value)?.replace(['\r', '\n'], "")
        } else {
            text.to_string()
        };
        Ok(writeln!(std::io::stdout(), "{text}")?)
    }
}

/// Writes a message to standard error. Every one goes through here, so that no name in it can command the terminal.
pub fn complain(message: impl Display) {
    let lines: Vec<_> = message.to_string().trim_end().split('\n').map(printable).collect();
    eprintln!("hz: {}", lines.join("\n"));
}

/// A path, id or label. Bytes that are not UTF-8 are written as `\xNN`, and in text, so are control characters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Name(String);

impl Name {
    pub fn new(bytes: &[u8]) -> Self {
        Self(
            bytes
                .utf8_chunks()
                .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
                .collect(),
        )
    }

    pub fn of(path: &Path) -> Self {
        Self::new(path.as_os_str().as_encoded_bytes())
    }
}

impl Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&printable(&self.0))
    }
}

/// A gallery's entry, as every result names it.
#[derive(Clone, Serialize)]
pub struct Identity {
    pub id: Name,
    pub label: Option<Name>,
    /// As it is if it is JSON, and otherwise as a string.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Box<RawValue>>,
}

impl Identity {
    pub fn new(item: &Item, data: &[u8]) -> Self {
        let json = || serde_json::from_slice(data).or_else(|_| to_raw_value(&Name::new(data))).ok();
        Self {
            id: Name::new(&item.id),
            label: item.label.as_deref().map(Name::new),
            data: (!data.is_empty()).then(json).flatten(),
        }
    }
}

impl Display for Identity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}  {}", self.label.clone().unwrap_or_default(), self.id)?;
        self.data.iter().try_for_each(|data| {
            write!(out, "  {}", printable(&data.get().lines().map(str::trim).collect::<String>()))
        })
    }
}

/// A transform by rows.
pub fn matrix(transform: Transform) -> [[f64; 3]; 3] {
    std::array::from_fn(|row| transform.rows().as_chunks().0[row])
}

/// A file or id that was left out.
#[derive(Serialize)]
pub struct Failure {
    pub path: Name,
    pub error: String,
}

impl Failure {
    pub fn new(path: &Path, error: impl Display) -> Self {
        Self { path: Name::of(path), error: error.to_string() }
    }
}

/// What a subcommand answers to each query, and the files that were left out.
#[derive(Serialize)]
pub struct Answers<T> {
    pub queries: Vec<T>,
    pub failed: Vec<Failure>,
}

/// The work is done, except for so many files or ids.
#[derive(Debug)]
pub struct SomeFailed(usize);

impl SomeFailed {
    /// Lists the failures on standard error, and is an error if there are any.
    pub fn check(failures: &[Failure]) -> Result<()> {
        failures.iter().for_each(|Failure { path, error }| complain(format_args!("{path}: {error}")));
        if failures.is_empty() { Ok(()) } else { Err(Self(failures.len()).into()) }
    }

    /// The same, but where nothing was `done`, the failures are a plain error.
    pub fn conclude(done: usize, failures: &[Failure]) -> Result<()> {
        Self::check(failures)
            .map_err(|partial| if done == 0 { anyhow!("nothing could be done") } else { partial })
    }

    /// The same, for a result that a missing file would change.
    pub fn forbid(failures: &[Failure]) -> Result<()> {
        Self::check(failures).map_err(|_| {
            anyhow!("{} cannot be read, and would change the result if left out", failures.len())
        })
    }
}

impl Display for SomeFailed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} left out; the rest is done", self.0)
    }
}

impl std::error::Error for SomeFailed {}

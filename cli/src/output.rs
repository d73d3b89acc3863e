//! What a subcommand prints: text for people, or JSON.

use std::fmt::{self, Display};
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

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
}

/// A path, id or label. Bytes that are not UTF-8 are written as `\xNN`, and in text, so are control characters.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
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
        let shown = |letter: char| {
            if letter.is_control() { format!("\\x{:02x}", letter as u32) } else { letter.into() }
        };
        out.pad(&self.0.chars().map(shown).collect::<String>())
    }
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

/// The work is done, except for so many files or ids.
#[derive(Debug)]
pub struct SomeFailed(usize);

impl SomeFailed {
    /// Lists the failures on standard error, and is an error if there are any.
    pub fn check(failures: &[Failure]) -> Result<()> {
        failures
            .iter()
            .for_each(|Failure { path, error }| eprintln!("hz: {path}: {}", Name::new(error.as_bytes())));
        if failures.is_empty() { Ok(()) } else { Err(Self(failures.len()).into()) }
    }
}

impl Display for SomeFailed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} left out; the rest is done", self.0)
    }
}

impl std::error::Error for SomeFailed {}

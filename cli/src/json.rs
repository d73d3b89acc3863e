//! Data files that users write or download.

use std::path::Path;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

use crate::output::Name;

/// JSON, or a pickle of plain lists and dictionaries. Nothing that a pickle names is ever run.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || -> Result<T> {
        let bytes = std::fs::read(path)?;
        if bytes.starts_with(&[0x80]) || path.extension().is_some_and(|kind| kind == "pkl") {
            let options = serde_pickle::DeOptions::new().decode_strings();
            return serde_pickle::from_slice(&bytes, options)
                .context("not a pickle of plain lists, with the keys that are needed");
        }
        Ok(serde_json::from_str(str::from_utf8(&bytes).context("not UTF-8")?.trim_start_matches('\u{feff}'))?)
    };
    read().with_context(|| Name::of(path))
}

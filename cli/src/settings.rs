//! The library's configuration, from `--config` and `--set`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hz_rerank::{Config, Engine, Gallery, Overrides};
use toml::{Table, Value};

#[derive(clap::Args)]
pub struct Settings {
    /// A TOML file with the library's configuration
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Sets one key, over the file: --set threads=1 --set extract.max_features=2000
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl Settings {
    pub fn engine(&self) -> Result<Engine> {
        Ok(Engine::new(Config::with(self.overrides()?)?)?)
    }

    pub fn gallery(&self, path: &Path, create: bool) -> Result<Gallery> {
        Ok(Gallery::open(path, self.overrides()?, create)?)
    }

    pub fn overrides(&self) -> Result<Overrides> {
        let read =
            |path: &PathBuf| -> Result<_> { Ok(Config::overrides_in(&std::fs::read_to_string(path)?)?) };
        let file = self
            .config
            .as_ref()
            .map(|path| read(path).with_context(|| path.display().to_string()))
            .transpose()?;
        let mut table = Table::try_from(file.unwrap_or_default())?;
        for assignment in &self.set {
            set(&mut table, assignment).with_context(|| format!("--set {assignment}"))?;
        }
        let overrides: Overrides = table.try_into()?;
        Config::with(overrides.clone()).context("--set")?;
        Ok(overrides)
    }
}

/// A value that is not valid TOML is a string, so that paths and names need no quotes.
pub fn set(mut table: &mut Table, assignment: &str) -> Result<()> {
    let (key, text) = assignment.split_once('=').context("expected KEY=VALUE")?;
    let mut names: Vec<_> = key.split('.').map(str::trim).collect();
    let last = names.pop().unwrap_or_default();
    for name in names {
        let inner = table.entry(name).or_insert_with(|| Table::new().into());
        table = inner.as_table_mut().with_context(|| format!("`{name}` is not a table"))?;
    }
    let value = |text: &str| text.trim().parse().unwrap_or_else(|_| Value::from(text.trim()));
    // A shell takes the quotes out of a list of names.
    let names = text
        .trim()
        .strip_prefix('[')
        .and_then(|list| list.strip_suffix(']'))
        .filter(|_| value(text).is_str());
    table.insert(
        last.into(),
        names.map_or_else(|| value(text), |list| list.split(',').map(value).collect::<Vec<_>>().into()),
    );
    Ok(())
}

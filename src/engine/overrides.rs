//! Some keys of a configuration.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::error::{Error, error};

/// The keys that a user has set, to be laid over a profile's defaults or a gallery's settings.
///
/// They come from a typed [`Config`](crate::Config), or from text by [`Config::overrides_in`](crate::Config::overrides_in).
///
/// ```
/// use hz_rerank::{Config, Overrides};
///
/// let typed = Overrides::from(&Config { cache_mb: 20, ..Config::default() });
/// assert_eq!(typed.to_string(), "cache_mb = 20\n");
/// let config = Config::with(typed.then(Config::overrides_in("profile = 'compact'")?))?;
/// assert_eq!((config.cache_mb, config.extract.max_features), (20, 240));
/// # Ok::<(), hz_rerank::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Overrides(pub(super) Table);

impl Overrides {
    /// These keys, with later ones laid over them.
    #[must_use]
    pub fn then(mut self, later: Self) -> Self {
        for (key, value) in later.0 {
            match (self.0.get_mut(&key), value) {
                (Some(Value::Table(section)), Value::Table(keys)) => section.extend(keys),
                (_, value) => _ = self.0.insert(key, value),
            }
        }
        self
    }

    /// Whether a top-level key, or any of a section, is set.
    pub fn sets(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// Without the keys that have the same value in `defaults`.
    pub(super) fn beyond(mut self, defaults: &Table) -> Self {
        self.0.retain(|key, value| match (value, defaults.get(key)) {
            (Value::Table(section), Some(Value::Table(defaults))) => {
                section.retain(|key, value| defaults.get(key) != Some(value));
                !section.is_empty()
            }
            (value, default) => default != Some(value),
        });
        self
    }
}

/// As TOML.
impl Display for Overrides {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

pub(super) fn invalid(cause: impl Display) -> Error {
    error!(Config, "configuration: {}", cause.to_string().trim_end())
}

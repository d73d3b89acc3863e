//! The extraction settings that a gallery carries, and the engine that they make.

use std::path::PathBuf;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::overrides::invalid;
use super::toolbox::PoolingOptions;
use super::{Config, Engine, Overrides, Profile};
use crate::error::{Result, ensure, error};
use crate::extract::network::HubName;
use crate::extract::{DenseOptions, NetworkOptions, OnnxOptions, SiftOptions};
use crate::gallery::{Files, Setup};
use crate::image::Detail;
use crate::index::Codebook;
use crate::runtime::files::load;

const VERSION: u32 = 1;

pub(super) fn files_named_by(config: &Config) -> Result<Files> {
    let not_empty = |bytes: &[u8]| {
        ensure!(!bytes.is_empty(), Format, "the file is empty");
        Ok(Bytes::copy_from_slice(bytes))
    };
    let read = |key, path: &Option<PathBuf>| path.as_ref().map(|path| load(key, path, not_empty)).transpose();
    let builtin = if config.profile == Profile::Delg { &[] } else { Codebook::builtin_file() };
    Ok(Files {
        codebook: read("codebook", &config.codebook)?.unwrap_or(Bytes::from_static(builtin)),
        attention: read("head", &config.head)?
            .or(read("dense.attention", &config.dense.attention)?)
            .unwrap_or_default(),
    })
}

/// Every key is stored, so a later change of defaults leaves a gallery as it is. A key that is added later
/// must default to what galleries without it did.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    version: u32,
    profile: Profile,
    extract: SiftOptions,
    dense: DenseOptions,
    network: NetworkOptions,
    onnx: OnnxOptions,
    #[serde(default, skip_serializing_if = "is_default")]
    pooling: PoolingOptions,
    #[serde(default, skip_serializing_if = "is_default")]
    detail: Detail,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Settings {
    /// Without the paths of what the gallery holds itself, or of what belongs to one machine.
    fn table_of(config: &Config) -> Result<Table> {
        let Config { profile, extract, mut dense, mut network, onnx, pooling, detail, .. } = config.clone();
        (dense.attention, network.cache_dir) = (None, None);
        Self { version: VERSION, profile, extract, dense, network, onnx, pooling, detail }.to_table()
    }

    /// A later key is left out at its default, so that firmware of an earlier release reads the export.
    fn to_table(&self) -> Result<Table> {
        let mut table = Table::try_from(self).map_err(invalid)?;
        if let Some(network) = table["network"].as_table_mut().filter(|_| self.network.enlarge) {
            network.remove("enlarge");
        }
        let is_oriented_anyway = !self.extract.upright && !Config::of(self.profile).extract.upright;
        if let Some(extract) = table["extract"].as_table_mut().filter(|_| is_oriented_anyway) {
            extract.remove("upright");
        }
        Ok(table)
    }
}

pub(super) fn of_engine(engine: &Engine) -> Result<Setup> {
    engine.encoder.check()?;
    Ok(Setup { settings: Settings::table_of(&engine.config)?.to_string(), files: engine.files.clone() })
}

/// An engine under a gallery's settings and a caller's other keys. A key that contradicts the settings
/// is an error, except the place of the model, as the features themselves tell a wrong one, and `detail`, under
/// which they stay comparable.
pub(super) fn engine_under(setup: &Setup, overrides: Overrides) -> Result<Engine> {
    let unreadable =
        |cause: toml::de::Error| error!(Format, "the gallery's settings are corrupt: {}", cause.message());
    let mut table: Table = setup.settings.parse().map_err(unreadable)?;
    let version = table.get("version").and_then(Value::as_integer).unwrap_or_default();
    ensure!(
        version <= VERSION.into(),
        Format,
        "the gallery's settings have version {version}, newer than this library's {VERSION}"
    );
    let stored = table.clone().try_into::<Settings>().map_err(unreadable)?.to_table()?;
    table.remove("version");
    let recorded = table.get("network").and_then(|network| network.get("model")?.as_str()).map(PathBuf::from);
    let mut config = Config::with(Overrides(table).then(overrides))?;
    // A name without a revision means the one that the gallery was made with.
    let is_named = |model: &PathBuf| {
        HubName::of(model).is_some_and(|name| config.network.model == std::path::Path::new(name.repository))
    };
    if let Some(model) = recorded.filter(is_named) {
        config.network.model = model;
    }
    if let Some((key, ours, theirs)) = difference(&stored, &Settings::table_of(&config)?) {
        return Err(error!(
            Config,
            "the gallery was made with {key} = {ours}, not {theirs}; leave that key out, or enrol a new gallery"
        ));
    }
    let named = files_named_by(&config)?;
    let files = setup.files.clone();
    for (key, is_named, is_same) in [
        ("codebook", config.codebook.is_some(), named.codebook == files.codebook),
        ("head", config.head.is_some(), named.attention == files.attention),
        ("dense.attention", config.dense.attention.is_some(), named.attention == files.attention),
    ] {
        ensure!(
            is_same || !is_named,
            Config,
            "the gallery carries another {key}, or none; leave that key out, or enrol a new gallery"
        );
    }
    Engine::with_files(config, files)
}

/// The first key whose values differ, with both.
fn difference(ours: &Table, theirs: &Table) -> Option<(String, String, String)> {
    ours.keys().chain(theirs.keys()).filter(|&key| key != "model" && key != "detail").find_map(|key| {
        match (ours.get(key), theirs.get(key)) {
            (Some(Value::Table(ours)), Some(Value::Table(theirs))) => {
                difference(ours, theirs).map(|(inner, ours, theirs)| (format!("{key}.{inner}"), ours, theirs))
            }
            (ours, theirs) => {
                let text = |value: Option<&Value>| value.map_or("none".into(), Value::to_string);
                (ours != theirs).then(|| (key.clone(), text(ours), text(theirs)))
            }
        }
    })
}

//! The one configuration, read from and written as TOML.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::describe::{PoolingOptions, SummaryOptions};
use crate::error::{Error, Result, check_range, ensure, error};
use crate::extract::head::Head;
use crate::extract::{DenseOptions, NetworkOptions, OnnxOptions, SiftOptions};
use crate::image::{CameraOptions, PixelFormat};
use crate::rank::{DelfOptions, RerankOptions, VerifyOptions, VoteOptions};

const MAX_THREADS: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    #[default]
    Builtin,
    /// `Builtin` with a quarter of the features, for firmware and very large galleries.
    Compact,
    /// `Builtin`, with a network's global descriptor fused into the shortlist.
    Hybrid,
    /// A network's local and global features, and the DELF rule.
    Delg,
}

impl Profile {
    pub fn runs_network(self) -> bool {
        matches!(self, Self::Hybrid | Self::Delg)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub profile: Profile,
    pub threads: usize,
    /// The memory for gallery entries' features between calls.
    pub cache_mb: usize,
    /// How many candidates are verified for each query.
    pub shortlist: usize,
    /// What the cosine of global descriptors counts for in the shortlist of `hybrid`.
    pub global_weight: f64,
    /// A codebook file to use in place of the built-in one.
    pub codebook: Option<PathBuf>,
    /// A file from `hz train`, which brings its profile and its network with it.
    #[cfg_attr(not(feature = "toolbox"), serde(skip))]
    pub head: Option<PathBuf>,
    pub extract: SiftOptions,
    pub verify: VerifyOptions,
    pub delf: DelfOptions,
    pub dense: DenseOptions,
    pub network: NetworkOptions,
    pub onnx: OnnxOptions,
    #[cfg_attr(not(feature = "toolbox"), serde(skip))]
    pub pooling: PoolingOptions,
    #[cfg_attr(not(feature = "toolbox"), serde(skip))]
    pub summary: SummaryOptions,
    #[cfg_attr(not(feature = "toolbox"), serde(skip))]
    pub rerank: RerankOptions,
    #[cfg_attr(not(feature = "toolbox"), serde(skip))]
    pub vote: VoteOptions,
    pub camera: CameraOptions,
    /// Makes every untagged entry of the C ABI a frame of pixels in this layout.
    pub frames: Option<FrameLayout>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FrameLayout {
    pub width: usize,
    pub height: usize,
    pub format: PixelFormat,
    /// Bytes from one row to the next; 0 means packed rows.
    #[serde(default)]
    pub stride: usize,
}

impl FrameLayout {
    /// The offset and stride of a second and a third plane, which follow the first with no gap.
    pub(crate) fn chroma(&self) -> [(usize, usize); 2] {
        let first = self.stride.max(self.width);
        let stride = if self.format == PixelFormat::I420 {
            first.div_ceil(2)
        } else {
            first.max(self.width.next_multiple_of(2))
        };
        [0, self.height.div_ceil(2)].map(|rows| (first * self.height + rows * stride, stride))
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::of(Profile::default())
    }
}

impl Config {
    /// A profile's defaults.
    pub fn of(profile: Profile) -> Self {
        Self {
            profile,
            threads: std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS),
            cache_mb: 256,
            shortlist: 100,
            global_weight: 0.08,
            codebook: None,
            head: None,
            extract: if profile == Profile::Compact { SiftOptions::COMPACT } else { SiftOptions::default() },
            verify: VerifyOptions::default(),
            delf: DelfOptions { always: profile == Profile::Delg, ..DelfOptions::default() },
            dense: DenseOptions::default(),
            network: if profile == Profile::Hybrid {
                NetworkOptions::global()
            } else {
                NetworkOptions::default()
            },
            onnx: OnnxOptions::default(),
            pooling: PoolingOptions::default(),
            summary: SummaryOptions::default(),
            rerank: RerankOptions::default(),
            vote: VoteOptions::default(),
            camera: CameraOptions::default(),
            frames: None,
        }
    }

    /// The defaults of the profile that the text names, with its other keys laid over them.
    pub fn from_toml(text: &str) -> Result<Self> {
        Self::keys_of(text).and_then(Self::from_table)
    }

    /// The keys that a text sets.
    pub fn keys_of(text: &str) -> Result<Table> {
        // Read as a configuration first, so that an error points at its line. The core only names the key.
        #[cfg(feature = "toolbox")]
        toml::from_str::<Self>(text).map_err(invalid)?;
        text.parse().map_err(invalid)
    }

    pub fn from_table(keys: Table) -> Result<Self> {
        match keys.get("head").and_then(Value::as_str).filter(|_| crate::TOOLBOX) {
            Some(path) => Self::under(&super::load("head", path.as_ref(), Head::from_bytes)?, keys),
            None => Self::of_keys(keys),
        }
    }

    /// The keys that a head brings, with others laid over them.
    pub(super) fn under(head: &Head, keys: Table) -> Result<Self> {
        let mut brought = head.description.config.clone();
        Self::overlay(&mut brought, keys);
        Self::of_keys(brought)
    }

    fn of_keys(keys: Table) -> Result<Self> {
        let given: Self = keys.clone().try_into().map_err(invalid)?;
        let mut defaults = Self::of(given.profile);
        // An export that gives boxes has its own pyramid.
        if given.onnx.boxes.is_some() {
            defaults.network.scales = vec![1.0];
        }
        let mut table = Table::try_from(&defaults).map_err(invalid)?;
        Self::overlay(&mut table, keys);
        table.try_into().map_err(invalid)
    }

    /// Lays keys over those of a table.
    pub fn overlay(table: &mut Table, keys: Table) {
        for (key, value) in keys {
            match (table.get_mut(&key), value) {
                (Some(Value::Table(section)), Value::Table(keys)) => section.extend(keys),
                (_, value) => _ = table.insert(key, value),
            }
        }
    }

    /// Every key with its value.
    pub fn to_toml(&self) -> Result<String> {
        Table::try_from(self).map(|table| table.to_string()).map_err(invalid)
    }

    pub fn check(&self) -> Result<()> {
        check_range("threads", self.threads, 1..=MAX_THREADS)?;
        check_range("cache_mb", self.cache_mb, 0..=1 << 24)?;
        check_range("shortlist", self.shortlist, 0..=i32::MAX as usize)?;
        check_range("global_weight", self.global_weight, 0.0..=100.0)?;
        self.extract.check()?;
        self.verify.check()?;
        self.delf.check()?;
        self.dense.check()?;
        self.network.check()?;
        self.onnx.check()?;
        ensure!(
            self.head.is_none() || self.dense.attention.is_none(),
            Config,
            "set head or dense.attention, not both"
        );
        self.pooling.check()?;
        self.summary.check()?;
        self.rerank.check()?;
        self.vote.check()?;
        ensure!(
            self.profile.runs_network()
                || self.network.model == NetworkOptions::default().model
                    && self.onnx == OnnxOptions::default(),
            Config,
            "network.model or [onnx] is set, but this profile runs no network; set profile to \"delg\" or \"hybrid\""
        );
        if let Some(FrameLayout { width, height, format, stride }) = self.frames {
            format.span(width, height, stride).map_err(|cause| error!(Config, "frames: {cause}"))?;
        }
        Ok(())
    }
}

pub(super) fn invalid(cause: impl std::fmt::Display) -> Error {
    error!(Config, "configuration: {}", cause.to_string().trim_end())
}

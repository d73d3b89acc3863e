//! The one configuration, read from and written as TOML.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::Overrides;
use super::overrides::invalid;
use super::toolbox::{PoolingOptions, RerankOptions, SummaryOptions, VoteOptions, keys_of_head};
use crate::error::{Result, check_range, ensure, error};
use crate::extract::{DenseOptions, NetworkOptions, OnnxOptions, SiftOptions};
use crate::image::{CameraOptions, Detail, PixelFormat};
use crate::runtime::files::load;
use crate::verify::{DelfOptions, Same, VerifyOptions};

const MAX_THREADS: usize = 1024;

/// A set of defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    /// RootSIFT and ASMK, with no model and no download.
    #[default]
    Builtin,
    /// `Builtin` with a quarter of the features, for firmware and very large galleries.
    Compact,
    /// `Builtin`, with a network's global descriptor fused into the shortlist.
    Hybrid,
    /// `Hybrid` with upright features and the network's patch tokens, for places whose look has changed.
    Places,
    /// A network's local and global features, and the DELF rule.
    Delg,
}

impl Profile {
    /// Whether images go through a neural network.
    pub fn runs_network(self) -> bool {
        matches!(self, Self::Hybrid | Self::Places | Self::Delg)
    }

    /// Whether a trained head can make its global descriptor.
    pub fn takes_head(self) -> bool {
        matches!(self, Self::Hybrid | Self::Delg)
    }
}

/// Everything that an engine can be told. Each field is a key or a section of `docs/configuration.md`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Use [`Config::of`] to get a profile with its defaults.
    pub profile: Profile,
    /// 1 starts no thread.
    pub threads: usize,
    /// The memory for gallery entries' features between calls.
    pub cache_mb: usize,
    /// How many candidates are verified for each query.
    pub shortlist: usize,
    /// Whether the shortlist grows while its last candidates are verified. Setting `shortlist` in TOML turns it off.
    pub extend_shortlist: bool,
    /// How closely images are looked at.
    pub detail: Detail,
    /// What the cosine of global descriptors counts for in the shortlist of built-in features.
    pub global_weight: f64,
    /// A codebook file to use in place of the built-in one.
    pub codebook: Option<PathBuf>,
    /// A file from `hz train`, which brings its profile and its network with it.
    pub head: Option<PathBuf>,
    /// How many features an image gets.
    pub extract: SiftOptions,
    /// The frame-aware rule.
    pub verify: VerifyOptions,
    /// The DELF rule.
    pub delf: DelfOptions,
    /// How a network's maps become features.
    pub dense: DenseOptions,
    /// The network of `hybrid`, `places` and `delg`.
    pub network: NetworkOptions,
    /// How an ONNX file is fed and read.
    pub onnx: OnnxOptions,
    /// How maps are pooled into a global descriptor.
    pub pooling: PoolingOptions,
    /// The encoder of global descriptors.
    pub summary: SummaryOptions,
    /// Stages between the scores and the shortlist.
    pub rerank: RerankOptions,
    /// How a query gets a label.
    pub vote: VoteOptions,
    /// What a fixed camera always sees.
    pub camera: CameraOptions,
    /// Makes every untagged entry of the C ABI a frame of pixels in this layout.
    pub frames: Option<FrameLayout>,
}

/// The layout of every bare frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FrameLayout {
    /// In pixels.
    pub width: usize,
    /// In pixels.
    pub height: usize,
    /// The planes lie one after another.
    pub format: PixelFormat,
    /// Bytes from one row to the next; 0 means packed rows.
    #[serde(default)]
    pub stride: usize,
    /// Whether the planes after the first are there to be read. A network always reads them.
    #[serde(default)]
    pub chroma: bool,
}

impl FrameLayout {
    /// The offset and stride of a second and a third plane, which follow the first with no gap.
    pub(crate) fn chroma_planes(&self) -> [(usize, usize); 2] {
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
        let builtin = Self {
            profile,
            threads: std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS),
            cache_mb: 256,
            shortlist: 100,
            extend_shortlist: true,
            detail: Detail::default(),
            global_weight: 0.08,
            codebook: None,
            head: None,
            extract: SiftOptions::default(),
            verify: VerifyOptions::default(),
            delf: DelfOptions::default(),
            dense: DenseOptions::default(),
            network: NetworkOptions::default(),
            onnx: OnnxOptions::default(),
            pooling: Default::default(),
            summary: Default::default(),
            rerank: Default::default(),
            vote: Default::default(),
            camera: CameraOptions::default(),
            frames: None,
        };
        match profile {
            Profile::Builtin => builtin,
            Profile::Compact => Self { extract: SiftOptions::COMPACT, ..builtin },
            Profile::Hybrid => Self { network: NetworkOptions::global(), ..builtin },
            Profile::Places => Self {
                global_weight: 0.15,
                extract: SiftOptions { upright: true, ..builtin.extract },
                dense: DenseOptions::of_tokens(),
                network: NetworkOptions::global(),
                ..builtin
            },
            Profile::Delg => Self {
                extend_shortlist: false,
                delf: DelfOptions { always: true, ..builtin.delf },
                ..builtin
            },
        }
    }

    /// The defaults of the profile that the text names, with its other keys laid over them.
    pub fn from_toml(text: &str) -> Result<Self> {
        Self::with(Self::overrides_in(text)?)
    }

    /// The keys that a TOML text sets.
    pub fn overrides_in(text: &str) -> Result<Overrides> {
        // Reading it as a configuration first makes an error point at its line. Firmware spares that second reader.
        #[cfg(feature = "codecs")]
        toml::from_str::<Self>(text).map_err(invalid)?;
        text.parse().map(Overrides).map_err(invalid)
    }

    /// The defaults of the profile or the head that the overrides name, with the others laid over them.
    pub fn with(overrides: Overrides) -> Result<Self> {
        let head = overrides.0.get("head").and_then(Value::as_str);
        let brought = head.map(|path| load("head", path.as_ref(), keys_of_head)).transpose()?;
        Self::under(brought.unwrap_or_default(), overrides)
    }

    /// The keys that a head brings, with others laid over them.
    pub(super) fn under(brought: Table, overrides: Overrides) -> Result<Self> {
        let keys = Overrides(brought).then(overrides);
        let given: Self = keys.0.clone().try_into().map_err(invalid)?;
        let mut defaults = Self::of(given.profile);
        defaults.follow(keys.sets("shortlist"), given.verify.same);
        // An export that gives boxes has its own pyramid.
        if given.onnx.boxes.is_some() {
            defaults.network.scales = vec![1.0];
        }
        Overrides(Table::try_from(&defaults).map_err(invalid)?).then(keys).0.try_into().map_err(invalid)
    }

    /// Changes the defaults that depend on other keys.
    fn follow(&mut self, shortlist_is_set: bool, same: Same) {
        self.extend_shortlist &= !shortlist_is_set;
        // An overlay is a shared part too.
        if same == Same::Part {
            self.verify.overlay_band = 0.0;
        }
    }

    /// Every key with its value.
    pub fn to_toml(&self) -> Result<String> {
        Table::try_from(self).map(|table| table.to_string()).map_err(invalid)
    }

    /// Refuses values out of range, and keys that contradict each other.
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
            "network.model or [onnx] is set, but this profile runs no network; set profile to \"delg\", \"hybrid\" or \"places\""
        );
        if let Some(FrameLayout { width, height, format, stride, .. }) = self.frames {
            format.span(width, height, stride).map_err(|cause| error!(Config, "frames: {cause}"))?;
        }
        Ok(())
    }
}

/// The keys in which a configuration differs from the defaults of its profile.
impl From<&Config> for Overrides {
    fn from(config: &Config) -> Self {
        let mut defaults = Config { profile: Profile::default(), ..Config::of(config.profile) };
        defaults.follow(config.shortlist != defaults.shortlist, config.verify.same);
        let [config, defaults] = [config, &defaults].map(|own| Table::try_from(own).unwrap_or_default());
        Self(config).beyond(&defaults)
    }
}

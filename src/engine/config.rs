//! The one configuration, read from and written as TOML.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::error::{Result, check_range, error};
use crate::extract::SiftOptions;
use crate::image::PixelFormat;
use crate::rank::VerifyOptions;

const MAX_THREADS: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    #[default]
    Builtin,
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
    /// A codebook file to use in place of the built-in one.
    pub codebook: Option<PathBuf>,
    pub extract: SiftOptions,
    pub verify: VerifyOptions,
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

impl Default for Config {
    fn default() -> Self {
        Self {
            profile: Profile::default(),
            threads: std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS),
            cache_mb: 256,
            shortlist: 100,
            codebook: None,
            extract: SiftOptions::default(),
            verify: VerifyOptions::default(),
            frames: None,
        }
    }
}

impl Config {
    pub fn from_toml(text: &str) -> Result<Self> {
        toml::from_str(text)
            .map_err(|cause| error!(Config, "configuration: {}", cause.to_string().trim_end()))
    }

    /// Every key with its value.
    pub fn to_toml(&self) -> Result<String> {
        toml::to_string(self).map_err(|cause| error!(Config, "configuration: {cause}"))
    }

    pub(super) fn check(&self) -> Result<()> {
        check_range("threads", self.threads, 1..=MAX_THREADS)?;
        check_range("cache_mb", self.cache_mb, 0..=1 << 24)?;
        check_range("shortlist", self.shortlist, 0..=i32::MAX as usize)?;
        self.extract.check()?;
        self.verify.check()?;
        if let Some(FrameLayout { width, height, format, stride }) = self.frames {
            format.span(width, height, stride).map_err(|cause| error!(Config, "frames: {cause}"))?;
        }
        Ok(())
    }
}

//! From an image, or from a network's maps of it, to its features.

pub mod dense;
pub(crate) mod network;
mod sift;
pub(crate) mod weights;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use dense::{Dense, Reduction};
pub use dense::{DenseOptions, Layer, ReceptiveField};
pub use network::{Constant, Layout, NetworkOptions, OnnxOptions, Precision};
pub(crate) use sift::Sift;
pub use sift::SiftOptions;

use crate::error::{Result, ensure};
use crate::features::Features;
use crate::image::{Foreground, Image};
use crate::runtime::workers::Workers;

/// Makes the features of images.
pub(crate) trait Extractor: Send + Sync {
    /// With a `foreground`, no feature lies outside it.
    fn extract(&self, workers: Workers, image: &Image, foreground: Option<&Foreground>) -> Result<Features>;

    fn time_in_network(&self) -> Duration {
        Duration::ZERO
    }
}

/// Gives features from any source the global descriptor that the engine scores by, or refuses them.
pub(crate) trait Encoder: Send + Sync {
    fn encode(&self, features: Arc<Features>) -> Result<Arc<Features>>;

    /// Fails if the encoder has yet to be learned.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// Takes features as they were extracted.
pub(crate) struct Unencoded;

impl Encoder for Unencoded {
    fn encode(&self, features: Arc<Features>) -> Result<Arc<Features>> {
        ensure!(
            features.encoded.is_none(),
            Incompatible,
            "the features were summarised under another codebook; set `codebook` to theirs"
        );
        Ok(features)
    }
}

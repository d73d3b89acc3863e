//! From an image, or from a network's maps of it, to its features.

pub mod dense;
pub mod head;
mod network;
mod sift;
mod weights;

pub(crate) use dense::{Dense, Reduction};
pub use dense::{DenseOptions, Layer, ReceptiveField};
pub(crate) use network::HubName;
pub use network::{Constant, Layout, NetworkOptions, OnnxOptions, Precision};
#[cfg(feature = "network")]
pub(crate) use network::{ModelFile, Network, apart, last_stage};
pub(crate) use sift::Sift;
pub use sift::SiftOptions;

//! Networks that rten runs on an image: ResNet and DINOv2 from their weights, or any ONNX file.

mod names;
mod options;

pub(crate) use names::HubName;
pub use options::{Constant, Layout, NetworkOptions, OnnxOptions, Precision};

#[cfg(feature = "network")]
mod blueprint;
#[cfg(feature = "network")]
mod dinov2;
#[cfg(feature = "hub")]
mod download;
#[cfg(feature = "network")]
mod feed;
#[cfg(feature = "network")]
mod flat;
#[cfg(feature = "network")]
mod graph;
#[cfg(feature = "hub")]
mod hub;
#[cfg(feature = "network")]
mod locate;
#[cfg(feature = "network")]
mod model;
#[cfg(feature = "network")]
mod onnx;
#[cfg(feature = "network")]
mod outputs;
#[cfg(feature = "network")]
mod positions;
#[cfg(feature = "network")]
mod pyramid;
#[cfg(feature = "network")]
pub(crate) mod resnet;
#[cfg(feature = "network")]
mod runtime;

#[cfg(feature = "network")]
pub(crate) use model::{LocalFeatures, Model};

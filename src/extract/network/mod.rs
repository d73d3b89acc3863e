//! Networks that rten runs on an image: ResNet and DINOv2 from their weights, or any ONNX file.

mod options;

pub use options::{Constant, Layout, NetworkOptions, OnnxOptions, Precision};

#[cfg(feature = "network")]
mod blueprint;
#[cfg(feature = "network")]
mod dinov2;
#[cfg(feature = "network")]
mod feed;
#[cfg(feature = "network")]
mod flat;
#[cfg(feature = "network")]
mod graph;
#[cfg(feature = "network")]
mod outputs;
#[cfg(feature = "network")]
mod pyramid;
#[cfg(feature = "network")]
mod resnet;
#[cfg(feature = "network")]
mod runtime;

#[cfg(feature = "network")]
pub(crate) use {pyramid::Network, resnet::last_stage, runtime::apart};

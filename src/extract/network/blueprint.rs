//! A built-in network, as the ONNX graph that its weights make.

use super::dinov2::{self, Positions};
use super::{Layout, NetworkOptions, OnnxOptions, resnet};
use crate::error::{Result, error};
use crate::extract::ReceptiveField;
use crate::extract::weights::Weights;

/// How many stages are pooled, and a head that may have trained the last.
pub(crate) type Taps<'a> = (usize, Option<&'a crate::extract::head::Head>);

pub(super) struct Blueprint {
    pub onnx: Vec<u8>,
    pub field: ReceptiveField,
    /// What a transformer takes beside the image.
    pub positions: Option<Positions>,
}

impl Blueprint {
    pub const IMAGE: &str = "image";
    pub const POSITIONS: &str = "positions";
    pub const MAP: &str = "map";

    /// The output with the map of an earlier stage.
    pub fn stage(stage: usize) -> String {
        format!("stage{stage}")
    }

    /// The architecture is told by the names of the tensors.
    pub fn new(weights: &Weights, options: &NetworkOptions, taps: Taps) -> Result<Self> {
        match resnet::Naming::of(weights) {
            Some(naming) => resnet::build(weights, naming, options, taps),
            None if dinov2::is_dinov2(weights) => dinov2::build(weights, options),
            None => Err(error!(Format, "neither a plain ResNet nor DINOv2")),
        }
        .map_err(|cause| error!(Format, "{cause}; export other networks to ONNX, and name the .onnx file"))
    }

    /// How the graph is fed and read.
    pub fn interface(&self) -> OnnxOptions {
        let multiple = if self.positions.is_some() { self.field.stride as usize } else { 1 };
        OnnxOptions {
            input: Some(Self::IMAGE.into()),
            local: Some(Self::MAP.into()),
            multiple,
            map_layout: Some(Layout::Nhwc),
            ..OnnxOptions::default()
        }
    }
}

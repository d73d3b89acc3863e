//! A built-in network, as the ONNX graph that its weights make.

use super::positions::Positions;
use super::{Layout, OnnxOptions};
use crate::extract::ReceptiveField;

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

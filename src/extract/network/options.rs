//! Which network runs, on what, and how an ONNX file is fed and read.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::HubName;
use crate::error::{Result, check_range, ensure};
use crate::extract::dense::MAX_LEVELS;

/// The longest side of a network's input. ResNet-50 takes 3 GB there.
pub const MAX_INPUT_SIDE: usize = 4096;

/// The arithmetic of a built-in network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// Floats throughout.
    F32,
    /// Activations of 8 bits and weights of 7.
    Int8,
}

/// The section `[network]` of the configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkOptions {
    /// A name on the model hub, perhaps with `@revision`, a folder with `model.safetensors`, or a safetensors or ONNX file.
    pub model: PathBuf,
    /// Where models from the hub are kept, in place of the hub's own cache.
    pub cache_dir: Option<PathBuf>,
    /// The longer side of the image at scale 1; 0 is the image's own.
    pub side: usize,
    /// Whether an image whose longer side is less than `side` is enlarged to it.
    #[serde(skip_serializing_if = "Clone::clone")]
    pub enlarge: bool,
    /// The scales that give local features.
    pub scales: Vec<f64>,
    /// The scales that give the global descriptor; none means those of `scales`.
    pub global_scales: Vec<f64>,
    /// The arithmetic of a ResNet or DINOv2.
    pub precision: Precision,
    /// The stage of a ResNet whose map is used.
    pub stage: usize,
    /// The stride of that stage: 1 doubles the sides of its map.
    #[serde(skip_serializing_if = "is_usual_stride")]
    pub last_stride: u32,
    /// Whether, without a trained attention, plain margins are cut off and flat cells give no features.
    pub skip_flat: bool,
}

impl Default for NetworkOptions {
    fn default() -> Self {
        Self {
            model: "timm/resnet50.a1_in1k".into(),
            cache_dir: None,
            side: 448,
            enlarge: true,
            scales: vec![0.5, std::f64::consts::FRAC_1_SQRT_2, 1.0],
            global_scales: Vec::new(),
            precision: Precision::Int8,
            stage: 3,
            last_stride: 2,
            skip_flat: true,
        }
    }
}

/// A gallery that does not use the key stays one that older libraries open.
fn is_usual_stride(stride: &u32) -> bool {
    *stride == 2
}

impl NetworkOptions {
    /// For a network that runs beside built-in features.
    pub(crate) fn global() -> Self {
        Self { model: "facebook/dinov2-small".into(), side: 336, scales: vec![1.0], ..Self::default() }
    }

    /// Whether the model is that of the other options, which name it on the hub.
    pub(crate) fn has_model_of(&self, other: &Self) -> bool {
        HubName::of(&self.model).is_some_and(|name| Some(name) == HubName::of(&other.model))
    }

    pub(crate) fn check(&self) -> Result<()> {
        ensure!(!self.model.as_os_str().is_empty(), Config, "network.model is empty");
        check_range("network.side", self.side, 0..=MAX_INPUT_SIDE)?;
        check_range("network.stage", self.stage, 1..=4)?;
        check_range("network.last_stride", self.last_stride, 1..=2)?;
        check_range("the number of network.scales", self.scales.len(), 1..=MAX_LEVELS)?;
        check_range("the number of network.global_scales", self.global_scales.len(), 0..=MAX_LEVELS)?;
        let largest = (MAX_INPUT_SIDE as f64 / self.side as f64).min(8.0);
        let mut all = self.scales.iter().chain(&self.global_scales);
        all.try_for_each(|&scale| check_range("a scale in [network]", scale, 0.01..=largest))
    }
}

/// The order of a tensor's axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    /// A plane for each channel.
    Nchw,
    /// The channels of a cell side by side.
    Nhwc,
}

/// A further input of an ONNX file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a number or a list of numbers")]
pub enum Constant {
    /// A scalar.
    One(f64),
    /// A vector.
    Many(Vec<f64>),
}

/// The section `[onnx]` of the configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OnnxOptions {
    /// The input that takes the image, if there are several.
    pub input: Option<String>,
    /// Of the image.
    pub layout: Layout,
    /// Of the maps, where it differs.
    pub map_layout: Option<Layout>,
    /// Whether the input takes blue first.
    pub bgr: bool,
    /// A float input is (value / 255 − mean) / std, in the order of its channels.
    pub mean: [f64; 3],
    /// The divisor of each channel, after `mean`.
    pub std: [f64; 3],
    /// The input's sides are multiples of this.
    pub multiple: usize,
    /// Whether an image keeps its shape in an input of a fixed size, or is stretched.
    pub letterbox: bool,
    /// The names of outputs. A dense export has `local`, and perhaps `attention`.
    pub local: Option<String>,
    /// A dense export's map of attention.
    pub attention: Option<String>,
    /// A ready export has these three.
    pub boxes: Option<String>,
    /// A ready export's descriptor of each box.
    pub descriptors: Option<String>,
    /// A ready export's attention of each box.
    pub scores: Option<String>,
    /// Whether a box begins with x, and not with y as DELF's does.
    pub boxes_xy: bool,
    /// A map to pool, or the global descriptor itself.
    pub global: Option<String>,
    /// The values of any further inputs, by name.
    pub inputs: BTreeMap<String, Constant>,
}

impl Default for OnnxOptions {
    fn default() -> Self {
        Self {
            input: None,
            layout: Layout::Nchw,
            map_layout: None,
            bgr: false,
            mean: [0.485, 0.456, 0.406],
            std: [0.229, 0.224, 0.225],
            multiple: 1,
            letterbox: true,
            local: None,
            attention: None,
            boxes: None,
            descriptors: None,
            scores: None,
            boxes_xy: false,
            global: None,
            inputs: BTreeMap::new(),
        }
    }
}

impl OnnxOptions {
    pub(crate) fn check(&self) -> Result<()> {
        self.mean.into_iter().try_for_each(|mean| check_range("a value of onnx.mean", mean, -10.0..=10.0))?;
        self.std.into_iter().try_for_each(|std| check_range("a value of onnx.std", std, 1e-6..=10.0))?;
        check_range("onnx.multiple", self.multiple, 1..=1024)?;
        let ready =
            [&self.boxes, &self.descriptors, &self.scores].iter().filter(|name| name.is_some()).count();
        ensure!(
            ready % 3 == 0,
            Config,
            "onnx.boxes, onnx.descriptors and onnx.scores go together; set all or none"
        );
        ensure!(ready == 0 || self.local.is_none(), Config, "set onnx.local or onnx.boxes, not both");
        ensure!(self.attention.is_none() || self.local.is_some(), Config, "onnx.attention needs onnx.local");
        Ok(())
    }
}

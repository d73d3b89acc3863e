//! From a network's feature maps to features, as DELF and DELG make them (Noh et al., 2017; Cao, Araujo and
//! Sim, 2020). The network itself runs elsewhere.

mod attention;
mod candidates;
pub(crate) mod channels;
mod map;
mod pooler;
mod receptive;
mod reduce;
mod select;

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use attention::{Attended, Attention};
pub(crate) use candidates::{DenseCandidates, Placement};
pub use map::{Map, MapLayout, Quantisation, Values};
pub(crate) use pooler::{Gem, Pooler, gem};
pub use receptive::{Layer, ReceptiveField};
pub(crate) use reduce::{Reduction, TOKEN_CODEBOOK};
pub use select::{centre, select, suppress};

use crate::error::{Result, check_range, ensure};
use crate::features::{Features, MAX_DIMENSIONS};
use crate::image::Extent;

/// The most image scales of one image.
pub const MAX_LEVELS: usize = 32;

/// The section `[dense]` of the configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DenseOptions {
    /// The size, stride and padding of the cells of a caller's maps, or of an ONNX file's.
    pub receptive_field: [u32; 3],
    /// A safetensors file with an attention head. Without one, a cell's attention is its length.
    pub attention: Option<PathBuf>,
    /// Cells of less attention are never features.
    pub min_attention: Option<f64>,
    /// A feature is dropped if its box overlaps a stronger one's by more than this; 1 drops none.
    pub max_iou: f64,
    /// Longer descriptors are reduced to this, unless a codebook says otherwise; 0 keeps them whole.
    pub dimensions: usize,
    /// The exponent of GeM pooling.
    pub gem_power: f64,
    /// Whether a box's centre c is mapped to the image as c / s, as DELF does, which is off by a part of a pixel.
    pub delf_centres: bool,
}

impl Default for DenseOptions {
    fn default() -> Self {
        Self {
            receptive_field: [291, 32, 145],
            attention: None,
            min_attention: None,
            max_iou: 1.0,
            dimensions: 128,
            gem_power: 3.0,
            delf_centres: false,
        }
    }
}

impl DenseOptions {
    /// For the patch tokens of DINOv2.
    pub(crate) fn of_tokens() -> Self {
        Self { receptive_field: [14, 14, 0], dimensions: 48, ..Self::default() }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let [size, stride, padding] = self.receptive_field;
        check_range("the size in dense.receptive_field", size, 1..=1 << 20)?;
        check_range("the stride in dense.receptive_field", stride, 1..=1 << 12)?;
        check_range("the padding in dense.receptive_field", padding, 0..=size - 1)?;
        check_range("dense.min_attention", self.min_attention.unwrap_or_default(), -1e30..=1e30)?;
        check_range("dense.max_iou", self.max_iou, 0.0..=1.0)?;
        check_range("dense.dimensions", self.dimensions, 0..=MAX_DIMENSIONS)?;
        check_range("dense.gem_power", self.gem_power, 1.0..=100.0)
    }

    pub(crate) fn field(&self) -> ReceptiveField {
        let [size, stride, padding] = self.receptive_field;
        ReceptiveField { size, stride, padding, output_width: None }
    }
}

/// What a network gave for an image at one scale.
#[derive(Clone, Copy, Debug)]
pub struct Level<'a> {
    /// The map whose cells are local descriptors.
    pub local: Option<Map<'a>>,
    /// One channel, with the cells of `local`.
    pub attention: Option<Map<'a>>,
    /// A map to pool, or one cell that is the global descriptor.
    pub global: Option<Map<'a>>,
    /// The width and height of the network's input.
    pub input: [usize; 2],
    /// The part of the input that the image fills, if that is not the whole.
    pub content: Option<Extent>,
}

/// All that turns maps into features.
pub(crate) struct Dense {
    pub options: DenseOptions,
    pub max_features: usize,
    pub attention: Option<Attention>,
    pub pooler: Arc<dyn Pooler>,
    pub reduction: Reduction,
}

impl Dense {
    /// The features of an image of this width and height. If no level has a global map, the local ones are pooled.
    pub fn extract(&self, levels: &[Level], size: [usize; 2]) -> Result<Features> {
        let count = levels.len();
        ensure!(
            (1..=MAX_LEVELS).contains(&count),
            Argument,
            "there are {count} levels; there must be 1 to {MAX_LEVELS}"
        );
        ensure!(!size.contains(&0), Argument, "the image is {} × {}; neither may be 0", size[0], size[1]);
        let mut candidates = DenseCandidates::new(self, Extent::of(size));
        let pools_local = levels.iter().all(|level| level.global.is_none());
        for (index, level) in levels.iter().enumerate() {
            self.add(&mut candidates, level, pools_local)
                .map_err(|error| error.about(format_args!("levels[{index}]")))?;
        }
        candidates.features(&self.reduction)
    }

    fn add(&self, candidates: &mut DenseCandidates, level: &Level, pools_local: bool) -> Result<()> {
        let placement = Placement::new(level.input, level.content)?;
        let [local, attention, global] =
            [("local", level.local), ("attention", level.attention), ("global", level.global)]
                .map(|(name, map)| map.map(|map| map.cells().map_err(|error| error.about(name))).transpose());
        let local = local?;
        let attention = attention?;
        let global = global?;
        ensure!(local.is_some() || global.is_some(), Argument, "it has neither a local nor a global map");
        if let Some(cells) = if pools_local { &local } else { &global } {
            candidates.add_global(&[cells.view()], placement)?;
        }
        local.map_or(Ok(()), |cells| candidates.add_cells(cells, attention, self.options.field(), placement))
    }
}

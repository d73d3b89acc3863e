//! From the cells of a feature map, as rows, columns and channels, to one descriptor of the whole image.
//! `docs/toolbox.md` gives the formulas.

use std::ops::Range;

use ndarray::{Array1, Array2, Array3, ArrayView2, ArrayView3, s};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::channels::{Positive, Sum, summed};
use crate::error::{Result, check_range, ensure};
use crate::extract::dense::channels::{Greatest, fold, packed};
use crate::extract::dense::{Pooler, gem};
use crate::features::MAX_GLOBAL_DIMENSIONS;
use crate::index::normalise;
use crate::runtime::order::least;
use crate::simd::Cpu;

/// Neighbouring regions of R-MAC share about this much.
const OVERLAP: f32 = 0.4;

/// How a map's cells become one descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pooling {
    /// Babenko and Lempitsky, 2015.
    Spoc,
    /// Each channel's maximum.
    Mac,
    /// Radenović, Tolias and Chum, 2018.
    Gem,
    /// Kalantidis, Mellina and Osindero, 2016.
    Crow,
    /// Tolias, Sicre and Jégou, 2016.
    Rmac,
    /// The sums over horizontal stripes, joined.
    Stripes,
    /// Gao et al., 2016.
    Bilinear,
}

/// The section `[pooling]` of the configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PoolingOptions {
    /// Their descriptors are joined.
    pub methods: Vec<Pooling>,
    /// How many of a ResNet's stages are pooled, up to `network.stage`.
    pub layers: usize,
    /// Sizes of region in R-MAC.
    pub levels: usize,
    /// Whether R-MAC weighs a region by the share of its cells whose activation is above the mean.
    pub mask: bool,
    /// How many stripes [`Pooling::Stripes`] makes.
    pub stripes: usize,
    /// The length of the bilinear descriptor.
    pub sketch: usize,
}

impl Default for PoolingOptions {
    fn default() -> Self {
        Self { methods: vec![Pooling::Gem], layers: 1, levels: 3, mask: false, stripes: 3, sketch: 4096 }
    }
}

impl PoolingOptions {
    pub(crate) fn check(&self) -> Result<()> {
        check_range("the number of pooling.methods", self.methods.len(), 1..=8)?;
        check_range("pooling.layers", self.layers, 1..=4)?;
        check_range("pooling.levels", self.levels, 1..=8)?;
        check_range("pooling.stripes", self.stripes, 1..=64)?;
        check_range("pooling.sketch", self.sketch, 2..=1 << 16)
    }

    pub(crate) fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// What a caller knows of where the object is. Only R-MAC heeds it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Focus<'a> {
    /// x₁, y₁, x₂, y₂ as shares of the map's width and height, in place of the grid of regions.
    pub boxes: &'a [[f32; 4]],
    /// An activation map of any size.
    pub mask: Option<ArrayView2<'a, f32>>,
}

/// Pools as the options say.
pub(crate) struct Poolings {
    pub cpu: Cpu,
    pub options: PoolingOptions,
    pub gem_power: f32,
}

impl Pooler for Poolings {
    fn pool(&self, layers: &[Array3<f32>]) -> Result<Array1<f32>> {
        let wanted = layers[layers.len().saturating_sub(self.options.layers)..].iter();
        self.pool_with(&wanted.map(|map| map.view()).collect::<Vec<_>>(), Focus::default())
    }

    fn space(&self, codebook: u64) -> u64 {
        let options = toml::Table::try_from(&self.options).unwrap_or_default().to_string();
        XxHash3_64::oneshot_with_seed(codebook, options.as_bytes())
    }

    #[cfg(feature = "network")]
    fn layers(&self) -> usize {
        self.options.layers
    }
}

impl Poolings {
    /// Of length 1: each method's unit descriptor of each layer, joined.
    pub fn pool_with(&self, layers: &[ArrayView3<f32>], focus: Focus) -> Result<Array1<f32>> {
        let mut joined = Vec::new();
        for &cells in layers {
            for &method in &self.options.methods {
                let mut part = self.by(method, cells, focus);
                normalise(part.view_mut());
                joined.extend_from_slice(part.as_slice().unwrap_or_default());
                ensure!(
                    joined.len() <= MAX_GLOBAL_DIMENSIONS,
                    Limit,
                    "the pooled descriptor is past the limit of {MAX_GLOBAL_DIMENSIONS} dimensions"
                );
            }
        }
        Ok(Array1::from(joined) / ((layers.len() * self.options.methods.len()) as f32).sqrt())
    }

    fn by(&self, method: Pooling, cells: ArrayView3<f32>, focus: Focus) -> Array1<f32> {
        let (cpu, options) = (self.cpu, &self.options);
        match method {
            Pooling::Spoc => fold(cpu, cells, None, Sum),
            Pooling::Mac => fold(cpu, cells, None, Greatest),
            Pooling::Gem => gem(cpu, cells, self.gem_power),
            Pooling::Crow => crow(cpu, cells),
            Pooling::Rmac => self.rmac(cells, focus),
            Pooling::Stripes => {
                let (rows, count) = (cells.dim().0, options.stripes);
                let stripes = (0..count)
                    .map(|at| cells.slice(s![at * rows / count..((at + 1) * rows).div_ceil(count), .., ..]));
                stripes.flat_map(|stripe| fold(cpu, stripe, None, Sum) / stripe.dim().0 as f32).collect()
            }
            Pooling::Bilinear => super::sketch::tensor_sketch(cells, options.sketch),
        }
    }

    fn rmac(&self, cells: ArrayView3<f32>, focus: Focus) -> Array1<f32> {
        let (rows, columns, channels) = cells.dim();
        let packed = packed(cells);
        let own = (self.options.mask && focus.mask.is_none()).then(|| summed(self.cpu, cells));
        let active = focus.mask.or(own.as_ref().map(|own| own.view())).map(|mask| {
            let (height, width) = mask.dim();
            let mean = mask.mean().unwrap_or_default();
            let at = |cell: usize, cells: usize, side: usize| (2 * cell + 1) * side / (2 * cells);
            Array2::from_shape_fn((rows, columns), |(y, x)| {
                f32::from(mask[(at(y, rows, height), at(x, columns, width))] >= mean)
            })
        });
        let covered = |from: f32, to: f32, side: usize| {
            let first = ((from * side as f32) as usize).min(side - 1);
            first..((to * side as f32).ceil() as usize).clamp(first + 1, side)
        };
        let regions = match focus.boxes {
            [] => grid(rows, columns, self.options.levels),
            boxes => boxes
                .iter()
                .map(|&[x1, y1, x2, y2]| [covered(y1, y2, rows), covered(x1, x2, columns)])
                .collect(),
        };
        // Regions overlap, so the map is first reduced to the tiles that their edges make.
        let cuts = [0, 1].map(|axis| {
            let mut cuts = least(
                regions
                    .iter()
                    .flat_map(|region| [region[axis].start as u64, region[axis].end as u64])
                    .collect(),
                usize::MAX,
            );
            cuts.dedup();
            cuts.into_iter().map(|cut| cut as usize).collect::<Vec<_>>()
        });
        let mut tiles = Array3::zeros((cuts[0].len() - 1, cuts[1].len() - 1, channels));
        for (y, x) in ndarray::indices((tiles.dim().0, tiles.dim().1)) {
            let tile = packed.slice(s![cuts[0][y]..cuts[0][y + 1], cuts[1][x]..cuts[1][x + 1], ..]);
            tiles.slice_mut(s![y, x, ..]).assign(&fold(self.cpu, tile, None, Greatest));
        }
        let among = |axis: usize, cells: Range<usize>| {
            cuts[axis].partition_point(|&cut| cut < cells.start)
                ..cuts[axis].partition_point(|&cut| cut < cells.end)
        };
        regions.into_iter().fold(Array1::zeros(channels), |mut sum, [down, across]| {
            let share =
                active.as_ref().and_then(|active| active.slice(s![down.clone(), across.clone()]).mean());
            let mut region =
                fold(self.cpu, tiles.slice(s![among(0, down), among(1, across), ..]), None, Greatest);
            normalise(region.view_mut());
            sum.scaled_add(share.unwrap_or(1.0), &region);
            sum
        })
    }
}

/// R-MAC's squares. At level l they are 2 / (l + 1) of the shorter side, and l lie along it.
fn grid(rows: usize, columns: usize, levels: usize) -> Vec<[Range<usize>; 2]> {
    let (short, long) = (rows.min(columns), rows.max(columns));
    let misfit =
        |extra: &usize| (1.0 - (long - short) as f32 / (*extra * short) as f32 - OVERLAP).abs().to_bits();
    let extra = (1..=6).min_by_key(misfit).filter(|_| long > short).unwrap_or(0);
    let of_level = |level: usize| {
        let side = (2 * short / (level + 1)).max(1);
        let spans = move |length: usize| {
            let count = level + if length > short { extra } else { 0 };
            (0..count)
                .map(move |at| at * (length - side) / (count - 1).max(1))
                .map(move |start| start..start + side)
        };
        spans(rows).flat_map(move |down| spans(columns).map(move |across| [down.clone(), across]))
    };
    (1..=levels).flat_map(of_level).collect()
}

/// Cells are weighted by their summed activation, and channels by how seldom they fire.
fn crow(cpu: Cpu, cells: ArrayView3<f32>) -> Array1<f32> {
    let weights = summed(cpu, cells).mapv(|sum| sum.max(0.0).sqrt());
    let firing = fold(cpu, cells, None, Positive);
    let total = firing.sum();
    fold(cpu, cells, weights.as_slice(), Sum)
        * firing.mapv(|own| if own > 0.0 { (total / own).ln() } else { 0.0 })
}

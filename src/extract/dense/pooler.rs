//! From a network's maps to one global descriptor.

use ndarray::{Array1, Array3, ArrayView3, Axis};

use super::channels::{Cubes, Greatest, fold};
use crate::error::Result;
#[cfg(feature = "network")]
use crate::extract::weights::Convolution;
use crate::index::normalise;
use crate::simd::Cpu;

const GEM_FLOOR: f32 = 1e-6;

/// Pools the maps of one scale. One that was trained with a network also decides how that is loaded.
pub(crate) trait Pooler: Send + Sync {
    /// A descriptor of length 1, from a map for each layer, the deepest last.
    fn pool(&self, layers: &[Array3<f32>]) -> Result<Array1<f32>>;

    /// The hash that names the space of its descriptors, from that of the codebook.
    fn space(&self, codebook: u64) -> u64 {
        codebook
    }

    /// How many of a ResNet's stages it pools.
    #[cfg(feature = "network")]
    fn layers(&self) -> usize {
        1
    }

    /// Whether it is plain GeM, for which a transformer's class token stands in and the built-in whitening was learned.
    #[cfg(feature = "network")]
    fn is_gem(&self) -> bool {
        false
    }

    /// Refuses a network, by the hash of its weights, whose maps it cannot pool.
    #[cfg(feature = "network")]
    fn check_network(&self, _weights: u64) -> Result<()> {
        Ok(())
    }

    /// The convolution to run in the place of the network's own.
    #[cfg(feature = "network")]
    fn tuned(&self, _name: &str, original: Convolution) -> Result<Convolution> {
        Ok(original)
    }
}

/// Generalised-mean pooling (Radenović, Tolias and Chum, 2018) of the deepest map.
pub(crate) struct Gem {
    pub cpu: Cpu,
    pub power: f32,
}

impl Pooler for Gem {
    fn pool(&self, layers: &[Array3<f32>]) -> Result<Array1<f32>> {
        crate::error::unless_smallest!("pool feature maps");
        let cells = &layers[layers.len() - 1];
        // A map of one cell is a descriptor already.
        let is_descriptor = cells.len() == cells.dim().2;
        let mut descriptor = if is_descriptor {
            cells.flatten().into_owned()
        } else {
            gem(self.cpu, cells.view(), self.power)
        };
        normalise(descriptor.view_mut());
        Ok(descriptor)
    }

    #[cfg(feature = "network")]
    fn is_gem(&self) -> bool {
        true
    }
}

/// The generalised mean of each channel.
pub(crate) fn gem(cpu: Cpu, cells: ArrayView3<f32>, power: f32) -> Array1<f32> {
    let count = (cells.dim().0 * cells.dim().1) as f32;
    if power == 3.0 {
        let means = fold(cpu, cells, None, Cubes(GEM_FLOOR)).mapv(|sum| (sum / count).cbrt());
        if means.iter().all(|mean| mean.is_finite()) {
            return means;
        }
    }
    // Each channel is taken as a share of its largest value, which no power overflows.
    let top = fold(cpu, cells, None, Greatest).mapv(|top| if top < GEM_FLOOR { GEM_FLOOR } else { top });
    let mut sums = Array1::<f32>::zeros(top.len());
    for cell in cells.lanes(Axis(2)) {
        ndarray::azip!((sum in &mut sums, value in &cell, top in &top) *sum += (value.max(GEM_FLOOR) / top).powf(power));
    }
    sums.mapv(|sum| (sum / count).powf(power.recip())) * top
}

//! From a network's long descriptors to those that are kept.

use ndarray::{Array1, Array2, Axis};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use twox_hash::XxHash3_64;

use super::Pooler;
use crate::error::Result;
use crate::features::Space;
use crate::index::{Pca, Whitening, normalise};

/// For the patch tokens of DINOv2-small, by `make codebook`; `docs/networks.md` names its sources. Once released it never
/// changes, since stored features are comparable only under the codebook that made them.
pub(crate) static TOKEN_CODEBOOK: &[u8] = include_bytes!("dinov2.codebook");

/// A codebook, and the name of the space that it leads into.
#[derive(Clone, Default)]
pub(crate) struct Reduction {
    pub whitening: Whitening,
    pub space: Space,
    /// Of all that was learned; 0 for nothing.
    pub hash: u64,
}

impl Reduction {
    pub fn new(whitening: Whitening) -> Self {
        let codebook = XxHash3_64::oneshot(&whitening.to_bytes());
        Self {
            space: Space { codebook, weights: whitening.network.unwrap_or_default() },
            whitening,
            hash: codebook,
        }
    }

    /// From a built-in codebook, unless its local PCA lacks so many dimensions.
    pub fn of_builtin(mut builtin: Whitening, dimensions: usize) -> Option<Self> {
        builtin.local = Some(builtin.local?.leading(dimensions)?);
        Some(Self::new(builtin))
    }

    /// For a global descriptor that is pooled so. Each way of pooling leads into a space of its own.
    pub fn for_pooler(mut self, pooler: &dyn Pooler) -> Self {
        self.space.codebook = pooler.space(self.hash);
        self
    }

    /// Unit descriptors. With no PCA, those longer than `dimensions` get a fixed random projection, which
    /// keeps their distances and needs no data.
    pub fn local(&self, mut rows: Array2<f32>, dimensions: usize) -> Result<Array2<f32>> {
        if let Some(pca) = &self.whitening.local {
            return pca.apply(rows, true).map_err(|error| error.about("the codebook's local PCA"));
        }
        if (1..rows.ncols()).contains(&dimensions) {
            // Stored features depend on these bits.
            let mut rng = ChaCha8Rng::seed_from_u64(0);
            let inputs = rows.ncols();
            let words: Vec<u32> = (0..(dimensions * inputs).div_ceil(32)).map(|_| rng.random()).collect();
            let signs =
                (0..dimensions * inputs).map(|bit| (words[bit / 32] >> (bit % 32) & 1) as f32 * 2.0 - 1.0);
            let matrix = Array2::from_shape_vec((dimensions, inputs), signs.collect())
                .expect("the length is the product");
            return Pca::new(Array1::zeros(inputs), matrix)?.apply(rows, true);
        }
        rows.outer_iter_mut().for_each(normalise);
        Ok(rows)
    }

    pub fn global(&self, mut descriptor: Array1<f32>) -> Result<Vec<f32>> {
        normalise(descriptor.view_mut());
        let Some(pca) = &self.whitening.global else { return Ok(descriptor.to_vec()) };
        let whitened = pca.apply(descriptor.insert_axis(Axis(0)), true);
        Ok(whitened.map_err(|error| error.about("the codebook's global PCA"))?.into_iter().collect())
    }
}

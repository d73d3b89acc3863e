//! What is learned from descriptors and made of them: projections, the vocabulary, ASMK and pooling.

pub(crate) mod asmk;
mod codebook;
mod kmeans;
mod pca;
mod pooling;
mod projection;
mod vocabulary;
mod whitening;

pub use codebook::Codebook;
pub use pca::{Pca, PcaOptions};
pub use pooling::gem;
pub(crate) use pooling::normalise;
pub(crate) use projection::{Projection, Scatter};
pub(crate) use vocabulary::Vocabulary;
pub use whitening::Whitening;

/// Cells along each side of a SIFT descriptor's grid.
pub(crate) const CELLS: usize = 4;
/// Gradient directions in each cell.
pub(crate) const DIRECTIONS: usize = 8;
/// A descriptor before projection: directions within columns within rows of cells.
pub(crate) const RAW_DIMENSIONS: usize = CELLS * CELLS * DIRECTIONS;

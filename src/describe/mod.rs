//! What is learned from descriptors and made of them: their projection, the vocabulary, and ASMK.

pub(crate) mod asmk;
mod codebook;
mod kmeans;
mod projection;
mod vocabulary;

pub use codebook::Codebook;
pub(crate) use projection::{Projection, Scatter};
pub(crate) use vocabulary::Vocabulary;

/// Cells along each side of a SIFT descriptor's grid.
pub(crate) const CELLS: usize = 4;
/// Gradient directions in each cell.
pub(crate) const DIRECTIONS: usize = 8;
/// A descriptor before projection: directions within columns within rows of cells.
pub(crate) const RAW_DIMENSIONS: usize = CELLS * CELLS * DIRECTIONS;

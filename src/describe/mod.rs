//! What is learned from descriptors and made of them: projections, vocabularies, pooling, aggregation and compression.

mod aggregation;
pub(crate) mod asmk;
mod channels;
mod clusters;
mod codebook;
mod kmeans;
mod leaders;
mod pca;
mod pooling;
mod projection;
mod quantiser;
mod rows;
mod search;
#[cfg(feature = "toolbox")]
mod sketch;
mod summary;
mod vocabulary;
mod whitening;

pub use aggregation::Aggregation;
pub use clusters::Mixture;
pub(crate) use clusters::{kmeans, softmax};
pub use codebook::Codebook;
pub use leaders::Scored;
pub use pca::{Pca, PcaOptions};
pub(crate) use pooling::{Focus, Pooler, gem, normalise};
pub use pooling::{Pooling, PoolingOptions};
pub(crate) use projection::{Projection, Scatter};
pub(crate) use quantiser::CENTROIDS;
pub use quantiser::Quantiser;
pub use rows::Rows;
pub(crate) use search::nearest_by_cosine;
pub(crate) use summary::Summariser;
pub use summary::{SummaryOptions, Whiten};
pub(crate) use vocabulary::Vocabulary;
pub use whitening::Whitening;

/// Cells along each side of a SIFT descriptor's grid.
pub(crate) const CELLS: usize = 4;
/// Gradient directions in each cell.
pub(crate) const DIRECTIONS: usize = 8;
/// A descriptor before projection: directions within columns within rows of cells.
pub(crate) const RAW_DIMENSIONS: usize = CELLS * CELLS * DIRECTIONS;

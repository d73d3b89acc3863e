//! The cheap score that chooses a shortlist, and the codebooks that it needs.

pub(crate) mod asmk;
mod codebook;
pub(crate) mod kmeans;
mod pca;
mod projection;
mod scan;
pub(crate) mod scorers;
mod scores;
pub(crate) mod sums;
mod vectors;
mod vocabulary;
pub(crate) mod whitening;

use std::borrow::Cow;
use std::sync::Arc;

pub(crate) use codebook::Codebook;
pub use pca::{Pca, PcaOptions};
pub(crate) use projection::{Projection, Scatter};
pub(crate) use scan::Scan;
pub(crate) use scorers::{Asmk, Cosine};
pub(crate) use scores::{Measure, Scores};
pub(crate) use vectors::{cosine, normalise};
pub(crate) use vocabulary::Vocabulary;
pub use whitening::Whitening;

use crate::error::Result;
use crate::features::{Features, Kind};
use crate::runtime::workers::Workers;
use crate::simd::Cpu;

/// Cells along each side of a SIFT descriptor's grid.
pub(crate) const CELLS: usize = 4;
/// Gradient directions in each cell.
pub(crate) const DIRECTIONS: usize = 8;
/// A descriptor before projection: directions within columns within rows of cells.
pub(crate) const RAW_DIMENSIONS: usize = CELLS * CELLS * DIRECTIONS;

/// Scores every entry of a gallery against a query.
pub(crate) trait Scorer: Send + Sync {
    /// Gives a gallery image's features whatever they need in order to be scored.
    fn prepare_entry(&self, _: Workers, _: &Features) {}

    /// Does the work that depends on the query alone.
    fn prepare_query(&self, _: Workers, features: Arc<Features>) -> Result<Query> {
        Ok(Query { features, words: None })
    }

    fn scores(&self, workers: Workers, query: &Query, candidates: &dyn Candidates) -> Result<Scores>;
}

/// A query's features, with their visual words if those choose its shortlist.
pub(crate) struct Query {
    pub features: Arc<Features>,
    words: Option<asmk::QueryWords>,
}

/// What a query is scored against.
pub(crate) trait Candidates: Sync {
    fn count(&self) -> usize;
    /// Gives `check` every kind of features that is among them, and names the entry in its error.
    fn check_kinds(&self, check: &mut dyn FnMut(Kind) -> Result<()>) -> Result<()>;
    /// An entry's global descriptor and its compressed code. Either may be empty.
    fn global(&self, index: usize) -> (&[f32], &[u8]);
    /// For each entry, a key that changes whenever its features do.
    fn identities(&self) -> Cow<'_, [u64]>;
    /// Each entry's ASMK score against a query with these words.
    fn asmk(&self, cpu: Cpu, workers: Workers, words: &asmk::QueryWords) -> Result<Vec<f32>>;
}

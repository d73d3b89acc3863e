//! The methods of retrieval beside the main path: pooling, aggregation, quantisation, re-ranking on a graph, voting,
//! cleaning and trained heads.
//!
//! Each is chosen by a key of the [`Config`](crate::Config), and [`Engine::toolbox`](crate::Engine::toolbox) applies them
//! to a caller's own arrays.

mod aggregation;
mod channels;
mod clean;
mod clusters;
mod encoder;
mod encoding;
mod graph;
// Only the training crate has a use for a head's inner workings.
#[doc(hidden)]
pub mod head;
mod kdtree;
mod labels;
mod pooling;
mod quantiser;
mod rerank_options;
mod rows;
mod search;
mod sketch;
mod stages;
mod top_k;
mod vote;

pub use aggregation::Aggregation;
pub use clean::Assessment;
pub use clusters::Mixture;
pub use encoder::{SummaryOptions, Whiten};
pub use labels::number_labels;
pub use pooling::{Pooling, PoolingOptions};
pub use quantiser::Quantiser;
pub use rerank_options::{RerankOptions, Stage};
pub use top_k::Scored;
pub use vote::{Vote, VoteOptions};

pub(crate) use {
    clean::assess,
    clusters::kmeans,
    encoder::GlobalEncoder,
    encoding::{Encoding, Unlearned},
    graph::{Graph, GraphSettings},
    kdtree::two_nearest,
    labels::{members, pairs_within},
    pooling::{Focus, Poolings},
    quantiser::CENTROIDS,
    rows::Rows,
    search::nearest_by_cosine,
    vote::{KnnClassifier, credibility, tally},
};

//! The section `[rerank]` of the configuration.

use serde::{Deserialize, Serialize};

use crate::error::{Result, check_range};

/// A way to improve a query's scores by the gallery's own neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// Average query expansion.
    AverageQe,
    /// Query expansion weighted by a power of the score.
    AlphaQe,
    /// Query expansion by verified results alone.
    VerifiedQe,
    /// Database-side augmentation.
    Dba,
    /// Diffusion on the graph of scores.
    Diffusion,
    /// Diffusion on the graph of verified pairs.
    InlierDiffusion,
    /// Explore-exploit traversal of the graph of scores.
    Egt,
    /// The same on the graph of verified pairs.
    InlierEgt,
    /// SuperGlobal's refinement of global descriptors.
    Superglobal,
}

/// The section `[rerank]` of the configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RerankOptions {
    /// They run in this order.
    pub stages: Vec<Stage>,
    /// The edges of an entry in the graph, and the results that expand a query.
    pub neighbours: usize,
    /// The results from which diffusion starts.
    pub seeds: usize,
    /// How many are verified to find those, where inliers count.
    pub candidates: usize,
    /// How many of the best entries a stage works on.
    pub depth: usize,
    /// The power of a cosine that makes it a weight.
    pub alpha: f64,
    /// The share that diffusion passes on at each step.
    pub damping: f64,
    /// EGT takes all edges stronger than this at once.
    pub threshold: Option<f64>,
}

impl Default for RerankOptions {
    fn default() -> Self {
        Self {
            stages: Vec::new(),
            neighbours: 10,
            seeds: 20,
            candidates: 50,
            depth: 200,
            alpha: 3.0,
            damping: 0.9,
            threshold: None,
        }
    }
}

impl RerankOptions {
    pub(crate) fn check(&self) -> Result<()> {
        check_range("the number of rerank.stages", self.stages.len(), 0..=16)?;
        for (key, count) in
            [("neighbours", self.neighbours), ("seeds", self.seeds), ("candidates", self.candidates)]
        {
            check_range(&format!("rerank.{key}"), count, 1..=1000)?;
        }
        check_range("rerank.depth", self.depth, 1..=10_000)?;
        check_range("rerank.alpha", self.alpha, 0.0..=16.0)?;
        check_range("rerank.damping", self.damping, 0.0..=0.999)?;
        check_range("rerank.threshold", self.threshold.unwrap_or_default(), 0.0..=1e9)
    }
}

//! Stages that turn a query's shortlist scores into better ones, by what the gallery knows of itself.

mod diffusion;
mod expansion;
mod superglobal;
mod traversal;

use super::graph::{Edge, Graph, GraphSettings, Link};
use super::{RerankOptions, Stage};
use crate::error::Result;
use crate::index::{Measure, Scores};
use crate::pipeline::{KeyedMemo, Rescorer, Search};
use crate::runtime::order::highest;
use crate::runtime::workers::Workers;

impl Rescorer for GraphSettings {
    fn rescore(&self, search: &mut Search, scores: &Scores, memo: KeyedMemo) -> Result<Vec<f32>> {
        scores.check_scored("rerank.stages")?;
        let graph = Graph::new(self, search.pipeline, search.gallery, memo);
        let are_cosines = scores.measure == Measure::Cosine;
        let mut chain =
            Chain { graph: &graph, options: &self.options, workers: search.workers, search, are_cosines };
        self.options.stages.iter().try_fold(scores.values.clone(), |scores, stage| match stage {
            Stage::AverageQe => chain.expand(scores, Link::Score, 0.0),
            Stage::AlphaQe => chain.expand(scores, Link::Score, self.options.alpha as f32),
            Stage::VerifiedQe => chain.expand(scores, Link::Inliers, 0.0),
            Stage::Dba => chain.augment(scores),
            Stage::Diffusion => chain.diffuse(scores, Link::Score),
            Stage::InlierDiffusion => chain.diffuse(scores, Link::Inliers),
            Stage::Egt => chain.traverse(scores, Link::Score),
            Stage::InlierEgt => chain.traverse(scores, Link::Inliers),
            Stage::Superglobal => chain.refine(scores),
        })
    }
}

/// One query on its way through the stages.
struct Chain<'a, 's> {
    graph: &'a Graph<'a>,
    options: &'a RerankOptions,
    workers: Workers,
    search: &'a mut Search<'s>,
    are_cosines: bool,
}

impl Chain<'_, '_> {
    fn strongest(&mut self, scores: &[f32], link: Link, count: usize) -> Result<Vec<Edge>> {
        self.graph.query_edges(self.search, scores, link, count)
    }

    /// The entries that a stage works on. Those that share nothing with the query are left alone.
    fn best(&self, scores: &[f32]) -> Vec<usize> {
        highest(scores, self.options.depth, |index| self.are_cosines || scores[index] > 0.0)
    }
}

/// Gives some entries new scores, and puts all others below them in the order that they had.
fn promoted(mut scores: Vec<f32>, entries: &[usize], new: &[f32]) -> Vec<f32> {
    let Some(lowest) = new.iter().copied().reduce(f32::min) else { return scores };
    entries.iter().for_each(|&index| scores[index] = f32::MIN);
    let best_other = scores.iter().copied().fold(f32::MIN, f32::max);
    // Positive scores stay positive, since only those count in a later stage.
    let (factor, shift) = match (best_other < lowest, lowest > 0.0) {
        (true, _) => (1.0, 0.0),
        (false, true) => (0.5 * lowest / best_other, 0.0),
        (false, false) => (1.0, lowest - best_other - 1e-3),
    };
    scores.iter_mut().for_each(|score| *score = *score * factor + shift);
    entries.iter().zip(new).for_each(|(&index, &score)| scores[index] = score);
    scores
}

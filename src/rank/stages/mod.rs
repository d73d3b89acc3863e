//! Stages that turn a query's shortlist scores into better ones, by what the gallery knows of itself.

mod diffusion;
mod expansion;
mod superglobal;
mod traversal;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::graph::{Edge, Graph, Link};
use super::{Scores, Verdict, Verifier};
use crate::error::{Result, check_range};
use crate::features::Features;
use crate::order::highest;
use crate::workers::Workers;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    AverageQe,
    AlphaQe,
    VerifiedQe,
    Dba,
    Diffusion,
    InlierDiffusion,
    Egt,
    InlierEgt,
    Superglobal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RerankOptions {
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

/// One query on its way through the stages.
pub(crate) struct Chain<'a> {
    graph: &'a Graph<'a>,
    options: &'a RerankOptions,
    workers: Workers,
    query: &'a Features,
    verifier: &'a Verifier<'a>,
    are_cosines: bool,
    /// Of the pairs that the stages have verified.
    pub verdicts: HashMap<usize, Verdict>,
}

impl<'a> Chain<'a> {
    pub fn new(graph: &'a Graph, workers: Workers, query: &'a Features, verifier: &'a Verifier) -> Self {
        Self {
            graph,
            options: graph.collection.rules.rerank,
            workers,
            query,
            verifier,
            are_cosines: false,
            verdicts: HashMap::new(),
        }
    }

    pub fn run(&mut self, scores: Scores) -> Result<Scores> {
        scores.check_scored("rerank.stages")?;
        self.are_cosines = scores.are_cosines();
        let options = self.options;
        let last = options.stages.iter().try_fold(scores.values.clone(), |scores, stage| match stage {
            Stage::AverageQe => self.expand(scores, Link::Score, 0.0),
            Stage::AlphaQe => self.expand(scores, Link::Score, options.alpha as f32),
            Stage::VerifiedQe => self.expand(scores, Link::Inliers, 0.0),
            Stage::Dba => self.augment(scores),
            Stage::Diffusion => self.diffuse(scores, Link::Score),
            Stage::InlierDiffusion => self.diffuse(scores, Link::Inliers),
            Stage::Egt => self.traverse(scores, Link::Score),
            Stage::InlierEgt => self.traverse(scores, Link::Inliers),
            Stage::Superglobal => self.refine(scores),
        })?;
        // With nothing verified to start from, weak geometry is still the best guide.
        Ok(if last == scores.values { scores } else { Scores::reranked(scaled(last)) })
    }

    /// The query's own edges.
    pub fn strongest(&mut self, scores: &[f32], link: Link, count: usize) -> Result<Vec<Edge>> {
        self.graph.strongest(
            scores,
            (link, count),
            |_| true,
            |candidates| {
                let new: Vec<_> =
                    candidates.iter().copied().filter(|index| !self.verdicts.contains_key(index)).collect();
                let verify =
                    |&index: &usize| self.verifier.verdict(&*(self.graph.collection.features)(index)?);
                let verdicts = self.workers.try_map(&new, verify)?;
                self.verdicts.extend(new.into_iter().zip(verdicts));
                Ok(candidates.iter().map(|index| self.verdicts[index].evidence).collect())
            },
        )
    }

    /// The entries that a stage works on. Those that share nothing with the query are left alone.
    fn best(&self, scores: &[f32]) -> Vec<usize> {
        highest(scores, self.options.depth, |index| self.are_cosines || scores[index] > 0.0)
    }
}

/// With ½ as the largest magnitude, so that no score is taken for a verified similarity.
fn scaled(mut scores: Vec<f32>) -> Vec<f32> {
    let top = scores.iter().fold(f32::MIN_POSITIVE, |top, score| top.max(score.abs()));
    scores.iter_mut().for_each(|score| *score = 0.5 * (*score / top));
    scores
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

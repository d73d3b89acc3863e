//! A gallery's graph of nearest neighbours. Edges are found when they are first wanted and kept until the
//! gallery changes; what geometry said of a pair outlasts that, so a change costs only its own pairs.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use twox_hash::XxHash3_64;

use super::{Encoding, RerankOptions};
use crate::error::Result;
use crate::features::Features;
use crate::index::{Scores, normalise};
use crate::pipeline::{Collection, KeyedMemo, Pipeline, Search};
use crate::runtime::order::highest;
use crate::runtime::process::Shared;
use crate::runtime::workers::Workers;

/// About 25 MB of pairs, and as much of edges.
const MAX_PAIRS: usize = 900_000;
const MAX_EDGES: usize = 1 << 20;

/// What the strength of an edge is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Link {
    /// The shortlist's score.
    Score,
    /// The evidence of a verified pair.
    Inliers,
}

#[derive(Clone, Copy)]
pub(crate) struct Edge {
    pub to: usize,
    pub strength: f32,
}

#[derive(Clone, Default)]
struct Remembered {
    /// A hash of the gallery that the edges belong to.
    edition: u64,
    edges: HashMap<(usize, Link), Arc<[Edge]>>,
    evidence: HashMap<[u64; 2], f32>,
}

/// How graphs are made.
pub(crate) struct GraphSettings {
    pub options: RerankOptions,
    /// Turns codes back into global descriptors.
    pub encoding: Option<Arc<Encoding>>,
}

pub(crate) struct Graph<'a> {
    pub options: &'a RerankOptions,
    pub pipeline: &'a Pipeline,
    pub gallery: Collection<'a>,
    encoding: Option<&'a Encoding>,
    memo: &'a Shared<Remembered>,
    identities: Cow<'a, [u64]>,
    edition: u64,
}

impl<'a> Graph<'a> {
    pub fn new(
        settings: &'a GraphSettings,
        pipeline: &'a Pipeline,
        gallery: Collection<'a>,
        (memo, identities): KeyedMemo<'a>,
    ) -> Self {
        let memo = memo.get_or_init(|| Box::new(Shared::<Remembered>::default()));
        Self {
            options: &settings.options,
            pipeline,
            gallery,
            encoding: settings.encoding.as_deref(),
            memo: memo.downcast_ref().expect("nothing else keeps a memo"),
            edition: XxHash3_64::oneshot(bytemuck::cast_slice(&identities)),
            identities,
        }
    }

    pub fn features(&self, entry: usize) -> Result<Arc<Features>> {
        (self.gallery.features)(entry)
    }

    /// Every entry's score, with one of them as the query.
    pub fn scores_of(&self, features: Arc<Features>) -> Result<Scores> {
        let scorer = &self.pipeline.scorer;
        scorer.scores(
            Workers::INLINE,
            &scorer.prepare_query(Workers::INLINE, features)?,
            self.gallery.candidates,
        )
    }

    /// An entry's global descriptor with length 1; empty if it has none.
    pub fn vector(&self, entry: usize) -> Vec<f32> {
        let (global, code) = self.gallery.candidates.global(entry);
        self.unit_vector(global, code)
    }

    /// A global descriptor or, for lack of it, what a code stands for, with length 1.
    pub fn unit_vector(&self, global: &[f32], code: &[u8]) -> Vec<f32> {
        let decoded =
            self.encoding.filter(|_| global.is_empty()).and_then(|encoding| encoding.encoder.decode(code));
        let mut vector = decoded.unwrap_or_else(|| global.to_vec());
        normalise((&mut vector).into());
        vector
    }

    /// The `count` strongest edges from the query of a search, which has these scores.
    pub fn query_edges(
        &self,
        search: &mut Search,
        scores: &[f32],
        link: Link,
        count: usize,
    ) -> Result<Vec<Edge>> {
        let evidence =
            |entries: &[usize]| Ok(search.verdicts(entries)?.iter().map(|own| own.evidence).collect());
        self.strongest(scores, (link, count), |_| true, evidence)
    }

    /// The `count` strongest edges from whatever has these scores, strongest first. `evidence` is asked of the best candidates.
    fn strongest(
        &self,
        scores: &[f32],
        (link, count): (Link, usize),
        eligible: impl Fn(usize) -> bool,
        evidence: impl FnOnce(&[usize]) -> Result<Vec<f32>>,
    ) -> Result<Vec<Edge>> {
        if link == Link::Score {
            let nearest = highest(scores, count, |index| eligible(index) && scores[index] > 0.0);
            return Ok(nearest.into_iter().map(|to| Edge { to, strength: scores[to] }).collect());
        }
        let candidates = highest(scores, self.options.candidates, eligible);
        let evidence = evidence(&candidates)?;
        let verified = highest(&evidence, count, |at| evidence[at] >= 1.0);
        Ok(verified.into_iter().map(|at| Edge { to: candidates[at], strength: evidence[at] }).collect())
    }

    pub fn edges(&self, from: usize, link: Link) -> Result<Arc<[Edge]>> {
        let known = Some(self.memo.lock())
            .filter(|memo| memo.edition == self.edition)
            .and_then(|memo| memo.edges.get(&(from, link)).cloned());
        if let Some(edges) = known {
            return Ok(edges);
        }
        let (features, count) = (self.features(from)?, self.options.neighbours);
        let scores = self.scores_of(features.clone())?;
        let edges: Arc<[_]> = self
            .strongest(
                &scores.values,
                (link, count),
                |to| to != from,
                |others| self.evidence(from, &features, others),
            )?
            .into();
        let mut memo = self.memo.lock();
        if memo.edition != self.edition || memo.edges.len() * (count + 4) >= MAX_EDGES {
            (memo.edition, memo.edges) = (self.edition, HashMap::new());
        }
        memo.edges.insert((from, link), edges.clone());
        Ok(edges)
    }

    /// The evidence of an entry, which has these features, against each of some others.
    pub fn evidence(&self, from: usize, own: &Features, others: &[usize]) -> Result<Vec<f32>> {
        let mut verifier = None;
        let of_pair = |&to: &usize| {
            let pair = [from, to].map(|index| self.identities[index]);
            if let Some(&evidence) = self.memo.lock().evidence.get(&pair) {
                return Ok(evidence);
            }
            let evidence = verifier
                .get_or_insert_with(|| self.pipeline.verifier.prepare(own))
                .verdict(&*self.features(to)?)?
                .evidence;
            let known = &mut self.memo.lock().evidence;
            if known.len() >= MAX_PAIRS {
                known.clear();
            }
            known.insert(pair, evidence);
            Ok(evidence)
        };
        others.iter().map(of_pair).collect()
    }
}

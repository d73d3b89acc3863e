//! A gallery's graph of nearest neighbours. Edges are found when they are first wanted and kept until the
//! gallery changes; what geometry said of a pair outlasts that, so a change costs only its own pairs.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use twox_hash::XxHash3_64;

use super::{Candidates, Rules, Scores};
use crate::error::Result;
use crate::features::Features;
use crate::order::highest;
use crate::process::Shared;
use crate::workers::Workers;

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
pub(crate) struct Remembered {
    /// A hash of the gallery that the edges belong to.
    edition: u64,
    edges: HashMap<(usize, Link), Arc<[Edge]>>,
    evidence: HashMap<[u64; 2], f32>,
}

pub(crate) type Memo = Shared<Remembered>;

/// A gallery as ranking sees it.
#[derive(Clone, Copy)]
pub(crate) struct Collection<'a> {
    pub rules: Rules<'a>,
    pub candidates: &'a dyn Candidates,
    pub features: &'a (dyn Fn(usize) -> Result<Arc<Features>> + Sync),
    pub memo: &'a Memo,
}

impl Collection<'_> {
    /// Of every entry, with one of them as the query.
    pub fn scores_of(&self, features: Arc<Features>) -> Result<Scores> {
        self.rules.scores(Workers::INLINE, &self.rules.query(Workers::INLINE, features)?, self.candidates)
    }

    /// An entry's global descriptor with length 1; empty if it has none.
    pub fn vector(&self, index: usize) -> Vec<f32> {
        self.rules.vector(self.candidates.global(index), self.candidates.code(index))
    }
}

pub(crate) struct Graph<'a> {
    pub collection: Collection<'a>,
    identities: Cow<'a, [u64]>,
    edition: u64,
}

impl<'a> Graph<'a> {
    pub fn new(collection: Collection<'a>) -> Self {
        let identities = collection.candidates.identities();
        Self { collection, edition: XxHash3_64::oneshot(bytemuck::cast_slice(&identities)), identities }
    }

    /// The `count` strongest edges from whatever has these scores, strongest first. `evidence` is asked of the best candidates.
    pub fn strongest(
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
        let candidates = highest(scores, self.collection.rules.rerank.candidates, eligible);
        let evidence = evidence(&candidates)?;
        let verified = highest(&evidence, count, |at| evidence[at] >= 1.0);
        Ok(verified.into_iter().map(|at| Edge { to: candidates[at], strength: evidence[at] }).collect())
    }

    pub fn edges(&self, from: usize, link: Link) -> Result<Arc<[Edge]>> {
        let Collection { memo, features, rules, .. } = self.collection;
        let known = Some(memo.lock())
            .filter(|memo| memo.edition == self.edition)
            .and_then(|memo| memo.edges.get(&(from, link)).cloned());
        if let Some(edges) = known {
            return Ok(edges);
        }
        let (features, count) = (features(from)?, rules.rerank.neighbours);
        let scores = self.collection.scores_of(features.clone())?;
        let edges: Arc<[_]> = self
            .strongest(
                &scores.values,
                (link, count),
                |to| to != from,
                |others| self.evidence(from, &features, others),
            )?
            .into();
        let mut memo = memo.lock();
        if memo.edition != self.edition || memo.edges.len() * (count + 4) >= MAX_EDGES {
            (memo.edition, memo.edges) = (self.edition, HashMap::new());
        }
        memo.edges.insert((from, link), edges.clone());
        Ok(edges)
    }

    /// Of an entry, which has these features, against others.
    pub fn evidence(&self, from: usize, own: &Features, others: &[usize]) -> Result<Vec<f32>> {
        let (Collection { memo, features, rules, .. }, mut verifier) = (self.collection, None);
        let of_pair = |&to: &usize| {
            let pair = [from, to].map(|index| self.identities[index]);
            if let Some(&evidence) = memo.lock().evidence.get(&pair) {
                return Ok(evidence);
            }
            let evidence =
                verifier.get_or_insert_with(|| rules.verifier(own)).verdict(&*features(to)?)?.evidence;
            let known = &mut memo.lock().evidence;
            if known.len() >= MAX_PAIRS {
                known.clear();
            }
            known.insert(pair, evidence);
            Ok(evidence)
        };
        others.iter().map(of_pair).collect()
    }
}

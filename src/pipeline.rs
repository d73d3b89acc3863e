//! From a query to a ranking: score the gallery, shortlist the best, verify those, and sort.

use std::any::Any;
use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use crate::error::Result;
use crate::features::Features;
use crate::index::{Candidates, Query, Scorer, Scores};
use crate::runtime::clock::Clock;
use crate::runtime::memory;
use crate::runtime::order::{falling, least};
use crate::runtime::workers::Workers;
use crate::verify::{self, QueryVerifier, Verdict, Verifier};

/// The steps of a search, as an engine has picked them.
pub(crate) struct Pipeline {
    pub scorer: Arc<dyn Scorer>,
    pub rescorers: Vec<Arc<dyn Rescorer>>,
    pub verifier: Arc<dyn Verifier>,
    /// How many entries are checked by the verifier for each query.
    pub shortlist: usize,
    /// Whether more are, while the last of them are verified.
    pub extends_shortlist: bool,
    pub scoring_time: Clock,
    pub verifying_time: Clock,
}

impl Pipeline {
    /// With no rescorers and no shortlist.
    pub fn new(scorer: Arc<dyn Scorer>, verifier: Arc<dyn Verifier>) -> Self {
        let (scoring_time, verifying_time) = Default::default();
        Self {
            scorer,
            rescorers: Vec::new(),
            verifier,
            shortlist: 0,
            extends_shortlist: false,
            scoring_time,
            verifying_time,
        }
    }

    /// The `top_k` best entries of the gallery. Only those that are `eligible` are shortlisted.
    pub fn search(
        &self,
        workers: Workers,
        query: &Query,
        gallery: Collection,
        top_k: usize,
        eligible: &dyn Fn(usize) -> bool,
    ) -> Result<Vec<Hit>> {
        let mut search = Search::new(self, workers, query, gallery);
        let mut scores =
            workers.join(|| self.scoring_time.time(|| search.scores()), || search.verifier()).0?;
        for rescorer in &self.rescorers {
            let values =
                self.scoring_time.time(|| rescorer.rescore(&mut search, &scores, gallery.keyed_memo()))?;
            scores = scores.rescored(values);
        }
        self.verifying_time.time(|| {
            let mut length = self.shortlist;
            loop {
                let shortlist = scores.shortlist(length, eligible)?;
                let verdicts = search.verdicts(shortlist.as_deref().unwrap_or_default())?;
                if !(self.extends_shortlist && verdicts.len() == length && is_still_verifying(&verdicts)) {
                    return Ok(
                        Ranking::new(&scores, shortlist.as_deref(), verdicts, search.verifier())?.top(top_k)
                    );
                }
                length += length.div_ceil(2);
            }
        })
    }
}

/// Whether a fifth of the last fifth of a shortlist is verified.
fn is_still_verifying(verdicts: &[Verdict]) -> bool {
    let last = &verdicts[verdicts.len() - verdicts.len().div_ceil(5)..];
    !last.is_empty() && 5 * last.iter().filter(|verdict| verdict.evidence >= 1.0).count() >= last.len()
}

/// Turns a query's scores into better ones before the shortlist is chosen, as query expansion does.
pub(crate) trait Rescorer: Send + Sync {
    fn rescore(&self, search: &mut Search, scores: &Scores, memo: KeyedMemo) -> Result<Vec<f32>>;
}

/// What rescorers have learned of a gallery and keep for later queries, in a type of their own.
pub(crate) type Memo = OnceLock<Box<dyn Any + Send + Sync>>;
/// A gallery's memo, and for each present entry the key under which the memo knows it.
pub(crate) type KeyedMemo<'a> = (&'a Memo, Cow<'a, [u64]>);

/// A gallery as a search sees it, whether a call has passed it or it is kept.
#[derive(Clone, Copy)]
pub(crate) struct Collection<'a> {
    pub candidates: &'a dyn Candidates,
    /// Fetches an entry's local features, which only the shortlist needs.
    pub features: &'a (dyn Fn(usize) -> Result<Arc<Features>> + Sync),
    pub memo: &'a Memo,
}

impl<'a> Collection<'a> {
    pub fn keyed_memo(self) -> KeyedMemo<'a> {
        (self.memo, self.candidates.identities())
    }
}

/// One query against one gallery. It verifies no pair twice, whoever asks.
pub(crate) struct Search<'a> {
    pub pipeline: &'a Pipeline,
    pub workers: Workers,
    pub query: &'a Query,
    pub gallery: Collection<'a>,
    verifier: OnceLock<Box<dyn QueryVerifier + 'a>>,
    verdicts: HashMap<usize, Verdict>,
}

impl<'a> Search<'a> {
    pub fn new(pipeline: &'a Pipeline, workers: Workers, query: &'a Query, gallery: Collection<'a>) -> Self {
        Self { pipeline, workers, query, gallery, verifier: OnceLock::new(), verdicts: HashMap::new() }
    }

    pub fn scores(&self) -> Result<Scores> {
        self.pipeline.scorer.scores(self.workers, self.query, self.gallery.candidates)
    }

    fn verifier(&self) -> &dyn QueryVerifier {
        &**self.verifier.get_or_init(|| self.pipeline.verifier.prepare(&self.query.features))
    }

    /// The verdict on each of these entries.
    pub fn verdicts(&mut self, entries: &[usize]) -> Result<Vec<Verdict>> {
        let new: Vec<_> =
            entries.iter().copied().filter(|index| !self.verdicts.contains_key(index)).collect();
        let verifier = self.verifier();
        let verdicts =
            self.workers.try_map(&new, |&index| verifier.verdict(&*(self.gallery.features)(index)?))?;
        self.verdicts.extend(new.into_iter().zip(verdicts));
        Ok(entries.iter().map(|index| self.verdicts[index]).collect())
    }
}

/// One gallery entry in a query's ranking.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    /// The entry's place in the gallery.
    pub index: usize,
    /// From 0 to 1; above [`VERIFIED_ABOVE`](crate::VERIFIED_ABOVE) means the same object, unless `shortlist` is 0.
    pub similarity: f32,
    /// What the shortlist was chosen by.
    pub score: f32,
    /// 0 where the entry was not shortlisted or no transform was found.
    pub inliers: usize,
}

impl Hit {
    /// Whether the entry was checked against the query, and shows the same object.
    pub fn is_verified(&self) -> bool {
        verify::is_verified(self.similarity, self.inliers)
    }
}

/// A hit for every entry, in the gallery's order.
pub(crate) struct Ranking(Vec<Hit>);

impl Ranking {
    /// From the scores, and a verdict for each entry of the shortlist. With no shortlist, the scores are the similarities.
    pub fn new(
        scores: &Scores,
        shortlist: Option<&[usize]>,
        verdicts: Vec<Verdict>,
        verifier: &dyn QueryVerifier,
    ) -> Result<Self> {
        // A hit and its sort key are held for every entry, with room for vectors that grow.
        memory::check(96 * scores.values.len(), "the ranking")?;
        let orders_by_evidence = verifier.orders_by_evidence();
        let hit = |index: usize, Verdict { evidence, inliers }| {
            let score = scores.values[index];
            let similarity = match shortlist {
                None => score.clamp(0.0, 1.0),
                Some(_) if orders_by_evidence => verify::proportional_similarity(evidence),
                Some(_) => verify::similarity(evidence, scores.support(evidence, score)),
            };
            Hit { index, similarity, score, inliers }
        };
        let mut hits: Vec<_> = (0..scores.values.len()).map(|index| hit(index, Verdict::default())).collect();
        for (&index, verdict) in shortlist.unwrap_or_default().iter().zip(verdicts) {
            hits[index] = hit(index, verdict);
        }
        Ok(Self(hits))
    }

    /// The best so many: by similarity, then by score, then by the lower index.
    pub fn top(self, count: usize) -> Vec<Hit> {
        let key = |hit: &Hit| {
            u128::from(falling(hit.similarity)) << 96
                | u128::from(falling(hit.score)) << 64
                | hit.index as u128
        };
        least(self.0.iter().map(key).collect(), count)
            .iter()
            .map(|&key| self.0[key as u64 as usize])
            .collect()
    }
}

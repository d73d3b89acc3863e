//! From a query to a ranking: score the gallery, shortlist the best, verify those, and sort.

use std::any::Any;
use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use crate::error::Result;
use crate::features::Features;
use crate::geometry::Outline;
use crate::index::{Candidates, Query, Scorer, Scores};
use crate::runtime::clock::Clock;
use crate::runtime::memory;
use crate::runtime::order::{falling, highest, least};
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
        let scores = workers.join(|| self.scoring_time.time(|| search.scores()), || search.verifier()).0?;
        search.ranking(&scores, top_k, eligible)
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

    pub fn verifier(&self) -> &dyn QueryVerifier {
        &**self.verifier.get_or_init(|| self.pipeline.verifier.prepare(&self.query.features))
    }

    /// The `top_k` best entries, once the rescorers have had the query's `scores` and the shortlist is verified.
    pub fn ranking(
        &mut self,
        scores: &Scores,
        top_k: usize,
        eligible: &dyn Fn(usize) -> bool,
    ) -> Result<Vec<Hit>> {
        let (pipeline, gallery, mut scores) = (self.pipeline, self.gallery, Cow::Borrowed(scores));
        for rescorer in &pipeline.rescorers {
            let values =
                pipeline.scoring_time.time(|| rescorer.rescore(self, &scores, gallery.keyed_memo()))?;
            scores = Cow::Owned(scores.into_owned().rescored(values));
        }
        pipeline.verifying_time.time(|| {
            let verdicts = self.verify_best(&scores, pipeline.shortlist, eligible)?;
            rank(&scores, verdicts, self.verifier(), top_k)
        })
    }

    /// Verifies the `length` best that are `eligible`, and more if the shortlist extends. `None` where `length` is 0.
    pub fn verify_best(
        &mut self,
        scores: &Scores,
        mut length: usize,
        eligible: &dyn Fn(usize) -> bool,
    ) -> Result<Option<Vec<(usize, Verdict)>>> {
        while let Some(shortlist) = scores.shortlist(length, eligible)? {
            let verdicts = self.verdicts(&shortlist)?;
            if !(self.pipeline.extends_shortlist && verdicts.len() == length && is_still_verifying(&verdicts))
            {
                return Ok(Some(shortlist.into_iter().zip(verdicts).collect()));
            }
            length += length.div_ceil(2);
        }
        Ok(None)
    }

    /// The verdict on each of these entries.
    pub fn verdicts(&mut self, entries: &[usize]) -> Result<Vec<Verdict>> {
        // A verdict is in several lists at once, and in a table that doubles.
        let bytes = 8 * size_of::<(usize, Verdict)>() * entries.len();
        let _claim = memory::claim_if_large(bytes, "the verdicts")?;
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
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hit {
    /// The entry's place in the gallery.
    pub index: usize,
    /// From 0 to 1; above [`VERIFIED_ABOVE`](crate::VERIFIED_ABOVE) means the same object, unless `shortlist` is 0.
    pub similarity: f32,
    /// What the shortlist was chosen by.
    pub score: f32,
    /// 0 where the entry was not shortlisted or no transform was found.
    pub inliers: usize,
    /// Where the entry lies in the query, if there are inliers.
    pub outline: Option<Outline>,
}

impl Hit {
    /// Whether the entry was checked against the query, and shows the same object.
    pub fn is_verified(&self) -> bool {
        verify::is_verified(self.similarity, self.inliers)
    }
}

/// The `top_k` best entries: by similarity, then by score, then by the lower index. `verdicts` are those of the shortlist; with
/// none, the scores are the similarities.
pub(crate) fn rank(
    scores: &Scores,
    verdicts: Option<Vec<(usize, Verdict)>>,
    verifier: &dyn QueryVerifier,
    top_k: usize,
) -> Result<Vec<Hit>> {
    memory::check(
        (2 * size_of::<u128>() + size_of::<Hit>()) * top_k.min(scores.values.len()),
        "the ranking",
    )?;
    let (verifies, orders_by_evidence) = (verdicts.is_some(), verifier.orders_by_evidence());
    let similarity = |&Verdict { evidence, resemblance, .. }: &Verdict, score: f32| match verifies {
        false => score.clamp(0.0, 1.0),
        true if orders_by_evidence => verify::proportional_similarity(evidence),
        true => verify::similarity(evidence, scores.support(evidence, score) + resemblance),
    };
    let key = |index: usize, verdict: &Verdict| {
        let score = scores.values[index];
        u128::from(falling(similarity(verdict, score))) << 96
            | u128::from(falling(score)) << 64
            | index as u128
    };
    let verdicts: HashMap<_, _> = verdicts.into_iter().flatten().collect();
    // Outside the shortlist, the similarity rises with the score.
    let others = highest(&scores.values, top_k, |index| !verdicts.contains_key(&index));
    let mut keys: Vec<_> = others.into_iter().map(|index| key(index, &Verdict::default())).collect();
    keys.extend(verdicts.iter().map(|(&index, verdict)| key(index, verdict)));
    let hit = |&key: &u128| {
        let index = key as u64 as usize;
        let (verdict @ Verdict { inliers, outline, .. }, score) =
            (verdicts.get(&index).copied().unwrap_or_default(), scores.values[index]);
        Hit { index, similarity: similarity(&verdict, score), score, inliers, outline }
    };
    Ok(least(keys, top_k).iter().map(hit).collect())
}

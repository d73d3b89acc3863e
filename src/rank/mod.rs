//! From a query and its candidates to a ranking: shortlist, verify, sort.

mod delf;
mod evidence;
mod framed;
mod overlay;
mod putative;
mod shortlist;
mod similarity;
mod verifier;

pub use delf::DelfOptions;
pub use framed::VerifyOptions;
pub(crate) use shortlist::{Candidates, Query, Scan, Scores};
pub use similarity::VERIFIED_ABOVE;
pub use verifier::PairReport;
pub(crate) use verifier::Verifier;

use crate::error::Result;
use crate::workers::Workers;
use verifier::Verdict;

/// One gallery entry in a query's ranking.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    pub index: usize,
    /// From 0 to 1; above [`VERIFIED_ABOVE`] means the same object.
    pub similarity: f32,
    /// What the shortlist was chosen by.
    pub score: f32,
    /// 0 where the entry was not verified or no model was found.
    pub inliers: usize,
}

/// The `top_k` best of all scored entries, once `verify` has judged those on the `shortlist`.
pub(crate) fn rank(
    workers: Workers,
    scores: &Scores,
    shortlist: Option<&[usize]>,
    top_k: usize,
    verifier: &Verifier,
    verify: impl Fn(usize) -> Result<Verdict> + Send + Sync,
) -> Result<Vec<Hit>> {
    let unjudged = |(index, &score): (usize, &f32)| {
        let similarity = match shortlist {
            Some(_) => verifier.similarity(0.0, scores, score),
            None => score.clamp(0.0, 1.0),
        };
        Hit { index, similarity, score, inliers: 0 }
    };
    let mut hits: Vec<Hit> = scores.values.iter().enumerate().map(unjudged).collect();
    let shortlist = shortlist.unwrap_or_default();
    for (&index, verdict) in shortlist.iter().zip(workers.try_map(shortlist, |&index| verify(index))?) {
        let hit = &mut hits[index];
        hit.similarity = verifier.similarity(verdict.evidence, scores, hit.score);
        hit.inliers = verdict.inliers;
    }
    let order = |a: &Hit, b: &Hit| {
        b.similarity.total_cmp(&a.similarity).then(b.score.total_cmp(&a.score)).then(a.index.cmp(&b.index))
    };
    Ok(first_sorted(hits, top_k, order))
}

fn first_sorted<T>(mut items: Vec<T>, count: usize, order: impl Fn(&T, &T) -> std::cmp::Ordering) -> Vec<T> {
    if count < items.len() {
        items.select_nth_unstable_by(count, &order);
        items.truncate(count);
        items.shrink_to_fit();
    }
    items.sort_unstable_by(order);
    items
}

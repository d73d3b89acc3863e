//! From a query and its candidates to a ranking: shortlist, verify, sort.

mod clean;
mod delf;
mod evidence;
mod framed;
mod graph;
mod overlay;
mod putative;
mod rules;
mod shortlist;
mod similarity;
mod stages;
mod verifier;
mod vote;

pub use clean::Assessment;
pub(crate) use clean::assess;
pub use delf::DelfOptions;
pub use framed::VerifyOptions;
pub(crate) use graph::{Collection, Graph, Memo};
pub(crate) use rules::{Query, Rules};
pub(crate) use shortlist::{Candidates, Scan, Scores};
pub use similarity::{VERIFIED_ABOVE, is_verified};
pub(crate) use stages::Chain;
pub use stages::{RerankOptions, Stage};
pub use verifier::PairReport;
pub(crate) use verifier::Verifier;
pub(crate) use vote::{Electorate, credibility, tally};
pub use vote::{Vote, VoteOptions};

use crate::error::Result;
use crate::order::{falling, least};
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

impl Hit {
    /// Whether the entry was checked against the query, and shows the same object.
    pub fn is_verified(&self) -> bool {
        is_verified(self.similarity, self.inliers)
    }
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
    let _claim = crate::memory::claim_if_large(96 * scores.values.len(), "the ranking")?;
    let mut hits: Vec<Hit> = scores.values.iter().enumerate().map(unjudged).collect();
    let shortlist = shortlist.unwrap_or_default();
    for (&index, verdict) in shortlist.iter().zip(workers.try_map(shortlist, |&index| verify(index))?) {
        let hit = &mut hits[index];
        hit.similarity = verifier.similarity(verdict.evidence, scores, hit.score);
        hit.inliers = verdict.inliers;
    }
    let key = |hit: &Hit| {
        u128::from(falling(hit.similarity)) << 96 | u128::from(falling(hit.score)) << 64 | hit.index as u128
    };
    Ok(least(hits.iter().map(key).collect(), top_k).iter().map(|&key| hits[key as u64 as usize]).collect())
}

/// The entries of each class, rising, where `classes` has each entry's, counted from 0.
pub(crate) fn members(classes: &[Option<usize>]) -> Vec<Vec<usize>> {
    let mut members = vec![Vec::new(); classes.iter().flatten().max().map_or(0, |last| last + 1)];
    classes
        .iter()
        .enumerate()
        .for_each(|(entry, class)| class.iter().for_each(|&class| members[class].push(entry)));
    members
}
